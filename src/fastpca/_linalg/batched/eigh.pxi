# `eigh` and `eigvalsh` on one matrix or a stack: argument checks, and the choice of kernel or LAPACK.

from collections import namedtuple

import numpy as np

from fastpca._linalg.eigen.native import lapack_eigenpairs
from fastpca._linalg.products.native import check_out
from fastpca._runtime.errors import BadValueError

cimport numpy as cnp

from fastpca._linalg.eigen.native cimport check_order, eigen_nanoseconds, explain_matrix, symmetric_copy
from fastpca._runtime.native cimport as_array, doubles, new_record
from fastpca._kernels.abi.base cimport OK
from fastpca._kernels.abi.batched cimport StackJob, result_eps
from fastpca._kernels.abi.eigen cimport JACOBI, LOWER, UPPER, EigenJob

cdef object _Result = namedtuple("EighResult", ["eigenvalues", "eigenvectors"], module=__name__)
EighResult = _Result


cdef _by_lapack(StackJob* job, array, values, vectors):
    cdef bint with_axes = vectors is not None
    cdef EigenJob found
    found.order, found.count = job.stack.item.cols, job.count
    for item in range(job.items.count):
        index = item_index(array, item)
        try:
            matrix = symmetric_copy(array[index], "A", job.triangle, index)
        except BadValueError:
            if not job.keep_going:
                raise
            for result in (values, vectors)[: 1 + with_axes]:
                result[index] = np.nan
            continue
        pairs = lapack_eigenpairs(matrix, job.count, result_eps(&job.results), with_axes, job.results.single)
        found.values, found.axes = doubles(pairs[0]), doubles(pairs[1]) if with_axes else NULL
        batched_kernels.write_eigenpairs(&found, &job.results, item)


cdef bint _is_ready(out, cnp.ndarray array, int leading, Py_ssize_t rows, Py_ssize_t cols, bint single) noexcept:
    """Whether `out` is just like what `new_results` would make."""
    cdef int axis
    if not (cnp.PyArray_CheckExact(out) and cnp.PyArray_NDIM(<cnp.ndarray>out) == leading + 1 + (cols >= 0)):
        return False
    cdef cnp.ndarray result = <cnp.ndarray>out
    for axis in range(leading):
        if cnp.PyArray_DIM(result, axis) != cnp.PyArray_DIM(array, axis):
            return False
    return (
        cnp.PyArray_DIM(result, leading) == rows and (cols < 0 or cnp.PyArray_DIM(result, leading + 1) == cols)
        and cnp.PyArray_TYPE(result) == (cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE) and cnp.PyArray_ISCARRAY(result)
    )


cdef inline bint _are_apart(cnp.ndarray result, cnp.ndarray other) noexcept:
    """False may be needless. `result` is contiguous."""
    cdef const char* start = cnp.PyArray_BYTES(result)
    cdef const char* other_start = cnp.PyArray_BYTES(other)
    return cnp.PyArray_IS_C_CONTIGUOUS(other) and (
        start + cnp.PyArray_NBYTES(result) <= other_start or other_start + cnp.PyArray_NBYTES(other) <= start
    )


cdef cnp.ndarray _result_array(out, cnp.ndarray array, values, Py_ssize_t rows, Py_ssize_t cols, bint single):
    """`out`, if the kernels can write to it, or else a new array. `out` may overlap neither `array` nor `values`."""
    cdef int leading = cnp.PyArray_NDIM(array) - 2
    if out is None:
        return new_results(array, leading, rows, cols, single)
    cdef bint ready = _is_ready(out, array, leading, rows, cols, single)
    if not (ready and _are_apart(out, array) and (values is None or _are_apart(out, values))):
        shape = (*(<object>array).shape[:leading], rows)
        check_out(out, shape if cols < 0 else (*shape, cols), (array, values))
    return out if ready else new_results(array, leading, rows, cols, single)


cdef inline _delivered(out, cnp.ndarray result):
    if out is None or out is result:
        return result
    out[...] = result
    return out


def solve(A, top, method, UPLO, invalid, bint with_vectors, out=None):
    values_out, vectors_out = out, None
    if with_vectors and out is not None:
        if not (isinstance(out, tuple) and len(<tuple>out) == 2):
            raise TypeError(f"out must be a tuple (eigenvalues, eigenvectors), not {type(out).__name__}")
        values_out, vectors_out = (<tuple>out)[0], (<tuple>out)[1]
    cdef cnp.ndarray array = as_array(A, "A", invalid != "raise"), values, vectors = None
    cdef int leading = cnp.PyArray_NDIM(array) - 2
    if leading < 0 or cnp.PyArray_DIM(array, leading) != cnp.PyArray_DIM(array, leading + 1):
        raise ValueError(f"A must be a square matrix or a stack of them, but has shape {(<object>array).shape}")
    cdef Py_ssize_t order = cnp.PyArray_DIM(array, leading)
    cdef StackJob job
    start_job(&job, array, invalid)
    job.count = check_count(top, "top", order, "the order of A")
    if UPLO is not None:
        if UPLO not in ("L", "U", "l", "u"):
            raise ValueError(f'UPLO must be "L", "U" or None, not {UPLO!r}')
        job.triangle = LOWER if UPLO in "Ll" else UPPER
    cdef bint only_lapack = False
    if method != "auto":
        if method not in ("jacobi", "lapack"):
            raise ValueError(f'method must be "auto", "jacobi" or "lapack", not {method!r}')
        job.method, only_lapack = JACOBI, method == "lapack"
    check_order(order)

    values = _result_array(values_out, array, None, job.count, -1, job.results.single)
    job.results.values = cnp.PyArray_BYTES(values)
    if with_vectors:
        vectors = _result_array(vectors_out, array, values_out, order, job.count, job.results.single)
        job.results.axes = cnp.PyArray_BYTES(vectors)
    cdef int status = OK
    cdef double each = eigen_nanoseconds(order, job.count if with_vectors else 0)
    if order and only_lapack:
        _by_lapack(&job, array, values, vectors)
    elif order:
        status = run_stack(batched_kernels.eigen_stack, &job, each / 3 if order < 8 else each)
    if status != OK:
        index = item_index(array, job.failed)
        explain_matrix(status, array[index], "A", job.triangle, index)
    if not with_vectors:
        return _delivered(values_out, values)
    return new_record(_Result, (_delivered(values_out, values), _delivered(vectors_out, vectors)))
