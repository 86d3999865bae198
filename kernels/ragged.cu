// Rows of any length, which take their form here: padded, end to end, as masks or lengths, or as sets of labels.
//
// `ragged` does all of that plainly. `padded_N` writes values of N stored bytes and masks in wide stores, and is checked
// against it.
#include "shared/order.cuh"
#include "shared/steps.cuh"

enum Kind : u32 { VALUES, MASK, LENGTHS, MULTI_HOT };

// Mirrors src/device/cuda/ragged.rs. The launch has one column, whose table holds where each cache row's entries end.
struct Ragged {
    Launch launch;
    const u64* places;  // where each row starts in the target, in entries, and then where the last one ends
    u64 first_place;    // without them, rows of `width` follow from here
    u64 even_length;    // of every stored row, where there is no table
    i64 start;          // of the slice, as in Python
    i64 stop;
    u64 most;  // entries that a row keeps
    u64 fill;
    u64 one;
    u32 width;
    u32 entry_elements;  // as delivered
    Kind kind;
    u32 left;
    u32 lane_bits;  // 2^lane_bits threads share a row
};

static_assert(sizeof(Ragged) == sizeof(Launch) + 88, "see ragged.rs");

// `count` stored entries from `source` on lie `lead` entries into the `width` that start at `place`.
struct Span {
    u64 source;
    u64 place;
    u32 count;
    u32 lead;
    u32 width;
};

__device__ __forceinline__ i64 bound_in(i64 bound, i64 length) {
    const i64 from_start = bound < 0 ? bound + length : bound;
    return from_start < 0 ? 0 : from_start > length ? length : from_start;
}

__device__ __forceinline__ Span span_of(const Ragged& r, u32 row) {
    const u64* ends = r.launch.columns[0].table;
    const u64 cache_row = cache_row_of(r.launch, row);
    const u64 begin = !ends ? cache_row * r.even_length : cache_row == 0 ? 0 : ends[cache_row - 1];
    const i64 length = ends ? ends[cache_row] - begin : r.even_length;
    const i64 first = bound_in(r.start, length), end = bound_in(r.stop, length);
    const u64 sliced = end > first ? end - first : 0;
    const u32 count = (u32)(sliced < r.most ? sliced : r.most);
    const u64 place = r.places ? r.places[row] : r.first_place + (u64)row * r.width;
    const u32 width = r.places ? (u32)(r.places[row + 1] - place) : r.width;
    return {begin + first, place, count, r.left ? width - count : 0, width};
}

// The same in elements.
__device__ __forceinline__ Span elements_of(const Ragged& r, u32 row) {
    const Span s = span_of(r, row);
    const u32 each = r.entry_elements;
    return {s.source * each, s.place * each, s.count * each, s.lead * each, s.width * each};
}

// Writes N elements that have these bits.
template <u32 N>
__device__ __forceinline__ void set_unit(const Column& c, u64 index, u64 bits) {
    const auto value = [&](u32) { return bits; };
    if (c.to <= I8) store<u8, N>(c, index, value);
    else if (c.to <= BF16) store<u16, N>(c, index, value);
    else if (c.to <= F32) store<u32, N>(c, index, value);
    else store<u64, N>(c, index, value);
}

// Delivers N of a row's stored elements from the `nth` on. Rows start anywhere, so they are loaded one by one.
template <typename Raw, u32 N>
__device__ __forceinline__ void deliver_unit(const Ragged& r, const Span& s, u32 nth, u64 index) {
    const Column& c = r.launch.columns[0];
    if (r.kind == MASK) return set_unit<N>(c, index, r.one);
    Pack<Raw, N> raw;
#pragma unroll
    for (u32 i = 0; i < N; i++) raw.at[i] = ((const Raw*)c.source)[s.source + nth + i];
    if (c.action == COPY) ((Pack<Raw, N>*)c.target)[index] = raw;
    else convert_unit(c, c.from, c.to, raw, index, c.action == NORMALIZE_EACH ? nth % r.entry_elements / N : 0);
}

template <typename Raw>
__device__ __forceinline__ void write_element(const Ragged& r, const Span& s, u32 at) {
    // An element before the row's own wraps around, to far beyond them.
    if (at - s.lead < s.count) deliver_unit<Raw, 1>(r, s, at - s.lead, s.place + at);
    else set_unit<1>(r.launch.columns[0], s.place + at, r.fill);
}

