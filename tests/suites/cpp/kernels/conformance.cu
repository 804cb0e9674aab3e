// Seven classic kernels, written as they would be for any one vendor.
#include <cuda_runtime.h>
#include <math.h>
#include <stdint.h>

#define TILE 16
#define FULL_MASK 0xffffffff

extern "C" __global__ void matmul(int rows, int inner, int columns, const float* a, const float* b, float* c) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < inner; start += TILE) {
        tile_a[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        tile_b[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}

// Every thread gets the result.
template <class T, class Op> __device__ T block_reduce(T value, Op op) {
    __shared__ T partial[32];
    for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) value = op(value, __shfl_xor_sync(FULL_MASK, value, lanes));
    __syncthreads();
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    value = partial[0];
    for (int warp = 1; warp < blockDim.x / warpSize; warp++) value = op(value, partial[warp]);
    return value;
}

extern "C" __global__ void reduce(size_t n, const uint32_t* __restrict__ in, unsigned long long* total) {
    uint64_t sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += in[i];
    sum = block_reduce(sum, [](uint64_t a, uint64_t b) { return a + b; });
    if (threadIdx.x == 0) atomicAdd(total, (unsigned long long)sum);
}

// An inclusive scan of each block's part, and each part's total.
extern "C" __global__ void scan(unsigned n, int* data, int* totals) {
    extern __shared__ int sums[];
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    sums[threadIdx.x] = i < n ? data[i] : 0;
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        int earlier = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
        __syncthreads();
        sums[threadIdx.x] += earlier;
    }
    if (i < n) data[i] = sums[threadIdx.x];
    if (totals && threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = sums[threadIdx.x];
}

extern "C" __global__ void add_totals(unsigned n, int* data, const int* totals) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (blockIdx.x > 0 && i < n) data[i] += totals[blockIdx.x - 1];
}

extern "C" __global__ void histogram(unsigned n, const uint8_t* in, unsigned* bins) {
    __shared__ unsigned own[256];
    for (unsigned bin = threadIdx.x; bin < 256; bin += blockDim.x) own[bin] = 0;
    __syncthreads();
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[in[i]], 1);
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&bins[bin], own[bin]);
}

extern "C" __global__ void transpose(int rows, int columns, const float* in, float* out) {
    __shared__ float tile[TILE][TILE + 1];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE, column = blockIdx.x * TILE;
    if (row + y < rows && column + x < columns) tile[y][x] = in[(row + y) * columns + column + x];
    __syncthreads();
    if (row + x < rows && column + y < columns) out[(column + y) * rows + row + x] = tile[x][y];
}

// One block for each row.
extern "C" __global__ void softmax(int columns, const float* in, float* out) {
    in += blockIdx.x * columns, out += blockIdx.x * columns;
    float most = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) most = fmaxf(most, in[i]);
    most = block_reduce(most, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += expf(in[i] - most);
    sum = block_reduce(sum, [](float a, float b) { return a + b; });
    for (int i = threadIdx.x; i < columns; i += blockDim.x) out[i] = expf(in[i] - most) / sum;
}

// The five-point Laplacian, with the edges repeated.
extern "C" __global__ void stencil(int rows, int columns, const float* in, float* out) {
    __shared__ float tile[TILE + 2][TILE + 2];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    for (int i = threadIdx.y * TILE + threadIdx.x; i < (TILE + 2) * (TILE + 2); i += TILE * TILE) {
        int y = i / (TILE + 2), x = i % (TILE + 2);
        tile[y][x] = in[min(max(top + y - 1, 0), rows - 1) * columns + min(max(left + x - 1, 0), columns - 1)];
    }
    __syncthreads();
    int x = threadIdx.x + 1, y = threadIdx.y + 1;
    if (top + y > rows || left + x > columns) return;
    out[(top + y - 1) * columns + left + x - 1] = tile[y - 1][x] + tile[y + 1][x] + tile[y][x - 1] + tile[y][x + 1] - 4 * tile[y][x];
}
