"""Where results for each row go: a new array, or the caller's array, tensor or array on disk."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from fastpca._linalg.products.native import check_out
from fastpca._runtime.bfloat16 import is_bfloat16
from fastpca._runtime.errors import check_memory
from fastpca._runtime.tensors import is_tensor, writable_view
from fastpca._sources.leading import box_shape, boxes

Write = Callable[[slice, Callable[[np.ndarray], Any]], Any]


def is_on_disk(array: Any) -> bool:
    """Sliceable like the arrays of h5py, Zarr and netCDF4, which `np.asarray` would read whole, or cannot read."""
    kind = type(array)
    if isinstance(array, np.ndarray) or is_tensor(array) or not hasattr(kind, "__getitem__"):
        return False
    # The type is asked first, because Zarr's `chunks` raises if they differ in size.
    stored = hasattr(kind, "chunks") or hasattr(kind, "chunking") or not hasattr(kind, "__array__")
    return (stored or hasattr(array, "chunks")) and hasattr(array, "shape") and hasattr(array, "dtype")


def array_for(out: Any) -> Any:
    """The memory of a tensor as an array, and any other `out` as it is."""
    return writable_view(out) if is_tensor(out) else out


def needs_blocks(out: Any) -> bool:
    """Whether the kernels cannot write to `out`, so that results are copied to it a block at a time."""
    return is_bfloat16(out.dtype) if isinstance(out, np.ndarray) else is_on_disk(out)


def _bfloat16_words(values: np.ndarray) -> np.ndarray:
    """The nearest bfloat16 to each float32, with ties to even."""
    words = values.astype(np.float32, copy=False).view(np.uint32)
    return (words + 0x7FFF + ((words >> 16) & 1)) >> 16


def writable(
    out: Any, leading: tuple[int, ...], item: tuple[int, ...], single: bool, inputs: Callable[[], tuple[Any, ...]]
) -> tuple[Any, Write, bool]:
    """The checked or new `out`; `write(rows, fill)`, which has `fill` write those rows; and whether that is in place.

    `out` has a result of shape `item` for each index of the `leading` axes, and must not overlap `inputs()`.
    """
    shape, dtype = (*leading, *item), np.dtype(np.float32 if single else np.float64)
    if out is None:
        check_memory(float(prod(shape)) * dtype.itemsize, f"a result of shape {shape}")
        out, inputs = np.empty(shape, dtype), tuple
    target, convert = out, np.asarray
    if is_on_disk(out):
        if np.dtype(out.dtype).kind != "f":
            raise TypeError(f"out must hold floats, not {out.dtype}")
        if tuple(out.shape) != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        if any(out is source for source in inputs()):
            raise ValueError("out overlaps an input; it must be a separate array")
    elif needs_blocks(out):
        check_out(out.view(np.float16), shape, inputs())
        target, convert = out.view(np.uint16), _bfloat16_words  # type: ignore[assignment]
    else:
        check_out(out, shape, inputs())
        target = np.asarray(out)
        if len(leading) == 1:
            return out, lambda rows, fill: fill(target[rows]), True

    def write(rows: slice, fill: Callable[[np.ndarray], Any]) -> None:
        part = np.empty((rows.stop - rows.start, *item), dtype)
        fill(part)
        for box in boxes(leading, rows.start, rows.stop):
            head, part = np.split(part, [prod(box_shape(box))])
            target[box] = convert(head).reshape(*box_shape(box), *item)

    return out, write, False
