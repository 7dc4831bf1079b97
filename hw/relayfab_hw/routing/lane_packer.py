"""One lane's share of a token: a packet for each of its chunks."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import flit_of, index_bits, named, times
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.header import fixed_fields, get, header_extent
from relayfab_hw.routing.ports import values_stream
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire
from relayfab_model.spec.parameters import RelayParameters


class LanePacker(Unit):
    """From `start` it sends chunks `lane`, `lane` + `lanes`, and so on, of a token that must
    stand while it is `busy`.

    The values of a token that has no tree are taken all the same, and dropped.
    """

    def __init__(
        self, shape: wire.HeaderShape, *, max_pairs: int, chunk_flits: int, lanes: int
    ) -> None:
        self._shape, self._chunk_flits, self._lanes = shape, chunk_flits, lanes
        super().__init__(
            {
                "lane": In(lanes.bit_length()),
                "header": In(shape.bits),
                "pairs": In(max_pairs * wire.PAIR_BITS),
                "pair_flits": In(wire.LENGTH.bits),
                "token_flits": In(wire.TOKEN_FLITS_BITS),
                "is_collect": In(1),
                "start": In(1),
                "busy": Out(1),
                "values": In(values_stream(shape.flit_bits)),
                "dispatch_in": Out(flit_stream(shape.flit_bits)),
                "collect": Out(flit_stream(shape.flit_bits)),
            }
        )

    @classmethod
    def of(cls, relay: RelayParameters, *, lanes: int) -> "LanePacker":
        sizes = {"max_pairs": relay.max_pairs, "chunk_flits": relay.chunk_flits}
        return cls(relay.header, **sizes, lanes=lanes)

    def build(self, m: Module) -> None:
        shape, chunk_flits = self._shape, self._chunk_flits
        pair_flits = wire.flits_for(len(self.pairs), shape.flit_bits)
        chunk = Signal(wire.CHUNK.bits)
        left = Signal(signed(wire.TOKEN_FLITS_BITS + 2))
        flit = Signal(index_bits(max(shape.flits, pair_flits)))
        entries = get(self.header, wire.ENTRIES)
        # All that a chunk's flits depend on is found in MEASURE, to keep it off the streams' paths.
        length, unsent = Signal(wire.LENGTH.bits), Signal(range(chunk_flits + 1))
        later_flits = Signal(shape.flits)
        has_tree, has_pairs, is_first, ends_values = (
            Signal(name=name) for name in ("has_tree", "has_pairs", "is_first", "ends_values")
        )
        fields = fixed_fields(
            self.header,
            chunk=chunk,
            length=length,
            pairs=Mux(has_pairs, get(self.header, wire.PAIRS), 0),
        )
        header = named(m, "own_header", Cat(fields, self.header[wire.FIXED_BITS :]))

        offered = Signal()
        word = Signal(shape.flit_bits)
        is_last = Signal()
        taker = Mux(self.is_collect, self.collect.ready, self.dispatch_in.ready)
        ready = named(m, "ready", taker | ~has_tree)
        for stream, chosen in (
            (self.dispatch_in, ~self.is_collect),
            (self.collect, self.is_collect),
        ):
            m.d.comb += [
                stream.valid.eq(offered & chosen & has_tree),
                stream.payload.eq(Mux(stream.valid, Cat(word, is_last), 0)),
            ]

        def send(part: Value, is_end: Value) -> Value:
            """Offers the next flit of the header or the pairs. True as its last is taken."""
            m.d.comb += [offered.eq(1), word.eq(flit_of(part, flit, shape.flit_bits))]
            with m.If(ready):
                m.d.sync += flit.eq(Mux(is_end, 0, flit + 1))
            return ready & is_end

        with m.FSM() as steps:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [
                    chunk.eq(self.lane - self._lanes),
                    left.eq(self.token_flits - times(self.lane, chunk_flits)),
                    is_first.eq((self.lane == 0) & ~self.is_collect),
                ]
                m.next = "MEASURE"
            with m.State("MEASURE"):
                is_short = named(m, "is_short", left < chunk_flits)
                rest, extra = left[: len(unsent)], Mux(is_first, self.pair_flits, 0)
                m.d.sync += [
                    chunk.eq(chunk + self._lanes),
                    left.eq(left - self._lanes * chunk_flits),
                    unsent.eq(Mux(is_short, rest, chunk_flits)),
                    length.eq(Mux(is_short, rest + extra, chunk_flits + extra)),
                    later_flits.eq(header_extent(entries, shape)[1:]),
                    has_tree.eq(entries.any()),
                    has_pairs.eq(is_first),
                    is_first.eq(0),
                ]
                m.next = "IDLE"
                with m.If(left > 0):
                    m.next = "HEADER"
            with m.State("HEADER"):
                is_end = ~later_flits[0]
                m.d.comb += is_last.eq(is_end & self.is_collect)
                m.d.sync += ends_values.eq(unsent == 1)
                with m.If(ready):
                    m.d.sync += later_flits.eq(later_flits[1:])
                with m.If(send(header, is_end)):
                    m.next = "VALUES"
                    with m.If(self.is_collect):
                        m.next = "MEASURE"
                    with m.Elif(has_pairs & self.pair_flits.any()):
                        m.next = "PAIRS"
            with m.State("PAIRS"):
                ends = send(self.pairs, flit + 1 == self.pair_flits)
                with m.If(ends):
                    m.next = "VALUES"
            with m.State("VALUES"):
                m.d.comb += [
                    offered.eq(self.values.valid),
                    word.eq(self.values.p.data),
                    self.values.ready.eq(ready),
                    is_last.eq(ends_values),
                ]
                with m.If(self.values.valid & ready):
                    m.d.sync += [unsent.eq(unsent - 1), ends_values.eq(unsent == 2)]
                    with m.If(ends_values):
                        m.next = "MEASURE"
        m.d.comb += self.busy.eq(~steps.ongoing("IDLE"))
