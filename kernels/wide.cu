// Long rows that are delivered as they are stored. A warp copies a piece of one row, so no thread waits for another.
#include "shared/order.cuh"
#include "shared/scalars.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) wide(const __grid_constant__ Launch launch) {
    constexpr u32 AHEAD = 4, PIECE_UNITS = WARP * AHEAD;
    const Column& c = launch.columns[0];
    const u32 pieces = (c.units + PIECE_UNITS - 1) / PIECE_UNITS;
    const u32 piece = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP, row = piece / pieces;
    if (row >= launch.rows) return;
    const u32 first = (piece - row * pieces) * PIECE_UNITS + threadIdx.x % WARP;
    const u64 cache_row = cache_row_of(launch, row);
    const Bytes16* source = (const Bytes16*)(c.source + start_of(c, cache_row));
    Bytes16* target = (Bytes16*)c.target + row * c.units;

    Bytes16 loaded[AHEAD];
#pragma unroll
    for (u32 k = 0; k < AHEAD; k++) loaded[k] = source[first + k * WARP < c.units ? first + k * WARP : c.units - 1];
    if (first == 0) write_scalars(launch, 1, row, cache_row);
#pragma unroll
    for (u32 k = 0; k < AHEAD; k++) {
        if (first + k * WARP < c.units) target[first + k * WARP] = loaded[k];
    }
}
