"""The rows of another source, with each column limited to an interval as they are read."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.clipping import Bounds
from fastpca._linalg.sparse.rows import Centering
from fastpca._sources.base import ALL, Source
from fastpca._sources.sparse import SparseSource

T = TypeVar("T")

_COPIED_ENTRIES = 6 << 20  # A sparse matrix up to this size is clipped once, and a larger one in every pass.


def _on_rows(task: Callable[..., T], bounds: Bounds, block: Block, argument: Any) -> T:
    return task(bounds.clip(block), argument)


def _on_columns(task: Callable[..., T], single: bool, block: Block, centering: Any, *arguments: Any) -> T:
    mean_hi, mean_lo, riding = centering
    scale, limits = riding[:, 0].copy(), riding[:, 1:].T
    return task(Bounds(limits, single).clip(block), (mean_hi, mean_lo, scale), *arguments)


class ClippedSource(Source):
    """The other source runs every pass, so the rows of a Dask array are clipped where they are."""

    def __init__(self, source: Source, bounds: Bounds) -> None:
        self.source, self.bounds = source, bounds
        self.single, self.names, self.fill = source.single, source.names, source.fill
        self.remote, self.by_columns = source.remote, source.by_columns

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.source.shape

    @property
    def weights(self) -> np.ndarray | None:
        return self.source.weights

    @weights.setter
    def weights(self, weights: np.ndarray | None) -> None:
        self.source.weights = weights

    @property
    def weighted(self) -> bool:
        return self.source.weighted

    def counted_rows(self) -> int:
        return self.source.counted_rows()

    def read(self, rows: slice, columns: slice) -> Block:
        return self.bounds.of_columns(columns).clip(self.source.read(rows, columns))

    def _held(self, held: int) -> int:
        return max(held, int(self.shape[1] * self.fill), 1)

    def reduce(self, task: Any, combine: Any, width: int, held: int = 0, drop_unweighted: bool = False) -> Any:
        task = partial(_on_rows, task, self.bounds)
        return self.source.reduce(task, combine, width, self._held(held), drop_unweighted)

    def map_rows(self, task: Any, shape: tuple[int, ...], out: Any = None, held: int = 0) -> Any:
        return self.source.map_rows(partial(_on_rows, task, self.bounds), shape, out, self._held(held))

    def _with_bounds(self, task: Any, centering: Centering) -> tuple[Any, Centering]:
        """A task is told its columns only by its part of the centering, so the bounds ride along with the scale."""
        mean_hi, mean_lo, scale = centering
        riding = np.column_stack([np.ones(self.shape[1]) if scale is None else scale, *self.bounds.limits])
        return partial(_on_columns, task, self.bounds.single), (mean_hi, mean_lo, riding)

    def reduce_columns(
        self, task: Any, combine: Any, centering: Centering, copy: bool = False, drop_unweighted: bool = True
    ) -> Any:
        task, centering = self._with_bounds(task, centering)
        return self.source.reduce_columns(task, combine, centering, copy or self.fill == 1, drop_unweighted)

    def map_columns(self, task: Any, out: np.ndarray, centering: Centering, copy: bool) -> None:
        task, centering = self._with_bounds(task, centering)
        self.source.map_columns(task, out, centering, copy or self.fill == 1)


def clipped(source: Source, bounds: Bounds) -> Source:
    if not isinstance(source, SparseSource) or source.rows.count > _COPIED_ENTRIES:
        return ClippedSource(source, bounds)
    copy = SparseSource(bounds.clip_sparse(source.read(slice(0, source.shape[0]), ALL)))  # type: ignore[arg-type]
    copy.single, copy.weights, copy.names, copy.progress = source.single, source.weights, source.names, source.progress
    return copy
