"""The half of an AXI4 master that writes."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.axi.full import write_members
from relayfab_hw.dma.layouts import commands
from relayfab_hw.dma.masters.bursts import Bursts, control_members, issue, watch
from relayfab_hw.dma.queue import inner_queue, items, queue
from relayfab_hw.logic import index_bits, named
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import dma


class Writer(Unit):
    """`beat` has the commands' data, in order. `done` pulses once a command's are all in memory.

    After an `abort`, a burst that has begun is filled with beats that write no byte.
    """

    def __init__(self, *, address_bits: int, data_bits: int, buffer: int, outstanding: int) -> None:
        beat_bits = address_bits - index_bits(data_bits // 8)
        self._sizes = {"address_bits": beat_bits, "data_bits": data_bits, "clients": 1}
        self._buffer, self._outstanding = buffer, outstanding
        super().__init__(
            {
                "command": In(commands(beat_bits)).array(1),
                "beat": In(items(data=data_bits)),
                "done": Out(1),
                "done_mark": Out(dma.MARK_BITS),
                **control_members(beat_bits),
                **write_members(address_bits, data_bits),
            }
        )

    def build(self, m: Module) -> None:
        bursts = m.submodules.bursts = Bursts(**self._sizes)
        expose(m, self, bursts, ["command"])
        begun, unsent = inner_queue(m, "unsent", dma.UNSENT_BURSTS, more=8)
        awaited, issues = issue(
            m, self, "aw", bursts, outstanding=self._outstanding, allowed=begun.ready
        )
        m.d.comb += [begun.valid.eq(issues), begun.p.more.eq(bursts.burst.p.more)]

        beat, sent = queue(m, "beats", self.beat, self._buffer, reset=self.abort), Signal(8)
        is_free = named(m, "is_free", ~self.wvalid | self.wready)
        offers = named(m, "offers", unsent.valid & (beat.valid | self.abort))
        is_real = named(m, "is_real", offers & ~self.abort)
        is_last = named(m, "is_last", offers & (sent == unsent.p.more))
        m.d.comb += [beat.ready.eq(is_free & is_real), unsent.ready.eq(is_free & is_last)]
        with m.If(is_free):
            m.d.sync += [
                self.wvalid.eq(offers),
                self.wdata.eq(Mux(is_real, beat.p.data, 0)),
                self.wstrb.eq(is_real.replicate(len(self.wstrb))),
                self.wlast.eq(is_last),
                sent.eq(Mux(is_last, 0, sent + offers)),
            ]

        answered = named(m, "answered", self.bvalid & awaited.valid)
        m.d.comb += [self.bready.eq(awaited.valid), awaited.ready.eq(answered)]
        m.d.sync += self.done.eq(0)
        with m.If(answered & ~self.bresp[1] & ~self.failed):
            m.d.sync += [self.done.eq(awaited.p.ends), self.done_mark.eq(awaited.p.mark)]
        watch(m, self, awaited, error=answered & self.bresp[1])
