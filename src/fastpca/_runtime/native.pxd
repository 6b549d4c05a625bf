cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM
from fastpca._kernels.abi.base cimport Centering, Column, Kernel, Span, Stack, Table, Task

# The body of a parallel loop. It gets the number of its part, and the items in that part.
ctypedef int (*LoopBody)(void* context, Py_ssize_t part, Span items) noexcept nogil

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


cdef int start_workers(Py_ssize_t tasks, double nanoseconds) except -1
cdef int run_tasks(Task task, void* plan, Py_ssize_t count) noexcept nogil
cdef int run_watched_tasks(Task task, void* plan, Py_ssize_t count) except -1 nogil


cdef const void* kernel_table(str folder, bint single) except NULL
cdef int run(Kernel kernel, void* job) noexcept nogil
cdef int call(Kernel kernel, void* job, double nanoseconds) except -1
cdef int parallel_for(
    LoopBody body, void* context, Span items, Py_ssize_t parts, Py_ssize_t multiple, double nanoseconds
) except -1
cdef int nested_parallel_for(
    LoopBody body, void* context, Span items, Py_ssize_t parts, Py_ssize_t multiple
) noexcept nogil
cdef Py_ssize_t task_count(double nanoseconds, Py_ssize_t most) noexcept nogil


cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject* type, Py_ssize_t size)


cdef class Columns:
    cdef readonly tuple arrays
    cdef readonly tuple shape
    cdef Column* columns
    cdef int kind


cpdef cnp.ndarray as_array(value, str name, bint masked_as_nan=*)
cpdef bint is_single(block) except -1
cpdef double check_ddof(ddof) except -1
cdef int kind_of(cnp.ndarray array) noexcept
cdef Table table_of(block) except *
cdef Column column_in(cnp.ndarray array) noexcept
cdef int fill_stack(Stack* stack, cnp.ndarray array, int item_ndim) except -1
cdef Centering centering_of(tuple centering) except *
cdef cnp.ndarray new_array(int ndim, const cnp.npy_intp* shape, bint single, bint zeroed=*)
cdef cnp.ndarray new_matrix(Py_ssize_t rows, Py_ssize_t cols, bint single=*)
cdef cnp.ndarray new_vector(Py_ssize_t size, bint single=*)


cdef inline object new_record(named_tuple, tuple fields):
    """A named tuple's own constructor is Python code, and takes as long as a 3 x 3 eigenproblem."""
    cdef Py_ssize_t i
    record = PyType_GenericAlloc(<PyTypeObject*>named_tuple, len(fields))
    for i in range(len(fields)):
        Py_INCREF(fields[i])
        PyTuple_SET_ITEM(record, i, fields[i])
    return record


cdef inline double* doubles(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)
