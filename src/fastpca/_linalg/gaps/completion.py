"""What a Gaussian model expects in the gaps of a block of rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastpca._linalg.blocks import Block, gives_float32
from fastpca._linalg.eigen.native import rough_eigenpairs
from fastpca._linalg.gaps import native, sparse
from fastpca._linalg.gaps.census import as_dense
from fastpca._linalg.products.native import multiply
from fastpca._linalg.sparse.rows import Centering, SparseRows

# A variance of a correlation matrix is held at or above this, so that collinear columns have a precision matrix. The
# gaps' means move by about this share of a deviation, and least squares on its root keeps ten digits.
LEAST_VARIANCE = 1e-12
WELL_CONDITIONED = 1e4  # up to here, normal equations keep twelve digits; see MOST_INFLATION in lane_inverse.pxi


def precision_nanoseconds(d: int, gaps: float) -> float:
    """The time that a row with this many gaps takes in an E-step by `Precision`."""
    return 40 + d * (0.6 + 0.012 * d + 0.03 * gaps) + gaps * gaps * (0.6 + 0.025 * gaps)


def loadings_nanoseconds(d: int, gaps: float, rank: int, width: int) -> float:
    """The same by `Loadings`."""
    return (
        100 + d * (0.8 + 0.025 * (2 * width + rank)) + (0.06 * min(gaps, d - gaps) + 0.07 * rank) * rank * (width + 8)
    )


class Precision(NamedTuple):
    """A model given by its precision matrix, and by a root of that if it is ill-conditioned."""

    precision: np.ndarray
    root: np.ndarray | None
    log_determinant: float  # of the covariance

    @staticmethod
    def of_eigenpairs(values: np.ndarray, axes: np.ndarray) -> Precision:
        """Those of a matrix near a correlation matrix."""
        values = values.clip(min=LEAST_VARIANCE)
        root = axes.T / np.sqrt(values)
        careful = values[0] > WELL_CONDITIONED * values[-1]
        return Precision(multiply(root, root.T), root if careful else None, float(np.log(values).sum()))

    @staticmethod
    def of_correlation(matrix: np.ndarray) -> Precision:
        return Precision.of_eigenpairs(*all_eigenpairs(matrix))


class Loadings(NamedTuple):
    """A model of noise with variance 1, and the orthogonal loadings that are the first `rank` columns of `basis`."""

    basis: np.ndarray
    rank: int
    sparse_columns: np.ndarray = np.zeros(0, int)  # see loadings_step.pxi; they are numbered as in the table


def all_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a nearly symmetric matrix with an even diagonal, to an absolute accuracy."""
    values, axes, _ = rough_eigenpairs(0.5 * (matrix + matrix.T))
    return values, axes


class Expectation(NamedTuple):
    """A model of the centred rows, over all the table's columns. Those not `used` are zero in it."""

    model: Precision | Loadings
    centering: Centering
    used: np.ndarray
    sentinel: float
    gaps: float  # in a typical row; it guides the sharing among threads

    @staticmethod
    def on_columns(
        model: Precision | Loadings, centering: Centering, used: np.ndarray, sentinel: float, gaps: float
    ) -> Expectation:
        """From a model and centering of the `used` columns alone."""
        if used.all():
            return Expectation(model, centering, used, sentinel, gaps)

        def spread(values: np.ndarray | None, axes: int = 1) -> Any:
            if values is None:
                return None
            whole = np.zeros((len(used),) * axes + values.shape[axes:])
            whole[np.ix_(*[used] * axes)] = values
            return whole

        if isinstance(model, Loadings):
            model = model._replace(basis=spread(model.basis))
        else:
            model = model._replace(precision=spread(model.precision, 2), root=spread(model.root, 2))
        mean_hi, mean_lo, scale = map(spread, centering)
        return Expectation(model, (mean_hi, mean_lo, scale), used, sentinel, gaps)

    def __call__(self, block: Block, weights: np.ndarray | None, out: np.ndarray | None = None) -> np.ndarray:
        """The kernel's sums; or, with `out`, the gaps' means are written into it."""
        model, d = self.model, len(self.used)
        rows = as_dense(block), weights, self.sentinel, self.centering, self.used
        if isinstance(model, Loadings):
            nanoseconds = loadings_nanoseconds(d, self.gaps, model.rank, model.basis.shape[1])
            return native.expect_by_loadings(*rows, *model, nanoseconds, out)
        return native.expect_by_precision(*rows, model.precision, model.root, precision_nanoseconds(d, self.gaps), out)


class Completion(NamedTuple):
    """Fills gaps with their columns' `means`, which are NaN for columns that are left out, or with an expectation."""

    means: np.ndarray
    sentinel: float
    expectation: Expectation | None = None

    def keeps_sparse(self, block: Block) -> bool:
        return self.expectation is None and sparse.stays_sparse(block, self.sentinel)

    def in_own_form(self, block: Block) -> tuple[Any, np.ndarray]:
        """As a call, but sparse rows stay sparse where they can."""
        if isinstance(block, SparseRows) and self.keeps_sparse(block):
            return sparse.fill(block, self.sentinel, self.means)
        return self(block)

    def __call__(self, block: Block, out: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The completed rows, in `out` if that is given, and their states; see `RowState` in abi/gaps.pxd."""
        if out is None:
            out = np.empty(block.shape, np.float32 if gives_float32(block) else np.float64)
        block = as_dense(block)
        states = native.fill(block, self.sentinel, self.means, out)
        if self.expectation is not None:
            self.expectation(block, (states == native.USABLE).view(np.uint8), out)
        return out, states
