// The algorithms of blocks.rs, as they are written in CUDA C++: sizes that are constants, 32-bit
// indices, 16-byte loads, rows kept in registers, and no checks.
#include <cuda_fp16.h>
#include <mma.h>

constexpr int THREADS = 256;

template <class Combine> __device__ float block_reduce(float value, float* partials, Combine combine) {
    for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
    __syncthreads();
    value = partials[0];
    for (int warp = 1; warp < THREADS / 32; warp++) value = combine(value, partials[warp]);
    return value;
}

// A block takes a row of 4,096.
constexpr int QUADS = 4;

extern "C" __global__ __launch_bounds__(THREADS) void layer_norm(
    const float4* __restrict__ x, const float4* __restrict__ gain, const float4* __restrict__ bias, float4* __restrict__ y) {
    __shared__ float partials[2][THREADS / 32];
    constexpr float n = 4 * QUADS * THREADS;
    auto add = [](float a, float b) { return a + b; };
    unsigned first = blockIdx.x * QUADS * THREADS + threadIdx.x;
    float4 own[QUADS];
    float sum = 0, squares = 0;
    for (int i = 0; i < QUADS; i++) own[i] = x[first + i * THREADS];
    for (float4 v : own) sum += v.x + v.y + v.z + v.w;
    float mean = block_reduce(sum, partials[0], add) / n;
    for (float4& v : own) {
        v = make_float4(v.x - mean, v.y - mean, v.z - mean, v.w - mean);
        squares += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
    }
    float scale = rsqrtf(block_reduce(squares, partials[1], add) / n + 1e-5f);
    for (int i = 0; i < QUADS; i++) {
        float4 v = own[i], g = gain[i * THREADS + threadIdx.x], b = bias[i * THREADS + threadIdx.x];
        y[first + i * THREADS] = make_float4(v.x * scale * g.x + b.x, v.y * scale * g.y + b.y, v.z * scale * g.z + b.z, v.w * scale * g.w + b.w);
    }
}

extern "C" __global__ __launch_bounds__(THREADS) void softmax(const float4* __restrict__ x, float4* __restrict__ y) {
    __shared__ float partials[2][THREADS / 32];
    unsigned first = blockIdx.x * QUADS * THREADS + threadIdx.x;
    float4 own[QUADS];
    float most = -3e38f, total = 0;
    for (int i = 0; i < QUADS; i++) own[i] = x[first + i * THREADS];
    for (float4 v : own) most = fmaxf(fmaxf(fmaxf(most, v.x), fmaxf(v.y, v.z)), v.w);
    most = block_reduce(most, partials[0], [](float a, float b) { return fmaxf(a, b); });
    for (float4& v : own) {
        v = make_float4(expf(v.x - most), expf(v.y - most), expf(v.z - most), expf(v.w - most));
        total += v.x + v.y + v.z + v.w;
    }
    float scale = 1 / block_reduce(total, partials[1], [](float a, float b) { return a + b; });
    for (int i = 0; i < QUADS; i++) y[first + i * THREADS] = make_float4(own[i].x * scale, own[i].y * scale, own[i].z * scale, own[i].w * scale);
}

// Starts to copy a tile to padded rows of shared memory, 16 bytes at a time.
template <int Rows, int Padded> __device__ void load(__half (&tile)[Rows][Padded], const __half* corner, unsigned stride) {
    constexpr unsigned pieces = Padded / 8 - 1;
#pragma unroll
    for (unsigned start = 0; start < Rows; start += THREADS / pieces) {
        unsigned row = start + threadIdx.x / pieces, column = threadIdx.x % pieces * 8;
        unsigned to = __cvta_generic_to_shared(&tile[row][column]);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(corner + row * stride + column));
    }
}

struct __align__(32) Tiles { __half a[128][64 + 8], b[64][128 + 8]; };

// Square matrices, whose side is a multiple of 128. It needs shared memory for two `Tiles`.
extern "C" __global__ __launch_bounds__(THREADS, 2) void tensor_matmul(
    unsigned side, const __half* __restrict__ a, const __half* __restrict__ b, float* __restrict__ c) {
    using namespace nvcuda::wmma;
    extern __shared__ Tiles stages[];
    unsigned row = blockIdx.y * 128, column = blockIdx.x * 128, top = threadIdx.x / 128 * 64, left = threadIdx.x / 32 % 4 * 32;
    fragment<accumulator, 16, 16, 16, float> sums[4][2];
#pragma unroll
    for (int i = 0; i < 8; i++) fill_fragment(sums[i / 2][i % 2], 0.0f);
    auto load_both = [=](Tiles& tiles, unsigned start) {
        load(tiles.a, a + row * side + start, side);
        load(tiles.b, b + start * side + column, side);
    };
    load_both(stages[0], 0);
    for (unsigned step = 0; step < side / 64; step++) {
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        if (step + 1 < side / 64) load_both(stages[(step + 1) % 2], 64 * (step + 1));
        const Tiles& now = stages[step % 2];
#pragma unroll
        for (int k = 0; k < 64; k += 16) {
            fragment<matrix_a, 16, 16, 16, __half, row_major> rows[4];
            fragment<matrix_b, 16, 16, 16, __half, row_major> columns[2];
#pragma unroll
            for (int m = 0; m < 4; m++) load_matrix_sync(rows[m], &now.a[top + 16 * m][k], 64 + 8);
#pragma unroll
            for (int n = 0; n < 2; n++) load_matrix_sync(columns[n], &now.b[k][left + 16 * n], 128 + 8);
#pragma unroll
            for (int i = 0; i < 8; i++) mma_sync(sums[i / 2][i % 2], rows[i / 2], columns[i % 2], sums[i / 2][i % 2]);
        }
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        store_matrix_sync(c + (row + top + i / 2 * 16) * side + column + left + i % 2 * 16, sums[i / 2][i % 2], side, mem_row_major);
    }
}
