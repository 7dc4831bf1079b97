"""What a user says about routing."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from relayfab_model.errors import InputError, Key
from relayfab_model.network.settings import FailureSettings, NetworkSettings
from relayfab_model.routing.policies import DEFAULT_POLICY, POLICIES, PolicyChoice
from relayfab_model.settings import MAX_SEED, File, Settings, Use, like, setting
from relayfab_model.spec.rounds import MAX_ROUNDS
from relayfab_model.workload.settings import TrafficSettings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

LinkWeights = Union[File, Mapping[Any, float], "NDArray[Any]"]
NOMINAL_HIDDEN = 7168
TRAININGS = ("updates", "packing")


class RoutingSettings(Settings):
    """Routing"""

    seed: int = setting(
        0, "For synthetic traffic, resampling, activations and stalls.", within=(0, MAX_SEED)
    )
    link_weights: LinkWeights | None = setting(
        None, "In place of trained weights: `u v weight` lines, or a saved file.", file=Use.READ
    )
    training: str = setting(TRAININGS[0], "How link weights are trained.", choices=TRAININGS)
    retrain: bool = setting(False, "Train the weights again on what the failures leave.")
    rounds: int | None = setting(
        None,
        "The rounds in which baton plans a batch. Between them, the sources sum their loads.",
        shown="as many as the batch, the hidden size and the links afford",
        within=(1, MAX_ROUNDS),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("retrain", "regroup", "training"):
            if self.link_weights is not None and self.given.get(name):
                raise InputError(
                    Key(name), " trains weights of its own, so it takes no ", Key("link_weights")
                )


class PolicySettings(RoutingSettings):
    """Routing"""

    policy: PolicyChoice = setting(
        DEFAULT_POLICY,
        "The routing policy: one of ours, or your own as mine.py:tree.",
        choices=POLICIES,
        file=Use.RUN,
    )


class StudySettings(RoutingSettings, NetworkSettings):
    """Routing"""

    policy: PolicyChoice | Sequence[PolicyChoice] = like(
        PolicySettings, "policy", default=tuple(POLICIES)
    )
    depth_limit: int | None = setting(
        None,
        "The deepest tree.",
        shown="the diameter + 5 at 100 Gb/s, + 2 at 800, or more where switches only forward",
    )
    hidden: int | None = setting(
        None,
        "The values in a token, which set the default rounds.",
        shown=str(NOMINAL_HIDDEN),
        within=(1, 1 << 20),
    )
    bounds: bool = setting(True, "Also find a lower bound, and a centralised router's load.")


class TableSettings(FailureSettings):
    """The tree builder's tables"""

    placement: Union[File, "ArrayLike"] = like(TrafficSettings, "placement")
    layer: int | None = setting(
        None, "The row to take, of a placement that has one for each layer.", shown="its first"
    )
    link_weights: LinkWeights | None = like(RoutingSettings, "link_weights")
