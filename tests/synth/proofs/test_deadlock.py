"""The search, on nets whose answers are known, and on the protocol."""

from dataclasses import replace

import pytest

from relayfab_synth.proofs.deadlock import batches
from relayfab_synth.proofs.deadlock.net import Net
from relayfab_synth.proofs.deadlock.protocol import Guard, explore


def diners(forks):
    """Each takes its two forks one after the other, eats, and puts both back."""
    net = Net()
    for name, (first, second) in enumerate(forks):
        net.put((name, "hungry"))
        net.step(f"{name} takes {first}", [(name, "hungry"), first], [(name, "waiting")])
        net.step(f"{name} eats", [(name, "waiting"), second], [first, second, "fed"])
    for fork in {fork for pair in forks for fork in pair}:
        net.put(fork)
    net.put("open")
    net.step("close", ["open", *["fed"] * len(forks)], ["done"])
    return net.explore("done")


def test_it_reaches_every_state():
    found = diners(["ab", "cd", "ef", "gh"])
    assert (found.states, len(found.run), found.deadlock) == (3**4 + 1, 2 * 4 + 1, None)


def test_it_finds_a_cycle_of_waits_and_only_that():
    assert sorted(diners(["ab", "bc", "ca"]).deadlock) == ["0 takes a", "1 takes b", "2 takes c"]
    assert diners(["ab", "bc", "ac"]).deadlock is None


def test_without_reserved_cells_dispatch_fills_the_ring():
    steps = explore(batches.ring(tokens_per_node=2, window=1), without=Guard.DISPATCH).deadlock
    hops = [step for step in steps if "into a shared cell" in step]
    assert "the barrier" not in steps
    assert sorted(step.split()[1] for step in hops) == list("001122")


def test_without_reserved_cells_each_source_takes_what_the_other_needs():
    steps = explore(batches.pair(tokens_per_node=2), without=Guard.LANDING).deadlock
    taken = [step.split() for step in steps if "takes landing cells" in step]
    assert "the barrier" in steps
    assert sorted((words[1], words[7][0]) for words in taken) == [("0", "0")] * 2 + [("1", "1")] * 2


@pytest.mark.parametrize("half", [Guard.DISPATCH, Guard.LANDING])
def test_a_batch_too_small_to_fill_the_cells_needs_none_reserved(half):
    found = explore(batches.pair(tokens_per_node=1), without=half)
    assert (found.deadlock, found.run[-1]) == (None, "every source has its results")


def batches_in(steps, words):
    return [int(step.split("batch ")[1][0]) for step in steps if words in step]


SECOND_WAITS = ({1: 0},)


def test_without_cells_reserved_by_tag_the_waiting_batch_takes_them_all():
    steps = explore(replace(batches.two_batches(), waits=SECOND_WAITS), without=Guard.TAG).deadlock
    assert "the barrier" not in steps
    assert batches_in(steps, "node 0 takes landing cells") == [1, 1, 1]
    assert batches_in(steps, "replies") == []


def test_cells_reserved_by_tag_are_needed_only_if_experts_wait_for_the_other_batch():
    assert explore(batches.two_batches()).deadlock is None
    assert explore(replace(batches.two_batches(), waits=({},)), without=Guard.TAG).deadlock is None


def test_a_tag_that_takes_every_job_slot_keeps_the_other_out():
    steps = explore(replace(batches.full_lane(), waits=SECOND_WAITS), without=Guard.SLOT).deadlock
    entered = batches_in([step for step in steps if step.startswith("the COLLECT")], "enters")
    assert entered.count(1) == 4
    assert entered.count(0) < 2


def test_without_a_fence_a_fast_source_takes_the_cell_that_a_slow_one_needs():
    steps = explore(batches.reused_tag(), without=Guard.FENCE).deadlock
    at_the_host = batches_in(steps, "node 2 takes landing cells")
    assert [batch for batch in at_the_host if batch != 1] == [0, 2]


def test_experts_that_wait_for_their_own_tag_deadlock_under_every_guard():
    assert explore(replace(batches.two_batches(), waits=({0: 0},))).deadlock
