// What a gather is told. The structs mirror src/device/cuda/launch.rs.
//
// No kernel includes a file from outside this folder, so that NVRTC and a host compiler both take them as they are.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 THREADS = 256;
constexpr u32 WARP = 32;
constexpr u32 MAX_COLUMNS = 16;
constexpr u32 MAX_ROUNDS = 24;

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
    u32 reciprocal;  // ceil(2^31 / units), or 0 where rows are too long for that to divide exactly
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
    const u64* listed;  // replaces both when the host has listed the cache rows
    u64 first_position;
    u32 rows;
    u32 block_rows;  // for the general kernel
    u32 column_count;
    u32 tile_units;               // for the families that work in tiles
    Column columns[MAX_COLUMNS];  // a family has its own column first, and scalars after it
};

static_assert(sizeof(Permutation) == 120 && sizeof(Column) == 96 && sizeof(Launch) == 1704, "see launch.rs");

// N values moved as one access, or as several of 16 bytes.
template <typename T, u32 N>
struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
    T at[N];
};

typedef Pack<u32, 4> Bytes16;

// Of a sparse row: an element's index in the row, and its value.
template <typename Raw>
struct alignas(sizeof(Raw) == 8 ? 16 : 8) Entry {
    u32 element;
    alignas(sizeof(Raw) == 8 ? 8 : 4) Raw value;
};
