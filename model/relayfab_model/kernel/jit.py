"""Numba, set up for this model. With NUMBA_DISABLE_JIT=1 every kernel is plain Python."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from relayfab_model.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which cost more than they do.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_COMPILED = re.compile(rb"relayfab_model\.kernel\.jit|\(Record\):")


def step(function: Function) -> Function:
    """Compiled when a kernel calls it, and plain Python when Python does."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def hot(function: Function) -> Function:
    """A `step` that runs for every flit, and so is inlined."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """An entry point from Python, compiled once and kept in the user's cache."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _kernel_cache()
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = previous


@cache
def _kernel_cache() -> str:
    """Numba notices a change only in an entry point's own file, so key on all that it may call."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name in ("spec", "kernel") or _COMPILED.search(source):
            digest.update(source)
    return str(cache_folder("kernels", digest.hexdigest()[:16]))
