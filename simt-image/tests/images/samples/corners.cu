// What signatures.cu leaves out: large alignments, a long parameter list, globals and relocations.
struct alignas(64) Wide { float v[16]; };
struct alignas(32) Half { float v[8]; };
struct Huge { unsigned v[1200]; };

__device__ int counter = 3;
__device__ int* pointer = &counter;
__device__ __noinline__ float helper(float x, Half h) { return x * h.v[*pointer]; }

extern "C" __global__ void aligned(float* out, Wide w, char c, Half h, int i) {
    *out = helper(w.v[i], h) + c;
}
extern "C" __global__ void aligned_first(Wide w, float* out) { *out = w.v[1]; }
extern "C" __global__ void huge(char c, Huge h, unsigned* out) { *out = h.v[c]; }
