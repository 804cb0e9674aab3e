// Another library, built by nvcc with its own copy of CUDA's runtime.

__global__ void add(unsigned amount, unsigned* data) { data[threadIdx.x] += amount; }

struct Exports {
    const void* kernel;
    cudaError_t (*launcher)(const void*, dim3, dim3, void**, size_t, cudaStream_t);
    unsigned* memory;
    cudaStream_t stream;
    cudaEvent_t event;
};

// Gives away `bytes` of memory set to 1s, a stream, and an event that follows the setting.
extern "C" int exports(size_t bytes, Exports* out) {
    out->kernel = (const void*)add;
    out->launcher = cudaLaunchKernel;
    return cudaMalloc(&out->memory, bytes) || cudaStreamCreateWithFlags(&out->stream, cudaStreamNonBlocking) ||
           cudaEventCreate(&out->event) || cudaMemsetAsync(out->memory, 1, bytes, out->stream) ||
           cudaEventRecord(out->event, out->stream);
}
