"""Rows whose gaps have their columns' means. Each block is filled as it is read; the table is never copied."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastpca._linalg.blocks import Block, gram
from fastpca._linalg.gaps.census import Census, rows_with_cells
from fastpca._linalg.gaps.completion import Completion
from fastpca._linalg.gaps.native import USABLE, correct_gram
from fastpca._linalg.moments.native import exact_gram
from fastpca._linalg.sparse.rows import Centering, take_centering
from fastpca._sources.base import Source, take_rows

T = TypeVar("T")

_FEW_GAPS = 0.1  # of the cells; with more, correcting for them takes as long as a product of floats
_SENTINEL_SCATTER = 2  # the most that sentinels may add to the cells' scatter, which is what the correction cancels


class _Filler(NamedTuple):
    """All that a task needs, so that the source itself does not travel with it."""

    means: np.ndarray  # NaN for a column with no cells
    sentinel: float
    dtype: type  # of the whole table, which some of its columns may be narrower than

    def fill(self, block: Block, columns: Any = slice(None)) -> tuple[Block, np.ndarray]:
        """Without the columns that have no cells. The second result says which rows have any."""
        means = self.means[columns]
        completion = Completion(means, self.sentinel)
        if completion.keeps_sparse(block):
            filled, states = completion.in_own_form(block)
        else:
            filled, states = completion(block, np.empty(block.shape, self.dtype))
        empty = np.isnan(means)
        return filled[:, np.flatnonzero(~empty)] if empty.any() else filled, states == USABLE

    def on_rows(self, task: Callable[[Block, np.ndarray | None], T], block: Block, weights: np.ndarray | None) -> T:
        filled, usable = self.fill(block)
        if usable.all():
            return task(filled, weights)
        return task(take_rows(filled, usable), None if weights is None else weights[usable])

    def on_columns(
        self, task: Callable[..., T], centering: Centering, rows: np.ndarray | None, block: Block, own: Any, *out: Any
    ) -> T | None:
        """`own` holds the block's columns in the table, and their places among those with cells."""
        columns, places, _ = own
        kept = ~np.isnan(self.means[columns])
        if not kept.any():
            return None
        filled, _ = self.fill(block if rows is None else take_rows(block, rows), columns)
        centering = take_centering(centering, places[kept])
        if not out or kept.all():
            return task(filled, centering, *out)
        part = np.empty((len(out[0]), kept.sum()), out[0].dtype)
        task(filled, centering, part)
        out[0][:, kept] = part
        return None


def _combine_present(combine: Callable[[T, T], T], first: T | None, second: T | None) -> T | None:
    return second if first is None else first if second is None else combine(first, second)


def held_cells(source: Source, sentinel: float) -> int:
    """The numbers that are held for each row while its gaps are sought, as `Source.reduce` counts them."""
    d = source.shape[1]
    return 1 if source.fill == 1 else d if sentinel == 0 else int(4 * d * source.fill) + 1


def _gram_of_integers(sentinel: float, block: Block, centering: Centering) -> np.ndarray:
    means = centering[0]
    assert isinstance(block, np.ndarray) and means is not None
    matrix = exact_gram(block, True)
    if matrix is None:
        return gram(Completion(means, sentinel)(block)[0], centering)
    correct_gram(block, sentinel, means, matrix)
    return matrix


class FilledSource(Source):
    """Columns with no cells are left out, and rows with none have no weight."""

    def __init__(self, source: Source, census: Census, sentinel: float) -> None:
        self.source, self.census, self.columns = source, census, np.flatnonzero(census.cells)
        means = np.where(census.cells > 0, census.mean_hi, np.nan)
        self.filler = _Filler(means, sentinel, np.float32 if source.single else np.float64)
        self.shape, self.single = (source.shape[0], len(self.columns)), source.single
        self.remote, self.by_columns, self.copies = source.remote, source.by_columns, source.copies
        self.fill = 1.0 if sentinel == 0 else source.fill
        spread = np.square(census.deviation * census.scale) * census.weight
        self.column_moments = census.take(self.columns).accumulator(spread[self.columns])

    @cached_property
    def weights(self) -> np.ndarray | None:  # type: ignore[override]
        """If there are empty rows this costs a pass, which only the routes that go by columns need."""
        weights = self.source.weights
        if not self.census.empty_rows:
            return weights
        sentinel = self.filler.sentinel
        counted = self.source.reduce(
            partial(rows_with_cells, sentinel=sentinel), np.append, 1, held_cells(self.source, sentinel)
        )
        return counted.astype(np.float64) if weights is None else np.where(counted, weights, 0)

    @property
    def weighted(self) -> bool:
        return self.source.weighted

    def counted_rows(self) -> int:
        return self.census.rows

    def read(self, rows: slice, columns: slice) -> Block:
        return self.filler.fill(self.source.read(rows, slice(None)))[0][:, columns]

    def reduce(
        self,
        task: Callable[[Block, np.ndarray | None], T],
        combine: Callable[[T, T], T],
        width: int,
        held: int = 0,
        drop_unweighted: bool = False,
    ) -> T:
        run = partial(self.filler.on_rows, task)
        return self.source.reduce(run, combine, width, max(held, int(self.census.d * self.fill)), drop_unweighted)

    def centered_gram(self) -> np.ndarray | None:
        """Small integers with few gaps take the exact integer product, sentinels and all, and a correction."""
        table, census, sentinel = self.source.table, self.census, self.filler.sentinel
        if not isinstance(table, np.ndarray) or table.dtype.kind not in "iu" or table.itemsize > 2 or census.empty_rows:
            return None
        gaps = census.rows - census.cells
        added, scatter = (gaps * (census.mean_hi - sentinel) ** 2).sum(), (census.cells * census.deviation**2).sum()
        if gaps.mean() > _FEW_GAPS * census.rows or not added <= _SENTINEL_SCATTER * scatter:
            return None
        means = np.where(census.cells > 0, census.mean_hi, sentinel)
        return self.source.reduce_columns(partial(_gram_of_integers, sentinel), operator.iadd, (means, None, None))

    def _by_columns(self, task: Callable[..., Any], centering: Centering, drop_unweighted: bool) -> tuple[Any, Any]:
        """The task for the source's own blocks, and column numbers that reach it in the place of a centering."""
        rows, given = None, self.source.weights
        if drop_unweighted and self.census.empty_rows and self.weights is not None:
            rows = self.weights != 0 if given is None else self.weights[given != 0] != 0
        numbers = np.arange(self.census.d), np.cumsum(self.census.cells > 0) - 1, None
        return partial(self.filler.on_columns, task, centering, rows), numbers

    def reduce_columns(
        self,
        task: Callable[[Block, Centering], T],
        combine: Callable[[T, T], T],
        centering: Centering,
        copy: bool = False,
        drop_unweighted: bool = True,
    ) -> T:
        run, numbers = self._by_columns(task, centering, drop_unweighted)
        merge: Any = partial(_combine_present, combine)
        return self.source.reduce_columns(run, merge, numbers, True, drop_unweighted)

    def map_columns(
        self, task: Callable[[Block, Centering, np.ndarray], Any], out: np.ndarray, centering: Centering, copy: bool
    ) -> None:
        run, numbers = self._by_columns(task, centering, True)
        whole = out if self.shape[1] == self.census.d else np.empty((len(out), self.census.d), out.dtype)
        self.source.map_columns(run, whole, numbers, True)
        if whole is not out:
            out[...] = whole[:, self.columns]
