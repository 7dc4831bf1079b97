"""The names that Amaranth's signals give to registers and to values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from amaranth import Format, Signal, Value

from relayfab_synth.writer.circuit import Bits, Chunk, Label, resized, significant, value_of
from relayfab_synth.writer.lowering import Scope, unsliced
from relayfab_synth.writer.names import plain, prefixed
from relayfab_synth.writer.operators import Operators
from relayfab_synth.writer.segments import Segment

_MOST_STATES = 256


class Labels:
    def __init__(self) -> None:
        self._joined: dict[int, str] = {}
        self._ports: set[int] = set()

    def join(self, value: Value, prefix: str, port: str) -> None:
        """Names a signal after the port that it is, or whose fields are ports.

        `prefix` is of an instance or a memory, and is empty for the module's own ports.
        """
        signal, _, _ = unsliced(value)
        if isinstance(signal, Signal) and id(signal) not in self._joined:
            self._joined[id(signal)] = prefix + (port if signal is value else plain(signal.name))
            if signal is value and not prefix:
                self._ports.add(id(signal))

    def _of_signal(self, segment: Segment) -> str:
        if id(segment.signal) in self._joined:
            return self._joined[id(segment.signal)]
        name = plain(segment.signal.name)
        return name and prefixed(segment.writes[0].prefix if segment.writes else "", name)

    def of_segment(self, segment: Segment) -> str:
        name = self._of_signal(segment) or "signal"
        if segment.width == len(segment.signal):
            return name
        return f"{name}_bit_{segment.low}" if segment.width == 1 else f"{name}_from_{segment.low}"

    def of_register(self, first: Segment) -> tuple[str, ...]:
        """Its own name, by which constraints find it; then one that tells it from its like."""
        if first.low or id(first.signal) in self._ports or not first.signal.name.isidentifier():
            return (self.of_segment(first) if first.low else self._of_signal(first) or "register",)
        return first.signal.name, self._of_signal(first)

    def on_values(
        self, make: Operators, scope: Scope, segments: Sequence[Segment]
    ) -> dict[Chunk, Label]:
        """A value takes the name of the first signal that has it, in the order of `segments`."""
        labels: dict[Chunk, Label] = {}

        def label(bits: Bits, name: str, kept: bool) -> None:
            if value_of(bits) is None:
                chunk = make.chunk(resized(bits, significant(bits)))
                if chunk not in labels or kept > labels[chunk].kept:
                    labels[chunk] = Label(name, kept)

        last = {id(segment.signal): segment for segment in segments}
        for segment in segments:
            signal = segment.signal
            if last[id(signal)] is segment and (name := self._of_signal(segment)):
                kept = id(signal) not in self._joined
                label(scope.bits(signal), name, kept)
                for suffix, value in _fields_of(signal):
                    label(scope.bits(value), name.removesuffix("_payload") + suffix, kept)
        for segment in segments:
            if segment.bits and self._of_signal(segment):
                label(segment.bits, self.of_segment(segment), False)
        return labels


def _fields_of(signal: Signal) -> Iterator[tuple[str, Value]]:
    """Of a structure or an array, at every depth. Each has the suffix of its name."""

    def below(suffix: str, form: object) -> Iterator[tuple[str, Value]]:
        if not isinstance(form, Format.Struct | Format.Array):
            return
        is_array = isinstance(form, Format.Array)
        for name, inner in enumerate(form._fields) if is_array else form._fields.items():
            if not isinstance(inner, Format):
                yield f"{suffix}_{name}", inner._value
            elif len(inner._chunks) == 1 and not isinstance(inner._chunks[0], str):
                yield f"{suffix}_{name}", inner._chunks[0][0]
            yield from below(f"{suffix}_{name}", inner)

    return below("", signal._format)


def states_of(signal: Signal) -> Mapping[int, str]:
    """The names of an enumeration's values, or of a state machine's."""
    if isinstance(signal._format, Format.Enum):
        return dict(signal._format._variants)
    states = {}
    if signal.decoder and signal.name.endswith("_state"):
        with suppress(KeyError):
            for number in range(min(1 << len(signal), _MOST_STATES)):
                states[number] = signal.decoder(number).rpartition("/")[0]
    return states
