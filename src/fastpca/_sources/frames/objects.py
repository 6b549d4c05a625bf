"""Columns of Python objects: numbers, or a vector in each row."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.native import as_array, is_single
from fastpca._sources.frames.columns import DOUBLE, Converted, Gapped, Joined, Part

Title = Callable[[], str]


def ragged(title: str, shortest: int, longest: int) -> ValueError:
    return ValueError(f"{title} is ragged: its vectors have from {shortest} to {longest} entries, not all as many")


def _numbers(cells: Any, title: Title) -> np.ndarray:
    try:
        return as_array(cells, "X")
    except (TypeError, ValueError) as error:
        raise type(error)(title() + str(error).removeprefix("X")) from None


def _scalar_slice(part: np.ndarray, title: Title) -> Part:
    values = _numbers(part, title)
    nulls = np.isnan(values)
    return Gapped(_numbers(np.where(nulls, 0, part), title), nulls) if nulls.any() else values


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _is_null(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float) and cell != cell)


def _stacked(cells: list[Any], width: int, columns: slice, title: Title) -> np.ndarray:
    lengths = set(map(len, cells))
    if lengths - {width}:
        raise ragged(title(), min(lengths | {width}), max(lengths | {width}))
    count = len(range(width)[columns])
    cells = cells if count == width else [cell[columns] for cell in cells]
    table = _numbers(cells, title) if cells else np.empty((0, count))
    if table.shape != (len(cells), count):
        raise ValueError(f"{title()} must hold a number or a vector in each row, not shape {table.shape[1:]}")
    return table


def _vector_block(cells: np.ndarray, width: int, dtype: np.dtype, title: Title, rows: slice, columns: slice) -> Part:
    part = cells[rows].tolist()
    if set(map(type, part)) <= {np.ndarray, list}:
        table, nulls = _stacked(part, width, columns, title), None
    else:
        nulls = np.fromiter(map(_is_null, part), bool, len(part))
        present = [cell if type(cell) is list else _numbers(cell, title) for cell in cells[rows][~nulls]]
        if not all(map(_is_vector, present)):
            raise ValueError(f"{title()} holds numbers in some rows and vectors in others")
        values = _stacked(present, width, columns, title)
        table = np.zeros((len(part), values.shape[1]), values.dtype)
        table[~nulls] = values
    if is_single(table) and dtype == DOUBLE:
        table = widen_bfloat16(table).astype(DOUBLE)
    elif dtype != DOUBLE and not is_single(table):
        table = table.astype(dtype)
    return table if nulls is None else Gapped(table, nulls[:, None])


def object_vectors(cells: np.ndarray, title: Title) -> Joined | None:
    """None unless the first cell that is not null is a vector."""
    first: Any = next((cell for cell in cells if not _is_null(cell)), None)
    if not _is_vector(first):
        return None
    narrow = is_single(_numbers(first, title))
    if narrow:
        try:
            kinds = set(map(attrgetter("dtype"), cells.tolist()))
        except AttributeError:
            kinds = {getattr(cell, "dtype", None) for cell in cells if not _is_null(cell)}
        narrow = len(kinds) == 1
    dtype = np.dtype(np.float32) if narrow else DOUBLE
    return Joined(partial(_vector_block, cells, len(first), dtype, title), dtype, len(first))


def object_column(cells: np.ndarray, title: Title) -> Converted | Joined:
    return object_vectors(cells, title) or Converted(cells, partial(_scalar_slice, title=title), DOUBLE)
