// What the kernels for columns with steps share. It mirrors src/device/cuda/stepped.rs, and the arithmetic
// src/transform/steps/arithmetic.rs.
#pragma once
#include "order.cuh"
#include "steps.cuh"

constexpr u32 MAX_OPS = 8;

enum OpKind : u32 { LOG1P, CLIP, SCALE_ALL, SCALE_EACH };

struct Op {
    OpKind kind;
    float first;  // the bounds of CLIP, or the mean and the scale of SCALE_ALL
    float second;
};

// The launch has one column.
struct Stepped {
    Launch launch;
    const float* means;  // one per element of a delivered row, for SCALE_EACH
    const float* scales;
    Op ops[MAX_OPS];
    u32 op_count;
    u32 computes;  // whether values pass through f32, or are copied or cast as they are stored
    u32 elements;  // of a delivered row
    u32 first;     // the stored element that places count from
};

static_assert(sizeof(Stepped) == 1832, "see stepped.rs");

__device__ __forceinline__ float log_of_one_plus(float x) {
    const float sum = 1.0f + x, infinity = __uint_as_float(0x7F800000u);
    if (!(sum > 0.0f)) return sum == 0.0f ? -infinity : __uint_as_float(0x7FC00000u);
    if (sum == infinity) return sum;
    const int k = (int)(__float_as_uint(sum) - 0x3F3504F3u) >> 23;
    const float scale = __uint_as_float((u32)(129 - k) << 23);
    const float f = (x * scale + (scale - 4.0f)) * 0.25f, r = f / (1.0f + 0.5f * f), z = r * r;
    const float series = r + r * z * (1.0f / 12 + z * (1.0f / 80 + z * (1.0f / 448 + z * (1.0f / 2304))));
    return (float)k * __uint_as_float(0x3F317218u) + series;
}

// What the ops from `stage` on make of `x`, which is delivered at `place` in its row.
__device__ __forceinline__ float through_ops(const Stepped& s, u32 stage, float x, u32 place) {
#pragma unroll 1
    for (; stage < s.op_count; stage++) {
        const Op& op = s.ops[stage];
        if (op.kind == LOG1P) x = log_of_one_plus(x);
        else if (op.kind == CLIP) x = x < op.first ? op.first : x > op.second ? op.second : x;
        else if (op.kind == SCALE_ALL) x = (x - op.first) * op.second;
        else x = (x - s.means[place]) * s.scales[place];
    }
    return x;
}

// The bits of a computed value as it is delivered.
__device__ __forceinline__ u64 bits_of(Type to, float x) {
    if (to == F32) return x != x ? 0x7FC00000u : __float_as_uint(x);
    return to == BF16 ? to_bf16(x) : to == F16 ? to_f16(x) : (u64)truncate(x);
}

// Writes N elements that have these bits. `index` counts units of N.
template <u32 N, typename Bits>
__device__ __forceinline__ void store_bits(const Column& c, u64 index, Bits bits) {
    if (c.to <= I8) store<u8, N>(c, index, bits);
    else if (c.to <= BF16) store<u16, N>(c, index, bits);
    else if (c.to <= F32) store<u32, N>(c, index, bits);
    else store<u64, N>(c, index, bits);
}

__device__ __forceinline__ void store_one(const Column& c, u64 index, u64 bits) {
    store_bits<1>(c, index, [&](u32) { return bits; });
}

// Delivers a stored element at `place` in the row that starts at `start`. If it is computed, `factor` divides it first.
template <typename Raw>
__device__ __forceinline__ void deliver_element(const Stepped& s, Raw raw, float factor, u64 start, u32 place) {
    const Column& c = s.launch.columns[0];
    if (s.computes) {
        const float x = as_float(raw, c.from, false);
        store_one(c, start + place, bits_of(c.to, through_ops(s, 0, factor == 0.0f ? x : x / factor, place)));
    } else if (c.action == COPY) {
        ((Raw*)c.target)[start + place] = raw;
    } else {
        convert_unit(c, c.from, c.to, Pack<Raw, 1>{{raw}}, start + place, 0);
    }
}
