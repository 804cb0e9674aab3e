// Arithmetic on SIMT_H and SIMT_H2. A float has more than twice their precision, so computing in
// float and rounding again gives the correctly rounded result.

#define SIMT_IN_FLOAT(name, pair_name, op, instruction) \
    SIMT_FN SIMT_H name(SIMT_H __a, SIMT_H __b) { return (float)__a op (float)__b; } \
    SIMT_FN SIMT_H2 pair_name(SIMT_H2 __a, SIMT_H2 __b) { return {name(__a.x, __b.x), name(__a.y, __b.y)}; }
#ifdef SIMT_PTX_ARITHMETIC
#define SIMT_ARITHMETIC(name, pair_name, op, instruction) \
    SIMT_FN SIMT_H name(SIMT_H __a, SIMT_H __b) { \
        asm(instruction SIMT_PTX_ARITHMETIC " %0, %0, %1;" : "+h"(__a.__x) : "h"(__b.__x)); \
        return __a; \
    } \
    SIMT_FN SIMT_H2 pair_name(SIMT_H2 __a, SIMT_H2 __b) { \
        unsigned __r = simt_pack(__a); \
        asm(instruction SIMT_PTX_ARITHMETIC "x2 %0, %0, %1;" : "+r"(__r) : "r"(simt_pack(__b))); \
        return SIMT_UNPACK(__r); \
    }
#elif defined(SIMT_NATIVE)
typedef SIMT_NATIVE simt_native_pair __attribute__((ext_vector_type(2)));
#define SIMT_ONE(value) __builtin_bit_cast(SIMT_NATIVE, value)
#define SIMT_BOTH(value) __builtin_bit_cast(simt_native_pair, value)
#define SIMT_ARITHMETIC(name, pair_name, op, instruction) \
    SIMT_FN SIMT_H name(SIMT_H __a, SIMT_H __b) { return SIMT_NATIVE(SIMT_ONE(__a) op SIMT_ONE(__b)); } \
    SIMT_FN SIMT_H2 pair_name(SIMT_H2 __a, SIMT_H2 __b) { return __builtin_bit_cast(SIMT_H2, SIMT_BOTH(__a) op SIMT_BOTH(__b)); }
#else
#define SIMT_ARITHMETIC SIMT_IN_FLOAT
#endif
SIMT_ARITHMETIC(__hadd, __hadd2, +, "add.")
SIMT_ARITHMETIC(__hsub, __hsub2, -, "sub.")
SIMT_ARITHMETIC(__hmul, __hmul2, *, "mul.")
SIMT_IN_FLOAT(__hdiv, __h2div, /, )

#ifdef SIMT_PTX_FMA
SIMT_FN SIMT_H __hfma(SIMT_H __a, SIMT_H __b, SIMT_H __c) {
    asm("fma.rn." SIMT_PTX_FMA " %0, %1, %2, %0;" : "+h"(__c.__x) : "h"(__a.__x), "h"(__b.__x));
    return __c;
}
SIMT_FN SIMT_H2 __hfma2(SIMT_H2 __a, SIMT_H2 __b, SIMT_H2 __c) {
    unsigned __r = simt_pack(__c);
    asm("fma.rn." SIMT_PTX_FMA "x2 %0, %1, %2, %0;" : "+r"(__r) : "r"(simt_pack(__a)), "r"(simt_pack(__b)));
    return SIMT_UNPACK(__r);
}
#elif defined(SIMT_NATIVE)
SIMT_FN SIMT_H __hfma(SIMT_H __a, SIMT_H __b, SIMT_H __c) { return __builtin_fmaf16(SIMT_ONE(__a), SIMT_ONE(__b), SIMT_ONE(__c)); }
SIMT_FN SIMT_H2 __hfma2(SIMT_H2 __a, SIMT_H2 __b, SIMT_H2 __c) {
    return __builtin_bit_cast(SIMT_H2, __builtin_elementwise_fma(SIMT_BOTH(__a), SIMT_BOTH(__b), SIMT_BOTH(__c)));
}
#else
SIMT_FN SIMT_H __hfma(SIMT_H __a, SIMT_H __b, SIMT_H __c) {
    double __product = (double)__a * (double)__b, __addend = __c, __sum = __product + __addend;
    // An addend that is lost even in a double must still break a tie.
    if (__sum == __product && __addend != 0) __sum *= (__sum < 0) == (__addend < 0) ? 1 + 1e-12 : 1 - 1e-12;
    return __sum;
}
SIMT_FN SIMT_H2 __hfma2(SIMT_H2 __a, SIMT_H2 __b, SIMT_H2 __c) {
    return {__hfma(__a.x, __b.x, __c.x), __hfma(__a.y, __b.y, __c.y)};
}
#endif
SIMT_FN SIMT_H __hmax(SIMT_H __a, SIMT_H __b) { return fmaxf(__a, __b); }
SIMT_FN SIMT_H __hmin(SIMT_H __a, SIMT_H __b) { return fminf(__a, __b); }

