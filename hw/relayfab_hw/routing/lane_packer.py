"""One lane's share of a token: a packet for each of its chunks."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import flit_of, index_bits, named
from relayfab_hw.relay.parts.bus import flit_stream
from relayfab_hw.relay.parts.header import fixed_fields, get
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
        sent = Signal(wire.TOKEN_FLITS_BITS + 1)
        length = Signal(wire.LENGTH.bits)
        flit = Signal(index_bits(max(shape.flits, chunk_flits, pair_flits)))
        entries = get(self.header, wire.ENTRIES)
        has_pairs = named(m, "has_pairs", (chunk == 0) & ~self.is_collect)
        fields = fixed_fields(
            self.header,
            chunk=chunk,
            length=length + Mux(has_pairs, self.pair_flits, 0),
            pairs=Mux(has_pairs, get(self.header, wire.PAIRS), 0),
        )
        header = named(m, "own_header", Cat(fields, self.header[wire.FIXED_BITS :]))
        header_end = named(m, "header_end", wire.FIXED_BITS + entries * shape.entry_bits)

        offered = Signal()
        word = Signal(shape.flit_bits)
        is_last = Signal()
        taker = Mux(self.is_collect, self.collect.ready, self.dispatch_in.ready)
        ready = named(m, "ready", taker | (entries == 0))
        moves = named(m, "moves", offered & ready)
        for stream, chosen in (
            (self.dispatch_in, ~self.is_collect),
            (self.collect, self.is_collect),
        ):
            m.d.comb += [
                stream.valid.eq(offered & chosen & entries.any()),
                stream.payload.eq(Mux(stream.valid, Cat(word, is_last), 0)),
            ]

        def send(data: Value, is_end: Value) -> Value:
            """Offers the next flit of one part of a packet. True as the part's last is taken."""
            m.d.comb += word.eq(data)
            with m.If(moves):
                m.d.sync += flit.eq(Mux(is_end, 0, flit + 1))
            return moves & is_end

        with m.FSM() as steps:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [chunk.eq(self.lane), sent.eq(self.lane * chunk_flits)]
                m.next = "MEASURE"
            with m.State("MEASURE"):
                left = named(m, "left", self.token_flits - sent)
                m.d.sync += length.eq(Mux(left < chunk_flits, left, chunk_flits))
                m.next = "IDLE"
                with m.If(left > 0):
                    m.next = "HEADER"
            with m.State("HEADER"):
                is_end = (flit + 1) * shape.flit_bits >= header_end
                m.d.comb += [offered.eq(1), is_last.eq(is_end & self.is_collect)]
                with m.If(send(flit_of(header, flit, shape.flit_bits), is_end)):
                    m.next = "VALUES"
                    with m.If(self.is_collect):
                        m.next = "MEASURE"
                    with m.Elif(has_pairs & self.pair_flits.any()):
                        m.next = "PAIRS"
            with m.State("PAIRS"):
                m.d.comb += offered.eq(1)
                with m.If(
                    send(flit_of(self.pairs, flit, shape.flit_bits), flit + 1 == self.pair_flits)
                ):
                    m.next = "VALUES"
            with m.State("VALUES"):
                m.d.comb += [
                    offered.eq(self.values.valid),
                    self.values.ready.eq(ready),
                    is_last.eq(flit + 1 == length),
                ]
                with m.If(send(self.values.p.data, is_last)):
                    m.next = "MEASURE"
        with m.If(moves & is_last):
            m.d.sync += [chunk.eq(chunk + self._lanes), sent.eq(sent + self._lanes * chunk_flits)]
        m.d.comb += self.busy.eq(~steps.ongoing("IDLE"))
