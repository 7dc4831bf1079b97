"""The errors and the warning that reach users."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """A file, an argument or the environment is unusable. The message names the cause."""


class CheckError(RuntimeError):
    """A run went wrong: it stopped making progress, or a token was lost or doubled."""


class InputWarning(UserWarning):
    """The input was understood, but may not be what its user meant."""


def _show(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_show)


def warn(message: str) -> None:
    _listener.get()(message)


@contextmanager
def gathering_warnings(*, passing_on: bool = False) -> Iterator[list[str]]:
    """Lists this thread's warnings, each once."""
    gathered: list[str] = []
    outer = _listener.get()

    def listen(message: str) -> None:
        if message not in gathered:
            gathered.append(message)
            if passing_on:
                outer(message)

    previous = _listener.set(listen)
    try:
        yield gathered
    finally:
        _listener.reset(previous)
