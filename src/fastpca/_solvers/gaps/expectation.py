"""The E-step over a whole table, in a solver's units."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from fastpca._linalg.gaps.completion import Expectation, Loadings, Precision
from fastpca._linalg.moments.native import Scaling
from fastpca._solvers.gaps.table import GappedTable
from fastpca._solvers.problem import EPS

LIKELIHOOD_ULPS = 256  # the rounding of a row's log-likelihood, for each unit of the size of its terms


class Completed(NamedTuple):
    """The expected moments of the completed rows, and the likelihood of the model that completed them."""

    shift: np.ndarray  # from that model's mean to theirs
    covariance: np.ndarray
    likelihood: float
    rounding: float


class Cells:
    """Some columns of a table, centred as `scaling` says and multiplied by `factor`. Sums are per unit of weight."""

    def __init__(self, table: GappedTable, scaling: Scaling, kept: np.ndarray, factor: np.ndarray, fits_mean: bool):
        """`scaling` is of the columns that have cells, and `kept` picks among those."""
        census = table.census
        self.table, self.fits_mean, self.factor, self.weight = table, fits_mean, factor, census.total_weight
        self.columns = table.seen_columns[kept]
        self.used = np.zeros(census.d, bool)
        self.used[self.columns] = True
        self.d = d = len(self.columns)
        self.mean_hi, self.mean_lo = (np.zeros(d) if part is None else part[kept] for part in scaling.centering[:2])
        self.inverse_factor = np.divide(1, factor, out=np.zeros(d), where=factor > 0)
        self.seen_share = census.weight[self.columns] / self.weight
        self.seen_cells = census.cells[self.columns]
        self.gaps = float(d - self.seen_share.sum())  # in the average row

    def sums(self, model: Precision | Loadings, mean: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """The kernel's, for rows less `mean` and in this unit."""
        centering = self.mean_hi, self.mean_lo + mean * self.inverse_factor, self.factor / unit
        task = Expectation.on_columns(model, centering, self.used, self.table.sentinel, self.gaps)
        width = 3 * model.basis.shape[1] if isinstance(model, Loadings) else self.d
        return self.table.reduce(task.__call__, operator.iadd, width, 0) / self.weight

    def complete(self, model: Precision, mean: np.ndarray, unit: float = 1.0) -> Completed:
        """`model` and the result are in this unit."""
        sums = self.sums(model, mean, unit)
        log_determinants, squares = sums[-1, :2]
        upper = sums[:-2, :-1] if self.used.all() else sums[np.ix_(self.columns, self.columns)]
        scatter = np.where(np.tri(self.d, dtype=bool), upper.T, upper)
        if model.root is None:
            squares = np.einsum("ij,ij", model.precision, scatter) - self.gaps
        shift = sums[self.columns, -1] if self.fits_mean else np.zeros(self.d)
        terms = model.log_determinant, log_determinants, squares, 2 * (self.d - self.gaps) * np.log(unit)
        rounding = EPS * (LIKELIHOOD_ULPS * np.abs(terms).sum() + model.precision.diagonal().max() ** 0.5 * self.d)
        scatter -= np.outer(shift, shift)
        return Completed(shift, scatter, -0.5 * float(sum(terms)), float(rounding))
