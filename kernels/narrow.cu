// Rows that are delivered as they are stored, with a kernel for each width of access that their length allows.
#include "shared/tile.cuh"

#define NARROW(name, Unit, AHEAD)                                                                            \
    extern "C" __global__ void __launch_bounds__(THREADS) name(const __grid_constant__ Launch launch) {      \
        __shared__ u64 starts[THREADS];                                                                      \
        Unit* target = (Unit*)launch.columns[0].target;                                                      \
        gather_tile<Unit, AHEAD>(launch, starts, [&](const Unit& unit, u32 at, u32) { target[at] = unit; }); \
    }

NARROW(narrow_1, u8, 8)
NARROW(narrow_2, u16, 8)
NARROW(narrow_4, u32, 8)
NARROW(narrow_8, u64, 8)
NARROW(narrow_16, Bytes16, 4)
