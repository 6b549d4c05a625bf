"""A mergeable mean and scatter."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._linalg.moments.native import Accumulator, unbiased_exponential_divisor
from fastpca._model.fitted import whole_if_possible
from fastpca._runtime.checks import check_positive
from fastpca._runtime.errors import check_weights, raise_out_of_range
from fastpca._runtime.native import check_ddof, is_single
from fastpca._solvers.native import small_update
from fastpca._solvers.problem import accumulate_rows
from fastpca._sources import Source, as_table_or_source, names_of
from fastpca._sources.base import row_weights
from fastpca._sources.dense import ArraySource
from fastpca._sources.names import positions_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_FAINTEST = 1e-300  # weight of a faded row; at zero, a NaN in it would go unnoticed


class Moments:
    """The count, mean and scatter of the rows seen so far, kept in float64.

    Batches may have any size and come in any order, and accumulators merge in any tree, with the same answer.
    With `halflife`, a row's weight halves with every `halflife` rows after it, as in pandas' `ewm`; order then
    matters, and `merge` raises. Columns that have names are matched by name.
    """

    def __init__(self, *, halflife: float | None = None) -> None:
        self._halflife = None if halflife is None else check_positive(halflife, "halflife")
        self._accumulator: Accumulator | None = None  # its merges are deferred
        self._names: tuple[Any, ...] | None = None
        self._single = False  # every batch gave float32
        self._weighted = False
        self._rows = 0  # of positive weight
        self._count = 0.0  # their weights, unfaded
        self._squared_weights = 0.0  # for the divisor with `halflife`

    def __repr__(self) -> str:
        fading = "" if self._halflife is None else f", halflife {self._halflife:g}"
        return (
            f"<Moments of {self.count} rows and {self._accumulator.d if self._accumulator else 'no'} columns{fading}>"
        )

    def __copy__(self) -> Moments:
        """Updates change the scatter in place, so even a shallow copy has its own."""
        other = Moments.__new__(Moments)
        other.__dict__.update(self.__dict__, _accumulator=self._accumulator and self._accumulator.copy())
        return other

    @property
    def halflife(self) -> float | None:
        """The rows over which a weight halves, or None."""
        return self._halflife

    @property
    def count(self) -> float:
        """The number of rows seen, or the sum of their `sample_weight`."""
        return whole_if_possible(self._count)

    @property
    def mean(self) -> np.ndarray:
        """The mean of each column, in float64."""
        return self._seen().mean_hi.copy()

    def update(self, X: Any, *, sample_weight: ArrayLike | None = None) -> Moments:
        """Add a table of rows, or one row `(d,)`. Returns self. A bad batch raises and changes nothing."""
        if sample_weight is None and self._halflife is None and (rows := small_update(X, self._accumulator)):
            self._single = self._single and is_single(X)
            self._rows += rows
            self._count += rows
            return self
        table = as_table_or_source(X, sample_weight, self._names)
        if isinstance(table, np.ndarray):
            if table.shape == (0,):
                return self
            table = ArraySource(table[None] if table.ndim == 1 else table)
            if type(X) is not np.ndarray:
                table.names = self._names or names_of(X)  # of a pandas row
            if sample_weight is not None:
                table.weights = row_weights(sample_weight, table.shape[0])
        if self._accumulator is not None and table.shape[1] != self._accumulator.d:
            raise ValueError(f"X has {table.shape[1]} columns, but the rows so far have {self._accumulator.d}")
        if self._halflife is None:
            accumulator = accumulate_rows(table)  # first, because a Dask array's rows are counted on the way
            self._absorb(
                accumulator, table.names, table.single, table.weighted, table.counted_rows(), accumulator.weight
            )
        else:
            self._fade_in(table, self._halflife)
        return self

    def _fade_in(self, source: Source, halflife: float) -> None:
        if source.remote:
            raise TypeError("Moments with a halflife needs its batches in order, not as a Dask array")
        n, given, rows = source.shape[0], source.weights, source.counted_rows()
        ages = np.maximum(np.exp2(np.arange(1 - n, 1) / halflife), _FAINTEST)
        if given is not None:
            check_weights(given)
        source.weights = weights = ages if given is None else ages * given
        age = n / halflife
        with np.errstate(over="ignore"):
            count = n if given is None else float(given.sum(dtype=np.float64))
        if self._count + count == np.inf:
            raise_out_of_range()
        self._absorb(accumulate_rows(source), source.names, source.single, given is not None, rows, count, age)
        self._squared_weights = self._squared_weights * 0.25**age + float(np.einsum("i,i", weights, ages))

    def _absorb(
        self,
        accumulator: Accumulator,
        names: tuple[Any, ...] | None,
        single: bool,
        weighted: bool,
        rows: int,
        count: float,
        halflives: float = 0.0,
    ) -> None:
        """May keep `accumulator`."""
        if self._accumulator is not None:
            self._accumulator.merge(accumulator, halflives, True)
        if not rows:
            return
        if self._accumulator is None:
            self._accumulator, self._single = accumulator, single
        self._names = self._names or names
        self._single &= single
        self._weighted |= weighted
        self._rows += rows
        self._count += count

    def merge(self, other: Moments) -> Moments:
        """Add the rows that `other` has seen, leaving it as it was. Returns self."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, not {type(other).__name__}")
        if self._halflife is not None or other._halflife is not None:
            raise ValueError("Moments with a halflife cannot be merged, because the order of their rows matters")
        if other._accumulator is None:
            return self
        accumulator = other._accumulator.copy() if self._accumulator is None else other._accumulator
        if self._names and other._names and self._names != other._names:
            accumulator = accumulator.take(positions_of(self._names, other._names))
        self._absorb(accumulator, other._names, other._single, other._weighted, other._rows, other._count)
        return self

    def _seen(self) -> Accumulator:
        if self._accumulator is None or not self._accumulator.weight:
            raise ValueError("these moments have too few rows: none with any weight has been seen")
        return self._accumulator

    def _divisor(self, ddof: float) -> float:
        accumulator = self._seen()
        if self._halflife is None or ddof == 0:
            return accumulator.divisor(ddof, self._weighted)
        divisor = accumulator.weight - ddof * (
            accumulator.weight - unbiased_exponential_divisor(accumulator.weight, self._squared_weights)
        )
        if divisor <= 0:
            raise ValueError(f"these moments have too few rows for ddof={ddof:g}")
        return divisor

    def covariance(self, ddof: float = 1) -> np.ndarray:
        """The covariance matrix. With `halflife`, `ddof=1` is pandas' unbiased form and `ddof=0` its biased one."""
        return self._seen().whole().covariance(self._divisor(check_ddof(ddof)), self._single)

    def correlation(self) -> np.ndarray:
        """The correlation matrix, as `fastpca.correlation` gives it."""
        self._divisor(0 if self._weighted else 1)
        return self._seen().whole().correlation(self._single)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` archive to exactly `path`, replacing any file there only once it is complete."""
        from fastpca._model.saving import save_moments

        save_moments(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Moments:
        """Read what `save` wrote. No code in the file can run."""
        from fastpca._model.saving import load_moments

        return load_moments(cls, path)
