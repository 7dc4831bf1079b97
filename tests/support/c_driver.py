"""A bundle's C driver, compiled and loaded with ctypes."""

import ctypes
import re
import subprocess
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
_READ = CFUNCTYPE(c_uint32, c_void_p, c_uint32)
_WRITE = CFUNCTYPE(c_int, c_void_p, c_uint32, c_uint32)
_BARRIER = CFUNCTYPE(None, c_void_p)


def _struct(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


Bus = _struct((c_void_p, "context"), (_READ, "read"), (_WRITE, "write"), (_BARRIER, "barrier"))
Rings = _struct(
    (c_void_p, "descriptors completions"),
    (c_uint64, "descriptors_address completions_address"),
    (c_uint32, "entries notify"),
)
Timing = _struct((c_uint32, "fibre switches skew drain"))
Layout = _struct((c_uint32, "position level ports epoch spare abort settle"))
Batch = _struct(
    (c_uint32, "nodes rounds format source_rows token_bytes output_bytes"),
    (c_uint32, "tokens top_k experts list_rows"),
    (c_uint64, "activations received records ids gates lists"),
)
Sizes = _struct(
    (c_uint64, "token_row output_row record list"),
    (c_uint64, "activations ids gates received records lists sums"),
)
Plan = _struct((c_uint32, "use_step price_step depth_slack"))
Completion = _struct((c_uint32, "event tag"))
Fault = _struct(
    (c_uint32, "part cause port switch_number master descriptor"), (c_uint64, "address")
)


def compile_driver(folder):
    shared = ["-O2", "-shared", "-fPIC", "relayfab_driver.c", "-o", "driver.so"]
    subprocess.run([*STRICT, *shared], cwd=folder, check=True)


def array(rows, kind=c_uint32):
    flat = [each for row in rows for each in (row if isinstance(row, list) else [row])]
    return (kind * len(flat))(*flat)


class CDriver:
    """A subclass has `read` and `write`. A call gives its status by name, without the prefix."""

    def __init__(self, folder):
        folder = Path(folder)
        self.library = library = ctypes.CDLL(str(folder / "driver.so"))
        library.relayfab_plan_for.restype = Plan
        library.relayfab_describe.restype = library.relayfab_status_text.restype = c_char_p
        listed = re.search(r"(?s)RELAYFAB_OK,.*?}", (folder / "relayfab_driver.h").read_text())
        self.statuses = re.findall(r"RELAYFAB_(\w+)", listed[0])
        header = (folder / "relayfab_node.h").read_text()
        defined = re.findall(r"(?m)^#define RELAYFAB_(\w+) (\d\w*?)u?$", header)
        self.constants = {name: int(value, 0) for name, value in defined}
        self._node, self._error = ctypes.create_string_buffer(1024), None
        callbacks = (_READ(self._caught(self.read)), _WRITE(self._caught(self.write)))
        self._bus = Bus(None, *callbacks, _BARRIER(self._caught(self.barrier)))

    def _caught(self, callback):
        """An exception cannot pass through C, so it waits for the end of the call."""

        def called(_, *arguments):
            try:
                return 0 if self._error else callback(*arguments)
            except BaseException as error:
                self._error = error
                return 0

        return called

    def barrier(self):
        pass

    def call(self, name, *arguments):
        passed = [byref(each) if isinstance(each, ctypes.Structure) else each for each in arguments]
        status = getattr(self.library, f"relayfab_{name}")(self._node, *passed)
        if self._error:
            raise self._error
        return self.statuses[status]

    def must(self, name, *arguments):
        assert (status := self.call(name, *arguments)) == "OK", f"{name}: {status}"

    def probe(self):
        return self.call("probe", self._bus)

    def load(self, what, rows):
        return self.call(f"load_{what}", array(rows), c_size_t(len(rows)))

    def measure(self, batch):
        status = self.library.relayfab_measure(byref(batch), byref(sizes := Sizes()))
        return sizes if self.statuses[status] == "OK" else None

    def dispatch(self, batch):
        return self.call("dispatch", batch, byref(tag := c_uint32())), tag.value

    def output(self, tag, expert, address):
        return self.call("output", tag, expert, c_uint64(address))

    def combine(self, tag, address, window=0):
        return self.call("combine", tag, c_uint64(address), window)

    def poll(self):
        """(event, tag), or None."""
        if (status := self.call("poll", done := Completion())) == "AGAIN":
            return None
        assert status == "OK", status
        events = ("RECEIVED", "SUMMED", "RELEASED")
        return {self.constants[f"EVENT_{name}"]: name for name in events}[done.event], done.tag

    def describe(self, fault, size=160):
        text = ctypes.create_string_buffer(b"?" * 200)
        words = self.library.relayfab_describe(byref(fault), text, c_size_t(size)).decode()
        assert text.raw[size:200] == b"?" * (200 - size)
        return words

    def fault(self):
        self.call("check", fault := Fault())
        return self.describe(fault)
