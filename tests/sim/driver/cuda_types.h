// The few types and constants of the driver API that are needed, so that the build needs no cuda.h.
// With CHECK_AGAINST_CUDA_H the real header takes their place, and any difference fails to compile.
#pragma once
#include <cstddef>

#define RESULTS(X)                          \
    X(CUDA_SUCCESS, 0)                      \
    X(CUDA_ERROR_INVALID_VALUE, 1)          \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)          \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)        \
    X(CUDA_ERROR_DEINITIALIZED, 4)          \
    X(CUDA_ERROR_STUB_LIBRARY, 34)          \
    X(CUDA_ERROR_NO_DEVICE, 100)            \
    X(CUDA_ERROR_INVALID_DEVICE, 101)       \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)      \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)    \
    X(CUDA_ERROR_INVALID_PTX, 218)          \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
    X(CUDA_ERROR_INVALID_HANDLE, 400)       \
    X(CUDA_ERROR_NOT_FOUND, 500)            \
    X(CUDA_ERROR_NOT_READY, 600)            \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)      \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
    X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713) \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)        \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)        \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901) \
    X(CUDA_ERROR_UNKNOWN, 999)

#define DEVICE_ATTRIBUTES(X)                                  \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)           \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                  \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6)                  \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                  \
    X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                      \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)           \
    X(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)            \
    X(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                     \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
    X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)             \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)       \
    X(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 113) \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)

#define POINTER_ATTRIBUTES(X)                    \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)           \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)       \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)    \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)

#define CAPTURE_MODES(X) X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0) X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)
#define CAPTURE_STATUSES(X) \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0) X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1) X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)
#define MEMORY_TYPES(X) X(CU_MEMORYTYPE_HOST, 1) X(CU_MEMORYTYPE_DEVICE, 2)
#define STREAM_FLAGS(X) X(CU_STREAM_NON_BLOCKING, 1)

#ifdef CHECK_AGAINST_CUDA_H
#include <cuda.h>
#define SAME_VALUE(name, value) static_assert(name == value);
#define ENUM(type, LIST) LIST(SAME_VALUE) static_assert(sizeof(type) == sizeof(int))
#else
#define ENUMERATOR(name, value) name = value,
#define ENUM(type, LIST) enum type : int { LIST(ENUMERATOR) }
#endif

// The compiler objects to a macro that is repeated with another value.
#define CU_MEMHOSTREGISTER_DEVICEMAP 0x02
#define CU_MEMHOSTREGISTER_READ_ONLY 0x08

ENUM(CUresult, RESULTS);
ENUM(CUdevice_attribute, DEVICE_ATTRIBUTES);
ENUM(CUpointer_attribute, POINTER_ATTRIBUTES);
ENUM(CUstreamCaptureMode, CAPTURE_MODES);
ENUM(CUstreamCaptureStatus, CAPTURE_STATUSES);
ENUM(CUmemorytype, MEMORY_TYPES);
ENUM(CUstream_flags, STREAM_FLAGS);

// A typedef may be repeated only with the same type, so these are checked too.
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct CUstream_st* CUstream;
typedef struct CUevent_st* CUevent;
typedef struct CUgraph_st* CUgraph;
typedef void (*CUhostFn)(void*);
typedef struct CUmod_st* CUmodule;
typedef struct CUfunc_st* CUfunction;
