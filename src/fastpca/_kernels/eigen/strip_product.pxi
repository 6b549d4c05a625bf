# The matrix products inside the eigensolvers, on the register tile of ../gemm.
#
# Their operands are scratch matrices with padding: TILE_ROWS more rows on the left, and whole strips of columns on the
# right and in the result. So no tile has an edge case, and nothing but one strip at a time is packed.

cdef enum:
    PRODUCT_TASKS = 8
    SHARED_PRODUCT = 1_000_000  # multiply-adds; fewer do not repay another core

cdef enum Update:
    OVERWRITE
    ADD
    SUBTRACT

cdef struct View:
    double* data
    Py_ssize_t row_step, col_step

# Scratch for the tasks of one solver: each has two strips as long as the order.
cdef struct Strips:
    vec* rows
    Py_ssize_t step, tasks


cdef inline vec* strips_of(Strips strips, Py_ssize_t task) noexcept nogil:
    return strips.rows + task * strips.step


cdef inline View by_rows(const double* data, Py_ssize_t step) noexcept nogil:
    return View(<double*>data, step, 1)


cdef inline View by_columns(const double* data, Py_ssize_t step) noexcept nogil:
    return View(<double*>data, 1, step)


cdef void multiply_strip(
    Update update, View out, View left, View right, Py_ssize_t rows, Py_ssize_t depth, Prefetcher* prefetcher
) noexcept nogil:
    """Update STRIP columns of `out` by left @ right. `out` and `right` are by rows. `prefetcher` may be NULL."""
    cdef vec sums[TILE_VECTORS]
    cdef vec sign = splat(-1 if update == SUBTRACT else 1)
    cdef Prefetcher idle
    cdef Operands at
    cdef double* line = out.data
    cdef int r, j
    if prefetcher == NULL:
        memset(&idle, 0, sizeof(Prefetcher))
        prefetcher = &idle
    at.left, at.left_row_step, at.left_step = left.data, left.row_step, left.col_step
    at.right, at.right_step, at.depth = right.data, right.row_step, depth
    while rows > 0:
        tile(TILE_ROWS, STRIP_VECTORS, at, prefetcher, sums)
        for r in range(TILE_ROWS):
            if r < rows:
                for j in range(STRIP_VECTORS):
                    if update == OVERWRITE:
                        store(line + j * LANES, sums[r * STRIP_VECTORS + j])
                    else:
                        store(line + j * LANES, load(line + j * LANES) + sign * sums[r * STRIP_VECTORS + j])
            line += out.row_step
        at.left += TILE_ROWS * left.row_step
        rows -= TILE_ROWS


# `out` may be the same memory as `right`, since a strip of that is packed before it is written.
cdef struct MatrixProduct:
    Update update
    View out, left, right
    Py_ssize_t rows, depth, cols
    bint lower  # only the entries on and below the diagonal are needed

cdef struct ProductTasks:
    MatrixProduct product
    Py_ssize_t count
    vec* strips


cdef inline vec* take_strips(Arena* arena, Py_ssize_t depth) noexcept nogil:
    return <vec*>take(arena, PRODUCT_TASKS * round_up(depth, LANES) * STRIP_VECTORS * sizeof(vec))


cdef int _multiply_strips(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const ProductTasks* tasks = <ProductTasks*>argument
    cdef MatrixProduct job = tasks.product
    cdef vec* strip = tasks.strips + task * round_up(job.depth, LANES) * STRIP_VECTORS
    cdef Py_ssize_t i, j, first, col = task * STRIP
    cdef View out = job.out, left = job.left, right = job.right
    while col < job.cols:
        if right.col_step == 1:
            for i in range(job.depth):
                for j in range(STRIP_VECTORS):
                    strip[i * STRIP_VECTORS + j] = load(right.data + i * right.row_step + col + j * LANES)
        else:
            load_axes(
                STRIP_VECTORS, right.data + col * right.col_step, right.col_step, job.cols - col, job.depth, strip
            )
        first = col if job.lower else 0
        out.data, left.data = job.out.data + first * out.row_step + col, job.left.data + first * left.row_step
        multiply_strip(job.update, out, left, by_rows(<double*>strip, STRIP), job.rows - first, job.depth, NULL)
        col += tasks.count * STRIP
    return OK


cdef void multiply_matrices(MatrixProduct product, vec* strips, const Arena* arena) noexcept nogil:
    cdef ProductTasks tasks = ProductTasks(product, 1, strips)
    if <double>product.rows * product.depth * product.cols >= SHARED_PRODUCT:
        tasks.count = min(ceil_div(product.cols, STRIP), <Py_ssize_t>PRODUCT_TASKS)
    share_out(arena, _multiply_strips, &tasks, tasks.count)
