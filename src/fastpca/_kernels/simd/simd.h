/* Vector types and the primitives that Cython cannot spell.
 *
 * `real` is float when FASTPCA_SINGLE is defined and double otherwise; `vec` is a register of them.
 * No load or store here needs alignment. Define VECTOR_BYTES and TILE_ROWS to run another CPU's tile
 * shape on portable code.
 */
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* TILE_ROWS * 3 accumulators, 3 operands and a broadcast must fit the register file. */
#if defined(VECTOR_BYTES)
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#define TILE_ROWS 8
#define X86(op) _mm512_##op
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define TILE_ROWS 4
#define X86(op) _mm256_##op
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define TILE_ROWS 6
#else
#define VECTOR_BYTES 16
#define TILE_ROWS 3
#endif

#ifdef FASTPCA_SINGLE
typedef float real;
typedef int32_t real_bits;
#define SINGLE 1
#define LANES (VECTOR_BYTES / 4)
#define PACKED(op) X86(op##_ps)
#else
typedef double real;
typedef int64_t real_bits;
#define SINGLE 0
#define LANES (VECTOR_BYTES / 8)
#define PACKED(op) X86(op##_pd)
#endif

#define PRIMITIVE static inline __attribute__((always_inline, unused))
#define VECTOR(type, bytes) type __attribute__((vector_size(bytes)))
#define READ(type, p) ({ type value_; memcpy(&value_, p, sizeof value_); value_; })
#define EACH_LANE _Pragma("GCC unroll 16") for (int l = 0; l < LANES; l++)
#define LANEWISE(value) ({ vec result_ = {0}; EACH_LANE result_[l] = (value); result_; })

typedef real vec __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef real_bits mask __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

PRIMITIVE vec load(const void *p) { return *(const unaligned_vec *)p; }
PRIMITIVE void store(void *p, vec v) { *(unaligned_vec *)p = v; }
PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE real first_lane(vec v) { return v[0]; }
PRIMITIVE mask lane_numbers(void) { mask numbers = {0}; EACH_LANE numbers[l] = l; return numbers; }
PRIMITIVE vec lane_indices(void) { return LANEWISE(l); }
PRIMITIVE mask first_lanes(ptrdiff_t count) { return (mask)(lane_numbers() < (real_bits)count); }
#if defined(__x86_64__) && VECTOR_BYTES == 16 && !defined(__clang__)
/* GCC 12 crashes when it turns SSE2 masks of 64 bits back into conditions, so it is not told where they came from. */
PRIMITIVE mask opaque(mask m) { __asm__("" : "+x"(m)); return m; }
#else
PRIMITIVE mask opaque(mask m) { return m; }
#endif
PRIMITIVE mask greater(vec a, vec b) { return opaque((mask)(a > b)); }
PRIMITIVE mask equal(vec a, vec b) { return opaque((mask)(a == b)); }
PRIMITIVE vec masked(mask m, vec v) { return (vec)(m & (mask)v); }
PRIMITIVE vec select_lanes(mask m, vec yes, vec no) { return (vec)((m & (mask)yes) | (~m & (mask)no)); }
PRIMITIVE vec magnitude(vec v) { return masked(~(mask)splat(-0.0), v); }
PRIMITIVE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }

/* The power of two at or below |v|; zero for zero and subnormal lanes. */
PRIMITIVE vec binade(vec v) { return masked((mask)splat(INFINITY), v); }
PRIMITIVE vec inverse_binade(vec v) { return binade((vec)~(mask)v); } /* 2 / binade(v) */

/* The next number after `count` where the sign bits of a and b differ; for real = double only. */
typedef VECTOR(uint64_t, VECTOR_BYTES) wide;
PRIMITIVE vec step_if_signs_differ(vec count, vec a, vec b) { return (vec)((wide)count + (((wide)a ^ (wide)b) >> 63)); }

/* Lane l of the result is lane index[l] of a followed by b. */
#ifdef __clang__
#define shuffle(a, b, index) LANEWISE((index)[l] < LANES ? (a)[(index)[l]] : (b)[(index)[l] - LANES])
#else
#define shuffle __builtin_shuffle
#endif
PRIMITIVE vec rotated(vec v, int by) { return shuffle(v, v, (lane_numbers() + by) & (LANES - 1)); }
PRIMITIVE vec partner(vec v, int span) { return shuffle(v, v, lane_numbers() ^ span); }

