from fastpca._kernels.interface cimport Task

cdef extern from * nogil:
    bint swap_if_equal "__sync_bool_compare_and_swap"(Py_ssize_t* place, Py_ssize_t old, Py_ssize_t new)
    Py_ssize_t _load "__atomic_load_n"(const Py_ssize_t* place, int order)
    enum:
        _SEQUENTIAL "__ATOMIC_SEQ_CST"


cdef inline Py_ssize_t shared_value(const Py_ssize_t* place) noexcept nogil:
    return _load(place, _SEQUENTIAL)


cdef inline void raise_to(Py_ssize_t* place, Py_ssize_t value) noexcept nogil:
    """Atomically place = max(place, value)."""
    cdef Py_ssize_t old = shared_value(place)
    while old < value and not swap_if_equal(place, old, value):
        old = shared_value(place)


cdef int muster(Py_ssize_t tasks, double nanoseconds) except -1
cdef int run_tasks(Task task, void* plan, Py_ssize_t count) noexcept nogil
cdef int run_watched_tasks(Task task, void* plan, Py_ssize_t count) except -1 nogil
