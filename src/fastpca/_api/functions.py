"""Arrays in, arrays out. Rows are samples, columns are features, and leading axes are a stack."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy import nan, ndarray

from fastpca._accuracy.precision import Needs, entries_are_accurate
from fastpca._api.batched.options import stack_weights
from fastpca._linalg import blocks
from fastpca._linalg.batched.native import covariance_stack, solve
from fastpca._linalg.moments.precision import FLOAT32
from fastpca._linalg.products.native import apply_basis, as_mean, basis_map
from fastpca._model.mapping import apply_map
from fastpca._model.output import OutputType, follows_input, like_columns
from fastpca._runtime.checks import check_choice
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.native import as_array, check_ddof, is_plain
from fastpca._solvers.native import small_covariance
from fastpca._solvers.precision import CheapProducts, cheap_products
from fastpca._solvers.problem import accumulate_rows
from fastpca._sources import Source, as_source, as_table_or_source, names_of, unframed
from fastpca._sources.dense import check_table_shape
from fastpca._sources.targets import array_for, needs_blocks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastpca._linalg.batched.native import EighResult

_LARGE_ITEM = 200_000_000  # multiply-adds in an item of a stack that is worth threads and float32 products
_NO_GAPS = ("raise", nan, 2, "raise")
_SHORTCUT_GAPS = (_NO_GAPS, ("pairwise", nan, 2, "raise"), ("em", nan, 2, "raise"))  # they suit a small table first


def _of_source(source: Source, ddof: float, normalised: bool) -> np.ndarray:
    accumulator = accumulate_rows(source, False, cheap_products(source, Needs(0)))
    if not entries_are_accurate(accumulator):
        accumulator = accumulate_rows(source, False, CheapProducts(Needs(0), None, FLOAT32))
    if not normalised:
        return accumulator.covariance(accumulator.divisor(ddof, source.weighted), source.single, last_use=True)
    accumulator.divisor(0 if source.weighted else 1, source.weighted)
    return accumulator.correlation(source.single, last_use=True)


def _second_moments(X: Any, sample_weight: Any, ddof: float, normalised: bool) -> np.ndarray:
    # Here leading axes are a stack of tables, and not more rows.
    is_stack = len(getattr(X, "shape", ())) > 2
    table = as_array(X, "X") if is_stack else as_table_or_source(X, sample_weight)
    if not isinstance(table, np.ndarray):
        small = table.at_once(small_covariance, ddof, normalised)
        return _of_source(table, ddof, normalised) if small is None else small
    if table is not X and sample_weight is None and (small := small_covariance(table, ddof, normalised)) is not None:
        return small
    shape = table.shape
    if len(shape) < 2 or not shape[-1]:
        check_table_shape(shape[-2:])
    if len(shape) == 2:
        return _of_source(as_source(table, sample_weight), ddof, normalised)
    work = shape[-2] * shape[-1] * (shape[-1] + 16)
    weights = None if sample_weight is None else stack_weights(sample_weight, shape[:-1])
    if work <= _LARGE_ITEM / (100 if prod(shape[:-2]) < 4 or blocks.gives_float32(table) else 1) or not table.size:
        return covariance_stack(table, weights, ddof, normalised)
    result = np.empty((*shape[:-2], shape[-1], shape[-1]), np.float32 if blocks.gives_float32(table) else np.float64)
    for index in np.ndindex(shape[:-2]):
        try:
            source = as_source(table[index], None if weights is None else weights[index])
            result[index] = _of_source(source, ddof, normalised)
        except BadValueError as error:
            error.locate_in_stack(index)
            raise
    return result


def _matrices(X: Any, sample_weight: Any, ddof: float, normalised: bool, gaps: tuple[Any, ...]) -> np.ndarray:
    """`gaps` are the options from `missing` to `invalid`."""
    if sample_weight is None and gaps in _SHORTCUT_GAPS:
        try:
            if (small := small_covariance(X, ddof, normalised)) is not None:
                return small
        except ValueError:
            if gaps == _NO_GAPS:
                raise
    ddof = check_ddof(ddof)
    if gaps == _NO_GAPS:
        return _second_moments(X, sample_weight, ddof, normalised)
    from fastpca._api.gaps import second_moments_with_gaps

    ordinary = partial(_second_moments, ddof=ddof, normalised=normalised)
    return second_moments_with_gaps(X, sample_weight, ordinary, ddof, normalised, *gaps)


def covariance(
    X: Any,
    *,
    sample_weight: ArrayLike | None = None,
    ddof: float = 1,
    missing: Literal["raise", "pairwise", "em"] = "raise",
    missing_values: float = nan,
    min_periods: float = 2,
    invalid: Literal["raise", "nan"] = "raise",
    output_type: OutputType = "numpy",
) -> Any:
    """The covariance matrix of the columns of `X`, accurate whatever their means.

    `X` is a table `(n, d)` or a stack `(..., n, d)`, and the result has shape `(..., d, d)`. `sample_weight`
    counts rows: weight 3 is the row three times, weight 0 drops it, and the divisor is `sum(w) - ddof`.
    `output_type="input"` answers a frame, DataArray or tensor with one of its kind, labelled by its columns.

    A gap is NaN, a masked cell, a null, or a cell equal to `missing_values`. `missing="pairwise"` takes each entry
    from the rows that have both its columns, as pandas does, and gives NaN where those number under `min_periods`.
    `missing="em"` gives the Gaussian covariance of greatest likelihood, times `n / (n - ddof)`. `invalid="nan"` gives
    NaN for a table that holds a value that is not allowed, and answers the rest of a stack.
    """
    matrix = _matrices(X, sample_weight, ddof, False, (missing, missing_values, min_periods, invalid))
    return like_columns(X, names_of(X), matrix) if output_type != "numpy" and follows_input(output_type) else matrix


def correlation(
    X: Any,
    *,
    sample_weight: ArrayLike | None = None,
    missing: Literal["raise", "pairwise", "em"] = "raise",
    missing_values: float = nan,
    min_periods: float = 2,
    invalid: Literal["raise", "nan"] = "raise",
    output_type: OutputType = "numpy",
) -> Any:
    """The correlation matrix of the columns of `X`; arguments as for `covariance`.

    It is exactly symmetric, inside [-1, 1] and 1 on the diagonal. A constant column gives NaN.
    """
    matrix = _matrices(X, sample_weight, 0, True, (missing, missing_values, min_periods, invalid))
    return like_columns(X, names_of(X), matrix) if output_type != "numpy" and follows_input(output_type) else matrix


def eigh(
    A: ArrayLike,
    UPLO: Literal["L", "U"] | None = None,
    *,
    top: int | None = None,
    method: Literal["auto", "jacobi", "lapack"] = "auto",
    invalid: Literal["raise", "nan"] = "raise",
    out: tuple[np.ndarray, np.ndarray] | None = None,
) -> EighResult:
    """Eigenvalues, ascending, and eigenvectors, in columns, of a symmetric matrix or a stack of them.

    `top=k` gives the k largest. With `method="auto"`, each eigenvalue of a positive definite matrix is accurate
    however its rows are scaled. `UPLO` names the one triangle to read. Without it, the two are averaged, and refused
    if they differ by more than rounding. `invalid="nan"` gives NaN for an item that holds NaN or infinity, where the
    default raises.

    `out` is a pair of float arrays to write to. If they are C-contiguous and of the result type, no array is
    allocated. After an error they may have been written.
    """
    return solve(A if is_plain(A) else unframed(A, "A"), top, method, UPLO, invalid, True, out)


def eigvalsh(
    A: ArrayLike,
    UPLO: Literal["L", "U"] | None = None,
    *,
    top: int | None = None,
    method: Literal["auto", "jacobi", "lapack"] = "auto",
    invalid: Literal["raise", "nan"] = "raise",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The eigenvalues that `eigh` gives, without the eigenvectors. `out` is one array."""
    return solve(A if is_plain(A) else unframed(A, "A"), top, method, UPLO, invalid, False, out)


