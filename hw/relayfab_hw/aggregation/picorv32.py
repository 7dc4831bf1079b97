"""The RV32I processor: Claire Wolf's PicoRV32, from the package pythondata-cpu-picorv32."""

import re
from importlib.resources import files

from amaranth import ClockSignal, Const, Instance, Module, ResetSignal, Signal
from amaranth.lib.wiring import In, Out

from relayfab_hw.aggregation.layouts import PROGRAM_WORDS
from relayfab_hw.foreign import ForeignUnit

_OUTPUTS = {
    "trap": 1,
    "mem_valid": 1,
    "mem_addr": 32,
    "mem_wdata": 32,
    "mem_wstrb": 4,
    "mem_la_read": 1,
    "mem_la_addr": 32,
}
_UNUSED_OUTPUTS = {"mem_instr": 1, "mem_la_write": 1, "mem_la_wdata": 32, "mem_la_wstrb": 4}
_UNUSED_OUTPUTS |= {"pcpi_valid": 1, "pcpi_insn": 32, "pcpi_rs1": 32, "pcpi_rs2": 32}
_UNUSED_OUTPUTS |= {"eoi": 32, "trace_valid": 1, "trace_data": 36}
_UNUSED_INPUTS = {"pcpi_wr": 1, "pcpi_rd": 32, "pcpi_wait": 1, "pcpi_ready": 1, "irq": 32}
_STYLE_WARNINGS = ("BLKSEQ", "GENUNNAMED", "UNUSEDPARAM", "UNUSEDSIGNAL")
_END = "\nendmodule\n"
_ASSERTIONS = "\t// Formal Verification"
_BUILT_IN_REGISTERS = re.compile(r"`ifndef PICORV32_REGS\n.*?`endif\n", re.DOTALL)


def _packaged(name: str) -> str:
    return files("pythondata_cpu_picorv32").joinpath("verilog", name).read_text("utf-8")


def _waived(module: str) -> str:
    """Its own waivers end with it too."""
    waivers = "".join(f"// verilator lint_off {each}\n" for each in _STYLE_WARNINGS)
    reason = "// PicoRV32 is kept as its author wrote it."
    return f"{reason}\n// verilator lint_save\n{waivers}{module}// verilator lint_restore\n"


def licence() -> str:
    return _packaged("COPYING")


class Processor(ForeignUnit):
    """Held in reset until `run`. With a barrel shifter, no instruction's time depends on data."""

    def __init__(self) -> None:
        outputs = {name: Out(bits) for name, bits in _OUTPUTS.items()}
        super().__init__({"run": In(1), "mem_ready": In(1), "mem_rdata": In(32), **outputs})

    def foreign_modules(self) -> dict[str, str]:
        """The licence, the processor and its separate register file.

        Its built-in register file and its assertions are left out, for their initial values.
        """
        processor, registers, *_ = _packaged("picorv32.v").split(_END)
        processor = _BUILT_IN_REGISTERS.sub("", processor, count=1).partition(_ASSERTIONS)[0]
        return {
            "picorv32": _waived(f"`define PICORV32_REGS picorv32_regs\n{processor}{_END}"),
            "picorv32_regs": _waived(f"`timescale 1ns / 1ps{registers}{_END}"),
        }

    def build(self, m: Module) -> None:
        m.submodules.picorv32 = Instance(
            "picorv32",
            p_ENABLE_COUNTERS=Const(0, 1),
            p_BARREL_SHIFTER=Const(1, 1),
            p_STACKADDR=Const(4 * PROGRAM_WORDS, 32),
            i_clk=ClockSignal(),
            i_resetn=self.run & ~ResetSignal(),
            i_mem_ready=self.mem_ready,
            i_mem_rdata=self.mem_rdata,
            **{f"i_{name}": Const(0, bits) for name, bits in _UNUSED_INPUTS.items()},
            **{f"o_{name}": Signal(bits, name=name) for name, bits in _UNUSED_OUTPUTS.items()},
            **{f"o_{name}": getattr(self, name) for name in _OUTPUTS},
        )
