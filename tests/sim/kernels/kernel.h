// What passes between the driver and the kernels, which are compiled apart because only they are instrumented.
#pragma once

#pragma GCC visibility push(hidden)
namespace sim {

struct Dim3 {
    unsigned x, y, z;
};

// A launch's copy of its arguments, as large as CUDA allows.
struct Parameters {
    alignas(64) unsigned char bytes[4096];
};

// What tests can see and change of one kernel.
struct Record {
    long long launches;
    bool broken;  // Its last block then does nothing.
};

struct Kernel {
    const char* name;
    const char* description;
    void (*copy_arguments)(void** arguments, Parameters& parameters);
    void (*run_thread)(const Parameters& parameters);
    Record* record;
};
const Kernel* find_kernel(const char* name);

extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
void barrier();

}  // namespace sim
#pragma GCC visibility pop
