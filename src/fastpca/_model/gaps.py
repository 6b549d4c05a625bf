"""Fitting a model to rows with gaps, at once or in batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca._io.state import FIT_MEMBERS, GapsState
from fastpca._linalg.gaps.census import Census
from fastpca._linalg.gaps.pairs import PairSums
from fastpca._linalg.moments.native import Accumulator
from fastpca._model.fitted import Fitted
from fastpca._model.native import new_fit
from fastpca._solvers.column_rules import PER_COLUMN, for_columns, is_given, scale_moments
from fastpca._solvers.gaps import em
from fastpca._solvers.gaps.table import GappedTable
from fastpca._solvers.native import Settings
from fastpca._sources import Source
from fastpca._sources.names import Names

_CHEAP_PAIRS = 128  # columns; up to here a fit also takes the pass that lets partial_fit go on from it


def _of_columns(settings: Settings, columns: np.ndarray) -> Settings:
    """`settings` come from `for_columns`."""
    given: dict[str, Any] = {name: getattr(settings, name) for name in PER_COLUMN}
    return settings._replace(**{name: value[columns] for name, value in given.items() if is_given(value)})


def fit_seen_columns(
    solve: Callable[[Settings], Fitted], settings: Settings, names: Names | None, columns: np.ndarray, d: int
) -> Fitted:
    """`solve` fits the columns that have cells. In the result the others have the mean 0, and take no part."""
    settings = for_columns(settings, names, d)
    fitted = solve(_of_columns(settings, columns))
    fields: dict[str, Any] = {"settings": settings, "names": names}
    if len(columns) < d:
        fields["empty_columns"] = ~np.isin(np.arange(d), columns)
        for name, member in FIT_MEMBERS.items():
            if member.shape.endswith("d") and (value := getattr(fitted, name)) is not None:
                fields[name] = np.full((*value.shape[:-1], d), "scale" in name, value.dtype)
                fields[name][..., columns] = value
    return fitted.replace(**fields)


def _likeliest(table: GappedTable, settings: Settings) -> Fitted:
    source = table.source
    moments = em.seen_moments(table.census.take(table.seen_columns), settings.ddof, source.weighted)
    solution, total, passes = em.solve(table, settings, scale_moments(*moments, source.single, settings))
    return new_fit(Fitted, solution, settings, None).replace(total=total, passes=passes)


def fit_table(
    table: GappedTable, settings: Settings, fit_complete: Callable[[Source, Settings], Fitted]
) -> tuple[Fitted, GapsState | None]:
    """The fit, and what `partial_fit` needs to go on from it, where that is asked for or cheap."""
    columns, d = table.seen_columns, table.census.d

    def solve(settings: Settings) -> Fitted:
        if settings.missing == "em":
            return _likeliest(table, settings)
        return note_means(fit_complete(table.filled(), settings), table.census.mean_hi[columns])

    fitted = fit_seen_columns(solve, settings, table.source.names, columns, d)
    goes_on = fitted.solver == "covariance" and (d <= _CHEAP_PAIRS or settings.solver == "covariance")
    return fitted, sum_batch(table) if goes_on and settings.clip is None else None


def note_means(fitted: Fitted, means: np.ndarray) -> Fitted:
    """Clipping moves the model's mean away from the ones that fill the gaps."""
    return fitted if fitted.bounds is None else fitted.replace(column_means=means.copy())


def _pair_sums(state: GapsState) -> PairSums:
    census = Census.of_columns(state.census, state.rows, state.weight)
    return PairSums(census, state.cross, state.sums, state.pair_weights)


def _state(sums: PairSums, single: bool, weighted: bool, names: Names | None) -> GapsState:
    census = sums.census
    cross, totals, weights = map(np.ascontiguousarray, sums[1:])
    lines = census.lines[1:, : census.d]
    return GapsState(lines, cross, totals, weights, census.rows, census.total_weight, single, weighted, names)


def sum_batch(table: GappedTable) -> GapsState:
    source = table.source
    return _state(table.pair_sums()[0], source.single, source.weighted, source.names)


def merged(first: GapsState | None, second: GapsState) -> GapsState:
    if first is None:
        return second
    sums, names = _pair_sums(first).merge(_pair_sums(second)), first.names or second.names
    return _state(sums, first.single and second.single, first.weighted or second.weighted, names)


def filled_moments(state: GapsState, complete: Accumulator | None) -> tuple[Accumulator, np.ndarray]:
    """Of the batches with gaps and the `complete` ones, in the columns that have cells; and those columns."""
    sums = _pair_sums(state)
    if complete is not None:
        return sums.filled(complete.whole() if complete.triangle is None else complete.as_scatter()), np.arange(
            complete.d
        )
    columns = np.flatnonzero(sums.census.cells)
    return sums.take(columns).filled(None), columns
