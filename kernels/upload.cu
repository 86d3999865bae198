// Fetches many short pieces of registered host memory into the cache. The copy engine takes a call for each piece,
// which is too slow for pieces under a megabyte. src/device/cuda/direct.rs has the other side of these structs.

struct alignas(16) Line {
    unsigned words[4];
};

// Some bytes that lie within one aligned run of 4 KiB on the host. So do the whole lines that hold them.
struct alignas(16) Segment {
    unsigned long long from;
    unsigned to;
    unsigned bytes;
};

struct Upload {
    const Segment* segments;
    unsigned char* target;
    unsigned long long count;
};

// Writes the bytes of a line that starts `at` bytes into a segment, or before it.
__device__ __forceinline__ void write_line(const Line& line, unsigned char* to, int at, int bytes) {
    const unsigned address = unsigned(reinterpret_cast<unsigned long long>(to)) + at;
    const bool whole = at >= 0 && at + 16 <= bytes;
    if (whole && address % 16 == 0) {
        *reinterpret_cast<Line*>(to + at) = line;
    } else if (whole && address % 4 == 0) {
#pragma unroll
        for (int word = 0; word < 4; word++) reinterpret_cast<unsigned*>(to + at)[word] = line.words[word];
    } else {
#pragma unroll
        for (int byte = 0; byte < 16; byte++)
            if (unsigned(at + byte) < unsigned(bytes)) to[at + byte] = line.words[byte / 4] >> byte % 4 * 8;
    }
}

// A warp takes a segment. It asks for 2 KiB before it writes any, because the link's latency is long.
extern "C" __global__ void __launch_bounds__(1024) upload(const Upload job) {
    constexpr int LANES = 32, STEP = LANES * 16, HELD = 4;
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, warps = gridDim.x * blockDim.x / LANES;
    for (unsigned index = thread / LANES; index < job.count; index += warps) {
        const Segment segment = job.segments[index];
        const unsigned char* from = reinterpret_cast<const unsigned char*>(segment.from);
        const int bytes = segment.bytes;
        // Starting on 128 bytes keeps each request that crosses the link whole.
#pragma unroll 1
        for (int at = int(thread % LANES * 16) - int(segment.from % 128); at < bytes; at += HELD * STEP) {
            Line held[HELD];
#pragma unroll
            for (int k = 0; k < HELD; k++)
                if (at + k * STEP < bytes) held[k] = *reinterpret_cast<const Line*>(from + at + k * STEP);
#pragma unroll
            for (int k = 0; k < HELD; k++)
                if (at + k * STEP < bytes) write_line(held[k], job.target + segment.to, at + k * STEP, bytes);
        }
    }
}
