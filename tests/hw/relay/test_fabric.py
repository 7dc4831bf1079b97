import numpy as np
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
