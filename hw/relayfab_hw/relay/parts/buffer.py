"""Cells of one writer, striped over banks that each serve one read a cycle."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from relayfab_hw.logic import index_bits, named, read, table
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
    """The lowest reader wins each bank. Its flit is on that bank's `data` in the next cycle."""

    def __init__(self, geometry: Geometry, *, cells: int, readers: int) -> None:
        self._geometry, self._cells = geometry, cells
        super().__init__(
            {
                "write": In(geometry.write_port),
                "wants": In(1).array(readers),
                "address": In(geometry.address_bits).array(readers),
                "granted": Out(1).array(readers),
                "data": Out(geometry.flit_bits).array(geometry.banks),
            }
        )

    def build(self, m: Module) -> None:
        banks, bank_bits, write = self._geometry.banks, self._geometry.bank_bits, self.write
        claimed: Value = Const(0, banks)
        wins, rows = [], []
        for reader, wants in enumerate(self.wants):
            address = named(m, f"asked_{reader}", Mux(wants, self.address[reader], 0))
            asks = wants & ~(write.filling & (write.frontier == address))
            bank = asks << address[:bank_bits] if bank_bits else asks
            wins.append(named(m, f"wins_{reader}", (bank & ~claimed)[:banks]))
            rows.append(address[bank_bits:])
            claimed = named(m, f"claimed_{reader}", claimed | wins[-1])
            m.d.comb += self.granted[reader].eq(wins[-1].any())

        for index in range(banks):
            ram = table(
                m,
                f"bank_{index}",
                depth=self._cells * self._geometry.stride // banks,
                write=write.valid & (Cat(write.address[:bank_bits], Const(0, 1)) == index),
                address=write.address[bank_bits:],
                value=write.data,
            )
            row = rows[0]
            for won, other in zip(wins[1:], rows[1:], strict=True):
                row = Mux(won[index], other, row)
            m.d.comb += self.data[index].eq(read(m, ram, row, when=claimed[index]))
