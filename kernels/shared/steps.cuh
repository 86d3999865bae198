// From stored elements to delivered ones. Every kernel converts here, so a step on single elements is added once.
#pragma once
#include "arithmetic.cuh"

template <typename T, u32 N, typename Value>
__device__ __forceinline__ void store(const Column& c, u64 index, Value value) {
    Pack<T, N> pack;
#pragma unroll
    for (u32 i = 0; i < N; i++) pack.at[i] = value(i);
    ((Pack<T, N>*)c.target)[index] = pack;
}

// `index` counts units in the target, and `within` in the row. A family that knows the types passes them as constants.
template <typename Raw, u32 N>
__device__ __forceinline__ void convert_unit(const Column& c, Type from, Type to, const Pack<Raw, N>& raw, u64 index,
                                             u32 within) {
    if (c.action == CAST && !is_float(to)) {
        i64 whole[N];
#pragma unroll
        for (u32 i = 0; i < N; i++) whole[i] = as_integer(raw.at[i], from, to);
        const auto value = [&](u32 i) { return whole[i]; };
        if (to <= I8) return store<u8, N>(c, index, value);
        if (to <= I16) return store<u16, N>(c, index, value);
        if (to <= I32) return store<u32, N>(c, index, value);
        return store<i64, N>(c, index, value);
    }
    float x[N];
#pragma unroll
    for (u32 i = 0; i < N; i++) x[i] = as_float(raw.at[i], from, c.action == CAST && to != F32);
    if (c.action == NORMALIZE_ALL) {
#pragma unroll
        for (u32 i = 0; i < N; i++) x[i] = (x[i] - c.mean) * c.scale;
    } else if (c.action == NORMALIZE_EACH) {
        const Pack<float, N> mean = ((const Pack<float, N>*)c.means)[within];
        const Pack<float, N> scale = ((const Pack<float, N>*)c.scales)[within];
#pragma unroll
        for (u32 i = 0; i < N; i++) x[i] = (x[i] - mean.at[i]) * scale.at[i];
    }
    if (to == F32) {
        store<u32, N>(c, index, [&](u32 i) { return x[i] != x[i] ? 0x7FC00000u : __float_as_uint(x[i]); });
    } else if (to == BF16) {
        store<u16, N>(c, index, [&](u32 i) { return to_bf16(x[i]); });
    } else if (to == F16) {
        store<u16, N>(c, index, [&](u32 i) { return to_f16(x[i]); });
    } else {
        store<i64, N>(c, index, [&](u32 i) { return truncate(x[i]); });
    }
}
