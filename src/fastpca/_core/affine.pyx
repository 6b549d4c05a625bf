"""Projection and reconstruction of dense rows: the checks on shapes and `out`, and the call to the kernel."""

from math import prod

import numpy as np

from fastpca._core.errors import check_finite, warn_overflow

cimport cython
cimport numpy as cnp

from fastpca._core.dispatch cimport double_kernels, run, single_kernels, spread, task_count
from fastpca._core.products cimport product_nanoseconds, run_product
from fastpca._core.tables cimport (
    Columns, as_array, centering_of, fill_stack, is_single, kind_of, new_array, table_of,
)
from fastpca._kernels.interface cimport (
    F32, F64, OK, Kernel, ProductJob, Span, Stack, Table, is_narrow_float, item_offset, no_centering, share, span,
    transposed,
)

cnp.import_array()

cdef enum:
    CONVERTED_ELEMENTS = 512 * 1024  # results held at a time for an `out` that the kernel cannot write


cpdef check_out(out, tuple shape, tuple inputs):
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f":
        raise TypeError(f"out must be a NumPy array of floats, not {getattr(out, 'dtype', type(out).__name__)}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError("out is read-only")
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(out)):
        if cnp.PyArray_STRIDE(out, axis) == 0 and cnp.PyArray_DIM(out, axis) > 1 and cnp.PyArray_SIZE(out):
            raise ValueError("out overlaps itself: it is a broadcast array")
    for source in inputs:
        for array in (<Columns>source).arrays if type(source) is Columns else (source,):
            if isinstance(array, np.ndarray) and _extents_meet(out, array) and np.shares_memory(out, array):
                raise ValueError("out overlaps an input; it must be separate memory")


cdef (char*, char*) _extent(cnp.ndarray array) noexcept:
    cdef char* low = cnp.PyArray_BYTES(array)
    cdef char* high = low + cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


cdef bint _extents_meet(cnp.ndarray a, cnp.ndarray b) noexcept:
    cdef (char*, char*) first = _extent(a), second = _extent(b)
    return first[0] < second[1] and second[0] < first[1]


cdef bint _kernel_can_write(cnp.ndarray out, bint single) noexcept:
    cdef int last = cnp.PyArray_NDIM(out) - 1
    return kind_of(out) == (F32 if single else F64) and cnp.PyArray_ISALIGNED(out) and (
        cnp.PyArray_STRIDE(out, last) == cnp.PyArray_ITEMSIZE(out) or cnp.PyArray_DIM(out, last) == 1
    )


