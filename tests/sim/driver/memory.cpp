// Device and pinned allocations. A device pointer is the host address of its bytes.
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

namespace sim {
namespace {

// Each allocation has a mapping of its own, with room on both sides so that a near miss is blamed on it. The margin
// is an odd multiple of 256, which is all the alignment that a real driver promises.
constexpr size_t DEVICE_MARGIN = 4096 + 256, PINNED_MARGIN = 4096;
// This many freed allocations keep their addresses, but no memory, so that a stale pointer is recognised.
constexpr size_t QUARANTINE = 256;

auto& allocations = *new std::map<uintptr_t, Allocation>;  // By the start of the mapping.
auto& quarantine = *new std::deque<uintptr_t>;
uint64_t used_bytes[MAX_DEVICES];

size_t margin(bool pinned) { return pinned ? PINNED_MARGIN : DEVICE_MARGIN; }
size_t mapped_bytes(const Allocation& allocation) { return allocation.bytes + 2 * margin(allocation.pinned); }

uint64_t queued_so_far(int device) {
    Clock clock = device_clock(device);
    uint64_t count = 0;
    for (size_t queue = 0; queue < clock.size(); queue++) count += clock[queue];
    return count;
}

bool free_waits(uintptr_t base) {
    if (settings().free != "spares-older") return settings().free == "waits";
    const Allocation* found = allocation_near(base);
    return found && queued_so_far(found->context.device) > found->older_work;
}

uintptr_t allocate(Context context, size_t bytes, bool pinned) {
    require(bytes > 0);
    require(bytes <= (pinned ? SIZE_MAX / 2 : settings().memory_bytes - used_bytes[context.device]),
            CUDA_ERROR_OUT_OF_MEMORY);
    Allocation allocation{context, 0, bytes, pinned};
    void* mapping = mmap(nullptr, mapped_bytes(allocation), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    require(mapping != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    memset(mapping, POISON, mapped_bytes(allocation));
    allocation.base = uintptr_t(mapping) + margin(pinned);
    allocation.older_work = queued_so_far(context.device);
    allocations.emplace(uintptr_t(mapping), allocation);

    if (pinned) {
        counters.pinned_bytes += bytes;
    } else {
        used_bytes[context.device] += bytes;
        counters.device_bytes += bytes;
        counters.peak_device_bytes = std::max(counters.peak_device_bytes, counters.device_bytes);
    }
    return allocation.base;
}

// A free waits for nothing: every use must already come before `clock`.
void release(uintptr_t base, bool pinned, const Clock& clock) {
    if (!base) return;
    Allocation* found = allocation_near(base);
    require(found && found->base == base && found->pinned == pinned);
    Allocation& allocation = allocation_for("a free", base, found->bytes);
    run_everything();  // Only running a kernel tells which memory it uses.
    check_unused(allocation, clock);

    if (pinned) {
        counters.pinned_bytes -= allocation.bytes;
    } else {
        used_bytes[allocation.context.device] -= allocation.bytes;
        counters.device_bytes -= allocation.bytes;
    }
    allocation.freed = true;
    for (auto& accesses : allocation.history) accesses.clear();

    uintptr_t mapping = base - margin(pinned);
    mmap(reinterpret_cast<void*>(mapping), mapped_bytes(allocation), PROT_NONE,
         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    quarantine.push_back(mapping);
    if (quarantine.size() > QUARANTINE) {
        uintptr_t oldest = quarantine.front();
        munmap(reinterpret_cast<void*>(oldest), mapped_bytes(allocations.at(oldest)));
        allocations.erase(oldest);
        quarantine.pop_front();
    }
}

template <class T>
void answer(void* out, T value) {
    memcpy(out, &value, sizeof value);
}

}  // namespace

Allocation& allocate_copy(size_t bytes) {
    Allocation& copy = *allocation_near(allocate(current_context(), bytes, true));
    counters.pinned_bytes -= bytes;
    return copy;
}

void release_copy(const Allocation& copy) {
    counters.pinned_bytes += copy.bytes;
    release(copy.base, true, host_clock());
}

Allocation* allocation_near(uintptr_t address) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    auto& [mapping, allocation] = *--after;
    return address - mapping < mapped_bytes(allocation) ? &allocation : nullptr;
}

Allocation& allocation_for(const char* what, uintptr_t address, size_t bytes) {
    Allocation* allocation = allocation_near(address);
    if (!allocation) finding("out of bounds", "%s touches %zu bytes at %#zx, in no allocation", what, bytes, address);
    if (allocation->freed || !allocation->context.alive())
        finding("use after free", "%s touches an allocation of %zu bytes %s", what, allocation->bytes,
                allocation->freed ? "that was freed" : "whose context was released");
    size_t offset = address - allocation->base;
    if (offset > allocation->bytes || bytes > allocation->bytes - offset)
        finding("out of bounds", "%s touches %zu bytes at offset %td of an allocation of %zu bytes", what, bytes,
                ptrdiff_t(offset), allocation->bytes);
    return *allocation;
}

}  // namespace sim

using namespace sim;

EXPORT CUresult cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        *total_bytes = settings().memory_bytes;
        *free_bytes = *total_bytes - used_bytes[current_context().device];
    });
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
    return call(__func__, NEEDS_CONTEXT, [&] { *pointer = allocate(current_context(), bytes, false); });
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr pointer) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] {
        if (settings().free == "dawdles") usleep(20'000);
        if (free_waits(pointer)) {
            counters.context_syncs++;
            synchronize(device_clock(current_context().device));
        }
        release(pointer, false, host_clock());
    });
}

EXPORT CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream stream) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        Context context = find_stream(stream).context;
        *pointer = bytes ? allocate(context, bytes, false) : 0;
    });
}

EXPORT CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS,
                [&] { release(pointer, false, stream_clock(find_stream(stream))); });
}

EXPORT CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
    return call(__func__, NEEDS_CONTEXT,
                [&] { *pointer = reinterpret_cast<void*>(allocate(current_context(), bytes, true)); });
}

EXPORT CUresult cuMemAllocHost_v2(void** pointer, size_t bytes) {
    return call(__func__, NEEDS_CONTEXT,
                [&] { *pointer = reinterpret_cast<void*>(allocate(current_context(), bytes, true)); });
}

EXPORT CUresult cuMemFreeHost(void* pointer) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] { release(uintptr_t(pointer), true, host_clock()); });
}

EXPORT CUresult cuPointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr pointer) {
    return call(__func__, NEEDS_INIT, [&] {
        const Allocation* found = allocation_near(pointer);
        require(found && !found->freed && found->context.alive() && pointer - found->base < found->bytes);
        switch (attribute) {
            case CU_POINTER_ATTRIBUTE_CONTEXT: return answer(out, found->context.handle());
            case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
                return answer(out, found->pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
            case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return answer(out, found->context.device);
            case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return answer(out, found->base);
            case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return answer(out, found->bytes);
            default: throw CUDA_ERROR_NOT_SUPPORTED;
        }
    });
}