/* Swap the odd runs of `span` lanes in *a with the even runs in *b: one stage of a transpose. */
PRIMITIVE void exchange(vec *a, vec *b, int span) {
    mask index = lane_numbers() + ((mask)((lane_numbers() & span) != 0) & (LANES - span));
    vec even_runs = shuffle(*a, *b, index);
    *b = shuffle(*a, *b, index + span);
    *a = even_runs;
}

/* Loaders widen LANES narrow numbers. Compilers make slow code of the portable forms on x86. */
#define PORTABLE_LOAD(type, p) LANEWISE(READ(type, (const char *)(p) + l * sizeof(type)))
#ifdef X86
#include <immintrin.h>
typedef VECTOR(long long, LANES * 4) words;
#if LANES == 16
#define WORDS(op) _mm512_##op
#define FEW(p, bytes) _mm256_loadu_si256(p)
#else
#define FEW(p, bytes) ((bytes) == 4 ? _mm_cvtsi32_si128(READ(int, p)) \
                       : (bytes) == 8 ? _mm_loadl_epi64(p) : _mm_loadu_si128(p))
#if LANES == 8
#define WORDS(op) _mm256_##op
#else
#define WORDS(op) _mm_##op
#endif
#endif
/* Keeps GCC from loading a vector again for each multiply-add that uses it. */
PRIMITIVE vec in_register(vec v) { __asm__("" : "+v"(v)); return v; }
PRIMITIVE vec larger(vec a, vec b) { return PACKED(max)(a, b); }
PRIMITIVE vec smaller(vec a, vec b) { return PACKED(min)(a, b); }
PRIMITIVE vec multiply_add(vec a, vec b, vec c) { return PACKED(fmadd)(a, b, c); }
PRIMITIVE vec lane_sqrt(vec v) { return PACKED(sqrt)(v); }
#if VECTOR_BYTES == 64
PRIMITIVE int any_lane(mask m) { return _mm512_test_epi32_mask((__m512i)m, (__m512i)m) != 0; }
PRIMITIVE uint64_t lane_bits(mask m) { /* bit l is set if lane l is */
    return SINGLE ? _mm512_movepi32_mask((__m512i)m) : _mm512_movepi64_mask((__m512i)m);
}
#else
PRIMITIVE int any_lane(mask m) { return PACKED(movemask)((vec)m) != 0; }
PRIMITIVE uint64_t lane_bits(mask m) { return PACKED(movemask)((vec)m); }
#endif
#else
PRIMITIVE vec in_register(vec v) { return v; }
PRIMITIVE vec larger(vec a, vec b) { return select_lanes(greater(a, b), a, b); }
PRIMITIVE vec smaller(vec a, vec b) { return select_lanes(greater(b, a), a, b); }
PRIMITIVE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
PRIMITIVE vec lane_sqrt(vec v) { return LANEWISE(sqrt(v[l])); }
PRIMITIVE int any_lane(mask m) { real_bits any = 0; EACH_LANE any |= m[l]; return any != 0; }
PRIMITIVE uint64_t lane_bits(mask m) { uint64_t bits = 0; EACH_LANE bits |= (m[l] & 1) << l; return bits; }
#endif

/* The first 1 to LANES lanes; the others load as zero. AVX2's masked stores are slow on AMD processors. */
#if defined(X86) && VECTOR_BYTES == 64
PRIMITIVE vec load_first(const real *p, ptrdiff_t count) { return PACKED(maskz_loadu)((1 << count) - 1, p); }
PRIMITIVE void store_first(real *p, vec v, ptrdiff_t count) { PACKED(mask_storeu)(p, (1 << count) - 1, v); }
PRIMITIVE void store_first_f32(float *p, vec v, ptrdiff_t count) { /* for real = double only */
    _mm256_mask_storeu_ps(p, (1 << count) - 1, _mm512_cvtpd_ps((__m512d)v));
}
#else
PRIMITIVE void store_first_f32(float *p, vec v, ptrdiff_t count) {
    VECTOR(float, LANES * 4) floats = __builtin_convertvector(v, VECTOR(float, LANES * 4));
    if (count == LANES) memcpy(p, &floats, sizeof floats);
    else EACH_LANE if (l < count) p[l] = floats[l];
}
PRIMITIVE vec load_first(const real *p, ptrdiff_t count) {
    return count == LANES ? load(p) : LANEWISE(l < count ? p[l] : 0);
}
PRIMITIVE void store_first(real *p, vec v, ptrdiff_t count) {
    if (count == LANES) store(p, v);
    else EACH_LANE if (l < count) p[l] = v[l];
}
#endif

