// A launch's output as one flat run of units, cut into a tile for each thread block.
//
// Tiles take no notice of where rows end, so stores are aligned and every thread has work, whatever a row's length.
// The host sees to it that a launch has under 2^31 units, and that a tile touches at most THREADS rows.
#pragma once
#include "order.cuh"
#include "scalars.cuh"

struct Tile {
    u32 first_unit;
    u32 units;
    u32 first_row;
    u32 skipped;  // units of the first row that lie in earlier tiles

    __device__ __forceinline__ explicit Tile(const Launch& launch) {
        const u32 row_units = launch.columns[0].units;
        first_unit = blockIdx.x * launch.tile_units;
        const u32 left = launch.rows * row_units - first_unit;
        units = left < launch.tile_units ? left : launch.tile_units;
        first_row = first_unit / row_units;
        skipped = first_unit - first_row * row_units;
    }

    // The row of a unit, where both count from the start of the first row. With no reciprocal, a row is longer than
    // any tile.
    __device__ __forceinline__ static u32 row_of(const Column& c, u32 unit) {
        return c.reciprocal ? __umulhi(2 * unit, c.reciprocal) : unit >= c.units;
    }

    __device__ __forceinline__ u32 rows(const Column& c) const { return row_of(c, skipped + units - 1) + 1; }

    // Whether this thread's row starts in the tile, which then writes its scalars.
    __device__ __forceinline__ bool starts_own_row(const Column& c) const {
        return threadIdx.x < rows(c) && (threadIdx.x > 0 || skipped == 0);
    }
};

// Loads this block's tile of the first column and hands each unit to `emit`, with its index in the target and in its
// row. `starts` is shared memory for THREADS rows. A tile has at most THREADS * AHEAD units.
template <typename Unit, u32 AHEAD, typename Emit>
__device__ __forceinline__ void gather_tile(const Launch& launch, u64* starts, Emit emit) {
    const Column& c = launch.columns[0];
    const Tile tile(launch);
    u64 cache_row = 0;
    if (threadIdx.x < tile.rows(c)) {
        cache_row = cache_row_of(launch, tile.first_row + threadIdx.x);
        starts[threadIdx.x] = start_of(c, cache_row);
    }
    __syncthreads();

    Unit loaded[AHEAD];
    u32 within[AHEAD];
#pragma unroll
    for (u32 k = 0; k < AHEAD; k++) {
        // Past the end a thread reloads the last unit: a branch here would keep the loads apart.
        const u32 at = k * THREADS + threadIdx.x, unit = tile.skipped + (at < tile.units ? at : tile.units - 1);
        const u32 row = Tile::row_of(c, unit);
        within[k] = unit - row * c.units;
        loaded[k] = ((const Unit*)(c.source + starts[row]))[within[k]];
    }
    // While those loads are under way, so that a label which lies beside its row comes with the same fetch.
    if (tile.starts_own_row(c)) write_scalars(launch, 1, tile.first_row + threadIdx.x, cache_row);
#pragma unroll
    for (u32 k = 0; k < AHEAD; k++) {
        const u32 at = k * THREADS + threadIdx.x;
        if (at < tile.units) emit(loaded[k], tile.first_unit + at, within[k]);
    }
}
