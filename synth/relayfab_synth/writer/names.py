"""Identifiers that are valid both in Verilog and in SystemVerilog."""

import re

# Those of IEEE 1800, then a few more that Icarus or Verilator reserves.
_KEYWORD_TEXT = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
begin bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class
clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
default defparam design disable dist do edge else end endcase endchecker endclass endclocking
endconfig endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram
endproperty endsequence endspecify endtable endtask enum event eventually expect export extends
extern final first_match for force foreach forever fork forkjoin function generate genvar global
highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies import incdir include
initial inout input inside instance int integer interconnect interface intersect join join_any
join_none large let liblist library local localparam logic longint macromodule matches medium
modport module nand negedge nettype new nexttime nmos nor noshowcancelled not notif0 notif1 null or
output package packed parameter pmos posedge primitive priority program property protected pull0
pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence
rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0
rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal
showcancelled signed small soft solve specify specparam static string strong strong0 strong1 struct
super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time
timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union
unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait wait_order
wand weak weak0 weak1 while wildcard wire with within wor xnor xor
bool mailbox process semaphore std wone wreal
"""
_KEYWORDS = frozenset(_KEYWORD_TEXT.split())


def plain(name: str) -> str:
    """Empty for a signal to which Amaranth found no name."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", re.sub(r"^\$[a-z]+", "", name)))


def prefixed(prefix: str, name: str) -> str:
    return name if name.startswith(prefix) else prefix + name


def escaped(name: str) -> str:
    """For a name that others rely on, such as a port's."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in _KEYWORDS
    return name if is_plain else f"\\{name} "


class Names:
    """Those of one module."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: dict[str, int] = {}

    def exactly(self, name: str) -> str:
        self._taken.add(name)
        return escaped(name)

    def like(self, *wanted: str) -> str:
        """The first that is free, or else the last with a count."""
        for each in wanted:
            stem = re.sub(r"\W|^(?=\d)", "_", each, flags=re.ASCII)
            name = f"{stem}_" if stem in _KEYWORDS else stem
            if name not in self._taken:
                break
        while name in self._taken:
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name
