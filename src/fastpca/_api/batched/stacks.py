"""The PCA of each table in a stack, or of each group of a table's rows."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fastpca._api.batched.members import Members, listed_pca
from fastpca._api.batched.options import check_options, fit_large_items, name_column, whole_table
from fastpca._api.batched.result import PCAResult, new_result
from fastpca._linalg.batched import native
from fastpca._runtime.convert import is_masked
from fastpca._runtime.errors import BadValueError, check_finite, first_index, raise_too_few_rows
from fastpca._runtime.native import as_array, is_plain
from fastpca._sources import check_aligned, unframed
from fastpca._sources.dense import check_table_shape

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastpca._linalg.batched.native import Options, Parts


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _sort_groups(groups: Any, n: int) -> tuple[np.ndarray, Members]:
    """The distinct labels in order, and the rows of each."""
    labels = np.asarray(groups)
    if labels.dtype.kind in "SU" and isinstance(groups, list | tuple):
        labels = np.array(groups, object)  # or NaN and numbers among the strings would become strings too
    if labels.shape != (n,):
        raise ValueError(f"groups must have one label for each of the {n} rows, but has shape {labels.shape}")
    met, codes = native.factorize(labels)
    missing = np.fromiter(map(_is_missing, met), bool) if met.dtype.hasobject else met != met
    masked = groups.mask if is_masked(groups) else False
    if missing.any() or np.any(masked):
        (row,) = first_index(missing[codes] | masked)
        raise ValueError(f"groups has a missing label at row {row}; drop such rows, or give them a label of their own")
    try:
        distinct, places = np.unique(met, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"the labels in groups cannot be sorted ({error}); give them all one type") from None
    return distinct, Members(*native.rows_by_group(codes, places, len(distinct)))


def _index_in(stack: np.ndarray, item: int) -> tuple[int, ...]:
    return (item,) if stack.ndim == 3 else tuple(map(int, np.unravel_index(item, stack.shape[:-2])))


def _stack_pca(stack: np.ndarray, options: Options) -> Parts:
    weights = options[1]

    def explain(item: int) -> None:
        index = _index_in(stack, item)
        check_finite(stack[index], "X", None if weights is None else weights[index], index)

    parts = native.batch_pca(stack, options, explain)
    if parts[7]:
        fit_large_items(parts, stack, options, partial(_index_in, stack), explain)
    if weights is not None and options[5] == "raise" and (short := np.isnan(parts[2][..., 0])).any():
        index = first_index(short)
        raise_too_few_rows(weights[index].sum(), options[4], True, index)
    return parts


def batch_pca(
    X: ArrayLike,
    n_components: int | None = None,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    center: bool = True,
    ddof: float = 1,
    invalid: Literal["raise", "nan"] = "raise",
) -> PCAResult:
    """The PCA of each table in a stack `(..., n, d)`, as a `PCAResult`.

    With `groups`, a label for each row of one table `(n, d)`, there is an item for each distinct label, in sorted
    order, and the result's `groups` names them. A group with too few rows for a variance gives NaN axes and variances.

    `standardize`, `center` and `ddof` are as for `PCA`, and apply to each item alone. `sample_weight`, of shape `(n,)`
    or `(..., n)`, counts rows: weight 3 is the row three times, and weight 0 drops it. `invalid="nan"` gives NaN for an
    item that holds NaN or infinity, or has too little weight.
    """
    if groups is None:
        table: Any = X if is_plain(X) else as_array(unframed(X, "X"), "X", invalid == "nan")
        check_table_shape(table.shape[-2:])
    else:
        table = whole_table(X, "X", invalid == "nan")
    options = check_options(X, table, n_components, sample_weight, standardize, center, ddof, invalid)
    try:
        if groups is None:
            return new_result(_stack_pca(table, options))
        check_aligned(X, groups, "groups")
        labels, members = _sort_groups(groups, len(table))
        result = new_result(listed_pca(table, members, options, "X", lambda item: f"group {labels[item]}"))
    except BadValueError as error:
        name_column(error, X)
        raise
    result.groups = labels
    return result
