import numpy as np
import pytest
from support.benches import simulated
from support.builders import SMALL, batch_on, irregular, random_weights, skewed

from relayfab_hw.routing.tree_builder import TreeBuilder
from relayfab_model.routing.builder_tables import builder_tables, node_writes
from relayfab_model.routing.router import Router
from relayfab_sim.tree_builder import Driver, model_tokens


@pytest.fixture(scope="module")
def driver():
    """One builder, never reset, takes every test's tables and batches in a row."""
    with simulated(TreeBuilder(SMALL), "icarus") as rtl:
        yield Driver(rtl)


def trees_of(driver, ids):
    driver.count(ids)
    return [driver.build(each, last=at == len(ids)) for at, each in enumerate(ids, 1)]


def hold_to_model(driver, router, batch, sources, parameters=SMALL):
    tables = builder_tables(router, batch.placements, parameters)
    expected = model_tokens(router, batch, degree=parameters.degree, slots=parameters.max_pairs)
    for source in sources:
        driver.load(node_writes(tables, source))
        driver.inputs["node"] = source
        ids, trees = zip(*expected[source], strict=True)
        assert trees_of(driver, ids) == list(trees)
        driver.step()
        assert (driver["faults"], driver["idle"]) == (0, 1)


def test_first(driver):
    stream = np.random.default_rng(0)
    topology = irregular()
    router = Router(topology, weights=random_weights(stream, topology))
    hold_to_model(driver, router, batch_on(topology, skewed(stream, 9 * 20)), [0, 4])
