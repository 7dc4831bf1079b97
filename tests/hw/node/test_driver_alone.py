"""The C driver among registers that only keep their words, and its place in a bundle."""

import ctypes
import json
import random
import re
import subprocess
from collections import defaultdict

import pytest
from support.c_driver import STRICT, Batch, CDriver, Fault, Layout, Rings, Timing, compile_driver
from support.places import ROOT

import relayfab
from relayfab import InputError, InputWarning
from relayfab.units.node import NodeUnit
from relayfab_model.spec import dma
from relayfab_model.spec.dma import Cause, Event, Kind
from relayfab_model.spec.rounds import MAX_ROUNDS
from relayfab_model.spec.tree_builder import Setting, Table, address, descriptor

SHAPE = {"nodes": 4, "rounds": 3, "source_rows": 8, "token_bytes": 20, "output_bytes": 36}
SHAPE |= {"tokens": 7, "top_k": 2, "experts": 2, "lists": 0x12_0000_0004}


@pytest.fixture(scope="module")
def folder(node):
    compile_driver(node.folder)
    return node.folder


class Mock(CDriver):
    def __init__(self, folder):
        super().__init__(folder)
        self.words, self.log, self.refused, self.completed = defaultdict(int), [], (), 0
        for name, value in self.constants.items():
            if name.endswith("_EXPECTED"):
                self[name.removeprefix("NODE_").removesuffix("_EXPECTED")] = value
        self["DMA_STATE"] = self.constants["NODE_DMA_STATE_RESTING_MASK"]
        self.ring, self.completions = (ctypes.c_uint32 * 128)(), (ctypes.c_uint32 * 16)()
        self.rings = Rings(*map(ctypes.addressof, (self.ring, self.completions)), 0, 512, 4, 1)

    def __getitem__(self, register):
        return self.words[self.constants[f"NODE_{register}"]]

    def __setitem__(self, register, word):
        self.words[self.constants[f"NODE_{register}"]] = word

    def read(self, offset):
        return self.words[offset]

    def write(self, offset, word):
        self.words[offset] = word
        self.log.append((offset, word))
        return offset in self.refused

    def barrier(self):
        self.log.append(bytes(self.ring))

    def start(self):
        assert self.load("tables", [[address(Table.SETTING, Setting.NODES), 4]]) == "OK"
        self.must("start_dma", self.rings)

    def complete(self, event, peak=0):
        lap, entry = divmod(self.completed, 16)
        self.completions[entry] = event | (1 - lap % 2) << 3 | peak << 8
        self.completed += 1
        assert self.poll() == (event.name, 0)

    def posted(self, kind):
        """The fields of the latest descriptor, which was in memory before the doorbell."""
        ring, doorbell = self.log[-2:]
        assert doorbell[0] == self.constants["NODE_DMA_SUBMITTED"]
        bits = int.from_bytes(ring[128 * ((doorbell[1] - 1) % 4) :][:72], "little")
        assert bits & 15 == kind
        return {n: bits >> f.offset & f.largest for n, f in dma.DESCRIPTORS[kind].items()}


@pytest.fixture
def driver(folder):
    driver = Mock(folder)
    assert driver.probe() == "OK"
    return driver


def test_the_plan_is_the_models(driver):
    """Beyond 65,536 tokens, every step is at its limit."""
    stream = random.Random(0)
    cases = [(tokens, MAX_ROUNDS) for tokens in range(66_000)]
    cases += [(tokens, rounds) for tokens in range(300) for rounds in range(1, 40)]
    for rounds in range(1, MAX_ROUNDS + 1):
        cases += [(stream.randint(0, 1 << bits), rounds) for bits in range(21)]
    for tokens, rounds in cases:
        plan, expected = (
            driver.library.relayfab_plan_for(tokens, rounds),
            descriptor(tokens, rounds),
        )
        found = (tokens, rounds, plan.use_step, plan.price_step, plan.depth_slack)
        assert found == tuple(expected.values())


@pytest.mark.parametrize(
    ("register", "status"),
    [("ID", "NOT_A_NODE"), ("VERSIONS", "WRONG_VERSION"), ("SIZES", "WRONG_NODE")],
)
def test_a_probe_refuses_another_device(driver, register, status):
    driver[f"ABOUT_{register}"] ^= 1
    assert driver.probe() == status


