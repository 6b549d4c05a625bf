# One symmetric eigenproblem, by the fastest method that keeps the promise.
#
# That is the tridiagonal solver, unless ../accuracy/eigenvalues.pxi finds the matrix too graded. Then a few wide
# columns are set apart. Failing that, the Cholesky factor is split by scale or, if small, rotated by Jacobi's method.

cdef int eigen(EigenJob* job, Arena* arena) noexcept nogil:
    cdef bint automatic = job.method == AUTO
    cdef bint by_scale = automatic and job.order > JACOBI_ORDER and job.accuracy != ABSOLUTE
    if automatic and 2 <= job.order <= DIRECT_ORDER and not exhausted(arena) and solve_direct(job):
        return OK
    cdef Solver solver
    cdef Factor factor
    cdef Levels levels
    cdef size_t start = arena.used, end
    # The methods never run at once, so they share the space.
    take_factor(&factor, arena, job.order)
    if by_scale:
        take_levels(&levels, arena, job)
    end, arena.used = arena.used, start
    take_solver(&solver, arena, job)
    arena.used = max(arena.used, end)
    if exhausted(arena):
        return NEEDS_WORKSPACE

    cdef bint solved = automatic and not is_steeply_graded(job) and solve_tridiagonal(&solver, arena)
    if solved and tridiagonal_suffices(&solver, arena):
        return OK
    if by_scale and job.accuracy != OWN_PRECISION and solve_around_wide_columns(job, &factor, &levels):
        return OK
    if not factorise(&factor, job, 0, arena):
        if automatic and (solved or solve_tridiagonal(&solver, arena)):
            return OK  # an indefinite matrix is promised no more
        factorise(&factor, job, shift_to_definite(job), arena)
    if by_scale:
        return solve_by_scale(job, &factor, &levels, arena)
    return solve_jacobi(job, &factor)
