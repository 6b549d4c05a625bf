"""Covariance and correlation matrices of tables and stacks that have gaps or bad values."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import isnan, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastpca._api.batched.options import stack_weights
from fastpca._linalg.blocks import gives_float32
from fastpca._linalg.moments.native import Scaling
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.checks import check_choice, check_sentinel
from fastpca._runtime.errors import BadValueError, item_name, warn_overflow
from fastpca._runtime.native import as_array
from fastpca._solvers.gaps import em, pairwise
from fastpca._solvers.gaps.table import GappedTable
from fastpca._sources import Source, as_source

Ordinary = Callable[[Any, Any], np.ndarray]  # the matrices of rows and weights that have no gaps

_CELLS_AT_ONCE = 1 << 20  # of a stack, while its good items are copied out
_USUAL_MIN_PERIODS = 2


class _Options(NamedTuple):
    request: pairwise.Request
    missing: str
    sentinel: float
    raises: bool


def _checked(
    ddof: float, correlation: bool, missing: Any, missing_values: Any, min_periods: Any, invalid: Any
) -> _Options:
    missing = check_choice(missing, "missing", ("raise", "pairwise", "em"))
    if isinstance(min_periods, bool) or not isinstance(min_periods, Real):
        raise TypeError(f"min_periods must be a number, not {min_periods!r}")
    if not 0 <= float(min_periods) < np.inf:
        raise ValueError(f"min_periods must be finite and not negative, not {min_periods}")
    if missing != "pairwise" and min_periods != _USUAL_MIN_PERIODS:
        raise ValueError('min_periods counts the rows of a pair of columns, so it needs missing="pairwise"')
    sentinel = check_sentinel(missing_values, "missing_values")
    if missing == "raise" and not isnan(sentinel):
        raise ValueError('missing_values marks gaps, so it needs missing="pairwise" or "em"')
    raises = check_choice(invalid, "invalid", ("raise", "nan")) == "raise"
    return _Options(pairwise.Request(ddof, float(min_periods), correlation), missing, sentinel, raises)


def _blank(shape: tuple[int, ...], single: bool) -> np.ndarray:
    return np.full(shape, np.nan, np.float32 if single else np.float64)


def _likeliest(table: GappedTable, request: pairwise.Request) -> np.ndarray:
    census, source = table.census.take(table.seen_columns), table.source
    ddof = request.ddof if source.weighted or not request.correlation else 1
    scaling = Scaling(*em.seen_moments(census, ddof, source.weighted), source.single, True, True)
    matrix, _ = em.likeliest_covariance(table, scaling, True)
    with np.errstate(all="ignore"):
        if request.correlation:
            deviations = np.sqrt(matrix.diagonal())
            matrix = (matrix / np.outer(deviations, deviations)).clip(-1, 1)
            np.fill_diagonal(matrix, deviations / deviations)
        else:
            deviations = np.where(scaling.factor > 0, 1 / scaling.factor, 0)
            matrix = np.triu(matrix * deviations * deviations[:, None])
            matrix += np.triu(matrix, 1).T
        result = _blank((table.census.d,) * 2, source.single)
        result[np.ix_(table.seen_columns, table.seen_columns)] = matrix
    if np.isinf(result).any():
        warn_overflow("covariance")
    return result


def _may_be_ordinary(options: _Options, rows: int, weighted: bool) -> bool:
    """Whether rows that turn out to have no gaps would give the ordinary matrix."""
    if not isnan(options.sentinel):
        return False
    if options.missing != "pairwise":
        return True
    if weighted:
        return options.request.min_periods <= _USUAL_MIN_PERIODS
    return rows > 1 and bool(options.request.counts(np.array(rows)))


def _of_source(source: Source, options: _Options, ordinary: Ordinary) -> np.ndarray:
    (n, d), request = source.shape, options.request
    if options.missing == "raise":
        return ordinary(source, None)
    if (
        options.missing == "pairwise"
        and (matrix := pairwise.of_long_table(source, options.sentinel, request)) is not None
    ):
        return matrix
    if _may_be_ordinary(options, n, source.weighted or source.remote):
        with suppress(BadValueError):
            return ordinary(source, None)
    small = isinstance(source.table, np.ndarray) and not source.weighted and pairwise.is_small(n, d)
    if small and options.missing == "pairwise" and isnan(options.sentinel):
        return source.at_once(pairwise.of_stack, None, options.sentinel, request, True)  # type: ignore[return-value]
    table = GappedTable(source, options.sentinel)
    weight = np.array(table.census.total_weight)
    if options.missing == "em":
        return _likeliest(table, request) if table.census.has_gaps else ordinary(source, None)
    if source.weighted and weight and not request.counts(weight):
        raise ValueError(
            f"sample_weight counts rows, and sums to {weight:.6g}, which is too few for min_periods and ddof; for "
            "weights that are probabilities, pass min_periods=0 and ddof=0"
        )
    if table.census.has_gaps or table.census.rows < 2 or not request.counts(weight):
        return pairwise.of_table(table, request)
    return ordinary(source, None)


def _of_table(X: Any, sample_weight: Any, options: _Options, ordinary: Ordinary) -> np.ndarray:
    source = as_source(X, sample_weight, gaps=True)
    try:
        return _of_source(source, options, ordinary)
    except BadValueError:
        if options.raises:
            raise
        return _blank((source.shape[1],) * 2, source.single)


def _of_good_items(stack: np.ndarray, weights: np.ndarray | None, ordinary: Ordinary) -> np.ndarray:
    *leading, n, d = stack.shape
    result, step = _blank((*leading, d, d), gives_float32(stack)), max(_CELLS_AT_ONCE // max(n * d, 1), 1)
    for start in range(0, prod(leading), step):
        items = np.unravel_index(np.arange(start, min(start + step, prod(leading))), leading)
        tables, own = stack[items], None if weights is None else weights[items]
        good_rows = np.isfinite(widen_bfloat16(tables)).all(axis=2)
        if own is not None:
            good_rows = (good_rows & (own > 0) & np.isfinite(own)) | (own == 0)
        if (good := good_rows.all(axis=1)).any():
            result[tuple(axis[good] for axis in items)] = ordinary(tables[good], None if own is None else own[good])
    return result


def _of_stack(stack: np.ndarray, sample_weight: Any, options: _Options, ordinary: Ordinary) -> np.ndarray:
    *leading, n, d = stack.shape
    weights = None if sample_weight is None else stack_weights(sample_weight, stack.shape[:-1])
    if not stack.size or _may_be_ordinary(options, n, weights is not None):
        with suppress(BadValueError):
            return ordinary(stack, weights)
    if options.missing == "raise":
        return _of_good_items(stack, weights, ordinary)
    if options.missing == "pairwise" and pairwise.is_small(n, d):
        return pairwise.of_stack(stack, weights, options.sentinel, options.request, options.raises)
    result = _blank((*leading, d, d), gives_float32(stack))
    for item in np.ndindex(*leading):
        try:
            result[item] = _of_table(stack[item], None if weights is None else weights[item], options, ordinary)
        except BadValueError as error:
            error.locate_in_stack(item)
            raise
        except ValueError as error:
            if options.raises:
                raise type(error)(f"in {item_name(item)}, {error}") from None
    return result


def second_moments_with_gaps(X: Any, sample_weight: Any, ordinary: Ordinary, *arguments: Any) -> np.ndarray:
    """`arguments` are those of `_checked`."""
    options = _checked(*arguments)
    if options.missing == "raise" and options.raises:
        return ordinary(X, sample_weight)
    if isinstance(X, list | tuple):
        X = as_array(X, "X", True)
    if len(getattr(X, "shape", ())) > 2:
        return _of_stack(as_array(X, "X", True), sample_weight, options, ordinary)
    return _of_table(X, sample_weight, options, ordinary)
