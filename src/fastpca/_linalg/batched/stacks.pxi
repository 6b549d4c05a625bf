# Runs a kernel over the items of a stack, cut into tasks by its shape alone.

import numpy as np

from fastpca._runtime.checks import check_integer

from fastpca._runtime.native cimport call, parallel_for, run, task_count
from fastpca._runtime.native cimport fill_stack, new_array
from fastpca._runtime.native cimport raise_to
from fastpca._kernels.abi.base cimport MAX_AXES, OK, Span, is_narrow_float, span
from fastpca._kernels.abi.batched cimport LANE_ORDER
from fastpca._kernels.abi.eigen cimport AUTO, BOTH

cdef enum:
    LANE_ITEMS = 6  # fewer items than this leave so many lanes idle that one at a time is faster
    WIDEST_VECTOR = 8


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
    job.items, job.count = span(0, items), job.stack.item.cols
    job.standardize, job.method, job.triangle, job.ddof = False, AUTO, BOTH, 1
    job.weights.item.data = job.neighbors.indices.data = job.neighbors.offsets.data = NULL
    job.results.single = is_narrow_float(job.stack.item.kind)
    job.results.mean = job.results.values = job.results.ratios = job.results.axes = job.results.matrices = NULL
    job.failed, job.overflowed = 0, False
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


cdef bint fills_lanes(const StackJob* job) noexcept:
    return job.items.count >= LANE_ITEMS and job.stack.item.cols <= LANE_ORDER and job.method == AUTO


cdef enum:
    STATUS_RADIX = 256  # above any status

cdef struct StackTasks:
    StackJob* job
    Kernel kernel
    Py_ssize_t fault  # the items from the first at fault on, times STATUS_RADIX, plus its status
    Py_ssize_t overflowed


cdef int _run_stack_task(void* plan, Py_ssize_t _part, Span items) noexcept nogil:
    cdef StackTasks* shares = <StackTasks*>plan
    cdef StackJob job = shares.job[0]
    job.items = items
    cdef int status = run(shares.kernel, &job)
    raise_to(&shares.overflowed, job.overflowed)
    if status != OK:
        raise_to(&shares.fault, (shares.job.items.count - job.failed) * STATUS_RADIX + status)
    return status


cdef int run_stack(Kernel kernel, StackJob* job, double each, Py_ssize_t shortest=1) except -1:
    """`each` is an item's time in nanoseconds. On failure, `job.failed` is the first item at fault."""
    job.across_lanes = fills_lanes(job)
    cdef Py_ssize_t multiple = WIDEST_VECTOR if job.across_lanes else 1
    cdef double nanoseconds = each * job.items.count
    cdef Py_ssize_t tasks = task_count(nanoseconds, job.items.count // max(shortest, multiple))
    if tasks == 1:
        return call(kernel, job, nanoseconds)
    cdef StackTasks shares = StackTasks(job, kernel, 0, 0)
    parallel_for(_run_stack_task, &shares, job.items, tasks, multiple, nanoseconds)
    job.failed, job.overflowed = job.items.count - shares.fault // STATUS_RADIX, shares.overflowed
    return shares.fault % STATUS_RADIX