def test_a_run_of_table_words_takes_one_address(driver):
    assert driver.load("tables", [[0x10004, 7], [0x10005, 8], [0x10006, 9], [0x20000, 1]]) == "OK"
    names = ("CONTROL_TABLE_ADDRESS", "CONTROL_TABLE_DATA", "TABLES_NEXT")
    place, data, following = (driver.constants[f"NODE_{name}"] for name in names)
    expected = [(place, 0x10004), (data, 7), (following, 8), (following, 9)]
    assert driver.log == [*expected, (place, 0x20000), (data, 1)]
    driver.refused = {data}
    assert driver.load("tables", [[0, 0]]) == "REFUSED"


def test_the_first_change_must_not_use_epoch_0(driver):
    assert driver.call("change", Layout(ports=3, epoch=0)) == "SAME_EPOCH"
    for wrong in ({"epoch": 16}, {"ports": 4}, {"level": 2}, {"position": 4096}):
        assert driver.call("change", Layout(**{"ports": 3, "epoch": 1} | wrong)) == "BAD_SIZE"
    assert driver.call("set_timing", Timing(switches=0xFFFF_FFFF)) == "BAD_SIZE"
    assert driver.log == []


def test_a_batch_is_posted_with_its_sizes_and_its_pace(driver, node):
    driver.must("set_timing", Timing(fibre=100))
    driver.start()
    assert driver.dispatch(Batch(**SHAPE)) == ("OK", 0)
    expected = descriptor(7, 3) | {"token_flits": 3, "output_flits": 5, "list_words": 4 * 8 * 2 + 1}
    expected |= {name: SHAPE[name] for name in ("top_k", "experts", "source_rows", "lists")}
    assert expected.items() <= driver.posted(Kind.DISPATCH).items()
    assert driver.load("tables", [[0, 4]]) == "AGAIN"
    driver.complete(Event.RECEIVED, peak=11)
    assert driver.load("tables", [[0, 4]]) == "OK"
    assert driver.combine(0, 64) == "OK"
    # Five flits are three chunks, each with a header of two.
    link_cycles = 100 + NodeUnit(**node.options).design().parameters.link.latency_cycles
    pace = {"period": 11 * (5 + 2 * 3) * 256 // 7, "lead": 3 * (2 * link_cycles + 2)}
    assert driver.posted(Kind.COMBINE) == {"window": 4 * 9, "sums": 64, **pace}


@pytest.mark.parametrize(
    ("wrong", "status"),
    [
        *(({name: 0}, "BAD_SIZE") for name in ("rounds", "top_k", "token_bytes", "output_bytes")),
        *(({name: 9}, "BAD_SIZE") for name in ("nodes", "tokens", "source_rows", "top_k")),
        ({"format": 3}, "BAD_SIZE"),
        ({"experts": 33}, "BAD_SIZE"),
        ({"list_rows": 1 << 24}, "BAD_SIZE"),
        ({"nodes": 3}, "NO_TABLES"),
        *(({name: 4}, "BAD_ADDRESS") for name in ("activations", "received", "records")),
        *(({name: 2}, "BAD_ADDRESS") for name in ("ids", "gates", "lists")),
        ({"received": (1 << 48) - 8}, "BAD_ADDRESS"),
    ],
)
def test_a_bad_batch_is_not_posted(driver, wrong, status):
    driver.start()
    assert driver.dispatch(Batch(**SHAPE | wrong))[0] == status
    assert driver["DMA_SUBMITTED"] == 0


def test_calls_out_of_turn_are_refused(driver):
    batch = Batch(**SHAPE)
    assert driver.dispatch(batch)[0] == driver.output(0, 0, 0) == "NOT_STARTED"
    driver.start()
    assert [driver.dispatch(batch)[0] for _ in range(2)] == ["OK", "TAG_BUSY"]
    assert driver.output(0, 0, 0) == driver.combine(0, 0) == "OUT_OF_TURN"
    assert driver.load("tables", [[0, 4]]) == "AGAIN"
    driver.complete(Event.RECEIVED)
    assert driver.output(1, 0, 0) == driver.combine(2, 0) == "OUT_OF_TURN"
    assert (driver.output(0, 2, 0), driver.output(0, 1, 4)) == ("BAD_SIZE", "BAD_ADDRESS")
    assert [driver.output(0, 1, 0) for _ in range(2)] == ["OK", "REPEATED"]
    assert [driver.combine(0, 0) for _ in range(2)] == ["OK", "REPEATED"]
    driver.must("stop_dma")
    assert driver.call("start_dma", driver.rings) == "UNFINISHED"
    driver.must("stop")
    driver.must("start_dma", driver.rings)
    assert driver.dispatch(batch)[0] == "NO_TABLES"


def test_a_full_ring_is_refused_even_when_the_counts_wrap(driver):
    driver.start()
    words = (ctypes.c_uint32 * 18)()
    for count in range(0, 66_000, 4):
        driver["DMA_TAKEN"] = count % 65_536
        assert [driver.call("submit", words) for _ in range(5)] == ["OK"] * 4 + ["RING_FULL"]
        driver.log.clear()
    assert driver["DMA_SUBMITTED"] == 66_000 - 65_536


def test_each_completion_is_polled_once_on_every_lap(driver):
    driver.start()
    for _ in range(40):
        driver.complete(Event.SUMMED)
        assert driver.poll() is None
    assert driver["DMA_ACKNOWLEDGED"] == 40


def test_every_status_and_fault_has_its_own_words(driver):
    statuses = {driver.library.relayfab_status_text(n) for n in range(len(driver.statuses))}
    assert len(statuses - {None, b" (unknown)"}) == len(driver.statuses)
    faults = set()
    for cause in list(Cause)[1:]:
        driver["DMA_FAULT"] = cause | 1 << 8
        faults.add(driver.fault())
    assert len(faults) == len(Cause) - 1
    assert not any("(unknown)" in each for each in faults)
    driver["DMA_FAULT"], driver["CONTROL_STATUS"] = 0, 0b0101 << 8
    assert driver.fault() == "the tree builder met an unknown expert and an expert with no path"
    assert driver.describe(Fault(), size=5) == "no f"


def test_the_guides_example_compiles(folder):
    (example,) = re.findall(r"(?ms)^```c\n(.*?)^```", (ROOT / "docs/guide/driver.md").read_text())
    (folder / "example.c").write_text(example)
    subprocess.run([*STRICT, "-c", "example.c"], cwd=folder, check=True)


def test_the_driver_needs_only_memset_of_the_c_library(folder):
    alone = ["-ffreestanding", "-fno-stack-protector", "-c", "relayfab_driver.c"]
    subprocess.run([*STRICT, *alone], cwd=folder, check=True)
    listed = subprocess.run(["nm", "-u", "relayfab_driver.o"], cwd=folder, capture_output=True)
    assert listed.stdout.split() == [b"U", b"memset"]


def test_a_node_with_no_dma_gets_no_driver():
    files = NodeUnit(flit_bits=96, degree=2).design().files
    assert set(files) == {"relayfab_node.h", "relayfab_node_registers.md"}


def test_a_topology_fits_the_controller_and_gives_its_tables(tmp_path):
    topology, name = "splittable:24,degree=2,smallest=6", "relayfab_ocs_tables.json"
    design = NodeUnit(topology=topology, experts=24).design()
    design.files[name](tmp_path / "node.json")
    relayfab.verilog("ocs", tmp_path / "ocs", topology=topology)
    assert design.parameters.optical.levels == 2
    assert json.loads((tmp_path / "node.json").read_text()) == json.loads(
        (tmp_path / "ocs" / name).read_text()
    )
    with pytest.raises(InputError, match="this topology needs `levels=2` or more, not 1"):
        NodeUnit(topology=topology, experts=24, levels=1).design()


def test_local_experts_fit_the_placement():
    def fitted(experts, **settings):
        return NodeUnit(topology="ring:4", experts=experts, **settings).design().parameters.dma

    assert [fitted(experts).local_experts for experts in (8, 160)] == [32, 40]
    with pytest.raises(InputError, match="`local_experts=40` or more, not 39"):
        fitted(160, local_experts=39)
    with pytest.warns(InputWarning, match="256 replicas"):
        assert fitted(1024).local_experts == 255
    with pytest.raises(InputError, match="256 replicas, and the DMA's most is 255"):
        fitted(1024, streams=0)
