// The math functions of SIMT_H and SIMT_H2, which work in float.

#define SIMT_IN_PAIRS(name) SIMT_EXTRA SIMT_H2 h2##name(SIMT_H2 __a) { return {h##name(__a.x), h##name(__a.y)}; }
#define SIMT_IN_FLOAT(name, in_float) \
    SIMT_EXTRA SIMT_H h##name(SIMT_H __a) { return in_float((float)__a); } \
    SIMT_IN_PAIRS(name)
SIMT_IN_FLOAT(exp, expf) SIMT_IN_FLOAT(exp2, exp2f) SIMT_IN_FLOAT(exp10, exp10f)
SIMT_IN_FLOAT(sin, sinf) SIMT_IN_FLOAT(cos, cosf) SIMT_IN_FLOAT(tanh, tanhf)

// NVIDIA's fast logarithms have enough precision for a bfloat16, and miss a few halves.
#if SIMT_CUDA && SIMT_BY_TYPE(0, 1)
SIMT_IN_FLOAT(log, __logf) SIMT_IN_FLOAT(log2, __log2f) SIMT_IN_FLOAT(log10, __log10f)
#else
SIMT_IN_FLOAT(log, logf) SIMT_IN_FLOAT(log2, log2f) SIMT_IN_FLOAT(log10, log10f)
#endif

// NVIDIA's approximations of floats round to the right 16 bits.
#define SIMT_APPROXIMATE(name, in_float) \
    SIMT_EXTRA SIMT_H h##name(SIMT_H __a) { \
        float __f = __a; \
        SIMT_PTX(0, 0, __f, asm(#name ".approx" SIMT_BY_TYPE(".ftz", "") ".f32 %0, %0;" : "+f"(__f))) \
        return in_float; \
    } \
    SIMT_IN_PAIRS(name)
SIMT_APPROXIMATE(rcp, 1.0f / __f) SIMT_APPROXIMATE(sqrt, sqrtf(__f)) SIMT_APPROXIMATE(rsqrt, rsqrtf(__f))

#define SIMT_IN_PLACE(name, half_arch, instruction, in_float) \
    SIMT_EXTRA SIMT_H h##name(SIMT_H __a) { \
        SIMT_PTX(half_arch, 900, __a, asm(instruction SIMT_PTX_TYPE " %0, %0;" : "+h"(__a.__x))) \
        return in_float((float)__a); \
    } \
    SIMT_IN_PAIRS(name)
SIMT_IN_PLACE(floor, 0, "cvt.rmi" SIMT_PTX_TYPE, floorf) SIMT_IN_PLACE(ceil, 0, "cvt.rpi" SIMT_PTX_TYPE, ceilf)
SIMT_IN_PLACE(trunc, 0, "cvt.rzi" SIMT_PTX_TYPE, truncf) SIMT_IN_PLACE(rint, 0, "cvt.rni" SIMT_PTX_TYPE, rintf)
SIMT_IN_PLACE(tanh_approx, 750, "tanh.approx", tanhf)
