// The way into a cache: rows that lie end to end go to their places, or beside those of other columns.
#include "shared/launch.cuh"

// Mirrors src/device/cuda/scatter.rs.
struct Scatter {
    const u8* source;
    u8* target;
    const u64* places;  // for each row, as in src/device/place.rs; without them the rows keep their order
    u32 target_row_bytes;
    u32 width;  // the bytes of a unit
    u32 row_units;
    u32 units;  // under 2^31
};

static_assert(sizeof(Scatter) == 40, "see scatter.rs");

template <typename Unit>
__device__ __forceinline__ void scatter_units(const Scatter& s) {
    constexpr u32 AHEAD = 4;
    const u32 first = blockIdx.x * THREADS * AHEAD + threadIdx.x;
    Unit loaded[AHEAD];
    u64 places[AHEAD];
    u32 within[AHEAD];
#pragma unroll
    for (u32 k = 0; k < AHEAD; k++) {
        const u32 unit = first + k * THREADS < s.units ? first + k * THREADS : s.units - 1, row = unit / s.row_units;
        loaded[k] = ((const Unit*)s.source)[unit];
        places[k] = s.places ? s.places[row] : (u64)row << 24;
        within[k] = unit - row * s.row_units;
    }
#pragma unroll
    for (u32 k = 0; k < AHEAD; k++) {
        Unit* row = (Unit*)(s.target + (places[k] >> 24) * s.target_row_bytes);
        if (first + k * THREADS < s.units) row[within[k]] = loaded[k];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) scatter(const __grid_constant__ Scatter s) {
    if (s.width == 16) scatter_units<Bytes16>(s);
    else if (s.width == 8) scatter_units<u64>(s);
    else if (s.width == 4) scatter_units<u32>(s);
    else if (s.width == 2) scatter_units<u16>(s);
    else scatter_units<u8>(s);
}
