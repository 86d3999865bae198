// The real kernel source, compiled for the host. Each kernel takes one by-value struct and has one line in KERNELS.
#include "cuda_words.h"

namespace product {
#include "../../../kernels/convert.cu"
#include "../../../kernels/general.cu"
#include "../../../kernels/image.cu"
#include "../../../kernels/narrow.cu"
#include "../../../kernels/picked.cu"
#include "../../../kernels/ragged.cu"
#include "../../../kernels/scalars.cu"
#include "../../../kernels/scatter.cu"
#include "../../../kernels/sparse.cu"
#include "../../../kernels/upload.cu"
#include "../../../kernels/wide.cu"
}
namespace probes {
#include "probes.cu"
}

namespace sim {
namespace {

// Runs on the host's side of a launch, where nothing is to be checked.
#define UNCHECKED __attribute__((no_sanitize("kernel-address")))

template <class Argument>
Argument argument_of(void (*kernel)(Argument));

template <auto kernel>
struct Adapter {
    using Argument = decltype(argument_of(kernel));
    static_assert(sizeof(Argument) <= sizeof(Parameters), "CUDA allows 4 KiB of parameters");

    UNCHECKED static void copy_arguments(void** arguments, Parameters& parameters) {
        __builtin_memcpy(parameters.bytes, arguments[0], sizeof(Argument));
        record.launches++;
    }
    static void run_thread(const Parameters& parameters) {
        if (record.broken && blockIdx.x + 1 == gridDim.x) return;
        kernel(reinterpret_cast<const Argument&>(parameters));
    }
    static inline Record record;
};

#define KERNEL(space, name)                                                                                \
    Kernel{#name, "kernel " #name, Adapter<space::name>::copy_arguments, Adapter<space::name>::run_thread, \
           &Adapter<space::name>::record}

constexpr Kernel KERNELS[] = {
    KERNEL(product, general),
    KERNEL(product, image),
    KERNEL(product, image_u8),
    KERNEL(product, picked),
    KERNEL(product, scalars),
    KERNEL(product, scatter),
    KERNEL(product, upload),
    KERNEL(product, wide),
    KERNEL(product, narrow_1),
    KERNEL(product, narrow_2),
    KERNEL(product, narrow_4),
    KERNEL(product, narrow_8),
    KERNEL(product, narrow_16),
    KERNEL(product, ragged),
    KERNEL(product, padded_1),
    KERNEL(product, padded_2),
    KERNEL(product, padded_4),
    KERNEL(product, padded_8),
    KERNEL(product, sparse_1),
    KERNEL(product, sparse_2),
    KERNEL(product, sparse_4),
    KERNEL(product, convert_u8_f32),
    KERNEL(product, convert_u8_f16),
    KERNEL(product, convert_u8_bf16),
    KERNEL(product, convert_i16_f32),
    KERNEL(product, convert_i16_f16),
    KERNEL(product, convert_i16_bf16),
    KERNEL(product, convert_f16_f32),
    KERNEL(product, convert_f16_f16),
    KERNEL(product, convert_f16_bf16),
    KERNEL(product, convert_bf16_f32),
    KERNEL(product, convert_bf16_f16),
    KERNEL(product, convert_bf16_bf16),
    KERNEL(product, convert_f32_f32),
    KERNEL(product, convert_f32_f16),
    KERNEL(product, convert_f32_bf16),
    KERNEL(probes, probe_copy),
    KERNEL(probes, probe_reverse),
};

}  // namespace

UNCHECKED const Kernel* find_kernel(const char* name) {
    for (const Kernel& kernel : KERNELS)
        if (__builtin_strcmp(kernel.name, name) == 0) return &kernel;
    return nullptr;
}

}  // namespace sim

// mod.rs documents these two.
#define CONTROL extern "C" UNCHECKED __attribute__((visibility("default")))

CONTROL long long bunchline_sim_launches(const char* name) {
    const sim::Kernel* kernel = sim::find_kernel(name);
    return kernel ? kernel->record->launches : -1;
}

CONTROL void bunchline_sim_break_kernel(const char* name) { sim::find_kernel(name)->record->broken = true; }
