"""A mergeable mean and scatter."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._model.fitted import whole_if_possible
from fastpca._model.stream import Stream
from fastpca._runtime.checks import check_positive
from fastpca._runtime.native import check_ddof

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Moments:
    """The count, mean and scatter of the rows seen so far, kept in float64.

    Batches may have any size and come in any order, and accumulators merge in any tree, with the same answer.
    With `halflife`, a row's weight halves with every `halflife` rows after it, as in pandas' `ewm`; order then
    matters, and `merge` raises. Columns that have names are matched by name.

    Threads may share one. A batch is wholly in or wholly out, even after Ctrl-C.
    """

    def __init__(self, *, halflife: float | None = None) -> None:
        self._stream = Stream()
        if halflife is not None:
            self._stream.halflife = check_positive(halflife, "halflife")

    def __repr__(self) -> str:
        accumulator = self._stream.accumulator
        decay = "" if self.halflife is None else f", halflife {self.halflife:g}"
        return f"<Moments of {self.count} rows and {accumulator.d if accumulator else 'no'} columns{decay}>"

    def __copy__(self) -> Moments:
        """Updates change the scatter in place, so even a shallow copy has its own."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _stream=self._stream.copy())
        return other

    @property
    def halflife(self) -> float | None:
        """The rows over which a weight halves, or None."""
        return self._stream.halflife

    @property
    def count(self) -> float:
        """The number of rows seen, or the sum of their `sample_weight`."""
        return whole_if_possible(self._stream.count)

    @property
    def mean(self) -> np.ndarray:
        """The mean of each column, in float64."""
        with self._stream.lock:
            return self._stream.seen().mean_hi.copy()

    def update(self, X: Any, *, sample_weight: ArrayLike | None = None) -> Moments:
        """Add rows `(..., d)`, one row, or an iterator of batches. Returns self. A bad batch changes nothing."""
        if sample_weight is not None or not self._stream.add_small(X):
            self._stream.add(X, sample_weight)
        return self

    def merge(self, other: Moments) -> Moments:
        """Add the rows that `other` has seen, leaving it as it was. Returns self."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, not {type(other).__name__}")
        self._stream.merge(other._stream)
        return self

    def covariance(self, ddof: float = 1) -> np.ndarray:
        """The covariance matrix. With `halflife`, `ddof=1` is pandas' unbiased form and `ddof=0` its biased one."""
        stream = self._stream
        with stream.lock:
            return stream.seen().whole().covariance(stream.divisor(check_ddof(ddof)), stream.single)

    def correlation(self) -> np.ndarray:
        """The correlation matrix, as `fastpca.correlation` gives it."""
        stream = self._stream
        with stream.lock:
            stream.divisor(0 if stream.weighted else 1)
            return stream.seen().whole().correlation(stream.single)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` archive to exactly `path`, replacing any file there only once it is complete."""
        from fastpca._io.file_format import save_moments

        save_moments(path, self._stream.copy())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Moments:
        """Read what `save` wrote. No code in the file can run."""
        from fastpca._io.file_format import load_moments

        moments = cls()
        moments._stream = Stream.of(load_moments(path))
        return moments
