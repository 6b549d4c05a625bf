# fastpca's kernels for other extension modules; see docs/backend.md.
#
# The functions are serial, allocate nothing and need no GIL. Matrices are in C order. Rows of the table `x` are
# `stride` >= d elements apart, and everything else is contiguous. Outputs may not overlap inputs.
#
# `work` is `work_size` bytes at any alignment, used by one call at a time. A query gives enough bytes for either
# precision on this CPU, or -1 for a shape that is not allowed.

cdef enum:
    OK = 0
    BAD_ARGUMENT = 1  # a size out of range, or NULL for a required pointer
    SMALL_WORKSPACE = 2
    NOT_FINITE = 3  # NaN or infinity in an input, a negative weight, or a result too large for its type
    NOT_SYMMETRIC = 4
    NOT_CONVERGED = 5
    TOO_FEW_ROWS = 6  # for `ddof`

cdef Py_ssize_t covariance_workspace(Py_ssize_t d) noexcept nogil
cdef Py_ssize_t eigh_workspace(Py_ssize_t d) noexcept nogil
cdef Py_ssize_t eigh_batch_workspace(Py_ssize_t d) noexcept nogil
cdef Py_ssize_t pca_batch_workspace(Py_ssize_t n, Py_ssize_t d) noexcept nogil
cdef Py_ssize_t project_workspace(Py_ssize_t n, Py_ssize_t d, Py_ssize_t k) noexcept nogil
cdef Py_ssize_t reconstruct_workspace(Py_ssize_t n, Py_ssize_t d, Py_ssize_t k) noexcept nogil

# x (n, d) and weights (n) -> mean (d) and out (d, d). `weights` and `mean` may be NULL.
cdef int covariance_f64(
    const double* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const double* weights, double ddof,
    double* mean, double* out, void* work, Py_ssize_t work_size,
) noexcept nogil
cdef int covariance_f32(
    const float* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const float* weights, double ddof,
    double* mean, float* out, void* work, Py_ssize_t work_size,
) noexcept nogil

# a (d, d) -> its k largest eigenvalues, ascending, and their vectors (d, k), in columns. `vectors` may be NULL.
cdef int eigh_f64(
    const double* a, Py_ssize_t d, Py_ssize_t k, double* values, double* vectors, void* work, Py_ssize_t work_size,
) noexcept nogil
cdef int eigh_f32(
    const float* a, Py_ssize_t d, Py_ssize_t k, float* values, float* vectors, void* work, Py_ssize_t work_size,
) noexcept nogil

# `eigh` of each of `count` matrices: a (count, d, d) -> values (count, k) and vectors (count, d, k), which may be NULL.
cdef int eigh_batch_f64(
    const double* a, Py_ssize_t count, Py_ssize_t d, Py_ssize_t k, double* values, double* vectors,
    void* work, Py_ssize_t work_size,
) noexcept nogil
cdef int eigh_batch_f32(
    const float* a, Py_ssize_t count, Py_ssize_t d, Py_ssize_t k, float* values, float* vectors,
    void* work, Py_ssize_t work_size,
) noexcept nogil

# The PCA of each of `count` tables: x (count, n, d) -> mean (count, d), the k largest variances (count, k), descending,
# their ratios (count, k) to the total, and their components (count, k, d), in rows.
cdef int pca_batch_f64(
    const double* x, Py_ssize_t count, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, double ddof,
    double* mean, double* variances, double* ratios, double* components, void* work, Py_ssize_t work_size,
) noexcept nogil
cdef int pca_batch_f32(
    const float* x, Py_ssize_t count, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, double ddof,
    float* mean, float* variances, float* ratios, float* components, void* work, Py_ssize_t work_size,
) noexcept nogil

# z (n, k) = (x (n, d) - mean (d)) @ components (k, d).T. `mean` may be NULL.
cdef int project_f64(
    const double* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const double* components, Py_ssize_t k,
    const double* mean, double* z, void* work, Py_ssize_t work_size,
) noexcept nogil
cdef int project_f32(
    const float* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const float* components, Py_ssize_t k,
    const double* mean, float* z, void* work, Py_ssize_t work_size,
) noexcept nogil

# x (n, d) = z (n, k) @ components (k, d) + mean (d). `mean` may be NULL.
cdef int reconstruct_f64(
    const double* z, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const double* components, Py_ssize_t k,
    const double* mean, double* x, void* work, Py_ssize_t work_size,
) noexcept nogil
cdef int reconstruct_f32(
    const float* z, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const float* components, Py_ssize_t k,
    const double* mean, float* x, void* work, Py_ssize_t work_size,
) noexcept nogil
