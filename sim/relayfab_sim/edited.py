"""A user's own copy of the Verilog, to be held to the model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from relayfab_model.errors import InputError, Key, warn
from relayfab_model.spec.node import NodeParameters, NodeSettings
from relayfab_model.spec.parameters import RelaySettings
from relayfab_sim.nodes import NODE_TOP
from relayfab_synth.bundle import read_facts, read_sources

Fitted = TypeVar("Fitted", bound=RelaySettings)
_WHOLE = ("relayfab_fabric", "relayfab_optical_fabric")
_OF_ONE_NODE = ("relayfab_relay", "relayfab_multicast", "relayfab_optical_node", NODE_TOP)


@dataclass(frozen=True)
class Edited:
    top: str
    modules: dict[str, str]
    parameters: dict[str, int]
    """What its manifest says that it was made with."""
    links: Any
    node: NodeParameters | None = None

    @property
    def whole(self) -> bool:
        return self.top in _WHOLE

    def fitted(self, settings: Fitted) -> Fitted:
        """The settings, with the model made as the Verilog was."""
        known = self.parameters | (self.node.settings if self.node else {})
        for name, value in (settings.chosen(RelaySettings) | settings.chosen(NodeSettings)).items():
            if (own := known.get(name, value)) != value:
                raise InputError(f"{self.top} was written with ", Key(name, own), f", not {value}")
        return settings.but(**self.parameters | ({"unit": "node"} if self.node else {}))


def read_edited(folder: Path, node: int | None, unit: str | None = None) -> Edited:
    """Of several units in the folder, a fabric is taken unless a node is named."""
    tops: tuple[str, ...] = (*_WHOLE, *_OF_ONE_NODE) if node is None else _OF_ONE_NODE
    if unit:
        tops = tuple(top for top in tops if (top == NODE_TOP) == (unit == "node"))
    found = [top for top in tops if (folder / f"{top}.v").is_file()]
    if not found:
        raise InputError(
            Key("rtl", folder),
            f" has none of {', '.join(f'{top}.v' for top in tops)}; the other units are checked "
            "by the testbench in their bundle",
        )
    top, facts = found[0], read_facts(folder, found[0])
    if found[1:]:
        advice = ("; with ", Key("node"), ", a relay is") if top in _WHOLE else ()
        warn(f"in {folder}, {top}.v is checked and {', '.join(found[1:])} is not", *advice)
    if not (stated := facts.get("parameters") or {}):
        warn(f"{folder} does not say how {top}.v was made, so the settings must")
    if not isinstance(stated, dict):
        raise InputError(f"{folder / top}.json is not the manifest that `verilog` writes")
    if top == NODE_TOP:
        return _edited_node(folder, stated)
    if "pipelined" in stated:
        raise InputError(
            f"{top}.v has the pipeline of an earlier release, whose cycles this model does not "
            "have; its own testbench still checks it, and `verilog` writes the present design"
        )
    parameters = {name: value for name, value in stated.items() if name in RelaySettings.declared()}
    modules = read_sources(folder, top)
    if top != "relayfab_multicast" and "loads_in_valid" not in modules[top]:
        parameters.setdefault("load_counts", 0)
    return Edited(top, modules, parameters, facts.get("links"))


def _edited_node(folder: Path, stated: dict[str, Any]) -> Edited:
    try:
        node = NodeParameters.from_dict(stated)
    except (KeyError, TypeError):
        raise InputError(
            f"{folder / NODE_TOP}.json is not of a node with a DMA and a twin; its own testbench "
            "still checks it, and `verilog` writes the present design"
        ) from None
    return Edited(NODE_TOP, read_sources(folder, NODE_TOP), asdict(node.relay), None, node)
