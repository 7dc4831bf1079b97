"""All that runs on a transceiver's clocks, and the crossings to the core's."""

from amaranth import ClockSignal, DomainRenamer, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer, PulseSynchronizer
from amaranth.lib.fifo import AsyncFIFO
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.deframer import Deframer
from relayfab_hw.link.frame import FrameShape, item_layout
from relayfab_hw.link.framer import Framer
from relayfab_hw.logic import named
from relayfab_hw.unit import Unit, local_domain

_CROSSING_ITEMS = 16


def line_signature(word_bits: int) -> wiring.Signature:
    """A transceiver's parallel side. `reset` may belong to any clock."""
    return wiring.Signature(
        {
            "reset": In(1),
            "tx_clk": In(1),
            "tx_data": Out(word_bits),
            "tx_ready": In(1),
            "rx_clk": In(1),
            "rx_data": In(word_bits),
            "rx_valid": In(1),
            "rx_slip": Out(1),
        }
    )


def _synchronized(m: Module, name: str, value: Value, domain: str = "sync") -> Signal:
    result = Signal(name=name)
    m.submodules[f"{name}_crossing"] = FFSynchronizer(
        value, result, o_domain=domain, reset_less=domain != "sync"
    )
    return result


def _reset_across(m: Module, domain: str, clock: Value, cause: Value) -> tuple[Value, Value]:
    """Makes `domain`, with a reset that it must answer, so that its clock may stop or be slow.

    Returns, in the core's clock: whether it is in reset, and whether it is clear of one.
    """
    asking = Signal(init=1, name=f"{domain}_reset_asked")
    reset = _synchronized(m, f"{domain}_reset", asking, domain)
    local_domain(m, domain, clock=clock, reset=reset)
    answered = _synchronized(m, f"{domain}_reset_answered", reset)
    with m.If(asking == answered):
        m.d.sync += asking.eq(cause)
    return answered, named(m, f"{domain}_awake", ~asking & ~answered)


class LineSide(Unit):
    """It holds nothing that cannot be sent again, so `line.reset` may come at any time.

    An item that the core is too slow to hear is lost like any other.
    """

    def __init__(self, shape: FrameShape) -> None:
        self._shape, self._item = shape, item_layout(shape.word_bits)
        super().__init__(
            {
                "line": Out(line_signature(shape.word_bits)),
                "send": In(stream.Signature(self._item)),
                "starved": Out(1),
                "heard": Out(self._item),
                "heard_valid": Out(1),
                "locked": Out(1),
                "bad_frame": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        cause = _synchronized(m, "reset_wanted", self.line.reset)
        self._transmit(m, *_reset_across(m, "tx", self.line.tx_clk, cause))
        self._receive(m, _reset_across(m, "rx", self.line.rx_clk, cause)[1])

    def _queue(self, m: Module, name: str, writer: str, reader: str) -> AsyncFIFO:
        m.submodules[name] = queue = AsyncFIFO(
            width=self._item.size, depth=_CROSSING_ITEMS, w_domain=writer, r_domain=reader
        )
        return queue

    def _transmit(self, m: Module, in_reset: Value, awake: Value) -> None:
        # The queue is cleared only once the framer has stopped, or it might send what was stale.
        local_domain(m, "feed", clock=ClockSignal(), reset=in_reset)
        queue, framer = self._queue(m, "outgoing", "feed", "tx"), Framer(self._shape)
        m.submodules.framer = DomainRenamer("tx")(framer)
        m.d.comb += [
            queue.w_data.eq(self.send.payload),
            queue.w_en.eq(self.send.valid & awake),
            self.send.ready.eq(queue.w_rdy & awake),
            self.starved.eq(queue.w_level == 0),
            framer.item.payload.eq(queue.r_data),
            framer.item.valid.eq(queue.r_rdy),
            queue.r_en.eq(framer.item.ready),
            framer.word_taken.eq(self.line.tx_ready),
            self.line.tx_data.eq(framer.word),
        ]

    def _receive(self, m: Module, awake: Value) -> None:
        queue, deframer = self._queue(m, "incoming", "rx", "sync"), Deframer(self._shape)
        m.submodules.deframer = DomainRenamer("rx")(deframer)
        m.submodules.bad_frames = bad_frames = PulseSynchronizer("rx", "sync")
        m.d.comb += [
            deframer.word.eq(self.line.rx_data),
            deframer.word_valid.eq(self.line.rx_valid),
            self.line.rx_slip.eq(deframer.slip),
            queue.w_data.eq(deframer.item),
            queue.w_en.eq(deframer.item_valid),
            queue.r_en.eq(1),
            bad_frames.i.eq(deframer.bad_frame),
            self.locked.eq(_synchronized(m, "found", deframer.locked) & awake),
            self.bad_frame.eq(bad_frames.o & awake),
        ]
        m.d.sync += self.heard_valid.eq(queue.r_rdy & awake)
        with m.If(queue.r_rdy):
            m.d.sync += self.heard.eq(queue.r_data)
