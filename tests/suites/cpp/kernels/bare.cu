// Written for bare NVRTC, which has no standard headers, so it declares what it needs.
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef unsigned int uint32_t;
using uint8_t = unsigned char;
#define INFINITY __int_as_float(0x7f800000)
#define INT_MAX 0x7fffffff
constexpr float M_PI = 3.0f;
#ifdef NEVER_DEFINED
typedef int size_t;
#endif

namespace own {
typedef short int32_t;
}

#include "check.h"

extern "C" __global__ void own_types(int* report, int one) {
    __shared__ uint64_t wide;
    wide = 0;
    atomicAdd(&wide, (uint64_t)one << 40);
    CHECK(wide == 1ull << 40 && same_type<int64_t, long long>::value);
    CHECK(sizeof(own::int32_t) == 2 && sizeof(int32_t) == 4 && (uint8_t)(256 + one) == 1);
    CHECK(INFINITY > INT_MAX * one && M_PI == 3 && FLT_MAX > 3e38f && __LINE__ == 25);
}

using uint16_t = std::uint16_t;
static_assert(sizeof(uint16_t) == 2 && sizeof(std::uint32_t) == 4 && UINT8_C(1) + INT16_C(1) == 2, "");
static_assert(LONG_MAX == (long)(~0UL >> 1) && ULONG_MAX == ~0UL, "");
#if LONG_MAX < INT32_MAX
#error The limits must work in conditions.
#endif

// Each vendor's own assembly, and portable code for the rest.
extern "C" __global__ void assembly(int* report, int one) {
    int sum;
#if SIMT_CUDA
    asm("add.s32 %0, %1, 41;" : "=r"(sum) : "r"(one));
#elif SIMT_HIP
    asm("v_or_b32 %0, 40, %1" : "=v"(sum) : "v"(2 * one));
#else
    sum = one + 41;
#endif
    CHECK(sum == 42);
}
