// Streams and events.
#include <optional>

#include "driver.h"

namespace sim {
namespace {

struct Event {
    Context context;
    Clock clock;
    long stream_number = LEGACY_STREAM;
};

auto& streams = *new Handles<CUstream, Stream>("stream");
auto& events = *new Handles<CUevent, Event>("event");
long streams_created = 0;

std::optional<Stream> legacy_streams[MAX_DEVICES];
thread_local std::optional<Stream> per_thread_streams[MAX_DEVICES];

Stream& default_stream(std::optional<Stream>* by_device, long number) {
    Context context = current_context();
    std::optional<Stream>& stream = by_device[context.device];
    if (!stream) stream = open_stream(context, number, number == PER_THREAD_STREAM);
    stream->context = context;  // A default stream is there again after its context was released.
    return *stream;
}

CUstream create_stream(unsigned flags) {
    require(flags <= CU_STREAM_NON_BLOCKING);
    counters.streams++;
    return streams.add(open_stream(current_context(), ++streams_created, flags != CU_STREAM_NON_BLOCKING));
}

bool drops_waits(const Stream& stream) {
    const std::string& drop = settings().drop_wait;
    if (drop == "stream:per-thread") return stream.number == PER_THREAD_STREAM;
    return !drop.empty() && (drop == "stream:all" || drop == "stream:" + std::to_string(stream.number));
}

int event_flags() { return (settings().events_need_context ? NEEDS_CONTEXT : NEEDS_INIT) | ALWAYS_ACTS; }

// Work that has not run is "not ready" once and then runs, so that code which polls meets both answers, and ends.
void poll(const Clock& clock) {
    if (has_run(clock)) return synchronize(clock);
    run_until(clock);
    throw CUDA_ERROR_NOT_READY;
}

}  // namespace

Stream& find_stream(CUstream handle) {
    switch (reinterpret_cast<uintptr_t>(handle)) {
        case 0:
        case 1: return default_stream(legacy_streams, LEGACY_STREAM);
        case 2: return default_stream(per_thread_streams, PER_THREAD_STREAM);
        default: return streams[handle];
    }
}

}  // namespace sim

using namespace sim;

EXPORT CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return call(__func__, NEEDS_CONTEXT, [&] { *stream = create_stream(flags); });
}

// A priority promises no order.
EXPORT CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
    return call(__func__, NEEDS_CONTEXT, [&] { *stream = create_stream(flags); });
}

EXPORT CUresult cuStreamDestroy_v2(CUstream stream) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] {
        close_stream(streams[stream]);
        streams.remove(stream);
        counters.streams--;
    });
}

EXPORT CUresult cuStreamSynchronize(CUstream stream) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] {
        const Stream& found = find_stream(stream);
        const std::string& drop = settings().drop_wait;
        if (drop == "stream-sync:per-thread" && found.number == PER_THREAD_STREAM) return;
        if (drop != "stream-sync") synchronize(stream_clock(found));
    });
}

EXPORT CUresult cuStreamQuery(CUstream stream) {
    return call(__func__, NEEDS_CONTEXT, [&] { poll(stream_clock(find_stream(stream))); });
}

EXPORT CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        require(flags == 0);
        const Stream& waiter = find_stream(stream);
        const Clock& clock = events[event].clock;
        if (!drops_waits(waiter)) stream_clock(waiter).merge(clock);
    });
}

EXPORT CUresult cuEventCreate(CUevent* event, unsigned) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        *event = events.add({current_context(), {}});
        counters.events++;
    });
}

EXPORT CUresult cuEventDestroy_v2(CUevent event) {
    return call(__func__, event_flags(), [&] {
        events[event];
        events.remove(event);
        counters.events--;
    });
}

EXPORT CUresult cuEventRecord(CUevent event, CUstream stream) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        const Stream& recorder = find_stream(stream);
        require(events[event].context.device == recorder.context.device, CUDA_ERROR_INVALID_HANDLE);
        events[event].clock = stream_clock(recorder);
        events[event].stream_number = recorder.number;
    });
}

EXPORT CUresult cuEventSynchronize(CUevent event) {
    return call(__func__, event_flags(), [&] {
        const Event& found = events[event];
        const std::string& drop = settings().drop_wait;
        if (drop != "event-sync" && drop != "event-sync:" + std::to_string(found.stream_number))
            synchronize(found.clock);
    });
}

EXPORT CUresult cuEventQuery(CUevent event) {
    return call(__func__, NEEDS_CONTEXT, [&] { poll(events[event].clock); });
}

// A time from here would say nothing about a GPU.
EXPORT CUresult cuEventElapsedTime(float*, CUevent, CUevent) {
    return call(__func__, NEEDS_CONTEXT, [] { throw CUDA_ERROR_NOT_SUPPORTED; });
}
