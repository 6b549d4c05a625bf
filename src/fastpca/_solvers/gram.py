"""The Gram route, for fewer rows than columns: the eigenpairs (w, u) of C @ C.T give axes u @ C / sqrt(w).

If small variances are unresolved, the rows are rotated by the eigenvectors and their Gram matrix is formed again.
It is then graded, and its entries are accurate to their own scales. A rotation disturbs each column only in
proportion to itself, so repeating this also serves columns in mixed units. The rotated rows are never kept: each
pass applies the chain of rotations to one block of columns at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import sqrt

import numpy as np

from fastpca._core import blocks
from fastpca._core.eigen import eigenpairs, jacobi_eigenpairs
from fastpca._core.scatter import finish_gram, single_product_error
from fastpca._core.sparse import take_centering
from fastpca._core.spectrum import settle
from fastpca._core.tally import Scaling
from fastpca._core.widths import Widths
from fastpca._solvers import mixing, orthonormal, svd
from fastpca._solvers.counting import conclude, kept_count, most_components, must_be_resolved
from fastpca._solvers.problem import EPS, Settings, Solution, scores_noise
from fastpca._sources import Source

_MOST_ROTATIONS = 50  # each resolves another 13 of the 600 decades that variances can span
_ALIKE_ROWS = 4  # an outlier makes the other centred rows alike, and their errors then add up
_SKEWED_RANGE = 300  # axes are about eps times the range of their variances from orthogonal
_SINGLE_RANGE = 1e12  # of spreads and means that float32 products can take
_SINGLE_PRODUCTS = 4_000_000  # fewer gain too little from float32 to risk doing them twice


def multiplies_in_float32(source: Source) -> bool:
    n, d = source.shape
    return source.single and source.fill == 1 and n * n * d > _SINGLE_PRODUCTS


class _Rows:
    """The centred rows, each times sqrt(weight / divisor), then rotated."""

    def __init__(self, source: Source, scaling: Scaling) -> None:
        self.source, self.scaling = source, scaling
        self.centering = scaling.centering
        if source.weights is None:
            self.roots = np.empty(source.shape[0])
            self.roots.fill(sqrt(1 / scaling.divisor))
        else:
            self.roots = np.sqrt(source.weights[source.weights != 0].astype(np.float64) / scaling.divisor)
        n = len(self.roots)
        self.chain: list[np.ndarray] = []
        self.widths = Widths(scaling, scores_noise(n))
        # A variance below this is zero along any axis.
        self.zero = max(self.widths.least_floor, mixing.rounding(scaling, n))
        self.single = (
            multiplies_in_float32(source)
            and self.widths.least_factor > 1 / _SINGLE_RANGE
            and self.widths.most_factor < _SINGLE_RANGE
        )

    def product_error(self) -> float:
        if self.single:
            return single_product_error(self.source.shape[1])
        return _ALIKE_ROWS * self.scaling.tally.product_error

    def column_blocks(self) -> Iterator[tuple[slice, blocks.Block, blocks.Centering]]:
        for columns, block in self.source.column_blocks(copy=bool(self.chain)):
            whole = columns.stop - columns.start == self.source.shape[1]
            centering = self.centering if whole else take_centering(self.centering, columns)
            for rotation in self.chain:
                block, centering = blocks.combine_rows(block, centering, rotation), (None, None, None)
            yield columns, block, centering

    def weighted(self, mix: np.ndarray) -> np.ndarray:
        """A mix of these rows, as one of the rows that `column_blocks` gives."""
        return mix if self.chain else mix * self.roots

    def gram(self) -> np.ndarray:
        parts = (blocks.gram(block, centering, self.single) for _, block, centering in self.column_blocks())
        matrix = next(parts)
        for part in parts:
            matrix += part
        return finish_gram(matrix, None if self.chain else self.roots)

    def combine(self, mix: np.ndarray, out: np.ndarray) -> None:
        mix, step = self.weighted(mix), max((1 << 20) // max(len(mix), 1), 256)
        for columns, block, centering in self.column_blocks():
            if self.single or out.dtype == np.float64:
                blocks.combine_rows(block, centering, mix, out[:, columns])
            elif block.shape[1] <= step:
                out[:, columns] = blocks.combine_rows(block, centering, mix)
            else:
                for start in range(0, block.shape[1], step):
                    part = slice(start, start + step)
                    out[:, columns][:, part] = blocks.combine_rows(block[:, part], take_centering(centering, part), mix)


def _solve_rows(rows: _Rows, settings: Settings, most: int, possible: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Eigenpairs of the Gram matrix, just `most` or all `possible` ones, and how many of them are resolved."""
    scaling = rows.scaling
    count = min(most, possible) if type(settings.n_components) is int else possible
    matrix = rows.gram()
    for _ in range(_MOST_ROTATIONS):
        if rows.chain:
            values, mixes, error = *jacobi_eigenpairs(matrix), 0.0
        else:
            # Absolute accuracy: the error is judged below, and centring always leaves a zero that has no other.
            values, mixes, error = eigenpairs(matrix, count if count < possible else len(matrix), 1.0)
        product_error = rows.product_error()
        needed = min(must_be_resolved(settings, values, scaling, most, product_error), possible)
        if count == possible and values[needed - 1] <= rows.widths.most_noise:
            needed = possible  # a kept variance may be noise, and a later one take its place
        if needed <= count and rows.widths.resolve(matrix, values, mixes, needed, product_error, error, rows.zero):
            return values[:count], mixes[:count], needed
        if needed > count or (count < possible and not rows.single):
            count = possible
            continue
        if not rows.single:
            rows.chain.append(rows.weighted(mixes))
        rows.single = False
        matrix = rows.gram()
    raise np.linalg.LinAlgError("the Gram route could not resolve the smallest variances")


def solve(source: Source, settings: Settings, scaling: Scaling) -> Solution:
    rows = _Rows(source, scaling)
    n, d = len(rows.roots), source.shape[1]
    most = most_components(settings, max(n, scaling.tally.weight), d)
    possible = min(n - settings.center, d - scaling.constant_count)
    found, mixes, resolved = np.zeros(0), np.zeros((0, n)), 0
    if possible:
        found, mixes, resolved = _solve_rows(rows, settings, most, possible)
    if rows.chain and mixing.may_be_hidden(found[: most + 1][-1], scaling, n):
        return svd.solve(source, settings, scaling)

    # Axes are needed to tell variances from noise, but only the kept ones unless some of the rest might be noise.
    values = np.zeros(max(most, len(found)))
    nonzero = int(np.count_nonzero(found > rows.zero))
    values[:nonzero] = found[:nonzero]
    noise = scores_noise(n)
    clear = not resolved or found[resolved - 1] > rows.widths.most_noise
    count = kept_count(settings, values, scaling, most) if clear else len(values)
    axes = np.empty((count, d), np.float32 if source.single else np.float64)
    rank = min(nonzero, count)
    rows.combine(mixes[:rank] / np.sqrt(values[:rank, None]), axes[:rank])
    rank = settle(scaling, values[:rank], axes[:rank], noise, 0)
    skewed = min(_SKEWED_RANGE, 10 * d) * (1 if rows.single else scaling.eps / EPS)  # the promise is 50 * d * eps
    if rank and (values[0] / values[rank - 1] > skewed or n > 10 * d):
        orthonormal.polish(axes[:rank])
    if rank < count:
        orthonormal.complete(axes[:most], min(rank, most))
        settle(scaling, values[rank : min(count, most)], axes[rank:most], noise, 0)
    return conclude(settings, scaling, values, axes, most, "gram", possible)
