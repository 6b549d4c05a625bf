"""Where results for each row go: a new array, the caller's, or an array on disk."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from fastpca._linalg.products.native import check_out
from fastpca._runtime.errors import check_memory

Write = Callable[[slice, Callable[[np.ndarray], Any]], Any]


def is_on_disk(array: Any) -> bool:
    """Sliceable like h5py and Zarr arrays, which `np.asarray` would read whole."""
    return not isinstance(array, np.ndarray) and all(
        hasattr(array, name) for name in ("shape", "dtype", "chunks", "__getitem__")
    )


def writable(
    out: Any, shape: tuple[int, ...], single: bool, inputs: Callable[[], tuple[Any, ...]]
) -> tuple[Any, Write]:
    """The checked or new `out`, and `write(rows, fill)`, which has `fill` write those rows of it.

    `inputs()` gives the arrays that it must not overlap.
    """
    dtype = np.dtype(np.float32 if single else np.float64)
    if out is None:
        check_memory(float(prod(shape)) * dtype.itemsize, f"a result of shape {shape}")
        out, inputs = np.empty(shape, dtype), tuple
    if not is_on_disk(out):
        check_out(out, shape, inputs())
        array = np.asarray(out)
        return out, lambda rows, fill: fill(array[rows])

    if np.dtype(out.dtype).kind != "f":
        raise TypeError(f"out must hold floats, not {out.dtype}")
    if tuple(out.shape) != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if any(out is source for source in inputs()):
        raise ValueError("out overlaps an input; it must be a separate array")

    def write(rows: slice, fill: Callable[[np.ndarray], Any]) -> None:
        part = np.empty((rows.stop - rows.start, *shape[1:]), dtype)
        fill(part)
        out[rows] = part

    return out, write
