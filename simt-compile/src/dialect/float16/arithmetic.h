// Arithmetic on SIMT_H and SIMT_H2. A float has more than twice their precision, so computing in
// float and rounding again gives the correctly rounded result.

// Each defines a function and its form for pairs. The instruction's first source is also its result.
#define SIMT_TWO(name, pair_name, half_arch, bfloat_arch, instruction, one, both) \
    SIMT_EXTRA SIMT_H name(SIMT_H __a, SIMT_H __b) { \
        SIMT_PTX(half_arch, bfloat_arch, __a, asm(instruction SIMT_PTX_TYPE " %0, %0, %1;" : "+h"(__a.__x) : "h"(__b.__x))) \
        return one; \
    } \
    SIMT_EXTRA SIMT_H2 pair_name(SIMT_H2 __a, SIMT_H2 __b) { \
        SIMT_PTX(half_arch, bfloat_arch, SIMT_UNPACK(__r), unsigned __r = simt_pack(__a); \
                 asm(instruction SIMT_PTX_TYPE "x2 %0, %0, %1;" : "+r"(__r) : "r"(simt_pack(__b)))) \
        return both; \
    }
#define SIMT_THREE(name, pair_name, half_arch, bfloat_arch, instruction, one, both) \
    SIMT_EXTRA SIMT_H name(SIMT_H __a, SIMT_H __b, SIMT_H __c) { \
        SIMT_PTX(half_arch, bfloat_arch, __a, \
                 asm(instruction SIMT_PTX_TYPE " %0, %0, %1, %2;" : "+h"(__a.__x) : "h"(__b.__x), "h"(__c.__x))) \
        return one; \
    } \
    SIMT_EXTRA SIMT_H2 pair_name(SIMT_H2 __a, SIMT_H2 __b, SIMT_H2 __c) { \
        SIMT_PTX(half_arch, bfloat_arch, SIMT_UNPACK(__r), unsigned __r = simt_pack(__a); \
                 asm(instruction SIMT_PTX_TYPE "x2 %0, %0, %1, %2;" : "+r"(__r) : "r"(simt_pack(__b)), "r"(simt_pack(__c)))) \
        return both; \
    }
#define SIMT_BY_HALVES(name) SIMT_H2(name(__a.x, __b.x), name(__a.y, __b.y))
#define SIMT_BY_HALVES_3(name) SIMT_H2(name(__a.x, __b.x, __c.x), name(__a.y, __b.y, __c.y))
// No card has such an instruction.
#define SIMT_NEVER 100000

#ifdef SIMT_NATIVE
typedef SIMT_NATIVE simt_native_pair __attribute__((ext_vector_type(2)));
#define SIMT_ONE(value) __builtin_bit_cast(SIMT_NATIVE, value)
#define SIMT_BOTH(value) __builtin_bit_cast(simt_native_pair, value)
SIMT_THREE(__hfma, __hfma2, , , , __builtin_fmaf16(SIMT_ONE(__a), SIMT_ONE(__b), SIMT_ONE(__c)),
           __builtin_bit_cast(SIMT_H2, __builtin_elementwise_fma(SIMT_BOTH(__a), SIMT_BOTH(__b), SIMT_BOTH(__c))))
#define SIMT_FUSABLE(name, op, instruction) \
    SIMT_TWO(name, name##2, , , , SIMT_NATIVE(SIMT_ONE(__a) op SIMT_ONE(__b)), \
             __builtin_bit_cast(SIMT_H2, SIMT_BOTH(__a) op SIMT_BOTH(__b)))
