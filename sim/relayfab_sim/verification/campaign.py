"""Runs a bundle's bench on each of many mutants, and looks further into those that survive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from relayfab_model.cache import scratch_folder
from relayfab_model.errors import CheckError
from relayfab_model.progress import Progress
from relayfab_sim.tools import require_tool
from relayfab_sim.verification.bundled import RANDOM_START, Bench, Bundle, Line
from relayfab_sim.verification.equivalence import Prover
from relayfab_sim.verification.mutation import mutate

MISSED, EQUIVALENT, UNSEEN, UNDECIDED = "missed", "equivalent", "unseen", "undecided"


@dataclass(frozen=True, kw_only=True)
class Survivor:
    number: int
    verdict: str
    """`missed` if the soak shows it to change an output, or `equivalent` if it is proved not to.

    Otherwise it is `unseen` if there was a soak, and `undecided` if there was none.
    """
    instance: str
    signal: str
    fault: str
    line: Line | None


@dataclass(frozen=True, kw_only=True)
class MutationScore:
    mutants: int
    caught: int
    missed: int
    equivalent: int
    unseen: int
    undecided: int
    soak_cycles: int
    """0 if no survivor got a soak."""
    survivors: tuple[Survivor, ...]


def score_by_mutation(
    bundle: Bundle,
    soak_vectors: Callable[[], str | None],
    progress: Progress,
    *,
    mutants: int,
    seed: int,
    proof_seconds: int,
) -> MutationScore:
    """The bundle must pass its own bench."""
    yosys, soak_cycles = require_tool("yosys", progress), 0
    with scratch_folder() as folder:
        progress("planting the faults", 0, 0)
        verilog, mutations = mutate(bundle, mutants, seed, yosys, folder)
        bench = Bench(bundle, {"mutated": verilog}, folder, progress, optimisation="-O1")

        def survives(number: int, vectors: Path | None = None) -> bool:
            verdict = bench.run(*RANDOM_START, f"+mutant={number}", vectors=vectors)
            if number == 0 and not verdict.passed:
                raise CheckError(f"with no fault, Yosys's netlist fails too: {verdict.message}")
            return verdict.passed

        left = []
        for number in range(len(mutations) + 1):
            progress("running the mutants", number, len(mutations))
            left += [number] * (survives(number) and number > 0)
        soak = None
        progress("running the model for the soak", 0, 0)
        if left and (vectors := soak_vectors()):
            (soak := folder / "soak.txt").write_text(vectors)
            soak_cycles = int(vectors.rsplit(maxsplit=1)[1], 16)
            survives(0, soak)
        prover, survivors = cache(lambda: Prover(bundle.top, yosys, folder)), []
        for done, number in enumerate(left):
            progress("looking into the survivors", done, len(left))
            mutation, verdict = mutations[number - 1], UNSEEN if soak else UNDECIDED
            if soak and not survives(number, soak):
                verdict = MISSED
            elif proof_seconds and prover().proves(mutation, proof_seconds):
                verdict = EQUIVALENT
            survivors.append(
                Survivor(
                    number=number,
                    verdict=verdict,
                    instance=mutation.instance,
                    signal=mutation.signal,
                    fault=mutation.fault,
                    line=mutation.line_in(bundle),
                )
            )
    verdicts = [each.verdict for each in survivors]
    return MutationScore(
        mutants=len(mutations),
        caught=len(mutations) - len(survivors),
        missed=verdicts.count(MISSED),
        equivalent=verdicts.count(EQUIVALENT),
        unseen=verdicts.count(UNSEEN),
        undecided=verdicts.count(UNDECIDED),
        soak_cycles=soak_cycles,
        survivors=tuple(survivors),
    )
