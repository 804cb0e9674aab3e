// A 16-bit floating-point type SIMT_H, its pair SIMT_H2, and their functions. fp16.h and bf16.h
// each include it once. Names are reserved ones, which the user's macros cannot disturb.

// hiprtc has functions of the same names for its own types. Sources define the extras themselves for
// older cards, which must not clash with these.
#if SIMT_HIP
#define SIMT_FN SIMT_OVERRIDE
#define SIMT_EXTRA SIMT_OVERRIDE
#else
#define SIMT_FN __device__ __forceinline__
#define SIMT_EXTRA template <int = 0> SIMT_FN
#endif
#define SIMT_FROM_BITS SIMT_NAME(__ushort_as_, )

#include "simt_float16_types.h"
#include "simt_float16_math.h"
#include "simt_float16_compare.h"
#include "simt_float16_memory.h"

#undef SIMT_H
#undef SIMT_H2
#undef SIMT_NAME
#undef SIMT_NAME_TWICE
#undef SIMT_NATIVE
#undef SIMT_PTX_ARITHMETIC
#undef SIMT_PTX_FMA
#undef SIMT_PTX_ATOMIC
#undef SIMT_ARITHMETIC
