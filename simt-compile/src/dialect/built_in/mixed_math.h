// As in <cmath>, integers and mixed arguments become doubles. NVRTC alone finds such calls ambiguous.
#if !defined(SIMT_MIXED_MATH_H) && SIMT_CUDA
#define SIMT_MIXED_MATH_H

template <class _Type> struct simt_real {};
#define SIMT_REAL(T) template <> struct simt_real<T> { typedef double type; };
SIMT_REAL(bool) SIMT_REAL(char) SIMT_REAL(signed char) SIMT_REAL(unsigned char)
SIMT_REAL(short) SIMT_REAL(unsigned short) SIMT_REAL(int) SIMT_REAL(unsigned)
SIMT_REAL(long) SIMT_REAL(unsigned long) SIMT_REAL(long long) SIMT_REAL(unsigned long long)
SIMT_REAL(float) SIMT_REAL(double)

#define SIMT_NUMBER(T) class T, class = typename simt_real<T>::type
#define SIMT_MIXED(name) \
    template <SIMT_NUMBER(_X)> __device__ __forceinline__ auto name(_X __x) { return name((double)__x); }
#define SIMT_MIXED_2(name) \
    template <SIMT_NUMBER(_X), SIMT_NUMBER(_Y)> __device__ __forceinline__ double name(_X __x, _Y __y) { \
        return name((double)__x, (double)__y); \
    }
SIMT_MIXED(sin) SIMT_MIXED(cos) SIMT_MIXED(tan) SIMT_MIXED(asin) SIMT_MIXED(acos) SIMT_MIXED(atan)
SIMT_MIXED(sinh) SIMT_MIXED(cosh) SIMT_MIXED(tanh) SIMT_MIXED(asinh) SIMT_MIXED(acosh) SIMT_MIXED(atanh)
SIMT_MIXED(exp) SIMT_MIXED(exp2) SIMT_MIXED(exp10) SIMT_MIXED(expm1) SIMT_MIXED(log) SIMT_MIXED(log2)
SIMT_MIXED(log10) SIMT_MIXED(log1p) SIMT_MIXED(logb) SIMT_MIXED(ilogb) SIMT_MIXED(sqrt) SIMT_MIXED(rsqrt)
SIMT_MIXED(cbrt) SIMT_MIXED(rcbrt) SIMT_MIXED(erf) SIMT_MIXED(erfc) SIMT_MIXED(erfinv) SIMT_MIXED(erfcinv)
SIMT_MIXED(normcdf) SIMT_MIXED(normcdfinv) SIMT_MIXED(lgamma) SIMT_MIXED(tgamma) SIMT_MIXED(sinpi) SIMT_MIXED(cospi)
SIMT_MIXED(fabs) SIMT_MIXED(floor) SIMT_MIXED(ceil) SIMT_MIXED(trunc) SIMT_MIXED(round) SIMT_MIXED(rint)
SIMT_MIXED(nearbyint) SIMT_MIXED(lround) SIMT_MIXED(llround) SIMT_MIXED(lrint) SIMT_MIXED(llrint)
SIMT_MIXED(isnan) SIMT_MIXED(isinf) SIMT_MIXED(isfinite) SIMT_MIXED(signbit)
SIMT_MIXED_2(pow) SIMT_MIXED_2(atan2) SIMT_MIXED_2(hypot) SIMT_MIXED_2(fmod) SIMT_MIXED_2(remainder)
SIMT_MIXED_2(fmin) SIMT_MIXED_2(fmax) SIMT_MIXED_2(fdim) SIMT_MIXED_2(copysign) SIMT_MIXED_2(nextafter)
template <SIMT_NUMBER(_X), SIMT_NUMBER(_Y), SIMT_NUMBER(_Z)>
__device__ __forceinline__ double fma(_X __x, _Y __y, _Z __z) { return fma((double)__x, (double)__y, (double)__z); }
template <SIMT_NUMBER(_X)> __device__ __forceinline__ double ldexp(_X __x, int __n) { return ldexp((double)__x, __n); }

#endif
