"""Error messages. Kernels only report that something is wrong; these functions find out what and where."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.platform import memory_limit

_GAP_ADVICE = "; to allow gaps, pass missing= to PCA, covariance, correlation or rolling_pca"
_SCAN_ELEMENTS = 1 << 18
_ALWAYS_FITS = 1 << 25


class BadValueError(ValueError):
    """A cell that cannot be used. Callers that read a table in blocks `locate` it in the whole."""

    def __init__(self, name: str, found: str, index: tuple[Any, ...], note: str = "") -> None:
        super().__init__(name, found, index, note)

    def locate(self, first_row: int, names: Sequence[Any] | None = None) -> None:
        name, found, (row, *column), note = self.args
        if column and names is not None:
            column = [names[column[0]]]
        self.args = (name, found, (row + first_row, *column), note)

    def locate_in_stack(self, item: tuple[int, ...]) -> None:
        name, found, index, note = self.args
        if len(index) == 1:
            self.args = (name, found, index, f" of {item_name(item)}{note}")
        else:
            self.args = (name, found, (*item, *index), note)

    def __str__(self) -> str:
        name, found, index, note = self.args
        if len(index) == 1:
            place = f"{'row' if name == 'sample_weight' else 'column'} {index[0]!r}"
        else:
            place = f"row {index[-2]}, column {index[-1]!r}"
        if len(index) > 2:
            place += f" of {item_name(index[:-2])}"
        advice = _GAP_ADVICE if name == "X" and "missing" in found else ""
        return f"{name} has {found} at {place}{note}{advice}"


class TooLargeError(ValueError, MemoryError):
    """A result or workspace that cannot fit in memory."""


def item_name(index: tuple[int, ...]) -> str:
    return f"item {index[0] if len(index) == 1 else index}"


def describe(value: Any) -> str:
    return "NaN (a missing value)" if np.isnan(value) else "infinity"


def first_index(where: np.ndarray) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(where), where.shape))


def check_finite(array: Any, name: str, weights: np.ndarray | None = None, item: tuple[int, ...] = ()) -> None:
    """Raise for the first NaN or infinity in a row with weight. `array` is anything sliced by rows."""
    step = max(_SCAN_ELEMENTS // max(int(np.prod(array.shape[1:])), 1), 1)
    for start in range(0, array.shape[0], step):
        rows = widen_bfloat16(np.asarray(array[start : start + step]))
        bad = ~np.isfinite(rows)
        if weights is not None:
            bad &= (weights[start : start + step] != 0)[:, None]
        if bad.any():
            first, *rest = first_index(bad)
            raise BadValueError(name, describe(rows[first, *rest]), (*item, start + first, *rest))


def check_weights(weights: np.ndarray, item: tuple[int, ...] = ()) -> None:
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        (row,) = first_index(bad)
        note = f"{' of ' + item_name(item) if item else ''}; weights must be finite and not negative"
        raise BadValueError("sample_weight", f"the value {weights[row]}", (row,), note)


def raise_unsummable(table: Any, weights: np.ndarray | None, item: tuple[int, ...] = ()) -> NoReturn:
    """Say why the moments of this table are not finite."""
    if weights is not None:
        check_weights(weights, item)
    check_finite(table, "X", weights, item)
    raise_out_of_range()


def raise_out_of_range() -> NoReturn:
    raise ValueError("the range of a column of X, or the sum of sample_weight, is too large for float64")


def raise_too_few_rows(weight: float, ddof: float, weighted: bool, item: tuple[int, ...] = ()) -> NoReturn:
    place = f" in {item_name(item)}" if item else ""
    if weighted and weight == 0:
        raise ValueError(f"sample_weight is zero for every row{place}; at least one must be positive")
    if weighted:
        raise ValueError(
            f"sample_weight counts rows, and sums to {weight:.6g}{place}, but ddof={ddof:g} needs at least "
            f"{ddof + 1:g}; for weights that are probabilities, pass ddof=0"
        )
    raise ValueError(
        f"X has too few rows (n_samples = {weight:g}): a variance with ddof={ddof:g} needs at least "
        f"{ddof + 1:g} row{'s' if ddof else ''}"
    )


def raise_not_symmetric(matrix: np.ndarray, name: str, item: tuple[int, ...] = ()) -> NoReturn:
    matrix = widen_bfloat16(matrix)
    gaps = np.abs(matrix / 2 - matrix.T / 2)
    i, j = first_index(gaps == gaps.max())
    raise ValueError(
        f"{name} is not symmetric{' in ' + item_name(item) if item else ''}: row {i}, column {j} is "
        f"{matrix[i, j]} but row {j}, column {i} is {matrix[j, i]}"
        + ('; pass UPLO="L" or "U" to read one triangle' if name == "A" else "")
    )


def warn_overflow(what: str) -> None:
    warnings.warn(f"overflow encountered in {what}", RuntimeWarning, stacklevel=3)


def check_memory(size: float, what: str) -> None:
    if size > _ALWAYS_FITS and size > memory_limit():
        raise TooLargeError(
            f"{what} needs {size / 1e9:.3g} GB of memory, but this process may use {memory_limit() / 1e9:.3g} GB"
        )
