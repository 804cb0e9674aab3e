#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <factor.h>

extern "C" __global__ void scale(unsigned n, float* data) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] = __half2float(__float2half(data[i] * FACTOR + OFFSET));
}

template <class T> __global__ void fill(unsigned n, T value, T* data) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] = value;
}
