// The one kernel: permute, gather, normalise and cast every column of a slab.
//
// A thread block takes a run of output rows. It first turns their positions into cache rows, then walks each column's
// output as one flat run of units, so that stores are coalesced for rows of 4 bytes as for rows of 16 KiB.
//
// The structs mirror src/device/cuda/launch.rs, the permutation src/order/bijection.rs, the draw src/order/draw.rs
// and the arithmetic src/transform/cast.rs. There are no includes, so that NVRTC and a host compiler both take this
// file as it is.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 THREADS = 256;
constexpr u32 MAX_BLOCK_ROWS = 1024;
constexpr u32 MAX_COLUMNS = 16;
constexpr u32 MAX_ROUNDS = 24;
// Loads that a thread issues before it uses the first.
constexpr u32 DEPTH = 4;

enum Type : u32 { BOOL, U8, I8, U16, I16, F16, BF16, U32, I32, F32, U64, I64, F64 };
enum Action : u32 { COPY, CAST, NORMALIZE_ALL, NORMALIZE_EACH, ONE_HOT, ROW_NUMBER };
enum Layout : u32 { DENSE, SPARSE, WINDOWS };

struct Permutation {
    u64 rows;
    u32 low_bits;
    u32 high_bits;
    u32 rounds;  // even; 0 is the identity
    u32 keys[MAX_ROUNDS + 1];
};

struct Column {
    const u8* source;
    const u64* table;  // for each cache row: where its SPARSE entries end, or its place among the frames of WINDOWS
    u8* target;
    const float* means;  // one per element of a row, for NORMALIZE_EACH
    const float* scales;
    float mean;  // for NORMALIZE_ALL
    float scale;
    u32 source_row_bytes;
    u32 units;       // per row
    u32 reciprocal;  // ceil(2^31 / units), or 0 where a block has one row
    u32 width;       // of a unit: bytes for COPY, otherwise elements
    Action action;
    Type from;
    Type to;
    u32 row_elements;
    Layout layout;
    u32 frame_units;  // what a delivered row takes from each of its frames
    u32 before;       // frames that come before a row's own
    u32 classes;      // for ONE_HOT
};

struct Launch {
    Permutation permutation;
    const u64* draw_table;  // replaces the permutation when rows are drawn by weight
    u64 draw_key;
    u64 first_position;
    u32 rows;
    u32 block_rows;
    u32 column_count;
    u32 unused;
    Column columns[MAX_COLUMNS];
};

static_assert(sizeof(Permutation) == 120 && sizeof(Column) == 96 && sizeof(Launch) == 1696, "see launch.rs");

// N values moved as one access, or as several of 16 bytes.
template <typename T, u32 N>
struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
    T at[N];
};

// ---- Position to cache row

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

// ---- Arithmetic, in integers where the host and the device would otherwise differ

__device__ __forceinline__ float from_f16(u32 bits) {
    const u32 shifted = (bits & 0x7FFFu) << 13;
    const u32 scaled = __float_as_uint(__uint_as_float(shifted) * __uint_as_float(0x77800000u));  // times 2^112
    return __uint_as_float((bits & 0x8000u) << 16 | (shifted >= 0x0F800000u ? shifted | 0x7F800000u : scaled));
}

__device__ __forceinline__ u16 to_f16(float value) {
    const u32 bits = __float_as_uint(value), size = bits & 0x7FFFFFFFu;
    // Adding 0.5 rounds a small value to a multiple of 2^-24, the step of the subnormals.
    const u32 subnormal = __float_as_uint(__uint_as_float(size) + 0.5f) - 0x3F000000u;
    const u32 normal = (size - 0x38000000u + 0xFFFu + (size >> 13 & 1)) >> 13;
    const u32 rounded = size < 0x38800000u ? subnormal : normal < 0x7C00u ? normal : 0x7C00u;
    return (u16)(value != value ? 0x7E00u : (bits >> 16 & 0x8000u) | rounded);
}