// A block clears its row, and then marks the labels. Loading has checked them.
__device__ __forceinline__ void mark_labels(const Ragged& r, const Span& s) {
    const Column& c = r.launch.columns[0];
    const u64 first = s.place * r.entry_elements;
#pragma unroll 1
    for (u32 at = threadIdx.x; at < r.entry_elements; at += THREADS) set_unit<1>(c, first + at, 0);
    __syncthreads();
#pragma unroll 1
    for (u64 at = s.source + threadIdx.x; at < s.source + s.count; at += THREADS) {
        const u64 label = c.from == BOOL   ? c.source[at] != 0
                          : c.from <= I8   ? c.source[at]
                          : c.from <= BF16 ? ((const u16*)c.source)[at]
                          : c.from <= F32  ? ((const u32*)c.source)[at]
                                           : ((const u64*)c.source)[at];
        if (label < r.entry_elements) set_unit<1>(c, first + label, r.one);
    }
}

// A block takes a row, or for lengths a thread does.
extern "C" __global__ void __launch_bounds__(THREADS) ragged(const __grid_constant__ Ragged r) {
    const Column& c = r.launch.columns[0];
    if (r.kind == LENGTHS) {
        const u32 row = blockIdx.x * THREADS + threadIdx.x;
        if (row < r.launch.rows) set_unit<1>(c, r.first_place + row, span_of(r, row).count);
    } else if (r.kind == MULTI_HOT) {
        mark_labels(r, span_of(r, blockIdx.x));
    } else {
        const Span s = elements_of(r, blockIdx.x);
#pragma unroll 1
        for (u32 at = threadIdx.x; at < s.width; at += THREADS) {
            if (c.from <= I8) write_element<u8>(r, s, at);
            else if (c.from <= BF16) write_element<u16>(r, s, at);
            else if (c.from <= F32) write_element<u32>(r, s, at);
            else write_element<u64>(r, s, at);
        }
    }
}

// A unit is four elements that are aligned in the target. Only those at a row's borders are written one by one.
template <typename Raw>
__device__ __forceinline__ void pad_rows(const Ragged& r, Span* spans) {
    const u32 first_row = blockIdx.x * r.launch.block_rows, left = r.launch.rows - first_row;
    const u32 rows = left < r.launch.block_rows ? left : r.launch.block_rows, lanes = 1u << r.lane_bits;
    if (threadIdx.x < rows) spans[threadIdx.x] = elements_of(r, first_row + threadIdx.x);
    __syncthreads();
#pragma unroll 1
    for (u32 row = threadIdx.x >> r.lane_bits; row < rows; row += THREADS >> r.lane_bits) {
        const Span s = spans[row];
        const u32 skew = (u32)s.place & 3, units = (skew + s.width + 3) / 4;
        // Long rows are shared along the grid's second axis.
#pragma unroll 1
        for (u32 unit = blockIdx.y * lanes + (threadIdx.x & (lanes - 1)); unit < units; unit += gridDim.y * lanes) {
            const u32 at = 4 * unit - skew;
            const bool whole = 4 * unit >= skew && at + 4 <= s.width;
            if (whole && at >= s.lead && at + 4 <= s.lead + s.count) {
                deliver_unit<Raw, 4>(r, s, at - s.lead, (s.place >> 2) + unit);
            } else if (whole && (at + 4 <= s.lead || at >= s.lead + s.count)) {
                set_unit<4>(r.launch.columns[0], (s.place >> 2) + unit, r.fill);
            } else {
#pragma unroll 1
                for (u32 i = 0; i < 4; i++) {
                    if (at + i < s.width) write_element<Raw>(r, s, at + i);
                }
            }
        }
    }
}

#define PADDED_KERNEL(name, Raw)                                                                   \
    extern "C" __global__ void __launch_bounds__(THREADS) name(const __grid_constant__ Ragged r) { \
        __shared__ Span spans[THREADS];                                                            \
        pad_rows<Raw>(r, spans);                                                                   \
    }

PADDED_KERNEL(padded_1, u8)
PADDED_KERNEL(padded_2, u16)
PADDED_KERNEL(padded_4, u32)
PADDED_KERNEL(padded_8, u64)
