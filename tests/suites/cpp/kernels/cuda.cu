// What sources written for nvcc take for granted.
#include <builtin_types.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>
#include <curand_kernel.h>
#include <math_constants.h>
#include <stdarg.h>

#include "check.h"

#if !defined(__CUDACC__) || __CUDA_ARCH__ < 530 || CUDA_VERSION < 11000 || CUDART_VERSION < 11000 || __CUDACC_VER_MAJOR__ < 11
#error The macros of CUDA are missing.
#endif

// nvcc includes these parts of the standard library by itself.
static_assert(std::is_same<std::conditional_t<true, int, char>, int>::value && std::numeric_limits<short>::max() == 32767, "");
void launch(float* data, cudaStream_t stream);
constexpr int MASK1 = 1;
__host__ inline int blocks_for(int len) { return (len + 63) / 64; }
template <class T> struct Neutral { static __device__ T get(); };
template <> int Neutral<int>::get() { return 1; }
inline int unmarked(int x) { return x + Neutral<int>::get(); }

// HIP has these built in.
__device__ void operator+=(float3& a, float3 b) { a.x += b.x, a.y += b.y, a.z += b.z; }
__device__ static float atomicMax(float*, float) { return 77; }
__device__ inline unsigned long atomicOr(unsigned long*, unsigned long) { return 77; }

// A helper for NVIDIA's cards that no kernel calls.
__device__ __forceinline__ unsigned lane_id() {
    unsigned lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

extern "C" __global__ void vectors(int* report, int one) {
    float4 first = {1.0f * one}, zero = {};
    float3 sum = {0, 1};
    sum += {1, 1, 1};
    auto [x, y] = make_int2(one, 2);
    CHECK(first.x == 1 && first.y == 0 && zero.w == 0 && sum.y == 2 && sum.z == 1 && x + y == 3);
    unsigned long word = 0;
    CHECK(atomicMax(&sum.x, 2.0f) == 77 && atomicOr(&word, 1ul) == 77 && CUDART_PIO2_F * 2 == CUDART_PI_F);

    CHECK(unmarked(one) == 2 && __builtin_ctz(8 * one) == 3 && __builtin_bswap32(one) == 1 << 24 && __builtin_inff() > one);
    CHECK(fabs(jn(20, 2.0 * one)) < 1e-12 && fabs(jn(7, -6.5 * one) + 0.1801205930) < 1e-9);

    cuComplex a = make_cuComplex(3 * one, 4), b = cuConjf(a), quotient = cuCdivf(cuCmulf(a, a), a);
    CHECK(cuCabsf(a) == 5 && cuCrealf(cuCmulf(a, b)) == 25 && cuCimagf(cuCsubf(a, b)) == 8);
    CHECK(fabsf(quotient.x - 3) + fabsf(quotient.y - 4) < 1e-5f && cuCfma(cuComplexFloatToDouble(a), {0, 1}, {1, 1}).x == -3);
}

template <class T, class Raw, class Pair, class RawPair> __device__ void check_raw(int* report, unsigned short bits_of_one) {
    Raw raw = {bits_of_one}, back = T(-1.0f);
    RawPair both = Pair(T(0.0f), T(raw));
    CHECK((float)T(raw) == 1 && back.x == (bits_of_one | 0x8000) && both.x == 0 && both.y == bits_of_one);
    volatile T shared;
    shared = raw;
    CHECK((float)Pair(both).y == 1 && Raw(shared).x == bits_of_one);
}

extern "C" __global__ void raw_halves(int* report, int one) {
    check_raw<half, __half_raw, half2, __half2_raw>(report, 0x3c00 * one);
    check_raw<nv_bfloat16, __nv_bfloat16_raw, nv_bfloat162, __nv_bfloat162_raw>(report, 0x3f80 * one);
    CHECK(__hisinf(CUDART_INF_FP16) && __hisnan(CUDART_NAN_BF16) && (float)CUDART_MAX_NORMAL_FP16 == 65504);
}

// Each thread of two blocks of 64 has an element.
__device__ float4 wide[128];
__device__ half2 pairs[128];
__device__ unsigned char bytes[128];

extern "C" __global__ void memory(int* report, int one) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    __stcg(wide + i, make_float4(i, 2, 3, 4)), __stwt(pairs + i, __floats2half2_rn(one, i)), __stcs(bytes + i, i);
    CHECK(__ldcg(wide + i).x == i && __ldcv(wide + i).w == 4 && __ldca(bytes + i) == i);
    CHECK(__high2float(__ldcs(pairs + i)) == i && (float)__ldcv(&pairs[i].x) == 1);
    __stwb(bytes + i, one);
    CHECK(__ldlu(bytes + i) == 1);

    __shared__ float4 copies[64];
    __pipeline_memcpy_async(copies + threadIdx.x, wide + i, 16, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    CHECK(copies[threadIdx.x].x == i && copies[threadIdx.x].z == 3 && copies[threadIdx.x].w == 0);
}

extern "C" __global__ void time_passes(int* report, int one) {
    clock_t start = clock();
    long long wide_start = clock64();
    while (clock64() - wide_start < 100) __nanosleep(64 * one);
    CHECK(clock() != start);
}

// These are the numbers that NVIDIA's own header gives.
extern "C" __global__ void random_numbers(int* report, int one) {
    curandState xorwow;
    curand_init(1234 * one, 1000001, 99, &xorwow);
    CHECK(curand(&xorwow) == 1763861700 && curand_uniform(&xorwow) == 0.897759438f);
    CHECK(fabsf(curand_normal(&xorwow) + 0.9475038f) < 1e-5f && fabsf(curand_normal(&xorwow) + 2.282113f) < 1e-5f);
    curandStatePhilox4_32_10_t philox;
    curand_init(1234 * one, 1000001, 99, &philox);
    CHECK(curand(&philox) == 2776014393 && curand4(&philox).w == 4219745821);
    CHECK(fabs(curand_normal_double(&philox) + 1.0881028379453073) < 1e-14 && sizeof xorwow == 48 && sizeof philox == 64);
}
