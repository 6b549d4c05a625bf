"""How cheaply a float32 stream may take its products, although it can never read its rows again.

More rows only enlarge each eigenvalue of a scatter. So errors that are small beside the variances that are kept so far
stay so, and those variances set a budget for them. If all are kept, their units do not matter, and the eigenvalues are
those of the correlation matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastpca._accuracy import precision as rules
from fastpca._accuracy.native import ErrorBounds, allowed_step, usual_float32_error
from fastpca._linalg.eigen.native import rough_eigenpairs
from fastpca._linalg.moments.native import Accumulator, ProductErrors, Scaling, scatter_cost
from fastpca._linalg.moments.precision import FLOAT32, FLOAT64, Precision

_FIRST_ROWS = 5  # times the columns. Summing that many rows takes over twice as long as the check.
_FIRST_WORK = 9e6  # the same for a narrow table, as a `scatter_cost`
_LEAST_BATCH_WORK = 2e5  # A smaller batch gains less than its errors take to check.
_LONGEST_WAIT = 8  # The rows grow by this factor before a stream that needs float64 is checked again.
_INT16_WAIT = 64  # The errors of int16 products hardly grow with the rows.
# The usual squared step at which tied variances use most of the tolerance, times the sum of their inverses.
_TIED_STEP = 4 * allowed_step(0.85 * rules.TOLERANCE)
_CONSTANT = 1e150  # The factor of a column that has not varied yet, which allows it no error at all.


class Budget(NamedTuple):
    precision: Precision
    until: float  # the number of rows at which to check again
    factors: np.ndarray  # They put the columns in the units of the eigenvalues.
    spectrum: tuple[float, float, float]  # as `ErrorBounds.resolves_all` takes it
    rest: float | None  # the sum of the eigenvalues that are not kept

    def allows(self, errors: ProductErrors | None) -> bool:
        if errors is None:
            return True
        bounds, rest = ErrorBounds(errors, self.factors, 1), self.rest
        return bounds.resolves_all(*self.spectrum) and (rest is None or bounds.resolves_rest(rest, rest, rest))


def may_gain(rows_so_far: int, rows: int, columns: int) -> bool:
    each = scatter_cost(1, columns)
    return rows * each > _LEAST_BATCH_WORK and rows_so_far >= max(_FIRST_ROWS * columns, _FIRST_WORK / each)


def new_budget(accumulator: Accumulator, rows: int, batch_rows: int, needs: rules.Needs) -> Budget:
    d = accumulator.d
    count = min(needs.kept, d) if isinstance(needs.kept, int) and needs.kept and not needs.other_units else d
    scaling = Scaling(accumulator.whole(), 1, True, True, needs.standardize or count == d)
    matrix, varying, factors = scaling.matrix(), scaling.factor > 0, scaling.factor
    if count == d or needs.standardize:
        matrix, factors = matrix[np.ix_(varying, varying)], np.where(varying, factors, _CONSTANT)
    elif varying.any():
        factors = np.full(d, factors.max())
    order = len(matrix)
    values = rough_eigenpairs(matrix, min(count, order), False)[0] if varying.any() else np.zeros(1)
    least, rest = values[-1], scaling.total - values.sum() if count < order else None
    budget = Budget(FLOAT64, _LONGEST_WAIT * rows, factors, (0, 0, 0), rest)
    if not least > 0:
        return budget
    # Later rows may tie any of the other variances with the last kept one.
    inverses = np.r_[1 / values, np.full(order - len(values), 1 / least)]
    budget = budget._replace(spectrum=(least, inverses.sum(), np.square(inverses).sum()))
    if not budget.allows(accumulator.product_errors):
        return budget
    if rest is not None and rules.STEP_SPREAD * usual_float32_error(rows) * scaling.total > rules.TOLERANCE * rest:
        return budget

    widest, mean_width = scaling.variance.max(), scaling.total / order
    if rules.suits_int16(d, False):
        # The largest squared step that is allowed, and the usual one as a share of a column's sum of squares.
        largest = min(rules.KEPT_STEP * least, np.inf if needs.kept else rules.STEP_SPREAD * rules.ENTRY_STEP)
        usual = min(largest / widest / rules.STEP_SPREAD, _TIED_STEP / inverses.sum() / mean_width)
        if int16 := rules.int16_within(usual * rows, factors, 1):
            return budget._replace(precision=int16._replace(limits=largest**0.5 / factors), until=_INT16_WAIT * rows)
        growth = min(rules.USUAL_STEPS.values()) / (usual * rows)
        budget = budget._replace(until=rows * min(max(growth, 2), _LONGEST_WAIT))

    for until in budget.until, 2 * rows:
        added = max(until - rows, batch_rows)
        error = rules.STEP_SPREAD * usual_float32_error(added) * widest * added / rows
        if error * max(1 / least, (budget.spectrum[2] / 8) ** 0.5) <= rules.TOLERANCE:
            return budget._replace(precision=FLOAT32, until=until)
    return budget