#else
SIMT_EXTRA SIMT_H simt_fma_in_double(SIMT_H __a, SIMT_H __b, SIMT_H __c) {
    double __product = (double)__a * (double)__b, __addend = __c, __sum = __product + __addend;
    // An addend that is lost even in a double must still break a tie.
    if (__sum == __product && __addend != 0) __sum *= (__sum < 0) == (__addend < 0) ? 1 + 1e-12 : 1 - 1e-12;
    return __sum;
}
SIMT_THREE(__hfma, __hfma2, 530, 800, "fma.rn", simt_fma_in_double(__a, __b, __c), SIMT_BY_HALVES_3(__hfma))
#define SIMT_FUSABLE(name, op, instruction) \
    SIMT_TWO(name, name##2, 530, 900, instruction, name##_rn(__a, __b), name##2_rn(__a, __b))
#endif

// Those with `_rn` are never fused. Capability 8 has only the fused instruction for bfloat16.
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
#define SIMT_EXACT(name, op, instruction) \
    SIMT_TWO(name##_rn, name##2_rn, 530, 900, instruction ".rn", __hfma(SIMT_AS_FMA##name(SIMT_LOW_HALF)), \
             __hfma2(SIMT_AS_FMA##name(SIMT_UNPACK)))
#define SIMT_LOW_HALF(bits) SIMT_FROM_BITS(bits & 0xffff)
#define SIMT_AS_FMA__hadd(from_bits) __a, from_bits(0x3f803f80), __b
#define SIMT_AS_FMA__hsub(from_bits) __b, from_bits(0xbf80bf80), __a
#define SIMT_AS_FMA__hmul(from_bits) __a, __b, from_bits(0x80008000)
#else
#define SIMT_EXACT(name, op, instruction) \
    SIMT_TWO(name##_rn, name##2_rn, 530, 900, instruction ".rn", (float)__a op (float)__b, SIMT_BY_HALVES(name##_rn))
#endif

// -0 is less than +0, and NaN loses, unless the name ends in `_nan`.
#define SIMT_EXTREME_16(name, instruction, in_float) \
    SIMT_TWO(name, name##2, 800, 800, instruction, in_float(__a, __b), SIMT_BY_HALVES(name)) \
    SIMT_TWO(name##_nan, name##2_nan, 800, 800, instruction ".NaN", \
             __hisnan(__a) || __hisnan(__b) ? SIMT_FROM_BITS(0x7fff) : name(__a, __b), SIMT_BY_HALVES(name##_nan))
SIMT_EXTREME_16(__hmax, "max", fmaxf) SIMT_EXTREME_16(__hmin, "min", fminf)

// Those with `_sat` give a result from +0 to 1, and +0 for NaN.
SIMT_EXTRA SIMT_H simt_saturated(SIMT_H __a) {
    return __hmin(__hmax(__a, SIMT_FROM_BITS(0)), SIMT_FROM_BITS(SIMT_BY_TYPE(0x3c00, 0x3f80)));
}
#define SIMT_OPERATION(name, op, instruction) \
    SIMT_EXACT(name, op, instruction) SIMT_FUSABLE(name, op, instruction) \
    SIMT_TWO(name##_sat, name##2_sat, 530, SIMT_NEVER, instruction ".sat", simt_saturated(name##_rn(__a, __b)), \
             SIMT_BY_HALVES(name##_sat))
SIMT_OPERATION(__hadd, +, "add") SIMT_OPERATION(__hsub, -, "sub") SIMT_OPERATION(__hmul, *, "mul")
SIMT_THREE(__hfma_sat, __hfma2_sat, 530, SIMT_NEVER, "fma.rn.sat", simt_saturated(__hfma(__a, __b, __c)),
           SIMT_BY_HALVES_3(__hfma_sat))
SIMT_THREE(__hfma_relu, __hfma2_relu, 800, 800, "fma.rn.relu", __hmax_nan(__hfma(__a, __b, __c), SIMT_FROM_BITS(0)),
           SIMT_BY_HALVES_3(__hfma_relu))

SIMT_EXTRA SIMT_H __hdiv(SIMT_H __a, SIMT_H __b) {
    float __x = __a, __y = __b;
#if SIMT_CUDA && SIMT_BY_TYPE(1, 0)
    // For halves a product with the reciprocal rounds rightly, but for the ties that a subnormal result may have.
    float __reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(__reciprocal) : "f"(__y));
    float __quotient = __x * __reciprocal;
    if (fabsf(__quotient) < 6.2e-5f && __quotient != 0) __quotient = fmaf(fmaf(-__y, __quotient, __x), __reciprocal, __quotient);
    return __quotient;
#else
    return __x / __y;
#endif
}
SIMT_EXTRA SIMT_H2 __h2div(SIMT_H2 __a, SIMT_H2 __b) { return SIMT_BY_HALVES(__hdiv); }

#define SIMT_SIGN(name, instruction, bits) \
    SIMT_EXTRA SIMT_H name(SIMT_H __a) { \
        SIMT_PTX(600, 800, __a, asm(instruction SIMT_PTX_TYPE " %0, %0;" : "+h"(__a.__x))) \
        return SIMT_FROM_BITS((unsigned short)(__a.__x bits)); \
    } \
    SIMT_EXTRA SIMT_H2 name##2(SIMT_H2 __a) { \
        unsigned __r = simt_pack(__a); \
        SIMT_PTX(600, 800, SIMT_UNPACK(__r), asm(instruction SIMT_PTX_TYPE "x2 %0, %0;" : "+r"(__r))) \
        return SIMT_UNPACK(__r bits); \
    }
SIMT_SIGN(__hneg, "neg", ^ 0x80008000) SIMT_SIGN(__habs, "abs", & 0x7fff7fff)

// The pairs are complex numbers.
SIMT_EXTRA SIMT_H2 __hcmadd(SIMT_H2 __a, SIMT_H2 __b, SIMT_H2 __c) {
    return {__hfma(__hneg(__a.y), __b.y, __hfma(__a.x, __b.x, __c.x)), __hfma(__a.y, __b.x, __hfma(__a.x, __b.y, __c.y))};
}

#define SIMT_OPERATOR_16(type, op, name) \
    SIMT_EXTRA type operator op(const type& __a, const type& __b) { return name(__a, __b); } \
    SIMT_EXTRA type& operator op##=(type& __a, const type& __b) { return __a = name(__a, __b); }
#define SIMT_OPERATORS(type, suffix, divide, one) \
    SIMT_OPERATOR_16(type, +, __hadd##suffix) SIMT_OPERATOR_16(type, -, __hsub##suffix) \
    SIMT_OPERATOR_16(type, *, __hmul##suffix) SIMT_OPERATOR_16(type, /, divide) \
    SIMT_EXTRA type operator+(const type& __a) { return __a; } \
    SIMT_EXTRA type operator-(const type& __a) { return __hneg##suffix(__a); } \
    SIMT_EXTRA type& operator++(type& __a) { return __a += one; } \
    SIMT_EXTRA type& operator--(type& __a) { return __a -= one; } \
    SIMT_EXTRA type operator++(type& __a, int) { type __old = __a; return ++__a, __old; } \
    SIMT_EXTRA type operator--(type& __a, int) { type __old = __a; return --__a, __old; }
#ifdef SIMT_HAS_OPERATORS
SIMT_OPERATORS(SIMT_H, , __hdiv, SIMT_H(1.0f))
#endif
#ifdef SIMT_HAS_PAIR_OPERATORS
SIMT_OPERATORS(SIMT_H2, 2, __h2div, SIMT_H2(1.0f, 1.0f))
#endif
