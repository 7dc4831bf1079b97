"""The half of an AXI4 master that reads."""

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.axi.full import read_members
from relayfab_hw.dma.layouts import commands
from relayfab_hw.dma.masters.bursts import Bursts, control_members, issue, watch
from relayfab_hw.dma.queue import give, inner_queue, items
from relayfab_hw.logic import index_bits, named
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import dma


class Reader(Unit):
    """Beats come in the order of their commands, and `last` ends each. None follows an error."""

    def __init__(
        self, *, address_bits: int, data_bits: int, clients: int, outstanding: int
    ) -> None:
        beat_bits = address_bits - index_bits(data_bits // 8)
        self._sizes = {"address_bits": beat_bits, "data_bits": data_bits, "clients": clients}
        self._outstanding = outstanding
        self._beat = {"data": data_bits, "mark": dma.MARK_BITS, "last": 1}
        super().__init__(
            {
                "command": In(commands(beat_bits)).array(clients),
                "beat": Out(items(**self._beat)),
                **control_members(beat_bits),
                **read_members(address_bits, data_bits),
            }
        )

    def build(self, m: Module) -> None:
        bursts = m.submodules.bursts = Bursts(**self._sizes)
        expose(m, self, bursts, ["command"])
        awaited, _ = issue(m, self, "ar", bursts, outstanding=self._outstanding)
        back, front = inner_queue(m, "beats", 2, reset=self.abort, **self._beat)
        wiring.connect(m, front, wiring.flipped(self.beat))
        m.d.comb += self.rready.eq(back.ready & awaited.valid)
        arrives = named(m, "arrives", self.rvalid & self.rready)
        m.d.comb += awaited.ready.eq(arrives & self.rlast)
        give(m, back, data=self.rdata, mark=awaited.p.mark, last=self.rlast & awaited.p.ends)
        m.d.comb += back.valid.eq(arrives & ~self.rresp[1] & ~self.failed)
        watch(m, self, awaited, error=arrives & self.rresp[1])
