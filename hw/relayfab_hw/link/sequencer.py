"""Gives the relay each flit and credit once and in order, and asks again for what was lost."""

from amaranth import Cat, Module
from amaranth.lib.wiring import In, Out

from relayfab_hw.link.frame import item_layout
from relayfab_hw.relay.relay import link_layout
from relayfab_hw.unit import Unit
from relayfab_model.spec.link import NUMBER_BITS, TAG_CREDIT, TAG_EMPTY, FrameShape


class Sequencer(Unit):
    """At a gap it turns `asked` over, and ignores all items until their `round` agrees again."""

    def __init__(self, shape: FrameShape) -> None:
        self._shape = shape
        super().__init__(
            {
                "heard": In(item_layout(shape)),
                "trusted": In(1),
                "relay_rx": Out(link_layout(shape.word_bits)),
                "expected": Out(NUMBER_BITS),
                "asked": Out(1),
            }
        )

    def build(self, m: Module) -> None:
        item, rx = self.heard, self.relay_rx
        m.d.sync += rx.eq(0)
        with m.If(self.trusted & (item.status.round == self.asked)):
            with m.If(item.status.number != self.expected):
                m.d.sync += self.asked.eq(~self.asked)
            with m.Elif(item.tag != TAG_EMPTY):
                m.d.sync += self.expected.eq(self.expected + 1)
                with m.If(item.tag == TAG_CREDIT):
                    m.d.sync += [rx.credit_valid.eq(1), rx.credit_cell.eq(item.data)]
                with m.Else():
                    m.d.sync += [rx.data.eq(item.data), Cat(rx.last, rx.channel).eq(item.tag)]
                    if self._shape.piggybacks:
                        m.d.sync += Cat(rx.credit_valid, rx.credit_cell).eq(item.piggyback)
