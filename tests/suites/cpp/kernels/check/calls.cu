// Bugs in what a call takes or returns, marked and run as those of `bugs.cu` are.
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include "kernel.h"

KERNEL(vector_from_a_call) {
    ((int2*)out)[ID] = make_int2(ID, n);  // OutOfBounds
}
KERNEL(half_from_a_call) {
    ((__half*)part)[2 * ID] = __float2half(ID);  // OutOfBounds
}
KERNEL(half_into_a_call) {
    out[ID] = __half2float(((const __half*)fresh)[ID]);  // UninitializedRead
}
__device__ int2 operator+(int2 a, int2 b) { return {a.x + b.x, a.y + b.y}; }
KERNEL(own_operator) {
    int2* pairs = (int2*)out;
    pairs[0] = pairs[0] + make_int2(1, ID);  // Race, other
}
struct Row { int values[25]; };
__device__ __attribute__((noinline)) Row row_of(int value) { return {{value}}; }
KERNEL(large_struct_from_a_call) {
    if (ID < 5) ((Row*)part)[ID] = row_of(ID);  // OutOfBounds
}
KERNEL(result_of_the_c_library) {
    frexpf(ID, &part[ID]);  // OutOfBounds
}
KERNEL(built_in_copy) {
    if (ID == 0) __builtin_memcpy(part + 98, in, 12);  // OutOfBounds
}
__device__ int neighbour(const int* from);
KERNEL(dialect_within_a_function) {
    for (int turn = 0; turn < n; turn++) out[ID] += turn > 90 ? neighbour(in + ID) : __ldg(in);
}
__device__ int neighbour(const int* from) {
    return __ldg(from + 1);  // OutOfBounds
}
__device__ int* slot(int* all) { return all + ID; }
KERNEL(function_within_the_dialect) {
    atomicAdd(slot(part), 1);  // OutOfBounds
}
KERNEL(asynchronous_copy_at_odd_offset) {
    __shared__ int4 tile[8];
    if (T < 8) __pipeline_memcpy_async(&tile[T], in + 4 * T + 1, 16);  // Misaligned
}
