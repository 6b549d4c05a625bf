"""The first pass over a float32 table, in the cheapest products that should be accurate enough."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._accuracy.precision import Needs, choose_precision, is_worth_sampling, sample_step
from fastpca._linalg import blocks
from fastpca._linalg.moments.native import Accumulator, ProductErrors, cheap_gram
from fastpca._linalg.moments.precision import FLOAT32, Precision
from fastpca._linalg.sparse.rows import Centering, SparseRows

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings
    from fastpca._sources import Source


class CheapProducts:
    """A task for the blocks of one pass. It chooses the precision from the first, and numbers the terms of each.

    `terms` is how many the pass will sum. Each chunk of a Dask array gets a copy of the task, and cannot count on the
    errors of the others to average out its own, so there it is None.
    """

    def __init__(self, needs: Needs, terms: int | None, precision: Precision | None = None) -> None:
        self.needs, self.terms, self.precision = needs, terms, precision

    def _numbered(self, count: int) -> Precision:
        precision = self.precision or FLOAT32
        if count != self.terms:  # Otherwise no block follows.
            self.precision = precision._replace(first_term=precision.first_term + count)
        return precision

    def moments(self, block: blocks.Block, weights: np.ndarray | None) -> Accumulator:
        n, d = block.shape
        rows = self.terms or n
        if self.precision is None and not isinstance(block, SparseRows):
            if n and is_worth_sampling(rows, d, weights is not None, self.needs):
                some = slice(None, None, sample_step(n, rows))
                self.precision = choose_precision(
                    block[some], None if weights is None else weights[some], rows, self.needs
                )
        return blocks.accumulate(block, weights, False, self._numbered(n))

    def gram(self, block: Any, centering: Centering) -> tuple[np.ndarray, ProductErrors | None]:
        n, d = block.shape
        columns = self.terms or d
        if self.precision is None and is_worth_sampling(columns, n, False, self.needs):
            some = slice(None, None, sample_step(d, columns))
            hi, lo, scale = (None if vector is None else vector[some].copy() for vector in centering)
            sample = blocks.centered(block[:, some], (hi, lo, scale)).T
            self.precision = choose_precision(sample, None, columns, self.needs)
        return cheap_gram(block, centering, self._numbered(d))


def needs_of(settings: Settings) -> Needs:
    rule, plain = settings.n_components, isinstance(settings.standardize, bool) and settings.feature_weight is None
    return Needs(rule if isinstance(rule, int | float) else 1.0, settings.standardize is not False, not plain)


def cheap_products(source: Source, needs: Needs, axis: int = 0) -> CheapProducts | None:
    """For a pass that sums along this axis; None unless the source is float32."""
    return CheapProducts(needs, None if source.remote else source.shape[axis]) if source.single else None
