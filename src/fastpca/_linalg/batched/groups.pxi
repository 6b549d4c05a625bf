# Sorting the rows of a table into groups by their labels, in time linear in the rows.

from libc.math cimport log2
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy


cdef inline uint64_t _hash_bytes(const char* label, Py_ssize_t size) noexcept nogil:
    """Multiplying by the golden ratio spreads consecutive integers evenly over the top bits (Knuth)."""
    cdef uint64_t word, mixed = 0
    cdef Py_ssize_t i
    for i in range(size // 8):
        memcpy(&word, label + 8 * i, 8)
        mixed = ((mixed >> 29) ^ mixed ^ word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL
    word = 0
    for i in range(size // 8 * 8, size):
        word |= <uint64_t><unsigned char>label[i] << 8 * (i % 8)
    return (mixed ^ word) * 0x9E3779B97F4A7C15ULL if size % 8 else mixed


cdef inline Py_ssize_t _number_labels(
    const char* labels, Py_ssize_t size, Py_ssize_t[::1] codes, char* seen, Py_ssize_t[::1] slots
) noexcept nogil:
    """Open addressing; a slot holds a code plus 1. Returns the number of codes, or -1 once the slots are too full."""
    cdef Py_ssize_t row, slot, count = 0, last = slots.shape[0] - 1
    cdef int shift = 64 - <int>log2(last + 1)
    cdef const char* label
    for row in range(codes.shape[0]):
        label = labels + row * size
        slot = _hash_bytes(label, size) >> shift
        while slots[slot] and memcmp(seen + (slots[slot] - 1) * size, label, size):
            slot = (slot + 1) & last
        if not slots[slot]:
            if 2 * count > last:
                return -1
            memcpy(seen + count * size, label, size)
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


def factorize(cnp.ndarray labels):
    """The labels of distinct bytes, or distinct objects, in the order met; and each row's place among them."""
    codes = np.empty(len(labels), np.intp)
    cdef Py_ssize_t[::1] places = codes
    cdef Py_ssize_t row, count = -1, capacity = 1024, size = labels.itemsize
    cdef dict numbers = {}
    if labels.dtype.hasobject:
        for row, label in enumerate(labels.tolist()):
            places[row] = numbers.setdefault(label, len(numbers))
        return np.fromiter(numbers, object, len(numbers)), codes
    labels = np.ascontiguousarray(labels)
    while count < 0:
        seen, slots = np.empty(capacity // 2, labels.dtype), np.zeros(capacity, np.intp)
        if size == 8:
            count = _number_labels(cnp.PyArray_BYTES(labels), 8, places, cnp.PyArray_BYTES(seen), slots)
        else:
            count = _number_labels(cnp.PyArray_BYTES(labels), size, places, cnp.PyArray_BYTES(seen), slots)
        capacity *= 8 if capacity < len(labels) // 4 else 2
    return seen[:count], codes


def rows_by_group(const Py_ssize_t[::1] codes, const Py_ssize_t[::1] groups, Py_ssize_t count):
    """A counting sort. Row r is in group `groups[codes[r]]` of `count`. Returns the rows and the offsets into them."""
    rows, offsets = np.empty(codes.shape[0], np.intp), np.zeros(count + 2, np.intp)
    cdef Py_ssize_t[::1] order = rows, ends = offsets
    cdef Py_ssize_t row, group
    with nogil:
        for row in range(codes.shape[0]):
            ends[groups[codes[row]] + 2] += 1
        for group in range(count):
            ends[group + 2] += ends[group + 1]
        for row in range(codes.shape[0]):
            group = groups[codes[row]] + 1
            order[ends[group]] = row
            ends[group] += 1
    return rows, offsets[: count + 1]
