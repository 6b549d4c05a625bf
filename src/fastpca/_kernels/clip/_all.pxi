# Limiting each column to an interval. NaN and infinity are kept, so that the next kernel still reports them.

from fastpca._kernels.abi.clip cimport *


cdef inline vec _clipped(vec value, vec low, vec high) noexcept nogil:
    return select(are_finite(value), smaller(larger(value, low), high), value)


cdef int clip_dense(ClipJob* job, Arena* _arena) noexcept nogil:
    cdef const real* low = <real*>job.low
    cdef const real* high = <real*>job.high
    cdef const real* source
    cdef real* target
    cdef Py_ssize_t line, block, i, count, length = job.length
    cdef bint lines_are_columns = job.lines_are_columns
    cdef vec value
    for line in range(job.lines.start, job.lines.start + job.lines.count):
        source, target = <real*>(job.data + line * job.stride), <real*>job.out + line * length
        for block in range(vectors_in(length)):
            i = block * LANES
            count = min(length - i, <Py_ssize_t>LANES)
            value = load_first(source + i, count)
            if lines_are_columns:
                value = _clipped(value, splat(low[line]), splat(high[line]))
            else:
                value = _clipped(value, load_first(low + i, count), load_first(high + i, count))
            store_first(target + i, value, count)
    return OK


cdef int clip_entries(ClipJob* job, Arena* _arena) noexcept nogil:
    cdef Py_ssize_t entry, column
    cdef bint wide = kind_size(job.indices.kind) == 8
    cdef real value
    for entry in range(job.lines.start, job.lines.start + job.lines.count):
        column = (<int64_t*>job.indices.data)[entry] if wide else (<int32_t*>job.indices.data)[entry]
        value = (<real*>job.data)[entry]
        if isfinite(value):
            value = min(max(value, (<real*>job.low)[column]), (<real*>job.high)[column])
        (<real*>job.out)[entry] = value
    return OK


cdef ClipKernels _clip_kernels
_clip_kernels.clip_dense = <Kernel>clip_dense
_clip_kernels.clip_entries = <Kernel>clip_entries
tables["clip"] = PyCapsule_New(&_clip_kernels, NULL, NULL)
