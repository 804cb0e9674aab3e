// Arithmetic and conversions that round towards zero, up or down. Each takes the nearest result, finds
// exactly on which side of it the true one lies, and moves one step if need be.
#if !defined(SIMT_ROUNDING_H) && !SIMT_CUDA
#define SIMT_ROUNDING_H

namespace simt_rounding {
// The direction of the step that each mode may take. Towards zero it depends on the sign.
enum _Mode { __rd = -1, __rz = 0, __ru = 1 };

template <class _Number> __device__ __forceinline__ int __order(_Number __a, _Number __b) { return (__a > __b) - (__a < __b); }

template <class _Real> __device__ __forceinline__ _Real __step(_Real __nearest, int __side, _Mode __mode) {
    int __wanted = __mode == __rz ? -__order<_Real>(__nearest, 0) : __mode;
    return __side != 0 && __side == __wanted ? nextafter(__nearest, __side * (_Real)SIMT_INFINITY) : __nearest;
}

// Returns the sign of a * b + c - r with no error. `r` is zero, or the rest of that sum rounded.
__device__ inline int __side_of(double __a, double __b, double __c, double __r) {
    if (!isfinite(__a) || !isfinite(__b) || !isfinite(__c)) return 0;
    if (__a == 0 || __b == 0 || isinf(__r)) return __order(__c, __r);
    // Everything is scaled so that the product is near 1, and nothing overflows or underflows.
    int __a_scale, __b_scale, __c_scale;
    __a = frexp(__a, &__a_scale), __b = frexp(__b, &__b_scale), frexp(__c, &__c_scale);
    int __scale = __a_scale + __b_scale;
    if (__c != 0 && __c_scale > __scale + 200) return __c == __r ? __order(__a * __b, 0.0) : __order(__c, __r);
    __c = __c != 0 && __c_scale < __scale - 200 ? copysign(0x1p-300, __c) : ldexp(__c, -__scale);
    double __product = __dmul_rn(__a, __b), __terms[] = {fma(__a, __b, -__product), __product, __c, -ldexp(__r, -__scale)};
    // Knuth's exact sums leave terms that do not overlap, so the last that is not zero has the sign.
    for (int __next = 2; __next < 4; __next++) {
        for (int __i = 0; __i < __next; __i++) {
            double __x = __terms[__i], __y = __terms[__next], __sum = __x + __y, __taken = __sum - __x;
            __terms[__i] = (__x - (__sum - __taken)) + (__y - __taken), __terms[__next] = __sum;
        }
    }
    int __side = 0;
    for (double __term : __terms) __side = __term != 0 ? __order(__term, 0.0) : __side;
    return __side;
}

template <class _Real> __device__ __forceinline__ _Real __fused(_Real __a, _Real __b, _Real __c, _Mode __mode) {
    _Real __nearest = fma(__a, __b, __c);
    int __side = __side_of(__a, __b, __c, __nearest);
    // Rounding down makes -0 of a sum that is exactly zero, unless both its terms are +0.
    if (__mode == __rd && __nearest == 0 && __side == 0 && (signbit(__a) != signbit(__b) || signbit(__c))) return -0.0f;
    return __step(__nearest, __side, __mode);
}
template <class _Real> __device__ __forceinline__ _Real __product(_Real __a, _Real __b, _Real __nearest, _Mode __mode) {
    return __step(__nearest, __side_of(__a, __b, 0, __nearest), __mode);
}
template <class _Real> __device__ __forceinline__ _Real __quotient(_Real __a, _Real __b, _Real __nearest, _Mode __mode) {
    if (isinf(__nearest)) return __step(__nearest, isfinite(__a) && __b != 0 ? __order<_Real>(0, __nearest) : 0, __mode);
    return __step(__nearest, -__side_of(__nearest, __b, -__a, 0) * __order<_Real>(__b, 0), __mode);
}
template <class _Real> __device__ __forceinline__ _Real __root(_Real __a, _Real __nearest, _Mode __mode) {
    return __step(__nearest, -__side_of(__nearest, __nearest, -__a, 0), __mode);
}
template <class _Real, class _Int> __device__ __forceinline__ _Real __converted(_Int __i, _Mode __mode) {
    constexpr _Real __too_large = (_Int(-1) < 0 ? 1 : 2) * _Real(1ull << (8 * sizeof __i - 1));
    _Real __nearest = __i;
    return __step(__nearest, __nearest == __too_large ? -1 : __order(__i, (_Int)__nearest), __mode);
}
}

#define SIMT_DIRECTED_ARITHMETIC(f, Real, fused, mode) \
    SIMT_EXTRA Real fused##_##mode(Real __a, Real __b, Real __c) { return simt_rounding::__fused(__a, __b, __c, simt_rounding::__##mode); } \
    SIMT_EXTRA Real f##add_##mode(Real __a, Real __b) { return fused##_##mode(__a, 1, __b); } \
    SIMT_EXTRA Real f##sub_##mode(Real __a, Real __b) { return fused##_##mode(__a, 1, -__b); } \
    SIMT_EXTRA Real f##mul_##mode(Real __a, Real __b) { \
        return simt_rounding::__product(__a, __b, f##mul_rn(__a, __b), simt_rounding::__##mode); \
    } \
    SIMT_EXTRA Real f##div_##mode(Real __a, Real __b) { \
        return simt_rounding::__quotient(__a, __b, f##div_rn(__a, __b), simt_rounding::__##mode); \
    } \
    SIMT_EXTRA Real f##rcp_##mode(Real __a) { return f##div_##mode(1, __a); } \
    SIMT_EXTRA Real f##sqrt_##mode(Real __a) { return simt_rounding::__root(__a, f##sqrt_rn(__a), simt_rounding::__##mode); }
#define SIMT_DIRECTED_CONVERSION(name, Int, Real, mode) \
    SIMT_EXTRA Real name##2##Real##_##mode(Int __i) { return simt_rounding::__converted<Real>(__i, simt_rounding::__##mode); }
#define SIMT_DIRECTED_MODE(mode) \
    SIMT_DIRECTED_ARITHMETIC(__f, float, __fmaf, mode) SIMT_DIRECTED_ARITHMETIC(__d, double, __fma, mode) \
    SIMT_EXTRA float __fmaf_ieee_##mode(float __a, float __b, float __c) { return __fmaf_##mode(__a, __b, __c); } \
    SIMT_DIRECTED_CONVERSION(__int, int, float, mode) SIMT_DIRECTED_CONVERSION(__uint, unsigned, float, mode) \
    SIMT_DIRECTED_CONVERSION(__ll, long long, float, mode) SIMT_DIRECTED_CONVERSION(__ull, unsigned long long, float, mode) \
    SIMT_DIRECTED_CONVERSION(__ll, long long, double, mode) SIMT_DIRECTED_CONVERSION(__ull, unsigned long long, double, mode) \
    SIMT_EXTRA float __double2float_##mode(double __d) { \
        return simt_rounding::__step((float)__d, simt_rounding::__order<double>(__d, (float)__d), simt_rounding::__##mode); \
    }
SIMT_DIRECTED_MODE(rz) SIMT_DIRECTED_MODE(ru) SIMT_DIRECTED_MODE(rd)
SIMT_EXTRA float __fmaf_ieee_rn(float __a, float __b, float __c) { return fmaf(__a, __b, __c); }

#endif
