"""Block Lanczos with full reorthogonalisation and thick restarts (Wu and Simon, 2000), on vectors in rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastpca._linalg.eigen.native import rough_eigenpairs
from fastpca._linalg.moments.native import finish_gram
from fastpca._linalg.orthonormal import mix_rows
from fastpca._linalg.products.native import multiply
from fastpca._runtime.errors import check_memory
from fastpca._solvers.problem import EPS

Operator = Callable[[np.ndarray], np.ndarray]

BLOCK_WIDTH = 8
_SPARE_BLOCKS = 12  # room to grow between restarts, beyond twice the wanted vectors
# Limits on the smallest eigenvalue of a block's Gram matrix, with the rows scaled to unit length:
_WELL_CONDITIONED = 1e-2  # above this, one orthonormalisation is enough
_INDEPENDENT = 1e-8  # below this, the Gram matrix has lost too many digits of the block's weakest directions


def remove_span(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Subtract the parts along orthonormal rows, in place, and return their coefficients."""
    along = multiply(vectors, basis.T)
    multiply(-along, basis, vectors, add=True)
    return along


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


class Lanczos:
    """A growing orthonormal basis, orthogonal to `locked`, and the symmetric operator projected onto it."""

    def __init__(self, operator: Operator, locked: np.ndarray) -> None:
        self.operator, self.rows, self.first = operator, locked, len(locked)
        d = locked.shape[1]
        self.room = d - self.first
        self.projected = np.zeros((0, 0))
        self.image = np.zeros((0, d))  # of the last block, outside the basis
        self.size = self.recent = 0
        # A fixed seed, so that every run gives the same answer.
        self.random = np.random.default_rng([self.first, d])
        self.block = self._random_block(min(BLOCK_WIDTH, self.room))

    def _noise(self, count: int) -> np.ndarray:
        return self.random.random((count, self.rows.shape[1])) - 0.5

    def _random_block(self, count: int) -> np.ndarray:
        vectors = self._noise(count)
        before = _lengths(vectors)
        remove_span(vectors, self.rows[: self.first + self.size])
        return self._orthonormal(vectors, before) if count else vectors

    def _orthonormal(self, vectors: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Orthonormal rows that span `vectors`, which had lengths `before` until the basis was removed from them."""
        while True:
            gram = finish_gram(multiply(vectors, vectors.T), None)
            lengths = np.sqrt(gram.diagonal()).clip(min=1e-150)
            strengths, rotation, _ = rough_eigenpairs(gram / (lengths * lengths[:, None]))
            kept = min((lengths / np.maximum(before, lengths)).tolist())
            if strengths[-1] < _INDEPENDENT or kept < 1e4 * EPS:
                vectors = self._gram_schmidt(vectors.copy(), before)
            else:
                vectors = multiply(rotation / (np.sqrt(strengths)[:, None] * lengths), vectors)
                if strengths[-1] * kept**2 > _WELL_CONDITIONED:
                    return vectors
            before = np.ones(len(vectors))
            remove_span(vectors, self.rows[: self.first + self.size])

    def _gram_schmidt(self, vectors: np.ndarray, before: np.ndarray) -> np.ndarray:
        """A row of which only rounding is left gives way to a random one."""
        for i in range(len(vectors)):
            row = vectors[i : i + 1]
            for _ in range(2):
                remove_span(row, vectors[:i])
            if _lengths(row)[0] <= max(8 * EPS * before[i], 1e-150):
                row[:] = self._noise(1)
                remove_span(row, vectors[:i])
            row /= _lengths(row)
        return vectors

    def _make_room(self, wanted: int) -> None:
        """For one more block: by a restart if the basis is long enough for `wanted` vectors, and else by growing."""
        capacity = min(2 * wanted + _SPARE_BLOCKS * BLOCK_WIDTH, self.room)
        if self.size + len(self.block) <= capacity:
            d, used = self.rows.shape[1], self.first + self.size
            check_memory(8.0 * d * (self.first + capacity + wanted), "the Krylov basis")
            rows, projected = np.empty((self.first + capacity, d)), np.empty((capacity, capacity))
            rows[:used], projected[: self.size, : self.size] = self.rows[:used], self._matrix()
            self.rows, self.projected = rows, projected
            return
        values, combinations, _ = self.ritz((wanted + self.size) // 2 - len(self.block))
        mix_rows(combinations, self.rows[self.first : self.first + self.size])
        self.size, self.recent = len(values), 0
        self.projected[: self.size, : self.size] = np.diag(values)

    def extend(self, wanted: int) -> None:
        """Apply the operator to one more block. A restart keeps more than `wanted` leading Ritz vectors."""
        if self.size + len(self.block) > len(self.projected):
            self._make_room(wanted)
        old, self.size = self.size, self.size + len(self.block)
        basis = self.rows[: self.first + self.size]
        if self.first:
            remove_span(self.block, basis[: self.first])  # the operator would magnify what is left of these the most
        basis[self.first + old :] = self.block
        image = self.operator(self.block)
        # In exact arithmetic only the last two blocks matter; the second pass removes what rounding let in.
        nearby = remove_span(image, basis[self.first + self.recent :])
        if self.first:
            remove_span(image, basis[: self.first])
        before = _lengths(image)
        along = remove_span(image, basis)[:, self.first :]
        along[:, self.recent :] += nearby
        along[:, old:] = 0.5 * (along[:, old:] + along[:, old:].T)
        self.projected[old : self.size, : self.size] = along
        self.projected[: self.size, old : self.size] = along.T
        self.recent = old

        left = self.room - self.size
        self.block = self._orthonormal(image, before) if left >= len(image) else self._random_block(left)
        self.image = image

    def _matrix(self) -> np.ndarray:
        return np.ascontiguousarray(self.projected[: self.size, : self.size])

    def ritz(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The largest Ritz values, their vectors' coefficients in the basis, and the norms of their residuals."""
        # Rounding leaves the matrix slightly indefinite, which a solver that seeks relative accuracy would magnify.
        values, combinations, _ = rough_eigenpairs(self._matrix(), min(count, self.size))
        coupling = multiply(self.image, self.block.T)
        return values, combinations, _lengths(multiply(combinations[:, self.size - len(coupling) :], coupling))

    def vectors(self, combinations: np.ndarray) -> np.ndarray:
        return multiply(combinations, self.rows[self.first : self.first + self.size])
