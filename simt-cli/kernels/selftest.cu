// The kernels of `simt selftest`. Their host twins are in src/selftest/host.rs.

// Writes a number made of every argument and of the thread's place in a two-dimensional grid.
extern "C" __global__ void pattern(unsigned char base, double scale, unsigned width, double* out) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width) out[y * width + x] = base + scale * x + 4096.0 * y;
}

// Each block reverses its elements through dynamic shared memory, and adds its first to a total.
extern "C" __global__ void reverse(const unsigned* in, unsigned* out, unsigned* total) {
    extern __shared__ unsigned tile[];
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = in[i];
    __syncthreads();
    out[i] = tile[blockDim.x - 1 - threadIdx.x];
    if (threadIdx.x == 0) atomicAdd(total, tile[0]);
}
