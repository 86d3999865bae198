// Modules and launches. The PTX is not run: it only has to name a kernel that was compiled into this library.
#include "driver.h"

namespace sim {
namespace {

struct Module {
    Context context;
    std::string ptx;
    std::vector<CUfunction> functions;
};

struct Function {
    Context context;
    const Kernel* kernel;
};

auto& modules = *new Handles<CUmodule, Module>("module");
auto& functions = *new Handles<CUfunction, Function>("kernel");

bool within(Dim3 size, Dim3 limit) {
    return size.x && size.y && size.z && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

}  // namespace

}  // namespace sim

using namespace sim;

EXPORT CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        auto ptx = static_cast<const char*>(image);
        require(strstr(ptx, ".entry "), CUDA_ERROR_INVALID_PTX);
        *module = modules.add({current_context(), ptx, {}});
    });
}

// A program that is linked to cudarc needs this to be there, though it loads its modules from memory.
EXPORT CUresult cuModuleLoad(CUmodule*, const char*) {
    return call(__func__, NEEDS_CONTEXT, [] { throw CUDA_ERROR_NOT_SUPPORTED; });
}

EXPORT CUresult cuModuleUnload(CUmodule module) {
    return call(__func__, NEEDS_CONTEXT | ALWAYS_ACTS, [&] {
        for (CUfunction function : modules[module].functions) functions.remove(function);
        modules.remove(module);
    });
}

EXPORT CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        Module& module = modules[handle];
        const Kernel* kernel = find_kernel(name);
        bool in_ptx = module.ptx.find(".entry " + std::string(name) + "(") != std::string::npos;
        require(kernel && in_ptx, CUDA_ERROR_NOT_FOUND);
        *function = module.functions.emplace_back(functions.add({module.context, kernel}));
    });
}

EXPORT CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                               unsigned block_y, unsigned block_z, unsigned dynamic_shared_bytes,
                               CUstream stream_handle, void** arguments, void** extra) {
    return call(__func__, NEEDS_CONTEXT, [&] {
        const Function& function = functions[handle];
        const Stream& stream = find_stream(stream_handle);
        int device = stream.context.device;
        Dim3 grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
        require(function.context.device == device, CUDA_ERROR_INVALID_HANDLE);
        require(within(grid, {INT32_MAX, UINT16_MAX, UINT16_MAX}) && within(block, {1024, 1024, 64}));
        require(block.x * block.y * block.z <= MAX_BLOCK_THREADS);
        require(arguments && !extra && !dynamic_shared_bytes, CUDA_ERROR_NOT_SUPPORTED);

        const Kernel* kernel = function.kernel;
        auto parameters = std::make_shared<Parameters>();
        kernel->copy_arguments(arguments, *parameters);
        enqueue(stream, kernel->description, [=](const Operation& operation) {
            begin_kernel(operation, device);
            run_grid(*kernel, grid, block, *parameters);
            end_kernel();
        });
        counters.launches++;
    });
}
