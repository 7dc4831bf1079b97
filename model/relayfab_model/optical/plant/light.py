"""Follows the light from a port, through fibres and switches, to wherever it comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from relayfab_model.optical.plant.parts import Drives, Pin, Plant, port_pin
from relayfab_model.spec.wiring import End

States = Callable[[int], int | None]
"""From a switch's number to its state, or None while it passes no light."""


@dataclass(frozen=True)
class Damage:
    dead_nodes: frozenset[int] = frozenset()
    cut: frozenset[Pin] = frozenset()
    """Both ends of each cut fibre."""
    switches: Mapping[int, int | None] = field(default_factory=dict)
    """The state that a switch is stuck in, or None if it passes no light."""
    recabled: Mapping[Pin, Pin] = field(default_factory=dict)

    def __or__(self, other: "Damage") -> "Damage":
        return Damage(
            self.dead_nodes | other.dead_nodes,
            self.cut | other.cut,
            {**self.switches, **other.switches},
            {**self.recabled, **other.recabled},
        )


NO_DAMAGE = Damage()


class LightPath(NamedTuple):
    far: End | None
    """A node's port, or None if the light is lost."""
    exits: tuple[Pin, ...]
    """Where the light enters each fibre on its way."""

    @property
    def switches(self) -> list[int]:
        return [pin.device for pin in self.exits[1:]]


def as_driven(plant: Plant, drives: Drives, damage: Damage = NO_DAMAGE) -> States:
    return lambda switch: damage.switches.get(switch, plant.switches[switch].driven(drives))


def follow(plant: Plant, start: End, states: States, damage: Damage = NO_DAMAGE) -> LightPath:
    """Light that leaves a port cannot loop: each pin leads to one other, and paths reverse."""
    exits = [port_pin(start)]
    while exits[-1] not in damage.cut:
        arrival = damage.recabled.get(exits[-1]) or plant.far_pins.get(exits[-1])
        if arrival is None:
            break
        if not arrival.on_switch:
            return LightPath(End(arrival.device, arrival.number), tuple(exits))
        state, switch = states(arrival.device), plant.switches[arrival.device]
        onward = None if state is None else switch.through(arrival.number, state)
        if onward is None:
            break
        exits.append(Pin(True, arrival.device, onward))
    return LightPath(None, tuple(exits))
