# Runs the kernels that limit each column to an interval.

cimport numpy as cnp

from fastpca._runtime.native cimport column_in, is_single, kernel_table, new_array, parallel_for, run, task_count
from fastpca._kernels.abi.base cimport Kernel, Span, span
from fastpca._kernels.abi.clip cimport ClipJob, ClipKernels

cdef struct ClipTasks:
    ClipJob job
    Kernel kernel


cdef int _clip_part(void* context, Py_ssize_t _part, Span lines) noexcept nogil:
    cdef ClipTasks tasks = (<ClipTasks*>context)[0]
    tasks.job.lines = lines
    return run(tasks.kernel, &tasks.job)


def clip_lines(cnp.ndarray lines, cnp.ndarray low, cnp.ndarray high, bint are_columns=False, cnp.ndarray indices=None):
    """A clipped copy of contiguous rows or columns, or of the sparse entries in the columns `indices`.

    The lines and the bounds are aligned, and all float32 or all float64.
    """
    cdef bint single = is_single(lines)
    cdef const ClipKernels* kernels = <ClipKernels*>kernel_table("clip", single)
    cdef cnp.ndarray out = new_array(cnp.PyArray_NDIM(lines), cnp.PyArray_DIMS(lines), single)
    cdef ClipTasks tasks
    tasks.job.data, tasks.job.stride = cnp.PyArray_BYTES(lines), cnp.PyArray_STRIDE(lines, 0)
    tasks.job.low, tasks.job.high, tasks.job.out = cnp.PyArray_DATA(low), cnp.PyArray_DATA(high), cnp.PyArray_DATA(out)
    if indices is None:
        tasks.kernel = kernels.clip_dense
        tasks.job.length, tasks.job.lines_are_columns = cnp.PyArray_DIM(lines, 1), are_columns
    else:
        tasks.kernel, tasks.job.indices = kernels.clip_entries, column_in(indices)
    cdef Py_ssize_t count = cnp.PyArray_DIM(lines, 0)
    cdef double nanoseconds = 0.5 * cnp.PyArray_SIZE(lines)
    parallel_for(_clip_part, &tasks, span(0, count), task_count(nanoseconds, count), 1, nanoseconds)
    return out