#define SIMT_OPERATOR(type, op, name) \
    SIMT_FN type operator op(const type& __a, const type& __b) { return name(__a, __b); } \
    SIMT_FN type& operator op##=(type& __a, const type& __b) { return __a = name(__a, __b); }
SIMT_OPERATOR(SIMT_H, +, __hadd) SIMT_OPERATOR(SIMT_H2, +, __hadd2)
SIMT_OPERATOR(SIMT_H, -, __hsub) SIMT_OPERATOR(SIMT_H2, -, __hsub2)
SIMT_OPERATOR(SIMT_H, *, __hmul) SIMT_OPERATOR(SIMT_H2, *, __hmul2)
SIMT_OPERATOR(SIMT_H, /, __hdiv) SIMT_OPERATOR(SIMT_H2, /, __h2div)

// Functions of one value.
#define SIMT_UNARY(name, pair_name, result) \
    SIMT_FN SIMT_H name(SIMT_H __a) { return result; } \
    SIMT_FN SIMT_H2 pair_name(SIMT_H2 __a) { return {name(__a.x), name(__a.y)}; }
SIMT_UNARY(__hneg, __hneg2, SIMT_FROM_BITS(__a.__x ^ 0x8000))
SIMT_UNARY(__habs, __habs2, SIMT_FROM_BITS(__a.__x & 0x7fff))
SIMT_UNARY(hrcp, h2rcp, 1.0f / (float)__a)
SIMT_UNARY(hsqrt, h2sqrt, sqrtf(__a)) SIMT_UNARY(hrsqrt, h2rsqrt, rsqrtf(__a))
SIMT_UNARY(hexp, h2exp, expf(__a)) SIMT_UNARY(hexp2, h2exp2, exp2f(__a)) SIMT_UNARY(hexp10, h2exp10, exp10f(__a))
SIMT_UNARY(hlog, h2log, logf(__a)) SIMT_UNARY(hlog2, h2log2, log2f(__a)) SIMT_UNARY(hlog10, h2log10, log10f(__a))
SIMT_UNARY(hsin, h2sin, sinf(__a)) SIMT_UNARY(hcos, h2cos, cosf(__a))
SIMT_UNARY(hfloor, h2floor, floorf(__a)) SIMT_UNARY(hceil, h2ceil, ceilf(__a))
SIMT_UNARY(htrunc, h2trunc, truncf(__a)) SIMT_UNARY(hrint, h2rint, rintf(__a))
#define SIMT_UNARY_OPERATORS(type, negate, one) \
    SIMT_FN type operator+(const type& __a) { return __a; } \
    SIMT_FN type operator-(const type& __a) { return negate(__a); } \
    SIMT_FN type& operator++(type& __a) { return __a += one; } \
    SIMT_FN type& operator--(type& __a) { return __a -= one; } \
    SIMT_FN type operator++(type& __a, int) { type __old = __a; return ++__a, __old; } \
    SIMT_FN type operator--(type& __a, int) { type __old = __a; return --__a, __old; }
SIMT_UNARY_OPERATORS(SIMT_H, __hneg, SIMT_H(1.0f)) SIMT_UNARY_OPERATORS(SIMT_H2, __hneg2, SIMT_H2(1.0f, 1.0f))
