# Runs the sparse kernels over canonical compressed rows, cut into tasks by their shape alone.
#
# Y stands for the rows centred implicitly: (x - mean) * scale, where either array may be None.

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite, sqrt
from libc.stdint cimport int32_t, int64_t

from fastpca._runtime.native cimport parallel_for, run, task_count
from fastpca._linalg.products.native cimport plain_job, run_product
from fastpca._runtime.native cimport centering_of, doubles, kind_of, new_array, new_matrix, new_vector, table_of
from fastpca._linalg.moments.native cimport Accumulator, new_accumulator
from fastpca._kernels.abi.base cimport F32, F64, OK, Centering, Kernel, Span, Table, span, transposed
from fastpca._kernels.abi.gemm cimport ProductJob
from fastpca._kernels.abi.moments cimport MomentsView
from fastpca._kernels.abi.sparse cimport SparseJob

cdef enum:
    MOST_PARTS = 8
    PARTS_BYTES = 64 * 1024 * 1024
    LANE_MULTIPLE = 8  # dense operands are padded to whole vectors of any build
    SAMPLED_ROWS = 128  # their counts fit a byte


cdef class _Plan:
    cdef SparseJob job
    cdef Kernel kernel
    cdef Py_ssize_t tasks, part_size
    cdef double nanoseconds
    cdef bint by_bands
    cdef list operands  # what the job points to

    cdef int run_part(self, Py_ssize_t task, Span rows) noexcept nogil:
        cdef SparseJob job = self.job
        cdef Py_ssize_t start, stop
        if self.by_bands:
            # Bands of equal area of the upper triangle.
            start = job.d - <Py_ssize_t>(job.d * sqrt(1 - <double>task / self.tasks))
            stop = job.d - <Py_ssize_t>(job.d * sqrt(1 - <double>(task + 1) / self.tasks))
            job.cols = span(start, stop - start)
        else:
            job.rows = rows
            job.out += task * self.part_size
        return run(self.kernel, &job)

    cdef int write(self, cnp.ndarray out, Py_ssize_t tasks) except -1:
        self.job.out, self.tasks = _aligned(out) if self.part_size else doubles(out), tasks
        return parallel_for(_run_part, <void*>self, self.job.rows, tasks, 1, self.nanoseconds)


cdef int _run_part(void* plan, Py_ssize_t task, Span rows) noexcept nogil:
    return (<_Plan>plan).run_part(task, rows)


cdef inline Py_ssize_t _padded(Py_ssize_t width) noexcept:
    return 1 if width == 1 else (width + LANE_MULTIPLE - 1) // LANE_MULTIPLE * LANE_MULTIPLE


cdef cnp.ndarray _storage(Py_ssize_t size, bint zeroed):
    """For `size` numbers from `_aligned` on. Rows that start on a cache line are read with the fewest of them."""
    cdef cnp.npy_intp length = size + LANE_MULTIPLE
    return new_array(1, &length, False, zeroed)


cdef inline double* _aligned(cnp.ndarray storage) noexcept:
    return doubles(storage) + (-<size_t>doubles(storage)) % 64 // 8


cdef inline Py_ssize_t _at(const void* indices, bint wide, Py_ssize_t place) noexcept:
    return (<const int64_t*>indices)[place] if wide else (<const int32_t*>indices)[place]


cdef void _pad_rows(
    const cython.floating* data, Table table, const double* scale, const SparseJob* users, double* out
) noexcept:
    """The rows, times their scales; with `users`, just those that its entries name.

    It goes by strips, which suits either layout of the table.
    """
    cdef Py_ssize_t i, r, j, first, count, width = _padded(table.cols)
    cdef Py_ssize_t rows = table.rows if users == NULL else _at(users.offsets, users.wide, users.rows.count)
    cdef Py_ssize_t row_step = table.row_stride // <Py_ssize_t>sizeof(data[0])
    cdef Py_ssize_t step = table.col_stride // <Py_ssize_t>sizeof(data[0])
    cdef const cython.floating* source
    cdef double* target
    cdef double factor
    for first in range(0, table.cols, LANE_MULTIPLE):
        count = table.cols - first
        for i in range(rows):
            r = i if users == NULL else _at(users.indices, users.wide, i)
            source, target = data + r * row_step + first * step, out + r * width + first
            factor = 1 if scale == NULL else scale[r]
            if count >= LANE_MULTIPLE:
                for j in range(LANE_MULTIPLE):
                    target[j] = source[j * step] * factor
            elif width == 1:
                target[0] = source[0] * factor
            else:
                for j in range(LANE_MULTIPLE):
                    target[j] = source[j * step] * factor if j < count else 0


