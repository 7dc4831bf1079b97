import pytest

from relayfab_model.errors import InputError
from relayfab_model.spec.parameters import RelayParameters


@pytest.mark.parametrize("name", RelayParameters.declared())
@pytest.mark.parametrize("value", ["too low", -1, 10**9, 2.5, True])
def test_a_value_out_of_range_is_refused_by_its_name(name, value):
    value = RelayParameters.declared()[name].within[0] - 1 if value == "too low" else value
    with pytest.raises(InputError) as refused:
        RelayParameters(**{name: value})
    assert refused.value.fields == (name,)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"flit_bits": 72}, "multiple of 16"),
        ({"chunk_bytes": 100}, "whole flits of 16 bytes"),
        ({"chunk_bytes": 32768}, "1 to 1024 whole flits"),
        ({"banks": 3}, "power of two"),
        ({"cells": 16, "depth_limit": 8}, "at least 17 cells"),
        ({"cells": 25, "depth_limit": 8, "batches": 2}, "at least 26 cells"),
        ({"degree": 2, "lanes": 4}, "more than the degree"),
        ({"cels": 3}, "no setting `cels`; did you mean `cells`"),
    ],
)
def test_impossible_combinations_name_their_cause(chosen, message):
    with pytest.raises(InputError, match=message):
        RelayParameters(**chosen)


@pytest.mark.parametrize("depth_limit", [1, 7, 255])
def test_every_legal_buffer_has_a_cell_for_each_depth_in_both_halves(depth_limit):
    for cells in range(2 * depth_limit + 1, 1025):
        parameters = RelayParameters(depth_limit=depth_limit, cells=cells)
        assert parameters.dispatch_cells >= depth_limit
        assert parameters.landing_cells >= parameters.batches * (depth_limit + 1)
        assert parameters.dispatch_cells + parameters.landing_cells == cells
