"""The likeliest covariance matrix, with no limit on its form (Dempster, Laird and Rubin, 1977).

The parameters are the mean and the matrix, in units in which each column's cells have variance 1.
"""

from __future__ import annotations

import numpy as np

from fastpca._linalg.gaps.completion import LEAST_VARIANCE, Precision, all_eigenpairs
from fastpca._linalg.products.native import multiply
from fastpca._solvers.gaps.acceleration import Step
from fastpca._solvers.gaps.expectation import Cells

# Changes count relative to each variance, down to this one. Below it, the tolerance would be under the rounding.
_SMALL_VARIANCE = 1e-3
_SHRINKAGE = 0.01  # of EM's least variance: a proposal that overshoots zero is held here


class Unrestricted:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.d = cells, cells.d
        self.known: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # parameters, with their eigenpairs

    def start(self) -> np.ndarray:
        return np.r_[np.zeros(self.d), np.eye(self.d).ravel()]

    def _matrix(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[self.d :].reshape(self.d, self.d)

    def _eigenpairs(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.known is None or self.known[0] is not parameters:
            self.known = parameters, *all_eigenpairs(self._matrix(parameters))
        return self.known[1:]

    def admissible(self, parameters: np.ndarray, plain: np.ndarray) -> np.ndarray:
        values, axes = self._eigenpairs(parameters)
        if values[-1] > LEAST_VARIANCE:
            return parameters
        low = values <= LEAST_VARIANCE
        planned = (multiply(axes[low], self._matrix(plain)) * axes[low]).sum(axis=1)
        raised = multiply(axes[low].T * (_SHRINKAGE * planned - values[low]).clip(min=0), axes[low])
        return parameters + np.r_[np.zeros(self.d), raised.ravel()]

    def step(self, parameters: np.ndarray) -> Step:
        d, mean, (values, axes) = self.d, parameters[: self.d], self._eigenpairs(parameters)
        completed = self.cells.complete(Precision.of_eigenpairs(values, axes), mean)
        whitening = multiply(axes.T / np.sqrt(values.clip(min=0) + _SMALL_VARIANCE), axes)

        def relative(change: np.ndarray) -> np.ndarray:
            both_sides = multiply(whitening, multiply(self._matrix(change), whitening))
            return np.r_[(whitening * change[:d]).sum(axis=1), both_sides.ravel()]

        change = np.r_[completed.shift, completed.covariance.ravel() - parameters[d:]]
        answer = mean + completed.shift, completed.covariance
        return Step(completed.likelihood, completed.rounding, change, change, relative, answer)
