// What sources written for hipcc take for granted.
#include <hip/hip_bfloat16.h>
#include <hip/hip_complex.h>
#include <hip/hip_fp8.h>
#include <hip/hip_math_constants.h>
#include <hip/hip_runtime.h>

#include "check.h"

#if !defined(__HIPCC__) || !__HIP_DEVICE_COMPILE__ || HIP_VERSION < 50000000
#error The macros of HIP are missing.
#endif

static_assert(warpSize == 32, "");

// Two blocks of 64.
extern "C" __global__ void spellings(int* report, int one) {
    float4 a = make_float4(one, 2, 3, 4), b = 2 * a + a / 2 - 1.0f;
    b *= a, b += 1;
    CHECK(b == make_float4(2.5f, 9, 20.5f, 37) && -a != a && (make_int3(one, 2, 3) << 1).z == 6 && (8 / make_uint2(one, 4)).y == 2);
    CHECK(__lane_id() % 32 == threadIdx.x % 32 && HIP_PI_F == 3.14159265f && -HIP_INF_F < -FLT_MAX);
    CHECK(__bitextract_u32(0xabcd * one, 4, 8) == 0xbc && __bitinsert_u64(~0ull, one - 1, 32, 8) == 0xffffff00ffffffff);

    hip_bfloat16 third(one / 3.0f), cut(one / 3.0f, hip_bfloat16::truncate);
    CHECK(third.data == 0x3eab && cut.data == 0x3eaa && (float)(third - cut) == 0x1p-9f && cut < third);
    CHECK((float)__hip_fp8_e4m3(17.5f * one) == 18 && __hip_cvt_float_to_fp8(1e9f * one, __HIP_SATFINITE, __HIP_E5M2) == 0x7b);
    CHECK(hipCabsf(hipCmulf(make_hipFloatComplex(3 * one, 4), make_hipComplex(0, 1))) == 5 && (float)__hip_bfloat16(one) == 1);

    HIP_DYNAMIC_SHARED(float, cells)
    __shared__ uint64_t total;
    if (threadIdx.x == 0) cells[0] = cells[1] = cells[2] = total = 0;
    __syncthreads();
    float own = threadIdx.x - 10.0f;
    atomicMin(cells, own), atomicMax(cells + 1, own), unsafeAtomicAdd(cells + 2, 0.5f), atomicAdd(&total, uint64_t(one) << 40);
    __syncthreads();
    CHECK(cells[0] == -10 && cells[1] == 53 && cells[2] == 32 && total == uint64_t(64) << 40);
}
