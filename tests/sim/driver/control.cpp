// The tests' side of the driver: settings from the environment, counters, injected errors and findings.
#include <pthread.h>
#include <sys/prctl.h>

#include <cstdarg>
#include <mutex>

#include "driver.h"

namespace sim {
namespace {

struct Failure {
    std::string entry_point;  // Empty for any.
    uint64_t calls_left;
    CUresult error;
};

std::mutex driver_lock;
auto& failures = *new std::vector<Failure>;
bool forked = false;

bool starts_with(const std::string& text, const char* prefix) { return text.rfind(prefix, 0) == 0; }

uint64_t parse_number(const char* variable, const std::string& text) {
    if (text.empty() || text.size() > 20 || text.find_first_not_of("0123456789") != std::string::npos)
        finding("bad setting", "%s needs a whole number, not '%s'", variable, text.c_str());
    return strtoull(text.c_str(), nullptr, 10);
}

std::string environment(const char* variable, const char* otherwise) {
    const char* value = getenv(variable);
    return value && *value ? value : otherwise;
}

Settings read_settings() {
    Settings read;
    std::string order = environment("BUNCHLINE_SIM_ORDER", "late");
    if (order == "eager") {
        read.order = Order::eager;
    } else if (starts_with(order, "random:")) {
        read.order = Order::random;
        read.seed = parse_number("BUNCHLINE_SIM_ORDER", order.substr(strlen("random:")));
    } else if (order != "late") {
        finding("bad setting", "BUNCHLINE_SIM_ORDER is late, eager or random:SEED, not '%s'", order.c_str());
    }

    const std::string& ability = read.read_only = environment("BUNCHLINE_SIM_READ_ONLY", "yes");
    if (ability != "yes" && ability != "no" && ability != "unknown" && ability != "wrong")
        finding("bad setting", "BUNCHLINE_SIM_READ_ONLY is yes, no, unknown or wrong");

    read.memory_bytes = parse_number("BUNCHLINE_SIM_MEMORY", environment("BUNCHLINE_SIM_MEMORY", "1073741824"));
    uint64_t devices = parse_number("BUNCHLINE_SIM_DEVICES", environment("BUNCHLINE_SIM_DEVICES", "1"));
    if (devices > MAX_DEVICES) finding("bad setting", "BUNCHLINE_SIM_DEVICES is at most %d", MAX_DEVICES);
    read.devices = int(devices);

    const std::string& free = read.free = environment("BUNCHLINE_SIM_FREE", "returns");
    if (free != "returns" && free != "waits" && free != "dawdles" && free != "spares-older")
        finding("bad setting", "BUNCHLINE_SIM_FREE is returns, waits, dawdles or spares-older");

    std::string context = environment("BUNCHLINE_SIM_EVENT_CONTEXT", "current");
    if (context != "current" && context != "own")
        finding("bad setting", "BUNCHLINE_SIM_EVENT_CONTEXT is current or own");
    read.events_need_context = context == "current";

    const std::string& drop = read.drop_wait = environment("BUNCHLINE_SIM_DROP_WAIT", "");
    if (starts_with(drop, "stream:")) {
        if (drop != "stream:all" && drop != "stream:per-thread")
            parse_number("BUNCHLINE_SIM_DROP_WAIT", drop.substr(strlen("stream:")));
    } else if (starts_with(drop, "event-sync:")) {
        parse_number("BUNCHLINE_SIM_DROP_WAIT", drop.substr(strlen("event-sync:")));
    } else if (drop != "" && drop != "event-sync" && drop != "stream-sync" && drop != "stream-sync:per-thread" &&
               drop != "context-sync") {
        finding("bad setting",
                "BUNCHLINE_SIM_DROP_WAIT is stream:K, stream:per-thread, stream:all, event-sync[:K], "
                "stream-sync[:per-thread] or context-sync");
    }
    return read;
}

std::string without_version(const std::string& name) { return name.substr(0, name.find("_v")); }

CUresult injected_error(const char* name) {
    CUresult error = CUDA_SUCCESS;
    for (auto failure = failures.begin(); failure != failures.end();) {
        bool matches = failure->entry_point.empty() || failure->entry_point == without_version(name);
        if (matches && --failure->calls_left == 0) {
            error = failure->error;
            failure = failures.erase(failure);
        } else {
            ++failure;
        }
    }
    return error;
}

const char* error_name(CUresult error) {
#define NAME_CASE(name, value) \
    if (error == name) return #name;
    RESULTS(NAME_CASE)
    return "CUDA_ERROR_UNLISTED";
}

}  // namespace

const Settings& settings() {
    static const Settings& read = *new Settings(read_settings());
    return read;
}

void finding(const char* kind, const char* format, ...) {
    char detail[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    fprintf(stderr, "simulated driver: %s: %s\n", kind, detail);
    prctl(PR_SET_DUMPABLE, 0);  // Tests plant bugs by the dozen and want no core files.
    abort();
}

CUresult call(const char* name, int flags, const std::function<void()>& body) {
    [[maybe_unused]] static int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = initialised; });
    if (forked) return CUDA_ERROR_NOT_INITIALIZED;

    std::lock_guard<std::mutex> guard(driver_lock);
    counters.calls++;
    CUresult injected = injected_error(name);
    if (injected && !(flags & ALWAYS_ACTS)) return injected;
    try {
        if (flags & NEEDS_INIT) require(initialised, CUDA_ERROR_NOT_INITIALIZED);
        if ((flags & NEEDS_CONTEXT) == NEEDS_CONTEXT) current_context();
        check_captures(name);
        body();
    } catch (CUresult error) {
        return injected ? injected : error;
    }
    return injected;
}

}  // namespace sim

using namespace sim;

EXPORT CUresult cuGetErrorName(CUresult error, const char** name) {
    *name = error_name(error);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuGetErrorString(CUresult error, const char** text) {
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : error_name(error);
    return CUDA_SUCCESS;
}

// mod.rs documents these four. They are declared first because only the driver's own functions are in cuda.h.
EXPORT void bunchline_sim_fail(const char* entry_point, uint64_t nth, int error);
EXPORT uint64_t bunchline_sim_clear_failures();
EXPORT void bunchline_sim_counters(Counters* out);
EXPORT void bunchline_sim_reset_peak();

void bunchline_sim_fail(const char* entry_point, uint64_t nth, int error) {
    std::lock_guard<std::mutex> guard(driver_lock);
    failures.push_back({without_version(entry_point ? entry_point : ""), nth, CUresult(error)});
}

uint64_t bunchline_sim_clear_failures() {
    std::lock_guard<std::mutex> guard(driver_lock);
    uint64_t unused = failures.size();
    failures.clear();
    return unused;
}

void bunchline_sim_counters(Counters* out) {
    std::lock_guard<std::mutex> guard(driver_lock);
    *out = counters;
}

void bunchline_sim_reset_peak() {
    std::lock_guard<std::mutex> guard(driver_lock);
    counters.peak_device_bytes = counters.device_bytes;
}
