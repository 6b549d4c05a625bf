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

from fastpca._accuracy.native import ErrorBounds
from fastpca._linalg import blocks, orthonormal
from fastpca._linalg.eigen.native import jacobi_eigenpairs
from fastpca._linalg.moments.native import exact_gram, finish_gram, merged_errors
from fastpca._linalg.sparse.rows import SparseRows, take_centering
from fastpca._solvers import svd
from fastpca._solvers.counting import kept_count, most_components, truncate
from fastpca._solvers.precision import cheap_products, needs_of

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt

from fastpca._accuracy.native cimport RowSums, zero_noise
from fastpca._kernels.abi.accuracy cimport ALIKE_ROWS, SKEWED_RANGE
from fastpca._linalg.eigen.native cimport rough_eigenpairs
from fastpca._linalg.moments.native cimport Scaling
from fastpca._runtime.native cimport doubles, new_array, new_matrix, new_vector

cdef enum:
    MOST_ROTATIONS = 50  # each resolves another 13 of the 600 decades that variances can span
    SINGLE_PRODUCTS = 4_000_000  # fewer gain too little from float32 to risk doing them twice
    DOUBLE_ELEMENTS = 1 << 20  # of axes held in float64 on their way to float32

cdef double SINGLE_RANGE = 1e12  # of spreads and means that float32 products can take


cdef tuple _rotated(list chain, block, centering):
    for rotation in chain:
        block, centering = blocks.combine_rows(block, centering, rotation), (None, None, None)
    return block, centering


cpdef tuple _gram_of_columns(list chain, cheap, bint plain, block, centering):
    """`plain` says that any means are the block's own, and that all columns that vary have one scale."""
    if plain and not chain and not isinstance(block, SparseRows):
        matrix = exact_gram(block, centering[0] is not None)
        if matrix is not None:
            matrix *= centering[2].max() ** 2
            return matrix, None
    block, centering = _rotated(chain, block, centering)
    if cheap is None or isinstance(block, SparseRows):
        return blocks.gram(block, centering), None
    return cheap.gram(block, centering)


def _add_grams(tuple first, tuple second):
    return np.add(first[0], second[0], out=first[0]), merged_errors(first[1], second[1])


