"""The rows of another source as a fitted model can score them: gaps are completed, and bad rows may answer NaN."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.gaps.census import raise_unusable
from fastpca._linalg.gaps.completion import Completion
from fastpca._linalg.gaps.native import INFINITE, USABLE
from fastpca._linalg.products.native import check_out
from fastpca._runtime.errors import BadValueError
from fastpca._sources.base import Source

Task = Callable[[Block, np.ndarray], Any]  # writes a result for each row of a block

_CELLS_AT_ONCE = 1 << 19  # of the rows that are completed at a time


def in_parts(task: Task, block: Block, out: np.ndarray) -> None:
    """Run a task that copies its rows on a few at a time."""
    step = max(_CELLS_AT_ONCE // block.shape[1], 16)
    for start in range(0, block.shape[0], step):
        try:
            task(block[start : start + step], out[start : start + step])
        except BadValueError as error:
            error.locate(start)
            raise


def map_into(source: Source, task: Task, shape: tuple[int, ...], out: Any, held: int = 0) -> Any:
    """`map_rows`, for a source that may be a single row, whose `out` has no axis of rows."""
    if out is None or source.leading is None or source.leading.shape:
        return source.map_rows(task, shape, out, held)
    check_out(out, shape, source.memory())
    out[...] = source.map_rows(task, shape, None, held)
    return out


class Guard(NamedTuple):
    """Stands between the rows and a task. Without a `completion`, a gap is a bad value like infinity."""

    completion: Completion | None
    raises: bool  # on a bad value
    tries_first: bool  # the task itself refuses any block that needs the guard
    empty_inputs: np.ndarray | None = None  # columns that are read as 0
    empty_outputs: np.ndarray | None = None  # columns of the result that are NaN

    def usable_rows(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """A completed copy, and which of its rows have a result."""
        if self.completion is None:
            rows, _ = Completion(np.full(block.shape[1], np.nan), np.nan)(block)
            return rows, np.isfinite(rows).all(axis=1)
        rows, states = self.completion(block)
        if self.raises and (states == INFINITE).any():
            raise_unusable(block, None)
        if self.empty_inputs is not None:
            rows[:, self.empty_inputs] = 0
        return rows, states == USABLE

    def _run_on_copy(self, task: Task, block: Block, out: np.ndarray) -> None:
        rows, usable = self.usable_rows(block)
        unusable = np.flatnonzero(~usable)
        if len(unusable) < len(rows):
            rows[unusable] = rows[usable.argmax()]
            task(rows, out)
        out[unusable] = np.nan

    def _run(self, task: Task, block: Block, out: np.ndarray) -> Any:
        if self.completion is None and self.raises:
            return task(block, out)
        if self.tries_first:
            with suppress(BadValueError):
                return task(block, out)
        if self.completion is not None and self.empty_inputs is None and self.completion.keeps_sparse(block):
            rows, states = self.completion.in_own_form(block)
            if (states == USABLE).all():
                return task(rows, out)
        return in_parts(partial(self._run_on_copy, task), block, out)

    def run(self, task: Task, block: Block, out: np.ndarray) -> None:
        self._run(task, block, out)
        if self.empty_outputs is not None:
            out[:, self.empty_outputs] = np.nan


def _on_usable_rows(guard: Guard, task: Callable[[Block, None], Any], block: Block, _: None) -> tuple[Any, int]:
    rows, usable = guard.usable_rows(block)
    return task(rows if usable.all() else rows[usable], None), int(usable.sum())


def _combine_counted(combine: Callable[[Any, Any], Any], first: Any, second: Any) -> tuple[Any, int]:
    return combine(first[0], second[0]), first[1] + second[1]


class GuardedSource(Source):
    """The other source, which has no weights, runs every pass. Sums leave out the rows that have no result."""

    def __init__(self, source: Source, guard: Guard) -> None:
        self.source, self.guard = source, guard
        self.single, self.names, self.fill, self.remote = source.single, source.names, source.fill, source.remote
        self.shape, self._counted = source.shape, source.shape[0]

    def counted_rows(self) -> int:
        """As of the last `reduce`."""
        return self._counted

    def reduce(self, task: Any, combine: Any, width: int, held: int = 0, drop_unweighted: bool = False) -> Any:
        task, combine = partial(_on_usable_rows, self.guard, task), partial(_combine_counted, combine)
        total, self._counted = self.source.reduce(task, combine, width, max(held, self.shape[1]))
        return total

    def map_rows(self, task: Any, shape: tuple[int, ...], out: Any = None, held: int = 0) -> Any:
        self.source.progress = self.progress
        return map_into(self.source, partial(self.guard.run, task), shape, out, held)
