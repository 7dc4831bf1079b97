"""The backward pass: output gradients go down the same trees, and input gradients sum back up.

A gate's gradient rides in the reply, in a place of its own to which every other host adds zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayfab_model.relay.exchange import Exchange
from relayfab_model.relay.host.arrivals import Arrivals
from relayfab_model.relay.host.formats import from_bf16, to_bf16
from relayfab_model.relay.host.values import Expert, ExpertBackward, expert_outputs, sum_in_order


class Gradients(NamedTuple):
    inputs: NDArray[np.float32]
    """[tokens, hidden]"""
    gates: NDArray[np.float32]
    """[tokens, k]"""


def run_experts_backward(
    exchange: Exchange, forward: list[Arrivals], expert: Expert, backward: ExpertBackward
) -> None:
    """Each host finds the input that it kept from `forward`, since tokens come in another order."""
    kept = {
        identity: values
        for each in forward
        for identity, values in zip(map(tuple, each.identities.tolist()), each.values, strict=True)
    }
    hidden = exchange.down.values
    for each in exchange.arrivals():
        inputs = np.array([kept[tuple(identity)] for identity in each.identities.tolist()])
        inputs, upstream = inputs[each.owners], each.values[each.owners]
        replies = np.zeros((len(each.values), exchange.up.values), np.float32)
        with np.errstate(all="ignore"):
            terms = expert_outputs(backward, each.experts, inputs, upstream * each.gates)
            outputs = expert_outputs(expert, each.experts, inputs)
            replies[each.owners, hidden + each.places] = (outputs * upstream).sum(axis=1)
        replies[:, :hidden] = sum_in_order(terms, each.owners, len(replies))
        exchange.reply(each.rows, replies)


def gradients_of(exchange: Exchange, results: NDArray[np.uint16]) -> Gradients:
    hidden, (trees, slots) = exchange.down.values, exchange.loaded.summed.nonzero()
    rows, places = exchange.trees.phases[1].token[trees], exchange.loaded.places[trees, slots]
    gates = np.zeros(exchange.batch.gates.shape, np.float32)
    gates[rows, slots] = exchange.up.decode(results)[trees, hidden + places]
    return Gradients(exchange.output(results)[:, :hidden], from_bf16(to_bf16(gates)))
