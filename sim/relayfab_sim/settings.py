"""What a user says about a run of the RTL."""

from relayfab_model.errors import InputError, Key
from relayfab_model.relay.settings import HostSettings
from relayfab_model.settings import MAX_SEED, Settings, like, setting

SIMULATORS = ("icarus", "verilator")


class SimulatorSettings(Settings):
    """The RTL"""

    simulator: str = setting("icarus", "What runs the RTL.", choices=SIMULATORS)


class CosimulationSettings(SimulatorSettings):
    """The RTL"""

    node: int | None = setting(None, "Put only this node in RTL: its relay, or all of it.")


class CornerSettings(Settings):
    """The RTL"""

    corners: bool = setting(
        True, "After the traffic, put the RTL through the corners of its arithmetic and protocol."
    )
    random_cycles: int = setting(
        200, "The cycles of constrained-random stimulus that end the corners.", within=(0, 10**9)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.corners and "random_cycles" in self.given:
            raise InputError(Key("random_cycles"), " needs ", Key("corners", True))


class OptionalRtlSettings(SimulatorSettings):
    """The RTL"""

    rtl: bool = setting(False, "Also run the RTL, in lockstep with the model.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rtl and (given := self.chosen(CosimulationSettings)):
            raise InputError(Key(next(iter(given))), " needs ", Key("rtl", True))


class MessageSettings(OptionalRtlSettings):
    """The messages that check a FRED switch"""

    flits: int = setting(16, "The flits in each message.", within=(1, 1 << 16))
    stall: float = like(
        HostSettings, "stall", default=0.2, help="Hold up every port, for this share of cycles."
    )
    seed: int = setting(0, "For the messages and the stalls.", within=(0, MAX_SEED))
