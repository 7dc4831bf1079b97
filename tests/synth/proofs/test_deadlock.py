"""The search, on nets whose answers are known, and on the protocol."""

import pytest

from relayfab_synth.proofs.deadlock import batches
from relayfab_synth.proofs.deadlock.net import Net
from relayfab_synth.proofs.deadlock.protocol import DISPATCH, LANDING, explore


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
    steps = explore(batches.ring(tokens_per_node=2, window=1), unreserved=DISPATCH).deadlock
    hops = [step for step in steps if "into a shared cell" in step]
    assert "the barrier" not in steps
    assert sorted(step.split()[1] for step in hops) == list("001122")


def test_without_reserved_cells_each_source_takes_what_the_other_needs():
    steps = explore(batches.pair(tokens_per_node=2), unreserved=LANDING).deadlock
    taken = [step.split() for step in steps if "takes landing cells" in step]
    assert "the barrier" in steps
    assert sorted((words[1], words[7][0]) for words in taken) == [("0", "0")] * 2 + [("1", "1")] * 2


@pytest.mark.parametrize("half", [DISPATCH, LANDING])
def test_a_batch_too_small_to_fill_the_cells_needs_none_reserved(half):
    found = explore(batches.pair(tokens_per_node=1), unreserved=half)
    assert (found.deadlock, found.run[-1]) == (None, "the batch ends")
