# Other signs for the axes of many PCAs than the sign rule gives them. The axis of an item that is NaN stays NaN.

cdef inline void _multiply_axis(int kind, char* axis, Py_ssize_t d, double sign) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(d):
        put(axis, c, sign * element(axis + c * kind_size(kind), kind) + 0, kind == F32)


cdef inline void _follow_signs(int kind, const SignJob* job) noexcept nogil:
    cdef Py_ssize_t item, i, c, size = kind_size(kind), d = job.d
    cdef const char* last = NULL
    cdef char* axes
    cdef double overlap
    for item in range(job.items.start, job.items.start + job.items.count):
        axes = job.axes + item * job.count * d * size
        if isnan(element(axes, kind)):
            continue
        if last != NULL:
            for i in range(job.count):
                overlap = 0
                for c in range(i * d, (i + 1) * d):
                    overlap += element(axes + c * size, kind) * element(last + c * size, kind)
                if overlap < 0:
                    _multiply_axis(kind, axes + i * d * size, d, -1)
        last = axes


cdef int follow_signs(SignJob* job, Arena* _arena) noexcept nogil:
    """Turn each axis to the side of the same axis in the last item that is not NaN."""
    if job.single:
        _follow_signs(F32, job)
    else:
        _follow_signs(F64, job)
    return OK


cdef inline void _face_targets(int kind, const SignJob* job) noexcept nogil:
    cdef Table targets = job.targets, origins = job.origins
    cdef Py_ssize_t item, c, size = kind_size(kind), d = job.d
    cdef char* axis
    cdef double overlap, direction
    for item in range(job.items.start, job.items.start + job.items.count):
        axis, overlap = job.axes + (item * job.count + job.axis) * d * size, 0
        for c in range(d):
            direction = element(targets.data + item * targets.row_stride + c * targets.col_stride, targets.kind)
            if origins.data != NULL:
                direction -= element(origins.data + item * origins.row_stride + c * origins.col_stride, origins.kind)
            overlap += direction * element(axis + c * size, kind)
        _multiply_axis(kind, axis, d, 1 - 2 * (overlap < 0))  # a branch would be mispredicted half of the time


cdef int face_targets(SignJob* job, Arena* _arena) noexcept nogil:
    """Turn one axis of each item to the side of its target."""
    if job.single:
        _face_targets(F32, job)
    else:
        _face_targets(F64, job)
    return OK
