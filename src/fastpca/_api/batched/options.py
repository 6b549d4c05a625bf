"""What `batch_pca`, `local_pca` and `rolling_pca` share: their options, and the fits of their large items."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._model.pca import PCA
from fastpca._runtime.checks import check_switch
from fastpca._runtime.errors import BadValueError, check_finite, check_weights, first_index
from fastpca._runtime.native import as_array, check_ddof
from fastpca._sources import Source, as_table_or_source, check_aligned, names_of, read_whole, unframed
from fastpca._sources.dense import check_table_shape

if TYPE_CHECKING:
    from fastpca._linalg.batched.native import Options, Parts

_ATTRIBUTES = "mean_", "components_", "explained_variance_", "explained_variance_ratio_", "scale_", "n_samples_"


def whole_table(X: Any, name: str, gaps: bool, names: tuple[Any, ...] | None = None) -> np.ndarray:
    """The kernels jump about in the rows, so a table that is not an array is read into one.

    With `gaps`, masked cells are read as NaN.
    """
    table = as_table_or_source(X, None, names, name, gaps)
    if isinstance(table, Source):
        table = read_whole(table, name)
    check_table_shape(table.shape, name)
    return table


def vectors_like_rows(value: Any, name: str, X: Any, d: int) -> np.ndarray:
    """One finite vector or several, in the space of the rows of `X`."""
    vectors = as_array(unframed(value, name, names_of(X)), name)
    if vectors.ndim not in (1, 2) or vectors.shape[-1] != d:
        raise ValueError(f"{name} must have {d} columns, like the data, but has shape {vectors.shape}")
    check_finite(vectors, name)
    return vectors


def stack_weights(sample_weight: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A view of this shape, whose last axis runs over the rows."""
    weights = as_array(sample_weight, "sample_weight")
    try:
        if weights.ndim == 0 or weights.shape[-1] == shape[-1]:
            return np.broadcast_to(weights, shape)
    except ValueError:
        pass
    raise ValueError(f"sample_weight must have one entry for each row, shape {shape}, not {weights.shape}")


def check_options(
    X: Any,
    table: np.ndarray,
    n_components: Any,
    sample_weight: Any,
    standardize: Any,
    center: Any,
    ddof: Any,
    invalid: Any,
) -> Options:
    """`table` is `X` as an array."""
    weights = None
    if sample_weight is not None:
        check_aligned(X, sample_weight, "sample_weight")
        weights = stack_weights(sample_weight, table.shape[:-1])
        if weights.size and not 0 <= weights.min() <= weights.max() < np.inf:
            item = first_index(~((weights >= 0) & (weights < np.inf)))[:-1]
            check_weights(weights[item], item)
    if standardize is not False or center is not True:
        standardize, center = check_switch(standardize, "standardize"), check_switch(center, "center")
    return n_components, weights, standardize, center, check_ddof(ddof), invalid


def name_column(error: BadValueError, X: Any) -> None:
    """Report a bad cell by its column's name, if `X` has names."""
    if names := names_of(X):
        error.locate(0, names)


def fit_large_items(
    parts: Parts, table: np.ndarray, options: Options, rows_of: Callable[[int], Any], explain: Callable[[int], None]
) -> None:
    """Fit the items that the kernels have left. `rows_of(item)` indexes `table`; `explain(item)` raises its error."""
    _, weights, standardize, center, ddof, invalid = options
    leading, count = parts[0].ndim - 1, parts[2].shape[-1]
    results = [
        (part.reshape(-1, *part.shape[leading:]), attribute)
        for part, attribute in zip(parts, _ATTRIBUTES, strict=False)
        if isinstance(part, np.ndarray)
    ]
    model, newest = PCA(count, standardize=standardize, center=center, ddof=ddof), parts[6]
    for item in parts[7]:
        rows = rows_of(item)
        try:
            model.fit(table[rows], sample_weight=None if weights is None else weights[rows])
        except BadValueError:
            fitted = False
        else:
            fitted = True
        if not fitted and invalid == "raise":
            explain(item)
        for result, attribute in results:
            result[item] = getattr(model, attribute) if fitted else 0 if attribute == "n_samples_" else np.nan
        if newest is not None:
            newest[item] = (table[rows][-1] - model.mean_) / model.scale_ if fitted else np.nan
