"""The public functions take their keywords from their settings."""

import inspect
import pickle
import subprocess
import sys

import pytest
from support.commands import invoke
from support.places import ROOT

import relayfab
from relayfab import hw
from relayfab.cli.app import COMMANDS
from relayfab.units import UNITS


@pytest.mark.parametrize("command", COMMANDS, ids=lambda each: each.name)
def test_every_flag_is_in_the_functions_signature(command):
    parameters = inspect.signature(getattr(relayfab, command.name)).parameters
    flags = {each.name for listed in command.sections().values() for each in listed}
    assert flags <= {*parameters, *inspect.signature(relayfab.Workload).parameters}
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())


def test_arguments_keep_their_places():
    def by_position(function):
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]

    assert by_position(relayfab.route) == by_position(relayfab.cosim) == ["workload", "topology"]
    assert by_position(relayfab.collective) == ["name", "topology"]
    assert by_position(relayfab.verilog) == ["unit", "out"]
    assert by_position(relayfab.dispatch) == ["x", "topk_idx", "topk_weights"]
    assert (by_position(hw.fabric), by_position(hw.relay)) == (["topology"], [])


def test_the_functions_can_be_sent_to_another_process():
    for function in (relayfab.route, relayfab.verilog, hw.relay, hw.treebuilder):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_type_checker_knows_each_keyword(tmp_path):
    """As an editor does, from the source alone. The last three calls are wrong."""
    of_units = sorted({name for unit in UNITS.values() for name in unit.declared()})
    lines = [
        "from typing import Any; import relayfab, relayfab.hw; x: Any",
        "relayfab.simulate('zipf', topology='ring:4', hidden=8, cells=20).dispatch_cycles",
        f"relayfab.verilog('relay', 'rtl', {', '.join(f'{name}=x' for name in of_units)}).top",
        "relayfab.simulate('zipf', 'ring:4', hiden=8)",
        "relayfab.route('zipf', 'ring:4', seed='one')",
        "relayfab.hw.reducer(degree=4)",
    ]
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", str(script)]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line.split(":")[1] for line in found.splitlines() if ": error:" in line]
    assert errors == ["4", "5", "6"], found
    assert 'did you mean "hidden"' in found


def test_each_front_words_the_same_error_in_its_own_way(write):
    with pytest.raises(relayfab.InputError, match=r"^`top_k=9` is more than") as refused:
        relayfab.route(relayfab.Workload("zipf", experts=4, top_k=9), "ring:4")
    assert refused.value.fields == ("top_k",)
    line = "route zipf --topology ring:4 --experts 4 --top-k 9"
    assert invoke(line).stderr.startswith("error: --top-k 9 is more than")
    config = write("t.toml", '[model]\npreset = "mixtral-8x7b"\n[parallel]\nexpert = 8')
    assert (
        "`traffic.top_k = 9` is more than" in invoke(f"train {config} --set traffic.top_k=9").stderr
    )
    grid = write("s.toml", '[grid]\ntrace = "zipf"\ntopology = "ring:4"\ntop_k = 99')
    assert "`top_k` must be a whole number from 1 to 63" in invoke(f"sweep {grid}").stderr


def test_an_error_says_when_a_preset_set_the_value():
    message = "`preset='fpga'` sets `cells=22`, `batches=2` unless you do"
    with pytest.raises(relayfab.InputError, match=message):
        hw.relay(preset="fpga", depth_limit=20)
