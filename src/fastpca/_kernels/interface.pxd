# What the kernels take and return. Every build of them fills the same tables of functions.
#
# A kernel is `int kernel(Job* job, Arena* arena)`. It carves its scratch space out of the arena and returns
# NEEDS_WORKSPACE, with the bytes it wants in `arena.used`, if that was too small.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport M_LN2, expm1


cdef enum Status:
    OK
    NEEDS_WORKSPACE
    NOT_FINITE
    NOT_SYMMETRIC
    NOT_CONVERGED
    BAD_INDEX
    OVERFLOWED
    TOO_FEW_ROWS
    NO_MEMORY

cdef enum Kind:
    F64
    F32
    F16
    LONG_DOUBLE
    I8
    U8
    I16
    U16
    I32
    U32
    I64
    U64
    SWAPPED = 16  # added to a kind that is stored in the other byte order

cdef enum Method:
    AUTO
    JACOBI
    TRIDIAGONAL  # whatever its error

cdef enum Triangle:
    BOTH
    LOWER
    UPPER

cdef enum:
    SOLVER_ULPS = 4  # error of an eigenvalue from a tridiagonal solver, in eps * the largest
    LANE_ORDER = 48  # above this, a stack is solved faster one matrix at a time
    PRODUCT_ULPS = 32  # error of a float64 scatter entry, in eps * sqrt(S_ii * S_jj); reached on repeated rows
    FEW_VALUES_ULPS = 128  # added for a whole axis: equal terms round the same way all through a block of 256 rows
    PLAIN_MERGES = 256  # the roundings of this many add up to about PRODUCT_ULPS at worst; more need a carry

ctypedef int (*Task)(void* plan, Py_ssize_t index) noexcept nogil

# What a kernel may use: scratch space and, unless it is NULL, a way to run tasks on several threads.
cdef struct Arena:
    char* base
    size_t capacity, used
    int (*run_tasks)(Task task, void* plan, Py_ssize_t count) noexcept nogil

cdef struct Column:
    const char* data
    Py_ssize_t stride
    int kind

# A 2-D table of any element type. Strides are in bytes.
cdef struct Table:
    const char* data
    const char* end  # one past the last byte that may be read
    Py_ssize_t rows, cols, row_stride, col_stride
    int kind
    const Column* columns  # if not NULL, each column has storage of its own

cdef struct Span:
    Py_ssize_t start, count

# Column c is read as ((x - anchor[c]) - remainder[c]) * scale[c]. NULL leaves a step out.
cdef struct Centering:
    const double* anchor
    const double* remainder
    const double* scale

# The weight, mean and scatter of some rows: a view of `moments_size` consecutive doubles.
cdef struct Moments:
    Py_ssize_t d
    bint diagonal  # `scatter` holds only the d diagonal entries
    double* weight
    double* anchor  # the mean is anchor + remainder
    double* remainder
    double* scale  # powers of two that keep the squares in range
    double* rounded  # 1 for a floating-point column, 0 for one of integers
    double* scatter  # sum of w * (x_i - mean_i) * scale_i * (x_j - mean_j) * scale_j, for j >= i

cdef struct ScatterJob:
    Table table
    Column weights  # data is NULL for equal weights
    Span rows
    Span left, right  # the block of the scatter to fill; equal for one on the diagonal
    Moments moments
    double* lumps  # for the float32 kernel; see `add_lumps`

cdef struct GramJob:
    Table table
    Centering centering
    Span cols
    Span left, right
    double* gram  # rows x rows, added to for j >= i
    double* lumps

# out[rows, cols] = centred left[rows, terms] @ centred right[terms, cols]
cdef struct ProductJob:
    Table left, right
    Centering left_centering, right_centering
    Centering restore  # undone on the result: times scale, plus remainder, plus anchor
    Span rows, terms, cols
    char* out  # of the kernel's own type, with adjacent columns
    Py_ssize_t out_stride
    bint accumulate

cdef struct MergeJob:
    Moments target, source
    double decay  # applied to the target's weights first
    double* carry  # NULL, or `carry_size` doubles: what is still to be added to the target's weight and scatter
    double loss  # 1 - decay to full precision, and well under 1; needed only with a carry
    bint fold  # leave in the carry only what the target's entries cannot hold

# How the columns are put in the units a solver works in: multiplied by `factor`.
cdef struct Units:
    bint center, standardize
    double divisor, eps
    double* factor  # 0 for a constant column
    double* variance
    double* floor  # the variance that rounding the column's values could cause
    int exponent  # a standard deviation in solver units, times 2 ** exponent, is one in the model's

