"""Which products should be accurate enough for a float32 table, judged beforehand from a sample of it.

A wrong guess costs only time, because the errors are measured while the products are taken.
"""

from __future__ import annotations

from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from fastpca._accuracy.native import allowed_step, tolerance, usual_float32_error
from fastpca._linalg.eigen.native import rough_eigenpairs
from fastpca._linalg.moments.native import Accumulator, dense_moments, int16_beats_floats, scatter_cost
from fastpca._linalg.moments.precision import FLOAT32, FLOAT64, Precision, Products

TOLERANCE = tolerance(float(np.finfo(np.float32).eps))
# The largest squared step that keeps a variance within its share of the tolerance, over the sum of squares along it.
KEPT_STEP = allowed_step(TOLERANCE, True)
# The same for the entries of a covariance. One off the diagonal has half the squared error of a variance.
ENTRY_STEP = 2 * allowed_step(1.2e-6)
# Each run's usual squared step, over a column's variance: the largest squared norm of the runs in a block, over 2**31.
USUAL_STEPS = {run: (run + 2.5 * sqrt(run)) / 2**31 for run in (128, 64, 32)}
STEP_SPREAD = 2.5  # In real data, a column's largest squared step is about this many times its usual one.

_FEWEST_INT16_COLUMNS = 96  # With fewer, rounding the data costs as much as it saves.
_LEAST_WORK = 2.7e6  # The `scatter_cost` from which a sample costs a small part of the pass
_LEAST_NARROW_WORK = 8e6  # The same where a sample can only show that float64 is needed.


class Needs(NamedTuple):
    """What a matrix is summed for."""

    kept: int | float  # A count or share of the variances; 0 for the entries of the matrix.
    standardize: bool = False
    other_units: bool = False  # The columns are scaled by some other rule.


def suits_int16(columns: int, weighted: bool) -> bool:
    return int16_beats_floats and columns >= _FEWEST_INT16_COLUMNS and not weighted


def is_worth_sampling(rows: int, columns: int, weighted: bool, needs: Needs) -> bool:
    work = scatter_cost(rows, columns)
    return work > _LEAST_WORK if suits_int16(columns, weighted) else needs.kept != 0 and work > _LEAST_NARROW_WORK


def sample_step(available: int, rows: int) -> int:
    """Odd, so that it does not keep to one place in sequences whose length is a power of two."""
    return available // min(max(rows // 24, 128), 768) | 1


def int16_within(step: float, variances: np.ndarray, spread: float, slack: float = 1) -> Precision | None:
    """The quickest run whose squared steps should stay within `step` of the variances, if any does.

    They are taken to be `spread` times the usual ones. A block is rejected at `slack` times the largest to be expected.
    """
    finest = min(USUAL_STEPS)
    for run, usual in USUAL_STEPS.items():
        if usual * spread * (1 if run == finest else 4) <= step:
            return Precision(Products.INT16, 0, run, np.sqrt(STEP_SPREAD * slack * step * variances))
    return None


def entries_are_accurate(accumulator: Accumulator) -> bool:
    """After the pass, in case the sample overstated some column's variance."""
    errors = accumulator.product_errors
    if errors is None or accumulator.d < _FEWEST_INT16_COLUMNS or accumulator.products is not Products.INT16:
        return True
    return bool((errors.steps <= 2 * STEP_SPREAD * ENTRY_STEP * accumulator.scatter.diagonal()).all())


def _last_kept(values: np.ndarray, kept: int, d: int) -> float:
    """Guess variance number `kept` of d columns, from the eigenvalues of some of them."""
    order = len(values)
    if order >= d:
        return float(values[kept - 1])
    # A few columns show only the leading variances, and the mean of the rest. Either gives a guess from below.
    known, rest = min(order // 2, kept), float(values[order // 2 :].mean())
    from_leaders = (float(values[known - 1]) - rest) * d / order * (known / kept) ** 1.5
    from_rest = rest * d / (max(kept, order // 2) * log(d / (order // 2)))  # if they fall as 1 / i
    return float(max(from_leaders, from_rest) * (1 - 0.7 * kept / d))


def choose_precision(sample: Any, weights: np.ndarray | None, rows: int, needs: Needs) -> Precision:
    """For a table of this many rows."""
    d, weighted = sample.shape[1], weights is not None
    try:
        moments = dense_moments(sample, weights, True)
    except ValueError:
        return FLOAT64  # The pass will say where the bad value is.
    if not moments.weight or not moments.scatter.any():
        return FLOAT32
    variances = moments.scatter.clip(min=0) / moments.weight
    if needs.kept == 0:
        return int16_within(ENTRY_STEP * rows, variances, 1) or FLOAT32

    varying = int(np.count_nonzero(variances))
    kept = min(needs.kept, varying) if isinstance(needs.kept, int) else varying
    step = -(-d // max(min(int((rows * d * d) ** (1 / 3) / 16), sample.shape[0] // 4), 32))
    if step == 1 and sample.shape[0] < 4 * d:
        return FLOAT32
    matrix = dense_moments(sample[:, ::step], weights, False, FLOAT32).correlation(False, True)
    if not (varies := np.isfinite(matrix.diagonal())).all():
        matrix = matrix[np.ix_(varies, varies)]
    if len(matrix) < 2:
        return FLOAT32
    values = rough_eigenpairs(matrix, None, False)[0]
    last = _last_kept(values, min(kept, len(values)), len(values)) if step == 1 else _last_kept(values, kept, varying)
    if step > 1:
        last *= (1 - min(sqrt(kept * kept / varying / rows), 1)) ** 2  # The last variances of few rows are lower still.
        if (place := kept - (varying - len(values))) > 0:
            last = min(last, float(values[place - 1]))  # The eigenvalues interlace, so this one is a bound from above.
    if not isinstance(needs.kept, int):
        last = max(last, (1 - needs.kept) * float(values.mean()))

    if usual_float32_error(rows) > TOLERANCE * last:
        return FLOAT64
    if not needs.standardize:
        # Columns narrower than the kept variances are hardly part of any kept axis, so they may be rounded coarsely.
        variances = np.maximum(variances, np.partition(variances, d - kept)[d - kept])
    # Where few axes are kept, it costs little to repair the last of them.
    spread = STEP_SPREAD / 2 if 4 * kept <= d else STEP_SPREAD
    return (suits_int16(d, weighted) and int16_within(KEPT_STEP * rows * last, variances, spread, 4)) or FLOAT32
