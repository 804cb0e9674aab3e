// Kernels for launches that are large enough to be tried on all cores. `in` counts from 0, `out` holds ones, and nothing
// has written `fresh`. A comment says how the launch is checked. Each correct kernel leaves `ID + 1` in `out[ID]`.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int* fresh, int n)
#define T int(threadIdx.x)
#define ID int(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(elementwise) {  // all cores
    out[ID] += in[ID];
}
KERNEL(neighbours_after_a_barrier) {  // all cores
    __shared__ int tile[128];
    tile[T] = fresh[ID ^ 127] = in[ID ^ 127];
    __syncthreads();
    out[ID] += (tile[127 - T] + fresh[ID]) / 2;
}
KERNEL(sums_from_all_blocks) {  // all cores
    if (T < 200) atomicAdd(&out[ID * 5 % n], ID * 5 % n + 3);
    atomicSub(&out[n - 1 - ID], 3);
}
KERNEL(all_read_what_none_writes) {  // all cores
    if (ID > 0) out[ID] += out[0] * ID;
}
KERNEL(bytes) {  // all cores
    for (int at = 0; at < 4; at++) ((char*)fresh)[at * n + ID] = at;
    out[ID] += ID;
}
KERNEL(tickets) {  // one core
    if (ID > 0) out[atomicAdd(out, 1)] += ID;
    if (ID == n - 1) atomicExch(out, 1);
}
KERNEL(a_late_ticket) {  // one core
    out[ID] += ID;
    if (ID == n - 1) fresh[0] = atomicAdd(&out[ID], 0);
}
__device__ void atomicAdd(int* to, int* was) {
    *was = atomicAdd(to, 0);
}
KERNEL(a_ticket_in_an_overload) {  // one core
    out[ID] += ID;
    if (ID == n - 1) atomicAdd(&out[ID], fresh);
}
KERNEL(the_same_flag_from_two_blocks) {  // one core
    out[ID] += ID;
    if (ID == 0 || ID == n - 1) fresh[0] = 1;
}
KERNEL(prints_once) {  // one core
    out[ID] += ID;
    if (ID == 0) printf("the first thread\n");
    if (ID == n - 1) printf("the last thread\n");
}
KERNEL(allocates) {  // one core
    out[ID] += ID;
    if (ID == n - 1) free(malloc(4));
}
__device__ float angle = 1;
KERNEL(writes_a_variable) {  // one core
    out[ID] += ID;
    if (ID == n - 1) frexpf(angle, (int*)&angle);
}
KERNEL(waits_for_the_last_block) {  // one core
    if (ID == 0) while (atomicOr(&out[n - 1], 0) == 1) {}
    if (ID == n - 1) atomicExch(&out[ID], n);
    else out[ID] += ID;
}

KERNEL(many_overruns) {  // OutOfBounds, block 32
    out[2 * ID] = 0;
}
KERNEL(far_blocks_race) {  // Race, block 63
    if (ID == 0 || ID == n - 1) fresh[0] = ID;
}
KERNEL(a_sum_is_read_too_soon) {  // Race, block 42
    if (T == 0) atomicAdd(out, 1);
    __syncthreads();
    if (ID == 41 * 128) fresh[0] = out[0];
}
KERNEL(unwritten_before_it_is_written) {  // UninitializedRead, block 50
    if (ID == 50 * 128) out[0] = fresh[n - 1];
    fresh[ID] = 0;
}
KERNEL(the_first_bug_stops_a_later_loop) {  // DivisionByZero, block 0
    if (ID == 0) out[0] = n / in[0];
    if (ID == n - 1) while (((const volatile int*)in)[0] == 0) {}
}

// Each step is a thread, an element, what that thread does there, and what all threads wait for next.
extern "C" __global__ void steps(const int4* steps, int count, int* memory, int* seen) {
    for (int at = 0; at < count && blockIdx.x < 2; at++) {
        int4 step = steps[at];
        if (ID == step.x) {
            int* element = memory + step.y;
            if (step.z == 0) seen[at] = *element;
            if (step.z == 1) *element = 10 * at + 10;
            if (step.z == 2) atomicAdd(element, 1);
            if (step.z == 3) seen[at] = atomicAdd(element, 100);
        }
        if (step.w == 0) __syncthreads();
        if (step.w == 1) __syncwarp();
        // The lanes take turns here too, but it orders nothing.
        if (step.w == 2) __activemask();
    }
}
