// The kernels of `tests.rs`.

struct Padded { char a; double b; short c; Padded() = delete; };
extern "C" __global__ void layout(char, Padded, short, float4, int3, const float* __restrict__);
extern "C" __global__ void layout(char, Padded, short, float4, int3, const float* __restrict__) {}

namespace nested {
__device__ int depth;
__global__ void overloaded(int = 3) {}
void __global__ overloaded(float2) {}
extern "C" __global__ void in_namespace() {}
}

template <class T, int N>
__global__ void __launch_bounds__(N, 2) fill(T* out, T value) { out[threadIdx.x] = value; }
template __global__ void fill<int, 32>(int*, int);

static __global__ auto internal() -> decltype(void(1)) {}

#define KERNEL(name) extern "C" __launch_bounds__(3 * 32) __global__ void name
KERNEL(from_macro)() { asm volatile("" ::: "memory"); }

void defined_elsewhere();
__host__ void never_called() { defined_elsewhere(); }

struct EmptyConstructor { int value; __device__ EmptyConstructor() {} };
__device__ EmptyConstructor allowed;
__device__ int counter = 5;
__constant__ int steps[3] = {1, 2, 3};
extern __constant__ const int read_only = 1;
__attribute__((used)) static __device__ int file_local;
extern "C" __global__ void count() { atomicAdd(&counter, steps[1]); }

__device__ __attribute__((noinline)) unsigned flat(uint3 at, dim3 extent) {
    return (at.z * extent.y + at.y) * extent.x + at.x;
}

extern "C" __global__ void indices(unsigned* out) {
    unsigned first = flat(blockIdx, gridDim) * blockDim.x * blockDim.y * blockDim.z;
    out += first;
    if (threadIdx.x % 3 == 1) __syncthreads();
    out[flat(threadIdx, blockDim)] += first + flat(threadIdx, blockDim) + 1;
}

extern "C" __global__ void last_block(unsigned* out) {
    if (blockIdx.x == gridDim.x - 1) *out = blockIdx.x;
}

extern __shared__ int at_file_scope[];
extern __shared__ int at_file_scope[];

template <class T> __device__ T* dynamic() {
    __shared__ extern __align__(16) unsigned char bytes[];
    extern __shared__ T sized[1];
    assert(sized == reinterpret_cast<T*>(&bytes));
    return sized;
}

__device__ long long& in_helper() {
    static __shared__ volatile long long value;
    return const_cast<long long&>(value);
}

extern "C" __global__ void shared_memory() {
    __shared__ unsigned fixed[256];
    extern __shared__ int rows[][16], again[];
    unsigned i = threadIdx.x, mirror = 255 - i;
    fixed[i] = blockIdx.x + i, rows[i / 16][i % 16] = 2 * i;
    if (i == 255) in_helper() = blockIdx.x;
    assert(__syncthreads_count(i < 10) == 10);
    assert(fixed[mirror] == blockIdx.x + mirror && in_helper() == blockIdx.x);
    assert(dynamic<unsigned>()[mirror] == 2 * mirror && +at_file_scope == again && again[3] == 6);
    assert(__syncthreads_and(1) && !__syncthreads_and(i != 7));
    assert(__syncthreads_or(i == 7) && !__syncthreads_or(0));
}

#define UNROLLED 4
extern "C" __global__ void warps() {
    const unsigned FULL = 0xffffffff;
    int lane = threadIdx.x % warpSize, sum = lane;
#pragma unroll UNROLLED
    for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_xor_sync(FULL, sum, step);
    assert(sum == warpSize * (warpSize - 1) / 2);
    assert(__shfl_sync(FULL, lane * 0.5, 11, 8) == (lane / 8 * 8 + 3) * 0.5);
    assert(__shfl_up_sync(FULL, float(lane), 3, 16) == (lane % 16 < 3 ? lane : lane - 3));
    assert(__shfl_down(-1ll - lane, 5) == -1 - (lane + 5 < warpSize ? lane + 5 : lane));
    assert(__shfl_xor(lane, 8, 8) == (lane & 8 ? lane - 8 : lane));
    assert(__ballot_sync(FULL, lane >= 2) == ~0ull >> (64 - warpSize) >> 2 << 2);
    assert(__any_sync(FULL, lane == 9) && !__any(0) && __all_sync(FULL, 2) && !__all(lane));
    if (lane < 4) assert(__activemask() == 0xf && __shfl_sync(0xf, lane, 2) == 2);
    __syncwarp();
    // Written for warps of 32, and legal on those of 64.
    if (threadIdx.x < 32) assert(__shfl_sync(FULL, lane, 31) == 31);
    __syncthreads();
}

extern "C" __global__ void atomics() {
    __shared__ int least, most, bits;
    __shared__ unsigned up, down;
    __shared__ float real;
    __shared__ unsigned long long wide;
    int i = threadIdx.x;
    if (i == 0) least = most = bits = up = down = real = wide = 0;
    __syncthreads();
    atomicMin(&least, -i), atomicMax(&most, i), atomicOr(&bits, i), atomicAdd(&real, 0.5f);
    atomicInc(&up, 99), atomicDec(&down, 99), atomicAdd_block(&wide, 1ull << 32);
    __syncthreads();
    if (i > 0) return;
    assert(least == -255 && most == 255 && real == 128 && up == 56 && down == 44);
    assert(wide == 1ull << 40 && atomicExch(&real, 1.0f) == 128 && real == 1);
    assert(atomicAnd(&bits, 6) == 255 && atomicXor(&bits, 3) == 6 && atomicSub(&bits, 1) == 5);
    assert(atomicCAS(&bits, 0, 9) == 4 && atomicCAS(&bits, 4, 9) == 4 && atomicExch(&bits, 0) == 9);
}

