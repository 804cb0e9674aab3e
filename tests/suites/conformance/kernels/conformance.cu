// The conformance suite's kernels. Each has a hand-written twin in ../src/twins.rs.

struct Affine {
    double scale;
    float offsets[7];
    unsigned char count;
};

struct alignas(16) Quad {
    float values[4];
};

struct Indirect {
    const unsigned* src;
    unsigned* dst;
    unsigned len;
};

__device__ unsigned factor = 3;

static __device__ unsigned long long thread_index() {
    return (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" {

__global__ void nothing() {}

__global__ void saxpy(unsigned n, float a, const float* x, float* y) {
    unsigned long long i = thread_index();
    if (i < n) y[i] += a * x[i];
}

// dst = src + amount, after a delay of some nanoseconds for each round.
__global__ void slow_add(unsigned n, unsigned rounds, unsigned amount, const unsigned* src, unsigned* dst) {
    if (thread_index() >= n) return;
    unsigned state = 1;
    for (unsigned round = 0; round < rounds; round++) state = (state * state + 2) | 1;
    // The state is odd, which adds nothing, but only the loop shows that.
    unsigned long long i = thread_index() + (state == amount * 2 + rounds * 2 + n * n + n);
    if (i < n) dst[i] = src[i] + amount;
}

// Each thread writes its six coordinates, four bits each.
__global__ void coordinates(unsigned* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
        blockIdx.z << 20 | blockIdx.y << 16 | blockIdx.x << 12 | threadIdx.z << 8 | threadIdx.y << 4 | threadIdx.x;
}

__global__ void padded(unsigned char a, double b, short c, int d, bool e, double* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e;
}

__global__ void by_value(signed char tag, Affine affine, Quad quad, double* out) {
    out[0] = tag, out[1] = affine.scale, out[2] = affine.offsets[6], out[3] = affine.count, out[4] = quad.values[3];
}

__global__ void longest_tuple(unsigned* out, unsigned a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f,
                              unsigned g, unsigned h, unsigned i, unsigned j, unsigned k, unsigned l, unsigned m,
                              unsigned n, unsigned o, unsigned p, unsigned q, unsigned r, unsigned s, unsigned t,
                              unsigned u, unsigned v, unsigned w) {
    unsigned all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w};
#pragma unroll
    for (int index = 0; index < 23; index++) out[index] = all[index];
}

__global__ void is_null(const unsigned* pointer, unsigned* out) { *out = pointer == nullptr; }

// One block reverses n elements through dynamic shared memory.
__global__ void reverse(unsigned n, unsigned* data) {
    extern __shared__ unsigned staged[];
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) staged[i] = data[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) data[i] = staged[n - 1 - i];
}

__global__ void __launch_bounds__(128) bounded(unsigned* out) { out[threadIdx.x] = blockDim.x; }

__global__ void copy_indirect(Indirect job) {
    unsigned long long i = thread_index();
    if (i < job.len) job.dst[i] = job.src[i];
}

__global__ void multiply_by_factor(unsigned* value) { *value *= factor; }

// Blocks of one thread wait until all have arrived, which ends only if all run at once.
__global__ void rendezvous(unsigned* arrived, unsigned* seen) {
    atomicAdd(arrived, 1u);
    while ((seen[blockIdx.x] = atomicAdd(arrived, 0u)) < gridDim.x) {}
}

__global__ void cluster_rank(unsigned* out) {
    unsigned rank = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
#endif
    out[blockIdx.x] = rank;
}

__global__ void write_through(unsigned* pointer) { *pointer = 1; }
}
