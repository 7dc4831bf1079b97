import numpy as np
from support.cancelling import added_last, cancelling_expert
from support.floats import awkward_values, same_bits
from support.runs import TINY, kite

import relayfab


def test_a_whole_fabric_matches_the_model_over_two_layers(simulator):
    stream = np.random.default_rng(0)
    workload = relayfab.Workload(stream.integers(-1, 8, (30, 2, 4)), experts=8)
    options = TINY | {"activations": awkward_values(stream, (30, 22))}
    result = relayfab.cosim(workload, kite(), simulator=simulator, stall=0.3, **options)
    assert result.details == ()
    assert result.cycles == result.simulation.dispatch_cycles + result.simulation.combine_cycles
    assert same_bits(
        result.simulation.output, relayfab.simulate(workload, kite(), **options).output
    )


def test_the_rtl_sums_the_host_first_and_then_the_children_by_port():
    workload = relayfab.Workload(np.array([[2, 1, 0]] * 3), experts=3)
    options = {"depth_limit": 1, "hidden": 3, "flit_bits": 32, "link_latency": "2ns"}
    result = relayfab.cosim(workload, "full:3", expert=cancelling_expert, **options)
    assert result.details == ()
    assert result.simulation.output.tolist() == [added_last(expert) for expert in (2, 2, 1)]
