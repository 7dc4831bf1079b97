"""What a cocotb bench uses, inside the simulator, of `cocotb_benches`."""

import json
from pathlib import Path


def given():
    return json.loads(Path("given.json").read_text())


def report(found):
    Path("reported.json").write_text(json.dumps(found))


class Copy:
    """The ports of one copy of the unit, without their prefix."""

    def __init__(self, dut, name):
        self._dut, self.name = dut, name

    def __getattr__(self, port):
        handle = self.__dict__[port] = getattr(self._dut, f"{self.name}_{port}")
        return handle
