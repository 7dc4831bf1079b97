"""Writes one Amaranth fragment as one Verilog module.

`flattening` lists its assignments, `lowering` and `building` make a `circuit` of them, `wires`
chooses which expressions get a name, and `module` prints the result.
"""