def _apply(rows: Any, components: Any, mean: Any, out: Any, projects: bool, invalid: str) -> Any:
    names, lenient = None, invalid != "raise" and check_choice(invalid, "invalid", ("raise", "nan")) == "nan"
    if not (is_plain(rows) and type(components) is ndarray and (mean is None or type(mean) is ndarray)):
        names = names_of(components, "components")
        if names is None and projects and not (mean is None or is_plain(mean)):
            names = names_of(rows)
        components, mean = unframed(components, "components"), unframed(mean, "mean", names)
        rows = as_table_or_source(rows, None, names if projects else None, "X" if projects else "Z", lenient)
    if isinstance(rows, np.ndarray):
        if out is None:
            return apply_basis(rows, components, mean, None, projects, lenient)
        if not needs_blocks(array := array_for(out)):
            apply_basis(rows, components, mean, array, projects, lenient)
            return out
    components, mean = as_array(components, "components"), as_mean(mean)
    if components.ndim > 2 or (mean is not None and mean.ndim > 1):
        raise ValueError("a stack of components or means needs its rows, and any out, as arrays in memory")
    return apply_map(basis_map(components, mean, projects, lenient), rows, out)


def project(
    X: Any,
    components: ArrayLike,
    mean: ArrayLike | None = None,
    *,
    out: Any = None,
    invalid: Literal["raise", "nan"] = "raise",
) -> np.ndarray:
    """The scores `(X - mean) @ components.T`, with the mean subtracted first.

    `X` is one row `(d,)`, a table `(n, d)` or a stack `(..., n, d)`. `components` is `(k, d)`, or `(..., k, d)`
    for a basis per item, and `mean` likewise `(d,)` or `(..., d)`. `out` is an array of any float type to write to.
    NaN and infinity are found on the way, so after that error `out` may have been written. `invalid="nan"` gives
    NaN for each row that holds such a value, or whose basis or mean does, and answers the rest.
    """
    return _apply(X, components, mean, out, True, invalid)


def reconstruct(
    Z: Any,
    components: ArrayLike,
    mean: ArrayLike | None = None,
    *,
    out: Any = None,
    invalid: Literal["raise", "nan"] = "raise",
) -> np.ndarray:
    """The rows `Z @ components + mean`; shapes, `out` and `invalid` as for `project`."""
    return _apply(Z, components, mean, out, False, invalid)
