"""Rows of a sparse matrix, centred implicitly.

Subtracting the mean's share from raw sums cancels little in a column that is at least half zeros. The fuller
columns, which may sit around a large mean, are copied out and centred by the dense kernels; that at most doubles
their storage. Products of float32 entries need no such care: taken in float64, they cancel far less than the entries
were rounded.
"""

from __future__ import annotations

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from fastpca._linalg.moments.native import dense_gram
from fastpca._linalg.products.native import Affine, centered_copy, multiply
from fastpca._linalg.sparse.native import Compressed, to_dense, transpose_compressed
from fastpca._runtime.errors import BadValueError, check_weights, describe

Centering = tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]
FullColumns = tuple[np.ndarray, np.ndarray] | tuple[()]  # their numbers and their values, if there are any

DENSE_FILL = 0.2  # above this share of entries, the dense kernel on a block of rows is faster
DENSE_BLOCK = 1 << 20  # elements
_HEAVY_SHARE = 0.9


def take_centering(centering: Centering, columns: np.ndarray | slice) -> Centering:
    mean_hi, mean_lo, scale = (None if part is None else part[columns] for part in centering)
    return mean_hi, mean_lo, scale


class SparseRows(Compressed):
    heavy: np.ndarray | None = None  # marks the columns that are full by weight, if not by count
    _full: FullColumns | None = None  # None until they are sought

    def __getitem__(self, index: Any) -> SparseRows:
        if isinstance(index, slice):
            start, stop, _ = index.indices(self.shape[0])
            offsets = self.offsets[start : stop + 1]
            entries = slice(offsets[0], offsets[-1])
            part = SparseRows(offsets - offsets[0], self.indices[entries], self.values[entries], self.shape[1])
        else:
            from scipy.sparse import csr_array

            matrix = csr_array((self.values, self.indices, self.offsets), shape=self.shape)[index]
            part = SparseRows(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])
        if self.heavy is not None:
            part.heavy = self.heavy[index[1]] if isinstance(index, tuple) else self.heavy
        return part

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.dense(), dtype)

    def dense(self, columns: np.ndarray | None = None) -> np.ndarray:
        return to_dense(self.offsets, self.indices, self.values, self.shape[1], columns)

    def scaled(self, factors: np.ndarray) -> SparseRows:
        """With each entry times its factor."""
        return SparseRows(self.offsets, self.indices, self.values * factors, self.shape[1])

    def transposed(self) -> SparseRows:
        return SparseRows(*transpose_compressed(self.offsets, self.indices, self.values, self.shape[1]), self.shape[0])

    def mark_heavy_columns(self, weights: np.ndarray) -> None:
        check_weights(weights)
        shares = np.divide(weights, weights.max(initial=0) or 1, dtype=np.float64)
        self.heavy = self.column_sums(shares)[:, 0] > _HEAVY_SHARE * shares.sum()

    def check_finite(self, name: str, weights: np.ndarray | None = None) -> None:
        places = np.flatnonzero(~np.isfinite(self.values))
        rows = np.searchsorted(self.offsets, places, side="right") - 1
        counted = np.flatnonzero(np.ones(len(rows)) if weights is None else weights[rows])
        if len(counted):
            place, row = places[counted[0]], int(rows[counted[0]])
            raise BadValueError(name, describe(self.values[place]), (row, int(self.indices[place])))

    def _split(self, centering: Centering) -> tuple[Centering, FullColumns]:
        """A centering that leaves out the full columns, and those columns."""
        mean_hi, _, scale = centering
        if mean_hi is None:
            return centering, ()
        if self._full is None:
            columns = self.full_columns()  # only nearly full ones matter, so a sample does
            if self.heavy is not None and self.heavy.any():
                columns = np.union1d(self.heavy.nonzero()[0], np.zeros(0, int) if columns is None else columns)
            self._full = () if columns is None else (columns, self.dense(columns))
        if not self._full:
            return centering, ()
        scale = np.ones(self.shape[1]) if scale is None else scale.copy()
        scale[self._full[0]] = 0
        return (mean_hi, None, scale), self._full

    def _split_for_product(self, centering: Centering) -> tuple[Centering, FullColumns]:
        return (centering, ()) if self.single else self._split(centering)

    def write_scores(self, centering: Centering, axes: np.ndarray, gain: np.ndarray | None, out: np.ndarray) -> bool:
        """out = the centred rows @ axes.T * gain. Returns whether that is all finite."""
        light, full = self._split_for_product(centering)
        if not full:
            return self.project(light, axes, gain, out)
        columns, block = full
        part, step = take_centering(centering, columns), max(DENSE_BLOCK // max(len(axes), 1), self.shape[1])
        for start in range(0, len(out), step):
            rows = slice(start, start + step)
            scores = np.empty(out[rows].shape)
            (self if step >= len(out) else self[rows]).project(light, axes, None, scores)
            multiply(block[rows], axes[:, columns].T, scores, left_centering=part, add=True)
            with np.errstate(over="ignore", invalid="ignore"):
                out[rows] = scores if gain is None else scores * gain
        return bool(np.isfinite(out).all())

    def apply(self, affine: Affine, out: np.ndarray) -> bool:
        """`write_scores` for a projection. From its second use on, the cost is that of the stored entries alone."""
        centering = affine.centering or (None, None, None)
        if not self.single and centering[0] is not None and self.full_columns(centering[0]) is not None:
            return self.write_scores(centering, affine.components, affine.gain, out)
        if affine.sparse_operand is None and affine.has_seen_sparse:
            affine.sparse_operand = self.basis(affine.components, centering, affine.gain, True)
        affine.has_seen_sparse = True
        return self.project(centering, affine.components, affine.gain, out, affine.sparse_operand)

    def times(self, centering: Centering, axes: np.ndarray) -> np.ndarray:
        """The centred rows @ axes.T, in float64."""
        scores = np.empty((self.shape[0], len(axes)))
        self.write_scores(centering, axes, None, scores)
        return scores

    def transposed_times(self, centering: Centering, scores: np.ndarray) -> np.ndarray:
        """scores.T @ the centred rows."""
        light, full = self._split_for_product(centering)
        result = self.combine(light, scores)
        if full:
            columns, block = full
            result[:, columns] = multiply(scores.T, block, right_centering=take_centering(centering, columns))
        return result

    def scatter_times(self, centering: Centering, axes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """axes @ C.T @ diag(weights) @ C for the centred rows C."""
        light, full = self._split_for_product(centering)
        if not full:
            return self.project_and_combine(light, axes, weights)
        columns, block = full
        part = take_centering(centering, columns)
        scores = multiply(block, axes[:, columns].T, left_centering=part)
        result = self.project_and_combine(light, axes, weights, scores)
        result[:, columns] = multiply(scores.T, block, right_centering=part)
        return result

    def _light(self, centering: Centering) -> tuple[SparseRows, np.ndarray, tuple[np.ndarray, Centering] | None]:
        """The scaled rows and their mean, without the full columns; then those, with their centering."""
        (mean_hi, _, scale), full = self._split(centering)
        scale = np.ones(self.shape[1]) if scale is None else scale
        mean = np.zeros(self.shape[1]) if mean_hi is None else mean_hi * scale
        return self.scaled(scale[self.indices]), mean, (full[1], take_centering(centering, full[0])) if full else None

    def gram(self, centering: Centering) -> np.ndarray:
        """The upper triangle of C @ C.T for the centred rows C."""
        n, d = self.shape
        if self.count > DENSE_FILL * n * d:
            columns, step = self.transposed(), max(DENSE_BLOCK // n, n)
            parts = (slice(start, start + step) for start in range(0, d, step))
            return reduce(
                iadd, (dense_gram(columns[part].dense().T, take_centering(centering, part)) for part in parts)
            )
        light, mean, full = self._light(centering)
        result = np.zeros((n, n))
        light.transposed().write_scatter(result, None, np.zeros(n))
        if full is not None:
            result += dense_gram(*full)
        along = light.times((None, None, None), mean[None]) - 0.5 * multiply(mean[None], mean[:, None])
        result -= along
        result -= along.T
        return result

    def squared_lengths(self, centering: Centering) -> tuple[np.ndarray, float]:
        """Of each centred row, and the size of the terms that cancelled in them."""
        light, mean, full = self._light(centering)
        cancelled = float(np.einsum("i,i", mean, mean))
        terms = light.scaled(light.values - 2 * mean[self.indices])
        lengths = terms.times((None, None, None), np.ones((1, self.shape[1])))[:, 0] + cancelled
        if full is not None:
            lengths += np.square(centered_copy(*full)).sum(axis=1)
        return lengths, cancelled
