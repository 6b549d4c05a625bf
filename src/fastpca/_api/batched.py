"""Many small PCAs in one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fastpca._linalg.batched import native as many
from fastpca._runtime.checks import check_integer, check_matrices_fit, check_positive, check_switch
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.native import as_array
from fastpca._sources import Source, as_table_or_source, is_sparse, names_of, unframed
from fastpca._sources.dense import check_table_shape
from fastpca._sources.sparse import canonical_rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class PCAResult(NamedTuple):
    """One PCA for each item, with variances descending and axes in rows."""

    mean: np.ndarray
    components: np.ndarray
    explained_variance: np.ndarray
    explained_variance_ratio: np.ndarray


def _whole_table(X: Any, name: str, invalid: str) -> np.ndarray:
    """These kernels jump about in the rows, so a table that is not an array is read into one."""
    X = unframed(X, name)
    table = as_array(X, name, invalid == "nan") if isinstance(X, np.ndarray) else as_table_or_source(X, name=name)
    if isinstance(table, Source):
        table = np.asarray(table.read(slice(0, table.shape[0]), slice(None)))
    check_table_shape(table.shape, name)
    return table


def _solved(X: Any, kernel: Callable[..., tuple[np.ndarray, ...]], table: np.ndarray, *arguments: Any) -> PCAResult:
    """`table` is `X` as an array. A bad cell is reported by its column's name, if `X` has names."""
    check_matrices_fit(table.shape[-1], 6)
    try:
        return PCAResult(*kernel(table, *arguments))
    except BadValueError as error:
        if names := names_of(X):
            error.locate(0, names)
        raise


def _is_ragged(neighbors: Any) -> bool:
    """As a query by radius answers: a 1-D object array of lists or arrays, or a list of them of different lengths."""
    boxed = type(neighbors) is np.ndarray and neighbors.dtype.kind == "O" and neighbors.ndim == 1
    if not (boxed or type(neighbors) is list) or not set(map(type, neighbors)) <= {list, np.ndarray}:
        return False
    return boxed or len(set(map(len, neighbors))) > 1


def _members(neighbors: Any, n: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Indices `(m, j)` and None, or all the indices in one row and the `m + 1` offsets into it."""
    if is_sparse(neighbors):
        if neighbors.ndim != 2 or neighbors.shape[1] != n:
            raise ValueError(f"neighbors must have a column for each of {n} points, not shape {neighbors.shape}")
        offsets, indices, _ = canonical_rows(neighbors, neighbors.shape, "neighbors")
        return indices, offsets
    borders = None
    if _is_ragged(neighbors):
        borders = np.cumsum([0, *map(len, neighbors)])
        neighbors = np.concatenate([row for row in neighbors if len(row)] or [np.empty(0, int)])
    indices = as_array(neighbors, "neighbors")
    if indices.dtype.kind not in "iu":
        raise TypeError(f"neighbors must hold integer indices, not {indices.dtype}")
    if indices.ndim != (2 if borders is None else 1):
        raise ValueError(f"neighbors must have shape (m, j), not {indices.shape}")
    return indices, borders


def batch_pca(
    X: ArrayLike, n_components: int | None = None, *, invalid: Literal["raise", "nan"] = "raise"
) -> PCAResult:
    """The PCA of each table in a stack `(..., n, d)`.

    Returns `mean (..., d)`, `components (..., k, d)`, `explained_variance (..., k)` and
    `explained_variance_ratio (..., k)`. `invalid="nan"` gives NaN for an item that holds NaN or infinity.
    """
    stack = as_array(X if type(X) is np.ndarray else unframed(X, "X"), "X", invalid == "nan")
    check_table_shape(stack.shape[-2:])
    return _solved(X, many.batch_pca, stack, n_components, invalid)


def local_pca(
    points: ArrayLike,
    neighbors: Any,
    n_components: int | None = None,
    *,
    invalid: Literal["raise", "nan"] = "raise",
) -> PCAResult:
    """The PCA of each neighbourhood of `points (n, d)`; results as for `batch_pca`.

    `neighbors` is an `(m, j)` integer array, as a k-d tree returns it, in which `-1` and `len(points)` are
    padding; lists of indices, as a query by radius returns them; or a SciPy sparse graph whose stored entries in
    row i are the members of neighbourhood i. A neighbourhood of fewer than two points gives NaN axes and variances.
    """
    table = _whole_table(points, "points", invalid)
    return _solved(points, many.local_pca, table, *_members(neighbors, len(table)), n_components, invalid)


def rolling_pca(
    X: ArrayLike,
    n_components: int | None = None,
    *,
    window: int | None = None,
    halflife: float | None = None,
    step: int = 1,
    standardize: bool = False,
    invalid: Literal["raise", "nan"] = "raise",
) -> PCAResult:
    """The PCA of a moving window over the rows of `X (n, d)`; results as for `batch_pca`.

    With `window=w`, item i covers rows `i * step` to `i * step + w - 1`. With `halflife=h`, it covers rows 0 to
    `i * step`, weighted as by pandas' `ewm(halflife=h).cov()`, and item 0 is NaN. Each axis keeps the sign of the
    last valid one. With `invalid="nan"`, a window that holds a bad row is NaN; with `halflife`, that row is left
    out.
    """
    if (window is None) == (halflife is None):
        raise ValueError("give exactly one of window and halflife")
    standardize = check_switch(standardize, "standardize")
    table = _whole_table(X, "X", invalid)
    step = min(check_integer(step, "step", 1), len(table) + 1)
    length = 0 if window is None else check_integer(window, "window", 2)
    if length > len(table):
        raise ValueError(f"window={length} is longer than the {len(table)} rows of X")
    fading = 0.0 if halflife is None else check_positive(halflife, "halflife")
    return _solved(X, many.rolling_pca, table, n_components, length, fading, step, standardize, invalid)