@cython.final
cdef class Affine:
    """rows -> centred rows @ components.T, or, if not `projects`, rows @ components with the centering undone.

    `gain` multiplies each score, after projecting or before reconstructing. The arrays are not copied, so
    changes to them are seen.
    """

    cdef readonly cnp.ndarray components
    cdef readonly tuple centering
    cdef readonly object gain
    cdef readonly bint projects
    cdef readonly Py_ssize_t inputs, outputs
    cdef readonly str name
    cdef ProductJob template  # all but the rows and the result

    def __cinit__(self, cnp.ndarray components not None, tuple centering, gain, bint projects):
        self.components, self.centering, self.gain, self.projects = components, centering, gain, projects
        cdef Table basis = self.basis(table_of(components))
        self.inputs, self.outputs, self.name = basis.rows, basis.cols, "X" if projects else "Z"
        self.template.right, self.template.accumulate = basis, False
        self.template.terms, self.template.cols = span(0, self.inputs), span(0, self.outputs)
        self.template.right_centering = no_centering()
        gains = None if gain is None else (None, None, gain)
        self.template.left_centering = centering_of(centering if projects else gains)
        self.template.restore = centering_of(gains if projects else centering)

    def __reduce__(self):
        return Affine, (self.components, self.centering, self.gain, self.projects)

    cdef inline Table basis(self, Table components) noexcept nogil:
        return transposed(components) if self.projects else components

    cpdef check_width(self, Py_ssize_t width):
        if width != self.inputs:
            raise ValueError(
                f"{self.name} has {width} columns, but the components "
                + (f"have {self.inputs} features" if self.projects else f"number {self.inputs}")
            )

    cpdef apply(self, rows, out=None):
        """`rows` is one row, a table, a stack of tables, or `Columns`."""
        cdef cnp.npy_intp[2] shape
        cdef int ndim = 2
        if type(rows) is not Columns:
            rows = as_array(rows, self.name)
            ndim = cnp.PyArray_NDIM(rows)
            if ndim == 0:
                raise ValueError(f"{self.name} must be a row, a table or a stack of tables, not one number")
        cdef Table table = table_of(rows)
        if table.cols != self.inputs:
            self.check_width(table.cols)
        if ndim > 2:
            return self.apply_stack(rows, self.components, None, out)
        cdef bint single = is_narrow_float(table.kind)
        shape[0], shape[1] = table.rows, self.outputs
        if out is None:
            out = new_array(ndim, &shape[2 - ndim], single)
        else:
            check_out(out, (table.rows, self.outputs)[2 - ndim :], (rows, self.components, *(self.centering or ())))
            if not _kernel_can_write(out, single):
                self.convert_into(rows, out, single)
                return out
        if self.write(&table, out, single) != OK:
            self.explain(rows, self.components, self.centering and self.centering[0])
            if single:
                self.convert_into(rows, out, False)  # a float32 intermediate may have overflowed
            if not np.isfinite(out).all():
                warn_overflow("project" if self.projects else "reconstruct")
        return out

    cdef int write(self, const Table* table, cnp.ndarray out, bint single) except -1:
        cdef ProductJob job = self.template
        self.aim(&job, table, cnp.PyArray_BYTES(out), cnp.PyArray_STRIDE(out, 0))
        if job.rows.count == 0 or job.cols.count == 0:
            return OK
        if job.terms.count == 0:
            out[...] = 0 if self.projects or job.restore.anchor == NULL else self.centering[0]
            return OK
        return run_product(&job, single)

    cdef inline void aim(self, ProductJob* job, const Table* rows, const char* out, Py_ssize_t stride) noexcept nogil:
        job.left, job.rows, job.out, job.out_stride = rows[0], span(0, rows.rows), <char*>out, stride

    def check_operands(self):
        self.explain(np.empty(0), self.components, self.centering and self.centering[0])

    cdef explain(self, rows, components, mean):
        check_finite(rows, self.name)
        check_finite(components, "components")
        if mean is not None:
            check_finite(mean, "mean")

    cdef convert_into(self, rows, out, bint single):
        cdef Table table
        if out.ndim == 1:
            rows, out = rows[None], out[None]
        step = max(CONVERTED_ELEMENTS // max(self.outputs, 1), 1)
        for start in range(0, len(out), step):
            block = rows[start : start + step]
            results = np.empty((block.shape[0], self.outputs), np.float32 if single else np.float64)
            table = table_of(block)
            if self.write(&table, results, single) != OK:
                self.explain(rows, self.components, self.centering and self.centering[0])
                results = np.empty(results.shape)
                self.write(&table, results, False)
            out[start : start + step] = results

    def apply_stack(self, rows, components, means, out):
        """With a basis for each item, and a mean for each if `means` is not None; leading axes broadcast."""
        shapes = [rows.shape[:-2], components.shape[:-2]] + ([] if means is None else [means.shape[:-1]])
        try:
            leading = max(shapes) if len(set(shapes) - {()}) <= 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"the leading axes of {self.name}, components and mean do not match: {shapes}") from None
        shape = (*leading, *rows.shape[-2:-1], self.outputs)
        cdef bint single = is_single(rows)
        if out is not None:
            check_out(out, shape, (rows, components, means, *(self.centering or ())))
        if out is not None and _kernel_can_write(out, single):
            results = out
        else:
            results = np.empty(shape, np.float32 if single else np.float64)
        cdef _StackPlan plan = _StackPlan(self, leading, rows, components, means, results)
        if results.size and self.inputs == 0:
            results[...] = plan.constant_result()
        elif results.size and plan.run() != OK:
            self.explain(rows, components, self.centering and self.centering[0] if means is None else means)
            if not np.isfinite(results).all():
                warn_overflow("project" if self.projects else "reconstruct")
        if out is None or results is out:
            return results
        out[...] = results
        return out


cdef int _fill_broadcast(Stack* stack, array, tuple leading, int item_ndim) except -1:
    own = array.shape[:-item_ndim]
    if own and own != leading:
        array = np.broadcast_to(array, leading + array.shape[-item_ndim:])
    return fill_stack(stack, array, item_ndim)  # with no leading axes, its stride is 0


