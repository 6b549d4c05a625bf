# Runs a kernel over the items of a stack, cut into tasks by its shape alone.

import numpy as np

from fastpca._runtime.checks import check_integer

from fastpca._runtime.native cimport call, parallel_for, run, task_count
from fastpca._runtime.native cimport fill_stack, new_array
from fastpca._kernels.abi.base cimport MAX_AXES, OK, Span, span
from fastpca._kernels.abi.batched cimport LANE_ORDER, set_defaults, suits_gram
from fastpca._kernels.abi.eigen cimport AUTO

cdef enum:
    LANE_ITEMS = 6  # fewer items than this leave so many lanes idle that one at a time is faster
    LANE_PRODUCTS = 2_000_000  # beside the sums of a larger item, its eigenproblem takes no time


cdef int start_job(StackJob* job, cnp.ndarray array, invalid) except -1:
    """A job over all tables in `array`, with no options and no results yet."""
    cdef Py_ssize_t items = 1
    cdef int axis
    job.keep_going = invalid != "raise"
    if job.keep_going and invalid != "nan":
        raise ValueError(f'invalid must be "raise" or "nan", not {invalid!r}')
    fill_stack(&job.stack, array, 2)
    for axis in range(job.stack.ndim):
        items *= job.stack.shape[axis]
    job.items = span(0, items)
    set_defaults(job)
    return 0


cdef Py_ssize_t check_count(count, str name, Py_ssize_t most, str limit) except -1:
    """A number of components from 1 to `most`; None means `most`."""
    if count is None:
        return most
    if type(count) is int and 1 <= count <= most:
        return count
    return check_integer(count, name, 1, most, limit)


cdef cnp.ndarray new_results(cnp.ndarray like, int leading, Py_ssize_t rows, Py_ssize_t cols, bint single):
    """The first `leading` axes of `like`, then `rows`, then `cols` unless that is negative."""
    cdef cnp.npy_intp shape[MAX_AXES + 2]
    cdef int axis
    for axis in range(leading):
        shape[axis] = cnp.PyArray_DIM(like, axis)
    shape[leading], shape[leading + 1] = rows, cols
    return new_array(leading + 1 + (cols >= 0), shape, single)


cdef tuple item_index(cnp.ndarray array, Py_ssize_t item):
    leading = (<object>array).shape[: cnp.PyArray_NDIM(array) - 2]
    return tuple([int(i) for i in np.unravel_index(item, leading)]) if leading else ()


cdef inline bint gram_beats_lanes(Py_ssize_t rows, Py_ssize_t d) noexcept nogil:
    """Measured: the lanes solve a covariance in about the time that one item takes for a Gram matrix of this order."""
    return suits_gram(rows, d) and (d > LANE_ORDER or 2 * rows + 12 <= d)


cdef bint fills_lanes(const StackJob* job) noexcept nogil:
    cdef Py_ssize_t d = job.stack.item.cols
    if job.items.count < LANE_ITEMS or d > LANE_ORDER or job.method != AUTO:
        return False
    if job.results.mean != NULL and gram_beats_lanes(job.usual_rows, d):
        return False
    return job.usual_rows * d * (d + 16) <= LANE_PRODUCTS


cdef struct Outcome:
    int status
    bint overflowed, left_items
    Py_ssize_t failed

cdef struct StackTasks:
    const StackJob* job
    Kernel kernel
    Outcome* outcomes


cdef int _run_part(void* context, Py_ssize_t part, Span items) noexcept nogil:
    cdef const StackTasks* tasks = <StackTasks*>context
    cdef StackJob job = tasks.job[0]
    job.part, job.items = part, items
    cdef int status = run(tasks.kernel, &job)
    tasks.outcomes[part] = Outcome(status, job.overflowed, job.left_items, job.failed)
    return status


cdef int run_parts(Kernel kernel, StackJob* job, Py_ssize_t parts, Py_ssize_t multiple, double nanoseconds) except -1:
    """On failure, `job.failed` is the first item at fault."""
    if parts == 1:
        return call(kernel, job, nanoseconds)
    cdef bytearray memory = bytearray(parts * sizeof(Outcome))
    cdef StackTasks tasks = StackTasks(job, kernel, <Outcome*><char*>memory)
    cdef Py_ssize_t part
    parallel_for(_run_part, &tasks, job.items, parts, multiple, nanoseconds)
    for part in range(parts):
        job.overflowed |= tasks.outcomes[part].overflowed
        job.left_items |= tasks.outcomes[part].left_items
        if tasks.outcomes[part].status != OK:
            job.failed = tasks.outcomes[part].failed
            return tasks.outcomes[part].status
    return OK


cdef int run_stack(Kernel kernel, StackJob* job, double each, Py_ssize_t shortest=1) except -1:
    """`each` is an item's time in nanoseconds, and a task has at least `shortest` of them."""
    job.across_lanes = fills_lanes(job)
    cdef Py_ssize_t multiple = batched_kernels.lanes if job.across_lanes else 1
    cdef double nanoseconds = each * job.items.count
    cdef Py_ssize_t parts = task_count(nanoseconds, job.items.count // max(shortest, multiple))
    return run_parts(kernel, job, parts, multiple, nanoseconds)
