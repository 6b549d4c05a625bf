# Runs the product kernel over stacks of rows, components and means, whose leading axes broadcast.

import numpy as np

from fastpca._runtime.native cimport parallel_for, run, task_count
from fastpca._runtime.native cimport fill_stack, is_single
from fastpca._kernels.abi.base cimport OK, Kernel, Span, Stack, item_offset, span, transposed

cdef extern from "numpy/arrayobject.h":
    tuple PyArray_IntTupleFromIntp(int count, const cnp.npy_intp* values)

cdef enum:
    ITEM_NS = 100  # to set up a product


cdef tuple _own_axes(cnp.ndarray array, int item_ndim):
    if array is None or cnp.PyArray_NDIM(array) <= item_ndim:
        return ()
    return PyArray_IntTupleFromIntp(cnp.PyArray_NDIM(array) - item_ndim, cnp.PyArray_DIMS(array))


cdef tuple leading_axes(cnp.ndarray rows, cnp.ndarray components, cnp.ndarray means, str name):
    cdef tuple own, leading = ()
    shapes = [_own_axes(rows, 2), _own_axes(components, 2)]
    if means is not None:
        shapes.append(_own_axes(means, 1))
    try:
        for own in shapes:
            leading = np.broadcast_shapes(leading, own) if own and leading and own != leading else own or leading
    except ValueError:
        raise ValueError(f"the leading axes of {name}, components and mean do not match: {shapes}") from None
    return leading


cdef int _fill_broadcast(Stack* stack, array, tuple leading, int item_ndim) except -1:
    cdef tuple own = _own_axes(array, item_ndim)
    if own and own != leading:
        array = np.broadcast_to(array, leading + array.shape[-item_ndim:])
    return fill_stack(stack, array, item_ndim)  # with no leading axes, its stride is 0


cdef bint _is_one_table(const Stack* stack, Py_ssize_t items) noexcept:
    return stack.shape[0] == items and stack.item.rows * stack.item.row_stride == stack.strides[0]


cdef struct Plan:
    ProductJob job
    Stack rows, components, means, out
    Kernel kernel
    Py_ssize_t items
    bint projects, has_means


cdef inline void _move_to(const Plan* plan, ProductJob* job, Py_ssize_t item) noexcept nogil:
    job.left.data = plan.rows.item.data + item_offset(&plan.rows, item)
    job.right.data = plan.components.item.data + item_offset(&plan.components, item)
    job.out = <char*>plan.out.item.data + item_offset(&plan.out, item)
    if plan.has_means:
        (&job.left_centering if plan.projects else &job.restore).mean_hi = (
            <const double*>(plan.means.item.data + item_offset(&plan.means, item))
        )


cdef int _run_stacked_task(void* shared, Py_ssize_t _part, Span items) noexcept nogil:
    cdef const Plan* plan = <Plan*>shared
    cdef ProductJob job = plan.job
    cdef Py_ssize_t item
    cdef int status = OK
    for item in range(items.start, items.start + items.count):
        _move_to(plan, &job, item)
        status = max(status, run(plan.kernel, &job))
    return status


cdef int run_products(
    const ProductJob* template, bint projects, tuple leading, rows, components, means, cnp.ndarray out
) except -1:
    """`template` has the centerings, terms and columns. No axis may be empty."""
    cdef Plan plan
    cdef int item_ndim = min(cnp.PyArray_NDIM(rows), 2), status = OK
    cdef bint single = is_single(out)
    cdef Py_ssize_t item
    _fill_broadcast(&plan.rows, rows, leading, item_ndim)
    _fill_broadcast(&plan.components, components, leading, 2)
    fill_stack(&plan.out, out, item_ndim)
    plan.projects, plan.has_means = projects, means is not None
    if plan.has_means:
        _fill_broadcast(&plan.means, means, leading, 1)
    plan.items = cnp.PyArray_SIZE(out) // (plan.out.item.rows * plan.out.item.cols)
    if not plan.has_means and cnp.PyArray_NDIM(components) == 2:
        if plan.rows.item.rows == 1:
            plan.rows.item.row_stride, plan.out.item.row_stride = plan.rows.strides[0], plan.out.strides[0]
        if _is_one_table(&plan.rows, plan.items) and _is_one_table(&plan.out, plan.items):
            plan.rows.item.rows, plan.items = plan.items * plan.rows.item.rows, 1
    plan.job = template[0]
    plan.job.left, plan.job.rows = plan.rows.item, span(0, plan.rows.item.rows)
    plan.job.right = transposed(plan.components.item) if projects else plan.components.item
    plan.job.out_stride = plan.out.item.row_stride

    cdef double each = product_nanoseconds(&plan.job) + ITEM_NS
    if task_count(each, 4) < min(plan.items, 4):
        plan.kernel = gemm_kernels[single].product
        parts = task_count(each * plan.items, plan.items)
        return parallel_for(_run_stacked_task, &plan, span(0, plan.items), parts, 1, each * plan.items)
    for item in range(plan.items):  # each is large enough to share out
        _move_to(&plan, &plan.job, item)
        status = max(status, run_product(&plan.job, single))
    return status