cdef cnp.ndarray _floats(cnp.ndarray array):
    if kind_of(array) in (F32, F64) and cnp.PyArray_ISALIGNED(array):
        return array
    return array.astype(np.float64)


cdef cnp.ndarray _operand(Table table, const double* scale, const SparseJob* users):
    """Storage for the padded rows of a table of `_floats`, and for two more."""
    cdef cnp.ndarray storage = _storage((table.rows + 2) * _padded(table.cols), False)
    if table.kind == F32:
        _pad_rows(<const float*>table.data, table, scale, users, _aligned(storage))
    else:
        _pad_rows(<const double*>table.data, table, scale, users, _aligned(storage))
    return storage


def are_moderate(cnp.ndarray sums, double least, double most):
    """Whether all `column_sums` are finite, and the largest magnitudes are zero or within these limits."""
    cdef const double* column = doubles(sums)
    cdef bint moderate = True
    for _ in range(cnp.PyArray_DIM(sums, 0)):
        moderate &= (isfinite(column[1]) != 0) & (column[3] <= most) & ((column[3] >= least) | (column[3] == 0))
        column += 4
    return moderate


cdef class Compressed:
    """Rows made of canonical arrays, as entries.pyx defines them. Weights are contiguous float64, or None."""

    cdef readonly cnp.ndarray offsets, indices, values
    cdef readonly tuple shape
    cdef readonly Py_ssize_t count
    cdef readonly bint single
    cdef cnp.ndarray floats  # the values as the kernels read them, made on first use
    cdef SparseJob job

    def __cinit__(self, cnp.ndarray offsets, cnp.ndarray indices, cnp.ndarray values, Py_ssize_t d):
        self.offsets, self.indices, self.values = offsets, indices, values
        self.job.offsets, self.job.indices = cnp.PyArray_DATA(offsets), cnp.PyArray_DATA(indices)
        self.job.wide = cnp.PyArray_ITEMSIZE(indices) == 8
        self.job.single = self.single = kind_of(values) == F32
        self.job.d, self.job.rows = d, span(0, cnp.PyArray_DIM(offsets, 0) - 1)
        self.shape, self.count = (self.job.rows.count, d), cnp.PyArray_DIM(values, 0)

    cdef _Plan plan(self, Kernel kernel, cnp.ndarray weights):
        cdef _Plan plan = _Plan.__new__(_Plan)
        if self.floats is None:
            self.floats = _floats(self.values)
            self.job.values = cnp.PyArray_DATA(self.floats)
        plan.job, plan.kernel, plan.operands = self.job, kernel, [self, weights]
        plan.job.weights = NULL if weights is None else doubles(weights)
        return plan

    cdef _Plan product_plan(self, Kernel kernel, cnp.ndarray operand, Py_ssize_t outputs, cnp.ndarray weights):
        cdef _Plan plan = self.plan(kernel, weights)
        plan.operands.append(operand)
        plan.job.operand, plan.job.width, plan.job.cols = _aligned(operand), _padded(outputs), span(0, outputs)
        return plan

    cdef cnp.ndarray basis(self, cnp.ndarray axes, tuple parts, cnp.ndarray gain):
        """The operand that projects onto `axes`: a row for each column, then the mean's share, then the gains."""
        axes = _floats(axes)
        cdef Centering centering = centering_of(parts)
        cdef Table table = transposed(table_of(axes))
        cdef Py_ssize_t i, d = self.job.d, width = _padded(table.cols)
        if table.rows != d:
            raise ValueError("the shapes of a product do not match")
        cdef cnp.ndarray operand = _operand(table, centering.scale, &self.job if self.count < d else NULL)
        cdef double* last = _aligned(operand) + d * width
        for i in range(width):
            last[i], last[width + i] = 0, 1 if gain is None or i >= table.cols else doubles(gain)[i]
        mean = np.zeros(d) if parts[0] is None else parts[0]  # even zeros show a bad value in the axes
        cdef ProductJob job = plain_job(table_of(mean), table, <char*>last, width * sizeof(double))
        job.left_centering.scale = centering.scale
        if table.cols:
            run_product(&job, False)
        for i in range(table.cols):
            last[i] = 0 - last[i]
        return operand

    cdef cnp.ndarray run_in_parts(self, _Plan plan, Py_ssize_t width):
        """Storage that holds a (d + 1) x width sum for each of `plan.tasks` parts of the rows."""
        plan.part_size, plan.nanoseconds = (self.job.d + 1) * width, self.count * (1 + 0.15 * width)
        cdef Py_ssize_t most = min(<Py_ssize_t>MOST_PARTS, max(PARTS_BYTES // (8 * plan.part_size + 1), 2))
        most = min(most, self.count // (4 * self.job.d))  # else adding up the parts costs more than they save
        cdef Py_ssize_t parts = task_count(plan.nanoseconds, most)
        cdef cnp.ndarray storage = _storage(parts * plan.part_size, True)
        plan.write(storage, parts)
        return storage

    cdef cnp.ndarray centered_sums(self, _Plan plan, Centering centering):
        """Runs a plan that gives X.T @ scores and the sums of the scores, and returns scores.T @ Y."""
        cdef Py_ssize_t i, c, j, first, d = self.job.d, width = plan.job.width, outputs = plan.job.cols.count
        cdef cnp.ndarray result = new_matrix(outputs, d)
        if not outputs:
            return result
        storage = self.run_in_parts(plan, width)
        cdef double* sums = _aligned(storage)
        cdef double* out = doubles(result)
        cdef double mean, scale, total
        for i in range(1, plan.tasks):
            for c in range(plan.part_size):
                sums[c] += sums[i * plan.part_size + c]
        for first in range(0, d, 64):
            for j in range(outputs):
                total = sums[d * width + j]
                for c in range(first, min(first + 64, d)):
                    mean = 0 if centering.mean_hi == NULL else centering.mean_hi[c]
                    scale = 1 if centering.scale == NULL else centering.scale[c]
                    out[j * d + c] = (sums[c * width + j] - mean * total) * scale
        return result

    def full_columns(self):
        """Those stored in over three quarters of a sample of the rows; None if there are none."""
        cdef Py_ssize_t i, e, r, n = self.job.rows.count, sampled = min(n, <Py_ssize_t>SAMPLED_ROWS)
        cdef const void* offsets = self.job.offsets
        cdef const void* indices = self.job.indices
        cdef bint wide = self.job.wide
        cdef double step = (n - 1) / max(sampled - 1.0, 1.0)
        accumulators = bytearray(self.job.d)
        cdef unsigned char* counts = accumulators
        cdef unsigned char most = 0
        for i in range(sampled):
            r = <Py_ssize_t>(i * step)
            for e in range(_at(offsets, wide, r), _at(offsets, wide, r + 1)):
                counts[_at(indices, wide, e)] += 1
        for i in range(self.job.d):
            most = max(most, counts[i])
        if 4 * most <= 3 * sampled:
            return None
        return np.flatnonzero(np.frombuffer(accumulators, np.uint8) > 3 * sampled // 4)

    cpdef cnp.ndarray column_sums(self, weights):
        """A row for each column: its entries' weight, weighted sum, weighted sum of squares and largest magnitude."""
        cdef _Plan plan = self.plan(sparse_kernels.sparse_sums, weights)
        cdef cnp.ndarray storage = self.run_in_parts(plan, 4)
        cdef Py_ssize_t i, part, size = 4 * self.job.d
        cdef double* sums = _aligned(storage)
        cdef const double* other
        for part in range(1, plan.tasks):
            other = sums + part * plan.part_size
            for i in range(size):
                sums[i] = max(sums[i], other[i]) if i % 4 == 3 else sums[i] + other[i]
        return storage[sums - doubles(storage) :][:size].reshape(self.job.d, 4)

    def raw_moments(self, cnp.ndarray sums, weights, double total, bint diagonal, bint rounded):
        """The moments from these `column_sums`, and the columns that are too full for that way to be accurate."""
        cdef Py_ssize_t c, d = self.job.d
        cdef Accumulator accumulator = new_accumulator(d, diagonal)
        cdef MomentsView moments = accumulator.moments
        cdef const double* column = doubles(sums)
        cdef cnp.ndarray correction = new_vector(d)
        cdef double root = sqrt(1 / total)
        moments.weight[0] = total
        for c in range(d):
            moments.mean_hi[c], doubles(correction)[c] = column[4 * c + 1] / total, column[4 * c + 1] * root
        for c in range(d):
            moments.mean_lo[c], moments.scale[c], moments.rounded[c] = 0, 1, rounded
        for c in range(d if diagonal else 0):
            moments.scatter[c] = column[4 * c + 2] - column[4 * c + 1] * moments.mean_hi[c]
        if not diagonal:
            self.write_scatter(accumulator.scatter, weights, correction)
        return accumulator, [c for c in range(d) if column[4 * c] > 0.5 * total]

    cpdef write_scatter(self, cnp.ndarray out, weights, cnp.ndarray correction):
        """out = X.T @ diag(weights) @ X - outer(correction, correction), in the upper triangle."""
        cdef _Plan plan = self.plan(sparse_kernels.sparse_scatter, weights)
        plan.operands.append(correction)
        plan.by_bands, plan.job.operand = True, doubles(correction)
        cdef double per_row = self.count / max(<double>self.job.rows.count, 1.0)
        plan.nanoseconds = self.count * (5 + 0.4 * per_row) + 0.3 * self.job.d * self.job.d
        # Every band reads all the entries.
        plan.write(out, task_count(plan.nanoseconds, min(self.job.d, 2 + <Py_ssize_t>(per_row / 16))))

    def project(self, tuple centering, cnp.ndarray axes, cnp.ndarray gain, cnp.ndarray out not None):
        """out = Y @ axes.T * gain. Returns whether that is all finite."""
        cdef Py_ssize_t rows = self.job.rows.count, outputs = cnp.PyArray_DIM(axes, 0)
        if cnp.PyArray_SIZE(out) != rows * outputs:
            raise ValueError("the shapes of a product do not match")
        cdef bint direct = kind_of(out) in (F32, F64) and cnp.PyArray_ISCARRAY(out)
        cdef cnp.ndarray scores = out if direct else new_matrix(rows, outputs)
        operand = self.basis(axes, centering, gain)
        cdef _Plan plan = self.product_plan(sparse_kernels.sparse_product, operand, outputs, None)
        plan.job.single_out = kind_of(scores) == F32
        plan.nanoseconds = self.count * (0.5 + 0.1 * plan.job.width) + rows * (2 + 0.3 * plan.job.width)
        cdef int status = plan.write(scores, task_count(plan.nanoseconds, rows))
        if not direct:
            out[...] = scores
        return status == OK

    def combine(self, tuple centering, cnp.ndarray scores):
        """scores.T @ Y."""
        scores = _floats(scores)
        cdef Table table = table_of(scores)
        if table.rows != self.job.rows.count:
            raise ValueError("the shapes of a product do not match")
        cdef _Plan plan = self.product_plan(
            sparse_kernels.sparse_transposed_product, _operand(table, NULL, NULL), table.cols, None
        )
        return self.centered_sums(plan, centering_of(centering))

    def project_and_combine(self, tuple centering, cnp.ndarray axes, weights):
        """axes @ Y.T @ diag(weights) @ Y, without storing the scores."""
        operand = self.basis(axes, centering, None)
        cdef _Plan plan = self.product_plan(sparse_kernels.sparse_both_products, operand, len(axes), weights)
        return self.centered_sums(plan, centering_of(centering))
