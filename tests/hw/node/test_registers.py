import re

import pytest
from support.cocotb_benches import Bench


@pytest.fixture(scope="module")
def run(node, tmp_path_factory):
    folder, looped = tmp_path_factory.mktemp("registers"), [("n0_line_0", "n0_line_1")]
    bench = Bench(folder, "support.register_bench", node.unit, node.written, ["n0"], looped)
    return lambda test, **settings: bench.run(test, macros=node.macros, **settings)


def addresses(macros):
    return {
        name: value
        for name, value in macros.items()
        if not name.endswith(("_MASK", "_SHIFT", "_EXPECTED", "_COUNT", "_VERSION"))
        or name == "DMA_RING_MASK"
    }


def test_the_rtl_answers_at_the_headers_addresses_and_no_others(node, run):
    macros, listed = node.macros, addresses(node.macros)
    tried = [*range(0, 0x140, 4), *range(0x3C0, 0x4C0, 4), *range(0x7C0, 0x8C0, 4), 0xC00, 0xFFC]
    words = dict(run("survey", addresses=tried, idle=0, backpressure=0))
    assert sorted(words) == sorted(listed.values())
    constants = [name.removesuffix("_EXPECTED") for name in macros if name.endswith("_EXPECTED")]
    assert [words[macros[name]] for name in constants] == [
        macros[f"{name}_EXPECTED"] for name in constants
    ]
    for register, field in [("SHAPE", "MAX_PAIRS"), ("SIZES", "FLIT_BITS"), ("GROUP", "EXPERTS")]:
        name = f"ABOUT_{register}_{field}"
        value = words[macros[f"ABOUT_{register}"]] & macros[f"{name}_MASK"]
        assert value >> macros[f"{name}_SHIFT"] == node.options[field.lower()]


@pytest.mark.parametrize(("idle", "backpressure"), [(0, 0), (0.6, 0), (0, 0.6), (0.5, 0.5)])
def test_settings_keep_their_bits_and_bad_writes_are_refused(node, run, idle, backpressure):
    names = ("NODE", "EPOCH", "DISPATCH_FORMAT", "DISPATCH_FLITS", "RESULT_FLITS", "TABLE_ADDRESS")
    masks = {f"CONTROL_{name}": node.macros[f"CONTROL_{name}_MASK"] for name in names}
    mapping = node.macros["LINK_MAP_LOGICAL_MASK"] | node.macros["LINK_MAP_ENABLE_MASK"]
    masks |= {f"LINK_MAP({port})": mapping for port in range(2)}
    run("settings", masks=masks, idle=idle, backpressure=backpressure)


def test_the_page_lists_what_the_header_does(node):
    page, rows = (node.folder / "relayfab_node_registers.md").read_text(), {}
    for block, table in re.findall(r"(?ms)^## `(\w+)`$(.*?)(?=^## |\Z)", page):
        for address, name in re.findall(r"(?m)^\| (0x\w+) \| `(\w+)`", table):
            rows[f"{block}_{name}".upper()] = int(address, 16)
    listed = addresses(node.macros)
    assert rows == {
        name.removesuffix("(0)"): at for name, at in listed.items() if "(1)" not in name
    }
