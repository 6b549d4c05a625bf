/* What the operating system and the CPU offer: threads, clocks, page advice, floating-point modes and features. */
#include <stddef.h>
#include <stdint.h>

typedef void (*ThreadMain)(void* argument);
typedef struct { ThreadMain main; void* argument; } ThreadStart; /* must outlive the start of its thread */

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <process.h>
#include <windows.h>

static unsigned __stdcall thread_main(void* start) {
    ((ThreadStart*)start)->main(((ThreadStart*)start)->argument);
    return 0;
}
static inline int start_thread(ThreadStart* start, size_t stack_bytes) {
    uintptr_t thread = _beginthreadex(NULL, stack_bytes, thread_main, start, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread) CloseHandle((HANDLE)thread);
    return thread != 0;
}
static inline void yield_core(void) { SwitchToThread(); }
static inline void sleep_briefly(void) { SwitchToThread(); } /* Sleep(1) would last a tick of up to 16 ms */
static inline int64_t now_ns(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (int64_t)(ticks.QuadPart * (1e9 / rate.QuadPart));
}
#else
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void* thread_main(void* start) {
    ((ThreadStart*)start)->main(((ThreadStart*)start)->argument);
    return NULL;
}
static inline int start_thread(ThreadStart* start, size_t stack_bytes) {
    pthread_t thread;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return 0;
    int failed = pthread_attr_setstacksize(&attributes, stack_bytes)
        || pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED)
        || pthread_create(&thread, &attributes, thread_main, start);
    pthread_attr_destroy(&attributes);
    return !failed;
}
static inline void yield_core(void) { sched_yield(); }
static inline void sleep_briefly(void) { usleep(20); }
static inline int64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}
#endif

static inline void advise_huge_pages(void* memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    madvise((void*)((uintptr_t)memory & -(uintptr_t)sysconf(_SC_PAGESIZE)), bytes, MADV_HUGEPAGE);
#endif
}

/* A thread's departures from IEEE arithmetic: flushed denormals and directed rounding. 0 means none. */
#if defined(__x86_64__)
enum { FLOAT_MODE_BITS = 0xE040 }; /* of MXCSR: flush to zero, rounding, denormals are zero */
static inline uint64_t float_control(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_control(uint64_t bits) { __builtin_ia32_ldmxcsr((unsigned)bits); }
#elif defined(__aarch64__)
enum { FLOAT_MODE_BITS = 0x1C80001 }; /* of FPCR: FZ, rounding, FZ16, FIZ */
static inline uint64_t float_control(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
static inline void set_float_control(uint64_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
enum { FLOAT_MODE_BITS = 0 };
static inline uint64_t float_control(void) { return 0; }
static inline void set_float_control(uint64_t bits) {}
#endif
static inline uint64_t enter_ieee_mode(void) {
    uint64_t control = float_control(), mode = control & FLOAT_MODE_BITS;
    if (mode) set_float_control(control ^ mode);
    return mode;
}
static inline void restore_float_mode(uint64_t mode) {
    if (mode) set_float_control(float_control() | mode);
}

/* What this CPU can run. The builds are compiled for the x86-64 levels 3 and 4, so all their features count. */
#ifdef __x86_64__
#include <cpuid.h>
static inline void relax(void) { __builtin_ia32_pause(); } /* in a waiting loop, for the core's other thread */
enum { CPUID_EAX, CPUID_EBX, CPUID_ECX, CPUID_EDX };
static inline int cpu_has(unsigned leaf, unsigned subleaf, int answer, unsigned bits) {
    unsigned r[4];
    return __get_cpuid_count(leaf, subleaf, r, r + 1, r + 2, r + 3) && (r[answer] & bits) == bits;
}
/* Whether the operating system saves these registers. The compiler's builtin needs a library that Windows lacks. */
static inline int saves_registers(unsigned bits) {
    unsigned low, high;
    if (!cpu_has(1, 0, CPUID_ECX, bit_OSXSAVE)) return 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & bits) == bits;
}
static inline int cpu_has_avx2(void) {
    unsigned level_2 = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B;
    return saves_registers(0x06) && cpu_has(1, 0, CPUID_ECX, level_2 | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE)
        && cpu_has(7, 0, CPUID_EBX, bit_AVX2 | bit_BMI | bit_BMI2)
        && cpu_has(0x80000001, 0, CPUID_ECX, bit_LZCNT | bit_LAHF_LM);
}
static inline int cpu_has_avx512(void) {
    return saves_registers(0xE6) && cpu_has_avx2()
        && cpu_has(7, 0, CPUID_EBX, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW | bit_AVX512CD);
}
static inline int cpu_has_dot(int vector_bytes) { /* AVX512-VNNI and AVX-VNNI */
    if (vector_bytes == 64) return cpu_has(7, 0, CPUID_ECX, 1 << 11);
    return vector_bytes == 32 && cpu_has(7, 1, CPUID_EAX, 1 << 4);
}
#else
static inline void relax(void) {}
static inline int cpu_has_avx2(void) { return 0; }
static inline int cpu_has_avx512(void) { return 0; }
#if defined(__ARM_FEATURE_DOTPROD) && defined(__aarch64__)
static inline int cpu_has_dot(int vector_bytes) { return 1; }
#elif defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
static inline int cpu_has_dot(int vector_bytes) { return getauxval(AT_HWCAP) >> 20 & 1; } /* HWCAP_ASIMDDP */
#else
static inline int cpu_has_dot(int vector_bytes) { return 0; }
#endif
#endif
