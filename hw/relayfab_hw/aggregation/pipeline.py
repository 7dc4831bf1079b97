"""The fast path: match and hash, read, then add and write back. It takes a flit every cycle."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from relayfab_hw.aggregation import layouts
from relayfab_hw.logic import any_of, delayed, index_bits, lowest, named, read, select, table
from relayfab_hw.unit import Unit
from relayfab_model.spec import aggregation as spec
from relayfab_model.spec.aggregation import HynaParameters, Kind, Verdict


def _stage(m: Module, name: str, **values: Any) -> Any:
    """The values a cycle later, as the fields of one register."""
    register = Signal(
        data.StructLayout({key: len(each) for key, each in values.items()}), name=name
    )
    m.d.sync += [register[key].eq(each) for key, each in values.items()]
    return register


def _updated(m: Module, name: str, depth: int, reading: Value, **writing: Value) -> Any:
    """A memory's word a cycle after `reading`, with what the flit ahead wrote meanwhile."""
    ram = table(m, name, depth=depth, **writing)
    bits = index_bits(depth)
    meets = writing["write"] & (writing["address"][:bits] == reading[:bits])
    written = delayed(m, f"{name}_written", writing["value"], 1, reset=False)
    stored = read(m, ram, reading, when=Const(1))
    return named(m, f"{name}_word", Mux(delayed(m, f"{name}_met", meets, 1), written, stored))


