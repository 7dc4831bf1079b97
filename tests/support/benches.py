from contextlib import contextmanager

from relayfab_sim.rtl import running
from relayfab_synth.verilog import to_verilog


@contextmanager
def simulated(unit, simulator):
    with running(unit, to_verilog(unit, "relayfab_unit"), simulator) as rtl:
        yield rtl


def evaluate(rtl, output, **inputs):
    """One output of a combinational unit, for each set of inputs."""
    port = rtl.outputs.by_name[output]
    cases = (
        dict(zip(inputs, map(int, row), strict=True)) for row in zip(*inputs.values(), strict=True)
    )
    return [int(port.text(rtl.cycle(rtl.inputs.pack(case))), 2) for case in cases]
