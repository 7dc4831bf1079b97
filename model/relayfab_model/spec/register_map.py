"""The description from which a unit's registers, their manual and their C header are all made."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

BLOCK_BYTES = 0x40


class Kind(Enum):
    """Each one's value is what the manual says of it."""

    CONSTANT = "Read only; fixed when the Verilog is written"
    STATUS = "Read only"
    COUNTER = "Read only; counts events, and wraps"
    SETTING = "Read and write; zero after reset"
    COMMAND = "Write only; acts once, and reads as zero"


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    bits: int
    meaning: str = ""
    constant: int = 0

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1 << self.offset


@dataclass(frozen=True)
class Register:
    """With `only_while`, the unit says in each cycle whether a write is allowed."""

    name: str
    kind: Kind
    meaning: str
    fields: tuple[Field, ...] = (Field("value", 0, 32),)
    only_while: str = ""

    @property
    def constant(self) -> int:
        return sum(field.constant << field.offset for field in self.fields)


@dataclass(frozen=True)
class Block:
    """Registers in consecutive words. With `copies`, one set every `BLOCK_BYTES`."""

    name: str
    base: int
    meaning: str
    registers: tuple[Register, ...]
    copies: int | None = None

    def __post_init__(self) -> None:
        assert 4 * len(self.registers) <= BLOCK_BYTES

    def address(self, register: Register, copy: int = 0) -> int:
        return self.base + BLOCK_BYTES * copy + 4 * self.registers.index(register)


@dataclass(frozen=True)
class RegisterMap:
    name: str
    version: int
    address_bits: int
    blocks: tuple[Block, ...]

    def __iter__(self) -> Iterator[tuple[Block, int, Register]]:
        """Every register, with its block and the number of its copy."""
        for block in self.blocks:
            for copy in range(block.copies or 1):
                yield from ((block, copy, register) for register in block.registers)
