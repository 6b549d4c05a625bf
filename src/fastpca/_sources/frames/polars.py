"""Polars frames. See `libraries` for what each function does."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fastpca._sources.base import ALL, COPIED_ELEMENTS
from fastpca._sources.frames.columns import (
    DOUBLE,
    Chunked,
    Column,
    Converted,
    Gapped,
    Joined,
    Part,
    are_long,
    column_title,
    is_stored_index,
    is_worth_copying,
    not_numbers,
)
from fastpca._sources.frames.objects import Title, ragged
from fastpca._sources.names import Names

_PLAIN = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8}
_FEW_COLUMNS = 12  # these are quicker to view one by one than to copy on Polars' threads


def without_index(frame: Any, wanted: Names | None) -> tuple[Any, Names | None]:
    """Polars drops the metadata that tells of a named index, so only an unnamed one can be known."""
    labels = column_names(frame)
    if labels == wanted:
        return frame, wanted
    if "__index_level_" not in "".join(labels):
        return frame, labels
    return frame.drop(list(filter(is_stored_index, labels))), None


def column_names(frame: Any) -> Names:
    return tuple(frame.columns)


def uniform(frame: Any) -> np.ndarray | Joined | None:
    try:
        view: np.ndarray = frame.to_numpy(allow_copy=False)  # if the columns are of one type, and adjacent
        if view.size and view.dtype.kind in "iuf" and view.shape == frame.shape:
            return view
    except RuntimeError:
        pass
    n, d = frame.shape
    if d <= _FEW_COLUMNS or not is_worth_copying(n, d, frame.n_chunks()):
        return None
    kinds: set[Any] = set(map(type, frame.dtypes))
    kind, *others = kinds
    if others or kind not in _PLAIN or (kind.is_integer() and any(frame.null_count().row(0))):
        return None
    if n * d <= COPIED_ELEMENTS:
        return frame.to_numpy()
    dtype = frame.to_series()[:0].to_numpy().dtype
    return Joined(lambda rows, columns: (frame if columns == ALL else frame[:, columns])[rows].to_numpy(), dtype, d)


def _slice(part: Any, native: bool) -> Part:
    if native and part.null_count() and not part.dtype.is_float():
        return Gapped(part.fill_null(0).to_numpy(), part.is_null().to_numpy())
    return (part if native else part.cast(float)).to_numpy()


def _scalars(series: Any, kind: Any) -> np.ndarray | Chunked | Converted | None:
    viewable = type(kind) in _PLAIN and not series.null_count()
    if viewable and series.n_chunks() == 1:
        return series.to_numpy()
    if viewable and are_long(series.n_chunks(), len(series)):
        return Chunked([chunk.to_numpy() for chunk in series.get_chunks()])
    if not (kind.is_numeric() or kind in (pl.Boolean, pl.Null)):
        return None
    dtype = series[:0].to_numpy().dtype if kind.is_float() and kind != pl.Float64 else DOUBLE
    return Converted(series, partial(_slice, native=type(kind) in _PLAIN or kind.is_float()), dtype)


def _vector_block(series: Any, width: int, rows: slice, columns: slice) -> Part:
    part, kind = series[rows], series.dtype.inner
    nulls = part.is_null().to_numpy()
    entries = part.drop_nulls().explode() if not nulls.all() else pl.Series([], dtype=kind)
    return Gapped.of_vectors(_slice(entries, type(kind) in _PLAIN or kind.is_float()), nulls, width, columns)


def _view(chunk: Any, width: int) -> np.ndarray:
    entries = chunk if chunk.dtype == pl.Array else chunk.explode()
    return entries.to_numpy(allow_copy=False).reshape(-1, width)


def _vectors(series: Any, title: Title) -> Joined | None:
    kind = series.dtype
    if kind == pl.Array:
        width = kind.size
    elif kind == pl.List:
        lengths = series.list.len()
        width = lengths.max() or 0
        if (lengths.min() or 0) != width:
            raise ragged(title(), lengths.min(), width)
    else:
        return None
    entries = _scalars(pl.Series([], dtype=kind.inner), kind.inner)
    if entries is None:
        raise not_numbers(title(), kind)
    if width and len(series) and type(kind.inner) in _PLAIN and not series.null_count():
        with suppress(RuntimeError):  # it has null entries
            return Joined.of_views([_view(chunk, width) for chunk in series.get_chunks() if len(chunk)])
    return Joined(partial(_vector_block, series, width), entries.dtype, width)


def columns(frame: Any, name: str) -> list[Column]:
    found: list[Column] = []
    for place, (series, kind) in enumerate(zip(frame.get_columns(), frame.dtypes)):
        column: Column | None = _scalars(series, kind)
        if column is None:
            title = partial(column_title, frame, column_names, place, name)
            if (column := _vectors(series, title)) is None:
                raise not_numbers(title(), kind)
        found.append(column)
    return found


def vectors(series: Any, name: str) -> Joined | None:
    return _vectors(series, lambda: name)
