# One least-squares problem by modified Gram-Schmidt, for a lane whose normal equations cancelled too much.
#
# It loses the digits of the condition number where they lose those of its square (Bjorck, "Solving linear least
# squares problems by Gram-Schmidt orthogonalization", 1967). Collinear columns and data without noise need that.

cdef struct LeastSquares:
    double* design  # its columns, as padded lines; then their orthonormal basis
    double* target  # a padded line
    double* triangle  # R, with the reciprocals of its diagonal
    double* solution
    Py_ssize_t order, step
    LaneMatrix inverse


cdef inline LeastSquares take_least_squares(Arena* arena, Py_ssize_t most, Py_ssize_t step) noexcept nogil:
    return LeastSquares(
        take_reals(arena, most * step), take_reals(arena, step), take_reals(arena, most * most),
        take_reals(arena, most), most, step, take_lane_matrix(arena, most),
    )


cdef void factor_design(LeastSquares* problem, const LaneMatrix* lanes, Py_ssize_t lane) noexcept nogil:
    """Orthonormalise the design, and put the inverse of its Gram matrix into one lane of `lanes`."""
    cdef Py_ssize_t i, j, v, m = problem.order, step = problem.step, vectors = step // LANES
    cdef double* line
    cdef double along
    problem.inverse.m = m
    for i in range(m):
        line = problem.design + i * step
        along = problem.triangle[i * m + i] = 1 / sqrt(dot(line, line, vectors))
        (<double*>lanes.reciprocals)[i * LANES + lane] = along
        problem.inverse.entries[i * m + i] = splat(along)
        for v in range(vectors):
            store(line + v * LANES, load(line + v * LANES) * splat(along))
        for j in range(i + 1, m):
            along = problem.triangle[i * m + j] = dot(line, problem.design + j * step, vectors)
            problem.inverse.entries[j * m + i] = splat(along)
            add_multiple(problem.design + j * step, line, -along, vectors)
    invert_lane_factors(&problem.inverse)
    for i in range(m):
        for j in range(i + 1):
            lane_entries(lanes, lane)[(i * lanes.m + j) * LANES] = first_lane(problem.inverse.entries[i * m + j])


cdef void solve_for_target(LeastSquares* problem) noexcept nogil:
    cdef Py_ssize_t i, j, m = problem.order, step = problem.step
    cdef double* x = problem.solution
    for i in range(m):
        x[i] = dot(problem.design + i * step, problem.target, step // LANES)
        add_multiple(problem.target, problem.design + i * step, -x[i], step // LANES)
    for i in range(m - 1, -1, -1):
        for j in range(i + 1, m):
            x[i] -= problem.triangle[i * m + j] * x[j]
        x[i] *= problem.triangle[i * m + i]
