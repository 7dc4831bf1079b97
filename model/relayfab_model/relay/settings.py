"""What a user says about a run of the relays, whatever they carry."""

from relayfab_model.io import units
from relayfab_model.settings import Settings, like, setting
from relayfab_model.spec.parameters import RelayParameters, RelaySettings
from relayfab_model.spec.presets import PresetSettings
from relayfab_model.spec.sizing import LinkSpeed
from relayfab_model.topology.settings import LinkSettings

HOST_LATENCY_NS = 200
"""An assumption: from a whole node's read or write of memory to its answer."""
_WINDOW_PER_CELL, _PACED_WINDOW_PER_CELL = 2, 4
"""Hosts that do not pace their COLLECTs jam the fabric with the larger window."""


class PresetRelaySettings(RelaySettings, PresetSettings):
    """The relay"""


class LinkSpeedSettings(PresetSettings):
    """The links that it is for"""

    link_rate: str = like(LinkSettings, "link_rate", help="The width and the buffers follow it.")
    link_latency: str = like(LinkSettings, "link_latency", help="The buffers follow it.")

    @property
    def link_speed(self) -> LinkSpeed:
        return LinkSpeed(units.gbits_per_s(self.link_rate), units.latency_ns(self.link_latency))

    def relay_parameters(self, link: LinkSpeed | None = None) -> RelayParameters:
        """`link` is a topology's, where there is one."""
        return RelayParameters.for_links(link or self.link_speed, **self.chosen(RelaySettings))


class FormatSettings(Settings):
    """The tokens"""

    dispatch_format: str = setting(
        "bf16", "How tokens are sent. fp8 has a scale for each 128 values.", choices=("bf16", "fp8")
    )


class HostSettings(Settings):
    """The hosts"""

    window: int | None = setting(
        None,
        "COLLECTs that a source keeps in flight.",
        shown=f"{_WINDOW_PER_CELL} × the cells, or {_PACED_WINDOW_PER_CELL} × if hosts are paced",
        within=(1, 1 << 30),
    )
    stall: float = setting(
        0.0, "Hold up every stream and link at random, for this share of cycles.", within=(0.0, 0.9)
    )

    def window_for(self, relay: RelayParameters, *, paced: bool) -> int:
        return self.window or (_PACED_WINDOW_PER_CELL if paced else _WINDOW_PER_CELL) * relay.cells
