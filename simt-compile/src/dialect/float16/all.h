// A 16-bit floating-point type SIMT_H, its pair SIMT_H2, and their functions. fp16.h and bf16.h
// each include it once. Names are reserved ones, which the user's macros cannot disturb.

// hiprtc has functions of the same names for its own types.
#if SIMT_HIP
#define SIMT_FN SIMT_OVERRIDE
#else
#define SIMT_FN __device__ __forceinline__
#endif
#define SIMT_FROM_BITS SIMT_NAME(__ushort_as_, )
#define SIMT_UNPACK SIMT_NAME(simt_unpack_, )

// Goes before a portable statement. NVIDIA's cards run the instruction in its place from these
// capabilities on, and return `result`.
#if SIMT_CUDA
#define SIMT_PTX(half_arch, bfloat_arch, result, ...) \
    if (__CUDA_ARCH__ >= SIMT_BY_TYPE(half_arch, bfloat_arch)) { __VA_ARGS__; return result; } else
#else
#define SIMT_PTX(...)
#endif
#define SIMT_PTX_TYPE SIMT_BY_TYPE(".f16", ".bf16")

#include "simt_float16/types.h"
#include "simt_float16/conversions.h"
#include "simt_float16/compare.h"
#include "simt_float16/arithmetic.h"
#include "simt_float16/math.h"
#include "simt_float16/memory.h"

#undef SIMT_H
#undef SIMT_H2
#undef SIMT_NAME
#undef SIMT_NAME_TWICE
#undef SIMT_RAW
#undef SIMT_RAW2
#undef SIMT_BY_TYPE
#undef SIMT_HAS_OPERATORS
#undef SIMT_HAS_PAIR_OPERATORS
#undef SIMT_NATIVE
#undef SIMT_FUSABLE
