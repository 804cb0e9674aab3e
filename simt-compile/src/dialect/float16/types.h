// The types SIMT_H and SIMT_H2, and their bits.

#ifndef SIMT_MEMBER
#define SIMT_MEMBER __device__ __forceinline__

// Each rounds to odd, so that narrowing the result rounds as if from the number itself.
SIMT_MEMBER float simt_round_to_odd(double __d) {
    float __f = (float)__d;
    if ((double)__f == __d || __d != __d) return __f;
    return __uint_as_float((__float_as_uint(__f) - (fabs((double)__f) > fabs(__d))) | 1);
}
template <class _Int> SIMT_MEMBER float simt_round_to_odd(_Int __i) {
    // In an integer that is too long, one bit stands for all those below it.
    _Int __lost = sizeof __i == 8 ? 2047 : 255, __sticky = (__i & ~__lost) | (__i & __lost ? __lost + 1 : 0);
    if (sizeof __i == 8) return simt_round_to_odd((double)(fabs((double)__i) < 9007199254740992.0 ? __i : __sticky));
    return fabsf((float)__i) < 16777216.0f ? __i : __sticky;
}

// Rounds towards zero and saturates, as NVIDIA's cards do.
template <class _Int> SIMT_MEMBER _Int simt_truncate(float __f) {
    const bool __has_sign = _Int(-1) < _Int(1);
    const int __most = (1 << (sizeof(_Int) < 4 ? 8 * sizeof(_Int) - __has_sign : 0)) - 1;
    if (sizeof(_Int) == 8) return __has_sign ? (_Int)__float2ll_rz(__f) : (_Int)__float2ull_rz(__f);
    if (sizeof(_Int) == 4) return __has_sign ? (_Int)__float2int_rz(__f) : (_Int)__float2uint_rz(__f);
    return max(min(__float2int_rz(__f), __most), __has_sign ? ~__most : 0);
}
#define SIMT_EACH_INTEGER(apply) \
    apply(char) apply(signed char) apply(unsigned char) apply(short) apply(unsigned short) apply(int) \
    apply(unsigned) apply(long) apply(unsigned long) apply(long long) apply(unsigned long long)
#define SIMT_TO_INTEGER(Int) SIMT_MEMBER explicit operator Int() const { return simt_truncate<Int>((float)*this); }
#endif

#ifdef SIMT_NATIVE
struct alignas(2) SIMT_RAW { union { unsigned short x; SIMT_NATIVE data; }; };
#else
struct alignas(2) SIMT_RAW { unsigned short x; };
#endif
struct alignas(4) SIMT_RAW2 { unsigned short x, y; };

#define SIMT_FROM_NUMBER(Number, ptx_type, constraint) \
    SIMT_MEMBER SIMT_H(Number __n) { \
        SIMT_PTX(0, 900, , asm("cvt.rn" SIMT_PTX_TYPE ptx_type " %0, %1;" : "=h"(__x) : constraint(__n))) \
        __x = SIMT_NAME(simt_narrow_, )(simt_round_to_odd(__n)); \
    }

struct alignas(2) SIMT_H {
    unsigned short __x;
    // These two are for `std::numeric_limits`.
    typedef SIMT_RAW _Raw;
    static constexpr int __digits = SIMT_BY_TYPE(11, 8);
    SIMT_H() = default;
    SIMT_MEMBER constexpr SIMT_H(const SIMT_RAW& __raw) : __x(__raw.x) {}
    SIMT_MEMBER SIMT_H(float __f) : __x(SIMT_NAME(simt_narrow_, )(__f)) {}
    SIMT_FROM_NUMBER(double, ".f64", "d")
    SIMT_FROM_NUMBER(int, ".s32", "r") SIMT_FROM_NUMBER(unsigned, ".u32", "r")
    SIMT_FROM_NUMBER(long long, ".s64", "l") SIMT_FROM_NUMBER(unsigned long long, ".u64", "l")
    SIMT_MEMBER SIMT_H(long __i) : SIMT_H((long long)__i) {}
    SIMT_MEMBER SIMT_H(unsigned long __i) : SIMT_H((unsigned long long)__i) {}
#ifdef SIMT_NATIVE
    // These let AMD's own functions and instructions take it.
    SIMT_MEMBER SIMT_H(SIMT_NATIVE __h) : __x(__builtin_bit_cast(unsigned short, __h)) {}
    SIMT_MEMBER SIMT_H(const __hip_half& __h) : __x(__builtin_bit_cast(unsigned short, __h)) {}
    SIMT_MEMBER operator __hip_half() const { return __builtin_bit_cast(__hip_half, __x); }
#endif
    SIMT_MEMBER operator float() const { return SIMT_NAME(simt_widen_, )(__x); }
    // Implicit ones would make `sum += h` and `abs(h)` ambiguous.
    SIMT_EACH_INTEGER(SIMT_TO_INTEGER)
    SIMT_MEMBER operator SIMT_RAW() const { return {__x}; }
    SIMT_MEMBER operator SIMT_RAW() const volatile { return {__x}; }
    // As a template, it loses to the ordinary assignment.
    template <int = 0> SIMT_MEMBER void operator=(const SIMT_H& __h) volatile { __x = __h.__x; }
};

