"""Tables, as the manual has them."""

from collections.abc import Iterable


def heading(*cells: object) -> None:
    print()
    row(cells)
    print("|---" * len(cells) + "|")


def row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
