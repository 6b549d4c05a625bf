# The Gram route, for fewer rows than columns: the eigenpairs (w, u) of C @ C.T give axes u @ C / sqrt(w).
#
# If small variances are unresolved, the rows are rotated by the eigenvectors and their Gram matrix is formed again.
# It is then graded, and its entries are accurate to their own scales. A rotation disturbs each column only in
# proportion to itself, so repeating this also serves columns in mixed units. The rotated rows are never kept: each
# pass applies the chain of rotations to one block of columns at a time.
#
# It is compiled because, on a few rows, its steps in Python would cost several times its arithmetic.

from functools import partial

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.eigen.native import jacobi_eigenpairs
from fastpca._linalg.moments.native import exact_gram, finish_gram
from fastpca._linalg.sparse.rows import SparseRows, take_centering
from fastpca._accuracy.native import Widths
from fastpca._linalg import orthonormal
from fastpca._solvers import svd
from fastpca._solvers.counting import kept_count, most_components, must_be_resolved, truncate
from fastpca._solvers.problem import scores_noise

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt

from fastpca._linalg.eigen.native cimport rough_eigenpairs
from fastpca._linalg.moments.native cimport errors_by_column, single_product_error
from fastpca._accuracy.native cimport allowed_error, zero_noise
from fastpca._runtime.native cimport doubles, new_array, new_matrix, new_vector
from fastpca._linalg.moments.native cimport Scaling

cdef enum:
    MOST_ROTATIONS = 50  # each resolves another 13 of the 600 decades that variances can span
    ALIKE_ROWS = 4  # an outlier makes the other centred rows alike, and their errors then add up
    SKEWED_RANGE = 300  # axes are about eps times the range of their variances from orthogonal
    SINGLE_PRODUCTS = 4_000_000  # fewer gain too little from float32 to risk doing them twice
    DOUBLE_ELEMENTS = 1 << 20  # of axes held in float64 on their way to float32

cdef double SINGLE_RANGE = 1e12  # of spreads and means that float32 products can take


cdef tuple _rotated(list chain, block, centering):
    for rotation in chain:
        block, centering = blocks.combine_rows(block, centering, rotation), (None, None, None)
    return block, centering


cpdef tuple _gram_of_columns(list chain, bint single, bint plain, block, centering):
    """`plain` says that any means are the block's own, and that all columns that vary have one scale."""
    if plain and not chain and not isinstance(block, SparseRows):
        matrix = exact_gram(block, centering[0] is not None)
        if matrix is not None:
            matrix *= centering[2].max() ** 2
            return matrix, None
    block, centering = _rotated(chain, block, centering)
    block_squares = np.zeros(block.shape[0]) if single else None
    return blocks.gram(block, centering, block_squares), block_squares


def _add_grams(tuple first, tuple second):
    for total, part in zip(first, second):
        if total is not None:
            total += part
    return first


