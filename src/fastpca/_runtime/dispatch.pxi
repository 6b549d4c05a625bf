# Chooses the kernels for this CPU, and runs them with workspace and threads.

import os
from importlib import import_module
from importlib.util import find_spec

from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdlib cimport free, malloc

from fastpca._kernels.abi.base cimport NEEDS_WORKSPACE, NO_MEMORY, Arena, share

cdef enum:
    STACK_WORKSPACE = 16 * 1024  # spares small calls a malloc, and leaves room in a thread with a 64 KB stack
    HUGE_WORKSPACE = 4 * 1024 * 1024  # from here NumPy asks for huge pages too; they spare most page faults
    RELEASE_GIL_NS = 5_000  # getting the GIL back can cost more than a shorter call
    SHORTEST_TASK_NS = 10_000  # several times what it takes to hand a task and its data to another core
    MANY_TASKS_NS = 30_000  # times the square of their number, so that setting them up stays a small share
    LONGEST_TASK_NS = 20_000_000  # how soon Ctrl-C is noticed
    USUAL_TASKS = 16

# "+dot" is the same build, using VNNI or Arm's dot product for integers.
available = [
    build + extra
    for build, supported, vector_bytes in [
        ("baseline", True, 16), ("avx2", cpu_has_avx2(), 32), ("avx512", cpu_has_avx512(), 64)
    ]
    if supported and find_spec("fastpca._kernels.double_" + build)
    for extra in (["", "+dot"] if cpu_has_dot(vector_bytes) else [""])
]
instruction_set = os.environ.get("FASTPCA_ISA") or available[len(available) - 1]
if instruction_set not in available:
    raise ValueError(f"FASTPCA_ISA={instruction_set!r} cannot run here; this CPU and build offer {available}")

# A variant is imported only now, because its start-up code uses its instructions too.
_build, _, _dot = instruction_set.partition("+")
_single = import_module("fastpca._kernels.single_" + _build)
_double = import_module("fastpca._kernels.double_" + _build)
if _dot:
    _single.use_dot_instructions()


cdef const void* kernel_table(str folder, bint single) except NULL:
    """The functions that one folder of `_kernels` offers."""
    return PyCapsule_GetPointer((_single if single else _double).tables[folder], NULL)


cdef int run(Kernel kernel, void* job) noexcept nogil:
    """Kernels always run in IEEE arithmetic, even if another library has this thread flush denormals."""
    cdef char local[STACK_WORKSPACE]
    cdef Arena arena
    arena.base, arena.capacity, arena.used, arena.run_tasks = local, STACK_WORKSPACE, 0, run_tasks
    cdef uint64_t mode = enter_ieee_mode()
    cdef int status = kernel(job, &arena)
    while status == NEEDS_WORKSPACE:
        arena.capacity = max(arena.used + 64, 2 * arena.capacity)
        arena.base, arena.used = <char*>malloc(arena.capacity), 0
        if arena.base == NULL:
            status = NO_MEMORY
            break
        if arena.capacity >= HUGE_WORKSPACE:
            advise_huge_pages(arena.base, arena.capacity)
        status = kernel(job, &arena)
        free(arena.base)
    restore_float_mode(mode)
    return status


cdef inline int _checked(int status) except -1:
    if status == NO_MEMORY:
        raise MemoryError("not enough memory for fastpca's workspace")
    return status


cdef inline int _start_workers(double nanoseconds) except -1:
    cdef Py_ssize_t tasks = task_count(nanoseconds, PY_SSIZE_T_MAX)
    return start_workers(tasks, nanoseconds) if tasks > 1 else 0


cdef int call(Kernel kernel, void* job, double nanoseconds) except -1:
    """`run` from Python, for about this long."""
    cdef int status
    if nanoseconds < RELEASE_GIL_NS:
        return _checked(run(kernel, job))
    _start_workers(nanoseconds)
    with nogil:
        status = run(kernel, job)
    return _checked(status)


cdef struct Loop:
    LoopBody body
    void* context
    Py_ssize_t start, count, parts, multiple


cdef int _run_part(void* plan, Py_ssize_t part) noexcept nogil:
    cdef const Loop* loop = <Loop*>plan
    cdef Span items = share(loop.count, loop.parts, part, loop.multiple)
    items.start += loop.start
    cdef uint64_t mode = enter_ieee_mode()
    cdef int status = loop.body(loop.context, part, items)
    restore_float_mode(mode)
    return status


cdef int parallel_for(
    LoopBody body, void* context, Span items, Py_ssize_t parts, Py_ssize_t multiple, double nanoseconds
) except -1:
    """Run the body on nearly equal parts of the items, cut at multiples of `multiple`. Returns its highest status.

    `nanoseconds` is about how long all the parts take. None is running when this returns or raises.
    """
    cdef Loop loop = Loop(body, context, items.start, items.count, parts, multiple)
    cdef int status
    if parts == 1 and nanoseconds < RELEASE_GIL_NS:
        return _checked(_run_part(&loop, 0))
    _start_workers(nanoseconds)
    with nogil:
        status = run_watched_tasks(_run_part, &loop, parts) if parts > 1 else _run_part(&loop, 0)
    return _checked(status)


cdef int nested_parallel_for(
    LoopBody body, void* context, Span items, Py_ssize_t parts, Py_ssize_t multiple
) noexcept nogil:
    """`parallel_for` from inside a body, with whichever workers are free."""
    cdef Loop loop = Loop(body, context, items.start, items.count, parts, multiple)
    return run_tasks(_run_part, &loop, parts) if parts > 1 else body(context, 0, items)


cdef Py_ssize_t task_count(double nanoseconds, Py_ssize_t most) noexcept nogil:
    """Into how many tasks to cut this much work. It ignores the thread count, so results do too."""
    if most < 2 or nanoseconds < 2 * SHORTEST_TASK_NS:
        return 1
    cdef Py_ssize_t count = 2
    while 2 * count <= most and nanoseconds / count >= (
        4 * MANY_TASKS_NS * count if count < USUAL_TASKS else LONGEST_TASK_NS
    ):
        count *= 2
    return count
