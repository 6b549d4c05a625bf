# Reading numbers of every element type, minus a shift.
#
# The shift is subtracted before rounding, so 64-bit integers and long doubles far from zero keep their
# differences. For 64-bit integers it must be a whole number.

cdef union Element:
    double f64
    float f32
    long double extended
    int8_t i8
    uint8_t u8
    int16_t i16
    uint16_t u16
    int32_t i32
    uint32_t u32
    int64_t i64
    uint64_t u64
    char raw[16]


cdef inline bint is_wide_integer(int kind) noexcept nogil:
    return not is_rounded(kind) and kind_size(kind) == 8


cdef inline double _native_minus(const void* source, int kind, double shift) noexcept nogil:
    cdef Element x
    if kind == F64:
        memcpy(&x.f64, source, 8)
        return x.f64 - shift
    if kind == F32:
        memcpy(&x.f32, source, 4)
        return x.f32 - shift
    if kind == LONG_DOUBLE:
        memcpy(&x.extended, source, sizeof(long double))
        return <double>(x.extended - shift)
    if kind == I64 or kind == U64:
        memcpy(&x.u64, source, 8)
        if kind == I64:
            return ((x.i64 >> 32) * 4294967296.0 - shift) + <uint32_t>x.u64
        return ((x.u64 >> 32) * 4294967296.0 - shift) + <uint32_t>x.u64
    if kind == I32 or kind == U32:
        memcpy(&x.u32, source, 4)
        return (<double>x.i32 if kind == I32 else <double>x.u32) - shift
    if kind == BOOL:
        return ((<const char*>source)[0] != 0) - shift
    if kind == I8 or kind == U8:
        memcpy(&x.u8, source, 1)
        return (<double>x.i8 if kind == I8 else <double>x.u8) - shift
    memcpy(&x.u16, source, 2)
    if kind == F16:
        return half_to_float(x.u16) - shift
    if kind == BF16:
        x.u32 = <uint32_t>x.u16 << 16
        return x.f32 - shift
    return (<double>x.i16 if kind == I16 else <double>x.u16) - shift


cdef double _any_minus(const char* source, int kind, double shift) noexcept nogil:
    cdef Element swapped
    cdef Py_ssize_t i, size
    if kind & SWAPPED:
        size = kind_size(kind)
        for i in range(size):
            swapped.raw[i] = source[size - 1 - i]
        source = swapped.raw
    return _native_minus(source, kind & ~SWAPPED, shift)


cdef inline double element_minus(const char* source, int kind, double shift) noexcept nogil:
    if kind == F64:
        return _native_minus(source, F64, shift)
    if kind == F32:
        return _native_minus(source, F32, shift)
    return _any_minus(source, kind, shift)


cdef inline double element(const char* source, int kind) noexcept nogil:
    return element_minus(source, kind, 0)


cdef inline bint has_vector_load(int kind) noexcept nogil:
    return not kind & SWAPPED and (is_narrow_float(kind) if SINGLE else kind != LONG_DOUBLE)


cdef inline vec load_minus(const char* source, int kind, vec shift) noexcept nogil:
    """LANES adjacent elements. `kind` must be a constant with `has_vector_load`."""
    if kind == NATIVE:
        return load(source) - shift
    if kind == F32:
        return load_f32(source) - shift
    if kind == F16:
        return load_f16(source) - shift
    if kind == BF16:
        return load_bf16(source) - shift
    if kind == BOOL:
        return smaller(load_u8(source), splat(1)) - shift
    if kind == I8:
        return load_i8(source) - shift
    if kind == U8:
        return load_u8(source) - shift
    if kind == I16:
        return load_i16(source) - shift
    if kind == U16:
        return load_u16(source) - shift
    if kind == I32:
        return load_i32(source) - shift
    if kind == U32:
        return load_u32(source) - shift
    return load_wide_minus(source, kind == I64, shift)


cdef inline Column column_of(const Table* table, Py_ssize_t col) noexcept nogil:
    cdef Column column
    if table.columns != NULL:
        return table.columns[col]
    column.data = table.data + col * table.col_stride
    column.stride = table.row_stride
    column.kind = table.kind
    return column


cdef inline void put(char* target, Py_ssize_t index, double value, bint single) noexcept nogil:
    if single:
        (<float*>target)[index] = <float>value
    else:
        (<double*>target)[index] = value
