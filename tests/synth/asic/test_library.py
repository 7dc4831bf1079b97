import gzip

import pytest
from support.liberty import library

import relayfab
from relayfab_synth.asic.library import MAPPED, load_library


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([b"module top; endmodule"], "0.lib is not a Liberty file"),
        ([b""], "0.lib is not a Liberty file"),
        (
            [library().encode()[:2000]],
            r"0.lib is cut short, or is not valid Liberty, after line \d",
        ),
        ([gzip.compress(library().encode())[:300]], "cannot read .*0.lib: it is cut short"),
        ([library(only=["PASS", "FLIP", "NAND"]).encode()], "there is no flip-flop in"),
        ([library(only=["PASS", "NAND", "HOLD"]).encode()], "there is no inverter in"),
        ([library().replace("area : 4", "area : four").encode()], "is not valid: .*four"),
        ([library().encode(), library(in_ns=True).encode()], "differ in their units"),
    ],
    ids=range(8),
)
def test_a_bad_file_gives_one_message(tmp_path, contents, message):
    paths = [tmp_path / f"{index}.lib" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    with pytest.raises(relayfab.InputError, match=message):
        relayfab.synth("reducer", liberty=paths)


def test_delay_cells_large_flip_flops_and_forbidden_cells_are_not_mapped_to(write, tmp_path):
    others = library(ps_per_ff=3).replace("area : 20", "area : 21")
    others = others.replace("(PASS)", "(DELAY)").replace("(HOLD)", "(LARGE)")
    others = others.replace("(NAND) {", "(FORBIDDEN) { dont_use : true;")
    paths = [write("others.lib", others), write("usual.lib", library(ps_per_ff=1))]
    found = load_library(paths, tmp_path)
    assert (found.buffer, found.buffer_ps) == ("PASS", pytest.approx(10 + 8))
    lines = (tmp_path / MAPPED).read_text().splitlines()
    assert {line[6:10] for line in lines if line.startswith("cell (")} == {
        *("PASS", "FLIP", "NAND", "HOLD")
    }


def test_a_setting_for_a_library_needs_one():
    with pytest.raises(relayfab.InputError, match="`clock_mhz` needs `liberty`"):
        relayfab.synth("reducer", clock_mhz=800)
