// The functions that the compiler calls for a kernel's loads and stores. They check each access, and collect a
// launch's accesses as intervals for the race check.
#include "driver.h"

// The ends of this library's image, which holds all that is not global memory to a kernel: its threads' stacks, its
// parameters, its constants and its shared memory.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace sim {
namespace {

// The bytes of one allocation that the running kernel has read, or written.
class ByteSet {
public:
    explicit ByteSet(size_t bytes) : words(static_cast<uint64_t*>(calloc(bytes / 64 + 1, 8)), free) {}

    void add(size_t begin, size_t end) {
        while (begin < end) {
            size_t index = begin / 64, count = std::min(end - begin, 64 - begin % 64);
            uint64_t& word = words.get()[index];
            if (!word) used.push_back(index);
            word |= ~uint64_t(0) >> (64 - count) << begin % 64;
            begin += count;
        }
    }

    std::vector<Interval> take_intervals() {
        std::vector<Interval> intervals;
        std::sort(used.begin(), used.end());
        for (size_t index : used) {
            for (uint64_t& word = words.get()[index]; word;) {
                uint64_t carried = word + (word & -word);  // Clears the lowest run of ones, and sets the bit above it.
                size_t begin = index * 64 + __builtin_ctzll(word);
                size_t end = index * 64 + (carried ? __builtin_ctzll(carried) : 64);
                if (!intervals.empty() && intervals.back().end == begin) intervals.back().end = end;
                else intervals.push_back({begin, end});
                word &= carried;
            }
        }
        return intervals;
    }

private:
    std::unique_ptr<uint64_t, void (*)(void*)> words;
    std::vector<size_t> used;
};

struct Touched {
    uintptr_t base;
    size_t bytes;
    Allocation* allocation;
    ByteSet set;
};

const Operation* running_kernel;
int running_device;
auto* const touched = new std::vector<Touched>[2];  // Read, and written.

std::string culprit() {
    char text[96];
    snprintf(text, sizeof text, " (block %u,%u,%u, thread %u,%u,%u)", blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x,
             threadIdx.y, threadIdx.z);
    return running_kernel->stamp.describe() + text;
}

__attribute__((noinline)) void touch_global(uintptr_t address, size_t bytes, bool write) {
    for (Touched& known : touched[write]) {
        size_t offset = address - known.base;
        if (offset < known.bytes && bytes <= known.bytes - offset) return known.set.add(offset, offset + bytes);
    }
    Allocation& allocation = allocation_for(culprit().c_str(), address, bytes);
    if (!allocation.pinned && allocation.context.device != running_device)
        finding("out of bounds", "%s touches memory of device %d", culprit().c_str(), allocation.context.device);
    if (write && allocation.registered_at) finding("out of bounds", "%s writes registered memory", culprit().c_str());
    refresh(allocation, 0, allocation.bytes);
    touched[write].push_back({allocation.base, allocation.bytes, &allocation, ByteSet(allocation.bytes)});
    touch_global(address, bytes, write);
}

inline void touch(uintptr_t address, size_t bytes, bool write) {
    bool local = address >= uintptr_t(__ehdr_start) && address < uintptr_t(_end);
    if (!local && bytes) touch_global(address, bytes, write);
}

// How the undefined-behaviour sanitizer's descriptions of a place begin.
struct SourcePlace {
    const char* file;
    unsigned line, column;
};

}  // namespace

void begin_kernel(const Operation& operation, int device) {
    running_kernel = &operation;
    running_device = device;
}

void end_kernel() {
    for (bool write : {false, true}) {
        for (Touched& known : touched[write])
            record_access(*running_kernel, *known.allocation, write, known.set.take_intervals());
        touched[write].clear();
    }
}

}  // namespace sim

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-declarations"
extern "C" {

#define SIZED_HOOKS(bytes)                                                                     \
    void __asan_load##bytes##_noabort(uintptr_t address) { sim::touch(address, bytes, false); } \
    void __asan_store##bytes##_noabort(uintptr_t address) { sim::touch(address, bytes, true); }
SIZED_HOOKS(1) SIZED_HOOKS(2) SIZED_HOOKS(4) SIZED_HOOKS(8) SIZED_HOOKS(16)
void __asan_loadN_noabort(uintptr_t address, size_t bytes) { sim::touch(address, bytes, false); }
void __asan_storeN_noabort(uintptr_t address, size_t bytes) { sim::touch(address, bytes, true); }
void __asan_handle_no_return() {}

void __ubsan_handle_type_mismatch_v1(void* place, uintptr_t address) {
    auto at = static_cast<sim::SourcePlace*>(place);
    sim::finding("misaligned", "%s uses address %#zx at %s:%u", sim::culprit().c_str(), address, at->file, at->line);
}

void __ubsan_handle_out_of_bounds(void* place, uintptr_t index) {
    auto at = static_cast<sim::SourcePlace*>(place);
    sim::finding("out of bounds", "%s uses index %zu at %s:%u", sim::culprit().c_str(), index, at->file, at->line);
}
}
#pragma GCC diagnostic pop
