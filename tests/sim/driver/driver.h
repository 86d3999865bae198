// What the files of the simulated driver share. One lock, taken by `call`, guards all state, and queued work runs
// under it on whichever thread needs that work done. State is never destroyed, since threads may call during exit.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../kernels/kernel.h"
#include "cuda_types.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace sim {

// control.cpp: settings, counters, injected errors and findings.

enum class Order { late, eager, random };

struct Settings {
    Order order = Order::late;
    uint64_t seed = 0;
    uint64_t memory_bytes = 1 << 30;
    std::string read_only;
    int devices = 1;
    std::string drop_wait;
    std::string free;
    bool events_need_context = true;
};
const Settings& settings();

// Mirrored by `Counters` in mod.rs.
struct Counters {
    uint64_t device_bytes, peak_device_bytes, pinned_bytes, streams, events;
    uint64_t uploaded_bytes, launches, context_syncs, calls;
};
inline Counters counters;

[[noreturn]] __attribute__((format(printf, 2, 3))) void finding(const char* kind, const char* format, ...);

// Leaves the current entry point with `error` unless `condition` holds.
inline void require(bool condition, CUresult error = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) throw error;
}

enum CallFlags {
    NEEDS_NOTHING = 0,
    NEEDS_INIT = 1,
    NEEDS_CONTEXT = 2 | NEEDS_INIT,
    // Waits and releases do their job even when they are made to fail: after a real error, no work is left running.
    ALWAYS_ACTS = 4,
};
CUresult call(const char* name, int flags, const std::function<void()>& body);

// context.cpp: devices and their primary contexts.

constexpr int MAX_DEVICES = 16;
inline bool initialised = false;

// One life of a device's primary context. What it owns goes with its last release.
struct Context {
    int device;
    uint64_t life;
    bool alive() const;
    CUcontext handle() const;
};
Context current_context();

// Objects behind opaque handles. No handle is given out twice, so a stale one is always noticed.
template <class Handle, class Object>
class Handles {
public:
    explicit Handles(const char* kind) : kind(kind) {}

    Handle add(Object object) {
        objects.emplace(next, std::move(object));
        return reinterpret_cast<Handle>(next++);
    }
    Object& operator[](Handle handle) {
        auto id = reinterpret_cast<uintptr_t>(handle);
        require(id >= first && id < next, CUDA_ERROR_INVALID_HANDLE);
        auto found = objects.find(id);
        if (found == objects.end()) finding("use after free", "the %s was destroyed", kind);
        if (!found->second.context.alive()) finding("use after free", "the %s's context was released", kind);
        return found->second;
    }
    void remove(Handle handle) { objects.erase(reinterpret_cast<uintptr_t>(handle)); }

private:
    static inline uintptr_t tables = 0;
    const char* kind;
    uintptr_t first = ++tables << 40, next = first;
    std::map<uintptr_t, Object> objects;
};

// queue.cpp: when work runs, and what is known to come before it.

// For each queue, how many of its operations are known to be over.
class Clock {
public:
    uint64_t operator[](size_t queue) const { return queue < ticks.size() ? ticks[queue] : 0; }
    size_t size() const { return ticks.size(); }
    void raise(size_t queue, uint64_t tick) {
        if (queue >= ticks.size()) ticks.resize(queue + 1);
        ticks[queue] = std::max(ticks[queue], tick);
    }
    void merge(const Clock& other) {
        for (size_t queue = 0; queue < other.size(); queue++) raise(queue, other[queue]);
    }

private:
    std::vector<uint64_t> ticks;
};

// Which operation this is: number `tick` of a queue.
struct Stamp {
    size_t queue;
    uint64_t tick;
    const char* what;
    long stream_number;
    bool before(const Clock& clock) const { return tick <= clock[queue]; }
    std::string describe() const;
};

struct Operation {
    Stamp stamp;
    Clock clock;
    std::function<void(const Operation&)> run;
};

struct Stream {
    Context context;
    size_t queue;
    long number;  // From 1 in order of creation, or one of the two below.
};
constexpr long LEGACY_STREAM = 0, PER_THREAD_STREAM = -1;

// Host threads order themselves in ways that the driver cannot see, so they share one clock.
const Clock& host_clock();
Stream open_stream(Context context, long number, bool blocking);
void close_stream(const Stream& stream);
// All that the stream's next operation will come after. A wait is a merge into it.
Clock& stream_clock(const Stream& stream);
Clock device_clock(int device);
Stamp enqueue(const Stream& stream, const char* what, std::function<void(const Operation&)> run);
// These two run work without the host learning of it; `synchronize` runs it and tells the host.
void run_until(const Clock& clock);
void run_everything();
void synchronize(const Clock& clock);
bool has_run(const Clock& clock);
// Whether all work that has yet to run, queued or not, comes after this operation.
bool settled(const Stamp& stamp);

// stream.cpp

Stream& find_stream(CUstream handle);

// capture.cpp

// Fails a call that is not allowed beside a graph capture, and invalidates that capture.
void check_captures(const char* name);
// Runs those that the host has waited for.
void run_host_functions();

// memory.cpp: allocations.

struct Interval {
    size_t begin, end;
};

// The bytes of one allocation that one operation read or wrote, sorted.
struct Access {
    Stamp stamp;
    std::vector<Interval> intervals;
};

struct Allocation {
    Context context;
    uintptr_t base;
    size_t bytes;
    bool pinned;
    bool freed = false;
    uintptr_t registered_at = 0;  // For the copy of registered memory, where that lies.
    uint64_t older_work = 0;      // How much had been queued on its device when it was made.
    uint64_t device_writes = 0;
    std::map<size_t, std::deque<Access>> history[2] = {};  // Reads and writes, by queue, oldest first.
};
constexpr int POISON = 0xa5;

// The allocation, live or lately freed, at or just around an address.
Allocation* allocation_near(uintptr_t address);
// The live allocation that holds all these bytes; anything else is a finding.
Allocation& allocation_for(const char* what, uintptr_t address, size_t bytes);

// The copy of registered memory, which is pinned but not counted as such.
Allocation& allocate_copy(size_t bytes);
void release_copy(const Allocation& copy);

// register.cpp

// Where the device reads these host bytes, or 0 if they were never registered.
uintptr_t registered_source(const void* pointer, size_t bytes);
// Goes before the device reads any allocation.
void refresh(const Allocation& allocation, size_t offset, size_t bytes);

// race.cpp

void record_access(const Operation& operation, Allocation& allocation, bool write, std::vector<Interval> intervals);
void check_unused(const Allocation& allocation, const Clock& clock);
void watch_upload(const Stamp& stamp, const Allocation& source, const void* start, size_t bytes);
void check_finished_uploads();

// threads.cpp and access.cpp: running a kernel, and watching its loads and stores.

constexpr unsigned MAX_BLOCK_THREADS = 1024;
void run_grid(const Kernel& kernel, Dim3 grid, Dim3 block, const Parameters& parameters);
void begin_kernel(const Operation& operation, int device);
void end_kernel();

}  // namespace sim
