// What the card and its link allow, for the jobs that the loader does. Each figure is a median of 7.
// The kernels here suit one shape each and have a cheaper bijection than ours, so they show about what can be had.
//
// nvcc -O3 -arch=native probes.cu -lcublas -o probes && ./probes FOLDER...
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>
#include <vector>
typedef unsigned long long u64;
typedef unsigned u32;
#define OK(call)                                                      \
    do {                                                              \
        cudaError_t e = (call);                                       \
        if (e) {                                                      \
            printf("line %d: %s\n", __LINE__, cudaGetErrorString(e)); \
            exit(1);                                                  \
        }                                                             \
    } while (0)

// A bijection on 2^bits rows.
__host__ __device__ inline u32 row_of(u32 x, u32 bits, u32 key) {
    const u32 mask = (1u << bits) - 1;
    for (int round = 0; round < 3; round++) {
        x = (x * 0x9E3779B1u + key) & mask;
        x ^= x >> (bits / 2);
    }
    return x;
}

template <int DEPTH>
__global__ void copy_rows(const uint4* in, uint4* out, u32 units, u32 rows, u32 bits, u32 key) {
    const u32 total = rows * units, step = gridDim.x * blockDim.x * DEPTH;
    for (u32 base = blockIdx.x * blockDim.x * DEPTH + threadIdx.x; base < total; base += step) {
        uint4 held[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            const u32 at = min(base + k * blockDim.x, total - 1);
            held[k] = in[(u64)row_of(at / units, bits, key) * units + at % units];
        }
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (base + k * blockDim.x < total) out[base + k * blockDim.x] = held[k];
    }
}

// 112 bytes of features and an 8-byte label, kept together in 128 bytes.
__global__ void narrow_together(const uint4* in, uint4* x, uint2* y, u32 rows, u32 bits, u32 key) {
    const u32 base = blockIdx.x * 1024 + threadIdx.x;
    uint4 held[4];
#pragma unroll
    for (int k = 0; k < 4; k++) held[k] = in[(u64)row_of((base + k * 256) / 8, bits, key) * 8 + base % 8];
#pragma unroll
    for (int k = 0; k < 4; k++) {
        const u32 row = (base + k * 256) / 8;
        if (base % 8 < 7)
            x[row * 7 + base % 8] = held[k];
        else
            y[row] = {held[k].x, held[k].y};
    }
}

__global__ void images_f32(const uchar4* in, float4* out, u32 rows, u32 bits, u32 key) {
    const u32 base = blockIdx.x * 1024 + threadIdx.x;
    uchar4 held[4];
#pragma unroll
    for (int k = 0; k < 4; k++)
        held[k] = in[(u64)row_of((base + k * 256) / 196, bits, key) * 196 + (base + k * 256) % 196];
#pragma unroll
    for (int k = 0; k < 4; k++) {
        auto f = [](float v) { return (v - 72.9f) * 0.011f; };
        out[base + k * 256] = {f(held[k].x), f(held[k].y), f(held[k].z), f(held[k].w)};
    }
}

template <typename Work>
double seconds(Work work, cudaStream_t stream = 0) {
    cudaEvent_t a, b;
    cudaEventCreate(&a);
    cudaEventCreate(&b);
    std::vector<float> all;
    for (int run = 0; run < 8; run++) {
        cudaEventRecord(a, stream);
        work(run);
        cudaEventRecord(b, stream);
        OK(cudaEventSynchronize(b));
        OK(cudaGetLastError());
        float ms;
        cudaEventElapsedTime(&ms, a, b);
        if (run) all.push_back(ms);
    }
    std::sort(all.begin(), all.end());
    return all[3] / 1e3;
}
double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }
u32 bits_for(u64 bytes, u32 row) { return 63 - __builtin_clzll(bytes / row); }
void noise(char* p, u64 bytes) {
    u64 x = 1;
    for (u64 i = 0; i < bytes / 8; i++) ((u64*)p)[i] = x = x * 6364136223846793005ull + 1;
}

void from_host(const char* name, const char* host, const char* mapped, u64 bytes, char* out, double link,
               std::vector<u32> widths) {
    for (u32 row : widths) {
        printf("%s, random rows of %5u B:", name, row);
        const u32 bits = bits_for(bytes, row), rows = (256 << 20) / row;
        for (int blocks : {2, 4, 8, 16, 132}) {
            const double t = seconds([&](int run) {
                copy_rows<8><<<blocks, 1024>>>((const uint4*)mapped, (uint4*)out, row / 16, rows, bits, run);
            });
            printf("  %d SMs %.0f%%", blocks, 100.0 * rows * row / t / link);
        }
        std::vector<char> back(row);
        OK(cudaMemcpy(back.data(), out + (u64)(rows - 1) * row, row, cudaMemcpyDeviceToHost));
        puts(memcmp(back.data(), host + (u64)row_of(rows - 1, bits, 7) * row, row) ? "  WRONG" : "");
    }
}