#if defined(X86) && !defined(FASTPCA_SINGLE)
#define LOAD_INTEGERS(type, widen, p) X86(cvtepi32_pd)(WORDS(widen##_epi32)(FEW(p, LANES * sizeof(type))))
PRIMITIVE vec load_i32(const void *p) { return X86(cvtepi32_pd)(READ(words, p)); }
PRIMITIVE vec load_u32(const void *p) { return X86(cvtepi32_pd)(READ(words, p) ^ ~0x7fffffff7fffffffLL) + 0x1p31; }
PRIMITIVE vec load_f32(const void *p) { return X86(cvtps_pd)(READ(VECTOR(float, LANES * 4), p)); }
#else
#define LOAD_INTEGERS(type, widen, p) PORTABLE_LOAD(type, p)
PRIMITIVE vec load_i32(const void *p) { return PORTABLE_LOAD(int32_t, p); }
PRIMITIVE vec load_u32(const void *p) { return PORTABLE_LOAD(uint32_t, p); }
PRIMITIVE vec load_f32(const void *p) { return sizeof(real) == 4 ? load(p) : PORTABLE_LOAD(float, p); }
#endif
PRIMITIVE vec load_i8(const void *p) { return LOAD_INTEGERS(int8_t, cvtepi8, p); }
PRIMITIVE vec load_u8(const void *p) { return LOAD_INTEGERS(uint8_t, cvtepu8, p); }
PRIMITIVE vec load_i16(const void *p) { return LOAD_INTEGERS(int16_t, cvtepi16, p); }
PRIMITIVE vec load_u16(const void *p) { return LOAD_INTEGERS(uint16_t, cvtepu16, p); }

/* No step meets a subnormal float, so the result is right even if the process flushes those to zero. */
PRIMITIVE float half_to_float(uint16_t half) {
    uint32_t size = half & 0x7fff, bits = (size << 13) + (size < 0x7c00 ? 112 << 23 : 224 << 23);
    float value = size < 0x400 ? (int32_t)size * 0x1p-24f : READ(float, &bits);
    return half & 0x8000 ? -value : value;
}

#ifdef X86
PRIMITIVE vec load_f16(const void *p) {
    VECTOR(float, LANES * 4) floats = WORDS(cvtph_ps)(FEW(p, LANES * 2));
    return load_f32(&floats);
}
PRIMITIVE vec load_bf16(const void *p) {
    words floats = WORDS(slli_epi32)(WORDS(cvtepu16_epi32)(FEW(p, LANES * 2)), 16);
    return load_f32(&floats);
}
#else
PRIMITIVE vec load_f16(const void *p) { return LANEWISE(half_to_float(READ(uint16_t, (const char *)p + 2 * l))); }
PRIMITIVE vec load_bf16(const void *p) {
    VECTOR(uint32_t, LANES * 4) floats;
    floats = __builtin_convertvector(READ(VECTOR(uint16_t, LANES * 2), p), __typeof__(floats)) << 16;
    return load_f32(&floats);
}
#endif

/* 64-bit integers minus a whole number, exact when they are close to it; for real = double only.
 * Each 32-bit half becomes a double by being placed in the mantissa of a power of two. */
PRIMITIVE vec load_wide_minus(const void *p, int is_signed, vec shift) {
    wide x = READ(wide, p);
    vec high = (vec)((x >> 32) ^ (uint64_t)(is_signed ? 0x4530000080000000ULL : 0x4530000000000000ULL));
    vec low = (vec)((x & 0xffffffffULL) | 0x4330000000000000ULL);
    return ((high - splat(is_signed ? 0x1p84 + 0x1p63 : 0x1p84)) - shift) + (low - splat(0x1p52));
}

/* Integer products, for real = float only. A lane is then a 32-bit word that holds two int16 or four int8, and
 * each primitive adds the dot product of a's and b's words to the int32 in `sums`, modulo 2 ** 32.
 *
 * The dot product instructions are written in assembly, so that one build serves CPUs with and without them.
 * x86 takes b's bytes as unsigned, so BYTE_BIAS is added to each of them first. */