cpdef _combine_into(list chain, bint single, cnp.ndarray mix, block, centering, cnp.ndarray out):
    block, centering = _rotated(chain, block, centering)
    if single or cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE:
        blocks.combine_rows(block, centering, mix, out)
        return
    step = max(DOUBLE_ELEMENTS // max(len(mix), 1), 256)
    for start in range(0, block.shape[1], step):
        part = slice(start, start + step)
        out[:, part] = blocks.combine_rows(block[:, part], take_centering(centering, part), mix)


cdef bint _suits_single(Scaling scaling) noexcept:
    cdef Py_ssize_t c
    cdef const double* factor = scaling.units.factor
    cdef bint suits = True
    for c in range(scaling.accumulator.moments.d):
        suits &= factor[c] == 0 or 1 / SINGLE_RANGE < factor[c] < SINGLE_RANGE
    return suits


cdef class _Rows:
    """The centred rows, each times sqrt(weight / divisor), then rotated."""

    cdef object source
    cdef RowSums verdicts
    cdef Scaling scaling
    cdef cnp.ndarray roots
    cdef list chain
    cdef object only_block
    cdef Py_ssize_t n, d
    cdef object bounds  # on the errors of cheap products, or None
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
        self.verdicts = RowSums.__new__(RowSums, scaling, self.n)
        self.single = (
            scaling.single and <double>self.n * self.n * self.d > SINGLE_PRODUCTS and source.fill == 1
            and _suits_single(scaling)
        )

    cdef double product_error(self) noexcept:
        return ALIKE_ROWS * self.scaling.accumulator.product_error

    cdef cnp.ndarray weighted(self, cnp.ndarray combinations, Py_ssize_t count, const double* values):
        """The first `count` combinations, as ones of the rotated rows, each over the root of any `values`."""
        cdef cnp.ndarray result = new_matrix(count, self.n)
        cdef double* out = doubles(result)
        cdef const double* entries = doubles(combinations)
        cdef const double* roots = NULL if self.chain else doubles(self.roots)
        cdef Py_ssize_t i, j
        cdef double gain
        for i in range(count):
            gain = 1 if values == NULL else 1 / sqrt(values[i])
            for j in range(self.n):
                out[i * self.n + j] = entries[i * self.n + j] * gain * (roots[j] if roots else 1)
        return result

    cdef cnp.ndarray gram(self, settings):
        cheap = cheap_products(self.source, needs_of(settings)._replace(standardize=False), 1) if self.single else None
        centering = self.scaling.centering
        plain = not (self.scaling.single or self.scaling.units.standardize or self.source.weighted)
        matrix = self.source.centered_gram() if plain and self.scaling.units.center and not self.chain else None
        if matrix is not None:
            matrix *= centering[2].max() ** 2
            errors = None
        elif self.only_block is not None:
            matrix, errors = _gram_of_columns(self.chain, cheap, plain, self.only_block, centering)
        else:
            task = partial(_gram_of_columns, self.chain, cheap, plain)
            matrix, errors = self.source.reduce_columns(task, _add_grams, centering, bool(self.chain))
        self.single = errors is not None
        self.bounds = ErrorBounds(errors, self.roots, 1) if self.single else None
        return finish_gram(matrix, None if self.chain else self.roots)

    cdef bint products_leave_rest(self, cnp.ndarray values, Py_ssize_t kept) except -1:
        if self.bounds is None:
            return True
        summed = values[:kept].sum()
        return self.bounds.resolves_rest(self.scaling.total - summed, summed, values[0])

    cdef bint products_resolve(self, tuple pairs, Py_ssize_t kept) except -1:
        return self.bounds is None or not self.bounds.doubtful(pairs[0], pairs[1], kept, self.n, self.scaling.total)

    cdef combine(self, cnp.ndarray mix, cnp.ndarray out):
        centering = self.scaling.centering
        if self.only_block is not None:
            _combine_into(self.chain, self.single, mix, self.only_block, centering, out)
        else:
            task = partial(_combine_into, self.chain, self.single, mix)
            self.source.map_columns(task, out, centering, bool(self.chain))


cdef tuple _solve_rows(_Rows rows, settings, Py_ssize_t most, Py_ssize_t possible):
    """Eigenpairs of the Gram matrix, just `most` or all `possible` ones, and how many of them are resolved."""
    cdef Py_ssize_t needed, count = min(most, possible) if type(settings.n_components) is int else possible
    cdef RowSums verdicts = rows.verdicts
    cdef cnp.ndarray values, combinations, errors, matrix = rows.gram(settings)
    for _ in range(MOST_ROTATIONS):
        if rows.chain:
            pairs = (*jacobi_eigenpairs(matrix), 0.0)
        else:
            # Absolute accuracy: the error is judged below, and centring always leaves a zero that has no other.
            pairs = rough_eigenpairs(matrix, count if count < possible else rows.n)
        values, combinations = pairs[0], pairs[1]
        errors = verdicts.gram_errors(matrix, pairs, rows.product_error())
        needed = possible if settings.n_components == "mle" else kept_count(settings, values, rows.scaling, most)
        needed = min(needed, count)
        if not (verdicts.leave_resolved_rest(values, errors, needed) and rows.products_leave_rest(values, needed)):
            needed = possible  # the rest must then be the sum of the other variances
        if count == possible and doubles(values)[needed - 1] <= verdicts.surely_real:
            needed = possible  # whether a kept variance is noise depends on the later ones
        if needed <= count and verdicts.are_resolved(values, errors, needed) and rows.products_resolve(pairs, needed):
            return values[:count], combinations, needed
        if count < possible and not rows.single:
            count = possible
            continue
        if not rows.single:
            rows.chain.append(rows.weighted(combinations, rows.n, NULL))
        rows.single = False
        matrix = rows.gram(settings)
    raise np.linalg.LinAlgError("the Gram route could not resolve the smallest variances")


def solve_by_gram(source, settings, Scaling scaling):
    cdef _Rows rows = _Rows.__new__(_Rows, source, scaling)
    cdef RowSums verdicts = rows.verdicts
    cdef Py_ssize_t n = rows.n, d = rows.d, resolved = 0, rank = 0
    cdef Py_ssize_t most = most_components(settings, n, d, scaling.accumulator.moments.weight[0])
    cdef Py_ssize_t possible = min(n - scaling.units.center, d - scaling.constant_count)
    cdef cnp.ndarray found, combinations = None
    if possible:
        found, combinations, resolved = _solve_rows(rows, settings, most, possible)
    else:
        found = new_vector(0)
    if rows.chain and verdicts.may_hide(found[min(most, len(found) - 1)]):
        return svd.solve(source, settings, scaling)

    cdef cnp.npy_intp size = max(most, len(found))
    cdef cnp.ndarray values = new_array(1, &size, False, True)
    while rank < len(found) and doubles(found)[rank] > verdicts.surely_zero:
        doubles(values)[rank] = doubles(found)[rank]
        rank += 1
    # Axes are needed to tell variances from noise, but only the kept ones unless some of the rest might be noise.
    cdef bint clear = not resolved or doubles(found)[resolved - 1] > verdicts.surely_real
    cdef Py_ssize_t count = kept_count(settings, values, scaling, most) if clear else size
    rank = min(rank, count)
    if rank and not verdicts.suits_single_axes(doubles(values)[rank - 1]):
        rows.single = False
        axes = new_matrix(count, d)
    else:
        axes = new_matrix(count, d, scaling.single and (rows.single or count * d > DOUBLE_ELEMENTS))
    live = axes[:rank]
    rows.combine(rows.weighted(combinations, rank, doubles(values)), live)
    # The promise is 50 * d * eps. Float32 products were kept only if their errors are small beside every variance.
    cdef double skewed = min(SKEWED_RANGE, 10 * d) * scaling.units.eps / DBL_EPSILON
    if rank and (doubles(values)[0] / doubles(values)[rank - 1] > skewed or n > 10 * d):
        orthonormal.polish(live)
    # If every later variance is zero, these are all that there can be.
    cdef bint are_all = rank == len(found) == possible or (rank < size and doubles(values)[rank] == 0)
    rank = zero_noise(scaling, values[:rank], live, verdicts.own_noise, 0, 0, rank if are_all else possible)
    if rank < count:
        orthonormal.complete(axes[:most], min(rank, most))
        zero_noise(scaling, values[rank : min(count, most)], axes[rank:most], verdicts.own_noise, 0)
    return truncate(settings, scaling, values, axes, most, "gram", possible)