cpdef _combine_into(list chain, bint single, cnp.ndarray mix, block, centering, cnp.ndarray out):
    block, centering = _rotated(chain, block, centering)
    if single or cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE:
        blocks.combine_rows(block, centering, mix, out)
        return
    step = max(DOUBLE_ELEMENTS // max(len(mix), 1), 256)
    for start in range(0, block.shape[1], step):
        part = slice(start, start + step)
        out[:, part] = blocks.combine_rows(block[:, part], take_centering(centering, part), mix)


cdef class _Rows:
    """The centred rows, each times sqrt(weight / divisor), then rotated."""

    cdef object source, widths
    cdef Scaling scaling
    cdef cnp.ndarray roots
    cdef list chain
    cdef object only_block
    cdef Py_ssize_t n, d
    cdef double noise, most_noise, zero, single_error
    cdef bint single

    def __cinit__(self, source, Scaling scaling):
        cdef Py_ssize_t i
        self.source, self.scaling, self.chain = source, scaling, []
        self.n, self.d = source.shape
        weights = source.weights
        if weights is None:
            self.roots = new_vector(self.n)
            for i in range(self.n):
                doubles(self.roots)[i] = sqrt(1 / scaling.units.divisor)
            if source.table is not None and source.is_one_block(0):
                self.only_block = source.table
        else:
            self.roots = np.sqrt(weights[weights != 0].astype(np.float64) / scaling.units.divisor)
            self.n = len(self.roots)
        self.noise = scores_noise(self.n)
        self.widths = Widths(scaling, self.noise, self.noise)
        self.most_noise = self.widths.most_noise
        self.zero = max(self.widths.least_floor, self.widths.rounding)  # a variance below it is zero along any axis
        self.single = (
            scaling.single and <double>self.n * self.n * self.d > SINGLE_PRODUCTS and source.fill == 1
            and 1 / SINGLE_RANGE < self.widths.least_factor and self.widths.most_factor < SINGLE_RANGE
        )

    cdef double product_error(self) noexcept:
        return self.single_error if self.single else ALIKE_ROWS * self.scaling.accumulator.product_error

    cdef cnp.ndarray weighted(self, cnp.ndarray combinations, Py_ssize_t count, const double* values):
        """The first `count` combinations, as ones of the rotated rows, each over the root of any `values`."""
        cdef cnp.ndarray result = new_matrix(count, self.n)
        cdef const double* roots = NULL if self.chain else doubles(self.roots)
        cdef Py_ssize_t i, j
        cdef double gain
        for i in range(count):
            gain = 1 if values == NULL else 1 / sqrt(values[i])
            for j in range(self.n):
                doubles(result)[i * self.n + j] = doubles(combinations)[i * self.n + j] * gain * (roots[j] if roots else 1)
        return result

    cdef cnp.ndarray gram(self):
        centering = self.scaling.centering
        plain = not (self.scaling.single or self.scaling.units.standardize or self.source.weighted)
        if self.only_block is not None:
            matrix, block_squares = _gram_of_columns(self.chain, self.single, plain, self.only_block, centering)
        else:
            task = partial(_gram_of_columns, self.chain, self.single, plain)
            matrix, block_squares = self.source.reduce_columns(task, _add_grams, centering, bool(self.chain))
        if self.single:
            self.single_error = max(single_product_error(self.d), errors_by_column(matrix.diagonal(), block_squares).max())
        return finish_gram(matrix, None if self.chain else self.roots)

    cdef combine(self, cnp.ndarray mix, cnp.ndarray out):
        centering = self.scaling.centering
        if self.only_block is not None:
            _combine_into(self.chain, self.single, mix, self.only_block, centering, out)
        else:
            task = partial(_combine_into, self.chain, self.single, mix)
            self.source.map_columns(task, out, centering, bool(self.chain))

    cdef bint resolve(self, cnp.ndarray gram, tuple pairs, Py_ssize_t count) except -1:
        """Whether each of the first `count` eigenpairs of their Gram matrix meets the promise or is zero."""
        cdef const double* values = doubles(pairs[0])
        cdef const double* combinations = doubles(pairs[1])
        cdef double along, estimate, kappa, error = pairs[2], product_error = self.product_error()
        # Scaling columns to unit variance changes kappa by at most the ratio of their spreads.
        cdef double evenness = <double>self.widths.least_variance / <double>self.widths.most_variance
        cdef Py_ssize_t i, j, n = self.n
        for i in range(count):
            along = 0
            for j in range(n):
                along += combinations[i * n + j] * combinations[i * n + j] * doubles(gram)[j * n + j]
            estimate = product_error * along + error
            kappa = sqrt(evenness * values[0] / max(values[i] + estimate, estimate + 1e-300))
            if not estimate <= allowed_error(self.scaling.units.eps, kappa) * values[i]:
                if not values[i] + estimate <= self.zero:
                    return False
        return True


cdef tuple _solve_rows(_Rows rows, settings, Py_ssize_t most, Py_ssize_t possible):
    """Eigenpairs of the Gram matrix, just `most` or all `possible` ones, and how many of them are resolved."""
    cdef Py_ssize_t needed, count = min(most, possible) if type(settings.n_components) is int else possible
    cdef cnp.ndarray values, combinations, matrix = rows.gram()
    for _ in range(MOST_ROTATIONS):
        if rows.chain:
            pairs = (*jacobi_eigenpairs(matrix), 0.0)
        else:
            # Absolute accuracy: the error is judged below, and centring always leaves a zero that has no other.
            pairs = rough_eigenpairs(matrix, count if count < possible else rows.n)
        values, combinations = pairs[0], pairs[1]
        needed = min(must_be_resolved(settings, values, rows.scaling, most, rows.product_error()), possible)
        if count == possible and doubles(values)[needed - 1] <= rows.most_noise:
            needed = possible  # a kept variance may be noise, and a later one take its place
        if needed <= count and rows.resolve(matrix, pairs, needed):
            return values[:count], combinations, needed
        if needed > count or (count < possible and not rows.single):
            count = possible
            continue
        if not rows.single:
            rows.chain.append(rows.weighted(combinations, rows.n, NULL))
        rows.single = False
        matrix = rows.gram()
    raise np.linalg.LinAlgError("the Gram route could not resolve the smallest variances")


def solve_by_gram(source, settings, Scaling scaling):
    cdef _Rows rows = _Rows.__new__(_Rows, source, scaling)
    cdef Py_ssize_t n = rows.n, d = rows.d, resolved = 0, rank = 0
    cdef Py_ssize_t most = most_components(settings, n, d, scaling.accumulator.moments.weight[0])
    cdef Py_ssize_t possible = min(n - scaling.units.center, d - scaling.constant_count)
    cdef cnp.ndarray found, combinations = None
    if possible:
        found, combinations, resolved = _solve_rows(rows, settings, most, possible)
    else:
        found = new_vector(0)
    if rows.chain and rows.widths.may_hide(found[min(most, len(found) - 1)]):
        return svd.solve(source, settings, scaling)

    cdef cnp.npy_intp size = max(most, len(found))
    cdef cnp.ndarray values = new_array(1, &size, False, True)
    while rank < len(found) and doubles(found)[rank] > rows.zero:
        doubles(values)[rank] = doubles(found)[rank]
        rank += 1
    # Axes are needed to tell variances from noise, but only the kept ones unless some of the rest might be noise.
    cdef bint clear = not resolved or doubles(found)[resolved - 1] > rows.most_noise
    cdef Py_ssize_t count = kept_count(settings, values, scaling, most) if clear else size
    axes = new_matrix(count, d, scaling.single and (rows.single or count * d > DOUBLE_ELEMENTS))
    rank = min(rank, count)
    live = axes[:rank]
    rows.combine(rows.weighted(combinations, rank, doubles(values)), live)
    rank = zero_noise(scaling, values[:rank], live, rows.noise, 0)
    # The promise is 50 * d * eps.
    cdef double skewed = min(SKEWED_RANGE, 10 * d) * (1 if rows.single else scaling.units.eps / DBL_EPSILON)
    if rank and (doubles(values)[0] / doubles(values)[rank - 1] > skewed or n > 10 * d):
        orthonormal.polish(axes[:rank])
    if rank < count:
        orthonormal.complete(axes[:most], min(rank, most))
        zero_noise(scaling, values[rank : min(count, most)], axes[rank:most], rows.noise, 0)
    return truncate(settings, scaling, values, axes, most, "gram", possible)
