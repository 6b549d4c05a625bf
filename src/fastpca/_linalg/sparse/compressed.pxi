# Runs the sparse kernels over canonical compressed rows, cut into tasks by their shape alone.
#
# Y stands for the rows centred implicitly: (x - mean) * scale, where either array may be None.

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memset

from fastpca._kernels.abi.base cimport F32, F64, OK, Centering, Kernel, Span, Table, span, transposed
from fastpca._kernels.abi.gemm cimport ProductJob
from fastpca._kernels.abi.sparse cimport (
    COLUMN_SUMS, STORED_PEAK, STORED_SQUARES, STORED_SUM, OperandJob, PartialSums, SparseJob, index_at,
)
from fastpca._linalg.moments.native cimport Accumulator, new_accumulator
from fastpca._linalg.products.native cimport plain_job, run_product
from fastpca._runtime.native cimport (
    centering_of, doubles, kind_of, new_matrix, new_vector, parallel_for, run, table_of, task_count,
)

cdef enum:
    MOST_PARTS = 8
    PARTS_BYTES = 64 * 1024 * 1024
    LANE_MULTIPLE = 8  # dense operands are padded to whole vectors of any build
    SAMPLED_ROWS = 128  # their counts fit a byte


cdef Py_ssize_t _row_after(const SparseJob* job, Py_ssize_t work) noexcept nogil:
    """The first row with this much work before it, counting one for each entry and each row."""
    cdef Py_ssize_t middle, low = 0, high = job.rows.count
    while low < high:
        middle = (low + high) // 2
        if index_at(job.offsets, job.wide, middle) + middle < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef class _Plan:
    cdef SparseJob job
    cdef Kernel kernel
    cdef Py_ssize_t tasks, part_size
    cdef double nanoseconds
    cdef bint by_bands
    cdef list operands  # what the job points to

    cdef int run_part(self, Py_ssize_t task, Span work) noexcept nogil:
        cdef SparseJob job = self.job
        cdef Py_ssize_t start, stop
        if self.by_bands:
            # Bands of equal area of the upper triangle.
            start = job.d - <Py_ssize_t>(job.d * sqrt(1 - <double>task / self.tasks))
            stop = job.d - <Py_ssize_t>(job.d * sqrt(1 - <double>(task + 1) / self.tasks))
            job.cols = span(start, stop - start)
        else:
            start, stop = _row_after(&job, work.start), _row_after(&job, work.start + work.count)
            job.rows = span(start, stop - start)
            job.out += task * self.part_size
            memset(job.out, 0, self.part_size * sizeof(double))  # here, so that it lands in this core's cache
        return run(self.kernel, &job)

    cdef int write(self, double* out, Py_ssize_t tasks) except -1:
        cdef Py_ssize_t n = self.job.rows.count, work = index_at(self.job.offsets, self.job.wide, n) + n
        self.job.out, self.tasks = out, tasks
        return parallel_for(_run_part, <void*>self, span(0, work), tasks, 1, self.nanoseconds)


cdef int _run_part(void* plan, Py_ssize_t task, Span work) noexcept nogil:
    return (<_Plan>plan).run_part(task, work)


cdef int _write_operand(void* shared, Py_ssize_t task, Span rows) noexcept nogil:
    cdef OperandJob job = (<OperandJob*>shared)[0]
    job.rows = rows
    sparse_kernels.sparse_operand(&job)
    return OK


cdef int _finish_product(void* sums, Py_ssize_t task, Span cols) noexcept nogil:
    sparse_kernels.finish_product(<PartialSums*>sums, cols)
    return OK


cdef inline Py_ssize_t _padded(Py_ssize_t width) noexcept:
    return 1 if width == 1 else (width + LANE_MULTIPLE - 1) // LANE_MULTIPLE * LANE_MULTIPLE


cdef cnp.ndarray _storage(Py_ssize_t size):
    """For `size` numbers from `_aligned` on. Rows that start on a cache line are read with the fewest of them."""
    return new_vector(size + LANE_MULTIPLE)


cdef inline double* _aligned(cnp.ndarray storage) noexcept:
    return doubles(storage) + (-<size_t>doubles(storage)) % 64 // 8


cdef cnp.ndarray _floats(cnp.ndarray array):
    if kind_of(array) in (F32, F64) and cnp.PyArray_ISALIGNED(array):
        return array
    return array.astype(np.float64)


cdef cnp.ndarray _operand(Table table, const double* scale, const SparseJob* users):
    """Storage for the padded rows of a table of `_floats` and two more. With `users`, only those it names are set."""
    cdef Py_ssize_t width = _padded(table.cols)
    cdef cnp.ndarray storage = _storage((table.rows + 2) * width)
    cdef OperandJob job = OperandJob(table, scale, span(0, table.rows), NULL, False, width, _aligned(storage))
    cdef double nanoseconds = 0.5 * table.rows * width
    cdef Py_ssize_t tasks = task_count(nanoseconds, table.rows)
    if users != NULL:
        job.chosen, job.wide = users.indices, users.wide
        job.rows.count, tasks = index_at(users.offsets, users.wide, users.rows.count), 1  # rows may be named twice
    parallel_for(_write_operand, &job, job.rows, tasks, 1, 0.5 * job.rows.count * width)
    return storage


