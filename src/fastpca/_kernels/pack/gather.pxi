# Gathering strided or byte-swapped elements into a run that vectors can load.

cdef inline void _gather(
    Py_ssize_t size, Py_ssize_t stride, const char* source, Py_ssize_t count, char* run
) noexcept nogil:
    cdef Py_ssize_t e
    for e in range(count):
        memcpy(run + e * size, source + e * stride, size)


cdef inline bint gathers_quickly(Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    return stride == 2 * size or (size >= 4 and (stride == 3 * size or stride == 4 * size))


cdef inline void _gather_sized(
    Py_ssize_t size, bint swapped, Py_ssize_t stride, const char* source, Py_ssize_t count, char* run
) noexcept nogil:
    """The compiler turns the strides of narrow tables into shuffles, once they are constants."""
    cdef Py_ssize_t e, b
    if stride == 2 * size:
        _gather(size, 2 * size, source, count, run)
    elif stride == 3 * size and size >= 4:
        _gather(size, 3 * size, source, count, run)
    elif stride == 4 * size and size >= 4:
        _gather(size, 4 * size, source, count, run)
    else:
        _gather(size, stride, source, count, run)
    if not swapped:
        return
    for e in range(count):
        for b in range(size // 2):
            run[e * size + b], run[e * size + size - 1 - b] = run[e * size + size - 1 - b], run[e * size + b]


cdef void gather(int kind, Py_ssize_t stride, const char* source, Py_ssize_t count, char* run) noexcept nogil:
    """For elements of at most 8 bytes. They arrive in this machine's byte order."""
    cdef Py_ssize_t size = kind_size(kind)
    if size == 8:
        _gather_sized(8, kind & SWAPPED, stride, source, count, run)
    elif size == 4:
        _gather_sized(4, kind & SWAPPED, stride, source, count, run)
    elif size == 2:
        _gather_sized(2, kind & SWAPPED, stride, source, count, run)
    else:
        _gather_sized(1, False, stride, source, count, run)
