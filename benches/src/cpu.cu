// The kernels of `cpu.rs`, written as they would be for a GPU. The sums take blocks of 256 threads.

extern "C" __global__ void saxpy(int n, float a, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void cpu_reduce(const unsigned* input, unsigned* total) {
    __shared__ unsigned sums[256];
    sums[threadIdx.x] = input[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
    }
    if (threadIdx.x == 0) atomicAdd(total, sums[0]);
}

extern "C" __global__ void cpu_reduce_shuffles(const unsigned* input, unsigned* total) {
    unsigned sum = input[blockIdx.x * blockDim.x + threadIdx.x];
    for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}
