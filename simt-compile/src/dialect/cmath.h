// Stands in for cmath and its kin: the built-in functions, under `std::` too.
#ifndef SIMT_CMATH_H
#define SIMT_CMATH_H

namespace std {
using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fdim; using ::fma; using ::fmod;
using ::remainder; using ::copysign; using ::nextafter; using ::ldexp; using ::frexp; using ::modf;
using ::floor; using ::ceil; using ::trunc; using ::round; using ::rint; using ::nearbyint;
using ::sqrt; using ::cbrt; using ::hypot; using ::pow; using ::exp; using ::exp2; using ::expm1;
using ::log; using ::log2; using ::log10; using ::log1p; using ::erf; using ::erfc;
using ::lgamma; using ::tgamma; using ::sin; using ::cos; using ::tan; using ::asin; using ::acos;
using ::atan; using ::atan2; using ::sinh; using ::cosh; using ::tanh; using ::asinh;
using ::acosh; using ::atanh; using ::isnan; using ::isinf; using ::isfinite; using ::signbit;
using ::memcpy; using ::memset;
}

#endif
