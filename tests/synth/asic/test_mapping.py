from collections import Counter

from relayfab_synth.asic.macros import INPUT, OUTPUT
from relayfab_synth.asic.mapping import worth_keeping


def test_only_a_module_whose_copies_hold_many_gates_is_mapped_once():
    parts = {
        "top": Counter(port=8, single=1, ram=30),
        "port": Counter({"small": 2, "$_AND_": 2000}),
        "small": Counter({"$_AND_": 100}),
        "single": Counter({"$_AND_": 50_000}),
        "ram": Counter({INPUT: 1024, OUTPUT: 1024}),
    }
    assert worth_keeping(parts, "top") == ["port"]
