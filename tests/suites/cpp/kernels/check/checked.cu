// A kernel that the build step compiles for a checked device too.
extern "C" __global__ void fill(int* out) {
    out[threadIdx.x] = 1;
}
