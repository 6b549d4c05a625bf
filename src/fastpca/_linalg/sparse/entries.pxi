# The stored entries of a sparse matrix: checking their indices, and sorting them into rows.
#
# Compressed arrays are (offsets, indices, values). Checked ones are contiguous, with offsets and indices both int32
# or both int64, and no spare entries. They are canonical if the indices of each line rise strictly.
#
# SciPy's `tocsr` and `toarray` are as fast on large matrices, but take some 30 microseconds more on any, which is
# longer than a whole small `transform`.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastpca._runtime.native cimport as_array

ctypedef fused index_t:
    int32_t
    int64_t


cdef _malformed(str name, str fault):
    raise ValueError(f"{name} is a malformed sparse matrix: {fault}")


cdef _out_of_range(indices, Py_ssize_t size, str name, str what):
    wrong = indices.min() if indices.min() < 0 else indices.max()
    _malformed(name, f"its {what} hold {wrong}, outside 0 to {size - 1}")


cdef inline bint _is_wide(cnp.ndarray indices) noexcept:
    return cnp.PyArray_ITEMSIZE(indices) == 8


cdef inline Py_ssize_t _length(cnp.ndarray array) noexcept:
    return cnp.PyArray_DIM(array, 0)


cdef tuple _index_pair(first, second, Py_ssize_t largest, str name):
    """Both as int32 if they already are and `largest` fits, and otherwise as int64."""
    cdef int number = cnp.NPY_INT32 if largest <= INT32_MAX else cnp.NPY_INT64
    for array in (first, second):
        if not (cnp.PyArray_Check(array) and cnp.PyArray_ISINTEGER(array) and cnp.PyArray_NDIM(array) == 1):
            _malformed(name, "its indices and offsets must be 1-D arrays of integers")
        if cnp.PyArray_TYPE(array) != cnp.NPY_INT32:
            number = cnp.NPY_INT64
    return _plain(first, number), _plain(second, number)


