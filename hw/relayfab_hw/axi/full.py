"""AXI4's names for a master's five channels."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.axi.lite import channel_members


def _address(address_bits: int) -> dict[str, int]:
    sizes = {"len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}
    return {"id": 1, "addr": address_bits, **sizes}


def read_members(address_bits: int, data_bits: int) -> dict[str, wiring.Member]:
    answer = {"id": 1, "data": data_bits, "resp": 2, "last": 1}
    return channel_members(ar=(Out, _address(address_bits)), r=(In, answer))


def write_members(address_bits: int, data_bits: int) -> dict[str, wiring.Member]:
    return channel_members(
        aw=(Out, _address(address_bits)),
        w=(Out, {"data": data_bits, "strb": data_bits // 8, "last": 1}),
        b=(In, {"id": 1, "resp": 2}),
    )


def axi4(address_bits: int, data_bits: int) -> wiring.Signature:
    """As the master sees it."""
    writes = write_members(address_bits, data_bits)
    return wiring.Signature(writes | read_members(address_bits, data_bits))
