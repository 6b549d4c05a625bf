# Worker threads that run numbered tasks beside the caller, and never take the GIL.
#
# The caller offers its work to free workers, starts on it, and takes back the offers that none picked up, so it never
# waits for a thread to wake. There is no OpenMP, which would hang forked children and fight the host's own runtime.

import threading

from fastpca._runtime.platform import after_fork
from fastpca._runtime.thread_limits import get_num_threads

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()

cdef extern from * nogil:
    Py_ssize_t fetch_and_add "__sync_fetch_and_add"(Py_ssize_t* place, Py_ssize_t amount)

cdef enum:
    MOST_WORKERS = 1023
    WORKER_STACK = 4 * 1024 * 1024  # Python's own setting may be far too small. Only the pages in use take memory.
    LINGER_NS = 100_000  # a thread stays awake this long for the next call, which is about what a wake-up takes
    WORTH_WAKING_NS = 150_000  # a shorter call wakes no one, unless it follows another within LINGER_NS
    RECOUNT_NS = 500_000  # asking for the thread count takes microseconds, so short calls ask only this often
    SPINS = 100  # between two offers of the core to another thread; a few microseconds
    SIGNAL_NS = 20_000_000  # how often the caller looks for Ctrl-C between its tasks

# A worker's state is one of these, or the address of the Work on offer to it.
cdef enum:
    ASLEEP
    FREE
    BUSY

cdef struct Worker:
    Py_ssize_t state
    PyThread_type_lock alarm
    ThreadStart start
    char own_cache_line[96]

cdef struct Work:
    Task task
    void* plan
    Py_ssize_t count, next, status, offers, finished

cdef Worker workers[MOST_WORKERS]
cdef Py_ssize_t started = 0, starting = 0
# These only guide how many workers a call asks, so threads may read and write them in any order.
cdef Py_ssize_t allowed = 0
cdef int64_t counted_at = 0, ended_at = 0
cdef bint may_wake = False
cdef unsigned long main_thread = threading.main_thread().ident


cdef inline bint _run_next(Work* work) noexcept nogil:
    cdef Py_ssize_t index = fetch_and_add(&work.next, 1)
    if index < work.count:
        raise_to(&work.status, work.task(work.plan, index))
    return index < work.count - 1


cdef void _serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    cdef Py_ssize_t state
    cdef int64_t free_since = now_ns()
    enter_ieee_mode()  # a thread inherits the mode of the one that started it
    while True:
        state = shared_value(&worker.state)
        if state > BUSY:
            if swap_if_equal(&worker.state, state, BUSY):
                while _run_next(<Work*>state):
                    pass
                swap_if_equal(&worker.state, BUSY, FREE)
                fetch_and_add(&(<Work*>state).finished, 1)
            free_since = now_ns()
        elif now_ns() - free_since < LINGER_NS:
            for _ in range(SPINS):
                if shared_value(&worker.state) == FREE:
                    relax()
            if shared_value(&worker.state) == FREE:
                yield_core()  # the caller may be waiting for this very core
        elif swap_if_equal(&worker.state, FREE, ASLEEP):
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
            free_since = now_ns()


cdef bint _start(Worker* worker) noexcept:
    """False if no thread can start; the others then do its part."""
    worker.state, worker.alarm = FREE, PyThread_allocate_lock()
    if worker.alarm == NULL:
        return False
    PyThread_acquire_lock(worker.alarm, NOWAIT_LOCK)
    worker.start = ThreadStart(_serve, worker)
    if not start_thread(&worker.start, WORKER_STACK):
        PyThread_free_lock(worker.alarm)
        return False
    return True


cdef int start_workers(Py_ssize_t tasks, double nanoseconds) except -1:
    """Have workers ready for up to this many tasks, in a call of about this length."""
    global allowed, counted_at, may_wake
    cdef int64_t now = now_ns()
    if nanoseconds > WORTH_WAKING_NS or now - counted_at > RECOUNT_NS:
        allowed, counted_at = min(get_num_threads() - 1, MOST_WORKERS), now
    may_wake = nanoseconds > WORTH_WAKING_NS or now - ended_at < LINGER_NS
    cdef Py_ssize_t wanted = min(allowed, tasks - 1)
    if may_wake and shared_value(&started) < wanted and swap_if_equal(&starting, False, True):  # one caller at a time
        while started < wanted and _start(&workers[started]):
            fetch_and_add(&started, 1)
        swap_if_equal(&starting, True, False)
    return 0


def _forget_workers():
    global main_thread, started, starting
    main_thread, started, starting = PyThread_get_thread_ident(), 0, False


after_fork(_forget_workers)


cdef Py_ssize_t _offer(Work* work, Task task, void* plan, Py_ssize_t count) noexcept nogil:
    """Keeps the first task for the caller. Returns how many workers were asked."""
    work.task, work.plan, work.count = task, plan, count
    work.next, work.status, work.offers, work.finished = 1, 0, 0, 0
    cdef Py_ssize_t asked = 0, most = min(shared_value(&started), allowed)
    while asked < most and work.offers < count - 1:
        if swap_if_equal(&workers[asked].state, FREE, <Py_ssize_t>work):
            work.offers += 1
        elif may_wake and swap_if_equal(&workers[asked].state, ASLEEP, <Py_ssize_t>work):
            PyThread_release_lock(workers[asked].alarm)
            work.offers += 1
        asked += 1
    return asked


cdef void _close(Work* work, Py_ssize_t asked) noexcept nogil:
    """Afterwards no worker is running a task, or will start one."""
    global ended_at
    cdef Py_ssize_t i, taken = work.offers
    raise_to(&work.next, work.count)
    for i in range(asked):
        taken -= swap_if_equal(&workers[i].state, <Py_ssize_t>work, FREE)
    cdef int64_t since = now_ns(), now = since
    while shared_value(&work.finished) < taken:
        now = now_ns()
        if now - since > 2 * LINGER_NS:
            sleep_briefly()
        else:
            relax()
    ended_at = now


cdef int run_tasks(Task task, void* plan, Py_ssize_t count) noexcept nogil:
    """The highest status of tasks 0 to count - 1. Workers that are busy are passed over, so tasks may call this."""
    cdef Work work
    cdef Py_ssize_t asked = _offer(&work, task, plan, count)
    raise_to(&work.status, task(plan, 0))
    while _run_next(&work):
        pass
    _close(&work, asked)
    return work.status


cdef int run_watched_tasks(Task task, void* plan, Py_ssize_t count) except -1 nogil:
    """`run_tasks` that Ctrl-C can stop."""
    # Only the main thread gets signals. Another that asks for the GIL while Python exits is ended on the spot, and
    # its workers would go on reading its stack.
    if PyThread_get_thread_ident() != main_thread:
        return run_tasks(task, plan, count)
    cdef Work work
    cdef Py_ssize_t asked = _offer(&work, task, plan, count)
    cdef int64_t checked_at = now_ns()
    raise_to(&work.status, task(plan, 0))
    while True:
        if now_ns() - checked_at > SIGNAL_NS:
            with gil:
                try:
                    PyErr_CheckSignals()
                except BaseException:
                    with nogil:
                        _close(&work, asked)
                    raise
            checked_at = now_ns()
        if not _run_next(&work):
            break
    _close(&work, asked)
    return work.status