cdef cnp.ndarray _plain(array, int number):
    """Contiguous, aligned and in the machine's byte order."""
    if cnp.PyArray_TYPE(array) == number and cnp.PyArray_ISCARRAY_RO(array):
        return <cnp.ndarray>array
    return cnp.PyArray_FROM_OTF(array, number, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef cnp.ndarray _checked_values(data, str name):
    cdef cnp.ndarray values = as_array(data, name)
    if cnp.PyArray_NDIM(values) != 1:
        _malformed(name, f"its data has shape {(<object>values).shape}")
    return _plain(values, cnp.NPY_FLOAT if cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT16 else cnp.PyArray_TYPE(values))


cdef bint _all_below(const index_t* indices, Py_ssize_t count, index_t size) noexcept:
    cdef index_t signs = 0
    cdef Py_ssize_t e
    for e in range(count):
        if index_t is int32_t:
            signs |= indices[e] | <int32_t>(<uint32_t>size - 1 - <uint32_t>indices[e])
        else:
            signs |= indices[e] | <int64_t>(<uint64_t>size - 1 - <uint64_t>indices[e])
    return signs >= 0


cdef int _check_range(cnp.ndarray indices, Py_ssize_t size, str name, str what) except -1:
    cdef void* data = cnp.PyArray_DATA(indices)
    if not (
        _all_below[int64_t](<int64_t*>data, _length(indices), size) if _is_wide(indices)
        else _all_below[int32_t](<int32_t*>data, _length(indices), size)
    ):
        _out_of_range(indices, size, name, what)
    return 0


cdef Py_ssize_t _last_offset(const index_t* offsets, Py_ssize_t lines) noexcept:
    """-1 unless the offsets rise from 0."""
    cdef Py_ssize_t i
    cdef int falls = offsets[0] != 0
    for i in range(lines):
        falls |= offsets[i + 1] < offsets[i]
    return -1 if falls else offsets[lines]


cpdef tuple checked_lines(indptr, raw_indices, Py_ssize_t stored, Py_ssize_t lines, Py_ssize_t size, str name):
    """The checked offsets and indices of `lines` lines of this `size`, with at most `stored` values."""
    offsets, indices = _index_pair(indptr, raw_indices, max(lines, size), name)
    cdef void* data = cnp.PyArray_DATA(offsets)
    cdef Py_ssize_t count = -1
    if _length(offsets) == lines + 1:
        count = _last_offset(<int64_t*>data, lines) if _is_wide(offsets) else _last_offset(<int32_t*>data, lines)
    if count < 0:
        _malformed(name, f"indptr must be {lines + 1} offsets that rise from 0")
    stored = min(stored, _length(indices))
    if count > stored:
        _out_of_range(offsets, stored + 1, name, "offsets (indptr)")
    if count < _length(indices):
        indices = indices[:count]
    _check_range(indices, size, name, "indices")
    return offsets, indices


def checked_compressed(indptr, raw_indices, data, Py_ssize_t lines, Py_ssize_t size, str name):
    cdef cnp.ndarray values = _checked_values(data, name)
    offsets, indices = checked_lines(indptr, raw_indices, _length(values), lines, size, name)
    return offsets, indices, values if _length(values) == _length(indices) else values[: _length(indices)]


cdef bint _is_canonical(const index_t* offsets, const index_t* indices, Py_ssize_t lines) noexcept:
    """Counts the places where indices fail to rise, less those between lines."""
    cdef Py_ssize_t i, count = offsets[lines]
    cdef index_t falls = 0
    for i in range(1, count):
        falls += indices[i] <= indices[i - 1]
    if not falls:
        return True
    for i in range(1, lines):
        if offsets[i - 1] < offsets[i] < count:
            falls -= indices[offsets[i]] <= indices[offsets[i] - 1]
    return falls == 0


def is_canonical(cnp.ndarray offsets, cnp.ndarray indices):
    cdef void* starts = cnp.PyArray_DATA(offsets)
    if _is_wide(offsets):
        return _is_canonical(<int64_t*>starts, <int64_t*>cnp.PyArray_DATA(indices), _length(offsets) - 1)
    return _is_canonical(<int32_t*>starts, <int32_t*>cnp.PyArray_DATA(indices), _length(offsets) - 1)


cdef inline void _copy_value(char* target, const char* source, Py_ssize_t size) noexcept:
    if size == 4:
        memcpy(target, source, 4)
    elif size == 8:
        memcpy(target, source, 8)
    else:
        memcpy(target, source, size)


cdef void _sort(
    const index_t* keys, const index_t* others, Py_ssize_t runs, cnp.ndarray values, tuple result
) noexcept:
    """A stable counting sort. `others` holds each entry's other index or, if `runs` >= 0, the offsets of its runs."""
    cdef index_t* starts = <index_t*>cnp.PyArray_DATA(result[0]) + 1
    cdef index_t* indices = <index_t*>cnp.PyArray_DATA(result[1])
    cdef char* target = cnp.PyArray_BYTES(result[2])
    cdef const char* source = cnp.PyArray_BYTES(values)
    cdef Py_ssize_t i, e, place, total = 0, count = _length(values), size = cnp.PyArray_ITEMSIZE(values)
    for e in range(count):
        starts[keys[e]] += 1
    for i in range(_length(result[0]) - 1):
        starts[i], total = total, total + starts[i]
    for i in range(1 if runs < 0 else runs):
        for e in range(0 if runs < 0 else others[i], count if runs < 0 else others[i + 1]):
            place = starts[keys[e]]
            starts[keys[e]] = place + 1
            indices[place] = others[e] if runs < 0 else i
            _copy_value(target + place * size, source + e * size, size)


cdef tuple _sorted_by(cnp.ndarray keys, Py_ssize_t lines, cnp.ndarray others, Py_ssize_t runs, cnp.ndarray values):
    cdef cnp.npy_intp count = _length(values), ends = lines + 1
    cdef tuple result = (
        cnp.PyArray_ZEROS(1, &ends, cnp.PyArray_TYPE(keys), False),
        cnp.PyArray_SimpleNew(1, &count, cnp.PyArray_TYPE(keys)),
        cnp.PyArray_SimpleNew(1, &count, cnp.PyArray_TYPE(values)),
    )
    if _is_wide(keys):
        _sort(<int64_t*>cnp.PyArray_DATA(keys), <int64_t*>cnp.PyArray_DATA(others), runs, values, result)
    else:
        _sort(<int32_t*>cnp.PyArray_DATA(keys), <int32_t*>cnp.PyArray_DATA(others), runs, values, result)
    return result


def transpose_compressed(cnp.ndarray offsets, cnp.ndarray indices, cnp.ndarray values, Py_ssize_t size):
    """From checked lines of this `size`. The result is canonical unless an entry is repeated."""
    return _sorted_by(indices, size, offsets, _length(offsets) - 1, values)


cdef cnp.ndarray _offsets_if_sorted(const index_t* rows, Py_ssize_t count, Py_ssize_t n):
    cdef Py_ssize_t i
    cdef int falls = 0
    for i in range(1, count):
        falls |= rows[i] < rows[i - 1]
    if falls:
        return None
    cdef cnp.npy_intp ends = n + 1
    cdef cnp.ndarray result = cnp.PyArray_ZEROS(1, &ends, cnp.NPY_INT32 if index_t is int32_t else cnp.NPY_INT64, False)
    cdef index_t* offsets = <index_t*>cnp.PyArray_DATA(result)
    cdef index_t end = 0
    for i in range(count):
        offsets[rows[i] + 1] = i + 1
    for i in range(ends):
        offsets[i] = end = max(end, offsets[i])
    return result


def from_coordinates(row, col, data, Py_ssize_t n, Py_ssize_t d, str name):
    """Checked compressed rows, with each row's entries in the order given. Sorted ones are not copied."""
    cdef cnp.ndarray values = _checked_values(data, name)
    rows, columns = _index_pair(row, col, max(n, d, _length(values)), name)
    if not _length(rows) == _length(columns) == _length(values):
        _malformed(name, f"it has {len(rows)} row indices, {len(columns)} column indices and {len(values)} values")
    _check_range(rows, n, name, "row indices")
    _check_range(columns, d, name, "column indices")
    if _is_wide(rows):
        offsets = _offsets_if_sorted(<int64_t*>cnp.PyArray_DATA(rows), _length(rows), n)
    else:
        offsets = _offsets_if_sorted(<int32_t*>cnp.PyArray_DATA(rows), _length(rows), n)
    return _sorted_by(rows, n, columns, -1, values) if offsets is None else (offsets, columns, values)


cdef void _spread(
    const index_t* offsets, const index_t* indices, cnp.ndarray values, const cnp.npy_intp* places, cnp.ndarray out
) noexcept:
    cdef Py_ssize_t r, e, place, size = cnp.PyArray_ITEMSIZE(values), stride = cnp.PyArray_DIM(out, 1) * size
    cdef const char* source = cnp.PyArray_BYTES(values)
    cdef char* target = cnp.PyArray_BYTES(out)
    for r in range(_length(out)):
        for e in range(offsets[r], offsets[r + 1]):
            place = indices[e] if places == NULL else places[indices[e]]
            if place >= 0:
                _copy_value(target + r * stride + place * size, source + e * size, size)


def to_dense(cnp.ndarray offsets, cnp.ndarray indices, cnp.ndarray values, Py_ssize_t d, columns=None):
    """Canonical rows as an array of the values' type: all `d` columns, or just these distinct ones."""
    cdef cnp.npy_intp[2] shape = [_length(offsets) - 1, d if columns is None else len(columns)]
    cdef cnp.ndarray out = cnp.PyArray_ZEROS(2, shape, cnp.PyArray_TYPE(values), False)
    cdef const cnp.npy_intp* places = NULL
    if columns is not None:
        lookup = np.full(d, -1, np.intp)
        lookup[columns] = np.arange(len(columns))
        places = <cnp.npy_intp*>cnp.PyArray_DATA(lookup)
    if _is_wide(offsets):
        _spread(<int64_t*>cnp.PyArray_DATA(offsets), <int64_t*>cnp.PyArray_DATA(indices), values, places, out)
    else:
        _spread(<int32_t*>cnp.PyArray_DATA(offsets), <int32_t*>cnp.PyArray_DATA(indices), values, places, out)
    return out
