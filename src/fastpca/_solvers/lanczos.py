"""Block Lanczos with full reorthogonalisation and thick restarts (Wu and Simon, 2000), on vectors in rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastpca._linalg.eigen.native import eigenpairs
from fastpca._linalg.moments.native import finish_gram
from fastpca._linalg.orthonormal import mix_rows
from fastpca._linalg.products.native import multiply
from fastpca._solvers.problem import EPS

Operator = Callable[[np.ndarray], np.ndarray]

_SPARE_BLOCKS = 12  # room to grow between restarts, beyond twice the wanted vectors
_WELL_CONDITIONED = 1e-2  # smallest eigenvalue of a block's Gram matrix for one orthonormalisation to be enough


def capacity(wanted: int, width: int) -> int:
    return 2 * wanted + _SPARE_BLOCKS * width


def remove_span(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Subtract the parts along orthonormal rows, in place, and return their coefficients."""
    along = multiply(vectors, basis.T)
    multiply(-along, basis, vectors, add=True)
    return along


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


class Lanczos:
    """A growing orthonormal basis, orthogonal to `locked`, and the symmetric operator projected onto it."""

    def __init__(self, operator: Operator, locked: np.ndarray, wanted: int, width: int) -> None:
        self.operator, self.wanted, self.first = operator, wanted, len(locked)
        d = locked.shape[1]
        self.room = d - self.first
        self.rows = np.empty((self.first + min(capacity(wanted, width), self.room), d))
        self.rows[: self.first] = locked
        self.projected = np.empty((len(self.rows) - self.first,) * 2)
        self.size = self.recent = 0
        # A fixed seed, so that every run gives the same answer.
        self.random = np.random.default_rng([self.first, width])
        self.block = self._next_block(np.zeros((min(width, self.room), d)), np.zeros(1))
        self.coupling = np.zeros((0, 0))

    def _next_block(self, vectors: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Orthonormal rows that span `vectors`, which had lengths `before` until the basis was removed from them."""
        basis = self.rows[: self.first + self.size]
        while True:
            gram = finish_gram(multiply(vectors, vectors.T), None)
            lengths = np.sqrt(gram.diagonal())
            lost = lengths <= 1e-12 * before
            if np.count_nonzero(lost):
                vectors[lost] = self.random.standard_normal((np.count_nonzero(lost), vectors.shape[1]))
                before = _lengths(vectors)
            else:
                gram /= lengths * lengths[:, None]
                spread, rotation, _ = eigenpairs(gram, len(gram), EPS)
                rotation /= np.sqrt(np.maximum(spread, EPS))[:, None] * lengths
                vectors = multiply(rotation, vectors)
                if spread[-1] * min((lengths / before).tolist()) ** 2 > _WELL_CONDITIONED:
                    return vectors
                before = np.ones(len(vectors))
            remove_span(vectors, basis)

    def extend(self) -> None:
        """Apply the operator to one more block."""
        if self.size + len(self.block) > len(self.projected):
            self._restart()
        old, self.size = self.size, self.size + len(self.block)
        basis = self.rows[: self.first + self.size]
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
        if left >= len(image):
            self.block = self._next_block(image.copy(), before)
        else:
            self.block = self._next_block(np.zeros((left, image.shape[1])), np.zeros(1)) if left else image[:0]
        self.coupling = multiply(image, self.block.T)

    def ritz(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The largest Ritz values, their vectors' coefficients in the basis, and the norms of their residuals."""
        matrix = np.ascontiguousarray(self.projected[: self.size, : self.size])
        values, combinations, _ = eigenpairs(matrix, min(count, self.size), 1.0)  # absolute accuracy is all it has
        return (
            values,
            combinations,
            _lengths(multiply(combinations[:, self.size - len(self.coupling) :], self.coupling)),
        )

    def vectors(self, combinations: np.ndarray) -> np.ndarray:
        return multiply(combinations, self.rows[self.first : self.first + self.size])

    def _restart(self) -> None:
        values, combinations, _ = self.ritz((self.wanted + self.size) // 2 - len(self.block))
        mix_rows(combinations, self.rows[self.first : self.first + self.size])
        self.size, self.recent = len(values), 0
        self.projected[: self.size, : self.size] = np.diag(values)
