"""The finished jobs that wait for one port. The deepest goes first, having furthest to go."""

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import highest, index_bits, lowest, read, table
from relayfab_hw.relay.parts.buffer import Geometry
from relayfab_hw.relay.parts.depth_queues import DepthQueues
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


class Outbox(Unit):
    """It keeps the header of each answer from when its job `arrives`, and the `place` of its body
    from when the job is `finished`. A job is chosen, then dequeuing, and then `ordering`.
    """

    def __init__(self, geometry: Geometry, *, levels: int, slots: int) -> None:
        self._levels, self._slots = levels, slots
        super().__init__(
            {
                "arrives": In(1),
                "new_slot": In(index_bits(slots)),
                "new_header": In(wire.FIXED_BITS),
                "finished": In(1),
                "finished_slot": In(index_bits(slots)),
                "level": In(index_bits(levels)),
                "answer": In(geometry.place.size),
                "sender_busy": In(1),
                "ordering": Out(1),
                "header": Out(wire.FIXED_BITS),
                "place": Out(geometry.place.size),
            }
        )

    def build(self, m: Module) -> None:
        slots, dequeuing = self._slots, Signal()
        queues = m.submodules.queues = DepthQueues(levels=self._levels, chunks=slots)
        headers = table(
            m,
            "headers",
            depth=slots,
            write=self.arrives,
            address=self.new_slot,
            value=self.new_header,
        )
        places = table(
            m,
            "places",
            depth=slots,
            write=self.finished,
            address=self.finished_slot,
            value=self.answer,
        )
        m.d.comb += [
            queues.enqueue.eq(self.finished),
            queues.enqueue_level.eq(self.level),
            queues.chunk.eq(self.finished_slot),
            queues.dequeue.eq(dequeuing),
            self.header.eq(read(m, headers, queues.front, when=dequeuing)),
            self.place.eq(read(m, places, queues.front, when=dequeuing)),
        ]
        shallowest, deepest = (
            lowest(m, "shallowest", queues.waiting),
            highest(m, "deepest", queues.waiting),
        )
        m.d.sync += [
            dequeuing.eq(queues.waiting.any() & ~(self.sender_busy | dequeuing | self.ordering)),
            queues.dequeue_level.eq(Mux(queues.shallow_turn, shallowest, deepest)),
            self.ordering.eq(dequeuing),
        ]
