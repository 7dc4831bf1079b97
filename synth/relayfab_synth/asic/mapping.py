"""From Verilog to simple gates, macros and the library's flip-flops, with Yosys."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from relayfab_hw.logic import MACRO_WORDS
from relayfab_model.errors import CheckError, InputError
from relayfab_synth.asic import macros
from relayfab_synth.asic.library import MAPPED, Library
from relayfab_synth.asic.macros import Memory
from relayfab_synth.asic.netlist import Design, read_design, uses
from relayfab_synth.synthesis import SOURCE, Program, run

FILES = ("gates.log", "flatten.log")
_WORTH_KEEPING = 10_000
"""A module is mapped on its own if that spares ABC this many gates."""

# Each module is brought down to gates once, however many times it is used. A register takes the
# name of its wire before flattening gives the wire others.
_TO_GATES = f"""
read_verilog {SOURCE}
hierarchy -check -top {{top}}
read_verilog black_boxes.v
proc -norom
opt_expr; opt_clean; opt -fast -nodffe -nosdff; opt -fast; wreduce; peepopt; opt_clean
alumacc; opt_reduce; opt -fast
memory_collect; memory_dff t:$mem_v2 r:SIZE>={MACRO_WORDS} %i; opt_clean
tee -q -o memories.txt dump -m t:$mem_v2
techmap -map macros.v t:$mem_v2
memory_map
opt -fast -full
techmap -map +/techmap.v -map +/choices/han-carlson.v
opt -fast
rename -wire -suffix _reg t:$_*DFF*
write_rtlil gates.il
"""
_FLATTEN = f"""
read_rtlil gates.il
{{keep}}
flatten
hierarchy -top {{top}}
opt -fast
rename -wire -suffix _reg t:$_*DFF*
dfflibmap -liberty {MAPPED}
opt_clean -purge
write_json flat.json
"""

Parts = Mapping[str, Counter[str]]
"""For each module, the count of each kind of cell in it."""


def to_gates(yosys: Program, folder: Path, top: str) -> tuple[Parts, list[Memory]]:
    """Of `SOURCE` in `folder`."""
    (folder / "black_boxes.v").write_text(macros.BLACK_BOXES)
    (folder / "macros.v").write_text(macros.TECHMAP)
    (folder / "gates.ys").write_text(_TO_GATES.format(top=top))
    if error := run(yosys, folder, "gates.log", "gates.ys"):
        raise CheckError(f"Yosys failed: {error}")
    parts = {
        name: Counter(re.findall(r"^  cell \\?(\S+)", body, re.MULTILINE))
        for name, body in _modules(folder / "gates.il")
        if name not in (macros.INPUT, macros.OUTPUT)
    }
    return parts, list(_memories(folder / "memories.txt", uses(parts, top)))


def _modules(path: Path) -> Iterator[tuple[str, str]]:
    """The name and the body of each, in a file of RTLIL."""
    _, *pieces = re.split(r"^module \\?(\S+)\n", path.read_text(), flags=re.MULTILINE)
    return zip(pieces[::2], pieces[1::2], strict=True)


def _memories(path: Path, instances: Counter[str]) -> Iterator[Memory]:
    for module, body in _modules(path):
        for cell in body.split("cell $mem_v2 ")[1:]:
            found = dict(re.findall(r"parameter (?:signed )?\\(\w+) (?:\d+'s?)?(\S*)", cell))
            name = found["MEMID"].strip('"\\')
            yield Memory(
                name=f"{module}.{name}",
                words=int(found["SIZE"]),
                bits=int(found["WIDTH"]),
                read_ports=int(found["RD_PORTS"]),
                write_ports=int(found["WR_PORTS"]),
                synchronous="0" not in found["RD_CLK_ENABLE"]
                and "1" not in found["RD_TRANSPARENCY_MASK"],
                instances=instances[module],
            )


def worth_keeping(parts: Parts, top: str) -> list[str]:
    """The modules to map once each. The others are flattened, which lets ABC see whole paths."""
    instances, kept = uses(parts, top), []
    # A macro's pins cost ABC nothing, and it must see them to know that their data come late.
    gates = {macros.INPUT: 0, macros.OUTPUT: 0}

    def size(name: str) -> int:
        """What it adds to a module that uses it."""
        if name not in gates:
            inside = parts.get(name)
            gates[name] = sum(size(kind) * n for kind, n in inside.items()) if inside else 1
            if inside and gates[name] * (instances[name] - 1) >= _WORTH_KEEPING:
                kept.append(name)
                gates[name] = 1
        return gates[name]

    size(top)
    return kept


def with_flip_flops(
    yosys: Program, folder: Path, top: str, library: Library, kept: list[str]
) -> Design:
    """What `to_gates` left in `folder`, flat but for `kept`, with the library's flip-flops."""
    keep = "\n".join(f"setattr -mod -set keep_hierarchy 1 {name}" for name in kept)
    (folder / "flatten.ys").write_text(_FLATTEN.format(top=top, keep=keep))
    if error := run(yosys, folder, "flatten.log", "flatten.ys"):
        raise InputError(f"Yosys cannot map to {library.name}: {error}")
    return read_design(folder / "flat.json", top)
