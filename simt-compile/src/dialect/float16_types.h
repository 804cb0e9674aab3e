// The types SIMT_H and SIMT_H2, with their bits and conversions.

#ifndef SIMT_MEMBER
#define SIMT_MEMBER __device__ __forceinline__

// Rounds to odd, so that narrowing the result rounds as if from the double itself.
SIMT_FN float simt_round_to_odd(double __d) {
    float __f = (float)__d;
    if ((double)__f == __d || __d != __d) return __f;
    return __uint_as_float((__float_as_uint(__f) - (fabs((double)__f) > fabs(__d))) | 1);
}

// The same for an integer that is too long for a double: one bit stands for all those below it.
template <class _Integer> SIMT_MEMBER double simt_sticky_double(_Integer __i) {
    return fabs((double)__i) < 9007199254740992.0 ? __i : (__i & ~(_Integer)2047) | (__i & 2047 ? 2048 : 0);
}
#endif

struct alignas(2) SIMT_H {
    unsigned short __x;
    SIMT_H() = default;
    SIMT_MEMBER SIMT_H(float __f) : __x(SIMT_NAME(simt_narrow_, )(__f)) {}
    SIMT_MEMBER SIMT_H(double __d) : SIMT_H(simt_round_to_odd(__d)) {}
    SIMT_MEMBER SIMT_H(int __i) : SIMT_H((double)__i) {}
    SIMT_MEMBER SIMT_H(unsigned __i) : SIMT_H((double)__i) {}
    SIMT_MEMBER SIMT_H(long __i) : SIMT_H((long long)__i) {}
    SIMT_MEMBER SIMT_H(unsigned long __i) : SIMT_H((unsigned long long)__i) {}
    SIMT_MEMBER SIMT_H(long long __i) : SIMT_H(simt_sticky_double(__i)) {}
    SIMT_MEMBER SIMT_H(unsigned long long __i) : SIMT_H(simt_sticky_double(__i)) {}
#ifdef SIMT_NATIVE
    // These let AMD's own functions and instructions take it.
    SIMT_MEMBER SIMT_H(SIMT_NATIVE __h) : __x(__builtin_bit_cast(unsigned short, __h)) {}
    SIMT_MEMBER SIMT_H(const __hip_half& __h) : __x(__builtin_bit_cast(unsigned short, __h)) {}
    SIMT_MEMBER SIMT_H(const __half_raw& __h) : __x(__h.x) {}
    SIMT_MEMBER operator __hip_half() const { return __builtin_bit_cast(__hip_half, __x); }
    SIMT_MEMBER operator __half_raw() const { return __builtin_bit_cast(__half_raw, __x); }
#endif
    SIMT_MEMBER operator float() const { return SIMT_NAME(simt_widen_, )(__x); }
};

struct alignas(4) SIMT_H2 {
    SIMT_H x, y;
    SIMT_H2() = default;
    SIMT_MEMBER SIMT_H2(SIMT_H __a, SIMT_H __b) : x(__a), y(__b) {}
#ifdef SIMT_NATIVE
    SIMT_MEMBER SIMT_H2(const __hip_half2& __h) : x(__h.x), y(__h.y) {}
    SIMT_MEMBER operator __hip_half2() const { return __builtin_bit_cast(__hip_half2, *this); }
#endif
};

// Bits.
SIMT_FN unsigned short SIMT_NAME(__, _as_ushort)(SIMT_H __a) { return __a.__x; }
SIMT_FN short SIMT_NAME(__, _as_short)(SIMT_H __a) { return (short)__a.__x; }
SIMT_FN SIMT_H SIMT_NAME(__ushort_as_, )(unsigned short __bits) { SIMT_H __r; __r.__x = __bits; return __r; }
SIMT_FN SIMT_H SIMT_NAME(__short_as_, )(short __bits) { return SIMT_NAME(__ushort_as_, )(__bits); }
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
SIMT_EXTRA SIMT_H SIMT_NAME(__double2, )(double __d) { return SIMT_H(__d); }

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
