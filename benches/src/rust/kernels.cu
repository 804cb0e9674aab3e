// The algorithms of kernels.rs, as they are written in CUDA C++: 32-bit indices and no checks.

constexpr unsigned TILE = 16;

extern "C" __global__ void saxpy(unsigned n, float a, const float* __restrict__ x, float* __restrict__ y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    return value;
}

extern "C" __global__ void reduce(unsigned n, const float* __restrict__ values, float* total) {
    __shared__ float partials[32];
    float sum = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += values[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum = warp_sum(threadIdx.x < blockDim.x / 32 ? partials[threadIdx.x] : 0);
        if (threadIdx.x == 0) atomicAdd(total, sum);
    }
}

extern "C" __global__ void matmul(unsigned side, const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    unsigned x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
    for (unsigned start = 0; start < side; start += TILE) {
        a_tile[y][x] = a[row * side + start + x];
        b_tile[y][x] = b[(start + y) * side + column];
        __syncthreads();
        for (unsigned k = 0; k < TILE; ++k) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    c[row * side + column] = sum;
}

extern "C" __global__ void mandelbrot(unsigned side, float pixel_size, unsigned max_steps, unsigned* image) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    float c_re = fmaf(x, pixel_size, -2.25f), c_im = fmaf(y, pixel_size, -1.5f), re = 0, im = 0;
    unsigned steps = 0;
    for (; steps < max_steps && fmaf(re, re, im * im) <= 4; ++steps) {
        float next = fmaf(re, re, fmaf(-im, im, c_re));
        im = fmaf(re + re, im, c_im);
        re = next;
    }
    image[y * side + x] = steps;
}
