# `eigh` and `eigvalsh` on one matrix or a stack: argument checks, and the choice of kernel or LAPACK.

from collections import namedtuple

import numpy as np

from fastpca._linalg.eigen.native import lapack_eigenpairs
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


def solve(A, top, method, UPLO, invalid, bint with_vectors):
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

    values = new_results(array, leading, job.count, -1, job.results.single)
    job.results.values = cnp.PyArray_BYTES(values)
    if with_vectors:
        vectors = new_results(array, leading, order, job.count, job.results.single)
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
    return new_record(_Result, (values, vectors)) if with_vectors else values
