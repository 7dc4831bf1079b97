"""Relays wired as a topology says."""

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from relayfab_hw.relay.link import Link
from relayfab_hw.relay.relay import Relay, node_members
from relayfab_hw.unit import Unit, expose
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.wiring import Cable


class Fabric(Unit):
    """`node[n]` has relay n's host and control ports, and `tx` to watch its links by.

    A port with no link is never enabled.
    """

    def __init__(self, nodes: int, cables: list[Cable], parameters: RelayParameters) -> None:
        self._cables, self._parameters = cables, parameters
        self._node = wiring.Signature(node_members(parameters))
        super().__init__({"node": Out(self._node).array(nodes)})

    def build(self, m: Module) -> None:
        relays = [Relay(self._parameters) for _ in self.node]
        wired = [0] * len(relays)
        for cable in self._cables:
            for near, far in (cable.ends, cable.ends[::-1]):
                tx = relays[near.node].tx[near.port].as_value()
                link = Link(bits=len(tx), latency_cycles=cable.latency_cycles)
                m.submodules[f"link_{near.node}_{near.port}"] = link
                m.d.comb += [link.near.eq(tx), relays[far.node].rx[far.port].eq(link.far)]
                wired[near.node] |= 1 << near.port

        for index, (node, relay) in enumerate(zip(self.node, relays, strict=True)):
            m.submodules[f"relay_{index}"] = relay
            expose(m, node, relay, [name for name in self._node.members if name != "port_enable"])
            m.d.comb += relay.port_enable.eq(node.port_enable & wired[index])
