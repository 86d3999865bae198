// Sparse rows. A block makes its tile dense in shared memory, so the slab is written once, and only in wide stores.
//
// Here a unit is one element, and rows need not be aligned. There is a kernel for each stored width.
#include "shared/steps.cuh"
#include "shared/tile.cuh"

constexpr u32 SPARSE_TILE_BYTES = 32 << 10;

struct SparseTile {
    Bytes16 dense[SPARSE_TILE_BYTES / 16];
    // The entries of each row.
    u64 begins[THREADS];
    u64 ends[THREADS];
};

template <typename Raw>
__device__ __forceinline__ void place_entries(const Column& c, const Tile& tile, SparseTile& shared) {
    constexpr u32 AHEAD = 4;
    // A warp takes a row where there are rows for all warps, and otherwise the whole block does.
    const u32 rows = tile.rows(c);
    const bool by_warps = rows >= THREADS / WARP;
    const u32 lanes = by_warps ? WARP : THREADS, lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
    for (u32 row = by_warps ? threadIdx.x / WARP : 0; row < rows; row += by_warps ? THREADS / WARP : 1) {
        const Entry<Raw>* entries = (const Entry<Raw>*)c.source + shared.begins[row];
        const u32 count = (u32)(shared.ends[row] - shared.begins[row]);
#pragma unroll 1
        for (u32 first = lane; first < count; first += AHEAD * lanes) {
            // Past the end a thread places its first entry again.
            Entry<Raw> loaded[AHEAD];
#pragma unroll
            for (u32 k = 0; k < AHEAD; k++) loaded[k] = entries[first + k * lanes < count ? first + k * lanes : first];
#pragma unroll
            for (u32 k = 0; k < AHEAD; k++) {
                // An element before the tile wraps around, to far beyond it.
                const u32 at = row * c.units + loaded[k].element - tile.skipped;
                if (at < tile.units) ((Raw*)shared.dense)[at] = loaded[k].value;
            }
        }
    }
}

// Delivers the tile from element `first` on, N at a time, and returns where fewer than N are left.
template <typename Raw, u32 N>
__device__ __forceinline__ u32 deliver(const Column& c, const Tile& tile, const SparseTile& shared, u32 first) {
#pragma unroll 1
    for (u32 at = first / N + threadIdx.x; at < tile.units / N; at += THREADS) {
        const Pack<Raw, N> raw = ((const Pack<Raw, N>*)shared.dense)[at];
        if (c.action == COPY) ((Pack<Raw, N>*)c.target)[tile.first_unit / N + at] = raw;
        else convert_unit(c, c.from, c.to, raw, tile.first_unit / N + at, 0);
    }
    return tile.units / N * N;
}

template <typename Raw>
__device__ __forceinline__ void expand_tile(const Launch& launch, SparseTile& shared) {
    const Column& c = launch.columns[0];
    const Tile tile(launch);
    u64 cache_row = 0;
    if (threadIdx.x < tile.rows(c)) {
        cache_row = cache_row_of(launch, tile.first_row + threadIdx.x);
        shared.begins[threadIdx.x] = cache_row == 0 ? 0 : c.table[cache_row - 1];
        shared.ends[threadIdx.x] = c.table[cache_row];
    }
#pragma unroll
    for (u32 k = 0; k < SPARSE_TILE_BYTES / 16 / THREADS; k++) shared.dense[k * THREADS + threadIdx.x] = {};
    __syncthreads();
    place_entries<Raw>(c, tile, shared);
    __syncthreads();
    if (tile.starts_own_row(c)) write_scalars(launch, 1, tile.first_row + threadIdx.x, cache_row);
    deliver<Raw, 1>(c, tile, shared, deliver<Raw, 4>(c, tile, shared, 0));
}

#define SPARSE_KERNEL(name, Raw)                                                                        \
    extern "C" __global__ void __launch_bounds__(THREADS) name(const __grid_constant__ Launch launch) { \
        __shared__ SparseTile shared;                                                                   \
        expand_tile<Raw>(launch, shared);                                                               \
    }

SPARSE_KERNEL(sparse_1, u8)
SPARSE_KERNEL(sparse_2, u16)
SPARSE_KERNEL(sparse_4, u32)
