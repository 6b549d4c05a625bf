"""Rows of a sparse matrix, centred implicitly.

Subtracting the mean's share from raw sums cancels little in a column that is at least half zeros. The fuller
columns, which may sit around a large mean, are copied out and centred by the dense kernels; that at most doubles
their storage.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from fastpca._core.compressed import Compressed
from fastpca._core.errors import BadValueError, check_weights, describe, raise_out_of_range
from fastpca._core.products import centered_copy, multiply
from fastpca._core.scatter import dense_gram, dense_tally
from fastpca._core.tally import Tally

Centering = tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]

DENSE_FILL = 0.2  # above this share of entries, the dense kernel on a block of rows is faster
_DENSE_BLOCK = 1 << 20  # elements
_SAMPLED_ROWS = 128
_HEAVY_SHARE = 0.9
_SAFE_EXPONENT = 300


def _take(centering: Centering, columns: np.ndarray) -> Centering:
    anchor, remainder, scale = (None if part is None else part[columns] for part in centering)
    return anchor, remainder, scale


def _minus_mean(products: np.ndarray, totals: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """scores.T @ (X - mean), from X.T @ scores and the sums of the scores."""
    result = np.outer(-totals, mean)
    result += products.T
    return result


class SparseRows:
    """Checked CSR arrays: sorted, distinct indices that are in range. `offsets` need not start at 0."""

    def __init__(self, offsets: np.ndarray, indices: np.ndarray, values: np.ndarray, d: int) -> None:
        self.offsets, self.indices, self.values = offsets, indices, values
        self.shape = (len(offsets) - 1, d)
        self.single = values.dtype.kind == "f" and values.itemsize <= 4
        self.entries = slice(int(offsets[0]), int(offsets[-1]))
        self.count = self.entries.stop - self.entries.start
        self.heavy: np.ndarray | None = None  # marks the columns that are full by weight, if not by count

    @classmethod
    def of(cls, matrix: Any) -> SparseRows:
        """From a SciPy CSR matrix that SciPy made from checked rows."""
        return cls(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        arrays = self.values[self.entries], self.indices[self.entries], self.offsets - self.offsets[0]
        return csr_array(arrays, shape=self.shape)

    def __getitem__(self, index: Any) -> SparseRows:
        if isinstance(index, slice):
            start, stop, _ = index.indices(self.shape[0])
            part = SparseRows(self.offsets[start : stop + 1], self.indices, self.values, self.shape[1])
        else:
            part = SparseRows.of(self.to_scipy()[index])
        if self.heavy is not None:
            part.heavy = self.heavy[index[1]] if isinstance(index, tuple) else self.heavy
        return part

    def mark_heavy_columns(self, weights: np.ndarray) -> None:
        check_weights(weights)
        shares = np.divide(weights, weights.max(initial=0) or 1, dtype=np.float64)
        self.heavy = self._compressed.column_sums(shares)[0] > _HEAVY_SHARE * shares.sum()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.to_scipy().toarray(), dtype)

    def _with_values(self, values: np.ndarray) -> Compressed:
        return Compressed(self.offsets - self.offsets[0], self.indices[self.entries], values, self.shape[1])

    @cached_property
    def _compressed(self) -> Compressed:
        values = self.values[self.entries]
        return self._with_values(values if values.dtype == np.float32 else np.asarray(values, np.float64))

    def _dense_columns(self, columns: np.ndarray) -> np.ndarray:
        return self.to_scipy()[:, columns].toarray()

    @cached_property
    def _full(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The columns that are mostly stored, and their values. Only nearly full ones matter, so a sample does."""
        n, d = self.shape
        rows = np.linspace(0, n - 1, min(n, _SAMPLED_ROWS)).astype(int)
        sampled = [
            self.indices[start:stop] for start, stop in zip(self.offsets[rows], self.offsets[rows + 1], strict=True)
        ]
        counts = np.bincount(np.concatenate(sampled), minlength=d) if n else np.zeros(d)
        full = counts > 0.75 * len(rows)
        columns = np.flatnonzero(full if self.heavy is None else full | self.heavy)
        return columns, self._dense_columns(columns) if len(columns) else None

    def check_finite(self, name: str, weights: np.ndarray | None = None) -> None:
        places = np.flatnonzero(~np.isfinite(self.values[self.entries])) + self.entries.start
        rows = np.searchsorted(self.offsets, places, side="right") - 1
        counted = np.flatnonzero(np.ones(len(rows)) if weights is None else weights[rows])
        if len(counted):
            place, row = places[counted[0]], int(rows[counted[0]])
            raise BadValueError(name, describe(self.values[place]), (row, int(self.indices[place])))

    def tally(self, weights: np.ndarray | None, diagonal: bool) -> Tally:
        n, d = self.shape
        if weights is not None:
            check_weights(weights)
            weights = np.ascontiguousarray(weights, np.float64)
        with np.errstate(over="ignore"):
            total = n if weights is None else weights.sum()
        if total == np.inf:
            raise_out_of_range()
        tally = Tally.empty(d, diagonal)
        if total == 0:
            return tally
        compressed = self._compressed
        stored, sums, squares, peaks = compressed.column_sums(weights)
        exponents = np.frexp(peaks * np.sqrt(total / n))[1]
        if not np.isfinite(sums).all() or np.abs(exponents).max() > _SAFE_EXPONENT:
            self.check_finite("X", weights)
            tally.scale[:] = np.ldexp(
                1.0, np.where(np.abs(exponents) > _SAFE_EXPONENT, -exponents, 0).clip(-1020, 1020)
            )
            compressed = self._with_values(self.values[self.entries] * tally.scale[self.indices[self.entries]])
            stored, sums, squares, _ = compressed.column_sums(weights)
        if not np.isfinite(sums).all():
            raise_out_of_range()
        if not diagonal and self.count > DENSE_FILL * n * d:
            return self._tally_by_dense_blocks(weights)

        tally.weight = total
        tally.anchor[:] = sums / total / tally.scale
        tally.rounded[:] = self.values.dtype.kind == "f"
        if diagonal:
            tally.scatter[:] = squares - sums * (sums / total)
        else:
            compressed.add_scatter(tally.scatter, weights, sums / np.sqrt(total))
        full = np.flatnonzero(stored > 0.5 * total)
        if len(full):
            self._redo_full_columns(tally, full, compressed, weights, sums)
        return tally

    def _tally_by_dense_blocks(self, weights: np.ndarray | None) -> Tally:
        n, d = self.shape
        step = max(_DENSE_BLOCK // d, d)
        tally = Tally.empty(d)
        for start in range(0, n, step):
            rows = slice(start, start + step)
            tally.merge(dense_tally(np.asarray(self[rows]), None if weights is None else weights[rows]))
        return tally

    def _redo_full_columns(
        self, tally: Tally, full: np.ndarray, compressed: Compressed, weights: np.ndarray | None, sums: np.ndarray
    ) -> None:
        block = self._dense_columns(full)
        diagonal = tally.scatter.ndim == 1
        dense = dense_tally(block, weights, diagonal)
        tally.anchor[full], tally.remainder[full], tally.scale[full] = dense.anchor, dense.remainder, dense.scale
        if diagonal:
            tally.scatter[full] = dense.scatter
            return
        centered = centered_copy(block, (dense.anchor, dense.remainder, dense.scale))
        if weights is not None:
            centered[weights == 0] = 0
            centered *= weights[:, None]
            if not weights.all():
                counted = np.repeat(weights > 0, np.diff(self.offsets))
                scale = np.where(np.isin(np.arange(len(sums)), full), 1, tally.scale)
                values = np.where(counted, self.values[self.entries], 0) * scale[self.indices[self.entries]]
                compressed = self._with_values(values)
        with np.errstate(all="ignore"):  # the full columns' own rows are replaced below
            cross = _minus_mean(*compressed.transposed_times(centered), sums / tally.weight).T
        cross[full] = np.triu(dense.scatter) + np.triu(dense.scatter, 1).T
        tally.scatter[:, full] = cross
        tally.scatter[full] = cross.T

    def _split(self, centering: Centering) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """The scale and mean of the columns left sparse (0 for the others), then `_full`."""
        anchor, _, scale = centering
        scale = np.ones(self.shape[1]) if scale is None else scale.copy()
        if anchor is None:
            return scale, np.zeros(self.shape[1]), np.zeros(0, int), None
        columns, block = self._full
        scale[columns] = 0
        return scale, anchor, columns, block

    def times(self, centering: Centering, axes: np.ndarray) -> np.ndarray:
        """The centred rows @ axes.T, in float64."""
        scale, mean, columns, block = self._split(centering)
        basis = axes.T * scale[:, None]
        scores = self._compressed.times(basis, -multiply(mean[None], basis)[0])
        if block is not None:
            multiply(block, axes[:, columns].T, scores, left_centering=_take(centering, columns), add=True)
        return scores

    def transposed_times(self, centering: Centering, scores: np.ndarray) -> np.ndarray:
        """scores.T @ the centred rows."""
        if not scores.size:
            return np.zeros((scores.shape[1], self.shape[1]))
        scale, mean, columns, block = self._split(centering)
        with np.errstate(over="ignore", invalid="ignore"):  # in full columns, which are replaced
            result = _minus_mean(*self._compressed.transposed_times(scores), mean)
            result *= scale
        if block is not None:
            result[:, columns] = multiply(scores.T, block, right_centering=_take(centering, columns))
        return result

    def scatter_times(self, centering: Centering, axes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """axes @ C.T @ diag(weights) @ C for the centred rows C."""
        scale, mean, _, block = self._split(centering)
        if block is not None:
            along = self.times(centering, axes)
            return self.transposed_times(centering, along if weights is None else along * weights[:, None])
        basis = (axes * scale).T
        result = _minus_mean(*self._compressed.both_times(basis, -multiply(mean[None], basis)[0], weights), mean)
        result *= scale
        return result

    def gram(self, centering: Centering) -> np.ndarray:
        """The upper triangle of C @ C.T for the centred rows C."""
        n, d = self.shape
        scale, mean, columns, block = self._split(centering)
        offset = mean * scale
        light = self.to_scipy().multiply(scale).tocsc()
        result = np.zeros((n, n)) if block is None else dense_gram(block, _take(centering, columns))
        Compressed(light.indptr, light.indices, light.data, n).add_scatter(result, None, np.zeros(n))
        along = light @ offset - 0.5 * np.einsum("i,i", offset, offset)
        result -= along
        result -= along[:, None]
        return result

    def squared_lengths(self, centering: Centering) -> tuple[np.ndarray, float]:
        """Of each centred row, and the size of the terms that cancelled in them."""
        scale, mean, columns, block = self._split(centering)
        matrix, offset = self.to_scipy(), mean * scale
        scaled = matrix.data * scale[matrix.indices]
        matrix.data = scaled * (scaled - 2 * offset[matrix.indices])
        cancelled = float(np.einsum("i,i", offset, offset))
        lengths = matrix.sum(axis=1) + cancelled
        if block is not None:
            lengths += np.square(centered_copy(block, _take(centering, columns))).sum(axis=1)
        return lengths, cancelled
