// The 16-bit floating-point types.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "check.h"

template <class T> __global__ void widen(const T* in, float* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

template <class T> __global__ void narrow(unsigned n, const float* in, T* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i];
}

template <class T> __global__ void arithmetic(const T* a, const T* b, T* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out += 4 * i;
    out[0] = a[i] + b[i], out[1] = a[i] - b[i], out[2] = a[i] * b[i], out[3] = __hfma(a[i], b[i], a[i]);
}

// `sums` has two pairs.
template <class T, class Pair> __device__ void check_functions(int* report, int one, T* sums) {
    T two = 2.0f * one, three = 3 * one, nan = NAN * one;
    Pair pair(two, three), swapped = __lowhigh2highlow(pair);
    auto is = [](T value, float expected) { return fabsf((float)value - expected) <= fabsf(expected) / 128; };
    auto are = [=](Pair value, float low, float high) { return is(value.x, low) && is(value.y, high); };

    CHECK(is(__hadd(two, three), 5) && is(__hsub(two, three), -1) && is(__hmul(two, three), 6));
    CHECK(is(__hdiv(three, two), 1.5f) && is(three / two, 1.5f) && is(-two, -2) && is(__habs(__hneg(two)), 2));
    CHECK(is(__hmax(two, three), 3) && is(__hmin(nan, three), 3) && __hisnan(nan) && !__hisinf(two));
    CHECK(two < three && three >= two && two == two && nan != nan && __hlt(two, three) && !__hge(nan, two));
    CHECK(is(hsqrt(two), 1.41421f) && is(hrsqrt(two), 0.70711f) && is(hrcp(two), 0.5f) && is(hexp(two), 7.38906f));
    CHECK(is(hlog(two), 0.69315f) && is(hsin(two), 0.90930f) && is(hcos(three), -0.98999f));
    CHECK(is(hfloor(three / two), 1) && is(hceil(three / two), 2) && is(hrint(three / two), 2));
    CHECK(is(htrunc(-three / two), -1) && is(hlog2(two), 1) && is(hexp2(three), 8) && __hisinf(two / T(0)));
    CHECK(__hisnan(__hmax_nan(two, nan)) && is(__hmax_nan(two, three), 3) && is(__hmin_nan(two, three), 2));
    CHECK(are(swapped, 3, 2) && __low2float(pair) == 2 && __high2float(pair) == 3);
    CHECK(are(__hadd2(pair, swapped), 5, 5) && are(pair - swapped, -1, 1) && are(__hmul2(pair, pair), 4, 9));
    CHECK(are(__hfma2(pair, pair, swapped), 7, 11) && are(__hmax2(pair, swapped), 3, 3) && are(h2exp2(pair), 4, 8));
    CHECK(are(__hlt2(pair, swapped), 1, 0) && __hbeq2(pair, pair) && !__hbgt2(pair, swapped));

    T lane = (int)threadIdx.x;
    lane += two;
    CHECK(is(__shfl_xor_sync(0xffffffff, lane, 1), (threadIdx.x ^ 1) + 2));
    CHECK(are(__shfl_sync(0xffffffff, Pair(lane, two), 5), threadIdx.x / warpSize * warpSize + 7, 2) && is(__shfl_down(two, 1), 2));
    atomicAdd(&sums[threadIdx.x % 2], two);
    atomicAdd((Pair*)sums + 1, pair);
}

extern "C" __global__ void half_functions(int* report, int one, half* sums) {
    check_functions<__half, half2>(report, one, sums);
    float third = one / 3.0f;
    CHECK(__half_as_ushort(__float2half(third)) == 0x3555 && __half2float(__ushort_as_half(0x3c00)) == 1);
    CHECK(__half_as_ushort(__float2half_ru(third)) == 0x3556 && __half_as_ushort(__float2half_rd(-third)) == 0xb556);
    CHECK(__half_as_ushort(__float2half_rz(1e6f * one)) == 0x7bff && __half2int_rz(__int2half_rn(-7 * one)) == -7);
    CHECK(__half_as_ushort(__double2half(one + 0x1p-11 + 0x1p-20)) == 0x3c01);
    CHECK(__half22float2(__floats2half2_rn(one, 2)).y == 2 && (float)__low2half(__float2half2_rn(one)) == 1);
    CHECK((float)__high2half(__halves2half2(__half(0), __half(one))) == 1);
}

extern "C" __global__ void bfloat_functions(int* report, int one, nv_bfloat16* sums) {
    check_functions<__nv_bfloat16, __nv_bfloat162>(report, one, sums);
    float third = one / 3.0f;
    CHECK(__bfloat16_as_ushort(__float2bfloat16(third)) == 0x3eab && __bfloat162float(__ushort_as_bfloat16(0x3f80)) == 1);
    CHECK(__bfloat16_as_ushort(__float2bfloat16_rz(third)) == 0x3eaa && same_type<__hip_bfloat16, nv_bfloat16>::value);
    CHECK(__bfloat16_as_ushort(__double2bfloat16(one + 0x1p-8 + 0x1p-40)) == 0x3f81);
    CHECK(__bfloat1622float2(__floats2bfloat162_rn(one, 2)).y == 2);
    CHECK((float)__high2bfloat16(__bfloat162bfloat162(__int2bfloat16_rn(one))) == 1);
}
