// A queue of operations for each stream. An operation's clock says both what must run before it and, in race.cpp,
// what it cannot race with.
#include "driver.h"

namespace sim {
namespace {

struct Queue {
    Context context;
    bool open, legacy, blocking;
    Clock clock;
    uint64_t done = 0;
    std::deque<Operation> waiting;
};

// A real queue is finite too, and this bounds the memory of a program that never synchronises.
constexpr size_t MAX_WAITING = 1024;

auto& queues = *new std::deque<Queue>;
auto& host = *new Clock;

// SplitMix64.
uint64_t random_below(uint64_t limit) {
    static uint64_t state = settings().seed;
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) % limit;
}

void run_next(Queue& queue) {
    // The operation stays queued while it runs, so that `settled` keeps the history that it may race with.
    const Operation& operation = queue.waiting.front();
    run_until(operation.clock);
    operation.run(operation);
    queue.waiting.pop_front();
    queue.done++;
}

void run_some_at_random() {
    while (random_below(2)) {
        std::vector<Queue*> busy;
        for (Queue& queue : queues)
            if (!queue.waiting.empty()) busy.push_back(&queue);
        if (busy.empty()) return;
        run_next(*busy[random_below(busy.size())]);
    }
}

}  // namespace

std::string Stamp::describe() const {
    std::string stream = stream_number == LEGACY_STREAM       ? "the legacy stream"
                         : stream_number == PER_THREAD_STREAM ? "a per-thread stream"
                                                              : "stream " + std::to_string(stream_number);
    return what + (" on " + stream);
}

const Clock& host_clock() { return host; }

Stream open_stream(Context context, long number, bool blocking) {
    // Clocks stay short because a new stream goes on counting in a closed queue whose work the host has seen end.
    size_t index = 0;
    while (index < queues.size() && (queues[index].open || host[index] < queues[index].done)) index++;
    if (index == queues.size()) queues.emplace_back();
    Queue& queue = queues[index];
    queue.context = context;
    queue.open = true;
    queue.legacy = number == LEGACY_STREAM;
    queue.blocking = blocking;
    queue.clock = host;
    return {context, index, number};
}

void close_stream(const Stream& stream) {
    Queue& queue = queues[stream.queue];
    run_until(queue.clock);
    queue.open = false;
}

Clock& stream_clock(const Stream& stream) {
    Queue& queue = queues[stream.queue];
    queue.clock.merge(host);
    // The legacy stream and the blocking streams of its device wait for each other.
    for (const Queue& other : queues) {
        bool tied = (queue.legacy && other.blocking) || (queue.blocking && other.legacy);
        if (tied && other.context.device == queue.context.device) queue.clock.merge(other.clock);
    }
    return queue.clock;
}

Clock device_clock(int device) {
    Clock clock;
    for (const Queue& queue : queues)
        if (queue.context.device == device) clock.merge(queue.clock);
    return clock;
}

Stamp enqueue(const Stream& stream, const char* what, std::function<void(const Operation&)> run) {
    Queue& queue = queues[stream.queue];
    Clock& clock = stream_clock(stream);
    Stamp stamp{stream.queue, clock[stream.queue] + 1, what, stream.number};
    queue.waiting.push_back({stamp, clock, std::move(run)});
    clock.raise(stamp.queue, stamp.tick);

    if (settings().order == Order::eager || queue.waiting.size() > MAX_WAITING) run_next(queue);
    if (settings().order == Order::random) run_some_at_random();
    return stamp;
}

void run_until(const Clock& clock) {
    // Newest queue first: a consumer's stream is usually younger than its producer's, so a missing wait shows.
    for (size_t index = clock.size(); index-- > 0;)
        while (queues[index].done < clock[index]) run_next(queues[index]);
}

void run_everything() {
    for (const Queue& queue : queues) run_until(queue.clock);
}

void synchronize(const Clock& clock) {
    if (settings().order == Order::random) run_some_at_random();
    run_until(clock);
    host.merge(clock);
    check_finished_uploads();
    run_host_functions();
}

bool has_run(const Clock& clock) {
    for (size_t index = 0; index < clock.size(); index++)
        if (queues[index].done < clock[index]) return false;
    return true;
}

bool settled(const Stamp& stamp) {
    return stamp.before(host) && std::all_of(queues.begin(), queues.end(), [&](const Queue& queue) {
               return queue.waiting.empty() || stamp.before(queue.waiting.front().clock);
           });
}

}  // namespace sim