__global__ void stay_busy(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {
    }
}

double thread_seconds() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// What a wait for the whole device does beside a long kernel, on a thread of its own, as a loader's is.
void barrier(const char* name, cudaError_t (*wait)()) {
    cudaStream_t busy, other;
    cudaStreamCreateWithFlags(&busy, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    bool waited;
    double took, spun;
    auto relaxed = [&] {
        cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
        cudaThreadExchangeStreamCaptureMode(&mode);
        const double start = now(), used = thread_seconds();
        wait();
        took = now() - start, spun = thread_seconds() - used;
        waited = cudaStreamQuery(busy) == cudaSuccess;
    };
    stay_busy<<<1, 1, 0, busy>>>(400'000'000);
    std::thread waiter(relaxed);
    usleep(20'000);
    const double start = now();
    stay_busy<<<1, 1, 0, other>>>(0);
    const double launch = now() - start;
    waiter.join();
    printf("%s: %s for a kernel, in %.0f ms on %.2f cores; another thread's launch takes %.2f ms meanwhile; ", name,
           waited ? "waits" : "DOES NOT WAIT", took * 1e3, spun / took, launch * 1e3);
    OK(cudaDeviceSynchronize());

    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(other, cudaStreamCaptureModeGlobal));
    stay_busy<<<1, 1, 0, other>>>(0);
    std::thread(relaxed).join();
    puts(cudaStreamEndCapture(other, &graph) ? "it breaks a capture" : "a capture survives");
    cudaGetLastError();
}

int main(int count, char** folders) {
    setvbuf(stdout, nullptr, _IONBF, 0);
    const u64 G = 1ull << 30;
    barrier("freeing 2 MiB", [] {
        void* token;
        const cudaError_t error = cudaMalloc(&token, 2 << 20);
        return error ? error : cudaFree(token);
    });
    barrier("synchronizing", [] { return cudaDeviceSynchronize(); });
    char *in, *out, *pinned;
    OK(cudaMalloc(&in, 2 * G));
    OK(cudaMalloc(&out, 2 * G));
    double start = now();
    OK(cudaHostAlloc(&pinned, 8 * G, cudaHostAllocMapped));
    printf("pinning fresh memory: %.1f GB/s\n", 8 * G / (now() - start) / 1e9);
    noise(pinned, 8 * G);
    const double link = 2 * G / seconds([&](int) { cudaMemcpyAsync(in, pinned, 2 * G, cudaMemcpyHostToDevice); });
    const double copy = 2.0 * G / seconds([&](int) { cudaMemcpyAsync(out, in, G, cudaMemcpyDeviceToDevice); });
    printf("pinned upload %.1f GB/s; device copy %.0f GB/s read plus written\n", link / 1e9, copy / 1e9);
    auto share = [&](const char* name, double bytes, double t) {
        printf("gather %s: %.0f%% of the copy\n", name, 100 * bytes / t / copy);
    };
    for (u32 scale : {1, 8}) {
        printf("slabs of about %u MiB\n", 128 * scale);
        u32 rows = scale << 20;
        share("narrow, features alone", rows * 224.0, seconds([&](int run) {
                  copy_rows<4><<<rows * 7 / 1024, 256>>>((uint4*)in, (uint4*)out, 7, rows, 23, run);
              }));
        share("narrow, label beside its row", rows * 240.0, seconds([&](int run) {
                  narrow_together<<<rows * 8 / 1024, 256>>>((uint4*)in, (uint4*)out, (uint2*)(out + G), rows, 23, run);
              }));
        rows = 40960 * scale;
        share("images", rows * 784 * 5.0, seconds([&](int run) {
                  images_f32<<<rows * 196 / 1024, 256>>>((uchar4*)in, (float4*)out, rows, 20, run);
              }));
        rows = 32768 * scale;
        share("wide", rows * 8192.0,
              seconds([&](int run) { copy_rows<4><<<rows / 4, 256>>>((uint4*)in, (uint4*)out, 256, rows, 18, run); }));
    }
    puts("The kernel reads host memory itself; shares of the pinned upload");
    from_host("pinned", pinned, pinned, 8 * G, out, link, {112, 128, 256, 512, 784, 1024, 4096, 16384});

    cublasHandle_t blas;
    cublasCreate(&blas);
    cudaStream_t model, feed;
    cudaStreamCreateWithFlags(&model, cudaStreamNonBlocking);
    cudaStreamCreateWithPriority(&feed, cudaStreamNonBlocking, -1);
    cublasSetStream(blas, model);
    std::vector<__nv_bfloat16> values(2 << 26);
    for (u64 i = 0; i < values.size(); i++) values[i] = (signed char)pinned[8 * i + 7] / 128.f;
    OK(cudaMemcpy(in, values.data(), values.size() * 2, cudaMemcpyHostToDevice));
    auto products = [&](int) {
        float one = 1, zero = 0;
        for (int i = 0; i < 20; i++)
            cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 8192, 8192, 8192, &one, in, CUDA_R_16BF, 8192,
                         in + (128 << 20), CUDA_R_16BF, 8192, &zero, in + G, CUDA_R_16BF, 8192, CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT);
    };
    seconds(products, model);
    for (int blocks : {0, 2, 4}) {
        const double alone = seconds(products, model);
        for (int i = 0; i < 60; i++) {
            if (blocks)
                copy_rows<8><<<blocks, 1024, 0, feed>>>((uint4*)pinned, (uint4*)out, 256, 65536, 21, i);
            else
                cudaMemcpyAsync(out, pinned, 256 << 20, cudaMemcpyHostToDevice, feed);
        }
        printf("matrix products beside %s (%d SMs): %.2fx their time alone\n",
               blocks ? "a kernel that reads the host" : "the copy engine", blocks, seconds(products, model) / alone);
        OK(cudaDeviceSynchronize());
    }

    for (int folder = 1; folder < count; folder++) {
        const std::string path = std::string(folders[folder]) + "/probe.bin";
        int file = open(path.c_str(), O_RDWR | O_CREAT, 0600);
        for (u64 at = 0; at < 4 * G; at += G)
            if (write(file, pinned + at, G) != (ssize_t)G) return puts("short write");
        close(file);
        // Only a shared, read-only mapping: registering a private one did not return within a minute.
        file = open(path.c_str(), O_RDONLY);
        char* map = (char*)mmap(nullptr, 4 * G, PROT_READ, MAP_SHARED, file, 0);
        start = now();
        const cudaError_t error = cudaHostRegister(map, 4 * G, cudaHostRegisterReadOnly | cudaHostRegisterMapped);
        printf("%s: register: %s, %.1f GB/s\n", folders[folder], cudaGetErrorString(error),
               4 * G / (now() - start) / 1e9);
        cudaGetLastError();
        if (!error) {
            printf("  upload from it: %.0f%%\n", 100 * 2 * G / seconds([&](int) {
                                                     cudaMemcpyAsync(out, map, 2 * G, cudaMemcpyHostToDevice);
                                                 }) / link);
            for (u64 block : {4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20}) {
                const u32 blocks = G / 4 / block;
                auto from = [&](u32 i, int run) { return map + row_of(i, bits_for(4 * G, block), run) * block; };
                const double single = seconds([&](int run) {
                    for (u32 i = 0; i < blocks; i++)
                        cudaMemcpyAsync(out + i * block, from(i, run), block, cudaMemcpyHostToDevice);
                });
#if CUDART_VERSION >= 13000
                const double batched = seconds(
                    [&](int run) {
                        std::vector<void*> to(blocks);
                        std::vector<const void*> sources(blocks);
                        std::vector<size_t> sizes(blocks, block);
                        for (u32 i = 0; i < blocks; i++) to[i] = out + i * block, sources[i] = from(i, run);
                        cudaMemcpyAttributes how = {};
                        how.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
                        size_t first = 0;
                        OK(cudaMemcpyBatchAsync(to.data(), sources.data(), sizes.data(), blocks, &how, &first, 1,
                                                feed));
                    },
                    feed);
                printf("  in random blocks of %llu KiB: %.0f%% in one batch\n", block >> 10, 25 * G / batched / link);
#endif
                printf("  in random blocks of %llu KiB: %.0f%% one by one\n", block >> 10, 25 * G / single / link);
            }
            char* mapped;
            OK(cudaHostGetDevicePointer((void**)&mapped, map, 0));
            from_host("  file", map, mapped, 4 * G, out, link, {112, 784, 4096, 65536});
            OK(cudaHostUnregister(map));
        }
        munmap(map, 4 * G);
        close(file);
        unlink(path.c_str());
    }
}
