// Stands in for <cmath> and its kin: the built-in functions, under `std::` too.
#ifndef SIMT_STD_CMATH_H
#define SIMT_STD_CMATH_H

namespace std {
#define SIMT_BOTH_FORMS(name) using ::name; using ::name##f;
SIMT_BOTH_FORMS(fabs) SIMT_BOTH_FORMS(fmin) SIMT_BOTH_FORMS(fmax) SIMT_BOTH_FORMS(fdim) SIMT_BOTH_FORMS(fma)
SIMT_BOTH_FORMS(fmod) SIMT_BOTH_FORMS(remainder) SIMT_BOTH_FORMS(remquo) SIMT_BOTH_FORMS(copysign)
SIMT_BOTH_FORMS(nextafter) SIMT_BOTH_FORMS(ldexp) SIMT_BOTH_FORMS(scalbn) SIMT_BOTH_FORMS(scalbln)
SIMT_BOTH_FORMS(frexp) SIMT_BOTH_FORMS(modf) SIMT_BOTH_FORMS(floor) SIMT_BOTH_FORMS(ceil) SIMT_BOTH_FORMS(trunc)
SIMT_BOTH_FORMS(round) SIMT_BOTH_FORMS(lround) SIMT_BOTH_FORMS(llround) SIMT_BOTH_FORMS(rint) SIMT_BOTH_FORMS(lrint)
SIMT_BOTH_FORMS(llrint) SIMT_BOTH_FORMS(nearbyint) SIMT_BOTH_FORMS(sqrt) SIMT_BOTH_FORMS(cbrt) SIMT_BOTH_FORMS(hypot)
SIMT_BOTH_FORMS(pow) SIMT_BOTH_FORMS(exp) SIMT_BOTH_FORMS(exp2) SIMT_BOTH_FORMS(expm1) SIMT_BOTH_FORMS(log)
SIMT_BOTH_FORMS(log2) SIMT_BOTH_FORMS(log10) SIMT_BOTH_FORMS(log1p) SIMT_BOTH_FORMS(logb) SIMT_BOTH_FORMS(ilogb)
SIMT_BOTH_FORMS(erf) SIMT_BOTH_FORMS(erfc) SIMT_BOTH_FORMS(lgamma) SIMT_BOTH_FORMS(tgamma) SIMT_BOTH_FORMS(sin)
SIMT_BOTH_FORMS(cos) SIMT_BOTH_FORMS(tan) SIMT_BOTH_FORMS(asin) SIMT_BOTH_FORMS(acos) SIMT_BOTH_FORMS(atan)
SIMT_BOTH_FORMS(atan2) SIMT_BOTH_FORMS(sinh) SIMT_BOTH_FORMS(cosh) SIMT_BOTH_FORMS(tanh) SIMT_BOTH_FORMS(asinh)
SIMT_BOTH_FORMS(acosh) SIMT_BOTH_FORMS(atanh) SIMT_BOTH_FORMS(nan)
using ::abs; using ::labs; using ::llabs; using ::isnan; using ::isinf; using ::isfinite; using ::signbit;
using ::memcpy; using ::memset; using ::malloc; using ::free; using ::printf;

constexpr bool isnormal(float __x) { return (__x < 0 ? -__x : __x) >= 1.17549435e-38f && __x - __x == 0; }
constexpr bool isnormal(double __x) { return (__x < 0 ? -__x : __x) >= 2.2250738585072014e-308 && __x - __x == 0; }
}

#endif
