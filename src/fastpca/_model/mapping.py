"""Applying a projection or reconstruction to rows of any kind."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.products.native import Affine, check_out
from fastpca._sources import Source, as_source
from fastpca._sources.targets import is_on_disk


def apply_map(affine: Affine, rows: np.ndarray | Source, out: Any, progress: bool = False) -> Any:
    """Project or reconstruct an array of any shape, or a source."""
    if isinstance(rows, np.ndarray):
        if rows.ndim != 2 or not (progress or is_on_disk(out)):
            return affine.apply(rows, out)
        rows = as_source(rows)
    rows.progress = progress
    if out is None and (result := rows.at_once(affine.apply)) is not None:
        return result
    affine.check_width(rows.shape[1])
    if isinstance(out, np.ndarray):
        check_out(out, out.shape, (affine.components, *(affine.centering or ())))
    return rows.map_rows(partial(blocks.apply, affine), (affine.outputs,), out)
