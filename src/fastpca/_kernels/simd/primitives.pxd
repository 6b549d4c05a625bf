# Vectors are declared as scalars, so that Cython passes ordinary operators through to the C compiler.

cdef extern from "simd/simd.h" nogil:
    ctypedef double real
    ctypedef double vec
    ctypedef long long mask
    ctypedef unsigned int word_vec
    enum:
        SINGLE
        LANES
        TILE_ROWS
        FAST_PAIRS
        BYTE_BIAS

    vec load(const void* source)
    void store(void* target, vec value)
    vec load_first(const real* source, Py_ssize_t count)
    void store_first(real* target, vec value, Py_ssize_t count)
    void store_first_f32(float* target, vec value, Py_ssize_t count)
    vec splat(real value)
    real first_lane(vec value)
    vec lane_indices()
    mask first_lanes(Py_ssize_t count)
    mask greater(vec a, vec b)
    mask equal(vec a, vec b)
    bint any_lane(mask where)
    unsigned long long lane_bits(mask where)
    int lowest_bit "__builtin_ctzll"(unsigned long long word)
    int bit_count "__builtin_popcountll"(unsigned long long word)
    vec masked(mask where, vec value)
    vec select "select_lanes"(mask where, vec yes, vec no)
    vec magnitude(vec value)
    vec binade(vec value)
    vec inverse_binade(vec value)
    vec step_if_signs_differ(vec count, vec a, vec b)
    vec in_register(vec value)
    vec larger(vec a, vec b)
    vec smaller(vec a, vec b)
    vec multiply_add(vec a, vec b, vec c)
    vec lane_sqrt(vec value)
    vec rotated(vec value, int by)
    vec partner(vec value, int span)
    void exchange(vec* a, vec* b, int span)
    void prefetch(const void* address)

    float half_to_float(unsigned short half)
    vec load_f16(const void* source)
    vec load_bf16(const void* source)
    vec load_f32(const void* source)
    vec load_i8(const void* source)
    vec load_u8(const void* source)
    vec load_i16(const void* source)
    vec load_u16(const void* source)
    vec load_i32(const void* source)
    vec load_u32(const void* source)
    vec load_wide_minus(const void* source, bint is_signed, vec shift)

    word_vec as_words(vec value)
    vec from_words(word_vec words)
    vec words_to_reals(vec value)
    word_vec splat_word(unsigned int word)
    word_vec load_words(const void* source, int size)
    vec add_pairs(vec sums, vec a, vec b)
    vec dot_pairs(vec sums, vec a, vec b)
    vec dot_bytes(vec sums, vec a, vec b)
