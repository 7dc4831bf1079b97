"""The plant of a splittable expander: at each level, half of the wires pass through 2×2s."""

from dataclasses import dataclass

from relayfab_model.optical.plant.parts import Drives, Medium, Pin, Plant, Switch, port_pin
from relayfab_model.spec.wiring import End
from relayfab_model.topology import lifts


@dataclass(frozen=True)
class SplitLine:
    """Crossed while the two halves of `block` are one group."""

    block: range

    def state(self, drives: Drives) -> int:
        return int(self.block in drives.joined)


def splittable_plant(nodes: int, degree: int, seed: int, smallest: int, medium: Medium) -> Plant:
    base = lifts.edges(smallest, degree, seed).tolist()
    used, base_ends = [0] * smallest, []
    for u, v in base:
        base_ends.append((End(u, used[u]), End(v, used[v])))
        used[u] += 1
        used[v] += 1
    # A wire for each edge of each copy of the smallest group, in the order of the lifts' edges.
    wires = [
        [End(end.node + first, end.port) for end in ends]
        for first in range(0, nodes, smallest)
        for ends in base_ends
    ]

    loose = [port_pin(start) for start, _ in wires]
    fibres: list[tuple[Pin, Pin]] = []
    switches: list[Switch] = []
    sizes = [size for size in lifts.group_sizes(nodes, degree) if size > smallest]
    for size in sizes:
        crossed, before = lifts.crossed(size, degree, seed), len(switches)
        for block, first in enumerate(range(0, nodes, size)):
            line = SplitLine(range(first, first + size))
            for edge in crossed.nonzero()[0].tolist():
                for half in (0, 1):
                    wire = (2 * block + half) * len(crossed) + edge
                    fibres.append((loose[wire], Pin(True, len(switches), half)))
                    loose[wire] = Pin(True, len(switches), 2 + half)
                switches.append(Switch(f"split{size}.{len(switches) - before}", "2x2", line))
    fibres += [(pin, port_pin(end)) for pin, (_, end) in zip(loose, wires, strict=True)]
    media = {end: medium for ends in wires for end in ends}
    return Plant(nodes, media, tuple(fibres), tuple(switches), levels=len(sizes))
