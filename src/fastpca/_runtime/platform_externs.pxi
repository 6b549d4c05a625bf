# The declarations of platform.h.

from libc.stdint cimport int64_t, uint64_t

cdef extern from "platform.h" nogil:
    ctypedef struct ThreadStart:
        void (*main)(void* argument) noexcept nogil
        void* argument

    bint start_thread(ThreadStart* start, size_t stack_bytes)
    void yield_core()
    void sleep_briefly()
    void relax()
    int64_t now_ns()
    void advise_huge_pages(void* memory, size_t size)
    uint64_t enter_ieee_mode()
    void restore_float_mode(uint64_t mode)
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    bint cpu_has_dot(int vector_bytes)
