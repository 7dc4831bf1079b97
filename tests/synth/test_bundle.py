import json
import re

import pytest
import yaml
from support.bundles import RELAY, SMALL
from support.programs import run_bench
from support.runs import traffic

import relayfab


def edit(path, old, new):
    text, count = re.subn(old, new, path.read_text(), count=1)
    assert count
    path.write_text(text)


@pytest.mark.parametrize(
    ("unit", "options"),
    [
        ("reducer", {"flit_bits": 32}),
        ("multicast", SMALL | {"degree": 3, "cells": 5, "tree_nodes": 2}),
        ("relay", RELAY | {"ecc": 1, "load_counts": 6}),
        ("fabric", SMALL | {"topology": "mesh:3", "link_latency": "1ns"}),
        ("ocs", {"degree": 1, "flit_bits": 32, "levels": 1}),
    ],
)
def test_the_folder_stands_alone(unit, options, tmp_path):
    result = relayfab.verilog(unit, tmp_path, **options)
    assert {*result.files, *result.bundle} == {*tmp_path.rglob("[!.]*.*")}
    done = run_bench(tmp_path, result.top)
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"PASS: (\d+) cycles", done.stdout)[1]) > 100

    core = yaml.safe_load((tmp_path / f"{result.top}.core").read_text())
    assert core["filesets"]["rtl"]["files"] == [result.files[0].name]
    assert all((tmp_path / name).exists() for (name,) in core["filesets"]["tb"]["files"])


@pytest.fixture
def relay(tmp_path):
    return relayfab.verilog("relay", tmp_path, **RELAY).files[0]


def test_the_port_table_has_each_port_of_the_verilog(relay):
    top = relay.read_text().partition("endmodule")[0]
    declared = {
        (name, way, int(high or 0) + 1)
        for way, high, name in re.findall(
            r"^  (in|out)put (?:reg )?(?:\[(\d+):0\] )?(\w+)", top, re.M
        )
    }
    table = relay.with_name("relayfab_relay_ports.md").read_text()
    listed = {
        (re.sub("<.*>", str(number), name), way, int(bits))
        for name, way, bits in re.findall(r"\| `(.*)` \| (\w+) \| (\d+) \|", table)
        for number in range(1 + ("<0..1>" in name))
    }
    assert listed == declared


def test_an_edited_copy_fails_its_testbench_and_cosim_names_the_port(relay):
    def cosim(**options):
        return relayfab.cosim(
            traffic(2), "ring:4", rtl=relay.parent, hidden=9, link_latency="1ns", **options
        )

    assert cosim().mismatches == 0
    edit(relay, r"assign tx_1_last = ", "assign tx_1_last = ~")
    assert {(each.port, each.field) for each in cosim(node=2).details} == {("tx[1]", "last")}
    done = run_bench(relay.parent, "relayfab_relay")
    assert (done.returncode, "tx_1_last is 1, and should be 0" in done.stdout) == (1, True)

    with pytest.raises(relayfab.InputError, match="written with `cells=9`, not 12"):
        cosim(cells=12)
    edit(relay, "endmodule", "")
    with pytest.raises(relayfab.InputError, match="iverilog failed"):
        cosim()
    manifest = relay.with_suffix(".json")
    edit(manifest, '"degree": 2', '"degree": "2"')
    with pytest.raises(relayfab.InputError, match="`degree` must be a whole number"):
        cosim()
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(relayfab.InputError, match="format version 2"):
        cosim()


@pytest.mark.parametrize(
    ("unit", "options"), [("multicast", {"degree": 2}), ("fabric", {"topology": "ring:3"})]
)
def test_cosim_takes_other_units_too(unit, options, tmp_path):
    links = {"link_latency": "1ns"}
    own = links if unit == "fabric" else {"tree_nodes": 3}
    relayfab.verilog(unit, tmp_path, testbench=False, **SMALL | options | own)
    result = relayfab.cosim(traffic(1), "ring:3", rtl=tmp_path, hidden=4, **links)
    assert (result.mismatches, result.simulation.parameters["flit_bits"]) == (0, 32)
    if unit == "fabric":
        with pytest.raises(relayfab.InputError, match="another `topology` or `link_latency`"):
            relayfab.cosim(traffic(1), "ring:3", rtl=tmp_path, link_latency="9ns")


def test_writing_again_keeps_an_edit_and_leaves_no_stale_bench(tmp_path):
    path = relayfab.verilog("reducer", tmp_path, flit_bits=32).files[0]
    edit(path, "^", "// mine\n")
    with pytest.warns(relayfab.InputWarning, match="had been edited"):
        relayfab.verilog("reducer", tmp_path, flit_bits=64, testbench=False)
    relayfab.verilog("reducer", tmp_path, flit_bits=48, testbench=False)
    assert [each.read_text()[:7] for each in tmp_path.glob("*.edited-*")] == ["// mine"]
    assert list(tmp_path.glob("tb/*")) == []


def test_vectors_that_are_cut_short_do_not_pass(tmp_path):
    relayfab.verilog("reducer", tmp_path, flit_bits=32)
    edit(tmp_path / "tb" / "relayfab_reducer_vectors.txt", r"\ne 0 .*", "")
    assert "FAIL: the vectors are cut short" in run_bench(tmp_path, "relayfab_reducer").stdout


@pytest.mark.parametrize("degree", [1, 4])
def test_the_tree_builders_bench_holds_it_to_its_twin(degree, tmp_path):
    result = relayfab.verilog(
        "treebuilder", tmp_path, nodes=8, degree=degree, experts=12, max_pairs=3
    )
    assert "PASS: " in run_bench(tmp_path, result.top).stdout
    edit(tmp_path / f"{result.top}.v", r"(assign tree_last = )", r"\g<1>1'h0 & ")
    assert "differs from the model" in run_bench(tmp_path, result.top).stdout


@pytest.mark.parametrize("ledger", [True, False], ids=["with a ledger", "as first released"])
def test_writing_again_keeps_an_edit_to_any_file(tmp_path, ledger):
    result = relayfab.verilog("reducer", tmp_path, flit_bits=32)
    written = {path: path.read_text() for path in (*result.files, *result.bundle)}

    def again():
        if not ledger:
            (tmp_path / ".relayfab-outputs.json").unlink()
        relayfab.verilog("reducer", tmp_path, flit_bits=32)
        return {path: path.read_text() for path in tmp_path.rglob("[!.]*.*")}

    assert again() == written
    for path in written:
        path.write_text(f"my {path.name}")
    with pytest.warns(relayfab.InputWarning, match="been edited, and is kept as"):
        found = again()
    assert written.items() <= found.items()
    assert {found[path] for path in found.keys() - written} == {f"my {p.name}" for p in written}


def test_a_strangers_file_stops_a_bundle_before_any_is_written(write, tmp_path):
    write("memory.ld", "mine")
    with pytest.raises(relayfab.InputError, match=r"memory\.ld is not a file that relayfab wrote"):
        relayfab.verilog("hyna", tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"memory.ld": "mine"}