# What rounding may have added to the variances of one model; see noise.pxi.
cdef struct NoiseRule:
    const Units* units
    Py_ssize_t d
    double own, shared, error
    const double* matrix  # the covariance in those units, or NULL until it is asked for
    double largest, group  # 0 at first

cdef enum Verdict:
    REAL
    NOISE
    NEEDS_MATRIX

# The covariance, or correlation, of the columns times `units.factor`, which may be NULL for 1.
cdef struct MatrixJob:
    const Moments* moments
    const Units* units
    bint correlation
    char* out
    bint single

cdef struct EigenJob:
    Py_ssize_t order, count
    const double* matrix  # both triangles, rows adjacent
    double* values  # the `count` largest, descending
    double* axes  # count x order, or NULL
    int method
    double eps  # of the result type
    bint semidefinite  # known to be, up to rounding
    double error  # set to the absolute error that the solver may have added to each value

cdef enum:
    MAX_AXES = 64  # NumPy's limit

cdef struct Stack:
    Table item
    int ndim
    Py_ssize_t shape[MAX_AXES]
    Py_ssize_t strides[MAX_AXES]

# Members of neighbourhood i: row i of a table, or entries offsets[i]:offsets[i + 1] of its only row.
cdef struct Neighbors:
    Table indices
    Column offsets

cdef struct Window:
    Py_ssize_t length, step  # length 0 for exponential weights
    double halflife
    double* state  # for exponential weights: rows seen, sum of squared weights, then their moments

# Results of a stack, C-contiguous, in float32 if `single`. NULL ones are not wanted.
cdef struct Results:
    bint single
    char* mean
    char* values
    char* ratios
    char* axes
    char* matrices

cdef struct StackJob:
    Stack stack
    Span items
    Py_ssize_t count  # eigenpairs wanted
    bint across_lanes  # enough items to fill the lanes
    bint keep_going  # fill a bad item with NaN
    bint standardize
    int method, triangle
    double ddof
    Stack weights
    Neighbors neighbors
    Window window
    Results results
    Py_ssize_t failed  # set to the item at fault
    bint overflowed  # set if a result was too large to store

# Compressed rows. Offsets and indices are int32 unless `wide`; values are float64 unless `single`.
cdef struct SparseJob:
    const void* offsets
    const void* indices
    const void* values
    bint wide, single
    Py_ssize_t d
    Span rows, cols
    const double* weights  # per row, or NULL
    Py_ssize_t width  # of `operand` and `out`, whose rows are adjacent
    const double* operand
    double* out
    bint single_out  # a product's rows are `cols.count` wide, and may be float32

ctypedef int (*Kernel)(void* job, Arena* arena) noexcept nogil

cdef struct DenseKernels:
    Kernel scatter, gram, product, centered_copy

cdef struct SolverKernels:
    Kernel merge, write_matrix, eigen
    Kernel eigen_stack, covariance_stack, pca_stack, rolling
    Kernel sparse_sums, sparse_scatter, sparse_product, sparse_transposed_product, sparse_both_products
    void (*fold_carry)(const Moments*, double* carry) noexcept nogil
    void (*choose_units)(const Moments*, Units*) noexcept nogil
    int (*read_symmetric)(const Table*, int triangle, double* matrix) noexcept nogil
    void (*write_eigenpairs)(const EigenJob*, const Results*, Py_ssize_t item) noexcept nogil
    bint (*accurate_enough)(const EigenJob*) noexcept nogil
    void (*orient)(double* axis, Py_ssize_t d, double eps) noexcept nogil
    double (*noise_variance)(const double* axis, const Units*, Py_ssize_t d, double products) noexcept nogil
    Verdict (*judge_variance)(NoiseRule*, double variance, const double* axis) noexcept nogil


cdef inline Py_ssize_t kind_size(int kind) noexcept nogil:
    kind = kind & ~SWAPPED
    if kind == LONG_DOUBLE:
        return sizeof(long double)
    if kind == F64 or kind >= I64:
        return 8
    if kind == F32 or kind >= I32:
        return 4
    return 2 if kind == F16 or kind >= I16 else 1


cdef inline bint is_narrow_float(int kind) noexcept nogil:
    return kind & ~SWAPPED == F32 or kind & ~SWAPPED == F16


cdef inline double promised_tolerance(double eps) noexcept nogil:
    return 1e-9 if eps < 1e-10 else 1e-4


cdef inline double tie_factor(Py_ssize_t order) noexcept nogil:
    """Equal entries round alike, so where eigenvalues tie, a tridiagonal solver errs by up to this many SOLVER_ULPS."""
    return 1 + order / 8.0


cdef inline double result_eps(const Results* results) noexcept nogil:
    return FLT_EPSILON if results.single else DBL_EPSILON


