// Images that are cropped, flipped, resized and cut out, as in src/transform/steps/moves.rs and image.rs.
//
// `image` does all of that plainly, a row to a block. `image_u8` takes stored bytes through tables in shared memory to
// wide stores, and is checked against it.
#include "shared/stepped.cuh"

constexpr u32 MAX_MOVES = 8;
constexpr u32 IMAGE_BLOCK_ROWS = THREADS / WARP;
constexpr u32 MOST_TRACED = 2048;

enum MoveKind : u32 { CROP, PADDED_CROP, FLIP, ALTERNATING_FLIP, CUTOUT };
enum Axis : u32 { HEIGHT, WIDTH, CHANNELS };
enum Filter : u32 { UNSCALED, NEAREST, BILINEAR };

struct Move {
    u64 salt;
    MoveKind kind;
    int sides[2];
    int least[2];
    u32 choices[2];
    int size[2];
    float chance;
    float fill;
    u32 stage;
};

struct Resize {
    u64 salt;
    u32 sides[2];
    u32 size[2];
    u32 fallback[2];
    float area[2];
    float log_ratio[2];
};

// Mirrors src/device/cuda/stepped.rs.
struct Image {
    Stepped stepped;
    const u64* numbers;  // each cache row's number in the files, unless that is the cache row itself
    u64 run_key;
    u64 epoch_key;
    u64 first_draw;
    Resize resize;
    Move moves[MAX_MOVES];
    u64 fill_bits[MAX_MOVES];  // each fill as it is delivered, where nothing is computed
    u32 move_count;
    u32 pads;  // a bit for each move that pads
    u32 is_odd_epoch;
    u32 has_draws;
    Filter filter;
    Axis axes[3];
    u32 lengths[3];
    u32 strides[3];
};

static_assert(sizeof(Image) == 2480, "see stepped.rs");

// One row: where it starts in its column, and what it has drawn.
struct Drawn {
    u64 start;
    u32 corner[2];
    u32 window[2];
    int moves[MAX_MOVES][2];
};

// ---- The dice of src/order/chance.rs

