// Copies and memsets.
#include "driver.h"

namespace sim {
namespace {

// Bytes inside an allocation. It outlives the operations that hold it, because a free first runs them all.
struct Span {
    Allocation* allocation;
    uintptr_t address;
    size_t bytes;

    void* touch(const Operation& operation, bool write) const {
        size_t offset = address - allocation->base;
        if (!write) refresh(*allocation, offset, bytes);
        record_access(operation, *allocation, write, {{offset, offset + bytes}});
        return reinterpret_cast<void*>(address);
    }
};

Span span(const char* what, uintptr_t address, size_t bytes) {
    return {&allocation_for(what, address, bytes), address, bytes};
}

bool is_pageable(const void* pointer) { return !allocation_near(uintptr_t(pointer)); }

Span pinned_span(const char* what, const void* pointer, size_t bytes) {
    Span pinned = span(what, uintptr_t(pointer), bytes);
    require(pinned.allocation->pinned);
    return pinned;
}

Stamp enqueue_copy(const Stream& stream, const char* what, Span to, Span from) {
    if (to.address < from.address + from.bytes && from.address < to.address + to.bytes)
        finding("race", "%s of %zu bytes overlaps its own source", what, to.bytes);
    return enqueue(stream, what, [=](const Operation& operation) {
        memcpy(to.touch(operation, true), from.touch(operation, false), to.bytes);
    });
}

void copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    const char* what = "a device copy";
    const Stream& stream = find_stream(handle);
    if (bytes) enqueue_copy(stream, what, span(what, to, bytes), span(what, from, bytes));
}

}  // namespace

}  // namespace sim

using namespace sim;

// A pinned or registered source is read when the copy runs, a pageable one at once.
EXPORT CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream handle) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        const char* what = "an upload";
        const Stream& stream = find_stream(handle);
        if (!bytes) return;
        Span target = span(what, to, bytes);
        if (uintptr_t source = is_pageable(from) ? registered_source(from, bytes) : 0) {
            enqueue_copy(stream, what, target, span(what, source, bytes));
        } else if (is_pageable(from)) {
            enqueue(stream, what,
                    [target, staged = std::string(static_cast<const char*>(from), bytes)](const Operation& operation) {
                        memcpy(target.touch(operation, true), staged.data(), staged.size());
                    });
        } else {
            Span source = pinned_span(what, from, bytes);
            watch_upload(enqueue_copy(stream, what, target, source), *source.allocation, from, bytes);
        }
        counters.uploaded_bytes += bytes;
    });
}

// A pageable target is filled before the call returns. No document promises that, so it is no synchronisation.
EXPORT CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream handle) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        const char* what = "a download";
        const Stream& stream = find_stream(handle);
        if (!bytes) return;
        Span source = span(what, from, bytes);
        if (is_pageable(to)) {
            enqueue(stream, what,
                    [=](const Operation& operation) { memcpy(to, source.touch(operation, false), bytes); });
            run_until(stream_clock(stream));
        } else {
            enqueue_copy(stream, what, pinned_span(what, to, bytes), source);
        }
    });
}

EXPORT CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return call(__func__, NEEDS_CONTEXT, [&] { copy_on_device(to, from, bytes, stream); });
}

EXPORT CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes,
                                  CUstream stream) {
    return call(__func__, NEEDS_CONTEXT, [&] { copy_on_device(to, from, bytes, stream); });
}

EXPORT CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream handle) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        const char* what = "a memset";
        const Stream& stream = find_stream(handle);
        if (!bytes) return;
        Span target = span(what, to, bytes);
        enqueue(stream, what, [=](const Operation& operation) { memset(target.touch(operation, true), value, bytes); });
    });
}
