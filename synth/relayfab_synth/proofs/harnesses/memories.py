"""The memory that the small units are proved on."""

from relayfab_hw.relay.parts.buffer import Geometry

MEMORY_LATENCY = 2
"""As in the default relay."""


def one_bank(*, flit_bits: int, cells: int, cell_flits: int, buffers: int = 1) -> Geometry:
    return Geometry(
        flit_bits=flit_bits,
        buffers=buffers,
        cells=cells,
        cell_flits=cell_flits,
        banks=1,
        memory_latency=MEMORY_LATENCY,
    )
