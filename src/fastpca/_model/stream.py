"""The rows that a `Moments` or a `PCA` has seen, shared safely between threads."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from fastpca._accuracy.native import growth_limits, householder_error, stays_within
from fastpca._accuracy.precision import Needs
from fastpca._accuracy.stream_budget import Budget, may_gain, new_budget
from fastpca._io.state import GapsState, MomentsState, fields_of
from fastpca._linalg.moments.native import Accumulator, Scaling, merged_errors, unbiased_exponential_divisor
from fastpca._linalg.moments.precision import FLOAT64, Products
from fastpca._model.clip import clip_rows
from fastpca._model.fitted import Fitted
from fastpca._model.native import AtomicStream
from fastpca._model.output import layout_of
from fastpca._runtime.errors import BadValueError, check_weights
from fastpca._runtime.native import is_plain
from fastpca._solvers import covariance
from fastpca._solvers.column_rules import for_columns, scale_moments
from fastpca._solvers.factor import triangular_form
from fastpca._solvers.native import Settings, has_column_rules
from fastpca._solvers.precision import CheapProducts, needs_of
from fastpca._solvers.problem import accumulate_rows
from fastpca._solvers.svd import triangular_rows
from fastpca._sources import Source, as_table_or_source, is_stream, names_of, source_of
from fastpca._sources.names import positions_of
from fastpca._sources.stream import for_each_batch

_FAINTEST = 1e-300  # weight of a decayed row; at zero, a NaN in it would go unnoticed


class BatchFields(NamedTuple):
    """What a batch adds to a stream besides its moments."""

    names: tuple[Any, ...] | None
    single: bool
    weighted: bool
    rows: int
    weight: float
    squared_weights: float = 0
    halflives: float = 0  # by which it ages the rows before it


class Stream(AtomicStream, MomentsState):
    """A batch is summed apart, without the lock, and then enters by one call of `absorb`.

    Hold `lock` to read the accumulator, or several fields that must agree.

    The accumulator holds a scatter while that resolves every variance. For collinear or singular rows it holds a
    triangular factor, which takes several times as long to add to.
    """

    fitted: Fitted | None  # a model's answer for these rows, until more arrive
    budget: Budget | None = None  # for the errors of cheap products
    needs = Needs(0)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Stream:
        stream = cls()
        for name, value in fields.items():
            setattr(stream, name, value)
        return stream

    def _copied_fields(self) -> dict[str, Any]:
        with self.lock:
            accumulator = self.accumulator and self.accumulator.copy()
            return fields_of(self, MomentsState) | {
                "accumulator": accumulator,
                "fitted": self.fitted,
                "limits": self.limits,
                "checked_rows": self.checked_rows,
                "budget": self.budget,
            }

    def copy(self) -> Stream:
        return Stream.of(self._copied_fields())

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream.of, (self._copied_fields(),)

    def add(self, X: Any, sample_weight: Any, settings: Settings | None = None) -> None:
        """A table of rows, one row, or an iterator of these. `settings` are those of a model that they are for."""
        if not is_plain(X) and is_stream(X):
            self.add_batches(X, sample_weight, settings)
        elif (table := self._open(X, sample_weight, settings)) is not None:
            self._add_table(table, settings)

    def add_plain(self, X: Any, settings: Settings | None) -> bool:
        """`add_small`, if the settings allow it and the batch has no gaps."""
        if settings is not None and (settings.clip is not None or not isnan(settings.missing_values)):
            return False
        try:
            return self.add_small(X)
        except BadValueError:
            if settings is None or settings.missing == "raise":
                raise
            return False

    def add_batches(
        self, batches: Iterable[Any], sample_weight: Any, settings: Settings | None, progress: bool = False
    ) -> None:
        """They are summed apart, so that a bad one leaves out them all."""
        part, rows = Stream.of({"halflife": self.halflife, "names": self.names}), 0

        def add(batch: Any, weights: Any) -> None:
            nonlocal rows
            if weights is None and part.add_plain(batch, settings):
                return
            if table := part._open(batch, weights, settings):
                self._check_width(table)
                part._add_table(table, settings)
                rows += table.shape[0]

        for_each_batch(batches, sample_weight, add, progress)
        if part.gaps is not None:
            self.layout = self.layout if self.width else part.layout
            self._promise_only(part.resolved)
            self._add_gaps(part.gaps._replace(names=part.names))
        if part.accumulator is not None or self.accumulator is not None:
            batch = part.accumulator or Accumulator.empty(self.seen().d)
            halflives = 0 if self.halflife is None else rows / self.halflife
            fields = part.names, part.single, part.weighted, part.rows, part.count, part.squared_weights
            self.layout = self.layout if self.width else part.layout
            self._promise_only(part.resolved)
            self._add_moments(batch.whole(), BatchFields(*fields, halflives))

    def _open(self, X: Any, sample_weight: Any, settings: Settings | None) -> Source | None:
        """None for an empty list."""
        table = as_table_or_source(
            X, sample_weight, self.names, "X", settings is not None and settings.missing != "raise"
        )
        if isinstance(table, np.ndarray):
            if table.shape == (0,):
                return None
            is_row = table.ndim == 1
            table = source_of(X, table[None] if is_row else table, sample_weight)
            if is_row and not is_plain(X):
                table.names = self.names or names_of(X)
        self._check_width(table)
        if (needs := Needs(0) if settings is None else needs_of(settings)) != self.needs:
            self.needs, self.budget = needs, None
        if settings is None:
            return table
        if not self.width:
            self.layout = layout_of(X) if settings.output_type == "input" else None
        if has_column_rules(settings):
            settings = for_columns(settings, self.names or table.names, table.shape[1])
        return table if settings.clip is None else clip_rows(table, settings)[0]

    @property
    def width(self) -> int:
        """The number of columns, or 0 before the first row."""
        return self.accumulator.d if self.accumulator is not None else 0 if self.gaps is None else len(self.gaps.cross)

    def _check_width(self, table: Source) -> None:
        if self.width not in (0, table.shape[1]):
            raise ValueError(f"X has {table.shape[1]} columns, but the rows so far have {self.width}")

    def _add_gaps(self, batch: GapsState) -> None:
        from fastpca._model.gaps import merged

        with self.lock:
            gaps, self.fitted = merged(self.gaps, batch), None
            self.names, self.gaps = self.names or gaps.names, gaps

    def _add_table(self, table: Source, settings: Settings | None) -> None:
        if settings is not None and settings.missing != "raise":
            from fastpca._model.gaps import GappedTable, sum_batch

            if isnan(settings.missing_values):
                with suppress(BadValueError):
                    return self._add_table(table, None)
            gapped = GappedTable(table, settings.missing_values)
            if gapped.census.has_gaps:
                return self._add_gaps(sum_batch(gapped)) if gapped.census.rows else None
        return self._add_rows(table, None if self.halflife is None else self._weight_by_age(table, self.halflife))

    def _weight_by_age(self, source: Source, halflife: float) -> BatchFields:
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
        squared_weights = float(np.einsum("i,i", weights, decay))
        return BatchFields(source.names, source.single, given is not None, rows, count, squared_weights, n / halflife)

    def _add_rows(self, source: Source, fields: BatchFields | None) -> None:
        """The rows are read a second time only on the batch where a scatter stops being enough."""
        accumulator = self.accumulator
        if accumulator is None:
            triangular = source.shape[0] <= source.shape[1] and not source.single
        else:
            triangular = accumulator.triangle is not None
        batch = triangular_rows(source) if triangular else self._scatter_of(source)
        # Only now, because a Dask array's rows are counted on the way.
        fields = fields or BatchFields(
            source.names, source.single, source.weighted, source.counted_rows(), batch.weight
        )
        if not self._try_to_absorb(batch, fields):
            self._try_to_absorb(triangular_rows(source), fields)

    def _scatter_of(self, source: Source) -> Accumulator:
        """In the cheapest products that the rows so far allow."""
        n, d = source.shape
        if not (source.single and self.single and self.halflife is None and may_gain(self.rows, n, d)):
            return accumulate_rows(source)
        with self.lock:
            rows, errors, budget = self.rows, self.seen().product_errors, self.budget
            if budget is None or rows >= budget.until:
                budget = self.budget = new_budget(self.seen(), rows, n, self.needs)
        precision = budget.precision._replace(first_term=rows)
        batch = accumulate_rows(source, False, CheapProducts(self.needs, None, precision))
        if batch.product_errors is None:
            return batch
        if budget.allows(merged_errors(errors, batch.product_errors)):
            self._promise_only(None if budget.rest is None else int(self.needs.kept))
            return batch
        self.budget = budget._replace(precision=FLOAT64, until=2 * rows)
        return accumulate_rows(source)

    def _promise_only(self, count: int | None) -> None:
        """Note that cheap products may have left all but this many variances unresolved."""
        if count is not None:
            self.resolved = min(self.resolved or count, count)

    def _add_moments(self, batch: Accumulator, fields: BatchFields) -> None:
        if not self._try_to_absorb(batch, fields):
            self._try_to_absorb(triangular_form(batch), fields)

    def _try_to_absorb(self, batch: Accumulator, fields: BatchFields) -> bool:
        """False, with nothing changed, if the batch is a scatter and is needed in triangular form."""
        with self.lock:
            if not (fields.rows or (fields.halflives and self.rows)):
                return True
            if self.names and fields.names and self.names != fields.names:
                batch = batch.take(positions_of(self.names, fields.names))
            target, decay = self.accumulator, 0.5**fields.halflives
            if batch.triangle is not None:
                self.absorb(target and self._triangular(target), batch, None, fields)
                self._return_to_scatter()
            elif target is not None and target.triangle is not None:
                return False
            elif target is not None and self.limits is not None and stays_within(target, batch, decay, self.limits):
                self.absorb(target, batch, self.limits * decay, fields)
            else:
                merged = batch if target is None else target.copy().merge(batch, fields.halflives, True)
                single = fields.single and (target is None or self.single)
                limits = growth_limits(merged, single) if merged.weight else np.zeros(merged.d)
                if limits is None:
                    return False
                self.absorb(merged, None, limits, fields)
            return True

    def _triangular(self, accumulator: Accumulator) -> Accumulator:
        """A fit of all the components has refined them, and so knows more than the scatter it left."""
        fit = self.fitted and (self.fitted.principal or self.fitted)
        if (
            accumulator.triangle is not None
            or fit is None
            or fit.rest
            or self.gaps is not None
            or self.single
            or fit.settings.center is not True
        ):
            return triangular_form(accumulator)
        rows = fit.components * (fit.deviations * fit.divisor**0.5)[:, None] * (fit.column_scale * accumulator.scale)
        return accumulator.with_factor(rows, householder_error(accumulator.d**2))

    def _return_to_scatter(self) -> None:
        """Every stream is singular until it has more rows than columns, so this is tried each time they double."""
        accumulator = self.accumulator
        if accumulator is not None and accumulator.weight and self.rows > max(accumulator.d, 2 * self.checked_rows):
            self.checked_rows, scatter = self.rows, accumulator.as_scatter()
            if (limits := growth_limits(scatter, self.single)) is not None:
                self.accumulator = scatter
                self.limits = limits

    def merge(self, other: Stream) -> None:
        if self.halflife is not None or other.halflife is not None:
            raise ValueError("Moments with a halflife cannot be merged, because the order of their rows matters")
        first, second = (self, other) if id(self) < id(other) else (other, self)  # one order, so no deadlock
        with first.lock, second.lock:
            if other.accumulator is not None:
                batch = other.accumulator.copy() if self.accumulator is None else other.accumulator
                fields = BatchFields(other.names, other.single, other.weighted, other.rows, other.count)
                self._add_moments(batch, fields)

    def filled(self) -> tuple[Stream, np.ndarray]:
        """A stream of the same rows with each gap at its column's mean, less the empty columns; and the other ones."""
        from fastpca._model.gaps import filled_moments

        assert self.gaps is not None
        gaps, complete = self.gaps, self.accumulator if self.rows else None
        accumulator, columns = filled_moments(gaps, complete)
        fields = {"rows": self.rows + gaps.rows, "count": self.count + gaps.weight, "layout": self.layout}
        flags = {"single": gaps.single and (self.single or not self.rows), "weighted": self.weighted or gaps.weighted}
        return Stream.of({"accumulator": accumulator, **fields, **flags}), columns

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
        return scale_moments(self.seen().whole(), divisor, self.single, settings)

    @property
    def can_go_on(self) -> bool:
        """False after a fit that left no moments."""
        return self.fitted is None or self.width > 0

    def check_can_go_on(self, settings: Settings) -> None:
        if not self.can_go_on:
            raise ValueError(
                "partial_fit cannot go on from this model, which does not hold the covariance, mean and number of "
                'its rows; fit it with solver="covariance", or use partial_fit from the start'
            )
        # More rows only enlarge the scatter's eigenvalues, so those that the fit resolved stay resolved.
        count, resolved = settings.n_components, self.resolved
        if resolved is None:
            return
        before = needs_of(self.fitted.settings) if self.fitted else self.needs
        if type(count) is int and count <= resolved and needs_of(settings)[1:] == before[1:]:
            return
        with self.lock:
            settings = for_columns(settings, self.names, self.seen().d)
            accumulator = self.seen()
            checked = min(count, accumulator.d) if type(count) is int else accumulator.d
            if accumulator.products is not Products.FLOAT64 and not covariance.is_resolved(
                self.scaling(settings), checked
            ):
                raise ValueError(
                    "partial_fit cannot go on from this model, whose float32 sums are known to resolve only "
                    f"the {resolved} variances that it kept then; restore its settings, or start again with these"
                )
            self.resolved = checked if checked < accumulator.d else None
