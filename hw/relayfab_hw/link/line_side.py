"""All that runs on a transceiver's clocks, and the crossings to the core's."""

from amaranth import ClockSignal, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.crossing import CrossingQueue, pulse_across, synchronized
from relayfab_hw.link.deframer import Deframer
from relayfab_hw.link.frame import item_layout
from relayfab_hw.link.framer import Framer
from relayfab_hw.logic import named
from relayfab_hw.unit import Unit, local_domain
from relayfab_model.spec.link import FrameShape

SYNCHRONIZERS = {
    "tx_reset_meta": "sync",
    "tx_answer_meta": "tx",
    "outgoing_tail_meta": "sync",
    "outgoing_head_meta": "tx",
    "rx_reset_meta": "sync",
    "rx_answer_meta": "rx",
    "incoming_tail_meta": "rx",
    "incoming_head_meta": "sync",
    "bad_frame_meta": "rx",
    "locked_meta": "rx",
}
"""For the timing constraints: each register that samples another clock, and that clock."""
QUEUE_WORDS = {"outgoing_items": "tx", "incoming_items": "sync"}
"""Likewise, each memory that another clock reads."""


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


def _reset_across(m: Module, domain: str, clock: Value, cause: Value) -> tuple[Value, Value]:
    """Makes `domain`, with a reset that it must answer, so that its clock may stop or be slow.

    Returns, in the core's clock: whether it is in reset, and whether it is clear of one.
    """
    asking = Signal(init=1, name=f"{domain}_reset_asked")
    reset = synchronized(m, f"{domain}_reset", asking, domain, reset=False)
    local_domain(m, domain, clock=clock, reset=reset)
    answered = synchronized(m, f"{domain}_answer", reset, "sync")
    # A Mux, so that in simulation the unknown answer of a clock that never ran is not taken for no.
    m.d.sync += asking.eq(Mux(asking == answered, cause, asking))
    return answered, named(m, f"{domain}_awake", ~asking & ~answered)


class LineSide(Unit):
    """It holds nothing that cannot be sent again, so `line.reset` may come at any time.

    An item that the core is too slow to hear is lost like any other.
    """

    def __init__(self, shape: FrameShape) -> None:
        self._shape, self._item = shape, item_layout(shape)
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
        cause = synchronized(m, "reset_wanted", self.line.reset, "sync")
        self._transmit(m, *_reset_across(m, "tx", self.line.tx_clk, cause))
        self._receive(m, _reset_across(m, "rx", self.line.rx_clk, cause)[1])

    def _transmit(self, m: Module, in_reset: Value, awake: Value) -> None:
        # The queue is cleared only once the framer has stopped, or it might send what was stale.
        local_domain(m, "feed", clock=ClockSignal(), reset=in_reset)
        queue = CrossingQueue("outgoing", self._item.size, writer="feed", reader="tx")
        m.submodules.outgoing, framer = queue, Framer(self._shape)
        m.submodules.framer = DomainRenamer("tx")(framer)
        m.d.comb += [
            queue.back.payload.eq(self.send.payload),
            queue.back.valid.eq(self.send.valid & awake),
            self.send.ready.eq(queue.back.ready & awake),
            self.starved.eq(queue.drained),
            framer.item.payload.eq(queue.front.payload),
            framer.item.valid.eq(queue.front.valid),
            queue.front.ready.eq(framer.item.ready),
            framer.word_taken.eq(self.line.tx_ready),
            self.line.tx_data.eq(framer.word),
        ]

    def _receive(self, m: Module, awake: Value) -> None:
        local_domain(m, "drain", clock=ClockSignal(), reset=~awake)
        queue = CrossingQueue("incoming", self._item.size, writer="rx", reader="drain")
        m.submodules.incoming, deframer = queue, Deframer(self._shape)
        m.submodules.deframer = DomainRenamer("rx")(deframer)
        bad_frame = pulse_across(m, "bad_frame", deframer.bad_frame, source="rx", sink="drain")
        m.d.comb += [
            deframer.word.eq(self.line.rx_data),
            deframer.word_valid.eq(self.line.rx_valid),
            self.line.rx_slip.eq(deframer.slip),
            queue.back.payload.eq(deframer.item),
            queue.back.valid.eq(deframer.item_valid),
            queue.front.ready.eq(1),
            self.locked.eq(synchronized(m, "locked", deframer.locked, "drain") & awake),
            self.bad_frame.eq(bad_frame & awake),
        ]
        hears = named(m, "hears", queue.front.valid & awake)
        m.d.sync += self.heard_valid.eq(hears)
        with m.If(hears):
            m.d.sync += self.heard.eq(queue.front.payload)
