// A 16-bit floating-point type SIMT_H, its pair SIMT_H2, and their functions. fp16.h and bf16.h
// each include it once. A float has more than twice their precision, so computing in float and
// rounding again gives the correctly rounded result. Names are reserved ones, which the user's
// macros cannot disturb.

#define SIMT_FN __device__ __forceinline__

#ifndef SIMT_BUILT_IN

// Rounds to odd, so that narrowing the result rounds as if from the double itself.
SIMT_FN float SIMT_NAME(simt_float_for_, )(double __d) {
    float __f = (float)__d;
    if ((double)__f == __d || __d != __d) return __f;
    return __uint_as_float((__float_as_uint(__f) - (fabs((double)__f) > fabs(__d))) | 1);
}

struct alignas(2) SIMT_H {
    unsigned short __x;
    SIMT_H() = default;
    SIMT_FN SIMT_H(float __f) : __x(SIMT_NAME(simt_narrow_, )(__f)) {}
    SIMT_FN SIMT_H(double __d) : SIMT_H(SIMT_NAME(simt_float_for_, )(__d)) {}
    SIMT_FN SIMT_H(int __i) : SIMT_H((double)__i) {}
    SIMT_FN SIMT_H(unsigned __i) : SIMT_H((double)__i) {}
    SIMT_FN SIMT_H(long __i) : SIMT_H((double)__i) {}
    SIMT_FN SIMT_H(unsigned long __i) : SIMT_H((double)__i) {}
    SIMT_FN SIMT_H(long long __i) : SIMT_H((double)__i) {}
    SIMT_FN SIMT_H(unsigned long long __i) : SIMT_H((double)__i) {}
    SIMT_FN operator float() const { return SIMT_NAME(simt_widen_, )(__x); }
};

struct alignas(4) SIMT_H2 {
    SIMT_H x, y;
    SIMT_H2() = default;
    SIMT_FN SIMT_H2(SIMT_H __a, SIMT_H __b) : x(__a), y(__b) {}
};

// Bits.
SIMT_FN unsigned short SIMT_NAME(__, _as_ushort)(SIMT_H __a) { return __a.__x; }
SIMT_FN short SIMT_NAME(__, _as_short)(SIMT_H __a) { return (short)__a.__x; }
SIMT_FN SIMT_H SIMT_NAME(__ushort_as_, )(unsigned short __bits) { SIMT_H __r; __r.__x = __bits; return __r; }
SIMT_FN SIMT_H SIMT_NAME(__short_as_, )(short __bits) { return SIMT_NAME(__ushort_as_, )(__bits); }
#define SIMT_FROM_BITS SIMT_NAME(__ushort_as_, )
SIMT_FN unsigned simt_pack(SIMT_H2 __a) { unsigned __r; memcpy(&__r, &__a, 4); return __r; }
SIMT_FN SIMT_H2 SIMT_NAME(simt_unpack_, )(unsigned __bits) { SIMT_H2 __r; memcpy((void*)&__r, &__bits, 4); return __r; }
#define SIMT_UNPACK SIMT_NAME(simt_unpack_, )

// Conversions.
SIMT_FN float SIMT_NAME(__, 2float)(SIMT_H __a) { return __a; }
SIMT_FN SIMT_H SIMT_NAME(__float2, )(float __f) { return __f; }
SIMT_FN SIMT_H SIMT_NAME(__float2, _rn)(float __f) { return __f; }
SIMT_FN SIMT_H SIMT_NAME(__float2, _rz)(float __f) {
    SIMT_H __r = __f;
    return SIMT_FROM_BITS(__r.__x - (fabsf(__r) > fabsf(__f)));
}
SIMT_FN SIMT_H SIMT_NAME(__float2, _ru)(float __f) {
    SIMT_H __r = SIMT_NAME(__float2, _rz)(__f);
    return SIMT_FROM_BITS(__r.__x + ((float)__r < __f));
}
SIMT_FN SIMT_H SIMT_NAME(__float2, _rd)(float __f) {
    SIMT_H __r = SIMT_NAME(__float2, _rz)(__f);
    return SIMT_FROM_BITS(__r.__x + ((float)__r > __f));
}
SIMT_FN SIMT_H SIMT_NAME(__int2, _rn)(int __i) { return __i; }
SIMT_FN SIMT_H SIMT_NAME(__uint2, _rn)(unsigned __i) { return __i; }
SIMT_FN SIMT_H SIMT_NAME(__short2, _rn)(short __i) { return (float)__i; }
SIMT_FN SIMT_H SIMT_NAME(__ushort2, _rn)(unsigned short __i) { return (float)__i; }
SIMT_FN SIMT_H SIMT_NAME(__ll2, _rn)(long long __i) { return __i; }
SIMT_FN SIMT_H SIMT_NAME(__ull2, _rn)(unsigned long long __i) { return __i; }
SIMT_FN int SIMT_NAME(__, 2int_rn)(SIMT_H __a) { return __float2int_rn(__a); }
SIMT_FN int SIMT_NAME(__, 2int_rz)(SIMT_H __a) { return __float2int_rz(__a); }
SIMT_FN int SIMT_NAME(__, 2int_ru)(SIMT_H __a) { return __float2int_ru(__a); }
SIMT_FN int SIMT_NAME(__, 2int_rd)(SIMT_H __a) { return __float2int_rd(__a); }

