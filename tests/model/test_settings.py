import copy
import pickle
from collections.abc import Sequence
from dataclasses import FrozenInstanceError, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from relayfab_model.errors import InputError
from relayfab_model.settings import File, Settings, Use, like, power_of_two, setting
from relayfab_model.spec.parameters import RelayParameters
from relayfab_model.spec.presets import PresetSettings
from relayfab_model.workload.settings import Workload


class Pump(Settings):
    stages: int = setting(2, "", within=(1, 8), check=power_of_two)
    valves: int = setting(lambda it: 3 * it.stages, "")
    rate: float = setting(1.0, "", within=(0, 10))
    fluid: str = setting("water", "", choices=("water", "oil"))
    faults: Sequence[str] = setting((), "")
    curve: File = setting("flat", "", choices=("flat",), file=Use.READ)
    rule: str | None = setting(None, "", file=Use.RUN)
    primed: bool = setting(False, "")


class Well(Settings):
    stages: int = like(Pump, "stages", default=4)


def test_none_asks_for_the_default_and_a_default_can_follow_another_setting():
    assert Pump(stages=None, rate=None) == Pump()
    assert (Pump().valves, Pump(stages=4).valves, Pump(stages=4, valves=1).valves) == (6, 12, 1)
    with pytest.raises(FrozenInstanceError):
        Pump().stages = 4


def test_values_are_taken_as_people_give_them():
    pump = Pump(stages=np.int64(4), rate=2, fluid="OIL", faults="leak", primed=np.True_)
    assert vars(pump).items() >= {"stages": 4, "fluid": "oil", "faults": ("leak",)}.items()
    assert [type(each) for each in (pump.stages, pump.rate, pump.primed)] == [int, float, bool]
    assert Pump(rate=Fraction(1, 4), primed=1, faults="") == Pump(rate=0.25, primed=True)
    assert Pump(faults=iter(["a", "b"])).faults == ("a", "b")


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("stages", 16, "a whole number from 1 to 8, not 16"),
        ("stages", 3, "not a power of two"),
        ("stages", 2.0, "a whole number"),
        ("stages", True, "a whole number"),
        ("stages", "2", "a whole number"),
        ("rate", float("nan"), "a number from 0 to 10"),
        ("rate", 10**400, "a number from 0 to 10"),
        ("fluid", "tar", "is water or oil, not 'tar'"),
        ("faults", [1], "must be text"),
        ("curve", 7, "must be text"),
        ("primed", "no", "true or false"),
        ("primed", 2, "true or false"),
        ("stage", 2, "did you mean `stages`"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_value_is_refused_with_its_field(name, value, words):
    with pytest.raises(InputError, match=words) as refused:
        Pump(**{name: value})
    assert refused.value.fields[0] == name


def test_an_unknown_keyword_is_also_a_type_error():
    with pytest.raises(TypeError):
        Pump(pressure=1)


def test_only_what_the_user_chose_passes_to_another_class():
    assert (Pump().to(Well).stages, Pump(stages=2).to(Well).stages) == (4, 2)
    assert Pump(rate=3).but(stages=4).given == {"rate": 3, "stages": 4}
    assert (Pump().but(stages=4).valves, replace(Pump(), stages=4).valves) == (12, 6)
    assert pickle.loads(pickle.dumps(Pump(rate=3))).given == {"rate": 3}
    with pytest.raises(InputError, match="power of two"):
        Well(stages=3)


def test_a_workload_is_equal_only_to_itself_and_can_be_made_again_from_its_fields():
    one, other = Workload("zipf", experts=16), Workload("uniform", placement=np.arange(4))
    assert len({one, other, Workload("zipf", experts=32), one}) == 3
    assert Workload(**vars(one)).experts == copy.deepcopy(one).experts == 16


def test_a_preset_comes_between_the_user_and_the_defaults():
    relay = PresetSettings(preset="fpga").to(RelayParameters, cells=40)
    assert (relay.cells, relay.degree, relay.partial_bits) == (40, 3, 16)


def test_a_value_names_a_file_unless_it_is_a_word_a_family_or_a_module(tmp_path):
    curve, rule = Pump.declared()["curve"], Pump.declared()["rule"]
    (tmp_path / "a:b").touch()
    assert [curve.file_in(each, tmp_path) for each in ("flat", "torus:4", "c.csv", "a:b")] == [
        None,
        None,
        (tmp_path / "c.csv", ""),
        (tmp_path / "a:b", ""),
    ]
    assert [rule.file_in(each) for each in ("typo", "a.b:f", "m.py:f")] == [
        None,
        None,
        (Path("m.py"), ":f"),
    ]