def are_moderate(cnp.ndarray sums, double least, double most):
    """Whether all `column_sums` are finite, and the largest magnitudes are zero or within these limits."""
    cdef const double* column = doubles(sums)
    cdef bint moderate = True
    cdef double peak
    for _ in range(cnp.PyArray_DIM(sums, 0)):
        peak = column[<int>STORED_PEAK]
        moderate &= (isfinite(column[<int>STORED_SUM]) != 0) & (peak <= most) & ((peak >= least) | (peak == 0))
        column += <int>COLUMN_SUMS
    return moderate


cdef class Compressed:
    """Rows made of canonical arrays, as entries.pxi defines them. Weights are contiguous float64, or None."""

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

    cdef cnp.ndarray as_floats(self):
        if self.floats is None:
            self.floats = _floats(self.values)
        return self.floats

    cdef _Plan plan(self, Kernel kernel, cnp.ndarray weights):
        cdef _Plan plan = _Plan.__new__(_Plan)
        floats = self.as_floats()
        plan.job, plan.kernel, plan.operands = self.job, kernel, [self, floats, weights]
        plan.job.values = cnp.PyArray_DATA(floats)
        plan.job.weights = NULL if weights is None else doubles(weights)
        return plan

    cdef _Plan product_plan(self, Kernel kernel, cnp.ndarray operand, Py_ssize_t outputs, cnp.ndarray weights):
        cdef _Plan plan = self.plan(kernel, weights)
        plan.operands.append(operand)
        plan.job.operand, plan.job.width, plan.job.cols = _aligned(operand), _padded(outputs), span(0, outputs)
        return plan

    cpdef cnp.ndarray basis(self, cnp.ndarray axes, tuple parts, cnp.ndarray gain, bint whole):
        """The operand that projects onto `axes`: a row for each column, then the mean's share, then the gains.

        Unless it is to be `whole`, it may serve only the columns in which these rows have entries.
        """
        axes = _floats(axes)
        cdef Centering centering = centering_of(parts)
        cdef Table table = transposed(table_of(axes))
        cdef Py_ssize_t i, d = self.job.d, width = _padded(table.cols)
        if table.rows != d:
            raise ValueError("the shapes of a product do not match")
        cdef cnp.ndarray operand = _operand(table, centering.scale, NULL if whole or self.count >= d else &self.job)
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

    cdef cnp.ndarray run_in_parts(self, _Plan plan, Py_ssize_t width, PartialSums* sums):
        """Fills in `sums`, and returns the storage that it points to."""
        plan.part_size, plan.nanoseconds = (self.job.d + 1) * width, self.count * (1 + 0.15 * width)
        cdef Py_ssize_t most = min(<Py_ssize_t>MOST_PARTS, max(PARTS_BYTES // (8 * plan.part_size + 1), 2))
        # Clearing a part and adding it up costs as much as about two entries in each column.
        most = min(most, max(self.count // (64 * self.job.d), min(self.count // (2 * self.job.d), 2)))
        sums.parts, sums.part_size = task_count(plan.nanoseconds, most), plan.part_size
        cdef cnp.ndarray storage = _storage(sums.parts * sums.part_size)
        sums.data, sums.d, sums.width = _aligned(storage), self.job.d, width
        plan.write(sums.data, sums.parts)
        return storage

    cdef cnp.ndarray centered_sums(self, _Plan plan, Centering centering):
        """Runs a plan that gives X.T @ scores and the sums of the scores, and returns scores.T @ Y."""
        cdef Py_ssize_t d = self.job.d
        cdef cnp.ndarray result = new_matrix(plan.job.cols.count, d)
        cdef PartialSums sums
        if not plan.job.cols.count:
            return result
        plan.operands.append(self.run_in_parts(plan, plan.job.width, &sums))
        sums.centering, sums.outputs, sums.out = centering, plan.job.cols.count, doubles(result)
        sparse_kernels.add_parts(&sums, span(d, 1))
        cdef double nanoseconds = sums.part_size * (0.7 + 0.2 * sums.parts)
        parallel_for(_finish_product, &sums, span(0, d), task_count(nanoseconds, d), 8, nanoseconds)
        return result

    def full_columns(self, cnp.ndarray mean=None):
        """Those stored in over three quarters of a sample of the rows; None if there are none.

        Given a `mean`, for float64 entries, only those count that are so near it that their difference loses a digit.
        """
        cdef const double* means = NULL if mean is None else doubles(mean)
        cdef const double* values = NULL if mean is None else doubles(self.as_floats())
        cdef Py_ssize_t i, c, e, r, n = self.job.rows.count, sampled = min(n, <Py_ssize_t>SAMPLED_ROWS)
        cdef const void* offsets = self.job.offsets
        cdef const void* indices = self.job.indices
        cdef bint wide = self.job.wide
        cdef double step = (n - 1) / max(sampled - 1.0, 1.0)
        storage = bytearray(self.job.d)
        cdef unsigned char* counts = storage
        cdef unsigned char most = 0
        for i in range(sampled):
            r = <Py_ssize_t>(i * step)
            for e in range(index_at(offsets, wide, r), index_at(offsets, wide, r + 1)):
                c = index_at(indices, wide, e)
                counts[c] += means == NULL or 10 * fabs(values[e] - means[c]) < fabs(means[c])
                most = max(most, counts[c])
        if 4 * most <= 3 * sampled:
            return None
        return np.flatnonzero(np.frombuffer(storage, np.uint8) > 3 * sampled // 4)

    cpdef cnp.ndarray column_sums(self, weights):
        """A row for each column: its entries' weight, weighted sum, weighted sum of squares and largest magnitude."""
        cdef _Plan plan = self.plan(sparse_kernels.sparse_sums, weights)
        cdef PartialSums sums
        cdef cnp.ndarray storage = self.run_in_parts(plan, COLUMN_SUMS, &sums)
        sparse_kernels.finish_sums(&sums)
        return storage[sums.data - doubles(storage) :][: COLUMN_SUMS * self.job.d].reshape(self.job.d, COLUMN_SUMS)

    def raw_moments(self, cnp.ndarray sums, weights, double total, bint diagonal, double cancellation):
        """The moments from these `column_sums`, and the columns whose squares are over `cancellation` scatters."""
        cdef Py_ssize_t c, d = self.job.d
        cdef Accumulator accumulator = new_accumulator(d, diagonal)
        cdef cnp.ndarray correction = new_vector(d)
        cdef const double* shifts = doubles(correction)
        cdef const double* squares = doubles(sums) + <int>STORED_SQUARES
        cdef bint rounded = cnp.PyArray_ISFLOAT(self.values)
        accumulator.moments.weight[0] = total
        for c in range(d):
            accumulator.moments.rounded[c] = rounded
        sparse_kernels.moments_from_sums(doubles(sums), &accumulator.moments, doubles(correction))
        if not diagonal:
            self.write_scatter(accumulator.scatter, weights, correction)
        cdef double limit = 1 - 1 / cancellation
        return accumulator, [c for c in range(d) if shifts[c] * shifts[c] > limit * squares[COLUMN_SUMS * c]]

    cpdef write_scatter(self, cnp.ndarray out, weights, cnp.ndarray correction):
        """out = X.T @ diag(weights) @ X - outer(correction, correction), in the upper triangle."""
        cdef _Plan plan = self.plan(sparse_kernels.sparse_scatter, weights)
        plan.operands.append(correction)
        plan.by_bands, plan.job.operand = True, doubles(correction)
        cdef double per_row = self.count / max(<double>self.job.rows.count, 1.0)
        plan.nanoseconds = self.count * (5 + 0.4 * per_row) + 0.3 * self.job.d * self.job.d
        # Every band reads all the entries.
        plan.write(doubles(out), task_count(plan.nanoseconds, min(self.job.d, 2 + <Py_ssize_t>(per_row / 16))))

    def project(self, tuple centering, cnp.ndarray axes, cnp.ndarray gain, cnp.ndarray out not None, operand=None):
        """out = Y @ axes.T * gain, by their `basis` if that is given. Returns whether the result is all finite."""
        cdef Py_ssize_t rows = self.job.rows.count, outputs = cnp.PyArray_DIM(axes, 0)
        if cnp.PyArray_SIZE(out) != rows * outputs:
            raise ValueError("the shapes of a product do not match")
        cdef bint direct = kind_of(out) in (F32, F64) and cnp.PyArray_ISCARRAY(out)
        cdef cnp.ndarray scores = out if direct else new_matrix(rows, outputs)
        if operand is None:
            operand = self.basis(axes, centering, gain, False)
        cdef _Plan plan = self.product_plan(sparse_kernels.sparse_product, operand, outputs, None)
        plan.job.single_out = kind_of(scores) == F32
        plan.nanoseconds = self.count * (0.5 + 0.1 * plan.job.width) + rows * (2 + 0.3 * plan.job.width)
        cdef int status = plan.write(doubles(scores), task_count(plan.nanoseconds, rows))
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

    def project_and_combine(self, tuple centering, cnp.ndarray axes, weights, cnp.ndarray scores=None):
        """axes @ Y.T @ diag(weights) @ Y, reading each entry from memory once.

        Any `scores`, contiguous float64, are those of other columns; they end as the weighted scores of all.
        """
        operand = self.basis(axes, centering, None, False)
        cdef _Plan plan = self.product_plan(sparse_kernels.sparse_both_products, operand, len(axes), weights)
        plan.job.scores = NULL if scores is None else doubles(scores)
        return self.centered_sums(plan, centering_of(centering))