cdef class _StackPlan:
    cdef Affine affine
    cdef ProductJob job
    cdef Stack rows, components, means, out
    cdef Py_ssize_t items, tasks
    cdef double each
    cdef bint single, has_means
    cdef tuple operands

    def __cinit__(self, Affine affine, tuple leading, rows, components, means, out):
        if rows.ndim == 1:
            rows, out = rows[None], out[..., None, :]
        self.affine, self.single, self.has_means = affine, is_single(rows), means is not None
        if means is None and components.ndim == 2 and rows.flags.c_contiguous and out.flags.c_contiguous and out.size:
            height = out.size // affine.outputs  # one long table
            leading, rows, out = (), rows.reshape(height, affine.inputs), out.reshape(height, affine.outputs)
        _fill_broadcast(&self.rows, rows, leading, 2)
        _fill_broadcast(&self.components, components, leading, 2)
        fill_stack(&self.out, out, 2)
        if self.has_means:
            _fill_broadcast(&self.means, means, leading, 1)
        self.operands = (rows, components, means, out)
        self.items = prod(leading)
        self.job = affine.template
        self.job.right = affine.basis(self.components.item)
        affine.aim(&self.job, &self.rows.item, NULL, self.out.item.row_stride)
        self.each = product_nanoseconds(&self.job) + 100
        self.tasks = task_count(self.each * self.items, self.items)

    cdef constant_result(self):
        mean = self.operands[2][..., None, :] if self.has_means else self.affine.centering and self.affine.centering[0]
        return 0 if mean is None or self.affine.projects else mean

    cdef void move_to(self, ProductJob* job, Py_ssize_t item) noexcept nogil:
        job.left.data = self.rows.item.data + item_offset(&self.rows, item)
        job.right.data = self.components.item.data + item_offset(&self.components, item)
        job.out = <char*>self.out.item.data + item_offset(&self.out, item)
        if self.has_means:
            (&job.left_centering if self.affine.projects else &job.restore).anchor = (
                <const double*>(self.means.item.data + item_offset(&self.means, item))
            )

    cdef int run_share(self, Py_ssize_t task) noexcept nogil:
        cdef Span items = share(self.items, self.tasks, task, 1)
        cdef Kernel kernel = (single_kernels if self.single else double_kernels).product
        cdef Py_ssize_t item
        cdef ProductJob job = self.job
        cdef int status = OK
        for item in range(items.start, items.start + items.count):
            self.move_to(&job, item)
            status = max(status, run(kernel, &job))
        return status

    cdef int run(self) except -1:
        if task_count(self.each, 4) < min(self.items, 4):
            return spread(_run_share, <void*>self, self.tasks, self.each * self.items)
        cdef int status = OK
        for item in range(self.items):  # each is large enough to share out
            self.move_to(&self.job, item)
            status = max(status, run_product(&self.job, self.single))
        return status


cdef int _run_share(void* plan, Py_ssize_t task) noexcept nogil:
    return (<_StackPlan>plan).run_share(task)


cpdef Affine basis_map(cnp.ndarray components, mean, bint projects):
    """The map of `project` or `reconstruct`. `mean` may have leading axes, which are left to `apply_stack`."""
    if cnp.PyArray_NDIM(components) < 2:
        raise ValueError(f"components must have shape (..., k, d), not {(<object>components).shape}")
    if mean is None:
        return Affine.__new__(Affine, components, None, None, projects)
    cdef Py_ssize_t d = cnp.PyArray_DIM(components, cnp.PyArray_NDIM(components) - 1)
    if cnp.PyArray_NDIM(mean) == 0 or cnp.PyArray_DIM(mean, cnp.PyArray_NDIM(mean) - 1) != d:
        raise ValueError(f"mean has shape {mean.shape}, but the components have {d} features")
    return Affine.__new__(Affine, components, (mean, None, None), None, projects)


cpdef as_mean(mean):
    """None, or a contiguous float64 array."""
    if mean is None:
        return None
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROM_OTF(as_array(mean, "mean"), cnp.NPY_DOUBLE, flags)


def apply_basis(rows, components, mean, out, bint projects):
    """`project` or `reconstruct` on dense rows."""
    components, mean = as_array(components, "components"), as_mean(mean)
    cdef Affine affine = basis_map(components, mean, projects)
    if cnp.PyArray_NDIM(components) == 2 and (mean is None or cnp.PyArray_NDIM(mean) == 1):
        return affine.apply(rows, out)
    rows = as_array(rows, affine.name)
    affine.check_width(rows.shape[rows.ndim - 1] if rows.ndim else 0)
    if mean is not None and mean.ndim == rows.ndim > components.ndim - 1 and mean.shape[mean.ndim - 2] == 1:
        mean = mean[..., 0, :]  # as X.mean(axis=-2, keepdims=True) gives it
    return affine.apply_stack(rows, components, mean, out)
