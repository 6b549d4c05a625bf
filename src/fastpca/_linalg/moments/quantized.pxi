# Runs the int16 kernel on float32 data. The blocks that it rejects are left to the float kernels.

import numpy as np

from fastpca._kernels.abi.base cimport Span, ceil_div
from fastpca._kernels.abi.quantized cimport QUANTIZED_TERMS, QuantizedJob, QuantizedKernels
from fastpca._runtime.native cimport doubles, kernel_table, new_array, new_matrix, parallel_for, run, table_of

cdef enum:
    SHARED_ORDER = 288  # From here threads share one matrix. Below, each part of the terms has its own.
    MOST_QUANTIZED_PARTS = 16
    FEW_REJECTED = 8  # Up to one block in this many, they go to float64, since it is outliers that they hold.

cdef const QuantizedKernels* quantized_kernels = <QuantizedKernels*>kernel_table("quantized", True)
int16_beats_floats = quantized_kernels.beats_floats

cdef struct QuantizedPlan:
    QuantizedJob job
    double* other_matrices


cdef int _quantized_task(void* context, Py_ssize_t part, Span terms) noexcept nogil:
    cdef const QuantizedPlan* plan = <QuantizedPlan*>context
    cdef QuantizedJob job = plan.job
    job.terms = terms
    if part:
        job.matrix = plan.other_matrices + (part - 1) * job.order * job.order
    return run(quantized_kernels.multiply, &job)


cdef tuple _multiply_quantized(block, tuple centering, precision, double* matrix):
    """Write the Gram matrix or, if `centering` is None, the sum of the scatters within the blocks.

    Returns the errors, and for each block its means and how many terms it added, which is 0 if it was rejected.
    """
    cdef QuantizedPlan plan
    cdef QuantizedJob* job = &plan.job
    job.table, job.gram, job.centering = table_of(block), centering is not None, centering_of(centering)
    cdef Py_ssize_t order = job.table.rows if job.gram else job.table.cols
    cdef Py_ssize_t terms = job.table.cols if job.gram else job.table.rows, blocks = ceil_div(terms, QUANTIZED_TERMS)
    cdef cnp.ndarray limits = np.ascontiguousarray(precision.limits, np.float64), rejected = np.zeros(blocks, bool)
    if len(limits) != order or order < STRIP_MULTIPLE or precision.run % 4 or QUANTIZED_TERMS % precision.run:
        raise ValueError("int16 products do not serve this table or precision")
    cdef double nanoseconds = scatter_nanoseconds(terms, order, False) / 4
    cdef Py_ssize_t part, i, j, parts = 1
    job.threaded = order >= SHARED_ORDER
    if not job.threaded:
        parts = task_count(nanoseconds, min(blocks // 2, <Py_ssize_t>MOST_QUANTIZED_PARTS))
    steps, means = new_matrix(blocks, order), new_matrix(0 if job.gram else blocks, order)
    others = new_matrix((parts - 1) * order, order)
    job.order, job.first_term, job.run, job.limits = order, precision.first_term, precision.run, doubles(limits)
    job.matrix, plan.other_matrices = matrix, doubles(others)
    job.rejected, job.steps, job.means = cnp.PyArray_BYTES(rejected), doubles(steps), doubles(means)
    parallel_for(_quantized_task, &plan, Span(0, terms), parts, QUANTIZED_TERMS, nanoseconds)
    for part in range(parts - 1):
        for i in range(order):
            for j in range(i * order + i, (i + 1) * order):
                matrix[j] += plan.other_matrices[part * order * order + j]

    cdef cnp.ndarray rows = new_error_rows(1, order), counts = np.zeros(blocks)
    cdef double square
    for i in range(blocks):
        if not job.rejected[i]:
            doubles(counts)[i] = min(terms - i * QUANTIZED_TERMS, <Py_ssize_t>QUANTIZED_TERMS)
            for j in range(order):
                square = job.steps[i * order + j] * job.steps[i * order + j]
                doubles(rows)[BIAS * order + j] += doubles(counts)[i] * square / 4
                doubles(rows)[STEP * order + j] = max(doubles(rows)[STEP * order + j], square)
    return errors_of_parts(rows, precision.first_term, terms), means, counts


cdef _precision_for_rejected(precision, cnp.ndarray counts):
    if np.count_nonzero(counts == 0) * FEW_REJECTED <= len(counts):
        return FLOAT64
    return Precision(Products.FLOAT32, precision.first_term)


cdef Accumulator quantized_moments(block, precision):
    n, d = block.shape
    cdef Accumulator accumulator = new_accumulator(d, False)
    errors, means, counts = _multiply_quantized(block, None, precision, accumulator.moments.scatter)
    if not counts.any():
        return dense_moments(block, None, False, _precision_for_rejected(precision, counts))
    # The scatter between the blocks is that of their means.
    cdef Accumulator between = dense_moments(means, counts, True)
    accumulator.data[: 1 + 4 * d] = between.data[: 1 + 4 * d]
    accumulator.scale[:] = 1
    gaps = (means[counts > 0] - between.mean_hi) * np.sqrt(counts[counts > 0, None])
    _add_gram(gaps.T, None, FLOAT64, accumulator.moments.scatter, _lay_out(len(gaps), d, False, False, 1))
    accumulator.product_errors = errors
    if counts.all():
        return accumulator
    weights = np.repeat(counts == 0, QUANTIZED_TERMS)[:n]
    return accumulator.merge(dense_moments(block, weights, False, _precision_for_rejected(precision, counts)))


cdef tuple quantized_gram(block, tuple centering, precision):
    cdef cnp.ndarray matrix = new_matrix(block.shape[0], block.shape[0])
    errors, _, counts = _multiply_quantized(block, centering or (None, None, None), precision, doubles(matrix))
    rest = _precision_for_rejected(precision, counts)
    borders = QUANTIZED_TERMS * np.flatnonzero(np.diff(np.r_[False, counts == 0, False]))
    for start, stop in borders.reshape(-1, 2).tolist():
        part = centering and tuple(None if vector is None else vector[start:stop] for vector in centering)
        columns, numbered = block[:, start:stop], rest._replace(first_term=precision.first_term + start)
        layout = _lay_out(columns.shape[1], len(matrix), False, rest.products is Products.FLOAT32, 1)
        errors = merged_errors(errors, _add_gram(columns, part, numbered, doubles(matrix), layout))
    return matrix, errors
