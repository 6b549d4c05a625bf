"""The interface between data and solvers: a table that is read in blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from math import prod
from typing import Any, TypeVar

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.sparse.rows import Centering, take_centering
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.native import Columns, as_array
from fastpca._sources.leading import LeadingAxes
from fastpca._sources.names import Names
from fastpca._sources.targets import writable

T = TypeVar("T")

COPIED_ELEMENTS = 1 << 20  # in a block that is, or leads to, a copy
ALL = slice(None)
ONE_BLOCK = 1 << 16  # elements; a table this small skips the bookkeeping of blocks
_BLOCK_PRODUCTS = 1 << 34  # multiply-adds in a block that is only a view: well under a second


def row_weights(sample_weight: Any, n: int) -> np.ndarray:
    """Checks the shape. The kernels check the values as they read them."""
    weights = widen_bfloat16(as_array(sample_weight, "sample_weight"))
    if weights.ndim == 0:
        return np.broadcast_to(weights, n)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have one entry for each of the {n} rows, but has shape {weights.shape}")
    return weights


def take_rows(block: Block, rows: np.ndarray) -> Block:
    return block[rows] if isinstance(block, np.ndarray | Columns) else block[np.flatnonzero(rows)]


class Source:
    """Rows, with optional weights and column names. A subclass sets `shape` and `single` and defines `read`."""

    shape: tuple[int, int]
    single: bool  # results are float32
    table: np.ndarray | Columns | None = None  # all the rows, if they are in memory as they are read
    weights: np.ndarray | None = None
    names: Names | None = None
    leading: LeadingAxes | None = None  # of an array `(..., d)`, which are read as one
    gaps = False  # masked cells are read as NaN, where they would be an error
    fill = 1.0  # the fraction of entries that is stored
    copies = True  # `read` allocates its result
    remote = False  # blocks are far away, so only sums of them should travel
    by_columns = False  # it is stored in chunks of columns, which are quicker to read than rows
    progress = False
    column_moments: Any = None  # a diagonal `Accumulator` of the rows, if that is known without reading them

    def read(self, rows: slice, columns: slice) -> Block:
        raise NotImplementedError

    def memory(self) -> tuple[Any, ...]:
        """The arrays that `read` looks into, which an `out` must not overlap."""
        return ()

    def centered_gram(self) -> np.ndarray | None:
        """The upper triangle of the unweighted, centred rows' Gram matrix, if the source has a quicker way to it."""
        return None

    def set_weights(self, sample_weight: Any) -> None:
        if self.leading is not None:
            sample_weight = self.leading.flatten(as_array(sample_weight, "sample_weight"))
        self.weights = row_weights(sample_weight, self.shape[0])

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    def counted_rows(self) -> int:
        """The rows whose weight is not zero."""
        return self.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))

    def is_one_block(self, width: int) -> bool:
        """Whether the table, and a result of this width, are too small to be worth planning blocks for."""
        return self.shape[0] * max(self.shape[1] * self.fill, width) <= ONE_BLOCK

    def block_rows(self, width: int, held: int) -> int:
        """Rows in a block, for a task that does `width` products with each entry and keeps `held` numbers a row."""
        stored = max(int(self.shape[1] * self.fill), 1)
        if self.fill < 1:
            # A sparse product costs about as much as 16 dense ones, and a scatter has only the stored entries' pairs.
            width = 16 * min(width, max(stored, 16))
        rows = max(_BLOCK_PRODUCTS // (stored * (width + 16)), min(256 * width, (1 << 28) // stored))
        held = max(held, stored if self.copies else 0)
        return max(min(rows, max(COPIED_ELEMENTS // held, min(width, 1024))) if held else rows, 1)

    def slices(self, axis: int, step: int) -> Iterator[slice]:
        """All the rows or columns, at most `step` at a time. There is always at least one slice."""
        size = self.shape[axis]
        return (slice(start, min(start + step, size)) for start in range(0, max(size, 1), step))

    def row_ranges(self, step: int) -> Iterator[slice]:
        n, ranges = self.shape[0], self.slices(0, step)
        if not self.progress:
            yield from ranges
            return
        from fastpca._runtime.extras import import_extra

        with import_extra("tqdm.auto", "progress").tqdm(total=n, unit="row", unit_scale=True) as bar:
            for rows in ranges:
                yield rows
                bar.update(rows.stop - rows.start)

    def _locate(self, error: BadValueError, first_row: int) -> None:
        if error.args[0] in ("X", "Z", "sample_weight"):
            error.locate(first_row, self.names)
            if self.leading is not None:
                self.leading.locate(error)

    def on_rows(self, rows: slice, task: Callable[[Block, Any], T], argument: Any) -> T:
        """Run a task on one block, and place any bad value it reports in the whole table."""
        try:
            return task(self.read(rows, ALL), argument)
        except BadValueError as error:
            self._locate(error, rows.start)
            raise

    def at_once(self, task: Callable[..., T], *arguments: Any) -> T | None:
        """`task(table, *arguments)` if these rows can be treated as a plain array, and otherwise None."""
        if self.table is None or self.weights is not None or self.progress:
            return None
        try:
            return task(self.table, *arguments)
        except BadValueError as error:
            self._locate(error, 0)
            raise

    def reduce(
        self,
        task: Callable[[Block, np.ndarray | None], T],
        combine: Callable[[T, T], T],
        width: int,
        held: int = 0,
        drop_unweighted: bool = False,
    ) -> T:
        """`task(block, weights)` over all rows, combined in order. `combine` may change its first argument.

        `width` and `held` are as for `block_rows`. With `drop_unweighted`, tasks never see rows of weight zero,
        which may hold NaN.
        """
        n, d = self.shape
        drop = drop_unweighted and self.counted_rows() < n
        if self.is_one_block(0) and not (drop or self.progress):
            return self.on_rows(slice(0, n), task, self.weights)

        def run(block: Block, rows: slice) -> T:
            weights = None if self.weights is None else self.weights[rows]
            if drop and weights is not None and not weights.all():
                block, weights = take_rows(block, weights != 0), weights[weights != 0]
            return task(block, weights)

        ranges = self.row_ranges(self.block_rows(width, max(held, int(d * self.fill)) if drop else held))
        first = next(ranges)
        total = self.on_rows(first, run, first)
        for rows in ranges:
            total = combine(total, self.on_rows(rows, run, rows))
        return total

    def map_rows(
        self, task: Callable[[Block, np.ndarray], Any], shape: tuple[int, ...], out: Any = None, held: int = 0
    ) -> Any:
        """Fill `out`, of one result of this `shape` for each row, by `task(block, its part of out)`."""
        n, width, given = self.shape[0], prod(shape), out is not None
        if not given and not self.progress and self.is_one_block(width):
            out = np.empty((n, *shape), np.float32 if self.single else np.float64)
            self.on_rows(slice(0, n), task, out)
        else:
            leading = self.leading.shape if given and self.leading is not None else (n,)
            out, write, direct = writable(out, leading, shape, self.single, self.memory)
            for rows in self.row_ranges(self.block_rows(width, held if direct else width + held)):
                self.on_rows(rows, lambda block, rows: write(rows, lambda part: task(block, part)), rows)
        return out if given or self.leading is None else self.leading.restore(out)

    def _on_columns(self, task: Callable[[slice, Block], T], copy: bool, drop_unweighted: bool) -> Iterator[T]:
        n = self.shape[0]
        counted = self.weights != 0 if drop_unweighted and self.weights is not None and not self.weights.all() else None
        if copy or self.copies or counted is not None or (self.table is None and self.fill == 1):
            step = max(COPIED_ELEMENTS // n, min(n, 1024))
        else:
            step = max(_BLOCK_PRODUCTS // int(n * (n + 16) * self.fill**2 + 1), 16 * n)
        for columns in self.slices(1, step):
            try:
                block = self.read(slice(0, n), columns)
                yield task(columns, block if counted is None else take_rows(block, counted))
            except BadValueError as error:
                error.locate(0, range(columns.start, self.shape[1]))  # A whole chunk may reach past these columns.
                self._locate(error, 0)
                raise

    def reduce_columns(
        self,
        task: Callable[[Block, Centering], T],
        combine: Callable[[T, T], T],
        centering: Centering,
        copy: bool = False,
        drop_unweighted: bool = True,
    ) -> T:
        """`task(some columns, their part of centering)` over all columns, combined in order.

        With `copy`, a block is small enough for the task to copy it.
        """

        def run(columns: slice, block: Block) -> T:
            return task(block, take_centering(centering, columns))

        return reduce(combine, self._on_columns(run, copy, drop_unweighted))

    def map_columns(
        self, task: Callable[[Block, Centering, np.ndarray], Any], out: np.ndarray, centering: Centering, copy: bool
    ) -> None:
        """Fill `out` by `task(some columns of the counted rows, their part of centering, their part of out)`."""

        def run(columns: slice, block: Block) -> None:
            task(block, take_centering(centering, columns), out[:, columns])

        for _ in self._on_columns(run, copy, True):
            pass
