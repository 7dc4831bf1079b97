import re
import subprocess
from types import SimpleNamespace

import pytest

import relayfab
from relayfab import hw

RELAY = {"degree": 2, "flit_bits": 64, "chunk_bytes": 16, "depth_limit": 3, "cells": 9}
RELAY |= {"tree_nodes": 4, "max_pairs": 3, "lanes": 2, "banks": 1, "reducers": 1, "sum_cells": 2}
OPTIONS = RELAY | {"nodes": 4, "experts": 8, "max_tokens": 8, "frame_flits": 4, "replay_flits": 32}
OPTIONS |= {"levels": 1}


def compiled_macros(folder):
    """Each macro's value, as a C compiler has it, for each copy of a block."""
    names = []
    header = (folder / "relayfab_node.h").read_text()
    for name, copies in re.findall(r"(?m)^#define RELAYFAB_NODE_(\w+)(\(n\))? ", header):
        names += [f"{name}({copy})" for copy in range(2)] if copies else [name]
    prints = "".join(f'printf("%lu\\n", (unsigned long)RELAYFAB_NODE_{name});\n' for name in names)
    includes = '#include <stdio.h>\n#include "relayfab_node.h"\n#include "relayfab_node.h"\n'
    (folder / "macros.c").write_text(f"{includes}int main(void) {{\n{prints}return 0;\n}}\n")
    strict = ["-std=c89", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *strict, "macros.c", "-o", "macros"], cwd=folder, check=True)
    printed = subprocess.run([folder / "macros"], capture_output=True, check=True).stdout
    return dict(zip(names, map(int, printed.split()), strict=True))


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    written = relayfab.verilog("node", folder, topology="ring:4", testbench=False, **OPTIONS)
    return SimpleNamespace(
        relay=RELAY,
        options=OPTIONS,
        unit=hw.node(**OPTIONS),
        written=written,
        folder=folder,
        macros=compiled_macros(folder),
    )
