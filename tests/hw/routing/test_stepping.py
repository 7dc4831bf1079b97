from functools import cache

import pytest
from amaranth.hdl import Fragment, Value, _ir, _nir

from relayfab_hw.routing.tree_builder import TreeBuilder
from relayfab_model.spec.tree_builder import FPGA_STAGES, BuilderParameters


@pytest.mark.parametrize(("nodes", "degree", "max_pairs"), [(65, 1, 1), (5, 17, 1), (2, 1, 33)])
def test_every_cut_settles_within_a_step(nodes, degree, max_pairs):
    """A lockstep shows only the paths that it excites. Each size gives a tournament its longest."""
    sizes = {"nodes": nodes, "degree": degree, "max_pairs": max_pairs, "tree_nodes": 2}
    builder = TreeBuilder(BuilderParameters(**sizes, builder_stages=FPGA_STAGES))
    ports = [Value.cast(port) for _, _, port in builder.signature.flatten(builder)]
    netlist = _ir.build_netlist(Fragment.get(builder, None), ports=ports)

    def nets(*endings):
        named = (value for each, value in netlist.signals.items() if each.name.endswith(endings))
        return {net for value in named for net in value if not net.is_const}

    cuts, unsteady = nets("_cut"), nets("_is_taken", "tick")

    @cache
    def cycles_to_settle(net):
        if net.is_const:
            return 0
        cell = netlist.cells[net.cell]
        if net in cuts:
            return 1 + cycles_to_settle(cell.data[net.bit])
        if net in unsteady or isinstance(cell, _nir.Top):
            return FPGA_STAGES
        if isinstance(cell, _nir.FlipFlop | _nir.SyncReadPort):
            return 0
        return max((cycles_to_settle(each) for each, _ in cell.comb_edges_to(net.bit)), default=0)

    assert max(map(cycles_to_settle, cuts)) == FPGA_STAGES - 1
