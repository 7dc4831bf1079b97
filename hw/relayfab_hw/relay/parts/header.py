"""The fields of a header that is held as one wide value."""

from amaranth import Cat, Const, Value

from relayfab_hw.logic import select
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


def pair_flits_of(pairs: Value, max_pairs: int, flit_bits: int) -> Value:
    """The flits that so many pairs fill."""
    counts = range(max_pairs + 1)
    return select(pairs, [Const(wire.flits_for(n * wire.PAIR_BITS, flit_bits)) for n in counts])


def header_extent(entries: Value, shape: wire.HeaderShape) -> Value:
    """A bit for each flit that a header with so many entries reaches."""
    room = (flit * shape.flit_bits - wire.FIXED_BITS for flit in range(shape.flits))
    return Cat(Const(1) if bits < 0 else entries > bits // shape.entry_bits for bits in room)
