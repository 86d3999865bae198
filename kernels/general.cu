// The kernel for any columns: it takes those that no family is made for, and the families are checked against it.
//
// A thread block takes a run of output rows. It first turns their positions into cache rows, then walks each column's
// output as one flat run of units, so that stores are coalesced for rows of 4 bytes as for rows of 16 KiB.
#include "shared/order.cuh"
#include "shared/steps.cuh"

constexpr u32 MAX_BLOCK_ROWS = 1024;
// Loads that a thread issues before it uses the first.
constexpr u32 DEPTH = 4;

// The rows of one thread block.
struct Run {
    const u64* cache_rows;
    u32 first_row;
    u32 rows;
};

// The frame that holds unit `within` of a row at `place` (src/device/place.rs). `within` then counts from that frame.
__device__ __forceinline__ u64 frame_of(const Column& c, u64 place, u32& within) {
    const u32 wanted = within / c.frame_units;
    const u32 first = c.before - ((u32)place >> 12 & 0xFFF), last = c.before + ((u32)place & 0xFFF);
    within -= wanted * c.frame_units;
    return (place >> 24) + (wanted < first ? first : wanted > last ? last : wanted) - c.before;
}

// Loads this block's units of a column and hands each to `emit`, with its index in the slab and in its row.
template <typename Unit, u32 AHEAD, typename Emit>
__device__ __forceinline__ void for_each_unit(const Column& c, const Run& run, Emit emit) {
    const u32 units = c.units, reciprocal = c.reciprocal, total = run.rows * units;
    const u64 first_unit = (u64)run.first_row * units;
    // Rows too long for one block are shared along the grid's second axis.
#pragma unroll 1
    for (u32 base = blockIdx.y * THREADS * AHEAD + threadIdx.x; base < total; base += gridDim.y * THREADS * AHEAD) {
        Unit loaded[AHEAD];
        u32 within[AHEAD], offsets[AHEAD];
        u64 rows[AHEAD];
#pragma unroll
        for (u32 k = 0; k < AHEAD; k++) {
            // Past the end a thread reloads its first unit: a branch here would keep the loads apart.
            const u32 unit = base + k * THREADS < total ? base + k * THREADS : base;
            const u32 row = __umulhi(2 * unit, reciprocal);
            offsets[k] = within[k] = unit - row * units;
            rows[k] = run.cache_rows[row];
        }
        if (c.layout == WINDOWS) {
#pragma unroll
            for (u32 k = 0; k < AHEAD; k++) rows[k] = frame_of(c, c.table[rows[k]], offsets[k]);
        }
#pragma unroll
        for (u32 k = 0; k < AHEAD; k++) {
            loaded[k] = ((const Unit*)(c.source + rows[k] * c.source_row_bytes))[offsets[k]];
        }
#pragma unroll
        for (u32 k = 0; k < AHEAD; k++) {
            if (base + k * THREADS < total) emit(loaded[k], first_unit + base + k * THREADS, within[k]);
        }
    }
}

template <typename Unit>
__device__ __forceinline__ void copy(const Column& c, const Run& run) {
    Unit* target = (Unit*)c.target;
    for_each_unit<Unit, DEPTH>(c, run, [&](const Unit& unit, u64 index, u32) { target[index] = unit; });
}

template <typename Raw, u32 N>
__device__ __forceinline__ void convert_by(const Column& c, const Run& run) {
    constexpr u32 AHEAD = sizeof(Raw) == 8 ? 1 : DEPTH;
    for_each_unit<Pack<Raw, N>, AHEAD>(c, run, [&](const Pack<Raw, N>& raw, u64 index, u32 within) {
        convert_unit(c, c.from, c.to, raw, index, within);
    });
}

template <typename Raw>
__device__ __forceinline__ void convert(const Column& c, const Run& run) {
    if (c.width == 4) convert_by<Raw, 4>(c, run);
    else convert_by<Raw, 1>(c, run);
}

// Here a unit is one delivered element. Neighbouring threads read the same label, so it comes from the cache.
__device__ __forceinline__ void one_hot(const Column& c, const Run& run) {
#pragma unroll 1
    for (u32 unit = blockIdx.y * THREADS + threadIdx.x; unit < run.rows * c.units; unit += gridDim.y * THREADS) {
        const u32 row = __umulhi(2 * unit, c.reciprocal), within = unit - row * c.units;
        u32 at = within / c.classes;
        const u32 wanted = within - at * c.classes;
        const u64 frame = c.layout == WINDOWS ? frame_of(c, c.table[run.cache_rows[row]], at) : run.cache_rows[row];
        const u8* labels = c.source + frame * c.source_row_bytes;
        const u64 label = c.from <= I8     ? labels[at]
                          : c.from <= BF16 ? ((const u16*)labels)[at]
                          : c.from <= F32  ? ((const u32*)labels)[at]
                                           : ((const u64*)labels)[at];
        const u64 index = (u64)run.first_row * c.units + unit;
        const u32 one = c.to == F32 ? 0x3F800000 : c.to == F16 ? 0x3C00 : c.to == BF16 ? 0x3F80 : 1;
        const u32 bits = label == wanted ? one : 0;
        if (c.to <= I8) c.target[index] = bits;
        else if (c.to <= BF16) ((u16*)c.target)[index] = bits;
        else if (c.to <= F32) ((u32*)c.target)[index] = bits;
        else ((u64*)c.target)[index] = bits;
    }
}

