"""A run that stops says who waits for whom."""

import numpy as np
import pytest
from support.runs import first_exchange, open_run

from relayfab import CheckError, Workload


def down_a_line():
    """Node 0 sends 20 tokens to node 2, by way of node 1."""
    trace = np.array([[2]] * 20 + [[-1]] * 40)
    run = open_run(Workload(trace, experts=3), "mesh:3", cells=5, hidden=8)
    return run, first_exchange(run)


def report(phase):
    with pytest.raises(CheckError) as caught:
        phase()
    return str(caught.value)


def test_a_link_that_takes_nothing_in_dispatch():
    run, exchange = down_a_line()
    run.fabric.nodes[1].relay.link_ready = 0b01
    text = report(exchange.dispatch)
    assert "0 of 20 chunks" in text
    assert "node 1: a DISPATCH waits for node 2 (port 1), which takes no flit" in text
    assert "at depth 0 await a credit from node 1 (port 0)" in text
    assert "node 2: its host waits for 20 tokens" in text


def test_a_link_that_takes_nothing_in_combine():
    run, exchange = down_a_line()
    exchange.dispatch()
    run.fabric.nodes[2].relay.link_ready = 0
    text = report(lambda: exchange.combine(window=8))
    assert "node 2: a PARTIAL waits for node 1" in text
    assert "landing cells await a sum from node 2 (port 1)" in text
    assert "COLLECTs at depth 0 await a landing cell for node 1" in text


def test_a_stale_epoch_is_dropped_counted_and_credited():
    run, exchange = down_a_line()
    run.fabric.nodes[1].relay.control.epoch = 5
    assert "node 1: dropped 20 stale and 0 malformed packets" in report(exchange.dispatch)


@pytest.mark.parametrize(
    "tree",
    [[0b001, 0b010, 0b000], [0b001, 0b011, 0b100], [0b001, 0b100, 0b100], [0b010, 0b010, 0b100]],
    ids=["useless leaf", "too few entries", "too many entries", "port with no link"],
)
def test_a_malformed_tree_is_dropped_and_counted_and_the_rest_go_on(tree):
    run, exchange = down_a_line()
    exchange.memory.entries[:3] = tree
    assert "19 of 20 chunks" in report(exchange.dispatch)
    assert run.fabric.dropped() == (0, 1)


def test_a_token_that_comes_twice_fails_the_run():
    _, exchange = down_a_line()
    exchange.memory.messages[1].token = 0
    assert "lost 1 chunks, doubled 1" in report(exchange.dispatch)


def test_a_credit_reset_restarts_a_link_that_lost_its_credits():
    run, exchange = down_a_line()
    relay = run.fabric.nodes[1].relay
    relay.control.enable = 0b10  # what comes from node 0 is lost, and its credits with it
    assert "await a credit from node 1" in report(exchange.dispatch)
    relay.control.enable = 0b11
    run.fabric.nodes[0].relay.control.credit_reset = 1
    run.fabric.run(exchange.memory, 1, 20)
    run.fabric.nodes[0].relay.control.credit_reset = 0
    assert run.fabric.run(exchange.memory, 20000, 20) == 19  # the first had depth 1's only cell
