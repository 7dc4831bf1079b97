"""How long work tells its caller that it is alive."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, done, total). A total of 0 means that the stage cannot be measured."""


def silent(stage: str, done: int, total: int) -> None:
    """The default: report nothing."""
