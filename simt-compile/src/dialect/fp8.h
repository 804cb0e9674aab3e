// Stands in for cuda_fp8.h: the 8-bit floats E4M3 and E5M2, alone and in twos and fours.
#ifndef SIMT_FP8_H
#define SIMT_FP8_H
#include "simt_bf16.h"
#define __CUDA_FP8_TYPES_EXIST__

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

// Rounds to nearest even. E4M3 has no infinity, and gives NaN in its place.
SIMT_EXTRA unsigned simt_narrow_fp8(float __f, __nv_saturation_t __saturation, __nv_fp8_interpretation_t __format) {
    const bool __is_e4m3 = __format == __NV_E4M3;
    const unsigned __dropped = __is_e4m3 ? 20 : 21, __least = (__is_e4m3 ? 121u : 113u) << 23, __most = __is_e4m3 ? 0x7e : 0x7b;
    unsigned __size = __float_as_uint(__f) & 0x7fffffff;
    if (__size > 0x7f800000) return 0x7f;
    unsigned __bits = __size < __least
        ? (unsigned)rintf(__uint_as_float(__size) * (__is_e4m3 ? 512.0f : 65536.0f))
        : (__size - __least + (1 << 23) + (1 << (__dropped - 1)) - 1 + (__size >> __dropped & 1)) >> __dropped;
    return (__float_as_uint(__f) >> 24 & 0x80) | min(__bits, __most + (__saturation == __NV_NOSAT));
}

// Returns the bits of a half, which holds any of them exactly.
SIMT_EXTRA unsigned short simt_widen_fp8(unsigned __bits, __nv_fp8_interpretation_t __format) {
    unsigned __size = __bits & 0x7f;
    if (__size > (__format == __NV_E4M3 ? 0x7eu : 0x7cu)) return 0x7fff;
    if (__format == __NV_E5M2) return __bits << 8;
    return (__bits & 0x80) << 8 | simt_narrow_half(simt_widen_half(__size << 7) * 256);
}

#define SIMT_FP8_MODE __nv_saturation_t __saturation, __nv_fp8_interpretation_t __format

SIMT_EXTRA __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(float2 __f, SIMT_FP8_MODE) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 890
    if (__saturation == __NV_SATFINITE) {
        unsigned short __r;
        if (__format == __NV_E4M3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(__r) : "f"(__f.x), "f"(__f.y));
        else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(__r) : "f"(__f.x), "f"(__f.y));
        return __r;
    }
#endif
    return simt_narrow_fp8(__f.x, __saturation, __format) | simt_narrow_fp8(__f.y, __saturation, __format) << 8;
}
SIMT_EXTRA __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t __bits, __nv_fp8_interpretation_t __format) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 890
    unsigned __r;
    if (__format == __NV_E4M3) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(__r) : "h"(__bits));
    else asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(__r) : "h"(__bits));
    return simt_unpack_half(__r);
#else
    return {simt_widen_fp8(__bits & 0xff, __format), simt_widen_fp8(__bits >> 8, __format)};
#endif
}
SIMT_EXTRA __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t __bits, __nv_fp8_interpretation_t __format) {
    return {__nv_cvt_fp8x2_to_halfraw2(__bits, __format).x};
}
SIMT_EXTRA __nv_fp8_storage_t __nv_cvt_float_to_fp8(float __f, SIMT_FP8_MODE) {
    return __nv_cvt_float2_to_fp8x2(make_float2(__f, 0), __saturation, __format);
}

// A NaN that is a double keeps its sign, and in E5M2 one bit more.
SIMT_EXTRA __nv_fp8_storage_t __nv_cvt_double_to_fp8(double __d, SIMT_FP8_MODE) {
    if (__d == __d) return __nv_cvt_float_to_fp8(simt_round_to_odd(__d), __saturation, __format);
    return (__double2hiint(__d) >> 24 & 0x80) | 0x7e | (__format == __NV_E4M3 ? 1 : __double2hiint(__d) >> 18 & 1);
}
SIMT_EXTRA __nv_fp8x2_storage_t __nv_cvt_double2_to_fp8x2(double2 __d, SIMT_FP8_MODE) {
    return __nv_cvt_double_to_fp8(__d.x, __saturation, __format) | __nv_cvt_double_to_fp8(__d.y, __saturation, __format) << 8;
}

