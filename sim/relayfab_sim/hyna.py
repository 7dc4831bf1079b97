"""The packets of an allreduce, through HyNA's RTL, with its cores running the firmware."""

from relayfab_hw.aggregation.hyna import Hyna
from relayfab_model.aggregation.allreduce import Allreduce
from relayfab_model.aggregation.plan import Plan
from relayfab_model.errors import InputError, Key
from relayfab_model.progress import Progress
from relayfab_sim.firmware import firmware
from relayfab_sim.lockstep import LockstepResult, in_lockstep
from relayfab_sim.tools import require_tool
from relayfab_sim.vectors.hyna import vectors_of


def check_simulable(plan: Plan, simulator: str, progress: Progress) -> None:
    """Before the model runs."""
    if plan.scheme != "hyna":
        raise InputError(
            Key("rtl", True), " needs ", Key("scheme", "hyna"), f": {plan.scheme} is only modelled"
        )
    require_tool(simulator, progress)


def replay_in_lockstep(run: Allreduce, simulator: str, progress: Progress) -> LockstepResult:
    """Cycles in which nothing is under way are skipped."""
    unit, program = Hyna(run.plan.switch), firmware(progress)
    with in_lockstep(unit, "hyna", simulator, (run.plan, run.sums), progress) as lockstep:
        for stimulus, expected in vectors_of(run, run.plan.switch, program):
            progress(f"in lockstep, at cycle {lockstep.cycles:,}", 0, 0)
            lockstep.check(stimulus, expected)
    return lockstep.result
