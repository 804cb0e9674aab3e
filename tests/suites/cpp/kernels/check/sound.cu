// Correct kernels that look like the planted bugs. They run as those do, and each leaves 8128 in `out[0]`.
#include <cuda_fp16.h>
#include "kernel.h"

KERNEL(tree_with_syncwarp) {
    __shared__ volatile int sums[64];
    sums[T] = in[ID];
    __syncthreads();
    if (T >= 32) return;
    for (int step = 32; step > 0; step /= 2) {
        int sum = sums[T] + sums[T + step];
        __syncwarp();
        sums[T] = sum;
        __syncwarp();
    }
    if (T == 0) atomicAdd(out, sums[0]);
}
KERNEL(lanes_that_meet_in_pairs) {
    __shared__ int sums[64];
    sums[T] = in[ID];
    for (int step = 1; step < 32 && T % step == 0; step *= 2) {
        __syncwarp((1u | 1u << step) << (T % 32 & ~step));
        if (T & step) return;
        sums[T] += sums[T + step];
    }
    atomicAdd(out, sums[T]);
}
KERNEL(last_block_adds_up) {
    __shared__ bool is_last;
    fresh[ID] = in[ID];
    __threadfence();
    __syncthreads();
    if (T == 0) is_last = atomicAdd(part, 1) == 1;
    __syncthreads();
    if (is_last) atomicAdd(out, fresh[T] + fresh[64 + T]);
}
KERNEL(last_thread_resets_the_count) {
    if (atomicAdd(part, 1) == 127) *part = 0, out[0] = 8128;
}
KERNEL(spin_lock) {
    while (atomicCAS(part, 0, 1) != 0) {}
    __threadfence();
    out[0] += in[ID];
    __threadfence();
    atomicExch(part, 0);
}
KERNEL(first_block_waits_for_the_second) {
    volatile int* is_ready = part;
    fresh[ID] = in[ID];
    __syncthreads();
    if (ID == 64) __threadfence(), *is_ready = 1;
    if (ID == 0) while (!*is_ready) {}
    __syncthreads();
    if (blockIdx.x == 0) atomicAdd(out, fresh[T] + fresh[64 + T]);
}
KERNEL(handed_on_twice) {
    if (ID == 0) out[0] = 8000, __threadfence(), atomicExch(&part[0], 1);
    if (ID == 64) {
        while (!atomicAdd(&part[0], 0)) {}
        __threadfence(), atomicExch(&part[1], 1);
    }
    if (ID == 96) {
        while (!__atomic_load_n(&part[1], __ATOMIC_ACQUIRE)) {}
        out[0] += 128;
    }
}
KERNEL(loop_of_compare_and_swap) {
    int old = *out, guess;
    do guess = old, old = atomicCAS(out, guess, guess + in[ID]);
    while (old != guess);
}
KERNEL(all_write_the_same) {
    __shared__ int total;
    total = 8128;
    out[0] = total;
}
KERNEL(neighbouring_bytes) {
    ((char*)fresh)[ID] = in[ID];
    __syncthreads();
    atomicAdd(out, ((char*)fresh)[ID ^ 1]);
}
KERNEL(last_half_of_a_view) {
    if (ID == 0) ((__half*)part)[198] = 1;
    if (ID == 1) atomicAdd((__half*)part + 199, __half(1));
    atomicAdd(out, in[ID]);
}
struct Padded { char tag; int value; };
KERNEL(struct_with_padding) {
    __shared__ Padded items[64];
    items[T].tag = 1, items[T].value = in[ID];
    __syncthreads();
    Padded item = items[63 - T];
    atomicAdd(out, item.tag * item.value);
}
struct Short { char tag; short value; };
struct alignas(4) Word { char tag, value; };
struct alignas(2) Half { char value; };
KERNEL(small_structs_with_padding) {
    __shared__ Short shorts[64];
    __shared__ Half halves[64];
    Word* words = (Word*)fresh;
    shorts[T].tag = words[ID].tag = halves[T].value = 1, shorts[T].value = words[ID].value = in[ID];
    __syncthreads();
    Short one = shorts[63 - T];
    Word other = words[ID ^ 63];
    Half third = halves[63 - T];
    atomicAdd(out, (one.tag * one.value + other.tag * other.value) * third.value / 2);
}
KERNEL(written_by_the_c_library) {
    frexpf(in[ID] + 1, &fresh[ID]);
    atomicAdd(out, in[ID] + (fresh[ID] > 8));
}
__constant__ int ones[2] = {1, 1};
KERNEL(memory_of_its_own) {
    int local[4] = {0, 1, 0, 1}, *heap = new int[2];
    heap[T % 2] = in[ID];
    atomicAdd(out, heap[T % 2] * local[T % 2 * 2 + 1] * ones[T % 2] * ("ab"[T % 2] != 0));
    delete[] heap;
}
KERNEL(widened_loads) {
    *(char*)&fresh[ID] = in[ID];
    Word word = reinterpret_cast<Word&>(fresh[ID]);
    int masked = *(unsigned*)&(fresh[ID]) & 255, at_once = *(fresh + ID) & 255;
    atomicAdd(out, (word.tag + masked + at_once) / 3);
}
KERNEL(widened_through_a_reference) {
    int& own = fresh[ID];
    *(char*)&own = in[ID];
    Word word = reinterpret_cast<Word&>(own);
    atomicAdd(out, word.tag);
}
KERNEL(sizes_whole_and_hidden) {
    dim3 grid = gridDim;
    int blocks = gridDim.x, threads = blockDim.x * blockDim.y;
    {
        dim3 gridDim(3);
        blocks += gridDim.x + grid.x;
    }
    if (blocks == 7 && threads == 64) atomicAdd(out, in[ID]);
}
