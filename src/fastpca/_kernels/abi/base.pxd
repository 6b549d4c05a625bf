# What the kernels take and return. Every build of them fills the same tables of functions.
#
# A kernel is `int kernel(Job* job, Arena* arena)`. It carves its scratch space out of the arena and returns
# NEEDS_WORKSPACE, with the bytes it wants in `arena.used`, if that was too small.

cdef enum Status:
    OK
    NEEDS_WORKSPACE
    NOT_FINITE
    NOT_SYMMETRIC
    NOT_CONVERGED
    BAD_INDEX
    OVERFLOWED
    TOO_FEW_ROWS
    NO_MEMORY

# The traits of an element type are fields of its Kind, so asking for one costs a single instruction.
cdef enum Trait:
    BYTES = 1  # times its size
    DIGITS = 1 << 5  # times its binary digits, without the sign
    SIGNED = 1 << 12
    FLOATING = 1 << 13
    SWAPPED = 1 << 14  # added to a kind that is stored in the other byte order

cdef enum Kind:
    LONG_DOUBLE = sizeof(long double) * BYTES + 64 * DIGITS + SIGNED + FLOATING
    F64 = 8 * BYTES + 53 * DIGITS + SIGNED + FLOATING
    F32 = 4 * BYTES + 24 * DIGITS + SIGNED + FLOATING
    F16 = 2 * BYTES + 11 * DIGITS + SIGNED + FLOATING
    BF16 = 2 * BYTES + 8 * DIGITS + SIGNED + FLOATING
    BOOL = 1 * BYTES + 1 * DIGITS  # any byte but zero is True
    I8 = 1 * BYTES + 7 * DIGITS + SIGNED
    U8 = 1 * BYTES + 8 * DIGITS
    I16 = 2 * BYTES + 15 * DIGITS + SIGNED
    U16 = 2 * BYTES + 16 * DIGITS
    I32 = 4 * BYTES + 31 * DIGITS + SIGNED
    U32 = 4 * BYTES + 32 * DIGITS
    I64 = 8 * BYTES + 63 * DIGITS + SIGNED
    U64 = 8 * BYTES + 64 * DIGITS

ctypedef int (*Task)(void* plan, Py_ssize_t index) noexcept nogil

# What a kernel may use: scratch space and, unless it is NULL, a way to run tasks on several threads.
cdef struct Arena:
    char* base
    size_t capacity, used
    int (*run_tasks)(Task task, void* plan, Py_ssize_t count) noexcept nogil

cdef struct Column:
    const char* data
    Py_ssize_t stride
    int kind

# A 2-D table of any element type. Strides are in bytes.
cdef struct Table:
    const char* data
    const char* end  # one past the last byte that may be read
    Py_ssize_t rows, cols, row_stride, col_stride
    int kind
    const Column* columns  # if not NULL, each column has storage of its own

cdef struct Span:
    Py_ssize_t start, count

# Column c is read as ((x - mean_hi[c]) - mean_lo[c]) * scale[c]. NULL leaves a step out.
cdef struct Centering:
    const double* mean_hi
    const double* mean_lo
    const double* scale

cdef enum:
    MAX_AXES = 64  # NumPy's limit

cdef struct Stack:
    Table item
    int ndim
    Py_ssize_t shape[MAX_AXES]
    Py_ssize_t strides[MAX_AXES]

ctypedef int (*Kernel)(void* job, Arena* arena) noexcept nogil


cdef inline Py_ssize_t kind_size(int kind) noexcept nogil:
    return kind & (DIGITS - 1)


cdef inline int kind_digits(int kind) noexcept nogil:
    return (kind & (SIGNED - 1)) // DIGITS


cdef inline bint is_rounded(int kind) noexcept nogil:
    return (kind & FLOATING) != 0


cdef inline bint is_narrow_float(int kind) noexcept nogil:
    """Results are float32 for these types."""
    return is_rounded(kind) and kind_size(kind) <= 4


cdef inline Span span(Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Span result
    result.start = start
    result.count = count
    return result


cdef inline Span share(Py_ssize_t total, Py_ssize_t count, Py_ssize_t index, Py_ssize_t multiple) noexcept nogil:
    """Part `index` of `count` nearly equal ones, which start at multiples of `multiple`."""
    cdef Py_ssize_t units = (total + multiple - 1) // multiple, each = units // count, extra = units % count
    cdef Py_ssize_t start = min((each * index + min(index, extra)) * multiple, total)
    return span(start, min((each + (index < extra)) * multiple, total - start))


cdef inline Centering no_centering() noexcept nogil:
    cdef Centering centering
    centering.mean_hi = centering.mean_lo = centering.scale = NULL
    return centering


cdef inline Column no_weights() noexcept nogil:
    cdef Column weights
    weights.data, weights.stride, weights.kind = NULL, 0, F64
    return weights


cdef inline Table strided_table(
    const void* data, int kind, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t row_stride, Py_ssize_t col_stride
) noexcept nogil:
    cdef Table table
    table.data = <const char*>data
    table.end = table.data + max((rows - 1) * row_stride, 0) + max((cols - 1) * col_stride, 0) + kind_size(kind)
    table.rows = rows
    table.cols = cols
    table.row_stride = row_stride
    table.col_stride = col_stride
    table.kind = kind
    table.columns = NULL
    return table


cdef inline Table transposed(Table table) noexcept nogil:
    table.rows, table.cols = table.cols, table.rows
    table.row_stride, table.col_stride = table.col_stride, table.row_stride
    return table


cdef inline Py_ssize_t item_offset(const Stack* stack, Py_ssize_t item) noexcept nogil:
    cdef Py_ssize_t offset = 0
    cdef int axis
    for axis in range(stack.ndim - 1, 0, -1):
        offset += item % stack.shape[axis] * stack.strides[axis]
        item //= stack.shape[axis]
    return offset + item * stack.strides[0]


cdef inline Table item_table(const Stack* stack, Py_ssize_t item) noexcept nogil:
    cdef Table table = stack.item
    table.data += item_offset(stack, item)
    return table


cdef inline void* take(Arena* arena, size_t size) noexcept nogil:
    """Carve out `size` bytes, aligned to a cache line. They may be used only if not `exhausted`."""
    cdef size_t start = (<size_t>arena.base + arena.used + 63) & ~(<size_t>63)
    arena.used = start + size - <size_t>arena.base
    return <void*>start


cdef inline int share_out(const Arena* arena, Task task, void* plan, Py_ssize_t count) noexcept nogil:
    """The highest status of `count` tasks, which may run side by side."""
    cdef Py_ssize_t index
    cdef int status = OK
    if count > 1 and arena.run_tasks != NULL:
        return arena.run_tasks(task, plan, count)
    for index in range(count):
        status = max(status, task(plan, index))
    return status


cdef inline bint exhausted(const Arena* arena) noexcept nogil:
    return arena.used > arena.capacity


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """How many blocks of this size cover `count` things."""
    return (count + size - 1) // size
