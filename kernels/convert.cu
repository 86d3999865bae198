// Dense rows that are cast or normalised to floats, four elements at a time, with a kernel for each pair of types.
#include "shared/steps.cuh"
#include "shared/tile.cuh"

#define CONVERT(name, Raw, FROM, TO, AHEAD)                                                                 \
    extern "C" __global__ void __launch_bounds__(THREADS) name(const __grid_constant__ Launch launch) {     \
        __shared__ u64 starts[THREADS];                                                                     \
        gather_tile<Pack<Raw, 4>, AHEAD>(launch, starts, [&](const Pack<Raw, 4>& raw, u32 at, u32 within) { \
            convert_unit(launch.columns[0], FROM, TO, raw, at, within);                                     \
        });                                                                                                 \
    }

CONVERT(convert_u8_f32, u8, U8, F32, 8)
CONVERT(convert_u8_f16, u8, U8, F16, 8)
CONVERT(convert_u8_bf16, u8, U8, BF16, 8)
CONVERT(convert_i16_f32, u16, I16, F32, 4)
CONVERT(convert_i16_f16, u16, I16, F16, 4)
CONVERT(convert_i16_bf16, u16, I16, BF16, 4)
CONVERT(convert_f16_f32, u16, F16, F32, 4)
CONVERT(convert_f16_f16, u16, F16, F16, 4)
CONVERT(convert_f16_bf16, u16, F16, BF16, 4)
CONVERT(convert_bf16_f32, u16, BF16, F32, 4)
CONVERT(convert_bf16_f16, u16, BF16, F16, 4)
CONVERT(convert_bf16_bf16, u16, BF16, BF16, 4)
CONVERT(convert_f32_f32, u32, F32, F32, 4)
CONVERT(convert_f32_f16, u32, F32, F16, 4)
CONVERT(convert_f32_bf16, u32, F32, BF16, 4)