extern "C" __global__ void spin() {
    __shared__ int flag;
    flag = 0;
    __syncthreads();
    if (threadIdx.x == 0) while (atomicAdd(&flag, 0) == 0) {}
    if (threadIdx.x == 255) atomicExch(&flag, 1);
}

// Thread 0 runs first, and spins until thread 1 has run.
extern "C" __global__ void spin_on(int operation) {
    __shared__ int flag;
    __shared__ unsigned turns;
    __shared__ float real, not_a_number;
    flag = turns = real = 0, not_a_number = nanf("");
    __syncthreads();
    if (threadIdx.x == 1) atomicExch(&flag, 1), atomicExch(&real, 1.0f);
    volatile int& seen = flag;
    // The loop counts, so that only its atomic operation can let another thread run.
    for (int spins = 0; spins < 1000000; spins++) {
        if (threadIdx.x != 0 || seen) break;
        assert(spins < (operation < 7 ? 1000 : 100000));
        switch (operation) {
        case 0: atomicMax(&flag, 0); break;
        case 1: atomicMin(&flag, 1); break;
        case 2: atomicAnd(&flag, 1); break;
        case 3: atomicOr(&turns, 2); break;
        case 4: atomicAdd(&real, 0.0f); break;
        case 5: atomicExch(&real, 0.0f); break;
        case 6: atomicAdd(&not_a_number, 1.0f); break;
        // These change the value each time.
        case 7: atomicAdd(&turns, 1); break;
        case 8: atomicInc(&turns, 9); break;
        case 9: atomicCAS(&turns, turns, turns + 1); break;
        }
    }
}

__device__ bool near(double x, double y) { return fabs(x - y) <= 1e-14 * fabs(y); }

extern "C" __global__ void math() {
    static_assert(sizeof(sqrt(1.0f)) == 4 && sizeof(sqrt(1)) == 8 && sizeof(pow(1.0f, 2)) == 4, "");
    static_assert(sizeof(fmax(1.0f, 2.0)) == 8 && sizeof(min(1.0f, 2.0f)) == 4, "");
    static_assert(alignof(char4) == 4 && alignof(float2) == 8 && alignof(double4) == 16, "");
    float nan = nanf(""), inf = 1 / sinpif(1);
    assert(isnan(nan) && isinf(inf) && inf > 0 && !isfinite(inf) && signbit(-0.0));
    assert(min(-1, 2u) == 2 && max(-1, 2) == 2 && max(nan, 1.0f) == 1 && abs(-2.5) == 2.5);
    assert(rsqrt(4) == 0.5 && sinpi(-2.5) == -1 && cospi(1e15 + 1) == -1 && cospif(0.5f) == 0);
    assert(near(sinpi(1.0 / 6), 0.5) && near(exp10(2.0), 100) && norm3df(2, 3, 6) == 7);
    assert(near(erfinv(0.5), 0.4769362762044699) && near(erfinv(-1e-300), -8.86226925452758e-301));
    assert(near(erfcinv(erfc(20.0)), 20) && near(normcdfinv(0.975), 1.959963984540054));
    assert(erfinv(-1.0) == -inf && isnan(erfinv(1.5)) && erfinv(0.0) == 0 && normcdf(0.0) == 0.5);
    assert(__float2int_rn(2.5f) == 2 && __float2int_ru(2.1f) == 3 && __float2int_rd(-2.1f) == -3);
    assert(__float2int_rz(3e9f) == 0x7fffffff && __float2uint_rn(-1) == 0 && !__float2int_rn(nan));
    assert(__double2ll_rz(-1e30) == -0x7fffffffffffffff - 1 && __double2ull_rn(1e30) == ~0ull);
    assert(__saturatef(nan) == 0 && __saturatef(2) == 1 && __float_as_uint(1) == 0x3f800000);
    assert(__hiloint2double(__double2hiint(-0.1), __double2loint(-0.1)) == -0.1);
    assert(__clz(0) == 32 && __clzll(1) == 63 && __ffs(8) == 4 && __popcll(~0ull) == 64);
    assert(__brev(6) == 0x60000000 && __byte_perm(0x33221100, 0x77665544, 0x0572) == 0x00557722);
    assert(__mul24(0x1ffffff, 5) == -5 && __umul24(0x1000002, 5) == 10 && __mulhi(-1, 1) == -1);
    assert(__umul64hi(1ull << 63, 4) == 2 && __funnelshift_l(1u << 31, 1, 1) == 3);
    assert(__sad(-2, 3, 1) == 6 && __ldg(&steps[2]) == 3 && make_int3(1, 2, 3).z == 3);
}

extern "C" __global__ void asserts() {
    assert(threadIdx.x != 3); // fails
}

extern "C" __global__ void diverges() {
    if (threadIdx.x < 2) __syncthreads(); // some
    __syncthreads(); // the rest
}

#include <cmath>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void stand_ins() {
    __half own = __float2half(std::sqrt(float(threadIdx.x * threadIdx.x)));
    assert(__half2float(__shfl_xor_sync(0xffffffff, own, 1)) == (threadIdx.x ^ 1));
    assert(__bfloat162float(__float2bfloat16(1.5f)) == 1.5f);
}
