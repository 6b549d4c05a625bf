# Runs the kernels that turn the axes `(m, k, d)` of many PCAs, in place.

from fastpca._kernels.abi.batched cimport SignJob


cdef SignJob _sign_job(cnp.ndarray axes) noexcept:
    cdef SignJob job
    job.axes, job.single = cnp.PyArray_BYTES(axes), cnp.PyArray_ITEMSIZE(axes) == 4
    job.items = span(0, cnp.PyArray_DIM(axes, 0))
    job.count, job.d = cnp.PyArray_DIM(axes, 1), cnp.PyArray_DIM(axes, 2)
    return job


def follow_signs(cnp.ndarray axes):
    """Turn each axis to the side of the last valid one."""
    cdef SignJob job = _sign_job(axes)
    call(batched_kernels.follow_signs, &job, cnp.PyArray_SIZE(axes))


cdef int _face_part(void* context, Py_ssize_t _part, Span items) noexcept nogil:
    cdef SignJob job = (<SignJob*>context)[0]
    job.items = items
    return run(batched_kernels.face_targets, &job)


def face_targets(cnp.ndarray axes, Py_ssize_t axis, cnp.ndarray targets, cnp.ndarray origins):
    """Turn this axis of each item to the side of its row of `targets - origins`. `origins` may be None."""
    cdef SignJob job = _sign_job(axes)
    job.axis, job.targets, job.origins.data = axis, table_of(targets), NULL
    if origins is not None:
        job.origins = table_of(origins)
    cdef double nanoseconds = 2 * job.items.count * job.d
    parallel_for(_face_part, &job, job.items, task_count(nanoseconds, job.items.count), 1, nanoseconds)