// ---- Sparse rows

// Writes what an absent element becomes, to `count` units of each row from unit `first` on.
__device__ __forceinline__ void clear(const Column& c, const Run& run, u32 first, u32 count) {
#pragma unroll 1
    for (u32 at = threadIdx.x; at < run.rows * count; at += THREADS) {
        const u32 row = __umulhi(2 * at, c.reciprocal), within = first + at - row * count;
        const u64 index = (u64)(run.first_row + row) * c.units + within;
        // Zero is all zero bits in every type, so one stored width serves for all.
        if (c.action != COPY && c.width == 4) convert_unit(c, c.from, c.to, Pack<u8, 4>{}, index, within);
        else if (c.action != COPY) convert_unit(c, c.from, c.to, Pack<u8, 1>{}, index, within);
        else if (c.width == 16) ((Bytes16*)c.target)[index] = {};
        else if (c.width == 8) ((u64*)c.target)[index] = 0;
        else if (c.width == 4) ((u32*)c.target)[index] = 0;
        else if (c.width == 2) ((u16*)c.target)[index] = 0;
        else c.target[index] = 0;
    }
}

// Writes the entries that lie in `count` units of each row from unit `first` on.
template <typename Raw>
__device__ __forceinline__ void write_entries(const Column& c, const Run& run, u32 first, u32 count) {
    const u32 unit_elements = c.action == COPY ? c.width / sizeof(Raw) : c.width;
    const u32 low = first * unit_elements, span = count * unit_elements;
    // A warp takes a row where there are rows for all warps, and otherwise the whole block does.
    const u32 lanes = run.rows >= THREADS / 32 ? 32 : THREADS, lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
    for (u32 row = lanes == 32 ? threadIdx.x / 32 : 0; row < run.rows; row += lanes == 32 ? THREADS / 32 : 1) {
        const u64 cache_row = run.cache_rows[row], end = c.table[cache_row];
#pragma unroll 1
        for (u64 at = (cache_row == 0 ? 0 : c.table[cache_row - 1]) + lane; at < end; at += lanes) {
            const Entry<Raw> entry = ((const Entry<Raw>*)c.source)[at];
            if (entry.element - low >= span) continue;
            const u64 index = (u64)(run.first_row + row) * c.row_elements + entry.element;
            if (c.action == COPY) ((Raw*)c.target)[index] = entry.value;
            else convert_unit(c, c.from, c.to, Pack<Raw, 1>{{entry.value}}, index, entry.element);
        }
    }
}

// A block clears its part of the rows and then writes the entries over it, while that part is still in the L2 cache.
__device__ __forceinline__ void expand(const Column& c, const Run& run) {
    // Only blocks of one row share it along the grid's second axis, so `reciprocal` also divides by `count`.
    const u32 share = (c.units + gridDim.y - 1) / gridDim.y, first = blockIdx.y * share;
    if (first >= c.units) return;
    const u32 count = c.units - first < share ? c.units - first : share;
    clear(c, run, first, count);
    __syncthreads();
    if (c.from <= I8) write_entries<u8>(c, run, first, count);
    else if (c.from <= BF16) write_entries<u16>(c, run, first, count);
    else if (c.from <= F32) write_entries<u32>(c, run, first, count);
    else write_entries<u64>(c, run, first, count);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) general(const __grid_constant__ Launch launch) {
    __shared__ u64 cache_rows[MAX_BLOCK_ROWS];
    const u32 first_row = blockIdx.x * launch.block_rows, left = launch.rows - first_row;
    const Run run = {cache_rows, first_row, left < launch.block_rows ? left : launch.block_rows};
#pragma unroll 1
    for (u32 row = threadIdx.x; row < run.rows; row += THREADS) cache_rows[row] = cache_row_of(launch, first_row + row);
    __syncthreads();

#pragma unroll 1
    for (u32 index = 0; index < launch.column_count; index++) {
        const Column& c = launch.columns[index];
        if (c.layout == SPARSE) {
            expand(c, run);
        } else if (c.action == COPY) {
            if (c.width == 16) copy<Bytes16>(c, run);
            else if (c.width == 8) copy<u64>(c, run);
            else if (c.width == 4) copy<u32>(c, run);
            else if (c.width == 2) copy<u16>(c, run);
            else copy<u8>(c, run);
        } else if (c.action == ONE_HOT) {
            one_hot(c, run);
        } else if (c.action == ROW_NUMBER) {
#pragma unroll 1
            for (u32 row = blockIdx.y * THREADS + threadIdx.x; row < run.rows; row += gridDim.y * THREADS) {
                ((u64*)c.target)[first_row + row] = cache_rows[row];
            }
        } else if (c.from <= I8) {
            convert<u8>(c, run);
        } else if (c.from <= BF16) {
            convert<u16>(c, run);
        } else if (c.from <= F32) {
            convert<u32>(c, run);
        } else {
            convert<u64>(c, run);
        }
    }
}
