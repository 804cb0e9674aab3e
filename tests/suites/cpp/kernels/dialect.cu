// Each item of docs/dialect.md but the 16-bit types. A parameter `one` is 1 at run time, so that
// the device computes what the compiler would otherwise fold.
#include <assert.h>
#include <cmath>
#include <cuda_runtime.h>
#include <float.h>
#include <hip/hip_runtime.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "check.h"

#define ALL 0xffffffff
#define KERNEL extern "C" __global__ void

KERNEL indices(uint3* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + hipBlockIdx_x;
    unsigned thread = (threadIdx.z * blockDim.y + hipThreadIdx_y) * hipBlockDim_x + threadIdx.x;
    out += 2 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
    out[0] = make_uint3(threadIdx.x, threadIdx.y, threadIdx.z);
    out[1] = make_uint3(blockIdx.x, blockIdx.y, blockIdx.z);
}

template <class T> __device__ T* dynamic_shared() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return reinterpret_cast<T*>(bytes);
}

// 128 threads and 1024 bytes.
KERNEL shared_memory(int* report, int one) {
    __shared__ int fixed[128];
    extern __shared__ double sized[];
    int t = threadIdx.x, other = 127 - t;
    fixed[t] = t * one + blockIdx.x, sized[t] = t * 0.5;
    __syncthreads();
    CHECK(fixed[other] == other + blockIdx.x);
    CHECK(dynamic_shared<double>()[other] == other * 0.5);
}

KERNEL barriers(int* report, int one) {
    __shared__ int slots[128];
    int t = threadIdx.x * one;
    CHECK(__syncthreads_count(t % 4 == 0) == 32);
    CHECK(__syncthreads_and(t < 128) && !__syncthreads_and(t != 77));
    CHECK(__syncthreads_or(t == 77) && !__syncthreads_or(t > 128));
    slots[t] = t;
    __threadfence_block();
    __syncwarp();
    CHECK(slots[t ^ 5] == (t ^ 5));
}

// The last block to finish sees what all the others wrote.
KERNEL fences(volatile unsigned* parts, unsigned* finished, unsigned* total) {
    parts[blockIdx.x] = blockIdx.x + 1;
    __threadfence();
    if (atomicInc(finished, gridDim.x) != gridDim.x - 1) return;
    __threadfence_system();
    for (unsigned block = 0; block < gridDim.x; block++) *total += parts[block];
}

KERNEL warps(int* report, int size) {
    int t = threadIdx.x, lane = t % warpSize, first = t - lane;
    CHECK(warpSize == size);
    CHECK(__shfl_sync(ALL, t, 3) == first + 3);
    CHECK(__shfl_sync(ALL, t, 11, 8) == t - t % 8 + 3);
    CHECK(__shfl_up_sync(ALL, t, 2) == (lane >= 2 ? t - 2 : t));
    CHECK(__shfl_down_sync(ALL, t, 2) == (lane + 2 < size ? t + 2 : t));
    CHECK(__shfl_down_sync(ALL, t, 2, 16) == (t % 16 < 14 ? t + 2 : t));
    CHECK(__shfl_xor_sync(ALL, t + 0.5f, size / 2) == (t ^ size / 2) + 0.5f);
    CHECK(__shfl_xor_sync(ALL, t + 1e-9, 1) == (t ^ 1) + 1e-9);
    CHECK(__shfl_xor_sync(ALL, (int64_t)t << 40 | 1, 1) == ((int64_t)(t ^ 1) << 40 | 1));
    CHECK(__shfl(t, 1) + __shfl_xor(t, 1) == first + 1 + (t ^ 1));
    CHECK(__shfl_up(t, 1) + __shfl_down(t, 1) == 2 * t + (lane == 0) - (lane == size - 1));

    unsigned long long every = ~0ull >> (64 - size);
    CHECK(__ballot_sync(ALL, lane % 2) == (0xaaaaaaaaaaaaaaaa & every));
    CHECK(__ballot(lane == size - 1) == 1ull << (size - 1));
    int any = __any_sync(ALL, lane == size - 1), none = __any_sync(ALL, 0);
    int all = __all_sync(ALL, lane < size), most = __all_sync(ALL, lane != size - 1);
    CHECK(any && !none && all && !most);
    CHECK(__any(lane == 1) + __all(lane < size) == 2);
    CHECK(__activemask() >> lane & 1);
    if (lane < 4) CHECK(__ballot_sync(0xf, lane != 2) == 0xb);
}

// Many sources carry this for old cards.
#if __CUDA_ARCH__ < 600
__device__ double atomicAdd(double* sum, double value) {
    unsigned long long *bits = (unsigned long long*)sum, seen = *bits, expected;
    do {
        expected = seen;
        seen = atomicCAS(bits, expected, __double_as_longlong(__longlong_as_double(expected) + value));
    } while (seen != expected);
    return __longlong_as_double(seen);
}
#endif

