"""The errors and the warning that reach users."""

import warnings


class InputError(ValueError):
    """A file, an argument or the environment is unusable. The message names the cause."""


class CheckError(RuntimeError):
    """A run went wrong: it stopped making progress, or a token was lost or doubled."""


class InputWarning(UserWarning):
    """The input was understood, but may not be what its user meant."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
