// Devices, their primary contexts, and each thread's stack of current contexts.
#include "driver.h"

namespace sim {
namespace {

struct Primary {
    uint64_t retained, life;
};
Primary primaries[MAX_DEVICES];

// Plain data, so that it still works while a thread's other thread-locals are being destroyed.
constexpr int MAX_CONTEXT_DEPTH = 64;
thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
thread_local int context_depth = 0;

void check_device(CUdevice device) { require(device >= 0 && device < settings().devices, CUDA_ERROR_INVALID_DEVICE); }

int device_of(CUcontext context) {
    for (int device = 0; device < settings().devices; device++)
        if (context == Context{device, 0}.handle()) return device;
    throw CUDA_ERROR_INVALID_CONTEXT;
}

// Outside the range of real hosts' first domains, so that nothing finds another device under this address.
constexpr int PCI_DOMAIN = 0xfffe;

int device_attribute(CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return MAX_BLOCK_THREADS;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return UINT16_MAX;
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 2;
        case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return device;
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 7;
        case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
            require(settings().read_only != "unknown");
            return settings().read_only != "no";
        case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
        case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return 1;
        default: return 0;
    }
}

}  // namespace

bool Context::alive() const { return primaries[device].life == life; }

CUcontext Context::handle() const { return reinterpret_cast<CUcontext>(&primaries[device]); }

Context current_context() {
    require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    int device = device_of(context_stack[context_depth - 1]);
    require(primaries[device].retained > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return {device, primaries[device].life};
}

}  // namespace sim

using namespace sim;

EXPORT CUresult cuInit(unsigned flags) {
    return call(__func__, NEEDS_NOTHING, [&] {
        require(flags == 0);
        require(settings().devices > 0, CUDA_ERROR_NO_DEVICE);
        initialised = true;
    });
}

EXPORT CUresult cuDriverGetVersion(int* version) {
    return call(__func__, NEEDS_NOTHING, [&] { *version = 12000; });
}

EXPORT CUresult cuDeviceGetCount(int* count) {
    return call(__func__, NEEDS_INIT, [&] { *count = settings().devices; });
}

EXPORT CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return call(__func__, NEEDS_INIT, [&] {
        check_device(ordinal);
        *device = ordinal;
    });
}

EXPORT CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
    return call(__func__, NEEDS_INIT, [&] {
        check_device(device);
        snprintf(name, capacity, "simulated GPU %d", device);
    });
}

EXPORT CUresult cuDeviceGetPCIBusId(char* address, int capacity, CUdevice device) {
    return call(__func__, NEEDS_INIT, [&] {
        check_device(device);
        snprintf(address, capacity, "%04X:%02X:00.0", PCI_DOMAIN, device);
    });
}

EXPORT CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    return call(__func__, NEEDS_INIT, [&] {
        check_device(device);
        *value = device_attribute(attribute, device);
    });
}

EXPORT CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
    return call(__func__, NEEDS_INIT, [&] {
        check_device(device);
        *bytes = settings().memory_bytes;
    });
}

EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    return call(__func__, NEEDS_INIT, [&] {
        check_device(device);
        primaries[device].retained++;
        *context = Context{device, 0}.handle();
    });
}

// What the last release takes with it can no longer be used, but stays in the counters, where it shows as a leak.
EXPORT CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    return call(__func__, NEEDS_INIT | ALWAYS_ACTS, [&] {
        check_device(device);
        require(primaries[device].retained > 0, CUDA_ERROR_INVALID_CONTEXT);
        if (--primaries[device].retained > 0) return;
        synchronize(device_clock(device));
        primaries[device].life++;
    });
}

// All contexts here are primary, and those are released rather than destroyed.
EXPORT CUresult cuCtxDestroy_v2(CUcontext) {
    return call(__func__, NEEDS_INIT, [] { throw CUDA_ERROR_INVALID_CONTEXT; });
}

EXPORT CUresult cuCtxPushCurrent_v2(CUcontext context) {
    return call(__func__, NEEDS_INIT, [&] {
        device_of(context);
        if (context_depth == MAX_CONTEXT_DEPTH) finding("leak", "%d pushes of a context had no pop", context_depth);
        context_stack[context_depth++] = context;
    });
}

EXPORT CUresult cuCtxPopCurrent_v2(CUcontext* context) {
    return call(__func__, NEEDS_INIT | ALWAYS_ACTS, [&] {
        require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
        context_depth--;
        if (context) *context = context_stack[context_depth];
    });
}

EXPORT CUresult cuCtxGetCurrent(CUcontext* context) {
    return call(__func__, NEEDS_INIT, [&] { *context = context_depth ? context_stack[context_depth - 1] : nullptr; });
}

EXPORT CUresult cuCtxSetCurrent(CUcontext context) {
    return call(__func__, NEEDS_INIT, [&] {
        if (context) device_of(context);
        if (context_depth > 0) context_depth--;
        if (context) context_stack[context_depth++] = context;
    });
}

EXPORT CUresult cuCtxGetDevice(CUdevice* device) {
    return call(__func__, NEEDS_CONTEXT, [&] { *device = current_context().device; });
}

EXPORT CUresult cuCtxSynchronize() {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] {
        counters.context_syncs++;
        if (settings().drop_wait != "context-sync") synchronize(device_clock(current_context().device));
    });
}
