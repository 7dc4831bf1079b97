"""Runs one entry of the catalogue: its claims, then its cover trace, then its faults."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from relayfab_model.io.files import write_text
from relayfab_model.io.guard import discard
from relayfab_synth.proofs.catalogue import Proof, Search
from relayfab_synth.proofs.deadlock.protocol import explore
from relayfab_synth.proofs.harness import GOAL
from relayfab_synth.proofs.sby import Counterexample, Sby

FORMAT_VERSION = 1
_LONGEST_TRACE_CYCLES = 100


@dataclass(frozen=True, kw_only=True)
class Outcome:
    name: str
    properties: tuple[str, ...]
    parameters: dict[str, Any]
    failure: str | None = None
    """None if it is proved."""
    depth_cycles: int | None = None
    """None if it is unbounded."""
    states: int | None = None
    """Those that a search of the protocol explored."""
    cover: Path | None = None
    faults_caught: tuple[str, ...] = ()
    counterexample: Path | None = None
    cpu_seconds: float = 0.0


def files_of(entry: Proof | Search, out: Path) -> list[Path]:
    """For the cover and the counterexample."""
    suffix = "txt" if isinstance(entry, Search) else "vcd"
    return [out / f"{entry.name}.{kind}.{suffix}" for kind in ("cover", "counterexample")]


def _keep_waveform(found: Counterexample, path: Path) -> Path:
    comment = f"$comment relayfab proof trace, format version {FORMAT_VERSION} $end\n"
    write_text(path, comment + found.waveform.read_text())
    return path


def _keep_steps(steps: list[str], path: Path) -> Path:
    heading = f"# relayfab protocol run, format version {FORMAT_VERSION}"
    write_text(path, "\n".join([heading, *steps, ""]))
    return path


def _prove(proof: Proof, yosys: Path, scratch: Path, out: Path) -> Outcome:
    outcome = Outcome(
        name=proof.name,
        properties=tuple(dict.fromkeys(fault.breaks for fault in proof.faults)),
        parameters=proof.parameters,
        depth_cycles=proof.depth_cycles,
    )
    cover, counterexample = files_of(proof, out)
    harness = proof.harness(**proof.parameters)
    sound = Sby(harness, None, yosys, scratch / proof.name)
    if found := sound.counterexample(harness.claims, proof.induction_cycles or proof.depth_cycles):
        failure = f"{', '.join(found.claims)} does not hold"
        return replace(
            outcome, failure=failure, counterexample=_keep_waveform(found, counterexample)
        )
    if proof.induction_cycles and not sound.is_inductive(proof.induction_cycles):
        return replace(outcome, failure="its claims hold at first, but the induction step fails")

    # A bound that is too short for the cover, or for a fault to show, proves nothing.
    cycles = proof.depth_cycles or _LONGEST_TRACE_CYCLES
    if not (found := sound.counterexample([GOAL], cycles)):
        return replace(outcome, failure=f"it has no cover trace within {cycles} cycles")
    outcome = replace(outcome, cover=_keep_waveform(found, cover))
    for index, fault in enumerate(proof.faults):
        harness = proof.harness(**proof.parameters)
        faulty = Sby(harness, fault, yosys, scratch / f"{proof.name}_{index}")
        claims = [claim for claim in harness.claims if claim.startswith(fault.breaks)]
        if not claims or faulty.holds(claims, cycles):
            return replace(outcome, failure=f"it misses a planted fault: {fault.description}")
        outcome = replace(outcome, faults_caught=(*outcome.faults_caught, fault.description))
    return outcome


def _search(search: Search, out: Path) -> Outcome:
    cover, counterexample = files_of(search, out)
    batch = search.batch(**search.parameters)
    found = explore(batch)
    outcome = Outcome(
        name=search.name,
        properties=("deadlock",),
        parameters=search.parameters,
        states=found.states,
    )
    if found.deadlock is not None:
        kept = _keep_steps(found.deadlock, counterexample)
        return replace(outcome, failure="the batch can get stuck", counterexample=kept)
    assert found.run, "every run ends, and none is stuck"
    outcome = replace(outcome, cover=_keep_steps(found.run, cover))
    for guard in search.needs:
        if explore(batch, without=guard).deadlock is None:
            return replace(outcome, failure=f"it misses a planted fault: {guard.value}")
    return replace(outcome, faults_caught=tuple(guard.value for guard in search.needs))


def _cpu_seconds() -> float:
    """With those of the programs that this one has run."""
    return sum(os.times()[:4])


def run(entry: Proof | Search, yosys: Path | None, *, scratch: Path, out: Path) -> Outcome:
    """Only a `Proof` needs `yosys`."""
    before = _cpu_seconds()
    if isinstance(entry, Search):
        outcome = _search(entry, out)
    else:
        assert yosys is not None
        outcome = _prove(entry, yosys, scratch, out)
    for path in set(files_of(entry, out)) - {outcome.cover, outcome.counterexample}:
        discard(path)  # an earlier run's would mislead
    return replace(outcome, cpu_seconds=round(_cpu_seconds() - before, 2))
