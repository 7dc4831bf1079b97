"""A node's optical controller, which hears its neighbours through the link adapters."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named
from relayfab_hw.optical import structures
from relayfab_hw.optical.controller import Controller, management_members
from relayfab_hw.relay.parts.header import get
from relayfab_hw.routing.parts.tables import index_of
from relayfab_hw.routing.ports import TABLE_WRITE
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec import optical
from relayfab_model.spec.optical import OcsParameters
from relayfab_model.spec.tree_builder import INDEX_BITS, Table

_OF_THE_CONTROLLER = (
    *("change", "timeouts", "proceed", "host_busy", "state", "drained", "drain_timed_out"),
    *("fault", "drive", "map", "flush", "epoch"),
)


class Optics(Unit):
    """Every frame is a hello. An adapter loses nothing in the dark, so a link is lost only when it
    is `broken`, or has not been `up` for `outage` cycles.
    """

    def __init__(self, parameters: OcsParameters) -> None:
        self._parameters, degree, members = (
            parameters,
            parameters.degree,
            management_members(parameters),
        )
        super().__init__(
            {
                **{name: members[name] for name in _OF_THE_CONTROLLER},
                "table": In(TABLE_WRITE),
                "outage": In(parameters.timer_bits),
                **{name: In(degree) for name in ("heard", "up", "broken")},
                "hello": In(optical.HELLO_BITS).array(degree),
                "linked": Out(degree),
            }
        )

    def build(self, m: Module) -> None:
        controller = m.submodules.controller = Controller(self._parameters)
        expose(m, self, controller, [*_OF_THE_CONTROLLER, "linked"])
        heard, lost = (
            Signal.like(self.heard, name="was_heard"),
            Signal.like(self.heard, name="lost"),
        )
        m.d.sync += heard.eq(self.heard)
        m.d.comb += [controller.heard_hello.eq(heard & ~lost), controller.carrying.eq(~lost)]
        for port, linked in enumerate(self.linked):
            down = Signal.like(self.outage, name=f"down_{port}")
            expired = (down == self.outage) & self.outage.any()
            m.d.sync += [
                controller.heard[port].eq(self.hello[port]),
                down.eq(Mux(linked & ~self.up[port], down + 1, 0)),
                lost[port].eq(linked & (self.broken[port] | expired)),
            ]

        write, first_word = self.table, Signal.like(self.table.data)
        is_ours = named(m, "is_ours", write.valid & (write.address[INDEX_BITS:] == Table.OPTICAL))
        with m.If(is_ours):
            m.d.sync += first_word.eq(write.data)
        entry, index = Cat(first_word, write.data), index_of(write)[1:]
        is_inside = index < 1 << self._parameters.table_bits
        m.d.comb += [
            controller.table.write.eq(is_ours & write.address[0] & is_inside),
            controller.table.address.eq(index),
            *(
                controller.table[name].eq(get(entry, optical.ENTRY_WORDS[name]))
                for name in structures.ENTRY_FIELDS
            ),
        ]
