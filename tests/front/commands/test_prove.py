"""The `prove` command. The proofs themselves are run under tests/synth."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import relayfab
from relayfab.cli.app import app
from relayfab_hw.relay.combine.reducer import Reducer
from relayfab_synth.proofs import prover
from relayfab_synth.proofs.deadlock.protocol import Guard, explore


def prove(*arguments):
    return CliRunner().invoke(app, ["prove", *map(str, arguments)], catch_exceptions=False)


def test_the_protocol_cannot_deadlock_and_the_search_needs_no_tool(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAYFAB_CACHE", str(tmp_path))
    monkeypatch.setenv("RELAYFAB_OFFLINE", "1")
    stale = tmp_path / "proofs" / "deadlock_pair.counterexample.txt"
    stale.parent.mkdir()
    stale.touch()
    result = relayfab.prove("fabric")
    assert (result.proved, result.failed) == (8, 0)
    assert [len(each.faults_caught) for each in result.proofs] == [1, 1, 0, 1, 0, 0, 2, 1]
    assert min(each.states for each in result.proofs[:3]) > 10_000
    assert set(result.out.iterdir()) == {each.cover for each in result.proofs}
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_deadlock_exits_1_and_leaves_its_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(prover, "explore", partial(explore, without=Guard.LANDING))
    ran = prove("fabric", "--quick", "--out", tmp_path)
    steps = (tmp_path / "deadlock_pair.counterexample.txt").read_text().splitlines()
    assert ran.exit_code == 1
    assert re.search(r"deadlock_pair +deadlock +FAILED", ran.stdout)
    assert re.search(r"deadlock_ring +deadlock +proved +all [\d,]+ states", ran.stdout)
    assert steps[0] == "# relayfab protocol run, format version 1"
    assert "the batch ends" not in steps


def test_a_bug_in_the_rtl_exits_1_and_leaves_its_waveform(tmp_path, monkeypatch):
    build = Reducer.build

    def never_holding_back(self, m):
        build(self, m)
        m.d.comb += self.operand.ready.eq(1)

    monkeypatch.setattr(Reducer, "build", never_holding_back)
    ran = prove("reducer", "--quick", "--json", "--out", tmp_path)
    result = json.loads(ran.stdout)
    (outcome,) = result["proofs"]
    assert (ran.exit_code, result["proved"], result["failed"]) == (1, 0, 1)
    assert outcome["failure"].startswith("operands_")
    assert f"counterexample in {outcome['counterexample']}" in ran.stderr
    assert re.search(r"\$var wire 1 \S+ sum__valid ", Path(outcome["counterexample"]).read_text())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["adder"], "there are no proofs of 'adder'; there are of multicast"),
        (["fabric", "--out", __file__], "cannot make the folder"),
    ],
)
def test_bad_input_gets_one_message(arguments, cause):
    ran = prove(*arguments)
    assert (ran.exit_code, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert cause in ran.stderr
