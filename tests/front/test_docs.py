import re

from support.places import ROOT


def test_the_python_example_runs(capsys):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "usage.md").read_text(), re.DOTALL
    )
    exec(example, {})
    assert capsys.readouterr().out.endswith("(256, 64)\n")
