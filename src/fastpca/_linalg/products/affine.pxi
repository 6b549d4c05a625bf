# Projection and reconstruction of dense rows: the checks on shapes and `out`, and the call to the kernel.

import numpy as np

from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.errors import check_finite, warn_overflow

cimport cython
cimport numpy as cnp

from fastpca._runtime.native cimport Columns, as_array, centering_of, is_single, kind_of, new_array, table_of
from fastpca._kernels.abi.base cimport F32, F64, OK, Table, is_narrow_float, no_centering, span, transposed
from fastpca._kernels.abi.gemm cimport ProductJob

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


cdef _blank_bad_rows(results):
    """A few rows at a time, so that no mask of the whole is held."""
    rows = np.atleast_2d(results)
    step = max(CONVERTED_ELEMENTS * len(rows) // max(rows.size, 1), 1)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        part[~np.isfinite(part).all(axis=-1)] = np.nan


@cython.final
cdef class Affine:
    """rows -> centred rows @ components.T, or, if not `projects`, rows @ components with the centering undone.

    `gain` multiplies each score, after projecting or before reconstructing. The arrays are not copied, and
    must not change.
    """

    cdef readonly cnp.ndarray components
    cdef readonly tuple centering
    cdef readonly object gain
    cdef readonly bint projects
    cdef readonly Py_ssize_t inputs, outputs
    cdef readonly str name
    cdef public bint lenient  # a row whose result is not finite is all NaN, and no error
    cdef public bint has_seen_sparse
    cdef public object sparse_operand  # the components as sparse products read them, once they are worth keeping
    cdef ProductJob template  # all but the rows and the result

    def __cinit__(self, cnp.ndarray components not None, tuple centering, gain, bint projects):
        self.components, self.centering, self.gain, self.projects = components, centering, gain, projects
        cdef Table basis = transposed(table_of(components)) if projects else table_of(components)
        self.inputs, self.outputs, self.name = basis.rows, basis.cols, "X" if projects else "Z"
        self.template.right, self.template.accumulate = basis, False
        self.template.terms, self.template.cols = span(0, self.inputs), span(0, self.outputs)
        self.template.right_centering = no_centering()
        gains = None if gain is None else (None, None, gain)
        self.template.left_centering = centering_of(centering if projects else gains)
        self.template.restore = centering_of(gains if projects else centering)

    def __reduce__(self):
        return Affine, (self.components, self.centering, self.gain, self.projects), self.lenient

    def __setstate__(self, bint lenient):
        self.lenient = lenient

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
        if self.write(&table, out, single) != OK and not self.tolerates(out):
            self.explain(rows, self.components, self.centering and self.centering[0])
            if single:
                self.convert_into(rows, out, False)  # a float32 intermediate may have overflowed
            if not np.isfinite(out).all():
                warn_overflow("project" if self.projects else "reconstruct")
        return out

    cdef int write(self, const Table* table, cnp.ndarray out, bint single) except -1:
        cdef ProductJob job = self.template
        job.left, job.rows = table[0], span(0, table.rows)
        job.out, job.out_stride = cnp.PyArray_BYTES(out), cnp.PyArray_STRIDE(out, 0)
        if job.rows.count == 0 or job.cols.count == 0:
            return OK
        if job.terms.count == 0:
            out[...] = 0 if self.projects or job.restore.mean_hi == NULL else self.centering[0]
            return OK
        return run_product(&job, single)

    cpdef bint tolerates(self, results) except -1:
        """Whether results that are not all finite may stand, once their bad rows are NaN."""
        if self.lenient:
            _blank_bad_rows(results)
        return self.lenient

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
            if self.write(&table, results, single) != OK and not self.tolerates(results):
                self.explain(rows, self.components, self.centering and self.centering[0])
                results = np.empty(results.shape)
                self.write(&table, results, False)
            out[start : start + step] = results

    cdef apply_stack(self, cnp.ndarray rows, components, means, out):
        """With a basis for each item, and a mean for each if `means` is not None; leading axes broadcast."""
        cdef tuple leading = leading_axes(rows, components, means, self.name)
        cdef int ndim = cnp.PyArray_NDIM(rows)
        shape = (*leading, cnp.PyArray_DIM(rows, ndim - 2), self.outputs) if ndim > 1 else (*leading, self.outputs)
        cdef bint single = is_single(rows)
        if out is not None:
            check_out(out, shape, (rows, components, means, *(self.centering or ())))
        if out is not None and _kernel_can_write(out, single):
            results = out
        else:
            results = np.empty(shape, np.float32 if single else np.float64)
        mean = self.centering and self.centering[0] if means is None else means
        if self.inputs == 0:
            results[...] = 0 if mean is None or self.projects else mean[..., None, :] if ndim > 1 else mean
        elif cnp.PyArray_SIZE(results) and (
            run_products(&self.template, self.projects, leading, rows, components, means, results) != OK
        ) and not self.tolerates(results):
            self.explain(rows, components, mean)
            if not np.isfinite(results).all():
                warn_overflow("project" if self.projects else "reconstruct")
        if out is None or results is out:
            return results
        out[...] = results
        return out


cpdef Affine basis_map(cnp.ndarray components, mean, bint projects, bint lenient=False):
    """The map of `project` or `reconstruct`. `mean` may have leading axes, which are left to `apply_stack`."""
    if cnp.PyArray_NDIM(components) < 2:
        raise ValueError(f"components must have shape (..., k, d), not {(<object>components).shape}")
    cdef Py_ssize_t d = cnp.PyArray_DIM(components, cnp.PyArray_NDIM(components) - 1)
    if mean is not None and (cnp.PyArray_NDIM(mean) == 0 or cnp.PyArray_DIM(mean, cnp.PyArray_NDIM(mean) - 1) != d):
        raise ValueError(f"mean has shape {mean.shape}, but the components have {d} features")
    centering = None if mean is None else (mean, None, None)
    cdef Affine affine = Affine.__new__(Affine, components, centering, None, projects)
    affine.lenient = lenient
    return affine


cpdef as_mean(mean):
    """None, or a contiguous float64 array."""
    if mean is None:
        return None
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROM_OTF(widen_bfloat16(as_array(mean, "mean")), cnp.NPY_DOUBLE, flags)


def apply_basis(rows, components, mean, out, bint projects, bint lenient=False):
    """`project` or `reconstruct` on dense rows."""
    components, mean = as_array(components, "components"), as_mean(mean)
    cdef Affine affine = basis_map(components, mean, projects, lenient)
    if cnp.PyArray_NDIM(components) == 2 and (mean is None or cnp.PyArray_NDIM(mean) == 1):
        return affine.apply(rows, out)
    rows = as_array(rows, affine.name)
    affine.check_width(rows.shape[rows.ndim - 1] if rows.ndim else 0)
    if mean is not None and mean.ndim == rows.ndim > components.ndim - 1 and mean.shape[mean.ndim - 2] == 1:
        mean = mean[..., 0, :]  # as X.mean(axis=-2, keepdims=True) gives it
    return affine.apply_stack(rows, components, mean, out)
