"""Memories that are left as macros, and the figures that stand in for a memory compiler's."""

from dataclasses import dataclass

from relayfab_hw.logic import MACRO_WORDS
from relayfab_synth.asic.library import Cell

INPUT, OUTPUT = "relayfab_macro_input", "relayfab_macro_output"
"""A macro becomes one of these cells for each of its pins, which need no bus to describe them."""


@dataclass(frozen=True, kw_only=True)
class MacroModel:
    read_ps: float
    setup_ps: float
    pin_ff: float
    bit_area: float
    bit_access_fj: float
    bit_leakage_nw: float


@dataclass(frozen=True, kw_only=True)
class Memory:
    name: str
    """Its module's, and its own."""
    words: int
    bits: int
    """In a word."""
    read_ports: int
    write_ports: int
    synchronous: bool
    """Each read is clocked, and does not see a write of the same cycle."""
    instances: int

    @property
    def is_macro(self) -> bool:
        return self.synchronous and self.words >= MACRO_WORDS


# Yosys gives each bit of a word its own write enable. Those that are one wire are one pin.
TECHMAP = f"""
(* techmap_celltype = "$mem_v2" *)
module macro(RD_CLK, RD_EN, RD_ARST, RD_SRST, RD_ADDR, RD_DATA, WR_CLK, WR_EN, WR_ADDR, WR_DATA);
  parameter MEMID = "", SIZE = 0, OFFSET = 0, ABITS = 1, WIDTH = 1, INIT = 0;
  parameter RD_PORTS = 1, RD_CLK_ENABLE = 0, RD_CLK_POLARITY = 0, RD_TRANSPARENCY_MASK = 0;
  parameter RD_COLLISION_X_MASK = 0, RD_WIDE_CONTINUATION = 0, RD_CE_OVER_SRST = 0;
  parameter RD_ARST_VALUE = 0, RD_SRST_VALUE = 0, RD_INIT_VALUE = 0;
  parameter WR_PORTS = 1, WR_CLK_ENABLE = 0, WR_CLK_POLARITY = 0, WR_PRIORITY_MASK = 0;
  parameter WR_WIDE_CONTINUATION = 0;
  parameter _TECHMAP_BITS_CONNMAP_ = 1, _TECHMAP_CONNMAP_WR_EN_ = 0;
  localparam ID = _TECHMAP_BITS_CONNMAP_;
  input [RD_PORTS-1:0] RD_CLK, RD_EN, RD_ARST, RD_SRST;
  input [RD_PORTS*ABITS-1:0] RD_ADDR;
  output [RD_PORTS*WIDTH-1:0] RD_DATA;
  input [WR_PORTS-1:0] WR_CLK;
  input [WR_PORTS*WIDTH-1:0] WR_EN, WR_DATA;
  input [WR_PORTS*ABITS-1:0] WR_ADDR;
  wire _TECHMAP_FAIL_ = SIZE < {MACRO_WORDS} || !(&RD_CLK_ENABLE) || |RD_TRANSPARENCY_MASK;
  genvar i;
  for (i = 0; i < RD_PORTS; i = i + 1) begin:read
    {INPUT} enable(.CLK(RD_CLK[i]), .D(RD_EN[i]));
    {INPUT} clear(.CLK(RD_CLK[i]), .D(RD_SRST[i]));
  end
  for (i = 0; i < RD_PORTS*ABITS; i = i + 1) begin:read_address
    {INPUT} pin(.CLK(RD_CLK[i/ABITS]), .D(RD_ADDR[i]));
  end
  for (i = 0; i < RD_PORTS*WIDTH; i = i + 1) begin:read_data
    {OUTPUT} pin(.CLK(RD_CLK[i/WIDTH]), .Q(RD_DATA[i]));
  end
  for (i = 0; i < WR_PORTS*ABITS; i = i + 1) begin:write_address
    {INPUT} pin(.CLK(WR_CLK[i/ABITS]), .D(WR_ADDR[i]));
  end
  for (i = 0; i < WR_PORTS*WIDTH; i = i + 1) begin:write_data
    {INPUT} pin(.CLK(WR_CLK[i/WIDTH]), .D(WR_DATA[i]));
  end
  for (i = 0; i < WR_PORTS*WIDTH; i = i + 1) begin:write_enable
    if (i % WIDTH == 0 ||
        _TECHMAP_CONNMAP_WR_EN_[i*ID +: ID] != _TECHMAP_CONNMAP_WR_EN_[(i ? i-1 : 0)*ID +: ID])
    begin:first
      {INPUT} pin(.CLK(WR_CLK[i/WIDTH]), .D(WR_EN[i]));
    end
  end
endmodule
"""
BLACK_BOXES = f"""
(* blackbox, keep *) module {INPUT}(input CLK, input D); endmodule
(* blackbox *) module {OUTPUT}(input CLK, output Q); endmodule
"""


def pin_cells(model: MacroModel, drive: float) -> dict[str, Cell]:
    """An output is given no more load than a cell whose `ps_per_ff` is `drive`."""
    return {
        INPUT: Cell(0, {"CLK": 0, "D": model.pin_ff}, (), clock="CLK"),
        OUTPUT: Cell(0, {"CLK": 0}, ("Q",), clock="CLK", ps_per_ff=drive),
    }


def pin_library(model: MacroModel) -> str:
    """In Liberty. The delay is the same whatever the load, so the load is kept small."""

    def both(name: str, value: float) -> str:
        tables = (name.format(edge) for edge in ("rise", "fall"))
        return " ".join(f'{table} (scalar) {{ values ("{value}"); }}' for table in tables)

    edges = [(edge, *pair) for edge in ("rise", "fall") for pair in _THRESHOLDS.items()]
    clock = "pin (CLK) { direction : input; clock : true; capacitance : 0; }"
    return f"""library (relayfab_macros) {{
  delay_model : table_lookup; time_unit : "1ps"; capacitive_load_unit (1, ff);
  {" ".join(f"{name}_threshold_pct_{edge} : {level};" for edge, name, level in edges)}
  cell ({INPUT}) {{
    {clock}
    pin (D) {{ direction : input; capacitance : {model.pin_ff};
      timing () {{ related_pin : CLK; timing_type : setup_rising;
        {both("{}_constraint", model.setup_ps)} }} }}
  }}
  cell ({OUTPUT}) {{
    {clock}
    pin (Q) {{ direction : output;
      timing () {{ related_pin : CLK; timing_type : rising_edge;
        {both("cell_{}", model.read_ps)}
        {both("{}_transition", model.read_ps / 10)} }} }}
  }}
}}
"""


_THRESHOLDS = {"input": 50, "output": 50, "slew_lower": 10, "slew_upper": 90}
