// Graph captures, as far as other calls can break them, and host functions. No work is recorded into a graph.
//
// The rules are those of cuThreadExchangeStreamCaptureMode's reference, and of "Prohibited and Unhandled Operations"
// in the programming guide. NVIDIA does not list the "potentially unsafe" calls, so all that allocate or wait count.
#include <future>
#include <thread>

#include "driver.h"

namespace sim {
namespace {

struct Capture {
    int device;
    std::thread::id thread;
    CUstreamCaptureMode mode;
    bool invalidated = false;
};

struct HostFunction {
    Stamp stamp;
    std::future<void> call;
};

auto& captures = *new std::map<CUstream, Capture>;
auto& host_functions = *new std::vector<HostFunction>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_potentially_unsafe(const std::string& name) {
    for (const char* unsafe : {"cuMemAlloc_v2", "cuMemFree_v2", "cuMemHostAlloc", "cuMemAllocHost_v2",
                               "cuMemFreeHost", "cuMemHostRegister_v2", "cuMemHostUnregister", "cuEventQuery",
                               "cuEventSynchronize", "cuStreamQuery", "cuStreamSynchronize", "cuModuleLoadData"})
        if (name == unsafe) return true;
    return false;
}

bool breaks(const std::string& name, const Capture& capture) {
    if (name == "cuCtxSynchronize") return capture.device == current_context().device;
    if (!is_potentially_unsafe(name) || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

}  // namespace

void check_captures(const char* name) {
    bool allowed = true;
    for (auto& [stream, capture] : captures)
        if (breaks(name, capture)) capture.invalidated = true, allowed = false;
    require(allowed, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void run_host_functions() {
    auto due = std::stable_partition(host_functions.begin(), host_functions.end(),
                                     [](const HostFunction& it) { return !it.stamp.before(host_clock()); });
    std::for_each(due, host_functions.end(), [](HostFunction& it) { it.call.get(); });
    host_functions.erase(due, host_functions.end());
}

}  // namespace sim

using namespace sim;

EXPORT CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    return call(__func__, NEEDS_INIT | ALWAYS_ACTS, [&] { std::swap(*mode, thread_mode); });
}

EXPORT CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        Capture capture{find_stream(stream).context.device, std::this_thread::get_id(), mode};
        require(captures.emplace(stream, capture).second);
    });
}

EXPORT CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        find_stream(stream);
        auto found = captures.find(stream);
        *status = found == captures.end()     ? CU_STREAM_CAPTURE_STATUS_NONE
                  : found->second.invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                              : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    });
}

EXPORT CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        auto ended = captures.extract(stream);
        require(!ended.empty());
        *graph = nullptr;
        require(!ended.mapped().invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    });
}

// The function runs as late as it may: when the host has waited for it. Beside a slow free it runs by the clock.
EXPORT CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        Stamp stamp = enqueue(find_stream(stream), "a host function", [](const Operation&) {});
        auto when = settings().free == "dawdles" ? std::launch::async : std::launch::deferred;
        host_functions.push_back({stamp, std::async(when, function, argument)});
    });
}