class Pipeline(Unit):
    """A packet begins only while there is `room`, and is then never held up.

    Its sums are stored as it passes. Each flit of the slot is offered to a queue first, so an
    overflow in a late flit loses nothing: the core starts from what the slot had before.
    """

    def __init__(self, parameters: HynaParameters) -> None:
        self._parameters = parameters
        super().__init__(
            {
                "table": In(layouts.table_write(parameters)),
                "packet": In(stream.Signature(layouts.packet_flit(parameters))),
                "result": Out(layouts.answer_flit(parameters, parameters.flit_bits)),
                "discard": Out(1),
                "verdict": Out(layouts.VERDICT_BITS),
                "room": In(1),
                "passing": Out(layouts.passing_flit(parameters)),
                "passing_to": Out(parameters.cores),
                "diverts": Out(1),
                "descriptor": Out(layouts.descriptor(parameters)),
            }
        )

    def build(self, m: Module) -> None:
        parameters = self._parameters
        self._cleared = Signal(range(parameters.clearing_cycles + 1), name="cleared")
        self._clearing = named(m, "clearing", self._cleared != parameters.clearing_cycles)
        m.d.sync += self._cleared.eq(self._cleared + self._clearing)
        entry = {"job": spec.JOB.bits, "members": parameters.workers, "newest": spec.SEQUENCE.bits}
        self._entries = [
            Signal(data.StructLayout(entry), name=f"entry_{at}") for at in range(parameters.jobs)
        ]
        matched = self._match(m)
        fields = {name: matched[name] for name in matched.shape().members}
        self._act(m, matched, _stage(m, "acting", **fields))
        for at, each in enumerate(self._entries):
            with m.If(self.table.valid & (self.table.entry == at)):
                m.d.sync += each.eq(Cat(self.table.job, self.table.members, self.table.sequence))

    def _match(self, m: Module) -> Any:
        parameters, packet = self._parameters, self.packet.payload
        flit = Signal(index_bits(parameters.chunk_flits), name="flit")
        last = flit == parameters.chunk_flits - 1
        m.d.comb += self.packet.ready.eq((flit != 0) | (self.room & ~self._clearing))
        taken = named(m, "taken", self.packet.valid & self.packet.ready)
        with m.If(taken):
            m.d.sync += flit.eq(Mux(last, 0, flit + 1))

        hits = Cat((each.job == packet.job) & each.members.any() for each in self._entries)
        entry = lowest(m, "entry", hits)
        key = packet.sequence * spec.SEQUENCE_FACTOR + packet.job * spec.JOB_FACTOR
        slot = (key[12:32] * parameters.slots)[20:][: index_bits(parameters.slots)]
        context = Cat(packet.sequence[: index_bits(parameters.job_contexts)], entry)
        return _stage(
            m,
            "matched",
            valid=taken,
            flit=flit,
            last=last,
            hit=hits.any(),
            entry=entry,
            slot=slot,
            context=context[: index_bits(parameters.contexts)],
            **{name: packet[name] for name in layouts.HEADER},
        )

    def _act(self, m: Module, ahead: Any, now: Any) -> None:
        parameters, clearing = self._parameters, self._clearing
        own = delayed(m, "own", self.packet.payload.data, 2, reset=False)
        tag_layout = data.StructLayout(
            {"valid": 1, "entry": len(now.entry), "sequence": 32, "missing": parameters.workers}
        )
        new_tag, writes_tag, opens, stores = Signal(tag_layout), Signal(), Signal(), Signal()
        sums = Signal(parameters.flit_bits)

        def cleared(name: str, depth: int, field: str, write: Value, value: Any) -> Any:
            return _updated(
                m,
                name,
                depth,
                ahead[field],
                write=write | clearing,
                address=Mux(clearing, self._cleared, now[field]),
                value=Mux(clearing, 0, value),
            )

        def row(stage: Any) -> Value:
            return Cat(stage.flit[: (parameters.chunk_flits - 1).bit_length()], stage.slot)

        tag = tag_layout(cleared("tags", parameters.slots, "slot", writes_tag, new_tag))
        diversion = Cat(Const(1), now.sequence)
        follows = cleared("diverted", parameters.contexts, "context", opens, diversion) == diversion
        rows = parameters.slots * parameters.chunk_flits
        stored = _updated(m, "slots", rows, row(ahead), write=stores, address=row(now), value=sums)

        members = named(m, "members", select(now.entry, [each.members for each in self._entries]))
        mine = tag.valid & (tag.entry == now.entry) & (tag.sequence == now.sequence)
        mine = named(m, "mine", now.valid & mine)
        missing = named(m, "missing", Mux(mine, tag.missing, members))
        sender = named(m, "sender", Cat(now.worker == at for at in range(parameters.workers)))
        held = named(m, "held", Mux(mine, stored, 0))
        intent = self._intent(m, now, tag, follows, mine, members, missing, sender)

        adds = named(m, "adds", (intent == Verdict.ADDED) | (intent == Verdict.SUMMED))
        overflows = named(m, "overflows", adds & self._add(m, now, held, own, sums))
        verdict = Mux(now.valid & now.last, Mux(overflows, Verdict.OVERFLOW, intent), 0)
        verdict = named(m, "decided", verdict)
        diverts = verdict >= Verdict.COLLISION
        m.d.comb += [
            stores.eq(adds & ~overflows),
            opens.eq(diverts & (verdict != Verdict.FOLLOWED)),
            writes_tag.eq((stores & now.last) | (opens & mine)),
            new_tag.eq(Cat(~opens, now.entry, now.sequence, missing & ~sender)),
            self.passing.eq(Cat(now.flit, own, held)),
            self.passing_to.eq(now.valid << (now.context % parameters.cores)),
            self.diverts.eq(diverts),
            self.descriptor.opens.eq(opens),
            self.descriptor.inherits.eq(opens & mine),
            self.descriptor.context.eq(now.context // parameters.cores),
            self.descriptor.missing.eq(missing),
            *(self.descriptor[name].eq(now[name]) for name in layouts.HEADER),
        ]
        m.d.sync += [
            self.verdict.eq(verdict),
            self.discard.eq((verdict == Verdict.OVERFLOW) & (intent == Verdict.SUMMED)),
        ]
        self._answer(m, now, intent, missing, held, sums)

    def _intent(
        self,
        m: Module,
        now: Any,
        tag: Any,
        follows: Value,
        mine: Value,
        members: Value,
        missing: Value,
        sender: Value,
    ) -> Value:
        """The verdict unless a sum overflows. The first flit settles it, whatever is loaded."""
        span, newests = self._parameters.span, [each.newest for each in self._entries]
        before = named(m, "newest_before", select(now.entry, newests))
        newest = named(m, "newest", Mux(now.sequence > before, now.sequence, before))
        owners_newest = Mux(tag.entry == now.entry, newest, select(tag.entry, newests))
        known = named(m, "known", now.hit & (members & sender).any() & (now.kind <= Kind.FLOATS))
        for at, each in enumerate(newests):
            with m.If(now.valid & known & (now.entry == at)):
                m.d.sync += each.eq(newest)

        found: Any = Mux(missing == sender, Verdict.SUMMED, Verdict.ADDED)
        for condition, verdict in reversed(
            [
                (~known, Verdict.UNKNOWN),
                (now.sequence + span <= newest, Verdict.STALE),
                (follows, Verdict.FOLLOWED),
                (missing == 0, Verdict.REPEATED),
                ((missing & sender) == 0, Verdict.WAITING),
                (now.kind == Kind.FLOATS, Verdict.FLOATS),
                (~mine & tag.valid & (tag.sequence + span > owners_newest), Verdict.COLLISION),
            ]
        ):
            found = Mux(condition, verdict, found)
        settled = Signal(layouts.VERDICT_BITS)
        intent = named(m, "intent", Mux(now.valid, Mux(now.flit == 0, found, settled), 0))
        with m.If(now.valid):
            m.d.sync += settled.eq(intent)
        return intent

    def _add(self, m: Module, now: Any, held: Value, own: Value, sums: Value) -> Value:
        """Returns whether a lane has overflowed, in this flit or an earlier one of its packet."""
        lanes = [
            named(m, f"lane_{at // 32}", held[at:][:32].as_signed() + own[at:][:32].as_signed())
            for at in range(0, len(own), 32)
        ]
        m.d.comb += sums.eq(Cat(lane[:32] for lane in lanes))
        earlier = Signal(name="overflowed_earlier")
        overflowed = named(m, "overflowed", earlier | any_of(lane[32] ^ lane[31] for lane in lanes))
        with m.If(now.valid):
            m.d.sync += earlier.eq(overflowed & ~now.last)
        return overflowed

    def _answer(
        self, m: Module, now: Any, intent: Value, missing: Value, held: Value, sums: Value
    ) -> None:
        result, summed = self.result, intent == Verdict.SUMMED
        waiting = (intent == Verdict.WAITING) & now.last
        m.d.sync += result.eq(0)
        with m.If(summed | waiting | (intent == Verdict.REPEATED)):
            m.d.sync += [
                *(result[name].eq(now[name]) for name in layouts.HEADER if name != "kind"),
                result.valid.eq(1),
                result.last.eq(now.last),
                result.multicast.eq(summed),
                result.kind.eq(Mux(waiting, Kind.WAITING, Kind.INTEGERS)),
                result.missing.eq(Mux(waiting, missing, 0)),
            ]
        with m.If(summed):
            m.d.sync += result.data.eq(sums)
        with m.Elif(intent == Verdict.REPEATED):
            m.d.sync += result.data.eq(held)
