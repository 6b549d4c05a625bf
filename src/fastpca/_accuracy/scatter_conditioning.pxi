# Whether a stream may go on summing its rows into a scatter, which it could never read again to repair.
#
# Each variance of a scatter errs by its product error over the least eigenvalue of the correlation matrix. More rows
# only add to a scatter, so that eigenvalue falls no faster than the diagonal grows. One check therefore holds until
# some column's sum of squares reaches a limit.

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport sqrt

from fastpca._kernels.abi.accuracy cimport (
    EVEN_COLUMNS, FEW_VALUES_ULPS, ConditionJob, one_pass_tolerance, scatter_error,
)
from fastpca._kernels.abi.moments cimport MomentsView
from fastpca._linalg.moments.native cimport Accumulator
from fastpca._runtime.native cimport call, doubles

cdef enum:
    LEAST_GROWTH = 4  # A scatter that allows less would be checked too often.
    ESTIMATE_MARGIN = 2  # by which inverse iteration may overestimate the least eigenvalue
    NOISE_SKEW = 4  # Rounding pushes zero eigenvalues up by at most this many times as much as it pushes them down.
    NOISE_GAP = 100  # the ratio of two successive eigenvalues that sets noise apart
    SUMMED_ULPS = 64  # of the largest eigenvalue; the most that a matrix summed in its own precision holds as noise


def unit_diagonal(matrix):
    """The rows and columns with a positive diagonal entry, scaled to make it 1; their indices; and their lengths.

    Only the upper triangle is read.
    """
    varying = np.flatnonzero(matrix.diagonal() > 0)
    upper = np.triu(matrix if len(varying) == len(matrix) else matrix[np.ix_(varying, varying)], 1)
    lengths = np.sqrt(matrix.diagonal()[varying])
    with np.errstate(over="ignore"):
        scaled = (upper / lengths / lengths[:, None]).clip(-2, 2)  # That is enough to show that it is indefinite.
    return scaled + scaled.T + np.eye(len(varying)), varying, lengths


def eigenvalues_exceed(matrix, double least):
    try:
        np.linalg.cholesky(matrix - least * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def least_eigenvalue(cnp.ndarray scatter):
    """Of the correlations of the varying columns, or somewhat less. It is 0 if they are singular."""
    cdef ConditionJob job = ConditionJob(len(scatter), doubles(scatter), 0)
    call(accuracy_kernels.least_eigenvalue, &job, 0.005 * job.d * job.d * job.d)
    return job.least / ESTIMATE_MARGIN


def most_matrix_noise(double largest, double entry_error):
    """What errors of this size in a matrix of unit diagonal may add to its eigenvalues, given the largest of them.

    The errors of columns that move together add up as the columns do.
    """
    return max(2 * entry_error, SUMMED_ULPS * (FLT_EPSILON if entry_error > 1e-10 else DBL_EPSILON)) * largest


def matrix_noise(values, double entry_error):
    """The same, measured from all the eigenvalues in descending order.

    Negative ones show the noise. So does a wide gap, where the spectrum falls from well above the noise to under it.
    """
    cdef Py_ssize_t order = len(values)
    cdef double largest = values[0], most = most_matrix_noise(max(largest, sqrt(order)), entry_error)
    cdef Py_ssize_t clear = np.count_nonzero(values > most)
    cdef double noise = entry_error * max(sqrt(order), largest / 4) + FEW_VALUES_ULPS * DBL_EPSILON
    if 0 < clear < order and values[clear - 1] > NOISE_GAP * values[clear]:
        noise = max(noise, <double>values[clear])
    return max(noise, -NOISE_SKEW * <double>values[order - 1])


def growth_limits(Accumulator accumulator, bint single):
    """How large each sum of squares may grow before the next check; None if a scatter will not do even now."""
    scatter = accumulator.whole().as_scatter().scatter
    squares = scatter.diagonal()
    if single:
        spreads = (np.sqrt(squares.clip(min=0)) / accumulator.scale)[squares > 0]
        if spreads.max(initial=0) <= EVEN_COLUMNS**0.5 * spreads.min(initial=np.inf):
            return LEAST_GROWTH * squares
    cdef double growth = least_eigenvalue(scatter) * one_pass_tolerance(DBL_EPSILON) / scatter_error()
    return growth * squares if growth >= LEAST_GROWTH else None


cpdef bint stays_within(Accumulator accumulator, Accumulator batch, double decay, cnp.ndarray limits) except -1:
    """Whether merging the batch would keep every sum of squares within its limit, which decays with the rows."""
    cdef const MomentsView* a = &accumulator.moments
    cdef const MomentsView* b = &batch.moments
    cdef double gap, reach = b.weight[0] * (a.weight[0] * decay / (a.weight[0] * decay + b.weight[0]))
    cdef Py_ssize_t c, d = a.d
    cdef bint within = limits is not None and b.d == d
    if not within or b.weight[0] == 0:
        return within
    for c in range(d):
        gap = ((b.mean_hi[c] - a.mean_hi[c]) + (b.mean_lo[c] - a.mean_lo[c])) * a.scale[c]
        within &= (a.scale[c] == b.scale[c]) & (
            b.scatter[c * (d + 1)] + gap * gap * reach <= (doubles(limits)[c] - a.scatter[c * (d + 1)]) * decay
        )
    return within
