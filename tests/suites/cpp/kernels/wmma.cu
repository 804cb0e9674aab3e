// `nvcuda::wmma`. Each check holds with NVIDIA's own headers too.
#include <cuda_bf16.h>
#include <mma.h>

#include "check.h"

using namespace nvcuda::wmma;

constexpr int STRIDE = 48;

// Small numbers, whose products and sums every type holds exactly. Each warp has its own.
__device__ int left(int warp, int row, int k) { return (row * 5 + k * 3 + row * k + warp) % 7; }
__device__ int right(int warp, int k, int column) { return (k * 7 + column + k * column + 2 * warp) % 5; }

// 96 threads. The warps of `workers` each multiply, so that two that share a wave may part ways.
template <int rows, int columns, int depth, class Input, class Stored, class Sum, class LayoutA, class LayoutB>
__device__ void check_product(int* report, int workers, char* room) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    __syncthreads();
    if (!(workers >> warp & 1)) return;
    constexpr bool a_by_rows = same_type<LayoutA, row_major>::value, b_by_rows = same_type<LayoutB, row_major>::value;
    Stored* inputs = (Stored*)(room + warp * 32 * STRIDE * 4);
    Sum* sums = (Sum*)inputs;
    fragment<matrix_a, rows, columns, depth, Input, LayoutA> a;
    fragment<matrix_b, rows, columns, depth, Input, LayoutB> b;
    fragment<accumulator, rows, columns, depth, Sum> c, d;

    for (int i = lane; i < rows * depth; i += 32) {
        inputs[a_by_rows ? i / depth * STRIDE + i % depth : i % depth * STRIDE + i / depth] = (Stored)(float)left(warp, i / depth, i % depth);
    }
    __syncwarp();
    load_matrix_sync(a, inputs, STRIDE);
    __syncwarp();
    for (int i = lane; i < columns * depth; i += 32) {
        inputs[b_by_rows ? i % depth * STRIDE + i / depth : i / depth * STRIDE + i % depth] = (Stored)(float)right(warp, i % depth, i / depth);
    }
    __syncwarp();
    load_matrix_sync(b, inputs, STRIDE);
    __syncwarp();
    for (int i = lane; i < rows * columns; i += 32) sums[i / columns * STRIDE + i % columns] = (Sum)(float)i;
    __syncwarp();
    load_matrix_sync(c, sums, STRIDE, mem_row_major);

    fill_fragment(d, (Sum)0.0f);
    mma_sync(d, a, b, d);
    mma_sync(c, a, b, c);
    for (int i = 0; i < d.num_elements; i++) d.x[i] = d.x[i] + c.x[i];
    __syncwarp();
    store_matrix_sync(sums, d, STRIDE, mem_col_major);
    __syncwarp();

    bool is_right = true;
    for (int i = lane; i < rows * columns; i += 32) {
        int row = i / columns, column = i % columns, expected = i;
        for (int k = 0; k < depth; k++) expected += 2 * left(warp, row, k) * right(warp, k, column);
        is_right &= (float)sums[column * STRIDE + row] == expected;
    }
    CHECK(is_right);
}

extern "C" __global__ void products(int* report, int workers) {
    __shared__ __align__(32) char room[3 * 32 * STRIDE * 4];
    check_product<16, 16, 16, half, half, float, row_major, col_major>(report, workers, room);
    check_product<16, 16, 16, half, half, half, col_major, row_major>(report, workers, room);
    check_product<32, 8, 16, half, half, float, row_major, row_major>(report, workers, room);
    check_product<8, 32, 16, signed char, signed char, int, col_major, col_major>(report, workers, room);
#if !SIMT_CUDA || __CUDA_ARCH__ >= 800
    check_product<16, 16, 16, __nv_bfloat16, __nv_bfloat16, float, row_major, row_major>(report, workers, room);
    check_product<16, 16, 8, precision::tf32, float, float, row_major, col_major>(report, workers, room);
    check_product<8, 8, 4, double, double, double, row_major, col_major>(report, workers, room);
    CHECK(__float_to_tf32(2049.0f * (workers != 0)) == 2050.0f);
#endif
}
