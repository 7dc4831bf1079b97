"""The ports of a fabric, or of a relay or a multicast unit in it, as the model runs."""

from collections.abc import Callable

from relayfab_hw.unit import Unit
from relayfab_model.relay.exchange import Driver
from relayfab_model.relay.fabric import Fabric
from relayfab_model.relay.host.memory import HostMemory
from relayfab_sim.harness import ports_of
from relayfab_sim.taps import Gatherer, locator


def recording_driver(unit: Unit, fabric: Fabric, keep: Callable[[bytes, bytes], None]) -> Driver:
    """Steps a fabric, and gives `keep` the ports of all of it, or of a part of its node 0."""
    probe = fabric.make_probe()
    locate = locator(probe, fabric.parameters.degree)
    inputs, outputs = (Gatherer(probe, ports, locate) for ports in ports_of(unit))

    def step(memory: HostMemory, packets: int) -> int:
        received = fabric.step(memory, probe)
        keep(inputs.vector(), outputs.vector())
        return received

    return step
