"""Applying a projection or reconstruction to rows of any kind."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.products.native import Affine, check_out
from fastpca._model.row_map import RowMap
from fastpca._sources import Source, as_table_or_source, source_of
from fastpca._sources.dense import ArraySource
from fastpca._sources.leading import LeadingAxes
from fastpca._sources.names import Names
from fastpca._sources.sliced import SlicedSource
from fastpca._sources.targets import array_for, needs_blocks


def rows_as_source(X: Any, names: Names | None, name: str = "X", gaps: bool = False) -> Source:
    """A table, an array `(..., d)` or a single row."""
    table = as_table_or_source(X, None, names, name, gaps)
    if isinstance(table, Source):
        return table
    if table.ndim != 1:
        return source_of(X, table)
    source = source_of(X, table[None])
    source.leading = LeadingAxes((), ())
    return source


def apply_map(affine: Affine | RowMap, rows: np.ndarray | Source, out: Any, progress: bool = False) -> Any:
    """Project or reconstruct an array of any shape, or a source."""
    if out is not None and (array := array_for(out)) is not out:
        apply_map(affine, rows, array, progress)
        return out
    if isinstance(affine, RowMap):
        return affine.apply(rows, out, progress)
    if isinstance(rows, np.ndarray):
        in_blocks = rows.ndim > 1 and out is not None and needs_blocks(out)
        if not (in_blocks or (progress and rows.ndim == 2)):
            return affine.apply(rows, out)
        rows = ArraySource(rows) if rows.ndim == 2 else SlicedSource(rows, rows.dtype)
    rows.progress = progress
    if out is None and (result := rows.at_once(affine.apply)) is not None:
        return result
    affine.check_width(rows.shape[1])
    if isinstance(out, np.ndarray) and not needs_blocks(out):
        check_out(out, out.shape, (affine.components, *(affine.centering or ())))
    return rows.map_rows(partial(blocks.apply, affine), (affine.outputs,), out)
