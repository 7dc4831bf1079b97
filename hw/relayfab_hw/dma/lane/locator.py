"""Finds where in a tensor a chunk lies, and refuses one that lies outside."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.dma.layouts import BEATS_BITS, commands
from relayfab_hw.dma.queue import carry, give, items
from relayfab_hw.logic import index_bits, short_product, stage, times
from relayfab_hw.unit import Unit
from relayfab_model.spec import dma, wire
from relayfab_model.spec.dma import DmaShape


class Locator(Unit):
    """A tensor at `base` has `rows` rows of `flits` for each of the `nodes` sources.

    A job is for a whole row, or for a chunk that must have exactly its `beats`. One that is `stray`
    stops the unit.
    """

    def __init__(self, shape: DmaShape, *, rows_bits: int) -> None:
        self._shape = shape
        job = items(
            base=shape.flit_address_bits,
            rows=rows_bits,
            flits=BEATS_BITS,
            source=wire.SOURCE.bits,
            row=max(rows_bits, wire.TOKEN.bits - 1),
            whole=1,
            chunk=wire.CHUNK.bits,
            beats=wire.LENGTH.bits,
            mark=dma.MARK_BITS,
        )
        command = Out(commands(shape.flit_address_bits))
        super().__init__({"job": In(job), "nodes": In(9), "command": command, "stray": Out(1)})

    def build(self, m: Module) -> None:
        shape, job = self._shape, Signal(self.job.payload.shape(), name="held", reset_less=True)
        node_bits, chunk_flits = index_bits(shape.builder.nodes), shape.relay.chunk_flits
        row = short_product(job.source[:node_bits], job.rows) + job.row[: len(job.rows)]
        placed = stage(
            m,
            "placed",
            row=row[: node_bits + len(job.rows)],
            offset=Mux(job.whole, 0, times(job.chunk, chunk_flits))[: wire.TOKEN_FLITS_BITS],
            is_inside=(job.source < self.nodes) & (job.row < job.rows),
        )
        offset = placed["offset"]
        scaled = stage(m, "scaled", start=placed["row"] * job.flits, left=job.flits - offset)
        left = scaled["left"].as_signed()
        fits = Mux(
            job.beats == chunk_flits,
            left >= chunk_flits,
            (job.beats == left) & job.beats.any() & (job.beats < chunk_flits),
        )
        beats = Mux(job.whole, job.flits, job.beats)
        carry(m, self.command, address=job.base, beats=beats, mark=job.mark)
        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += self.job.ready.eq(1)
                m.d.sync += job.eq(self.job.payload)
                with m.If(self.job.valid):
                    m.next = "ROW"
            with m.State("ROW"):
                m.next = "SCALE"
            with m.State("SCALE"):
                m.d.sync += job.base.eq(job.base + offset)
                m.next = "ADD"
            with m.State("ADD"):
                m.d.sync += job.base.eq(job.base + scaled["start"])
                m.d.sync += self.stray.eq(~(placed["is_inside"] & (job.whole | fits)))
                m.next = "GIVE"
            with m.State("GIVE"), m.If(~self.stray & self.command.ready):
                give(m, self.command)
                m.next = "IDLE"
