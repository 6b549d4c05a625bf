cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM

from fastpca._kernels.interface cimport Centering, Column, Stack, Table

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
