// Stands in for cuda_fp16.h and hip/hip_fp16.h: IEEE half precision.
#ifndef SIMT_FP16_H
#define SIMT_FP16_H
#define __CUDA_FP16_TYPES_EXIST__

#define SIMT_H __half
#define SIMT_H2 __half2
#define SIMT_NAME(before, after) before##half##after
#define SIMT_NAME_TWICE(between, after) __half##between##half##after
#define SIMT_RAW __half_raw
#define SIMT_RAW2 __half2_raw
#define SIMT_BY_TYPE(for_half, for_bfloat) for_half
#if !defined(__CUDA_NO_HALF_OPERATORS__) && !defined(__HIP_NO_HALF_OPERATORS__)
#define SIMT_HAS_OPERATORS
#endif
#ifndef __CUDA_NO_HALF2_OPERATORS__
#define SIMT_HAS_PAIR_OPERATORS
#endif

#if SIMT_HIP
#define SIMT_NATIVE _Float16
__device__ __forceinline__ float simt_widen_half(unsigned short __h) { return __builtin_bit_cast(_Float16, __h); }
__device__ __forceinline__ unsigned short simt_narrow_half(float __f) {
    // LLVM would merge the rounding with a product, in an instruction that makes +0 of -0, and with a
    // quotient, in one that is not correctly rounded.
    if (!__builtin_constant_p(__f)) asm("" : "+v"(__f));
    return __builtin_bit_cast(unsigned short, (_Float16)__f);
}
#elif SIMT_CUDA
__device__ __forceinline__ float simt_widen_half(unsigned short __h) {
    float __f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(__f) : "h"(__h));
    return __f;
}
__device__ __forceinline__ unsigned short simt_narrow_half(float __f) {
    unsigned short __h;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(__h) : "f"(__f));
    return __h;
}
#else
inline float simt_widen_half(unsigned short __h) {
    unsigned __sign = (__h & 0x8000u) << 16, __size = __h & 0x7fffu;
    if (__size < 0x0400) return __uint_as_float(__sign | __float_as_uint(__size * 0x1p-24f));
    unsigned __bias = __size < 0x7c00 ? 112u << 23 : 224u << 23;
    return __uint_as_float(__sign | ((__size << 13) + __bias));
}
inline unsigned short simt_narrow_half(float __f) {
    unsigned __sign = __float_as_uint(__f) >> 16 & 0x8000, __size = __float_as_uint(__f) & 0x7fffffff;
    if (__size > 0x7f800000) return 0x7fff;
    if (__size >= 0x47800000) return __sign | 0x7c00;
    // Adding a half leaves a subnormal result, rounded, in the lowest bits.
    if (__size < 0x38800000) return __sign | (__float_as_uint(__uint_as_float(__size) + 0.5f) & 0x7ff);
    return __sign | (__size - (112u << 23) + 0xfff + (__size >> 13 & 1)) >> 13;
}
#endif

#include "simt_float16/all.h"

#if SIMT_HIP
// AMD's other functions take these types by conversion, which a pointer lacks.
#define SIMT_FORWARD(type, amds) \
    template <class _Amds = amds> __device__ __forceinline__ type unsafeAtomicAdd(type* __at, type __a) { \
        return unsafeAtomicAdd((_Amds*)__at, __builtin_bit_cast(_Amds, __a)); \
    }
SIMT_FORWARD(__half, __hip_half) SIMT_FORWARD(__half2, __hip_half2)
#endif

typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;
typedef __half_raw __nv_half_raw;
typedef __half2_raw __nv_half2_raw;

#endif
