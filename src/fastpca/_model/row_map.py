"""A map of rows that is more than one product: after clipping, or through the scores and back."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.clipping import Bounds
from fastpca._linalg.products.native import Affine
from fastpca._runtime.native import as_array
from fastpca._sources import Source, as_source


class RowMap(NamedTuple):
    """Clip if there are `bounds`, then apply each step. Its results between the steps are held a block at a time."""

    bounds: Bounds | None
    steps: tuple[Affine, ...]

    def _fill(self, block: blocks.Block, out: np.ndarray) -> None:
        if self.bounds is not None:
            block = self.bounds.clip(block)
        for step in self.steps[:-1]:
            block = blocks.apply(step, block, None)
        blocks.apply(self.steps[-1], block, out)

    def apply(self, rows: Any, out: Any = None, progress: bool = False) -> Any:
        """`rows` is a source, or an array of any shape."""
        if not isinstance(rows, Source):
            rows = as_array(rows, self.steps[0].name)
            if rows.ndim == 1:
                result = self.apply(rows[None], None if out is None else out[None])
                return result[0] if out is None else out
            rows = as_source(rows)
        rows.progress = progress
        self.steps[0].check_width(rows.shape[1])
        held = self.steps[0].outputs + (0 if self.bounds is None else int(rows.shape[1] * rows.fill))
        return rows.map_rows(partial(RowMap._fill, self), (self.steps[-1].outputs,), out, held)