typedef uint32_t word_vec __attribute__((vector_size(VECTOR_BYTES), may_alias));
PRIMITIVE word_vec as_words(vec v) { return (word_vec)v; }
PRIMITIVE vec from_words(word_vec w) { return (vec)w; }
PRIMITIVE word_vec splat_word(uint32_t word) { return word + (word_vec){0}; }
PRIMITIVE vec words_to_reals(vec v) { return __builtin_convertvector((mask)v, vec); } /* from int32 */
#define DOT(instruction, place, a, b) ({ __asm__(instruction : "+" place(sums) : place(a), place(b)); sums; })
#define PORTABLE_DOT(type) ({ \
    VECTOR(type, VECTOR_BYTES) x_ = (__typeof__(x_))a, y_ = (__typeof__(y_))b; \
    word_vec total_ = as_words(sums); \
    for (size_t e = 0; e < VECTOR_BYTES / sizeof(type); e++) total_[e * sizeof(type) / 4] += x_[e] * y_[e]; \
    from_words(total_); })

#if defined(X86) || (defined(__SSE2__) && VECTOR_BYTES == 16)
#include <immintrin.h>
#define FAST_PAIRS 1
#ifdef X86
#define PAIR_SUMS X86(madd_epi16)
#else
#define PAIR_SUMS _mm_madd_epi16
#endif
PRIMITIVE vec add_pairs(vec sums, vec a, vec b) {
    typedef VECTOR(long long, VECTOR_BYTES) integers;
    return from_words(as_words(sums) + (word_vec)PAIR_SUMS((integers)a, (integers)b));
}
#else
#define FAST_PAIRS 0 /* Arm multiplies pairs no faster than floats */
PRIMITIVE vec add_pairs(vec sums, vec a, vec b) { return PORTABLE_DOT(int16_t); }
#endif

#ifdef X86
#if VECTOR_BYTES == 64
#define VNNI(name, a, b) DOT(name " %2, %1, %0", "v", a, b)
#else
#define VNNI(name, a, b) DOT("%{vex%} " name " %2, %1, %0", "x", a, b)
#endif
#define BYTE_BIAS 128
PRIMITIVE vec dot_pairs(vec sums, vec a, vec b) { return VNNI("vpdpwssd", a, b); }
PRIMITIVE vec dot_bytes(vec sums, vec a, vec b) {
    /* The bias stays in memory, because AVX2's tile has no register to spare. As an "m" operand, it would make GCC
     * store the sums at every step. */
    static const uint8_t bias[VECTOR_BYTES] = {[0 ... VECTOR_BYTES - 1] = BYTE_BIAS};
    __asm__("vxorps (%1), %0, %0" : "+v"(b) : "r"(bias));
    return VNNI("vpdpbusd", b, a);
}
#else
#define BYTE_BIAS 0
#define dot_pairs add_pairs
#if defined(__aarch64__) && VECTOR_BYTES == 16
#if defined(__ARM_FEATURE_DOTPROD) || defined(__clang__)
#define ALLOW_DOT ".arch_extension dotprod\n\t"
#else
#define ALLOW_DOT ".arch armv8.2-a+dotprod\n\t"
#endif
PRIMITIVE vec dot_bytes(vec sums, vec a, vec b) { return DOT(ALLOW_DOT "sdot %0.4s, %1.16b, %2.16b", "w", a, b); }
#else
PRIMITIVE vec dot_bytes(vec sums, vec a, vec b) { return PORTABLE_DOT(int8_t); }
#endif
#endif

/* LANES unsigned numbers of one or two bytes, each in a word of its own. */
PRIMITIVE word_vec load_words(const void *p, int size) {
#if defined(X86) && defined(FASTPCA_SINGLE)
    if (size == 1) return (word_vec)X86(cvtepu8_epi32)(LANES == 8 ? _mm_loadl_epi64(p) : _mm_loadu_si128(p));
    return (word_vec)X86(cvtepu16_epi32)(READ(VECTOR(long long, LANES * 2), p));
#else
    if (size == 1) return __builtin_convertvector(READ(VECTOR(uint8_t, VECTOR_BYTES / 4), p), word_vec);
    return __builtin_convertvector(READ(VECTOR(uint16_t, VECTOR_BYTES / 2), p), word_vec);
#endif
}