__device__ __forceinline__ u64 mixed(u64 x) {
    x += 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

struct Dice {
    u64 state;

    __device__ __forceinline__ u32 below(u32 count) {
        state = mixed(state);
        return (u32)__umul64hi(state, count);
    }

    __device__ __forceinline__ float fraction() { return (float)below(1 << 24) * (1.0f / 16777216.0f); }
};

__device__ __forceinline__ Dice dice_of(const Image& m, u64 salt, u64 number, u32 row) {
    const u64 key = mixed(mixed(m.epoch_key ^ salt) ^ number);
    return {m.has_draws ? mixed(key ^ (m.first_draw + row)) : key};
}

// ---- Draws

__device__ __forceinline__ float exponential(float x) {
    const float y = x * (1.0f / 32);
    const float rest = 1.0f / 6 + y * (1.0f / 24 + y * (1.0f / 120 + y * (1.0f / 720)));
    float power = 1.0f + y * (1.0f + y * (0.5f + y * rest));
#pragma unroll
    for (u32 i = 0; i < 5; i++) power *= power;
    return power;
}

__device__ __forceinline__ u32 rounded_root(float x) {
    const u32 square = (u32)(4.0f * (x < 536870912.0f ? x : 536870912.0f));
    u32 root = 0;
#pragma unroll 1
    for (u32 bit = 1 << 15; bit > 0; bit /= 2) {
        if ((root | bit) * (root | bit) <= square) root |= bit;
    }
    return (root + 1) / 2;
}

__device__ __forceinline__ void draw_window(const Resize& r, Dice dice, Drawn& drawn) {
#pragma unroll 1
    for (u32 tries = 0; tries < 10; tries++) {
        const float pixels = (float)(r.sides[0] * r.sides[1]) * (r.area[0] + r.area[1] * dice.fraction());
        const float ratio = exponential(r.log_ratio[0] + r.log_ratio[1] * dice.fraction());
        const u32 height = rounded_root(pixels / ratio), width = rounded_root(pixels * ratio);
        if (height - 1 < r.sides[0] && width - 1 < r.sides[1]) {
            drawn.window[0] = height;
            drawn.window[1] = width;
            drawn.corner[0] = dice.below(r.sides[0] - height + 1);
            drawn.corner[1] = dice.below(r.sides[1] - width + 1);
            return;
        }
    }
#pragma unroll
    for (u32 axis = 0; axis < 2; axis++) {
        drawn.window[axis] = r.fallback[axis];
        drawn.corner[axis] = (r.sides[axis] - r.fallback[axis]) / 2;
    }
}

// A warp draws for `row` of the launch: a lane for each move, and one more for the rest.
__device__ __forceinline__ void draw_row(const Image& m, u32 row, u32 lane, Drawn& drawn) {
    if (lane > m.move_count) return;
    const u64 cache_row = cache_row_of(m.stepped.launch, row), number = m.numbers ? m.numbers[cache_row] : cache_row;
    if (lane == m.move_count) {
        drawn.start = start_of(m.stepped.launch.columns[0], cache_row);
        if (m.filter != UNSCALED) draw_window(m.resize, dice_of(m, m.resize.salt, number, row), drawn);
        return;
    }
    const Move& move = m.moves[lane];
    Dice dice = dice_of(m, move.salt, number, row);
    if (move.kind == FLIP || move.kind == ALTERNATING_FLIP) {
        Dice lasting = {mixed(mixed(m.run_key ^ move.salt) ^ number)};
        const bool turned = move.kind == FLIP ? dice.fraction() < move.chance : lasting.below(2) != m.is_odd_epoch;
        drawn.moves[lane][0] = turned ? move.size[0] : 0;
        drawn.moves[lane][1] = turned ? move.size[1] : 0;
    } else {
        drawn.moves[lane][0] = move.least[0] + (int)dice.below(move.choices[0]);
        drawn.moves[lane][1] = move.least[1] + (int)dice.below(move.choices[1]);
    }
}

// ---- From a delivered pixel back to a stored one

__device__ __forceinline__ int magnitude(int x) { return x < 0 ? -x : x; }

// Where `place` lay along `axis` before the moves. `marks` gets a bit for each move that marks it.
__device__ __forceinline__ u32 undo(const Image& m, const Drawn& drawn, Axis axis, u32 place, u32& marks) {
    marks = axis == CHANNELS ? ~m.pads & 0xFF : 0;
    int at = (int)place;
#pragma unroll 1
    for (u32 nth = axis == CHANNELS ? 0 : m.move_count; nth-- > 0;) {
        const Move& move = m.moves[nth];
        const int last = move.sides[axis] - 1, by = drawn.moves[nth][axis], moved = at + by;
        if (move.kind == CROP) {
            at = last - magnitude(last - magnitude(moved));
        } else if (move.kind == PADDED_CROP) {
            at = moved < 0 ? 0 : moved > last ? last : moved;
            marks |= (u32)(at != moved) << nth;
        } else if (move.kind == CUTOUT) {
            marks |= (u32)(at >= by && at < by + move.size[axis]) << nth;
        } else if (by) {
            at = last - at;
        }
    }
    return (u32)at;
}

// What a place before the moves adds to that of the nearest stored element.
__device__ __forceinline__ u32 offset_of(const Image& m, const Drawn& drawn, Axis axis, u32 at) {
    if (m.filter != UNSCALED && axis != CHANNELS) {
        at = drawn.corner[axis] + drawn.window[axis] * (2 * at + 1) / (2 * m.resize.size[axis]);
    }
    return at * m.strides[axis];
}

// A bit for each move that blanks a pixel whose axes have these marks. The last such move decides.
__device__ __forceinline__ u32 blanks_of(const Image& m, u32 a, u32 b, u32 c) {
    return ((a | b | c) & m.pads) | (a & b & c);
}

// The pixels of a window that make one resized pixel.
struct Taps {
    u32 to, centre, reach, first, end;

    __device__ __forceinline__ Taps(u32 from, u32 size, u32 at)
        : to(size), centre(from * (2 * at + 1)), reach(2 * (from > size ? from : size)) {
        first = centre + to > reach ? (centre + to - reach) / (2 * to) : 0;
        end = (centre + reach + to - 1) / (2 * to);
        if (end > from) end = from;
    }

    __device__ __forceinline__ float weight(u32 pixel) const {
        return (float)(reach - (u32)magnitude((int)(to * (2 * pixel + 1)) - (int)centre));
    }
};

template <typename Raw>
__device__ __forceinline__ float filtered(const Image& m, const Drawn& drawn, const Raw* channel, u32 y, u32 x) {
    const Taps down(drawn.window[0], m.resize.size[0], y), across(drawn.window[1], m.resize.size[1], x);
    const Raw* corner = channel + drawn.corner[0] * m.strides[HEIGHT] + drawn.corner[1] * m.strides[WIDTH];
    float sum = 0.0f, weights_down = 0.0f, weights_across = 0.0f;
#pragma unroll 1
    for (u32 column = across.first; column < across.end; column++) {
        float column_sum = weights_down = 0.0f;
#pragma unroll 1
        for (u32 line = down.first; line < down.end; line++) {
            const Raw raw = corner[line * m.strides[HEIGHT] + column * m.strides[WIDTH]];
            column_sum += down.weight(line) * as_float(raw, m.stepped.launch.columns[0].from, false);
            weights_down += down.weight(line);
        }
        sum += across.weight(column) * column_sum;
        weights_across += across.weight(column);
    }
    return sum / (weights_down * weights_across);
}

template <typename Raw>
__device__ __forceinline__ void write_image(const Image& m, const Drawn& drawn) {
    const Stepped& s = m.stepped;
    const Column& c = s.launch.columns[0];
    const Raw* row = (const Raw*)(c.source + drawn.start) + s.first;
    const u64 start = (u64)blockIdx.x * s.elements;
#pragma unroll 1
    for (u32 place = blockIdx.y * THREADS + threadIdx.x; place < s.elements; place += gridDim.y * THREADS) {
        const u32 line = place / m.lengths[2], outer = line / m.lengths[1];
        const auto along = [&](Axis axis) {
            if (m.axes[0] == axis) return outer;
            return m.axes[1] == axis ? line - outer * m.lengths[1] : place - line * m.lengths[2];
        };
        u32 marks_y, marks_x;
        const u32 y = undo(m, drawn, HEIGHT, along(HEIGHT), marks_y), x = undo(m, drawn, WIDTH, along(WIDTH), marks_x);
        const Raw* channel = row + along(CHANNELS) * m.strides[CHANNELS];
        if (const u32 blanks = blanks_of(m, marks_y, marks_x, ~m.pads)) {
            const u32 nth = 31 - __clz(blanks);
            const float fill = through_ops(s, m.moves[nth].stage, m.moves[nth].fill, place);
            store_one(c, start + place, s.computes ? bits_of(c.to, fill) : m.fill_bits[nth]);
        } else if (m.filter == BILINEAR) {
            store_one(c, start + place, bits_of(c.to, through_ops(s, 0, filtered(m, drawn, channel, y, x), place)));
        } else {
            const Raw raw = channel[offset_of(m, drawn, HEIGHT, y) + offset_of(m, drawn, WIDTH, x)];
            deliver_element(s, raw, 0.0f, start, place);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) image(const __grid_constant__ Image m) {
    __shared__ Drawn drawn;
    draw_row(m, blockIdx.x, threadIdx.x, drawn);
    __syncthreads();
    const Type from = m.stepped.launch.columns[0].from;
    if (from <= I8) write_image<u8>(m, drawn);
    else if (from <= BF16) write_image<u16>(m, drawn);
    else if (from <= F32) write_image<u32>(m, drawn);
    else write_image<u64>(m, drawn);
}

// A thread writes the same four elements of each of its block's rows, so it finds their places and their means once.
// Each entry of `traced` is what a place along an axis adds to the stored place, under its marks in the top byte.
template <Type TO>
__device__ __forceinline__ void write_bytes(const Image& m, const Drawn* drawn, const u32* traced, u32 rows) {
    const Stepped& s = m.stepped;
    const Column& c = s.launch.columns[0];
    const u32 units = s.elements / 4, each = m.lengths[0] + m.lengths[1] + m.lengths[2];
#pragma unroll 1
    for (u32 unit = blockIdx.y * THREADS + threadIdx.x; unit < units; unit += gridDim.y * THREADS) {
        u32 entries[4][3];
        float means[4], scales[4];
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            const u32 place = 4 * unit + i, line = place / m.lengths[2], outer = line / m.lengths[1];
            entries[i][0] = outer;
            entries[i][1] = m.lengths[0] + line - outer * m.lengths[1];
            entries[i][2] = m.lengths[0] + m.lengths[1] + place - line * m.lengths[2];
            means[i] = s.means ? s.means[place] : s.op_count ? s.ops[0].first : 0.0f;
            scales[i] = s.means ? s.scales[place] : s.op_count ? s.ops[0].second : 1.0f;
        }
#pragma unroll 2
        for (u32 row = 0; row < rows; row++) {
            const u8* stored = c.source + drawn[row].start + s.first;
            const u32* own = traced + row * each;
            u32 raw[4], blanks[4];
#pragma unroll
            for (u32 i = 0; i < 4; i++) {
                const u32 outer = own[entries[i][0]], middle = own[entries[i][1]], inner = own[entries[i][2]];
                raw[i] = stored[(outer + middle + inner) & 0xFFFFFF];
                blanks[i] = blanks_of(m, outer >> 24, middle >> 24, inner >> 24);
            }
            const auto bits = [&](u32 i) {
                float x = (float)raw[i];
                if (blanks[i]) {
                    const Move& move = m.moves[31 - __clz(blanks[i])];
                    x = move.fill;
                    if (move.stage) return (u32)bits_of(TO, x);
                }
                return TO == U8 ? (u32)x : (u32)bits_of(TO, (x - means[i]) * scales[i]);
            };
            const u64 index = (u64)(blockIdx.x * s.launch.block_rows + row) * units + unit;
            if (TO == U8) store<u8, 4>(c, index, bits);
            else if (TO == F32) store<u32, 4>(c, index, bits);
            else store<u16, 4>(c, index, bits);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) image_u8(const __grid_constant__ Image m) {
    __shared__ Drawn drawn[IMAGE_BLOCK_ROWS];
    __shared__ u32 traced[MOST_TRACED];
    const Launch& launch = m.stepped.launch;
    const u32 first_row = blockIdx.x * launch.block_rows, left = launch.rows - first_row;
    const u32 rows = left < launch.block_rows ? left : launch.block_rows, warp = threadIdx.x / WARP;
    if (warp < rows) draw_row(m, first_row + warp, threadIdx.x % WARP, drawn[warp]);
    __syncthreads();
    const u32 second = m.lengths[0], third = second + m.lengths[1], each = third + m.lengths[2];
#pragma unroll 1
    for (u32 entry = threadIdx.x; entry < rows * each; entry += THREADS) {
        const u32 row = entry / each, within = entry - row * each;
        const Axis axis = m.axes[(within >= second) + (within >= third)];
        const u32 place = within - (within >= third ? third : within >= second ? second : 0);
        u32 marks;
        const u32 at = undo(m, drawn[row], axis, place, marks);
        traced[entry] = offset_of(m, drawn[row], axis, at) | marks << 24;
    }
    __syncthreads();
    const Type to = launch.columns[0].to;
    if (to == F32) write_bytes<F32>(m, drawn, traced, rows);
    else if (to == BF16) write_bytes<BF16>(m, drawn, traced, rows);
    else if (to == F16) write_bytes<F16>(m, drawn, traced, rows);
    else write_bytes<U8>(m, drawn, traced, rows);
}