// Making and splitting pairs.
SIMT_FN SIMT_H2 SIMT_NAME(make_, 2)(SIMT_H __a, SIMT_H __b) { return {__a, __b}; }
SIMT_FN SIMT_H2 SIMT_NAME(__halves2, 2)(SIMT_H __a, SIMT_H __b) { return {__a, __b}; }
SIMT_FN SIMT_H2 SIMT_NAME_TWICE(2, 2)(SIMT_H __a) { return {__a, __a}; }
SIMT_FN SIMT_H2 SIMT_NAME(__float2, 2_rn)(float __f) { return {__f, __f}; }
SIMT_FN SIMT_H2 SIMT_NAME(__floats2, 2_rn)(float __a, float __b) { return {__a, __b}; }
SIMT_FN SIMT_H2 SIMT_NAME(__float22, 2_rn)(float2 __f) { return {(float)__f.x, (float)__f.y}; }
SIMT_FN float2 SIMT_NAME(__, 22float2)(SIMT_H2 __a) { return make_float2(__a.x, __a.y); }
SIMT_FN SIMT_H SIMT_NAME(__low2, )(SIMT_H2 __a) { return __a.x; }
SIMT_FN SIMT_H SIMT_NAME(__high2, )(SIMT_H2 __a) { return __a.y; }
SIMT_FN SIMT_H2 SIMT_NAME(__low2, 2)(SIMT_H2 __a) { return {__a.x, __a.x}; }
SIMT_FN SIMT_H2 SIMT_NAME(__high2, 2)(SIMT_H2 __a) { return {__a.y, __a.y}; }
SIMT_FN SIMT_H2 SIMT_NAME(__lows2, 2)(SIMT_H2 __a, SIMT_H2 __b) { return {__a.x, __b.x}; }
SIMT_FN SIMT_H2 SIMT_NAME(__highs2, 2)(SIMT_H2 __a, SIMT_H2 __b) { return {__a.y, __b.y}; }
SIMT_FN SIMT_H2 __lowhigh2highlow(SIMT_H2 __a) { return {__a.y, __a.x}; }
SIMT_FN float __low2float(SIMT_H2 __a) { return __a.x; }
SIMT_FN float __high2float(SIMT_H2 __a) { return __a.y; }

// Arithmetic.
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
#else
SIMT_FN SIMT_H __hfma(SIMT_H __a, SIMT_H __b, SIMT_H __c) { return (double)__a * (double)__b + (double)__c; }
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
SIMT_FN SIMT_H operator+(const SIMT_H& __a) { return __a; }
SIMT_FN SIMT_H operator-(const SIMT_H& __a) { return __hneg(__a); }
SIMT_FN SIMT_H2 operator-(const SIMT_H2& __a) { return __hneg2(__a); }
SIMT_FN SIMT_H& operator++(SIMT_H& __a) { return __a += SIMT_H(1.0f); }
SIMT_FN SIMT_H& operator--(SIMT_H& __a) { return __a -= SIMT_H(1.0f); }

// Comparisons. The functions are all false for NaN; `!=` is true.
#define SIMT_COMPARISON(name, op, result) \
    SIMT_FN bool operator op(const SIMT_H& __a, const SIMT_H& __b) { return (float)__a op (float)__b; } \
    SIMT_FN bool __h##name(SIMT_H __a, SIMT_H __b) { return result; } \
    SIMT_FN SIMT_H2 __h##name##2(SIMT_H2 __a, SIMT_H2 __b) { \
        return {(float)__h##name(__a.x, __b.x), (float)__h##name(__a.y, __b.y)}; \
    } \
    SIMT_FN bool __hb##name##2(SIMT_H2 __a, SIMT_H2 __b) { return __h##name(__a.x, __b.x) && __h##name(__a.y, __b.y); }
