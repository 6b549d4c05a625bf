# Whether a tridiagonal solver's eigenvalues keep the promise.
#
# It errs by eps * the largest eigenvalue. The promise is a relative error of max(tol, 100 * eps * cond), with cond that
# of the matrix scaled to unit diagonal, so only a matrix whose diagonal is graded, as with columns in mixed units, can
# need more. Each axis v gives a Rayleigh quotient of the scaled matrix, value / sum(v**2 * diagonal), and the ratio of
# two such quotients is a lower bound on cond.

from fastpca._kernels.abi.eigen cimport *

cdef enum:
    PROMISED_ULPS = 100
    BLEND_ERRORS = 1000  # an axis whose value is under this many errors may blend directions of unlike scales
    TIED_ORDER = 64  # the zeros of a matrix of equal entries were seen to err by up to order / 72 times the bound
    MILD_GRADING = 1_000_000_000  # up to this ratio of diagonal entries, a second pass can start from rough axes

# The extremes of one matrix in each lane.
cdef struct Extremes:
    vec first, last  # of the wanted eigenvalues
    vec least  # the smallest eigenvalue that is known
    vec narrowest, widest  # of the positive diagonal entries
    mask positive  # whether they all are


cdef inline Extremes no_extremes() noexcept nogil:
    cdef Extremes extremes
    extremes.first = extremes.last = extremes.least = extremes.widest = splat(0)
    extremes.narrowest, extremes.positive = splat(INFINITY), first_lanes(LANES)
    return extremes


cdef inline void note_diagonal_entry(Extremes* extremes, vec entry) noexcept nogil:
    cdef mask positive = greater(entry, splat(0))
    extremes.positive = extremes.positive & positive
    extremes.narrowest = select(positive, smaller(extremes.narrowest, entry), extremes.narrowest)
    extremes.widest = larger(extremes.widest, entry)


cdef inline double _relative_allowance(double eps, Accuracy accuracy) noexcept nogil:
    """A covariance is promised float64 digits whatever its result type."""
    return PROMISED_ULPS * (eps if accuracy == IF_DEFINITE else DBL_EPSILON)


cdef inline mask may_break_promise(
    const Extremes* extremes, vec error, Py_ssize_t order, double tolerance, double eps, Accuracy accuracy
) noexcept nogil:
    """The lanes where this absolute error is too large, as far as can be told without the axes."""
    cdef vec allowed = splat(_relative_allowance(eps, accuracy)) * extremes.first
    cdef mask broken = (
        greater(error, splat(tolerance) * extremes.last)
        & greater(error, allowed * (extremes.narrowest / extremes.widest))
    )
    if accuracy == IF_DEFINITE:
        return broken & extremes.positive & ~greater(-extremes.least, error * splat(order))
    return broken


cdef inline Extremes _diagonal_extremes(const EigenJob* job) noexcept nogil:
    cdef Extremes extremes = no_extremes()
    cdef Py_ssize_t i
    for i in range(job.order):
        note_diagonal_entry(&extremes, splat(job.matrix[i * (job.order + 1)]))
    return extremes


cdef inline bint _is_mild(const Extremes* extremes) noexcept nogil:
    return first_lane(extremes.widest) <= MILD_GRADING * first_lane(extremes.narrowest)


cdef inline bint allows_absolute_error(
    const EigenJob* job, double ulps, double narrowest, double widest
) noexcept nogil:
    """Whether the diagonal alone shows that an error of `ulps` of the largest eigenvalue keeps the promise."""
    if job.accuracy == ABSOLUTE or (job.accuracy == IF_DEFINITE and narrowest <= 0):
        return True
    return (
        job.accuracy != OWN_PRECISION
        and ulps * DBL_EPSILON * widest <= _relative_allowance(job.eps, job.accuracy) * narrowest
    )


cdef bint is_steeply_graded(const EigenJob* job) noexcept nogil:
    """Whether the diagonal alone shows that a tridiagonal solver is not worth trying."""
    if job.accuracy == OWN_PRECISION:
        return True
    cdef Extremes extremes = _diagonal_extremes(job)
    cdef double widest = first_lane(extremes.widest)
    cdef double narrowest = first_lane(extremes.narrowest) if is_semidefinite(job) or any_lane(extremes.positive) else 0
    cdef double bar = SOLVER_ULPS * DBL_EPSILON * widest / promised_tolerance(job.eps)
    if job.count < job.order:
        bar *= tie_factor(job.order)
    if narrowest >= bar or allows_absolute_error(job, SOLVER_ULPS, narrowest, widest):
        return False
    if job.accuracy == REFINED_LATER and job.count == job.order and _is_mild(&extremes):
        return False
    cdef Py_ssize_t i, wide = 0
    for i in range(job.order):
        wide += job.matrix[i * (job.order + 1)] >= bar
    return wide < job.count


