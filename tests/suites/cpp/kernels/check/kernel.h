// `in` holds 0 to 127, `out` has 128 zeros, and nothing has written the 128 elements of `fresh`. `part` is a view of
// the first `n`, which is 100, of 128 zeros. `freed` points to a buffer that was dropped.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int* fresh, int* part, int* freed, int n)
#define T int(threadIdx.x)
#define ID int(blockIdx.x * blockDim.x + threadIdx.x)
