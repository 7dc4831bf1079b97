"""Streams of flits."""

from amaranth.lib import data, stream


def flit_stream(flit_bits: int) -> stream.Signature:
    """`last` marks the end of a packet."""
    return stream.Signature(data.StructLayout({"data": flit_bits, "last": 1}))
