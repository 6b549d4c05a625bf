"""The likeliest probabilistic PCA of k components (Tipping and Bishop, 1999), with the gaps as the hidden variables.

The parameters are the mean, the loadings W and the noise variance. A step takes the leading eigenpairs of the expected
covariance S. Where S is too large or too ill-conditioned to form, it takes those of its Nystrom approximation from the
axes and a few guard vectors. That lies below S and agrees with it on the axes, so the step still gains likelihood.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastpca._linalg.eigen.native import eigen_nanoseconds, eigenpairs, rough_eigenpairs
from fastpca._linalg.gaps.completion import (
    WELL_CONDITIONED,
    Loadings,
    Precision,
    loadings_nanoseconds,
    precision_nanoseconds,
)
from fastpca._linalg.products.native import multiply
from fastpca._solvers.gaps.acceleration import Step
from fastpca._solvers.gaps.expectation import LIKELIHOOD_ULPS, Cells
from fastpca._solvers.problem import EPS

_LEAST_GUARDS = 5
_MATRIX_WORTH = 2  # a pass that forms S may cost this many of the others, because fewer are then needed
_LARGEST_MATRIX = 700  # its copies take 8 * 12 * d * d bytes
_LEAST_LOADING = 1e-4  # in noise deviations; at zero, an axis would be lost
_LEAST_RITZ_VALUE = 1e-8  # in noise variances; a guard vector with less says nothing
_SPARSE_SHARE = 0.75  # a column with fewer of the rows is sparse, and gets a regression of its own
_PATIENCE = 30  # passes after which any gap makes a column sparse, because it may be in the one row that matters
_SPARSE_CELLS = 1 << 20  # for the sums of those regressions; the sparsest columns come first
_RENEWAL = 16  # passes after which those sums are taken again, which nearly doubles the time of a pass
_RENEWING_MOVE = 0.03  # so are they after a relative change this large
_RIDGE = 1e-10  # keeps a regression on fewer rows than components solvable when there is no noise
_SHRINKAGE = 0.01  # of EM's noise variance: a proposal that overshoots zero is held here


class Spectrum(NamedTuple):
    """Of an expected covariance: the leading variances, their axes in columns, and the sum of the other variances."""

    mean: np.ndarray
    values: np.ndarray
    axes: np.ndarray
    rest: float


class _Pass(NamedTuple):
    """What either route finds, in units of the noise's deviation."""

    spectrum: Spectrum  # its mean is a shift
    likelihood: float
    rounding: float
    strides: np.ndarray | None = None  # for the sparse columns, what to add to EM's moves of loadings and mean


