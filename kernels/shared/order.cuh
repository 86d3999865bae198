// From a position to a cache row. The permutation mirrors src/order/bijection.rs, and the draw src/order/draw.rs.
#pragma once
#include "launch.cuh"

__device__ __forceinline__ u32 scramble(u32 half, u32 key) {
    u32 x = (half ^ key) * 0x9E3779B1u;
    return (x ^ (x >> 15)) * 0x85EBCA6Bu;
}

__device__ __forceinline__ u64 permute(const Permutation& p, u64 position) {
    if (p.rounds == 0) return position;
    const u32 low_shift = 32 - p.low_bits, high_shift = 32 - p.high_bits;
    const u32 low_mask = ~0u >> low_shift, high_mask = ~0u >> high_shift;
    u32 low = (u32)position & low_mask, high = (u32)(position >> p.low_bits);
    do {
#pragma unroll 1
        for (u32 round = 0; round < p.rounds; round += 2) {
            high = (high + (scramble(low, p.keys[round]) >> high_shift)) & high_mask;
            low = (low + (scramble(high, p.keys[round + 1]) >> low_shift)) & low_mask;
        }
        position = (u64)high << p.low_bits | low;
    } while (position >= p.rows);
    return position;
}

__device__ __forceinline__ u64 draw(const Launch& launch, u64 position) {
    u64 x = launch.draw_key + (position + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    x ^= x >> 31;
    const u64 entry = __umul64hi(x, launch.permutation.rows), held = launch.draw_table[entry];
    return (x & 0xFFFFFF) < (held & 0xFFFFFF) ? entry : held >> 24;
}

// The cache row that becomes `row` of the launch.
__device__ __forceinline__ u64 cache_row_of(const Launch& launch, u32 row) {
    const u64 position = launch.first_position + row;
    if (launch.listed) return launch.listed[position];
    return launch.draw_table ? draw(launch, position) : permute(launch.permutation, position);
}

// Where a row starts in its column, if it is dense or takes a single frame (src/device/place.rs).
__device__ __forceinline__ u64 start_of(const Column& c, u64 cache_row) {
    return (c.layout == WINDOWS ? c.table[cache_row] >> 24 : cache_row) * c.source_row_bytes;
}
