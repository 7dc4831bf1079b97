"""One node's controller: takes its relay and its switches through a change, and watches its links.

It sees only what its ports hear, and its own timer.
"""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import named, read, select, table, total
from relayfab_hw.optical import structures
from relayfab_hw.unit import Unit
from relayfab_model.spec import optical, wire
from relayfab_model.spec.optical import FaultKind, OcsParameters, State


def management_members(parameters: OcsParameters) -> dict[str, wiring.Member]:
    """What software and the switches see of a controller."""
    return {
        "change": In(structures.change_layout(parameters)),
        "table": In(structures.table_layout(parameters)),
        "timeouts": In(structures.timeouts_layout(parameters)),
        "proceed": In(1),
        "host_busy": In(1),
        "state": Out(optical.STATE_BITS),
        "drained": Out(1),
        "drain_timed_out": Out(1),
        "discarded": Out(wire.COUNTER_BITS),
        "fault": Out(structures.FAULT).array(parameters.degree),
        "drive": Out(structures.drive_layout(parameters)),
        "map": Out(structures.MAPPING).array(parameters.degree),
        "flush": Out(1),
        "epoch": Out(wire.EPOCH.bits),
        "port_enable": Out(parameters.degree),
    }


def _field(hello: Value, field: wire.Field) -> Value:
    return hello[field.offset : field.offset + field.bits]


