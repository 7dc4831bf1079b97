import json
import re
from pathlib import Path

import pytest
from support.bundles import RELAY, SMALL, UNITS
from support.programs import run_bench, run_tool
from support.runs import traffic

import relayfab
from relayfab_synth import memories

HARSH_RAM = (Path(__file__).parents[1] / "support" / "harsh_ram.v").read_text()
DEEP = SMALL | {"chunk_bytes": 128, "depth_limit": 32, "cells": 70, "tree_nodes": 2}
DEEP_RELAY = DEEP | {"degree": 1, "sum_cells": 32, "load_counts": 64}
DEEP_LINK = {"flit_bits": 32, "frame_flits": 64}
DEEP_BUILDER = {"nodes": 32, "degree": 1, "experts": 32, "max_pairs": 1, "max_tokens": 32}


def listed(folder, top):
    return json.loads((folder / f"{top}.json").read_text())["memories"]


def swap(folder, top, macro=HARSH_RAM):
    """As the guide says to, from the manifest alone."""
    text = macro
    for memory in listed(folder, top):
        ports = memory["ports"]
        declared = (f"{p['direction']}put [{p['bits'] - 1}:0] {name}" for name, p in ports.items())
        shape = f"{memory['depth']}, {memory['width']}, {ports['read_address']['bits']}"
        text += f"`define {memory['define']}\nmodule {memory['module']}({', '.join(declared)});\n"
        text += f"harsh_ram #({shape}) ram({', '.join(f'.{name}({name})' for name in ports)});\n"
        text += "endmodule\n"
    (folder / "macros.v").write_text(text)
    (folder / f"{top}.f").write_text(f"macros.v\n{top}.v\n")


@pytest.mark.parametrize(
    ("unit", "options"),
    [
        ("reducer", {"flit_bits": 32, "chunk_bytes": 128}),
        ("ocs", {"degree": 4, "flit_bits": 32}),
        ("treebuilder", DEEP_BUILDER),
        ("link", DEEP_LINK),
        ("hyna", UNITS["hyna"] | {"window": 16}),
        ("fred", UNITS["fred"] | {"phases": 32}),
        ("multicast", DEEP | {"degree": 1}),
        ("relay", DEEP_RELAY),
        ("fabric", DEEP | {"topology": "mesh:2"}),
        ("node", DEEP_RELAY | DEEP_LINK | DEEP_BUILDER),
    ],
)
def test_every_memory_of_32_words_is_a_wrapper_in_the_manifest(unit, options, tmp_path):
    top = relayfab.verilog(unit, tmp_path, testbench=False, **options).top
    script = f"read_verilog {top}.v; hierarchy -top {top}; proc -noopt; memory_collect; "
    run_tool("yosys", tmp_path, "-q", "-p", script + "write_json n.json")
    modules = json.loads((tmp_path / "n.json").read_text())["modules"]

    def large(module):
        for cell in modules[module]["cells"].values():
            if cell["type"] in modules:
                yield from large(cell["type"])
            elif cell["type"] == "$mem_v2" and int(cell["parameters"]["SIZE"], 2) >= 32:
                yield module, *(int(cell["parameters"][name], 2) for name in ("SIZE", "WIDTH"))

    stated = [
        (each["module"], each["depth"], each["width"])
        for each in listed(tmp_path, top)
        for _ in range(each["instances"])
    ]
    assert sorted(large(top)) == sorted(stated) != []


@pytest.mark.parametrize("unit", sorted(UNITS.keys() - {"multicast", "node"}))
def test_no_unit_needs_more_of_a_macro_than_the_contract(unit, tmp_path, monkeypatch):
    monkeypatch.setattr(memories, "MACRO_WORDS", 2)  # any memory is large at some parameters
    deep_queues = {"cells": 70} if unit in ("relay", "fabric") else {}
    top = relayfab.verilog(unit, tmp_path, **UNITS[unit] | deep_queues).top
    assert listed(tmp_path, top)
    swap(tmp_path, top)
    assert run_bench(tmp_path, top).stdout.startswith("PASS")


def test_the_bench_and_cosim_check_a_swapped_macro(tmp_path):
    def mismatches():
        links = {"hidden": 9, "link_latency": "1ns"}
        return relayfab.cosim(traffic(2), "ring:4", rtl=tmp_path, **links).mismatches

    top = relayfab.verilog("relay", tmp_path, **RELAY | {"chunk_bytes": 128}).top
    swap(tmp_path, top)
    assert mismatches() == 0
    swap(tmp_path, top, re.sub("<= write_data", "<= write_data | 1", HARSH_RAM))
    assert mismatches() > 0
    assert "FAIL" in run_bench(tmp_path, top).stdout
