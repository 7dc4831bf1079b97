"""What the units that are made of relays share: the same corners drive them all."""

from relayfab.units.unit import Design, UnitSettings
from relayfab_synth.bundle import Testbench


class CorneredUnit(UnitSettings):
    """Its parameters are a relay's."""

    def soak(self, design: Design, top: str, cycles: int, seed: int) -> Testbench:
        from relayfab_sim.corners.scenes import Corners
        from relayfab_sim.vectors.relay import corner_testbench

        corners = Corners(cycles, seed)
        return corner_testbench(design.component, top, design.parameters, design.topology, corners)
