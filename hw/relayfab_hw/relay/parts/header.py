"""The fields of a header that is held as one wide value."""

from amaranth import Cat, Const, Value

from relayfab_model.spec import wire


def get(header: Value, field: wire.Field) -> Value:
    return header[field.offset : field.offset + field.bits]


def fixed_fields(header: Value, **changed: Value | int) -> Value:
    """The header without its tree, and with the named fields changed."""
    return Cat(
        Cat(Value.cast(changed[name]), Const(0, field.bits))[: field.bits]
        if name in changed
        else get(header, field)
        for name, field in wire.HEADER_FIELDS.items()
    )


def header_bits(entries: Value, shape: wire.HeaderShape) -> Value:
    if not shape.tree_nodes:
        return Const(wire.FIXED_BITS)
    return wire.FIXED_BITS + entries * shape.entry_bits
