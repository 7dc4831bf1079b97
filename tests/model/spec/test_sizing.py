import pytest

import relayfab
from relayfab_model.errors import InputError
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.sizing import LinkSpeed


@pytest.mark.parametrize("latency_ns", [0, 200, 5000])
@pytest.mark.parametrize("rate", [0.1, 100, 128, 128.5, 200, 400, 800, 1600, 3600, 16384])
def test_the_default_clock_is_at_most_a_gigahertz_and_two_batches_fit(rate, latency_ns):
    relay = RelayParameters.for_links(LinkSpeed(rate, latency_ns))
    assert rate <= relay.flit_bits < max(2 * rate, 129)
    assert relay.batches == 2


@pytest.mark.parametrize(("rate", "bits"), [(100, 128), (400, 512), (800, 1024)])
def test_the_output_states_the_relay_that_the_links_got(rate, bits):
    workload = relayfab.Workload("uniform", tokens_per_node=1)
    result = relayfab.simulate(workload, "expander:64", link_rate=f"{rate}Gb/s", policy="minhop")
    cells, chunk = (result.parameters[name] for name in ("cells", "chunk_bytes"))
    assert (result.parameters["flit_bits"], result.cycle_ns) == (bits, 1.28)
    assert cells * chunk < result.buffer_bytes_per_link <= 512 * 1024


def test_verilog_is_sized_as_a_simulation_of_64_nodes_is():
    from relayfab.units.relay import RelayUnit

    links = {"link_rate": "800Gb/s", "link_latency": "1us"}
    workload = relayfab.Workload("uniform", tokens_per_node=1)
    simulated = relayfab.simulate(workload, "expander:64", policy="minhop", **links).parameters
    written = RelayUnit(tree_nodes=simulated["tree_nodes"], **links).relay_parameters()
    assert written == RelayParameters(**simulated)


def test_the_fastest_link_of_a_file_sets_the_width(write):
    topology = write("t.edges", "0 1 200ns 800Gb/s\n1 2 200ns 100Gb/s\n")
    workload = relayfab.Workload("uniform", tokens_per_node=1)
    assert relayfab.simulate(workload, topology, policy="minhop").cycle_ns == 1.28


def test_a_faster_clock_is_only_for_those_who_ask():
    assert RelayParameters.for_links(LinkSpeed(800), flit_bits=32).flit_bits == 32
    with pytest.raises(InputError, match="give `flit_bits` to accept a faster clock"):
        RelayParameters.for_links(LinkSpeed(20000))


def test_buffers_grow_with_what_a_link_holds():
    near, far = (RelayParameters.for_links(LinkSpeed(800, ns)) for ns in (200, 2000))
    more_in_flight = 800 * 1800 / 8
    assert far.buffer_bytes_per_link - near.buffer_bytes_per_link > 2 * 5 * more_in_flight


def test_a_node_and_its_adapters_follow_the_flags_or_the_topologys_own_links(write):
    from relayfab.units.link import LinkUnit
    from relayfab.units.node import NodeUnit

    links = {"link_rate": "800Gb/s", "link_latency": "1us"}
    ring = write("ring.edges", "0 1 1us 800Gb/s\n1 2 1us 800Gb/s\n2 0 1us 800Gb/s\n")
    for node in (NodeUnit(degree=2, **links), NodeUnit(topology=ring)):
        made = node.design().parameters
        assert (made.relay.flit_bits, made.relay.chunk_bytes) == (1024, 7424)
        assert (made.link.flit_bits, made.link.replay_flits) == (1024, 2048)
    assert LinkUnit(**links).design().parameters.replay_flits == 2048
    with pytest.warns(relayfab.InputWarning, match="a round trip is 3,321 flits"):
        LinkUnit(link_rate="800Gb/s", link_latency="2us").design()