cdef inline double _diagonal_along(const EigenJob* job, const double* axis) noexcept nogil:
    """What the axis' eigenvalue would be if the matrix had only its diagonal."""
    cdef Py_ssize_t c
    cdef double total = 0
    for c in range(job.order):
        total += axis[c] * axis[c] * job.matrix[c * (job.order + 1)]
    return total


cdef inline bint _has_ties(const EigenJob* job) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint tied = False
    for i in range(1, job.count):
        tied |= job.values[i - 1] - job.values[i] <= job.error * tie_factor(job.order)
    return tied


cdef bint _axes_keep_promise(const EigenJob* job, double tolerance, double narrowest) noexcept nogil:
    cdef Py_ssize_t i, last = job.count - 1
    cdef double allowance = _relative_allowance(job.eps, job.accuracy) * job.values[0] / _diagonal_along(job, job.axes)
    cdef double along, relative = 0
    cdef bint kept = True
    for i in range(last, 0, -1):
        if job.error <= tolerance * job.values[i]:
            break
        along = _diagonal_along(job, job.axes + i * job.order)
        if is_semidefinite(job) and job.values[i] < BLEND_ERRORS * job.error:
            along = narrowest  # this axis may be a blend of a null direction and a small real one
        kept = kept and job.error <= allowance * along
        relative = max(relative, allowance * along / max(job.values[i], job.error))
    return kept or (job.accuracy == IF_DEFINITE and job.error <= relative * max(job.values[last], job.error))


cdef bint _is_kept(const EigenJob* job) noexcept nogil:
    """Whether an absolute error of `job.error` does. Without axes it may say no needlessly."""
    cdef double last = job.values[job.count - 1], tolerance = promised_tolerance(job.eps)
    if job.accuracy == ABSOLUTE or job.error * tie_factor(job.order) <= tolerance * last:
        return True
    if job.count < job.order or _has_ties(job):
        tolerance /= tie_factor(job.order)
    cdef Extremes extremes = _diagonal_extremes(job)
    extremes.first, extremes.last, extremes.least = splat(job.values[0]), splat(last), splat(last)
    if not any_lane(may_break_promise(&extremes, splat(job.error), job.order, tolerance, job.eps, job.accuracy)):
        return True
    if job.axes != NULL and _axes_keep_promise(job, tolerance, first_lane(extremes.narrowest)):
        return True
    return job.accuracy == REFINED_LATER and last < BLEND_ERRORS * job.error and _is_mild(&extremes)


cdef bint keeps_promise(EigenJob* job) noexcept nogil:
    """If so, and values tie, `job.error` is widened to what callers can rely on."""
    if not _is_kept(job):
        return False
    if job.order > TIED_ORDER // 2 and _has_ties(job):
        job.error *= 1 + job.order / <double>TIED_ORDER
    return True


cdef inline bint may_be_singular(const EigenJob* job) noexcept nogil:
    """`eigh` promises nothing for such a matrix, though a covariance's small variances are promised all the same."""
    return job.accuracy == IF_DEFINITE and job.values[job.count - 1] <= job.error * tie_factor(job.order)


cdef inline double inner_product(const double* a, const double* b, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t whole = (order - 1) // LANES * LANES
    cdef vec rest = load_first(a + whole, order - whole) * load_first(b + whole, order - whole)
    return dot(a, b, whole // LANES) + lane_sum(rest)


cdef bint is_null_axis(const EigenJob* job, const double* axis) noexcept nogil:
    """Whether its Rayleigh quotient shows a cond so large that the promise is of no digit at all."""
    cdef Py_ssize_t i
    cdef double quotient = 0
    for i in range(job.order):
        quotient += axis[i] * inner_product(job.matrix + i * job.order, axis, job.order)
    return 2 * quotient <= _relative_allowance(job.eps, job.accuracy) * _diagonal_along(job, axis)
