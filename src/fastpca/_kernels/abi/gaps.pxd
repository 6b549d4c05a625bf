# What the kernels in ../gaps take and return.

from libc.stdint cimport int32_t, uint8_t

from fastpca._kernels.abi.base cimport Centering, Column, Kernel, Span, Stack, Table

cdef enum RowState:
    USABLE_ROW
    EMPTY_ROW  # it has no cells
    INFINITE_ROW

# A census is these padded lines. The first holds the counts below, and the others one number for each column.
cdef enum CensusLine:
    CENSUS_COUNTS
    CENSUS_CELLS
    CENSUS_WEIGHT
    CENSUS_MEAN_HI
    CENSUS_MEAN_LO
    CENSUS_DEVIATION  # the root of the scatter over the weight
    CENSUS_LINES

cdef enum CensusCount:
    COUNTED_ROWS  # with weight and cells
    COUNTED_WEIGHT
    EMPTY_ROWS  # with weight, and no cells

# Of a pair of columns, over the rows that have both. Each mean is its pivot plus its offset.
cdef enum PairLine:
    PAIR_WEIGHT
    PAIR_CROSS
    PAIR_SQUARES  # this and the next two are two lines each, one for each column
    PAIR_PIVOTS = 4
    PAIR_OFFSETS = 6
    PAIR_LINES = 8

# The last line of an E-step's sums, each times the row's weight.
cdef enum Total:
    LOG_DETERMINANTS
    SQUARED_RESIDUALS

# All the kernels take this job. Matrices have padded lines, and `sums` starts at zero.
cdef struct GapJob:
    Table table
    Column weights
    Span rows
    const double* sentinels  # NULL, or for each column the value that marks a gap as NaN does
    Centering centering
    const uint8_t* marks  # a flag for each column, whose meaning each kernel gives
    double* sums
    uint8_t* states  # NULL, or a RowState for each row
    char* out  # NULL, or the completed table, which is contiguous
    bint single  # `out` is float32

    const double* precision  # P, d x d
    const double* root  # NULL, or R with R @ R.T == P

    const double* basis  # d x `width`: the loadings W, then guard vectors at right angles to them
    const double* loadings  # W.T, `rank` x d
    const int32_t* sparse_columns  # those whose rows' scores are summed for each by itself
    Py_ssize_t rank, width, sparse_count

    const Stack* stack  # if not NULL, `rows` are its items, counted from `first_item`
    const Stack* stack_weights  # NULL for equal weights
    const int32_t* pairs  # the first columns of `pair_count` pairs, then their second columns
    Py_ssize_t pair_count, first_item

cdef struct GapKernels:
    Kernel census, fill, pair_sums, pair_moments, gram_correction, expect_by_precision, expect_by_loadings
    void (*merge_census)(double* target, const double* source, Py_ssize_t d) noexcept nogil
    void (*add_gram_correction)(const double* sums, Py_ssize_t n, double* means, double* gram) noexcept nogil


cdef inline Py_ssize_t padded_line(Py_ssize_t count) noexcept nogil:
    """Room for `count` doubles and one more, in an odd number of cache lines, so that lines spread over the cache."""
    return 8 * ((count // 8 + 1) | 1)


cdef inline Py_ssize_t short_line(Py_ssize_t count) noexcept nogil:
    """Room for `count` doubles and one more, in whole cache lines."""
    return 8 * (count // 8 + 1)
