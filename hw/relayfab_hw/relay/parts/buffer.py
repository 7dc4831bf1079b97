"""Cells of one writer, striped over banks that each serve one read a cycle."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import any_of, delayed, index_bits, named, read, table
from relayfab_hw.unit import Unit
from relayfab_model.spec.parameters import cell_stride


def place_layout(buffers: int, cells: int) -> data.StructLayout:
    return data.StructLayout({"buffer": index_bits(buffers), "cell": index_bits(cells)})


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """What the buffers of one crossbar have in common. An address counts flits."""

    flit_bits: int
    buffers: int
    cells: int
    """In the largest buffer."""
    cell_flits: int
    banks: int
    memory_latency: int

    @property
    def stride(self) -> int:
        return cell_stride(self.cell_flits, self.banks)

    @property
    def bank_bits(self) -> int:
        return self.banks.bit_length() - 1

    @property
    def address_bits(self) -> int:
        return max(self.bank_bits + 1, index_bits(self.cells * self.stride))

    @property
    def data_stages(self) -> int:
        """The first register of `memory_latency` that can be spared follows each bank."""
        return int(self.memory_latency >= 2)

    @property
    def address_stages(self) -> int:
        """The second precedes it. Writes pass one too, so no read sees a difference."""
        return int(self.memory_latency >= 3)

    @property
    def reader_stages(self) -> int:
        return self.memory_latency - 1 - self.data_stages - self.address_stages

    @property
    def place(self) -> data.StructLayout:
        return place_layout(self.buffers, self.cells)

    @property
    def write_port(self) -> wiring.Signature:
        """While `filling`, the flit at `frontier` has yet to come, and a reader must wait there."""
        return wiring.Signature(
            {
                "valid": Out(1),
                "address": Out(self.address_bits),
                "data": Out(self.flit_bits),
                "filling": Out(1),
                "frontier": Out(self.address_bits),
            }
        )


class Buffer(Unit):
    """No two readers want one bank. Its flit is on its `data` 1 + `data_stages` cycles later."""

    def __init__(self, geometry: Geometry, *, cells: int, readers: int) -> None:
        self._geometry, self._cells = geometry, cells
        super().__init__(
            {
                "write": In(geometry.write_port),
                "wants": In(1).array(readers),
                "address": In(geometry.address_bits).array(readers),
                "data": Out(geometry.flit_bits).array(geometry.banks),
            }
        )

    def build(self, m: Module) -> None:
        geometry, bank_bits = self._geometry, self._geometry.bank_bits
        early = geometry.address_stages
        writes = delayed(m, "writes", self.write.valid, early)
        written = delayed(m, "written", self.write.address, early, reset=False)
        flit = delayed(m, "flit", self.write.data, early, reset=False)
        asked = [
            named(m, f"asked_{reader}", Mux(wants, address, 0))
            for reader, (wants, address) in enumerate(zip(self.wants, self.address, strict=True))
        ]
        for index in range(geometry.banks):
            ram = table(
                m,
                f"bank_{index}",
                depth=self._cells * geometry.stride // geometry.banks,
                write=writes & (Cat(written[:bank_bits], Const(0, 1)) == index),
                address=written[bank_bits:],
                value=flit,
            )
            row = any_of(
                Mux(Cat(each[:bank_bits], Const(0, 1)) == index, each[bank_bits:], 0)
                for each in asked
            )
            found = read(m, ram, row, when=Cat(self.wants).any())
            m.d.comb += self.data[index].eq(
                delayed(m, f"found_{index}", found, geometry.data_stages, reset=False)
            )
