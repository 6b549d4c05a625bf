"""A map of rows that is more than one product: after clipping, in float64, or through the scores and back."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.clipping import Bounds
from fastpca._linalg.products.native import Affine, centered_copy
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._runtime.native import as_array, is_single
from fastpca._sources import Source, as_source
from fastpca._sources.base import ONE_BLOCK


class RowMap(NamedTuple):
    """Clip if there are `bounds`, then apply each step. Its results between the steps are held a block at a time."""

    bounds: Bounds | None
    steps: tuple[Affine, ...]
    widen: bool = False  # float32 rows are multiplied in float64, and only the results are rounded

    @property
    def _width(self) -> int:
        return max(self.steps[0].inputs, self.steps[-1].outputs)

    def _on_block(self, block: blocks.Block, out: np.ndarray | None) -> np.ndarray:
        if self.bounds is not None:
            block = self.bounds.clip(block)
        if self.widen and block.shape[0] and not isinstance(block, SparseRows):  # sparse products are in float64
            block = centered_copy(block, None)
        for step in self.steps[:-1]:
            block = blocks.apply(step, block, None)
        return blocks.apply(self.steps[-1], block, out)

    def apply(self, rows: Any, out: Any = None, progress: bool = False) -> Any:
        """`rows` is a source, or an array of any shape."""
        if not isinstance(rows, Source):
            rows = as_array(rows, self.steps[0].name)
            if rows.ndim == 1:
                result = self.apply(rows[None], None if out is None else out[None])
                return result[0] if out is None else out
            if rows.ndim == 2 and out is None and not progress and len(rows) * self._width <= ONE_BLOCK:
                self.steps[0].check_width(rows.shape[1])
                return self._on_block(rows, None).astype(np.float32 if is_single(rows) else np.float64, copy=False)
            rows = as_source(rows)
        rows.progress = progress
        self.steps[0].check_width(rows.shape[1])
        held = self.steps[0].outputs + (int(rows.shape[1] * rows.fill) if self.bounds or self.widen else 0)
        return rows.map_rows(partial(RowMap._on_block, self), (self.steps[-1].outputs,), out, held)