#define SIMT_FP8_FROM_RAW(name, type) \
    SIMT_EXTRA __nv_fp8_storage_t __nv_cvt_##name##raw_to_fp8(type##_raw __raw, SIMT_FP8_MODE) { \
        return __nv_cvt_float_to_fp8(type(__raw), __saturation, __format); \
    } \
    SIMT_EXTRA __nv_fp8x2_storage_t __nv_cvt_##name##raw2_to_fp8x2(type##2_raw __raw, SIMT_FP8_MODE) { \
        return __nv_cvt_float2_to_fp8x2(__##name##22float2(type##2(__raw)), __saturation, __format); \
    }
SIMT_FP8_FROM_RAW(half, __half) SIMT_FP8_FROM_RAW(bfloat16, __nv_bfloat16)

// The types convert only explicitly, and saturate.
#define SIMT_FP8_TYPES(One, Two, Four, format) \
    struct One { \
        __nv_fp8_storage_t __x; \
        One() = default; \
        SIMT_MEMBER explicit One(double __d) : __x(__nv_cvt_double_to_fp8(__d, __NV_SATFINITE, format)) {} \
        template <class _Number, class = decltype((float)*(_Number*)0)> \
        SIMT_MEMBER explicit One(_Number __n) : __x(__nv_cvt_float_to_fp8((float)__n, __NV_SATFINITE, format)) {} \
        SIMT_MEMBER explicit operator __half() const { return __nv_cvt_fp8_to_halfraw(__x, format); } \
        SIMT_MEMBER explicit operator float() const { return operator __half(); } \
        SIMT_MEMBER explicit operator double() const { return operator float(); } \
        SIMT_MEMBER explicit operator __nv_bfloat16() const { return operator float(); } \
        SIMT_MEMBER explicit operator bool() const { return __x & 0x7f; } \
        SIMT_EACH_INTEGER(SIMT_TO_INTEGER) \
    }; \
    struct Two { \
        __nv_fp8x2_storage_t __x; \
        Two() = default; \
        SIMT_MEMBER explicit Two(float2 __f) : __x(__nv_cvt_float2_to_fp8x2(__f, __NV_SATFINITE, format)) {} \
        SIMT_MEMBER explicit Two(double2 __d) : __x(__nv_cvt_double2_to_fp8x2(__d, __NV_SATFINITE, format)) {} \
        SIMT_MEMBER explicit Two(__half2 __h) : Two(__half22float2(__h)) {} \
        SIMT_MEMBER explicit Two(__nv_bfloat162 __h) : Two(__bfloat1622float2(__h)) {} \
        SIMT_MEMBER explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, format); } \
        SIMT_MEMBER explicit operator float2() const { return __half22float2(operator __half2()); } \
    }; \
    struct Four { \
        __nv_fp8x4_storage_t __x; \
        Four() = default; \
        template <class _Pair> SIMT_MEMBER explicit Four(_Pair __low, _Pair __high) : __x(Two(__low).__x | (unsigned)Two(__high).__x << 16) {} \
        SIMT_MEMBER explicit Four(float4 __f) : Four(make_float2(__f.x, __f.y), make_float2(__f.z, __f.w)) {} \
        SIMT_MEMBER explicit Four(double4 __d) : Four(make_double2(__d.x, __d.y), make_double2(__d.z, __d.w)) {} \
        SIMT_MEMBER explicit operator float4() const { \
            __half2 __low = __nv_cvt_fp8x2_to_halfraw2(__x, format), __high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, format); \
            return make_float4(__low.x, __low.y, __high.x, __high.y); \
        } \
    };
#if SIMT_CUDA && __CUDACC_VER_MAJOR__ >= 13
// CUDA 13 deprecates `double4`, which its own header still takes here.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444
#endif
SIMT_FP8_TYPES(__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, __NV_E4M3)
SIMT_FP8_TYPES(__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, __NV_E5M2)
#if SIMT_CUDA && __CUDACC_VER_MAJOR__ >= 13
#pragma nv_diagnostic pop
#endif

#endif
