// Casts, in integers where the host and the device would otherwise differ. They mirror src/transform/cast.rs.
#pragma once
#include "launch.cuh"

__device__ __forceinline__ bool is_float(Type type) {
    return type == F16 || type == BF16 || type == F32 || type == F64;
}

__device__ __forceinline__ float from_f16(u32 bits) {
    const u32 shifted = (bits & 0x7FFFu) << 13;
    const u32 scaled = __float_as_uint(__uint_as_float(shifted) * __uint_as_float(0x77800000u));  // times 2^112
    return __uint_as_float((bits & 0x8000u) << 16 | (shifted >= 0x0F800000u ? shifted | 0x7F800000u : scaled));
}

__device__ __forceinline__ u16 to_f16(float value) {
    const u32 bits = __float_as_uint(value), size = bits & 0x7FFFFFFFu;
    // Adding 0.5 rounds a small value to a multiple of 2^-24, the step of the subnormals.
    const u32 subnormal = __float_as_uint(__uint_as_float(size) + 0.5f) - 0x3F000000u;
    const u32 normal = (size - 0x38000000u + 0xFFFu + (size >> 13 & 1)) >> 13;
    const u32 rounded = size < 0x38800000u ? subnormal : normal < 0x7C00u ? normal : 0x7C00u;
    return (u16)(value != value ? 0x7E00u : (bits >> 16 & 0x8000u) | rounded);
}

__device__ __forceinline__ u16 to_bf16(float value) {
    const u32 bits = __float_as_uint(value);
    return (u16)(value != value ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

template <typename Float>
__device__ __forceinline__ i64 truncate(Float value) {
    const Float limit = (Float)9223372036854775808.0;
    if (value != value) return 0;
    return value >= limit ? 0x7FFFFFFFFFFFFFFFll : value <= -limit ? -0x7FFFFFFFFFFFFFFFll - 1 : (i64)value;
}

// Rounding to odd keeps a mark of the lost bits, so that rounding again to 16 bits is as exact as rounding once.
__device__ __forceinline__ float round_to_odd(double value) {
    const float nearest = (float)value;
    const double back = nearest;
    if (back == value || value != value) return nearest;
    const bool overshot = value < 0 ? back < value : back > value;
    return __uint_as_float((__float_as_uint(nearest) - overshot) | 1);
}

__device__ __forceinline__ double sticky(u64 size) {
    return (double)(size >> 53 ? (size | ((size & 0x7FF) + 0x7FF)) & ~0x7FFull : size);
}

// Each stored width has its own way to a float (`odd`: rounded to odd) and to an integer.
__device__ __forceinline__ float as_float(u8 raw, Type type, bool) {
    return (float)(type == I8 ? (int)(signed char)raw : type == BOOL ? (int)(raw != 0) : (int)raw);
}

__device__ __forceinline__ float as_float(u16 raw, Type type, bool) {
    if (type == F16) return from_f16(raw);
    if (type == BF16) return __uint_as_float((u32)raw << 16);
    return (float)(type == I16 ? (int)(short)raw : (int)raw);
}

__device__ __forceinline__ float as_float(u32 raw, Type type, bool odd) {
    if (type == F32) return __uint_as_float(raw);
    if (odd) return round_to_odd(type == I32 ? (double)(int)raw : (double)raw);
    return type == I32 ? (float)(int)raw : (float)raw;
}

__device__ __forceinline__ float as_float(u64 raw, Type type, bool odd) {
    const bool negative = type == I64 && (i64)raw < 0;
    const double size = type == F64 ? __longlong_as_double((i64)raw) : sticky(negative ? 0 - raw : raw);
    const double value = negative ? -size : size;
    return odd ? round_to_odd(value) : (float)value;
}

// These take integers and bools. A narrower type then takes the low bits.
__device__ __forceinline__ i64 widen(u8 raw, Type from, Type) {
    return from == I8 ? (i64)(signed char)raw : from == BOOL ? (i64)(raw != 0) : (i64)raw;
}

__device__ __forceinline__ i64 widen(u16 raw, Type from, Type) { return from == I16 ? (i64)(short)raw : (i64)raw; }

__device__ __forceinline__ i64 widen(u32 raw, Type from, Type) { return from == I32 ? (i64)(int)raw : (i64)raw; }

__device__ __forceinline__ i64 widen(u64 raw, Type from, Type to) {
    return from == U64 && to == I64 && (i64)raw < 0 ? 0x7FFFFFFFFFFFFFFFll : (i64)raw;
}

template <typename Raw>
__device__ __forceinline__ i64 as_integer(Raw raw, Type from, Type to) {
    if (sizeof(Raw) == 1 || !is_float(from)) return widen(raw, from, to);
    return sizeof(Raw) == 8 ? truncate(__longlong_as_double((i64)raw)) : truncate(as_float(raw, from, false));
}