def basis_width(k: int, d: int) -> int:
    """The axes and guards fill the kernel's lines, but for the one place that it needs itself."""
    return min((k + max(_LEAST_GUARDS, k // 4)) // 8 * 8 + 7, d)


def forms_matrix(cells: Cells, k: int) -> bool:
    d, rows = cells.d, cells.table.census.rows
    by_matrix = rows * precision_nanoseconds(d, cells.gaps) + eigen_nanoseconds(d, k) + 10 * d * d
    return d <= _LARGEST_MATRIX and by_matrix < _MATRIX_WORTH * (
        rows * loadings_nanoseconds(d, cells.gaps, k, basis_width(k, d)) + 100_000
    )


class LowRank:
    def __init__(self, cells: Cells, k: int, least_noise: float, small_variance: float) -> None:
        """Changes count relative to each variance, down to `small_variance`."""
        self.cells, self.d, self.k = cells, cells.d, k
        self.least_noise, self.small_variance = least_noise, small_variance
        self.width, self.forms_matrix = basis_width(k, cells.d), forms_matrix(cells, k)
        self.passes = 0
        self.varies = cells.factor > 0  # a constant column has no loadings, and its mean is its value
        self._choose_sparse_columns(_SPARSE_SHARE)
        # EM moves a column's parameters by the share of its rows that have a cell. A few cells say more than that.
        self.extra_stride = (1 - cells.seen_share) / (cells.seen_share * (1 + k / cells.seen_cells))

    def _choose_sparse_columns(self, share: float) -> None:
        shares = np.where(self.varies, self.cells.seen_share, 1)
        order = np.argsort(shares, kind="stable")[: _SPARSE_CELLS // ((self.k + 1) * (self.width + 1))]
        self.sparse, self.last_move = order[shares[order] < share], np.inf
        self.forms_matrix &= not len(self.sparse)

    def start(self, total: float) -> np.ndarray:
        """Noise alone, so that the first pass gives each gap its column's mean. The axes are a seeded guess."""
        directions = np.random.default_rng(0).standard_normal((self.d, self.width)) * self.varies[:, None]
        self.guards, noise = directions[:, self.k :], total / self.d
        return np.r_[
            np.zeros(self.d), directions[:, : self.k].ravel() * (_LEAST_LOADING * np.sqrt(noise / self.d)), noise
        ]

    def _split(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return parameters[: self.d], parameters[self.d : -1].reshape(self.d, self.k), float(parameters[-1])

    def admissible(self, parameters: np.ndarray, plain: np.ndarray) -> np.ndarray:
        return np.r_[parameters[:-1], max(parameters[-1], _SHRINKAGE * plain[-1], self.least_noise)]

    def _by_matrix(
        self, mean: np.ndarray, axes: np.ndarray, lengths: np.ndarray, rotation: np.ndarray, unit: float
    ) -> _Pass:
        """`lengths` are those of the loadings. They and the spectrum are in this unit, the noise's deviation."""
        variances = 1 + lengths**2
        precision = multiply(axes * (1 / variances - 1), axes.T)
        precision[np.diag_indices(self.d)] += 1
        completed = self.cells.complete(Precision(precision, None, float(np.log(variances).sum())), mean, unit)
        values, found, _ = rough_eigenpairs(completed.covariance, self.k)
        rest = float(completed.covariance.trace() - values.sum())
        rounding = completed.rounding + 8 * EPS * variances.sum()
        return _Pass(Spectrum(completed.shift, values, found.T, rest), completed.likelihood, rounding)

    def _guards_for(self, axes: np.ndarray) -> np.ndarray:
        """The last ones, made orthonormal and put at right angles to the axes."""
        return np.linalg.qr(np.c_[axes, self.guards])[0][:, self.k :]

    def _invert_own_moments(self, own: np.ndarray, rotation: np.ndarray) -> None:
        """A sparse column is regressed on the scores of its `own` rows, where EM would use those of all rows."""
        k, size = self.k, self.k + self.cells.fits_mean
        frame = np.eye(size, k + 1)
        frame[:k, :k] = rotation
        system = own[:, :size, :size] + _RIDGE * own[:, k:, k:] * np.eye(size)
        self.stretches = frame.T @ (np.linalg.inv(system) - np.eye(size)) @ frame

    def _by_products(
        self, mean: np.ndarray, axes: np.ndarray, lengths: np.ndarray, rotation: np.ndarray, unit: float
    ) -> _Pass:
        """As `_by_matrix`. The sums are those of loadings_step.pxi, and no small variance is left of a large one."""
        cells, k, width = self.cells, self.k, self.width
        guards, loadings, variances = self._guards_for(axes), axes * lengths, 1 + lengths**2
        renews = self.passes % _RENEWAL == 0 or self.last_move > _RENEWING_MOVE
        sums = cells.sums(
            Loadings(np.c_[loadings, guards], k, cells.columns[self.sparse[: None if renews else 0]]), mean, unit
        )
        image, shared, inner, totals, covariance, own = np.split(sums, np.cumsum([len(cells.used), k, width + 1, 1, k]))
        image, (log_determinants, squares) = image[cells.columns], totals[0, :2]
        squares += inner[:k, :k].trace()
        image += multiply(loadings, shared)
        image[:, k:width] += guards * (1 - cells.seen_share)[:, None]

        strides = None
        if len(self.sparse):
            if renews:
                self._invert_own_moments(own.reshape(-1, k + 1, width + 1)[:, :, : k + 1], rotation)
            gradient = np.c_[
                image[self.sparse, :k] - multiply(loadings[self.sparse], covariance[:, :k]), image[self.sparse, -1]
            ]
            gradient[:, :k] = multiply(gradient[:, :k], rotation)
            strides = np.einsum("cij,cj->ci", self.stretches, gradient)

        # With B the basis, [S @ B, mean] is B @ inside + outside.
        basis, gains = np.c_[axes, guards], np.r_[variances / lengths, np.ones(width - k + 1)]
        inside = multiply(basis.T, image)
        outside = (image - multiply(basis, inside)) * gains
        inside[:k] += lengths[:, None] * inner[:k]
        inside *= gains
        # The trace of S times the model's precision is known, and gives the variance that the basis leaves out.
        beyond = squares + cells.gaps - (inside.diagonal() / np.r_[variances, np.ones(width - k)]).sum()
        mean_inside, mean_outside = inside[:, -1] * cells.fits_mean, outside[:, -1] * cells.fits_mean
        inside = inside[:, :-1] - np.outer(mean_inside, mean_inside)
        outside = outside[:, :-1] - np.outer(mean_outside, mean_inside)
        beyond -= np.square(mean_outside).sum()

        ritz_values, rotation, _ = eigenpairs(0.5 * (inside + inside.T), width, EPS)
        roots = np.sqrt(ritz_values.clip(min=0))
        outside = multiply(outside, rotation.T) * np.divide(
            1, roots, where=ritz_values > _LEAST_RITZ_VALUE, out=0 * roots
        )
        found, singular, _ = np.linalg.svd(multiply(basis, rotation.T * roots) + outside, full_matrices=False)
        self.guards, values = found[:, k:], singular**2
        rest = float(beyond - np.square(outside).sum() + values[k:].sum())
        shift = (basis * mean_inside).sum(axis=1) + mean_outside
        terms = log_determinants, squares, 2 * (self.d - cells.gaps) * np.log(unit)
        rounding = EPS * (LIKELIHOOD_ULPS * np.abs(terms).sum() + lengths[0] * self.d)
        return _Pass(
            Spectrum(shift, values[:k], found[:, :k], rest), -0.5 * float(sum(terms)), float(rounding), strides
        )

    def step(self, parameters: np.ndarray) -> Step:
        mean, loadings, noise = self._split(parameters)
        if self.passes == _PATIENCE:
            self._choose_sparse_columns(1)
        unit = np.sqrt(noise)
        axes, lengths, rotation = np.linalg.svd(loadings / unit, full_matrices=False)
        lengths = lengths.clip(min=_LEAST_LOADING)
        route = self._by_matrix if self.forms_matrix and lengths[0] ** 2 < WELL_CONDITIONED else self._by_products
        (shift, values, found, rest), likelihood, rounding, strides = route(mean, axes, lengths, rotation, unit)
        answer = Spectrum(mean + unit * shift, noise * values, found, noise * rest)

        # Loadings are determined only up to a rotation. The new ones take the one that is nearest the old.
        new_noise = max(answer.rest / (self.d - self.k), self.least_noise)
        left, _, right = np.linalg.svd(multiply(found.T, axes))
        new_lengths = np.sqrt((answer.values - new_noise).clip(min=0))
        moves = np.c_[unit * shift, multiply(found * new_lengths, multiply(multiply(left, right), rotation)) - loadings]
        moves[~self.varies] = 0
        extra = self.extra_stride[:, None] * (moves - multiply(axes, multiply(axes.T, moves)))
        extra[self.sparse] = extra[~self.varies] = 0
        bold = moves + (extra - multiply(axes, multiply(axes.T, extra))) * self.varies[:, None]
        if strides is not None:
            bold[self.sparse] += unit * np.roll(strides, 1, axis=1)

        variances = noise * (1 + lengths**2) + self.small_variance
        gains = multiply(rotation.T * (unit * lengths / variances), rotation)
        deviations = np.sqrt(np.square(loadings).sum(axis=1) + variances[-1])

        def relative(change: np.ndarray) -> np.ndarray:
            mean, loadings, noise_change = self._split(change)
            return np.r_[
                mean / deviations,
                multiply(loadings, gains).ravel(),
                noise_change / (noise + self.small_variance),
            ]

        plain, bold = (np.r_[change[:, 0], change[:, 1:].ravel(), new_noise - noise] for change in (moves, bold))
        self.passes, self.last_move = self.passes + 1, float(np.abs(relative(bold)).max())
        return Step(likelihood, rounding, plain, bold, relative, answer)
