"""`.npz` archives: written whole or not at all, and read without trusting what they say of themselves."""

from __future__ import annotations

import errno
import io
import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np

from fastpca._runtime.platform import copy_permissions

Path = str | os.PathLike[str]


def _replaced_file(path: str) -> os.stat_result | None:
    """Renaming asks less than writing does, so this refuses what writing would."""
    if path.endswith((os.sep, "/")) or os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise ValueError(f"cannot save to {path!r}, which is not a regular file")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return old


def write_archive(path: Path, arrays: dict[str, Any]) -> None:
    """A link is followed, and a file that is replaced keeps its permissions."""
    path = os.fsdecode(path)
    old, target = _replaced_file(path), os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".fastpca-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            if old:
                copy_permissions(file.fileno(), old)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, path) from None
        raise


@contextmanager
def _parsing(what: str) -> Iterator[None]:
    """Damaged bytes make `zipfile` and NumPy's header parser raise a dozen kinds of error."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{what} ({error})") from error


class Archive:
    """The arrays of an open file. No array can take more memory than the file has bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._size = os.fstat(file.fileno()).st_size
        with _parsing("it is truncated, or not an .npz archive"):
            self._zip = zipfile.ZipFile(file)
        self.unread = {member.filename.removesuffix(".npy"): member for member in self._zip.infolist()}

    def _take(self, name: str) -> np.ndarray:
        member = self.unread.pop(name, None)
        if member is None:
            raise ValueError(f"it has no array {name!r}")
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"its array {name!r} is compressed")
        with _parsing(f"its array {name!r} is damaged"):
            if max(member.file_size, member.compress_size) > self._size:
                raise ValueError("it claims to be larger than the file")
            content = self._zip.read(member)
            stream = io.BytesIO(content)
            np.lib.format.read_magic(stream)
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
            array = np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if by_columns else "C")
            return array.astype(dtype.newbyteorder("="), order="C")

    def array(self, name: str, shape: tuple[int | None, ...], types: str = "d") -> np.ndarray:
        """`None` in `shape` is any length but zero, and `types` holds NumPy's one-letter codes. Floats are finite."""
        array = self._take(name)
        if array.dtype.char not in types:
            raise ValueError(f"its array {name!r} has the type {array.dtype}, not {np.dtype(types[0]).name}")
        expected = tuple((found or 1) if size is None else size for size, found in zip(shape, array.shape))
        if array.ndim != len(shape) or array.shape != expected:
            raise ValueError(f"its array {name!r} has shape {array.shape}, which does not fit the others")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"its array {name!r} holds NaN or infinity")
        return array

    def number(self, name: str) -> float:
        return float(self.array(name, ()))

    def integer(self, name: str) -> int:
        return int(self.array(name, (), "qlih"))

    def text(self, name: str) -> str:
        letters = self.array(name, (), "U")
        with _parsing(f"its array {name!r} is damaged"):
            return letters.tobytes().decode("utf-32").rstrip("\0")
