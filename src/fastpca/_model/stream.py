"""The rows that a `Moments` or a `PCA` has seen, shared safely between threads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastpca._io.state import MomentsState, fields_of
from fastpca._linalg.moments.native import Accumulator, Scaling, unbiased_exponential_divisor
from fastpca._model.fitted import Fitted
from fastpca._model.native import AtomicStream
from fastpca._runtime.errors import check_weights
from fastpca._runtime.native import is_plain
from fastpca._solvers import covariance
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import EPS, accumulate_rows
from fastpca._sources import Source, as_table_or_source, is_stream, names_of, source_of
from fastpca._sources.stream import for_each_batch

_FAINTEST = 1e-300  # weight of a decayed row; at zero, a NaN in it would go unnoticed


class Stream(AtomicStream, MomentsState):
    """A batch is summed apart, without the lock, and then enters by one call of `absorb`.

    Hold `lock` to read the accumulator, or several fields that must agree.
    """

    fitted: Fitted | None  # a model's answer for these rows, until more arrive

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Stream:
        stream = cls()
        for name, value in fields.items():
            setattr(stream, name, value)
        return stream

    def _copied_fields(self) -> dict[str, Any]:
        with self.lock:
            accumulator = self.accumulator and self.accumulator.copy()
            return fields_of(self, MomentsState) | {"accumulator": accumulator, "fitted": self.fitted}

    def copy(self) -> Stream:
        return Stream.of(self._copied_fields())

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream.of, (self._copied_fields(),)

    def add(self, X: Any, sample_weight: Any) -> None:
        """A table of rows, one row, or an iterator of these."""
        if not is_plain(X) and is_stream(X):
            self.add_batches(X, sample_weight)
        elif (table := self._open(X, sample_weight)) is not None:
            self._add_table(table)

    def add_batches(self, batches: Iterable[Any], sample_weight: Any, progress: bool = False) -> None:
        """They are summed apart, so that a bad one leaves out them all."""
        part, rows = Stream.of({"halflife": self.halflife, "names": self.names}), 0

        def add(batch: Any, weights: Any) -> None:
            nonlocal rows
            if (weights is not None or not part.add_small(batch)) and (table := part._open(batch, weights)):
                self._check_width(table)
                part._add_table(table)
                rows += table.shape[0]

        for_each_batch(batches, sample_weight, add, progress)
        if part.accumulator is not None or self.accumulator is not None:
            batch = part.accumulator or Accumulator.empty(self.seen().d)
            halflives = 0 if self.halflife is None else rows / self.halflife
            fields = part.names, part.single, part.weighted, part.rows, part.count, part.squared_weights
            self.absorb(batch.whole(), *fields, halflives)

    def _open(self, X: Any, sample_weight: Any) -> Source | None:
        """None for an empty list."""
        table = as_table_or_source(X, sample_weight, self.names)
        if isinstance(table, np.ndarray):
            if table.shape == (0,):
                return None
            is_row = table.ndim == 1
            table = source_of(X, table[None] if is_row else table, sample_weight)
            if is_row and not is_plain(X):
                table.names = self.names or names_of(X)
        self._check_width(table)
        return table

    def _check_width(self, table: Source) -> None:
        if self.accumulator is not None and table.shape[1] != self.accumulator.d:
            raise ValueError(f"X has {table.shape[1]} columns, but the rows so far have {self.accumulator.d}")

    def _add_table(self, table: Source) -> None:
        if self.halflife is None:
            batch = accumulate_rows(table)  # first, because a Dask array's rows are counted on the way
            self.absorb(batch, table.names, table.single, table.weighted, table.counted_rows(), batch.weight)
        else:
            self._add_with_decay(table, self.halflife)

    def _add_with_decay(self, source: Source, halflife: float) -> None:
        """Each row is weighted by its age at the end of the batch."""
        if source.remote:
            raise TypeError("Moments with a halflife needs its batches in order, not as a Dask array")
        n, given, rows = source.shape[0], source.weights, source.counted_rows()
        decay = np.maximum(np.exp2(np.arange(1 - n, 1) / halflife), _FAINTEST)
        if given is not None:
            check_weights(given)
        source.weights = weights = decay if given is None else decay * given
        with np.errstate(over="ignore"):
            count = n if given is None else float(given.sum(dtype=np.float64))
        batch, squared_weights = accumulate_rows(source), float(np.einsum("i,i", weights, decay))
        self.absorb(batch, source.names, source.single, given is not None, rows, count, squared_weights, n / halflife)

    def merge(self, other: Stream) -> None:
        if self.halflife is not None or other.halflife is not None:
            raise ValueError("Moments with a halflife cannot be merged, because the order of their rows matters")
        first, second = (self, other) if id(self) < id(other) else (other, self)  # one order, so no deadlock
        with first.lock, second.lock:
            if other.accumulator is not None:
                batch = other.accumulator.copy() if self.accumulator is None else other.accumulator
                self.absorb(batch, other.names, other.single, other.weighted, other.rows, other.count)

    def seen(self) -> Accumulator:
        if self.accumulator is None or not self.accumulator.weight:
            raise ValueError("these moments have too few rows: none with any weight has been seen")
        return self.accumulator

    def divisor(self, ddof: float) -> float:
        accumulator = self.seen()
        if self.halflife is None or ddof == 0:
            return accumulator.divisor(ddof, self.weighted)
        weight = accumulator.weight
        divisor = weight - ddof * (weight - unbiased_exponential_divisor(weight, self.squared_weights))
        if divisor <= 0:
            raise ValueError(f"these moments have too few rows for ddof={ddof:g}")
        return divisor

    def scaling(self, settings: Settings) -> Scaling:
        divisor = self.divisor(settings.ddof)
        return Scaling(self.seen().whole(), divisor, self.single, settings.center, settings.standardize)

    @property
    def can_go_on(self) -> bool:
        """False after a fit that left no moments."""
        return self.fitted is None or self.accumulator is not None

    def check_can_go_on(self, settings: Settings) -> None:
        if not self.can_go_on:
            raise ValueError(
                "partial_fit cannot go on from this model, which does not hold the covariance, mean and number of "
                'its rows; fit it with solver="covariance", or use partial_fit from the start'
            )
        # More rows only enlarge the scatter's eigenvalues, so those that the fit resolved stay resolved.
        count, resolved = settings.n_components, self.resolved
        if resolved is None or (type(count) is int and count <= resolved):
            return
        with self.lock:
            if self.seen().product_error > 1e3 * EPS and not covariance.is_resolved(self.scaling(settings)):
                raise ValueError(
                    "partial_fit cannot go on from this model, whose float32 sums are known to resolve only "
                    f"{resolved} variances; set n_components={resolved}, or use partial_fit from the start"
                )
            self.resolved = None
