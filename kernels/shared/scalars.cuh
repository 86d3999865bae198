// Columns with one small value for each row, such as labels. They ride with any family, and so cost no launch.
#pragma once
#include "arithmetic.cuh"

// Writes `row` of the columns from `first` on. A plain copy comes as a cast between unsigned integers of its width.
__device__ __forceinline__ void write_scalars(const Launch& launch, u32 first, u32 row, u64 cache_row) {
#pragma unroll 1
    for (u32 index = first; index < launch.column_count; index++) {
        const Column& c = launch.columns[index];
        const u8* stored = c.source + cache_row * c.source_row_bytes;
        const u64 value = c.action == ROW_NUMBER ? (i64)cache_row
                          : c.from <= I8         ? widen(*stored, c.from, c.to)
                          : c.from <= I16        ? widen(*(const u16*)stored, c.from, c.to)
                          : c.from <= I32        ? widen(*(const u32*)stored, c.from, c.to)
                                                 : widen(*(const u64*)stored, c.from, c.to);
        if (c.to <= I8) c.target[row] = value;
        else if (c.to <= I16) ((u16*)c.target)[row] = value;
        else if (c.to <= I32) ((u32*)c.target)[row] = value;
        else ((u64*)c.target)[row] = value;
    }
}