__device__ __forceinline__ u16 to_bf16(float value) {
    const u32 bits = __float_as_uint(value);
    return (u16)(value != value ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

template <typename Float>
__device__ __forceinline__ i64 truncate(Float value) {
    const Float limit = (Float)9223372036854775808.0;
    if (value != value) return 0;
    return value >= limit ? 0x7FFFFFFFFFFFFFFFll : value <= -limit ? -0x7FFFFFFFFFFFFFFFll - 1 : (i64)value;
}

// Rounding to odd keeps a mark of the lost bits, so that rounding again to 16 bits is as exact as rounding once.
__device__ __forceinline__ float round_to_odd(double value) {
    const float nearest = (float)value;
    const double back = nearest;
    if (back == value || value != value) return nearest;
    const bool overshot = value < 0 ? back < value : back > value;
    return __uint_as_float((__float_as_uint(nearest) - overshot) | 1);
}

__device__ __forceinline__ double sticky(u64 size) {
    return (double)(size >> 53 ? (size | ((size & 0x7FF) + 0x7FF)) & ~0x7FFull : size);
}

// Each stored width has its own way to a float (`odd`: rounded to odd) and to an integer.
__device__ __forceinline__ float as_float(u8 raw, Type type, bool) {
    return (float)(type == I8 ? (int)(signed char)raw : type == BOOL ? (int)(raw != 0) : (int)raw);
}

__device__ __forceinline__ float as_float(u16 raw, Type type, bool) {
    if (type == F16) return from_f16(raw);
    if (type == BF16) return __uint_as_float((u32)raw << 16);
    return (float)(type == I16 ? (int)(short)raw : (int)raw);
}

__device__ __forceinline__ float as_float(u32 raw, Type type, bool odd) {
    if (type == F32) return __uint_as_float(raw);
    if (odd) return round_to_odd(type == I32 ? (double)(int)raw : (double)raw);
    return type == I32 ? (float)(int)raw : (float)raw;
}

__device__ __forceinline__ float as_float(u64 raw, Type type, bool odd) {
    const bool negative = type == I64 && (i64)raw < 0;
    const double size = type == F64 ? __longlong_as_double((i64)raw) : sticky(negative ? 0 - raw : raw);
    const double value = negative ? -size : size;
    return odd ? round_to_odd(value) : (float)value;
}

// A narrower integer takes the low bits of these.
__device__ __forceinline__ i64 as_integer(u8 raw, Type type, Type) {
    return type == I8 ? (i64)(signed char)raw : type == BOOL ? (i64)(raw != 0) : (i64)raw;
}

__device__ __forceinline__ i64 as_integer(u16 raw, Type type, Type) {
    return type == I16 ? (i64)(short)raw : type == U16 ? (i64)raw : truncate(as_float(raw, type, false));
}

__device__ __forceinline__ i64 as_integer(u32 raw, Type type, Type) {
    return type == I32 ? (i64)(int)raw : type == U32 ? (i64)raw : truncate(__uint_as_float(raw));
}

__device__ __forceinline__ i64 as_integer(u64 raw, Type type, Type to) {
    if (type == F64) return truncate(__longlong_as_double((i64)raw));
    return type == U64 && to == I64 && (i64)raw < 0 ? 0x7FFFFFFFFFFFFFFFll : (i64)raw;
}

// ---- Copy and transform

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
        for (u32 k = 0; k < AHEAD; k++) loaded[k] = ((const Unit*)(c.source + rows[k] * c.source_row_bytes))[offsets[k]];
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

template <typename T, u32 N, typename Value>
__device__ __forceinline__ void store(const Column& c, u64 index, Value value) {
    Pack<T, N> pack;
#pragma unroll
    for (u32 i = 0; i < N; i++) pack.at[i] = value(i);
    ((Pack<T, N>*)c.target)[index] = pack;
}

__device__ __forceinline__ bool is_float(Type type) {
    return type == F16 || type == BF16 || type == F32 || type == F64;
}

template <typename Raw, u32 N>
__device__ __forceinline__ void convert_unit(const Column& c, const Pack<Raw, N>& raw, u64 index, u32 within) {
    if (c.action == CAST && !is_float(c.to)) {
        i64 whole[N];
#pragma unroll
        for (u32 i = 0; i < N; i++) whole[i] = as_integer(raw.at[i], c.from, c.to);
        const auto value = [&](u32 i) { return whole[i]; };
        if (c.to <= I8) return store<u8, N>(c, index, value);
        if (c.to <= I16) return store<u16, N>(c, index, value);
        if (c.to <= I32) return store<u32, N>(c, index, value);
        return store<i64, N>(c, index, value);
    }
    float x[N];
#pragma unroll
    for (u32 i = 0; i < N; i++) x[i] = as_float(raw.at[i], c.from, c.action == CAST && c.to != F32);
    if (c.action == NORMALIZE_ALL) {
#pragma unroll
        for (u32 i = 0; i < N; i++) x[i] = (x[i] - c.mean) * c.scale;
    } else if (c.action == NORMALIZE_EACH) {
        const Pack<float, N> mean = ((const Pack<float, N>*)c.means)[within];
        const Pack<float, N> scale = ((const Pack<float, N>*)c.scales)[within];
#pragma unroll
        for (u32 i = 0; i < N; i++) x[i] = (x[i] - mean.at[i]) * scale.at[i];
    }
    if (c.to == F32) {
        store<u32, N>(c, index, [&](u32 i) { return x[i] != x[i] ? 0x7FC00000u : __float_as_uint(x[i]); });
    } else if (c.to == BF16) {
        store<u16, N>(c, index, [&](u32 i) { return to_bf16(x[i]); });
    } else if (c.to == F16) {
        store<u16, N>(c, index, [&](u32 i) { return to_f16(x[i]); });
    } else {
        store<i64, N>(c, index, [&](u32 i) { return truncate(x[i]); });
    }
}

template <typename Raw, u32 N>
__device__ __forceinline__ void convert_by(const Column& c, const Run& run) {
    constexpr u32 AHEAD = sizeof(Raw) == 8 ? 1 : DEPTH;
    for_each_unit<Pack<Raw, N>, AHEAD>(
        c, run, [&](const Pack<Raw, N>& raw, u64 index, u32 within) { convert_unit(c, raw, index, within); });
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

// An element's index in its row, and its value.
template <typename Raw>
struct alignas(sizeof(Raw) == 8 ? 16 : 8) Entry {
    u32 element;
    alignas(sizeof(Raw) == 8 ? 8 : 4) Raw value;
};

// Writes what an absent element becomes, to `count` units of each row from unit `first` on.
__device__ __forceinline__ void clear(const Column& c, const Run& run, u32 first, u32 count) {
#pragma unroll 1
    for (u32 at = threadIdx.x; at < run.rows * count; at += THREADS) {
        const u32 row = __umulhi(2 * at, c.reciprocal), within = first + at - row * count;
        const u64 index = (u64)(run.first_row + row) * c.units + within;
        // Zero is all zero bits in every type, so one stored width serves for all.
        if (c.action != COPY && c.width == 4) convert_unit(c, Pack<u8, 4>{}, index, within);
        else if (c.action != COPY) convert_unit(c, Pack<u8, 1>{}, index, within);
        else if (c.width == 16) ((Pack<u32, 4>*)c.target)[index] = {};
        else if (c.width == 8) ((u64*)c.target)[index] = 0;
        else if (c.width == 4) ((u32*)c.target)[index] = 0;
        else if (c.width == 2) ((u16*)c.target)[index] = 0;
        else c.target[index] = 0;
    }
}

// Writes the entries that lie in `count` units of each row from unit `first` on.
template <typename Raw>
__device__ __forceinline__ void scatter(const Column& c, const Run& run, u32 first, u32 count) {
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
            else convert_unit(c, Pack<Raw, 1>{{entry.value}}, index, entry.element);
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
    if (c.from <= I8) scatter<u8>(c, run, first, count);
    else if (c.from <= BF16) scatter<u16>(c, run, first, count);
    else if (c.from <= F32) scatter<u32>(c, run, first, count);
    else scatter<u64>(c, run, first, count);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) gather(const __grid_constant__ Launch launch) {
    __shared__ u64 cache_rows[MAX_BLOCK_ROWS];
    const u32 first_row = blockIdx.x * launch.block_rows, left = launch.rows - first_row;
    const Run run = {cache_rows, first_row, left < launch.block_rows ? left : launch.block_rows};
#pragma unroll 1
    for (u32 row = threadIdx.x; row < run.rows; row += THREADS) {
        const u64 position = launch.first_position + first_row + row;
        cache_rows[row] = launch.draw_table ? draw(launch, position) : permute(launch.permutation, position);
    }
    __syncthreads();

#pragma unroll 1
    for (u32 index = 0; index < launch.column_count; index++) {
        const Column& c = launch.columns[index];
        if (c.layout == SPARSE) {
            expand(c, run);
        } else if (c.action == COPY) {
            if (c.width == 16) copy<Pack<u32, 4>>(c, run);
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
