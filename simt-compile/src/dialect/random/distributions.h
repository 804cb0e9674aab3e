// Stands in for curand_kernel.h: two of its generators, which give the same numbers from the same seeds.
#ifndef SIMT_RANDOM_H
#define SIMT_RANDOM_H
#include "simt_random/philox.h"
#include "simt_random/xorwow.h"

#define SIMT_DRAW template <class _State> __device__ __forceinline__

namespace simt_random {
// Each is above 0, and at most 1.
__device__ __forceinline__ float __uniform(unsigned __bits) { return __bits * 2.3283064e-10f + 1.1641532e-10f; }
SIMT_DRAW double __uniform_53(_State* __state) {
    unsigned long long __low = curand(__state);
    return ((__low ^ (unsigned long long)curand(__state) << 21) + 0.5) / 9007199254740992.0;
}

// The Box-Muller transform.
__device__ __forceinline__ float2 __normals(unsigned __a, unsigned __b) {
    const float __step = 2.3283064e-10f * 6.2831855f, __radius = sqrtf(-2 * logf(__uniform(__a)));
    float __sine, __cosine;
    __sincosf(fmaf((float)__b, __step, __step / 2), &__sine, &__cosine);
    return make_float2(__sine * __radius, __cosine * __radius);
}

// Returns the first of a new pair and keeps the second, or returns one that was kept for this `kind`.
template <class _Real, class _Draw> __device__ __forceinline__ _Real __one_of_two(int& __flag, _Real& __kept, int __kind, _Draw __draw) {
    if (__flag == __kind) return __flag = 0, __kept;
    auto __pair = __draw();
    return __flag = __kind, __kept = __pair.y, __pair.x;
}
}

SIMT_DRAW float curand_uniform(_State* __state) { return simt_random::__uniform(curand(__state)); }
SIMT_DRAW float4 curand_uniform4(_State* __state) {
    using simt_random::__uniform;
    uint4 __bits = curand4(__state);
    return make_float4(__uniform(__bits.x), __uniform(__bits.y), __uniform(__bits.z), __uniform(__bits.w));
}
SIMT_EXTRA double curand_uniform_double(curandState* __state) { return simt_random::__uniform_53(__state); }
SIMT_EXTRA double curand_uniform_double(curandStatePhilox4_32_10* __state) { return (curand(__state) + 1.0) / 4294967296.0; }
SIMT_DRAW double2 curand_uniform2_double(_State* __state) {
    double __first = simt_random::__uniform_53(__state);
    return make_double2(__first, simt_random::__uniform_53(__state));
}

SIMT_DRAW float2 curand_normal2(_State* __state) {
    unsigned __first = curand(__state);
    return simt_random::__normals(__first, curand(__state));
}
SIMT_DRAW float4 curand_normal4(_State* __state) {
    uint4 __bits = curand4(__state);
    float2 __a = simt_random::__normals(__bits.x, __bits.y), __b = simt_random::__normals(__bits.z, __bits.w);
    return make_float4(__a.x, __a.y, __b.x, __b.y);
}
SIMT_DRAW double2 curand_normal2_double(_State* __state) {
    double2 __u = curand_uniform2_double(__state);
    double __radius = sqrt(-2 * log(__u.x));
    return make_double2(sinpi(2 * __u.y) * __radius, cospi(2 * __u.y) * __radius);
}

#define SIMT_NORMALS(Real, suffix) \
    SIMT_DRAW Real##2 curand_log_normal2##suffix(_State* __state, Real __mean, Real __deviation) { \
        Real##2 __pair = curand_normal2##suffix(__state); \
        return make_##Real##2(exp(__mean + __deviation * __pair.x), exp(__mean + __deviation * __pair.y)); \
    } \
    SIMT_DRAW Real curand_normal##suffix(_State* __state) { \
        return simt_random::__one_of_two(__state->boxmuller_flag##suffix, __state->boxmuller_extra##suffix, 1, \
                                         [=] { return curand_normal2##suffix(__state); }); \
    } \
    SIMT_DRAW Real curand_log_normal##suffix(_State* __state, Real __mean, Real __deviation) { \
        return simt_random::__one_of_two(__state->boxmuller_flag##suffix, __state->boxmuller_extra##suffix, 2, \
                                         [=] { return curand_log_normal2##suffix(__state, __mean, __deviation); }); \
    }
SIMT_NORMALS(float, ) SIMT_NORMALS(double, _double)

#endif