struct Totals {
    int add, sub, least, most, all_bits, any_bits, odd_bits, swapped;
    unsigned up, down, by_cas;
    float real;
    double precise;
    unsigned long long wide, widest;
};

KERNEL atomics(Totals* totals, int* olds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&totals->add, i), atomicSub(&totals->sub, 2);
    atomicMin(&totals->least, 5 - i), atomicMax(&totals->most, i - 5);
    atomicAnd(&totals->all_bits, ~(1 << i % 8)), atomicOr(&totals->any_bits, 1 << i % 8);
    atomicXor(&totals->odd_bits, i * i);
    olds[i] = atomicExch(&totals->swapped, i + 1);
    atomicInc(&totals->up, 99u), atomicDec(&totals->down, 99u);
    for (unsigned seen = 0, old; (old = atomicCAS(&totals->by_cas, seen, seen + 3)) != seen;) seen = old;
    atomicAdd(&totals->real, 0.5f), atomicAdd(&totals->precise, 0.25);
    atomicAdd(&totals->wide, 1ull << 33), atomicMax(&totals->widest, (unsigned long long)i << 40);
}

// In the order of the host's table.
#define MATH(F) \
    F(sqrt)(x), F(rsqrt)(x), F(cbrt)(x), F(exp)(x), F(exp2)(x), F(exp10)(x), F(expm1)(x), F(log)(x), \
    F(log2)(x), F(log10)(x), F(log1p)(x), F(sin)(x), F(cos)(x), F(tan)(x), F(sinpi)(x), F(cospi)(x), \
    F(asin)(x), F(acos)(x), F(atan)(x), F(sinh)(x), F(cosh)(x), F(tanh)(x), F(asinh)(x), F(acosh)(y), \
    F(atanh)(x), F(floor)(y), F(ceil)(y), F(trunc)(-y), F(round)(y), F(rint)(y), F(fabs)(-x), \
    F(pow)(x, y), F(atan2)(x, y), F(hypot)(x, y), F(fmod)(y, x), F(fmin)(x, y), F(fmax)(x, y), \
    F(fdim)(y, x), F(copysign)(x, -y), F(fma)(x, y, x), F(ldexp)(x, 3)
#define SUFFIXED(name) name##f
#define OVERLOADED(name) name

KERNEL math_float(float x, float y, float* out) {
    float values[] = {MATH(SUFFIXED)};
    for (float value : values) *out++ = value;
}

KERNEL math_double(double x, double y, double* out) {
    double values[] = {MATH(OVERLOADED)};
    for (double value : values) *out++ = value;
}

__host__ __device__ __forceinline__ bool near(double value, double expected) {
    return fabs(value - expected) < 1e-5;
}

__device__ __noinline__ float not_inlined(float x) { return x * 2; }
constexpr int squared(int x) { return x * x; }

KERNEL special_math(int* report, int one) {
    float half = 0.5f * one, sine, cosine, whole;
    int exponent;
    CHECK(near(erff(half), 0.5204999) && near(erfcf(half), 0.4795001) && near(erfinvf(half), 0.4769363));
    CHECK(near(normcdff(half), 0.6914625) && near(normcdfinvf(half / 2), -0.6744898));
    CHECK(near(tgammaf(half), 1.7724539) && near(lgammaf(half), 0.5723649));
    sincosf(half, &sine, &cosine);
    CHECK(near(sine, 0.4794255) && near(cosine, 0.8775826));
    CHECK(frexpf(12 * half, &exponent) == 0.75f && exponent == 3);
    CHECK(modff(5 * half, &whole) == 0.5f && whole == 2 && remainderf(7 * half, 2) == -0.5f);
    CHECK(nextafterf(one, 2) == 1 + FLT_EPSILON && lroundf(5 * half) == 3 && llrintf(5 * half) == 2);
    CHECK(isnan(NAN * half) && isinf(INFINITY * half) && isfinite(FLT_MAX * half) && signbit(-half));
    CHECK(min(one, -2) == -2 && max(3u, 2u * one) == 3 && min(half, 1.0f) == half && abs(-one) == 1);
    CHECK(max((int64_t)one << 40, (int64_t)5) == (int64_t)1 << 40 && fminf(NAN, half) == half);
    CHECK(near(std::exp(half), 1.6487213) && std::abs(-half) == half && !std::isnan(half));
    CHECK(same_type<decltype(sqrt(half)), float>::value && same_type<decltype(std::pow(half, half)), float>::value);
    CHECK(near(M_PI * half, 1.5707963) && INT_MAX - one == 0x7ffffffe && UINT64_MAX + one == 0 && INT64_MIN < 0);
    CHECK(not_inlined(half) == 1 && squared(3 * one) == 9);
}

