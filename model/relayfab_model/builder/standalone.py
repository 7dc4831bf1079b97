"""A builder on its own, whose ports are numbers that go by their names in the Verilog."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from relayfab_model.builder.tree_builder import TreeBuilder, build_tree_builder, step_tree_builder
from relayfab_model.kernel.jit import kernel
from relayfab_model.kernel.record import columns
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec.tree_builder import BATCH_FIELDS, BuilderParameters

_NARROW_INPUTS = (
    *("node", "table_valid", "table_address", "table_data", "batch_valid"),
    *(f"batch_{name}" for name in BATCH_FIELDS),
    *("token_valid", "tree_ready", "loads_ready", "sums_valid", "sums_last"),
)
_WIDE_INPUTS = ("token_experts", "sums_data")
INPUTS = _NARROW_INPUTS + _WIDE_INPUTS
_NARROW_OUTPUTS = (
    *("idle", "faults", "batch_ready", "token_ready", "tree_valid", "tree_last"),
    *("loads_valid", "loads_last", "sums_ready"),
)


def _cycle(builders: list[TreeBuilder], tables: Any, flits: Any) -> None:
    step_tree_builder(builders[0], Ram(tables, flits, 1, True))


_compiled_cycle = kernel(_cycle)


class StandaloneBuilder:
    """A run of a few thousand cycles is over sooner if it is not `compiled`."""

    def __init__(self, parameters: BuilderParameters, *, compiled: bool = True) -> None:
        self._cycle = _compiled_cycle if compiled else _cycle
        self._builders, plan = TreeBuilder.array(1), RamPlan(flit_words=1, payloads=True)
        builder, self._ports = self._builders[0], columns(self._builders)[0]
        build_tree_builder(builder, plan, parameters)
        self._words = {
            **dict.fromkeys(("token_experts", "tree_replicas"), parameters.max_pairs),
            **dict.fromkeys(("sums_data", "loads_data"), parameters.degree),
            "tree_header": int(builder.finisher.header_words),
        }
        for name in _WIDE_INPUTS:
            self._ports[name] = plan.words(self._words[name])
        self._as_built = columns(self._builders).copy()
        self._tables = np.zeros(plan.table_words, np.int32)
        self._flits = np.zeros(plan.flit_count, np.uint16)

    def reset(self) -> None:
        columns(self._builders)[:] = self._as_built

    def cycle(self, inputs: Mapping[str, int]) -> dict[str, int]:
        """Returns the outputs before the closing edge."""
        outputs = {name: int(self._ports[name]) for name in _NARROW_OUTPUTS}
        for name in ("tree_header", "tree_replicas", "loads_data"):
            is_valid = outputs[name.split("_")[0] + "_valid"]
            outputs[name] = is_valid and int.from_bytes(self._wide(name).tobytes(), "little")
        for name in _NARROW_INPUTS:
            self._ports[name] = inputs[name]
        for name in _WIDE_INPUTS:
            words = self._wide(name)
            words[:] = np.frombuffer(inputs[name].to_bytes(words.nbytes, "little"), "<u2")
        self._cycle(self._builders, self._tables, self._flits)
        return outputs

    def _wide(self, name: str) -> np.ndarray[Any, Any]:
        return self._flits[self._ports[name] :][: self._words[name]]
