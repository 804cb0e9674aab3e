// A function that AMD's runtime would call as it loads the code object.
__device__ int value;
__attribute__((constructor)) __device__ void set() { value = 1; }
extern "C" __global__ void get(int* out) { *out = value; }
