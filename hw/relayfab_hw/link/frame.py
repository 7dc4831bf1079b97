"""What travels on the line, as layouts."""

from amaranth import Value
from amaranth.lib import data

from relayfab_model.spec import link
from relayfab_model.spec.link import FrameShape

IDENTITY = data.StructLayout(link.IDENTITY_FIELDS)
PLACE = data.StructLayout({name: link.IDENTITY_FIELDS[name] for name in ("node", "port")})
"""An identity without its epoch."""
STATUS = data.StructLayout({**link.STATUS_FIELDS, "identity": IDENTITY})

_SPACING_BITS = (link.PIGGYBACK_SPACING - 1).bit_length()


def cargo_layout(shape: FrameShape) -> data.StructLayout:
    """A flit, perhaps with a credit on its back; a credit alone; or nothing."""
    piggyback = {"piggyback": link.PIGGYBACK_BITS} if shape.piggybacks else {}
    return data.StructLayout({"data": shape.word_bits, "tag": link.TAG_BITS, **piggyback})


def item_layout(shape: FrameShape) -> data.StructLayout:
    """Cargo, with the status of the end that sent it.

    Between two adapters' cores, items may be lost, but never changed or put out of order.
    """
    return data.StructLayout({**cargo_layout(shape).members, "status": STATUS})


def trailer_layout(shape: FrameShape) -> data.StructLayout:
    fields = {"marker": link.MARKER_BITS, "status": STATUS, "tags": shape.slots * link.TAG_BITS}
    if shape.piggybacks:
        fields["piggybacks"] = data.ArrayLayout(link.PIGGYBACK_BITS, shape.piggybacks)
    padding = -(data.StructLayout(fields).size + link.CRC_BITS) % shape.word_bits
    if padding:  # Verilog has no empty wire
        fields["padding"] = padding
    return data.StructLayout(fields | {"crc": link.CRC_BITS})


def may_piggyback(number: Value) -> Value:
    return number[:_SPACING_BITS] == 0


def piggyback_places(shape: FrameShape, number: Value) -> list[Value]:
    """For each of the trailer's places, whether it is this item's."""
    low = number[: _SPACING_BITS + (shape.piggybacks - 1).bit_length()]
    return [low == place * link.PIGGYBACK_SPACING for place in range(shape.piggybacks)]
