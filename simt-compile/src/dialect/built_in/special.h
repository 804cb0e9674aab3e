// The rarer math functions. They stand apart because sources call variables `y1` and `norm`.
#ifndef SIMT_SPECIAL_H
#define SIMT_SPECIAL_H

#if !SIMT_CUDA || __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1208
SIMT_EXTRA float __tanhf(float __x) { return tanhf(__x); }
#endif

#if SIMT_CPU
extern "C" {
double j0(double) noexcept, j1(double) noexcept, y0(double) noexcept, y1(double) noexcept;
}
namespace simt_host {
// The modified Bessel function of order 0 or 1. The terms of its series are all of one sign.
inline double bessel_i(int __order, long double __x) {
    long double __term = __order ? __x / 2 : 1, __sum = __term;
    for (int __k = 1; __k < 1000 && __builtin_fabsl(__term) > __builtin_fabsl(__sum) * 0x1p-64L; __k++) {
        __sum += __term *= __x * __x / (4 * __k * (__k + __order));
    }
    return __x == __x ? __sum : __x;
}
inline double scaled_erfc(long double __x) {
    if (__x < 30) {
        long double __high = (float)__x;
        return __builtin_isinf(__high) ? -__x : __builtin_expl(__high * __high) * __builtin_expl((__x - __high) * (__x + __high)) * __builtin_erfcl(__x);
    }
    long double __fraction = __x;
    for (int __k = 16; __k > 0; __k--) __fraction = __x + __k / (2 * __fraction);
    return 0.564189583547756286948L / __fraction;
}
}

#define SIMT_SPECIAL(name, ...) \
    SIMT_EXTRA double name(double __x) { return __VA_ARGS__; } \
    SIMT_EXTRA float name##f(float __x) { return name((double)__x); }
SIMT_SPECIAL(erfcx, simt_host::scaled_erfc(__x))
SIMT_SPECIAL(cyl_bessel_i0, simt_host::bessel_i(0, __x)) SIMT_SPECIAL(cyl_bessel_i1, simt_host::bessel_i(1, __x))
SIMT_EXTRA float j0f(float __x) { return j0(__x); }
SIMT_EXTRA float j1f(float __x) { return j1(__x); }
SIMT_EXTRA float y0f(float __x) { return y0(__x); }
SIMT_EXTRA float y1f(float __x) { return y1(__x); }
SIMT_EXTRA double jn(int __n, double __x) { return __n < 0 ? SIMT_NAN : __builtin_jn(__n, __x); }
SIMT_EXTRA double yn(int __n, double __x) { return __n < 0 ? SIMT_NAN : __builtin_yn(__n, __x); }
SIMT_EXTRA float jnf(int __n, float __x) { return jn(__n, __x); }
SIMT_EXTRA float ynf(int __n, float __x) { return yn(__n, __x); }
#elif SIMT_HIP
// hiprtc's lose the sign of a zero, fail below zero, and take a negative order.
__device__ inline double simt_j1(double __x) { return __x == 0 ? __x : j1(__x); }
__device__ inline double simt_i1(double __x) { return copysign(cyl_bessel_i1(fabs(__x)), __x); }
__device__ inline double simt_yn(int __n, double __x) { return __n < 0 ? SIMT_NAN : yn(__n, __x); }
// Its recurrence also diverges once the order passes x. From there on the ratios are found from above.
__device__ inline double simt_jn(int __n, double __x) {
    if (__n < 0 || !(fabs(__x) < __n)) return __n < 0 ? SIMT_NAN : jn(__n, __x);
    double __ratio = 0, __product = jn((int)fabs(__x), __x);
    for (int __k = __n + 20 + sqrtf(160.0f * __n); __k > fabs(__x); __k--) {
        __ratio = __x / (2 * __k - __x * __ratio);
        if (__k <= __n) __product *= __ratio;
    }
    return __product;
}
SIMT_OVERRIDE double j1(double __x) { return simt_j1(__x); }
SIMT_OVERRIDE float j1f(float __x) { return simt_j1(__x); }
SIMT_OVERRIDE double cyl_bessel_i1(double __x) { return simt_i1(__x); }
SIMT_OVERRIDE double jn(int __n, double __x) { return simt_jn(__n, __x); }
SIMT_OVERRIDE float jnf(int __n, float __x) { return simt_jn(__n, __x); }
SIMT_OVERRIDE double yn(int __n, double __x) { return simt_yn(__n, __x); }
SIMT_OVERRIDE float ynf(int __n, float __x) { return simt_yn(__n, __x); }
#endif

#if !SIMT_CUDA
// A vector's length, or its reciprocal. The values are scaled, so that their squares stay in range.
template <class _Real> __device__ inline double simt_length(int __count, const _Real* __values, bool __invert) {
    double __greatest = 0, __sum = 0;
    for (int __i = 0; __i < __count; __i++) __greatest = fmax(__greatest, fabs((double)__values[__i]));
    if (isinf(__greatest)) return __invert ? 0 : __greatest;
    int __scale;
    frexp(__greatest, &__scale);
    for (int __i = 0; __i < __count; __i++) __sum += ldexp((double)__values[__i], -__scale) * ldexp((double)__values[__i], -__scale);
    return __invert ? ldexp(rsqrt(__sum), -__scale) : ldexp(sqrt(__sum), __scale);
}
#define SIMT_NORMS(Real, f) \
    SIMT_EXTRA Real norm##f(int __count, const Real* __values) { return simt_length(__count, __values, false); } \
    SIMT_EXTRA Real rnorm##f(int __count, const Real* __values) { return simt_length(__count, __values, true); } \
    SIMT_EXTRA Real rnorm4d##f(Real __x, Real __y, Real __z, Real __w) { \
        Real __values[] = {__x, __y, __z, __w}; \
        return rnorm##f(4, __values); \
    }
SIMT_NORMS(float, f) SIMT_NORMS(double, )

#define SIMT_CLASSIFY(name, test) \
    SIMT_EXTRA int name(double __x) { return test(__x); } \
    SIMT_EXTRA int name##f(float __x) { return test(__x); }
SIMT_CLASSIFY(__isnan, isnan) SIMT_CLASSIFY(__isinf, isinf) SIMT_CLASSIFY(__finite, isfinite) SIMT_CLASSIFY(__signbit, signbit)
#endif

#endif
