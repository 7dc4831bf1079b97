"""AXI4-Stream's names for a stream."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


def axi_stream(data_bits: int, *, last: bool = True, user_bits: int = 0) -> wiring.Signature:
    """As the transmitter sees it. Every beat is whole, so there is no `tkeep`."""
    payload = {"tdata": data_bits, "tlast": int(last), "tuser": user_bits}
    members = {name: Out(bits) for name, bits in payload.items() if bits}
    return wiring.Signature({"tvalid": Out(1), "tready": In(1), **members})
