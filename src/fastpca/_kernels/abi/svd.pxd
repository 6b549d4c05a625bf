# What the kernels in ../svd take and return.

from fastpca._kernels.abi.base cimport Kernel

cdef struct SvdJob:
    Py_ssize_t rows, d
    const double* matrix  # rows x d, whose matrix.T @ matrix is a covariance
    double column_error  # of each column, as a share of its length
    Py_ssize_t count  # from min(rows, d) to d
    double* values  # the `count` largest squared singular values, descending
    double* axes  # count x d
    double eps  # of the result type

cdef struct SvdKernels:
    Kernel jacobi_svd
