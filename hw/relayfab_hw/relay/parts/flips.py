"""Counts of the flipped bits that a unit's readers find, if its buffers have ECC."""

from collections.abc import Sequence

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from relayfab_hw.logic import counted
from relayfab_hw.relay.parts.buffer import FLIPS
from relayfab_hw.unit import Unit
from relayfab_model.spec import wire


def flip_counters(ecc: int) -> dict[str, wiring.Member]:
    return dict.fromkeys(FLIPS.members, Out(wire.COUNTER_BITS)) if ecc else {}


def count_flips(m: Module, unit: Unit, readers: Sequence[Unit]) -> None:
    for name in FLIPS.members:
        if name in unit.signature.members:
            events = Cat(reader.flips[name] for reader in readers)
            m.d.comb += getattr(unit, name).eq(counted(m, name, events, wire.COUNTER_BITS))