struct alignas(4) SIMT_H2 {
    SIMT_H x, y;
    SIMT_H2() = default;
    SIMT_MEMBER constexpr SIMT_H2(SIMT_H __a, SIMT_H __b) : x(__a), y(__b) {}
    SIMT_MEMBER constexpr SIMT_H2(const SIMT_RAW2& __raw) : x(SIMT_RAW{__raw.x}), y(SIMT_RAW{__raw.y}) {}
    SIMT_MEMBER operator SIMT_RAW2() const { return {x.__x, y.__x}; }
#ifdef SIMT_NATIVE
    SIMT_MEMBER SIMT_H2(const __hip_half2& __h) : SIMT_H2(__builtin_bit_cast(SIMT_RAW2, __h)) {}
    SIMT_MEMBER operator __hip_half2() const { return __builtin_bit_cast(__hip_half2, *this); }
#endif
};

SIMT_FN unsigned short SIMT_NAME(__, _as_ushort)(SIMT_H __a) { return __a.__x; }
SIMT_FN short SIMT_NAME(__, _as_short)(SIMT_H __a) { return (short)__a.__x; }
SIMT_FN SIMT_H SIMT_NAME(__ushort_as_, )(unsigned short __bits) { return SIMT_RAW{__bits}; }
SIMT_FN SIMT_H SIMT_NAME(__short_as_, )(short __bits) { return SIMT_FROM_BITS(__bits); }
SIMT_FN unsigned simt_pack(SIMT_H2 __a) { unsigned __r; memcpy(&__r, &__a, 4); return __r; }
SIMT_FN SIMT_H2 SIMT_UNPACK(unsigned __bits) { SIMT_H2 __r; memcpy((void*)&__r, &__bits, 4); return __r; }

// Making and splitting pairs.
SIMT_EXTRA SIMT_H2 SIMT_NAME(make_, 2)(SIMT_H __a, SIMT_H __b) { return {__a, __b}; }
SIMT_FN SIMT_H2 SIMT_NAME(__halves2, 2)(SIMT_H __a, SIMT_H __b) { return {__a, __b}; }
SIMT_FN SIMT_H2 SIMT_NAME_TWICE(2, 2)(SIMT_H __a) { return {__a, __a}; }
SIMT_FN SIMT_H SIMT_NAME(__low2, )(SIMT_H2 __a) { return __a.x; }
SIMT_FN SIMT_H SIMT_NAME(__high2, )(SIMT_H2 __a) { return __a.y; }
SIMT_FN SIMT_H2 SIMT_NAME(__low2, 2)(SIMT_H2 __a) { return {__a.x, __a.x}; }
SIMT_FN SIMT_H2 SIMT_NAME(__high2, 2)(SIMT_H2 __a) { return {__a.y, __a.y}; }
SIMT_FN SIMT_H2 SIMT_NAME(__lows2, 2)(SIMT_H2 __a, SIMT_H2 __b) { return {__a.x, __b.x}; }
SIMT_FN SIMT_H2 SIMT_NAME(__highs2, 2)(SIMT_H2 __a, SIMT_H2 __b) { return {__a.y, __b.y}; }
SIMT_FN SIMT_H2 __lowhigh2highlow(SIMT_H2 __a) { return {__a.y, __a.x}; }
