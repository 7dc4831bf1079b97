"""Users' files: text in the encodings that editors save, and writes that lose nothing."""

import codecs
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from relayfab_model.spec.errors import InputError


def read_text(path: Path) -> str:
    """With every line ending turned into a newline."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if raw.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f"{path} is compressed (zip, .npz or gzip); unpack it first")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return re.sub(r"\r\n?", "\n", text)


def read_array(path: Path) -> NDArray[Any]:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{path} is not a .npy file of numbers ({error})") from None


def check_writable(path: Path) -> None:
    """So that a long run is not lost to a mistyped name."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None


def is_stream(path: Path) -> bool:
    """A pipe or a device; /dev/stdout and the like count even when they lead to a file."""
    descriptor = any(map(path.match, ("/dev/std*", "/dev/fd/*", "/proc/*/fd/*")))
    return descriptor or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and put the file in its place only once it is whole.

    A stream cannot be replaced, and is added to.
    """
    special = is_stream(path)
    target = path if special else path.resolve()
    draft = target if special else target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("ab") as file:
            yield file
        if not special:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not special:
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_array(path: Path, array: NDArray[Any]) -> None:
    with replacing(path) as file:
        np.lib.format.write_array(file, array, allow_pickle=False)
