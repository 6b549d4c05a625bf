"""A table with gaps, and the passes over it that the routes share."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.gaps.census import Census
from fastpca._linalg.gaps.pairs import PairSums, sum_pairs
from fastpca._runtime.checks import check_matrices_fit
from fastpca._sources import Source
from fastpca._sources.filled import FilledSource, held_cells

T = TypeVar("T")

_PAIR_MATRICES = 16  # four sums for each of two threads, and what is made of them


class GappedTable:
    """Making one takes a pass, for the census, which also refuses infinity and bad weights, unless one is given."""

    def __init__(self, source: Source, sentinel: float, census: Census | None = None) -> None:
        self.source, self.sentinel = source, sentinel
        self.census = census or source.reduce(
            partial(Census.of_block, sentinel=sentinel), Census.merge, 1, held_cells(source, sentinel)
        )

    @property
    def seen_columns(self) -> np.ndarray:
        """Those that have cells."""
        if not self.census.rows:
            raise ValueError("X has no cells to fit: it has no rows with weight, or every cell of those is a gap")
        return np.flatnonzero(self.census.cells)

    def reduce(
        self, task: Callable[[Block, np.ndarray | None], T], combine: Callable[[T, T], T], width: int, held: int = 1
    ) -> T:
        """As `Source.reduce`, for tasks that make a sparse block dense."""
        source = self.source
        return source.reduce(task, combine, width, held if source.fill == 1 else max(held, source.shape[1]))

    def pair_sums(self) -> tuple[PairSums, np.ndarray]:
        d = self.census.d
        check_matrices_fit(d, _PAIR_MATRICES, "matrix of pairwise sums")
        task = partial(sum_pairs, sentinel=self.sentinel, census=self.census)
        return PairSums.of(self.census, self.reduce(task, operator.iadd, d))

    def filled(self) -> FilledSource:
        return FilledSource(self.source, self.census, self.sentinel)

    def column_name(self, column: int) -> str:
        names: Any = self.source.names
        return repr(int(column) if names is None else names[column])