SIMT_COMPARISON(lt, <, __a < __b) SIMT_COMPARISON(le, <=, __a <= __b)
SIMT_COMPARISON(gt, >, __a > __b) SIMT_COMPARISON(ge, >=, __a >= __b)
SIMT_COMPARISON(eq, ==, __a == __b) SIMT_COMPARISON(ne, !=, __a < __b || __a > __b)
SIMT_FN bool __hisnan(SIMT_H __a) { return __habs(__a).__x > SIMT_H(SIMT_INFINITY).__x; }
SIMT_FN int __hisinf(SIMT_H __a) { return __habs(__a).__x != SIMT_H(SIMT_INFINITY).__x ? 0 : __a.__x >> 15 ? -1 : 1; }

SIMT_FN SIMT_H __ldg(const SIMT_H* __at) { return SIMT_FROM_BITS(__ldg(&__at->__x)); }
SIMT_FN SIMT_H2 __ldg(const SIMT_H2* __at) { return SIMT_UNPACK(__ldg((const unsigned*)__at)); }

// The other back ends shuffle any small type. These take a number of lanes as NVRTC's own do, or
// shuffling an integer would be ambiguous.
#if SIMT_CUDA
#define SIMT_SHUFFLE(name, lanes) \
    SIMT_FN SIMT_H name(unsigned __mask, SIMT_H __a, lanes __lane, int __width = 32) { \
        return SIMT_FROM_BITS(name(__mask, (unsigned)__a.__x, __lane, __width)); \
    } \
    SIMT_FN SIMT_H2 name(unsigned __mask, SIMT_H2 __a, lanes __lane, int __width = 32) { \
        return SIMT_UNPACK(name(__mask, simt_pack(__a), __lane, __width)); \
    }
SIMT_SHUFFLE(__shfl_sync, int) SIMT_SHUFFLE(__shfl_xor_sync, int)
SIMT_SHUFFLE(__shfl_up_sync, unsigned) SIMT_SHUFFLE(__shfl_down_sync, unsigned)
#endif

#endif  // SIMT_BUILT_IN

// What only some versions of hiprtc have, and what sources define for older cards. Either is
// preferred to these templates.
#define SIMT_EXTRA template <int = 0> SIMT_FN
SIMT_EXTRA SIMT_H SIMT_NAME(__double2, )(double __d) { return SIMT_H(__d); }
SIMT_EXTRA SIMT_H2 __hmax2(SIMT_H2 __a, SIMT_H2 __b) { return SIMT_H2(__hmax(__a.x, __b.x), __hmax(__a.y, __b.y)); }
SIMT_EXTRA SIMT_H2 __hmin2(SIMT_H2 __a, SIMT_H2 __b) { return SIMT_H2(__hmin(__a.x, __b.x), __hmin(__a.y, __b.y)); }
SIMT_EXTRA SIMT_H __hmax_nan(SIMT_H __a, SIMT_H __b) { return __hisnan(__a) ? __a : __hisnan(__b) ? __b : __hmax(__a, __b); }
SIMT_EXTRA SIMT_H __hmin_nan(SIMT_H __a, SIMT_H __b) { return __hisnan(__a) ? __a : __hisnan(__b) ? __b : __hmin(__a, __b); }

SIMT_EXTRA SIMT_H atomicAdd(SIMT_H* __at, SIMT_H __a) {
#ifdef SIMT_PTX_ATOMIC
    asm volatile("atom.add.noftz." SIMT_PTX_ATOMIC " %0, [%1], %0;" : "+h"(__a.__x) : "l"(__at) : "memory");
    return __a;
#else
    unsigned* __word = (unsigned*)((char*)__at - ((unsigned long long)__at & 2));
    unsigned __shift = ((unsigned long long)__at & 2) * 8, __seen = *(volatile unsigned*)__word;
    for (;;) {
        SIMT_H __old = SIMT_NAME(__ushort_as_, )((unsigned short)(__seen >> __shift));
        unsigned __sum = SIMT_NAME(__, _as_ushort)(__hadd(__old, __a)), __expected = __seen;
        __seen = atomicCAS(__word, __expected, (__expected & ~(0xffffu << __shift)) | __sum << __shift);
        if (__seen == __expected) return __old;
    }
#endif
}
SIMT_EXTRA SIMT_H2 atomicAdd(SIMT_H2* __at, SIMT_H2 __a) {
    SIMT_H __low = atomicAdd((SIMT_H*)__at, SIMT_H(__a.x));
    return SIMT_H2(__low, atomicAdd((SIMT_H*)__at + 1, SIMT_H(__a.y)));
}

#undef SIMT_H
#undef SIMT_H2
#undef SIMT_NAME
#undef SIMT_NAME_TWICE
#undef SIMT_BUILT_IN
#undef SIMT_PTX_ARITHMETIC
#undef SIMT_PTX_FMA
#undef SIMT_PTX_ATOMIC
#undef SIMT_ARITHMETIC
