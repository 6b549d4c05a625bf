# Runs the kernels over the windows of a series.

from numpy.lib.stride_tricks import sliding_window_view

from libc.math cimport sqrt

from fastpca._kernels.abi.base cimport share
from fastpca._runtime.native cimport new_matrix

cdef enum:
    STATE_DOUBLES = 2_000_000  # that the tasks of a growing window may hold together
    GAP_EXPONENT = 400  # each column's largest cell is scaled to about 2 ** this, so that squares stay in range


cdef int _run_growing(StackJob* job, double each) except -1:
    """Each task starts from the state before its first item, which a quick serial pass finds."""
    cdef Py_ssize_t task, items = job.items.count, size = batched_kernels.state_size(job)
    cdef Py_ssize_t tasks = task_count(each * items, min(items // 16, 2 + STATE_DOUBLES // size))
    cdef int status
    states = new_matrix(tasks, size)
    states.fill(0)
    job.window.states, job.across_lanes = doubles(states), fills_lanes(job)
    cdef StackJob skip = job[0]
    for task in range(1, tasks):
        states[task] = states[task - 1]
        skip.part, skip.items = task, span(share(items, tasks, task, 1).start - 1, 1)
        if (status := call(batched_kernels.rolling, &skip, each * items / tasks)) != OK:
            return status
    return run_parts(batched_kernels.rolling, job, tasks, 1, each * items)


cdef cnp.ndarray _column_gains(cnp.ndarray X):
    finite = np.isfinite(X) if np.isinf([np.fmax.reduce(X, None), np.fmin.reduce(X, None)]).any() else True
    peaks = np.fmax(np.fmax.reduce(X, initial=0, where=finite), -np.fmin.reduce(X, initial=0, where=finite))
    return np.ldexp(1.0, np.minimum(GAP_EXPONENT - np.frexp(peaks.astype(np.float64))[1], 1000))


def rolling_pca(
    cnp.ndarray X, tuple options, Py_ssize_t window, double halflife, Py_ssize_t step, double min_periods,
    bint pairwise, explain,
):
    """`window` is 0 for one that grows, and `halflife` is infinite unless its weights decay."""
    cdef StackJob job
    cdef Py_ssize_t n = cnp.PyArray_DIM(X, 0), d = cnp.PyArray_DIM(X, 1)
    weights, newest = options[1], X[max(window, 1) - 1 :: step]
    _start_pca(&job, X, options, window or d, "min(window, d)")
    job.items, job.usual_rows = span(0, len(newest)), window
    parts = _new_parts(&job, newest, 1, pairwise or not window)
    parts[6] = new_results(newest, 1, d, -1, job.results.single)
    job.results.newest, job.window.newest = cnp.PyArray_BYTES(parts[6]), table_of(newest)
    job.window.length, job.window.step, job.window.halflife = window, step, halflife
    job.window.min_periods, job.window.pairwise, job.usual_rows = min_periods, pairwise, d

    cdef double each = 3 * _moments_nanoseconds(min(step, n), d) + eigen_nanoseconds(d, job.count) + 300
    if pairwise:
        gains = _column_gains(X)
        job.window.gains = doubles(gains)
        each += 3.0 * min(step, n) * d * (d + 8)
    if window and not pairwise and gram_beats_lanes(window, d) and (weights is None or not min_periods):
        # Such windows gain nothing from their overlap, so they are the items of a stack.
        fill_stack(&job.stack, sliding_window_view(X, window, 0)[::step].swapaxes(1, 2), 2)
        if weights is not None:
            fill_stack(&job.weights, sliding_window_view(weights, window)[::step], 1)
        job.usual_rows = window
        return _finish(&job, _run_items(&job), parts, explain)
    check_matrices_fit(d, (5 if pairwise else 1) * (6 + 2 * sqrt(window // step)))
    if not window:
        return _finish(&job, _run_growing(&job, each), parts, explain)
    # A task starts by summing one whole window, which is quick beside a sixteenth as many solves.
    return _finish(&job, run_stack(batched_kernels.rolling, &job, each, window // step // 16 + 1), parts, explain)
