// Tables whose columns are all scalars: a thread takes a row.
#include "shared/order.cuh"
#include "shared/scalars.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) scalars(const __grid_constant__ Launch launch) {
    const u32 row = blockIdx.x * THREADS + threadIdx.x;
    if (row < launch.rows) write_scalars(launch, 0, row, cache_row_of(launch, row));
}