class Controller(Unit):
    """Every output follows from registers. A timed state lasts its time-out plus one cycle.

    `change.valid` takes precedence over any other change of state.
    """

    def __init__(self, parameters: OcsParameters) -> None:
        self._parameters = parameters
        degree = parameters.degree
        super().__init__(
            {
                **management_members(parameters),
                "carrying": In(degree),
                "heard_hello": In(degree),
                "heard": In(optical.HELLO_BITS).array(degree),
                "linked": Out(degree),
                "shining": Out(degree),
                "hello": Out(optical.HELLO_BITS),
                "link_ready": Out(degree),
            }
        )
        self._current = Signal(structures.change_layout(parameters), name="current")
        self._heard, self._fresh, self._confirmed, self._peer_running = (
            Signal(degree, name=name)
            for name in ("any_heard", "fresh", "confirmed", "peer_running")
        )

    def build(self, m: Module) -> None:
        current, pending = self._current, Signal.like(self._current, name="pending")
        timer, was_busy = Signal(self._parameters.timer_bits), Signal()
        following = Signal.like(self.state, name="following")
        timeouts = self.timeouts
        m.d.comb += following.eq(self.state)
        self._drive(m, was_busy)
        with m.If(~self.flush):
            self._watch(m)
        walked = self._walk(m)
        with m.Switch(self.state):
            with m.Case(State.DRAIN):
                with m.If(self.drained & self.proceed):
                    m.d.comb += following.eq(State.DARK)
                with m.Elif(timer >= timeouts.drain):
                    m.d.comb += following.eq(State.RUN)
                    m.d.sync += self.drain_timed_out.eq(1)
            with m.Case(State.DARK):
                masks = (self._heard, self._fresh, self._confirmed, self._peer_running)
                m.d.sync += [register.eq(0) for register in (*masks, *self.fault)]
                with m.If(timer >= timeouts.dark):
                    m.d.comb += following.eq(State.SWITCH)
            with m.Case(State.SWITCH):
                m.d.sync += current.eq(pending)
                m.d.comb += following.eq(State.SETTLE)
            with m.Case(State.SETTLE), m.If((timer >= timeouts.settle) | ~current.settle):
                m.d.comb += following.eq(State.LISTEN)
            with m.Case(State.LISTEN):
                self._listen(m)
                with m.If((self._fresh == current.ports) | (timer >= timeouts.listen)):
                    m.d.comb += following.eq(State.CONFIRM)
            with m.Case(State.LOAD):
                m.d.comb += following.eq(State.RUN)

        m.d.sync += [
            # The walk ends late in a cycle, and LOAD needs no timer.
            self.state.eq(Mux(walked, State.LOAD, following)),
            timer.eq(Mux((following == self.state) & (following > State.RUN), timer + 1, 0)),
            was_busy.eq(self.host_busy),
            self.discarded.eq(self.discarded + total(self.carrying & ~self.linked)),
        ]
        with m.If(self.change.valid):
            m.d.sync += [
                pending.eq(self.change),
                self.state.eq(Mux(self.change.abort | self.flush, State.DARK, State.DRAIN)),
                timer.eq(0),
                self.drain_timed_out.eq(0),
            ]

    def _drive(self, m: Module, was_busy: Signal) -> None:
        current, levels = self._current, range(self._parameters.levels)
        running = (self.state == State.RUN) | (self.state == State.DRAIN)
        m.d.comb += [
            self.flush.eq(~running),
            self.drained.eq((self.state == State.DRAIN) & ~was_busy),
            self.linked.eq(Mux(self.flush, 0, self._confirmed)),
            self.shining.eq(Mux(self.state >= State.LISTEN, current.ports, self.linked)),
            self.epoch.eq(current.epoch),
            _field(self.hello, optical.HELLO_EPOCH).eq(current.epoch),
            _field(self.hello, optical.HELLO_RUNNING).eq(~self.flush),
            _field(self.hello, optical.HELLO_POSITION).eq(current.position),
            self.drive.split.eq(Cat(current.level > level for level in levels)),
            self.drive.spare.eq(current.spare),
            self.drive.position.eq(current.position),
        ]
        logical_of = [mapping.logical for mapping in self.map]
        for logical, mapping in enumerate(self.map):
            enable = select(mapping.physical, list(self.linked)) & (
                select(mapping.physical, logical_of) == logical
            )
            ready = self.port_enable[logical] & select(mapping.physical, list(self._peer_running))
            m.d.comb += [self.port_enable[logical].eq(enable), self.link_ready[logical].eq(ready)]

    def _listen(self, m: Module) -> None:
        for port, (hello, fault) in enumerate(zip(self.heard, self.fault, strict=True)):
            with m.If(self.heard_hello[port] & self._current.ports[port]):
                m.d.sync += [
                    self._heard[port].eq(1),
                    fault.position.eq(_field(hello, optical.HELLO_POSITION)),
                    fault.port.eq(_field(hello, optical.HELLO_PORT)),
                    self._fresh[port].eq(_field(hello, optical.HELLO_EPOCH) == self.epoch),
                ]

    def _watch(self, m: Module) -> None:
        """Links are lossless, so one cycle without light, or with a stranger's, ends a link."""
        for port, (hello, fault) in enumerate(zip(self.heard, self.fault, strict=True)):
            stranger = (
                (_field(hello, optical.HELLO_POSITION) != fault.position)
                | (_field(hello, optical.HELLO_PORT) != fault.port)
                | (_field(hello, optical.HELLO_EPOCH) != self.epoch)
            )
            with m.If(self._confirmed[port]):
                with m.If(self.heard_hello[port] & _field(hello, optical.HELLO_RUNNING)):
                    m.d.sync += self._peer_running[port].eq(1)
                with m.If(Mux(self.heard_hello[port], stranger, ~self.carrying[port])):
                    m.d.sync += [
                        self._confirmed[port].eq(0),
                        fault.kind.eq(FaultKind.LOST),
                        fault.switch.eq(optical.NO_SWITCH),
                    ]

    def _walk(self, m: Module) -> Value:
        """A cycle to read each entry and one to judge it. High in the last port's last cycle."""
        parameters = self._parameters
        port, step = Signal(parameters.port_bits), Signal(parameters.level_bits)
        fetched, settled = Signal(), Signal()
        written = Cat(self.table[name] for name in structures.ENTRY_FIELDS)
        ram = table(
            m,
            "entries",
            depth=1 << parameters.table_bits,
            write=self.table.write,
            address=self.table.address,
            value=written,
        )
        stored = read(m, ram, Cat(step, port, self._current.level), when=~fetched)
        entry = data.View(data.StructLayout(structures.ENTRY_FIELDS), stored)
        with m.If(self.state == State.DARK):
            m.d.sync += [port.eq(0), step.eq(0), fetched.eq(0)]
        with m.Elif(self.state == State.CONFIRM):
            with m.If(~select(port, list(self._current.ports))):
                m.d.comb += settled.eq(1)
            with m.Elif(~fetched):
                m.d.sync += fetched.eq(1)
            with m.Else():
                m.d.sync += [fetched.eq(0), step.eq(step + 1)]
                m.d.comb += settled.eq(self._judge(m, port, step, entry))
            with m.If(settled):
                m.d.sync += [port.eq(port + 1), step.eq(0)]
        return settled & (port == parameters.degree - 1)

    def _judge(self, m: Module, port: Signal, step: Signal, entry: data.View) -> Value:
        """Holds the neighbour that was heard against one entry. High when the port is settled."""
        heard_as = select(port, [Cat(fault.position, fault.port) for fault in self.fault])
        same = named(m, "same", heard_as == Cat(entry.position, entry.port))
        first = named(m, "first", step == 0)
        good = named(m, "good", first & same & select(port, list(self._fresh)))
        silent = named(m, "silent", first & (same | ~select(port, list(self._heard))))
        kind = Mux(first, Mux(silent, FaultKind.SILENT, FaultKind.MISCABLED), FaultKind.STUCK)
        for each, (fault, mapping) in enumerate(zip(self.fault, self.map, strict=True)):
            with m.If(first & (entry.logical == each)):
                m.d.sync += mapping.physical.eq(port)
            with m.If(port == each):
                with m.If(first):
                    m.d.sync += mapping.logical.eq(entry.logical)
                with m.If(good):
                    m.d.sync += self._confirmed[each].eq(1)
                with m.Elif(first | same):
                    m.d.sync += [fault.kind.eq(kind), fault.switch.eq(entry.switch)]
        return same | silent | ~entry.more | (step == self._parameters.levels)
