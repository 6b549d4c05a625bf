# Arrays as the kernels see them: a pointer, strides and an element type. Nothing is copied.

import numpy as np

from fastpca._runtime.bfloat16 import is_bfloat16
from fastpca._runtime.convert import to_real_array
from fastpca._runtime.errors import check_memory

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport isfinite

from fastpca._kernels.abi.base cimport (
    BF16, BOOL, F16, F32, F64, I16, I32, I64, I8, LONG_DOUBLE, SWAPPED, U16, U32, U64, U8, is_narrow_float,
    no_centering, strided_table,
)


cdef int kind_of(cnp.ndarray array) noexcept:
    """-1 for anything but real numbers."""
    cdef int kind, number = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if number == cnp.NPY_DOUBLE:
        kind = F64
    elif number == cnp.NPY_FLOAT:
        kind = F32
    elif number == cnp.NPY_FLOAT16:
        kind = F16
    elif number == cnp.NPY_LONGDOUBLE:
        kind = LONG_DOUBLE if size > 8 else F64  # On Windows, NumPy's may be shorter than the compiler's.
    elif number == cnp.NPY_BOOL:
        kind = BOOL
    elif cnp.PyTypeNum_ISSIGNED(number):
        kind = I8 if size == 1 else I16 if size == 2 else I32 if size == 4 else I64
    elif cnp.PyTypeNum_ISUNSIGNED(number):
        kind = U8 if size == 1 else U16 if size == 2 else U32 if size == 4 else U64
    elif size == 2 and is_bfloat16(array.dtype):
        kind = BF16
    else:
        return -1
    return kind if cnp.PyArray_ISNOTSWAPPED(array) else kind + SWAPPED


def is_plain(value, /):
    """Whether this is an ndarray, and no subclass, of numbers that the kernels read."""
    return cnp.PyArray_CheckExact(value) and kind_of(<cnp.ndarray>value) >= 0


cpdef cnp.ndarray as_array(value, str name, bint masked_as_nan=False):
    """`value` as an ndarray of real numbers, of whatever type and layout it has."""
    if cnp.PyArray_CheckExact(value) and kind_of(<cnp.ndarray>value) >= 0:
        return <cnp.ndarray>value
    return to_real_array(value, name, masked_as_nan)


cpdef double check_ddof(ddof) except -1:
    cdef double value
    try:
        value = ddof
    except TypeError:
        raise TypeError(f"ddof must be a number, not {type(ddof).__name__}") from None
    if not (isfinite(value) and value >= 0):
        raise ValueError(f"ddof must be finite and not negative, not {ddof}")
    return value


cdef class Columns:
    """A table whose columns are separate 1-D arrays of any real types, as in a dataframe."""

    def __cinit__(self, arrays):
        cdef Py_ssize_t c
        self.arrays = tuple([as_array(array, "X") for array in arrays])
        if not self.arrays or any([array.shape != (len(self.arrays[0]),) for array in self.arrays]):
            raise ValueError("X must have at least one column, and its columns one length")
        self.shape = (len(self.arrays[0]), len(self.arrays))
        self.columns = <Column*>PyMem_Malloc(len(self.arrays) * sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        self.kind = F32
        for c in range(len(self.arrays)):
            self.columns[c] = column_in(self.arrays[c])
            if not is_narrow_float(self.columns[c].kind):
                self.kind = F64

    def __dealloc__(self):
        PyMem_Free(self.columns)

    def __getitem__(self, index):
        """`[rows]` or `[rows, column slice]`."""
        rows, cols = index if isinstance(index, tuple) else (index, slice(None))
        return Columns([array[rows] for array in self.arrays[cols]])

    def __array__(self, dtype=None, copy=None):
        return np.stack(self.arrays, axis=1, dtype=dtype)


cpdef bint is_single(block) except -1:
    """Whether results for this array or `Columns` are float32."""
    return is_narrow_float((<Columns>block).kind if type(block) is Columns else kind_of(<cnp.ndarray?>block))


cdef Column column_in(cnp.ndarray array) noexcept:
    cdef Column column
    column.data, column.stride, column.kind = cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), kind_of(array)
    return column


cdef Table table_of(block) except *:
    """Of `Columns`, or of an array's last two axes; a 1-D array is one row."""
    cdef Table table
    cdef Columns columns
    if type(block) is Columns:
        columns = <Columns>block
        table = strided_table(NULL, columns.kind, columns.shape[0], columns.shape[1], columns.columns[0].stride, 0)
        table.columns = columns.columns
        return table
    cdef cnp.ndarray array = <cnp.ndarray?>block
    cdef int last = cnp.PyArray_NDIM(array) - 1
    return strided_table(
        cnp.PyArray_DATA(array), kind_of(array),
        cnp.PyArray_DIM(array, last - 1) if last else 1, cnp.PyArray_DIM(array, last),
        cnp.PyArray_STRIDE(array, last - 1) if last else 0, cnp.PyArray_STRIDE(array, last),
    )


cdef int fill_stack(Stack* stack, cnp.ndarray array, int item_ndim) except -1:
    """Leading axes that are evenly spaced become one."""
    cdef int axis, last = 0
    cdef Py_ssize_t size, stride
    stack.item = table_of(array)
    if item_ndim == 1:
        stack.item.rows, stack.item.row_stride = 1, 0
    stack.shape[0], stack.strides[0] = 1, 0
    for axis in range(cnp.PyArray_NDIM(array) - item_ndim):
        size, stride = cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis)
        stack.item.end += max((size - 1) * stride, 0)
        if size == 1:
            continue
        if stack.shape[last] != 1 and stack.strides[last] != size * stride:
            last += 1
            stack.shape[last] = 1
        stack.shape[last] *= size
        stack.strides[last] = stride
    stack.ndim = last + 1
    return 0


cdef inline const double* _optional_doubles(array) except? NULL:
    if array is None:
        return NULL
    if cnp.PyArray_TYPE(<cnp.ndarray?>array) != cnp.NPY_DOUBLE or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError("a centering must be made of contiguous float64 arrays")
    return doubles(array)


cdef Centering centering_of(tuple centering) except *:
    """From None, or (mean_hi, mean_lo, scale), any of which may be None."""
    cdef Centering result = no_centering()
    if centering is not None:
        result.mean_hi = _optional_doubles(centering[0])
        result.mean_lo = _optional_doubles(centering[1])
        result.scale = _optional_doubles(centering[2])
    return result


cdef cnp.ndarray new_array(int ndim, const cnp.npy_intp* shape, bint single, bint zeroed=False):
    cdef double size = 4 if single else 8
    cdef int axis, number = cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE
    for axis in range(ndim):
        size *= shape[axis]
    if size > 1e7:
        check_memory(size, f"an array of shape {tuple([shape[axis] for axis in range(ndim)])}")
    if zeroed:
        return cnp.PyArray_ZEROS(ndim, <cnp.npy_intp*>shape, number, False)
    return cnp.PyArray_SimpleNew(ndim, <cnp.npy_intp*>shape, number)


cdef cnp.ndarray new_matrix(Py_ssize_t rows, Py_ssize_t cols, bint single=False):
    cdef cnp.npy_intp[2] shape = [rows, cols]
    return new_array(2, shape, single)


cdef cnp.ndarray new_vector(Py_ssize_t size, bint single=False):
    return new_array(1, <cnp.npy_intp*>&size, single)
