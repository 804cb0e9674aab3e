// Stands in for cuda_bf16.h and hip/hip_bf16.h: the upper half of a float, under both vendors' names.
#ifndef SIMT_BF16_H
#define SIMT_BF16_H
#include "simt_fp16.h"

#define SIMT_H __nv_bfloat16
#define SIMT_H2 __nv_bfloat162
#define SIMT_NAME(before, after) before##bfloat16##after
#define SIMT_NAME_TWICE(between, after) __bfloat16##between##bfloat16##after

#if SIMT_CUDA && __CUDA_ARCH__ >= 800
#define SIMT_PTX_FMA "bf16"
#endif
__device__ __forceinline__ float simt_widen_bfloat16(unsigned short __h) {
    return __uint_as_float((unsigned)__h << 16);
}
__device__ __forceinline__ unsigned short simt_narrow_bfloat16(float __f) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
    unsigned short __h;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(__h) : "f"(__f));
    return __h;
#else
    unsigned __bits = __float_as_uint(__f);
    return (__bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (__bits + 0x7fff + (__bits >> 16 & 1)) >> 16;
#endif
}

#include "simt_float16.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
// From ROCm 7.13 on hiprtc has types of these names built in, which lack a part of the dialect.
#define __hip_bfloat16 __nv_bfloat16
#define __hip_bfloat162 __nv_bfloat162

#endif
