"""Tidies the Verilog that Yosys writes, without changing the circuit.

Icarus pays for every wire when it loads a design, and for every clocked block in every cycle.
"""

import re
from collections import Counter

_NAME = r"(?:\\\S+ |[A-Za-z_]\w*)"
_WIRE = re.compile(rf"^  wire (?:\[\d+:0\] )?({_NAME});\n", re.MULTILINE)
_ASSIGN = re.compile(rf"^  assign ({_NAME}) = .*;\n", re.MULTILINE)
_MUX = re.compile(r"\\\$procmux\$(\d+\w*) ")
_SELECT = re.compile(rf"^  assign (_mux\d+_CMP) = ({_NAME}(?:\[\d+\])?);\n", re.MULTILINE)
_ONE_HOT_LABEL = re.compile(r"^      \d+'b\?*1(\?*):$", re.MULTILINE)
_CLOCKED = re.compile(
    r"^  always @\(posedge clk\)(?: begin\n(?P<block>(?:    .*\n)+)  end\n|\n(?P<line>    .*;\n))",
    re.MULTILINE,
)


def tidy(module: str, ports: list[str]) -> str:
    """`ports` gives their order."""
    header, _, body = module.partition(");\n")
    opening, _, listed = header.partition("(")
    # A port named as a Verilog keyword is escaped.
    spelling = {name.strip("\\ "): name for name in re.findall(_NAME, listed)}
    listed = ",\n  ".join(spelling[port] for port in ports)
    body = _one_clocked_block(_without_unread_wires(_one_hot_cases(_plain_muxes(body))))
    return f"{opening}(\n  {listed}\n);\n{body}"


def _plain_muxes(body: str) -> str:
    """Icarus takes a function whose name has a leading `$` for a system function, even if it is
    escaped. And a select needs no wire of its own.
    """
    body = _MUX.sub(r"_mux\1", body)
    selects = dict(_SELECT.findall(body))
    body = _without(_WIRE, set(selects), _SELECT.sub("", body))
    return re.sub(r"\b_mux\d+_CMP\b", lambda found: selects.get(found[0], found[0]), body)


def _one_hot_cases(body: str) -> str:
    """Yosys's own form draws warnings, for its overlapping labels and its pragma in a comment."""
    body = body.replace("casez (s) // synopsys parallel_case", "(* parallel_case *) case (1'b1)")
    return _ONE_HOT_LABEL.sub(lambda found: f"      s[{len(found[1])}]:", body)


def _without_unread_wires(body: str) -> str:
    """A wire that is named only by its declaration and its assignment. A port is named again."""
    while True:
        uses = Counter(re.findall(_NAME, body))
        assigned = set(_ASSIGN.findall(body))
        unread = {name for name in _WIRE.findall(body) if uses[name] == 1 + (name in assigned)}
        if not unread:
            return body
        for pattern in (_WIRE, _ASSIGN):
            body = _without(pattern, unread, body)


def _without(pattern: re.Pattern[str], names: set[str], body: str) -> str:
    return pattern.sub(lambda found: "" if found[1] in names else found[0], body)


def _one_clocked_block(body: str) -> str:
    """Every statement in these blocks is non-blocking, so their order does not matter."""
    statements = "".join(found["block"] or found["line"] for found in _CLOCKED.finditer(body))
    if not statements:
        return body
    rest = _CLOCKED.sub("", body).removesuffix("endmodule\n")
    return f"{rest}  always @(posedge clk) begin\n{statements}  end\nendmodule\n"