cdef inline Span span(Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Span result
    result.start = start
    result.count = count
    return result


cdef inline Span share(Py_ssize_t total, Py_ssize_t count, Py_ssize_t index, Py_ssize_t multiple) noexcept nogil:
    """Part `index` of `count` nearly equal ones, which start at multiples of `multiple`."""
    cdef Py_ssize_t units = (total + multiple - 1) // multiple, each = units // count, extra = units % count
    cdef Py_ssize_t start = min((each * index + min(index, extra)) * multiple, total)
    return span(start, min((each + (index < extra)) * multiple, total - start))


cdef inline Centering no_centering() noexcept nogil:
    cdef Centering centering
    centering.anchor = centering.remainder = centering.scale = NULL
    return centering


cdef inline Column no_weights() noexcept nogil:
    cdef Column weights
    weights.data, weights.stride, weights.kind = NULL, 0, F64
    return weights


cdef inline bint enough_rows(double weight, double ddof) noexcept nogil:
    """Weights count rows, and `ddof` needs one row more than itself, give or take their rounding."""
    return weight > 0 if ddof == 0 else weight >= (ddof + 1) * (1 - 1e-6)


cdef inline double faded_share(double halflives) noexcept nogil:
    return -expm1(-M_LN2 * halflives)


cdef inline double fading_divisor(double weight, double squared_weights) noexcept nogil:
    """The unbiased divisor for exponential weights, as in pandas; 0 for a single row, which leaves only rounding."""
    cdef double divisor = weight - squared_weights / weight
    return divisor if divisor > 1e-13 * weight else 0


cdef inline double own_noise(double product_error) noexcept nogil:
    """The share of an axis' column variances that one pass may leave along it."""
    return product_error + FEW_VALUES_ULPS * DBL_EPSILON


cdef inline double shared_noise(double product_error) noexcept nogil:
    """The same, for each of a group of columns that move together."""
    return 2 * product_error


cdef inline Table strided_table(
    const void* data, int kind, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t row_stride, Py_ssize_t col_stride
) noexcept nogil:
    cdef Table table
    table.data = <const char*>data
    table.end = table.data + max((rows - 1) * row_stride, 0) + max((cols - 1) * col_stride, 0) + kind_size(kind)
    table.rows = rows
    table.cols = cols
    table.row_stride = row_stride
    table.col_stride = col_stride
    table.kind = kind
    table.columns = NULL
    return table


cdef inline Table transposed(Table table) noexcept nogil:
    table.rows, table.cols = table.cols, table.rows
    table.row_stride, table.col_stride = table.col_stride, table.row_stride
    return table


cdef inline Py_ssize_t item_offset(const Stack* stack, Py_ssize_t item) noexcept nogil:
    cdef Py_ssize_t offset = 0
    cdef int axis
    for axis in range(stack.ndim - 1, 0, -1):
        offset += item % stack.shape[axis] * stack.strides[axis]
        item //= stack.shape[axis]
    return offset + item * stack.strides[0]


cdef inline Table item_table(const Stack* stack, Py_ssize_t item) noexcept nogil:
    cdef Table table = stack.item
    table.data += item_offset(stack, item)
    return table


cdef inline Py_ssize_t moments_size(Py_ssize_t d, bint diagonal) noexcept nogil:
    return 1 + 4 * d + (d if diagonal else d * d)


cdef inline Py_ssize_t carry_size(Py_ssize_t d, bint diagonal) noexcept nogil:
    return 1 + (d if diagonal else d * d)


cdef inline Moments moments_at(double* data, Py_ssize_t d, bint diagonal) noexcept nogil:
    cdef Moments moments
    moments.d = d
    moments.diagonal = diagonal
    moments.weight = data
    moments.anchor = data + 1
    moments.remainder = data + 1 + d
    moments.scale = data + 1 + 2 * d
    moments.rounded = data + 1 + 3 * d
    moments.scatter = data + 1 + 4 * d
    return moments


cdef inline void* take(Arena* arena, size_t size) noexcept nogil:
    """Carve out `size` bytes, aligned to a cache line. They may be used only if not `exhausted`."""
    cdef size_t start = (<size_t>arena.base + arena.used + 63) & ~(<size_t>63)
    arena.used = start + size - <size_t>arena.base
    return <void*>start


cdef inline int share_out(const Arena* arena, Task task, void* plan, Py_ssize_t count) noexcept nogil:
    """The highest status of `count` tasks, which may run side by side."""
    cdef Py_ssize_t index
    cdef int status = OK
    if count > 1 and arena.run_tasks != NULL:
        return arena.run_tasks(task, plan, count)
    for index in range(count):
        status = max(status, task(plan, index))
    return status


cdef inline bint exhausted(const Arena* arena) noexcept nogil:
    return arena.used > arena.capacity
