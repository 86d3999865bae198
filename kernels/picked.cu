// Dense and sparse rows whose elements are picked and computed, as in src/transform/steps/picked.rs.
// A block takes a row.
#include "shared/stepped.cuh"

// Mirrors src/device/cuda/stepped.rs. A table that is not needed is null.
struct Picked {
    Stepped stepped;
    const u32* sources;
    const u32* places;
    const u32* repeats;
    const u32* counts;
    float target;  // zero for none
    float zero;    // what the ops before `zero_stage` make of an absent element
    u32 zero_stage;
};

static_assert(sizeof(Picked) == 1880, "see stepped.rs");

// What `value` adds to the total as the stored `element`.
__device__ __forceinline__ double term_of(const Picked& p, u32 element, float value) {
    if (element >= p.stepped.launch.columns[0].row_elements) return 0.0;
    if (!p.counts) return value;
    return p.counts[element] ? (double)value * (double)p.counts[element] : 0.0;
}

// The row's total over the target, from each thread's `sum`. The order of the additions is the CPU's.
__device__ __forceinline__ float factor_of(const Picked& p, double sum, double* lanes) {
    lanes[threadIdx.x] = sum;
    __syncthreads();
#pragma unroll 1
    for (u32 half = THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) lanes[threadIdx.x] += lanes[threadIdx.x + half];
        __syncthreads();
    }
    return (float)lanes[0] / p.target;
}

template <typename Raw>
__device__ __forceinline__ void pick_dense(const Picked& p, u64 cache_row, double* lanes) {
    const Stepped& s = p.stepped;
    const Column& c = s.launch.columns[0];
    const Raw* row = (const Raw*)(c.source + start_of(c, cache_row));
    float factor = 0.0f;
    if (p.target != 0.0f) {
        double sum = 0.0;
        for (u32 at = threadIdx.x; at < c.row_elements; at += THREADS) {
            sum += term_of(p, at, as_float(row[at], c.from, false));
        }
        factor = factor_of(p, sum, lanes);
    }
#pragma unroll 1
    for (u32 place = threadIdx.x; place < s.elements; place += THREADS) {
        const Raw raw = row[p.sources ? p.sources[place] : s.first + place];
        deliver_element(s, raw, factor, (u64)blockIdx.x * s.elements, place);
    }
}

// Writes what an absent element becomes to the whole row, N at a time.
template <u32 N>
__device__ __forceinline__ void clear_row(const Picked& p) {
    const Stepped& s = p.stepped;
    const Column& c = s.launch.columns[0];
    const u64 first = (u64)blockIdx.x * (s.elements / N), even = s.computes ? bits_of(c.to, p.zero) : 0;
#pragma unroll 1
    for (u32 unit = threadIdx.x; unit < s.elements / N; unit += THREADS) {
        u64 bits[N];
#pragma unroll
        for (u32 i = 0; i < N; i++) {
            const bool is_even = p.zero_stage == s.op_count;
            bits[i] = is_even ? even : bits_of(c.to, through_ops(s, p.zero_stage, p.zero, N * unit + i));
        }
        store_bits<N>(c, first + unit, [&](u32 i) { return bits[i]; });
    }
}

// The entries are written over the cleared row while that is still in the L2 cache.
template <typename Raw>
__device__ __forceinline__ void pick_sparse(const Picked& p, u64 cache_row, double* lanes) {
    const Stepped& s = p.stepped;
    const Column& c = s.launch.columns[0];
    const Entry<Raw>* entries = (const Entry<Raw>*)c.source;
    const u64 first = (cache_row == 0 ? 0 : c.table[cache_row - 1]) + threadIdx.x, end = c.table[cache_row];
    float factor = 0.0f;
    if (p.target != 0.0f) {
        double sum = 0.0;
        for (u64 at = first; at < end; at += THREADS) {
            sum += term_of(p, entries[at].element, as_float(entries[at].value, c.from, false));
        }
        factor = factor_of(p, sum, lanes);
    }
#pragma unroll 1
    for (u64 at = first; at < end; at += THREADS) {
        const Entry<Raw> entry = entries[at];
        if (entry.element >= c.row_elements) continue;
        // An element before the first wraps around, to far beyond the row.
        u32 place = p.places ? p.places[entry.element] : entry.element - s.first;
#pragma unroll 1
        for (; place < s.elements; place = p.repeats ? p.repeats[place] : s.elements) {
            deliver_element(s, entry.value, factor, (u64)blockIdx.x * s.elements, place);
        }
    }
}

template <typename Raw>
__device__ __forceinline__ void pick_row(const Picked& p, u64 cache_row, double* lanes) {
    if (p.stepped.launch.columns[0].layout == SPARSE) pick_sparse<Raw>(p, cache_row, lanes);
    else pick_dense<Raw>(p, cache_row, lanes);
}

extern "C" __global__ void __launch_bounds__(THREADS) picked(const __grid_constant__ Picked p) {
    __shared__ double lanes[THREADS];
    __shared__ u64 cache_row;
    const Column& c = p.stepped.launch.columns[0];
    if (threadIdx.x == 0) cache_row = cache_row_of(p.stepped.launch, blockIdx.x);
    if (c.layout == SPARSE && p.stepped.elements % 4 == 0) clear_row<4>(p);
    else if (c.layout == SPARSE) clear_row<1>(p);
    __syncthreads();
    if (c.from <= I8) pick_row<u8>(p, cache_row, lanes);
    else if (c.from <= BF16) pick_row<u16>(p, cache_row, lanes);
    else if (c.from <= F32) pick_row<u32>(p, cache_row, lanes);
    else pick_row<u64>(p, cache_row, lanes);
}
