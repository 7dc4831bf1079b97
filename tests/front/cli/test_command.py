import re

import pytest
from support.commands import fields, invoke


def flags_in_help(line):
    ran = invoke(line)
    assert ran.exit_code == 0
    return set(re.findall(r"(?m)^  (--[a-z-]+)", ran.stdout))


def test_a_units_help_has_only_its_own_flags():
    own = {"--out", "--testbench", "--json", "--help"}
    assert flags_in_help("verilog --help") == own
    reducer = {"--flit-bits", "--chunk-bytes", "--adder-latency", "--partial-bits", "--preset"}
    reducer |= {"--link-rate", "--link-latency"}
    assert flags_in_help("verilog reducer --help") == own | reducer
    assert flags_in_help("verilog --help reducer") == own | reducer
    assert "--cores" in flags_in_help("synth hyna --help") - flags_in_help("synth relay --help")


@pytest.mark.parametrize(
    "line",
    ["--out relay --no-testbench reducer --flit-bits 32", "--flit-bits=32 reducer --out=relay"],
)
def test_flags_may_come_before_the_unit(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fields(f"verilog {line}")["files"] == ["relay/relayfab_reducer.v"]
