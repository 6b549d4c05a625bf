"""Results in the kind of the input, for `output_type="input"`: frames, DataArrays and tensors, with their labels.

A library is only ever taken from an object that the user passed, or imported for a model that was fitted on one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from fastpca._io.state import LABELLED_LIBRARIES, Layout
from fastpca._runtime.checks import check_choice
from fastpca._solvers.native import OUTPUT_TYPES

OutputType = Literal["numpy", "input"]


class Axis(NamedTuple):
    """One axis of a result. `dimension` is its name in a DataArray, and `levels` are the names of its index."""

    dimension: Any
    labels: Sequence[Any] | None = None
    levels: tuple[Any, ...] = ()
    coordinates: Any = None  # of a DataArray, in place of the labels


def follows_input(output_type: Any) -> bool:
    return check_choice(output_type, "output_type", OUTPUT_TYPES) == "input"


@lru_cache
def _library(kind: type) -> str | None:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next((name for name in LABELLED_LIBRARIES if name in packages), None)


def library_of(X: Any) -> str | None:
    """None for the inputs whose results are NumPy arrays."""
    return _library(X.__class__)


def layout_of(X: Any) -> Layout | None:
    """What a model needs, beside the names, to label columns as `X` does."""
    library = library_of(X)
    if library == "pandas":
        return Layout(library, "feature", tuple(X.axes[-1].names))
    if library == "xarray":
        index = X.indexes.get(X.dims[-1])
        return Layout(library, X.dims[-1], () if index is None else tuple(index.names))
    return None if library is None else Layout(library, "feature", ())


def component_names(count: int) -> tuple[str, ...]:
    return tuple(f"PC{i + 1}" for i in range(count))


def in_component_order(names: Sequence[Any] | None) -> tuple[str, ...] | None:
    """`PC1`, `PC2`, ... if the names are those in some order."""
    ordered = component_names(len(names or ()))
    return ordered if names and set(names) == set(ordered) else None


def component_axis(count: int) -> Axis:
    return Axis("component", component_names(count))


def column_axis(layout: Layout | None, names: Sequence[Any] | None, suffix: str = "") -> Axis:
    """A `suffix` tells the second of two such axes apart, as a DataArray needs."""
    if layout is None:
        return Axis("feature" + suffix, names)
    if not suffix or layout.library != "xarray":
        return Axis(layout.dimension, names, layout.levels)
    return Axis(f"{layout.dimension}{suffix}", names, tuple(f"{level}{suffix}" for level in layout.levels))


def row_axes(X: Any, count: int, rows: Any = slice(None)) -> list[Axis]:
    """The first `count` axes of `X`. `rows` picks among the labels of the first, as for the ends of windows."""
    library = library_of(X)
    if library == "pandas" and count:
        return [Axis("row", X.index[rows])]
    if library != "xarray" or not count:
        return [Axis(axis) for axis in range(count)]
    leading = X.dims[:count]
    others = [name for name, coordinate in X.coords.items() if not set(coordinate.dims) <= set(leading)]
    coordinates = X.coords.to_dataset().drop_vars(others).isel({leading[0]: rows}, missing_dims="ignore").coords
    return [Axis(leading[0], coordinates=coordinates), *map(Axis, leading[1:])]


def _pandas_index(axis: Axis, size: int) -> Any:
    pandas = import_module("pandas")
    if axis.labels is None:
        return pandas.RangeIndex(size)
    if isinstance(axis.labels, pandas.Index):
        return axis.labels
    if len(axis.levels) > 1:
        return pandas.MultiIndex.from_tuples(axis.labels, names=axis.levels)
    return pandas.Index(axis.labels, name=axis.levels[0] if axis.levels else None, tupleize_cols=False)


def _as_pandas(values: np.ndarray, axes: Sequence[Axis]) -> Any:
    """Several leading axes become the levels of one index, as in the result of `DataFrame.rolling().cov()`."""
    pandas = import_module("pandas")
    *rows, last = map(_pandas_index, axes, values.shape)
    if not rows:
        return pandas.Series(values, last, copy=False)
    index = rows[0]
    if len(rows) > 1:
        places = np.indices(values.shape[:-1]).reshape(len(rows), -1)
        repeated = [labels[where] for labels, where in zip(rows, places, strict=True)]
        index = pandas.MultiIndex.from_arrays(
            [part.get_level_values(i) for part in repeated for i in range(part.nlevels)]
        )
    return pandas.DataFrame(values.reshape(len(index), len(last)), index, last, copy=False)


def _as_data_array(values: Any, axes: Sequence[Axis]) -> Any:
    xarray = import_module("xarray")
    result = xarray.DataArray(values, dims=[axis.dimension for axis in axes])
    for axis, size in zip(axes, values.shape, strict=True):
        if axis.coordinates is not None:
            result = result.assign_coords(axis.coordinates)
        elif axis.labels is not None and len(axis.levels) > 1:
            index = _pandas_index(axis, size)
            result = result.assign_coords(xarray.Coordinates.from_pandas_multiindex(index, axis.dimension))
        elif axis.labels is not None:
            result = result.assign_coords({axis.dimension: _pandas_index(axis._replace(levels=()), size)})
    return result


def _as_columns(library: str, values: np.ndarray, last: Axis) -> Any:
    """Polars and Arrow name only columns. A vector with labels is one row, and several leading axes become one."""
    module = import_module(library)
    if values.ndim == 1 and last.labels is None:
        return module.Series(values) if library == "polars" else module.array(values)
    width = values.shape[-1]
    names = [f"column_{i}" for i in range(width)] if last.labels is None else list(map(str, last.labels))
    columns = list(np.ascontiguousarray(values.reshape(-1, width).T))
    return module.DataFrame(columns, names, orient="col") if library == "polars" else module.table(columns, names)


def labelled(library: str | None, values: Any, axes: Sequence[Axis]) -> Any:
    """`values`, which it may keep, as an object of this library with one `Axis` for each of its axes."""
    if library is None or (not axes and library != "torch"):
        return values
    if library == "torch":
        return import_module("torch").from_numpy(np.asarray(values))
    if library == "xarray":
        return _as_data_array(values, axes)
    return _as_pandas(values, axes) if library == "pandas" else _as_columns(library, values, axes[-1])


def like_rows(X: Any, values: Any, columns: Axis | None = None) -> Any:
    """A result for each row of `X`, which is a number or else has these `columns`, in the kind of `X`."""
    library = library_of(X)
    if library is None:
        return values
    last = [] if columns is None else [columns]
    return labelled(library, values, [*row_axes(X, values.ndim - len(last)), *last])


def like_columns(X: Any, names: Sequence[Any] | None, matrix: np.ndarray) -> Any:
    """A matrix, or a stack of them, with a row and a column for each column of `X`."""
    layout = layout_of(X)
    if layout is None:
        return matrix
    square = [column_axis(layout, names), column_axis(layout, names, "_other")]
    return labelled(layout.library, matrix, [*row_axes(X, matrix.ndim - 2), *square])