KERNEL intrinsics(int* report, int one) {
    float half = 0.5f * one;
    CHECK(near(__expf(half), 1.6487213) && near(__logf(half), -0.6931472) && near(__log2f(half), -1));
    CHECK(near(__sinf(half), 0.4794255) && near(__cosf(half), 0.8775826) && near(__powf(half, 2), 0.25));
    CHECK(near(__fdividef(half, 4), 0.125) && __saturatef(3 * half) == 1 && __saturatef(-half) == 0);
    CHECK(__fadd_rn(half, 1) == 1.5f && __fsub_rn(half, 1) == -half && __fmul_rn(half, 3) == 1.5f);
    CHECK(__fdiv_rn(1, half) == 2 && __frcp_rn(half) == 2 && __fsqrt_rn(8 * half) == 2 && __fmaf_rn(half, 4, 1) == 3);
    CHECK(__float2int_rn(5 * half) == 2 && __float2int_rz(-5 * half) == -2 && __int2float_rn(one) == 1);
    CHECK(__float2int_ru(5 * half) == 3 && __float2int_rd(-5 * half) == -3);
    CHECK(__float_as_int(half) == 0x3f000000 && __int_as_float(0x3f000000 * one) == half);
    CHECK(__float_as_uint(-half) == 0xbf000000 && __uint_as_float(0xbf000000 * one) == -half);
    CHECK(__double_as_longlong(2.0 * one) == 1ll << 62 && __longlong_as_double((long long)one << 62) == 2);
    CHECK(__popc(0xf0f * one) == 8 && __popcll(~0ull * one) == 64);
    CHECK(__clz(one) == 31 && __clz(one - 1) == 32 && __clzll(one) == 63);
    CHECK(__ffs(8 * one) == 4 && __ffs(one - 1) == 0 && __ffsll((long long)one << 40) == 41);
    CHECK(__brev(3 * one) == 0xc0000000 && __brevll(one) == 1ull << 63);
    CHECK(__byte_perm(0x33221100 * one, 0x77665544, 0x7140) == 0x77114400);
    CHECK(__funnelshift_l(0xf0000000, one, 4) == 0x1f && __funnelshift_r(0x10, one, 4) == 0x10000001);
    CHECK(__mul24(-3 * one, 5) == -15 && __umul24(0x1000003 * one, 5) == 15 && __sad(one, 5, 2) == 6);
    CHECK(__mulhi(-one, 1) == -1 && __umulhi(one << 30, 16) == 4 && __umul64hi((uint64_t)one << 62, 16) == 4);
    int copy = 0;
    memcpy(&copy, &half, 4);
    CHECK(copy == 0x3f000000 && (memset(&copy, one, 4), copy == 0x01010101));
}

#define LAID_OUT(type, size, align) static_assert(sizeof(type) == size && alignof(type) == align, #type)
LAID_OUT(char2, 2, 2); LAID_OUT(uchar4, 4, 4); LAID_OUT(short2, 4, 4); LAID_OUT(ushort4, 8, 8);
LAID_OUT(int2, 8, 8); LAID_OUT(int3, 12, 4); LAID_OUT(uint4, 16, 16); LAID_OUT(longlong2, 16, 16);
LAID_OUT(float2, 8, 8); LAID_OUT(float3, 12, 4); LAID_OUT(float4, 16, 16); LAID_OUT(double2, 16, 16);
LAID_OUT(dim3, 12, 4);
static_assert(offsetof(Totals, precise) == 48, "");

// As CUDA sources do, because CUDA has no operators for vectors. HIP has.
__device__ float4 operator+(float4 a, float4 b) { return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
#if !SIMT_HIP
__device__ void operator+=(float4& a, float4 b) { a = a + b; }
#endif

KERNEL vectors(uchar2 pixel, float4 shift, const float4* __restrict__ in, float4* out) {
    float4 scaled = {(float)pixel.x, (float)pixel.y, 0, 0};
    out[threadIdx.x] = __ldg(&in[threadIdx.x]) + shift;
    out[threadIdx.x] += scaled;
}

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ int launches = 10;

KERNEL globals(float* out) {
    out[threadIdx.x] = weights[threadIdx.x];
    if (threadIdx.x == 0) launches++;
}

extern "C" __global__ void __launch_bounds__(64, 2) bounded(unsigned* out) { atomicAdd(out, 1); }

template <class T, int Factor> __global__ void scale(T* data) { data[threadIdx.x] *= Factor; }

namespace inner {
enum class Sign : int8_t { minus = -1, plus = 1 };
__global__ void mangled(Sign sign, bool twice, int64_t* out) { *out = (int)sign * (twice ? 2 : 1); }
}

KERNEL print(int value) {
    assert(value != 13);
    printf("value %d of %s is %.2f, %lld\n", value, "print", value / 4.0f, 1ll << 40);
}
