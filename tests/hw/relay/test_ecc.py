import re

import numpy as np
import pytest
from support.runs import first_exchange, open_run

from relayfab import Workload
from relayfab_hw.relay.relay import Relay
from relayfab_sim.rtl import running
from relayfab_sim.taps import Gatherer, locator
from relayfab_synth.verilog import to_verilog

TOKENS, FLITS, STORED_BITS = 3, 5, 64 + 8
OPTIONS = {"flit_bits": 64, "chunk_bytes": 256, "cells": 5, "banks": 1, "reducers": 1, "ecc": 1}
OPTIONS |= {"hidden": 4 * FLITS, "link_latency": "2ns", "policy": "static", "max_pairs": 2}


def flipping(module, bits):
    """A bank whose every read has so many flipped bits, each time in other places."""
    if not re.search(rf"^module \w+_ram_\d+x{STORED_BITS}\(", module, re.MULTILINE):
        return module
    flips = "".join(
        f" ^ ({STORED_BITS}'d1 << (turn + 9 * {n}) % {STORED_BITS})" for n in range(bits)
    )
    read = f"begin read_data <= words[read_address]{flips}; turn <= turn + 5; end"
    module = module.replace("read_data <= words[read_address];", read)
    return module.replace("  always", "  integer turn = 0;\n  always")


@pytest.mark.parametrize("bits", [1, 2])
def test_one_flipped_bit_is_corrected_and_two_are_counted(bits):
    run = open_run(Workload(np.array([[0, 1]] * 2 * TOKENS), experts=2), "mesh:2", **OPTIONS)
    unit, probe, differing, last = Relay(run.parameters), run.fabric.make_probe(), set(), {}
    modules = {name: flipping(text, bits) for name, text in to_verilog(unit, "relay").items()}
    with running(unit, modules, "icarus") as rtl:
        locate = locator(probe, run.parameters.degree)
        stimulus, expected = (Gatherer(probe, each, locate) for each in (rtl.inputs, rtl.outputs))

        def step(memory, _):
            received = run.fabric.step(memory, probe)
            response = rtl.cycle(stimulus.vector())
            differing.update(
                port.name for port in rtl.outputs.differing(expected.vector(), response)
            )
            last.update({port.name: port.text(response) for port in rtl.outputs.ports})
            return received

        exchange = first_exchange(run, step)
        exchange.dispatch()
        exchange.combine(window=9)
        step(exchange.memory, 0)  # the last read is counted after its flit has left

    # Dispatch reads a token of each node, with its 2 flits of pairs. Combine reads two operands
    # and a sum for its own token, and a reply for the other's.
    reads = TOKENS * (2 * (2 + FLITS) + 4 * FLITS)
    counts = [int(last[name], 2) for name in ("corrected", "uncorrectable")]
    assert counts == ([reads, 0] if bits == 1 else [0, reads])
    assert (differing == {"corrected"}) if bits == 1 else ("tx_0_data" in differing)
