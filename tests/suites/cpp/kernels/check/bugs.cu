// Planted bugs. A comment names the kind on the line where each is found, and marks the other side of a race.
// Each kernel runs as 2 blocks of 64 threads, with 256 bytes of dynamic shared memory.
#include "kernel.h"

KERNEL(no_guard) {
    part[ID] = in[ID];  // OutOfBounds
}
KERNEL(guard_off_by_one) {
    if (ID <= n) part[ID] = 1;  // OutOfBounds
}
KERNEL(stencil_left_edge) {
    out[ID] = in[ID] - in[ID - 1];  // OutOfBounds
}
KERNEL(stencil_right_edge) {
    out[ID] = in[ID + 1] - in[ID];  // OutOfBounds
}
KERNEL(terminator_past_the_end) {
    if (ID == 0) ((char*)out)[128 * sizeof(int)] = 0;  // OutOfBounds
}
KERNEL(vector_tail) {
    if (ID * 4 < n + 2) out[ID] = ((const int4*)part)[ID].x;  // OutOfBounds
}
KERNEL(histogram_bin) {
    atomicAdd(&out[in[ID] * 2], 1);  // OutOfBounds
}
KERNEL(copy_too_long) {
    if (ID == 0) memcpy(part, in, 128 * sizeof(int));  // OutOfBounds
}
KERNEL(null_pointer) {
    const int* bias = n > 1000 ? in : nullptr;
    out[ID] = bias[ID];  // OutOfBounds
}
__device__ int table[100];
KERNEL(global_table) {
    out[ID] = table[ID];  // OutOfBounds
}
KERNEL(tile_too_small) {
    __shared__ int tile[32];
    tile[T] = in[ID];  // OutOfBounds
    __syncthreads();
    out[ID] = tile[T % 32];
}
KERNEL(halo_before_tile) {
    __shared__ int tile[64];
    tile[T] = in[ID];
    __syncthreads();
    out[ID] = tile[T - 1];  // OutOfBounds
}
KERNEL(dynamic_size_in_elements) {
    extern __shared__ double wide[];
    wide[T] = in[ID];  // OutOfBounds
    __syncthreads();
    out[ID] = wide[63 - T];
}
KERNEL(dropped_buffer) {
    out[ID] = freed[ID];  // UseAfterFree
}
KERNEL(freed_in_kernel) {
    int* volatile scratch = (int*)malloc(16);
    scratch[0] = ID;
    free(scratch);
    out[ID] = scratch[0];  // UseAfterFree
}
KERNEL(vector_at_odd_offset) {
    if (ID < 8) ((int4*)out)[ID] = ((const int4*)(in + 1))[ID];  // Misaligned
}
KERNEL(doubles_after_ints) {
    extern __shared__ int words[];
    double* sums = (double*)(words + 3);
    if (T < 8) sums[T] = in[ID];  // Misaligned
    __syncthreads();
    out[ID] = sums[T % 8];
}
KERNEL(output_not_zeroed) {
    fresh[ID] += in[ID];  // UninitializedRead
}
KERNEL(counter_not_zeroed) {
    atomicAdd(fresh, in[ID]);  // UninitializedRead
}
KERNEL(half_written) {
    if (T % 2 == 0) fresh[ID] = in[ID];
    __syncthreads();
    out[ID] = fresh[ID ^ 1];  // UninitializedRead
}
KERNEL(shared_bins_not_zeroed) {
    __shared__ int bins[16];
    atomicAdd(&bins[in[ID] % 16], 1);  // UninitializedRead
    __syncthreads();
    out[ID] = bins[T % 16];
}
KERNEL(last_tile_not_padded) {
    __shared__ int tile[64];
    if (ID < n) tile[T] = in[ID];
    __syncthreads();
    out[ID] = tile[63 - T];  // UninitializedRead
}
KERNEL(no_barrier_after_load) {
    __shared__ int tile[64];
    tile[T] = in[ID];  // other
    out[ID] = tile[T % 32];  // Race
}
KERNEL(no_barrier_before_reuse) {
    __shared__ int tile[64];
    for (int turn = 0; turn < 2; turn++) {
        tile[T] = in[ID] + turn;  // other
        __syncthreads();
        out[ID] += tile[63 - T];  // Race
    }
}
KERNEL(scan_in_place) {
    __shared__ int sums[64];
    sums[T] = in[ID];
    for (int step = 1; step < 64; step *= 2) {
        __syncthreads();
        if (T >= step) sums[T] += sums[T - step];  // Race, other
    }
    out[ID] = sums[T];
}
KERNEL(volatile_warp_sum) {
    __shared__ volatile int sums[64];
    sums[T] = in[ID];
    __syncthreads();
    if (T < 32) for (int step = 32; step > 0; step /= 2) sums[T] += sums[T + step];  // Race, other
    if (T == 0) out[blockIdx.x] = sums[0];
}
KERNEL(no_syncwarp) {
    __shared__ int lanes[64];
    lanes[T] = in[ID];  // other
    out[ID] = lanes[T & ~1];  // Race
}
KERNEL(syncwarp_for_a_block) {
    __shared__ int tile[64];
    tile[T] = in[ID];  // other
    __syncwarp();
    out[ID] = tile[T % 32];  // Race
}
KERNEL(shared_counter_zeroed_late) {
    __shared__ int count;
    if (T == 0) count = 0;  // other
    atomicAdd(&count, 1);  // Race
    __syncthreads();
    out[ID] = count;
}
KERNEL(sum_without_atomics) {
    out[0] += in[ID];  // Race, other
}
KERNEL(block_index_forgotten) {
    out[T] = in[ID];  // Race, other
}
KERNEL(stencil_in_place) {
    int right = out[(ID + 1) % 128];  // Race
    __syncthreads();
    out[ID] = right + 1;  // other
}
KERNEL(barrier_for_a_grid) {
    out[ID] = in[ID];  // other
    __syncthreads();
    fresh[ID] = out[T];  // Race
}
KERNEL(total_read_too_soon) {
    atomicAdd(out, in[ID]);  // Race
    __syncthreads();
    fresh[ID] = out[0];  // other
}
KERNEL(last_block_without_fence) {
    if (T != 0) return;
    out[1 + blockIdx.x] = in[ID];  // other
    if (atomicAdd(out, 1) == 1) out[3] = out[1] + out[2];  // Race
}
KERNEL(fence_of_a_block_only) {
    if (T != 0) return;
    out[1 + blockIdx.x] = in[ID];  // other
    __threadfence_block();
    if (atomicAdd(out, 1) == 1) out[3] = out[1] + out[2];  // Race
}
KERNEL(input_as_scratch) {
    const_cast<int*>(in)[ID] *= 2;  // WriteToConst
}
KERNEL(barrier_in_guard) {
    if (ID < n) {
        out[ID] = in[ID];
        __syncthreads();  // DivergentBarrier
    }
}
KERNEL(barrier_in_each_branch) {
    if (T % 2 == 0) {
        out[ID] = 1;
        __syncthreads();  // DivergentBarrier
    } else {
        __syncthreads();
        out[ID] = in[ID];
    }
}
KERNEL(barrier_in_uneven_loop) {
    for (int i = T; i < n; i += 64) {
        out[ID] += in[i];
        __syncthreads();  // DivergentBarrier
    }
}
KERNEL(full_mask_in_branch) {
    if (T < 16) out[ID] = __shfl_down_sync(0xffffffff, in[ID], 8);  // InvalidMask
}
KERNEL(mask_without_the_caller) {
    __syncwarp(0x0000ffff);  // InvalidMask
}
KERNEL(mean_of_nothing) {
    out[ID] = n / in[ID];  // DivisionByZero
}
KERNEL(remainder_by_zero) {
    out[ID] = in[ID] % out[ID];  // DivisionByZero
}
