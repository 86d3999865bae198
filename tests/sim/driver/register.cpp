// Registered host memory. Each registration has a pinned copy, which is what the device reads. The copy is brought up
// to date just before, so a write to the file shows in it, and the pages of a file that was cut stay as they were.
#include <sys/uio.h>
#include <unistd.h>

#include "driver.h"

namespace sim {
namespace {

struct Registration {
    size_t bytes;
    Allocation* copy;  // Null once it is unregistered.
    bool mapped;
};
auto& registrations = *new std::map<uintptr_t, Registration>;

// Mirrored by `Registered` in mod.rs.
struct Registered {
    uint64_t bytes, calls, copied_bytes;
} registered;

// The permissions in /proc/self/maps, such as "r--s", or nothing.
std::string permissions_at(uintptr_t address) {
    std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen("/proc/self/maps", "r"), fclose);
    char permissions[5];
    for (uintptr_t start, end; fscanf(maps.get(), "%zx-%zx %4s%*[^\n]", &start, &end, permissions) == 3;)
        if (start <= address && address < end) return permissions;
    return "";
}

bool read_host(uintptr_t to, uintptr_t from, size_t bytes) {
    iovec target{reinterpret_cast<void*>(to), bytes}, source{reinterpret_cast<void*>(from), bytes};
    return process_vm_readv(getpid(), &target, 1, &source, 1, 0) == ssize_t(bytes);
}

Registration& registration_at(void* start) {
    auto found = registrations.find(uintptr_t(start));
    require(found != registrations.end() && found->second.copy, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return found->second;
}

}  // namespace

void refresh(const Allocation& copy, size_t offset, size_t bytes) {
    if (!copy.registered_at) return;
    read_host(copy.base + offset, copy.registered_at + offset, bytes);
    if (settings().read_only == "wrong") memset(reinterpret_cast<void*>(copy.base + offset), POISON, bytes);
}

uintptr_t registered_source(const void* pointer, size_t bytes) {
    auto after = registrations.upper_bound(uintptr_t(pointer));
    if (after == registrations.begin()) return 0;
    auto& [start, registration] = *--after;
    size_t offset = uintptr_t(pointer) - start;
    if (offset >= registration.bytes) return 0;
    if (!registration.copy) {
        // The addresses may have gone to the heap since.
        if (permissions_at(uintptr_t(pointer)) == "rw-p") return 0;
        finding("use after free", "an upload reads %zu bytes that were unregistered", bytes);
    }
    require(bytes <= registration.bytes - offset);
    registered.copied_bytes += bytes;
    return registration.copy->base + offset;
}

}  // namespace sim

using namespace sim;

EXPORT CUresult cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned flags) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        uintptr_t start = uintptr_t(pointer);
        std::string permissions = permissions_at(start);
        require(bytes > 0 && !permissions.empty());
        bool read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;
        require(!read_only || settings().read_only == "yes" || settings().read_only == "wrong", CUDA_ERROR_NOT_SUPPORTED);
        require(read_only || permissions[1] == 'w');
        if (permissions == "r--p") finding("hang", "a private, read-only mapping of %zu bytes is registered", bytes);
        for (auto other = registrations.begin(); other != registrations.end();) {
            bool overlaps = other->first < start + bytes && start < other->first + other->second.bytes;
            require(!overlaps || !other->second.copy, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
            other = overlaps ? registrations.erase(other) : std::next(other);
        }
        Allocation& copy = allocate_copy(bytes);
        if (!read_host(copy.base, start, bytes)) {
            release_copy(copy);
            throw CUDA_ERROR_INVALID_VALUE;
        }
        copy.registered_at = start;
        registrations[start] = {bytes, &copy, bool(flags & CU_MEMHOSTREGISTER_DEVICEMAP)};
        registered.bytes += bytes;
        registered.calls++;
    });
}

// The answer is never the host's address, as on some real devices.
EXPORT CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        const Registration& registration = registration_at(pointer);
        require(flags == 0 && registration.mapped);
        *address = registration.copy->base;
    });
}

EXPORT CUresult cuMemHostUnregister(void* pointer) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] {
        Registration& registration = registration_at(pointer);
        if (permissions_at(uintptr_t(pointer)).empty()) finding("use after free", "registered memory was unmapped");
        release_copy(*std::exchange(registration.copy, nullptr));
        registered.bytes -= registration.bytes;
    });
}

// mod.rs documents it.
EXPORT void bunchline_sim_registered(void* out);

void bunchline_sim_registered(void* out) {
    call(__func__, NEEDS_NOTHING | ALWAYS_ACTS, [&] { memcpy(out, &registered, sizeof registered); });
}
