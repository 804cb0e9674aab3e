// The math functions whose results or types differ from CUDA's. A C name such as `expm1f` is renamed
// instead of overloaded, so that it can still be passed to a template.

// These round once, and are never fused. LLVM narrows the division of floats again, and it then
// stays exact under fast math.
#define SIMT_ROUNDED(letter, T) \
    SIMT_OVERRIDE T __##letter##add_rn(T x, T y) { _Pragma("clang fp contract(off)") return x + y; } \
    SIMT_OVERRIDE T __##letter##sub_rn(T x, T y) { _Pragma("clang fp contract(off)") return x - y; } \
    SIMT_OVERRIDE T __##letter##mul_rn(T x, T y) { _Pragma("clang fp contract(off)") return x * y; } \
    SIMT_OVERRIDE T __##letter##div_rn(T x, T y) { _Pragma("clang fp contract(off)") return (double)x / y; } \
    SIMT_OVERRIDE T __##letter##rcp_rn(T x) { return __##letter##div_rn(T(1), x); }
SIMT_ROUNDED(f, float) SIMT_ROUNDED(d, double)
#ifdef SIMT_FAST_MATH
SIMT_OVERRIDE float __fsqrt_rn(float x) { return sqrt((double)x); }
#else
SIMT_OVERRIDE float __fsqrt_rn(float x) { return sqrtf(x); }
#endif
SIMT_OVERRIDE float __frsqrt_rn(float x) { return rsqrt((double)x); }

// hiprtc has these for doubles alone, which is what an integer must still become.
#define SIMT_FOR_INTEGERS(name) \
    template <class T, class = decltype(T() % T())> SIMT_OVERRIDE auto name(T x) { return name((double)x); }
#define SIMT_FOR_FLOAT(name) SIMT_OVERRIDE float name(float x) { return name##f(x); } SIMT_FOR_INTEGERS(name)
SIMT_FOR_FLOAT(rsqrt) SIMT_FOR_FLOAT(rcbrt) SIMT_FOR_FLOAT(exp10) SIMT_FOR_FLOAT(erfinv)
SIMT_FOR_FLOAT(erfcinv) SIMT_FOR_FLOAT(normcdf)
SIMT_OVERRIDE void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }

// Gives a function of one real number the value `result`, in which `y` is what hiprtc's gives.
#define SIMT_MEND(name, result) \
    __device__ __forceinline__ auto simt_##name##f(float x) { auto y = name##f(x); return result; } \
    __device__ __forceinline__ auto simt_##name(double x) { auto y = name(x); return result; } \
    SIMT_OVERRIDE auto name(float x) { return simt_##name##f(x); } \
    SIMT_OVERRIDE auto name(double x) { return simt_##name(x); }
SIMT_MEND(expm1, copysign(y, x)) SIMT_MEND(log1p, copysign(y, x))
SIMT_MEND(sinpi, y == 0 ? copysign(y, x) : y) SIMT_MEND(cospi, y == 0 ? fabs(y) : y)
SIMT_MEND(normcdfinv, y == 0 ? fabs(y) : y) SIMT_MEND(ilogb, x != x ? ~__INT_MAX__ : y)
SIMT_FOR_INTEGERS(sinpi) SIMT_FOR_INTEGERS(cospi) SIMT_FOR_INTEGERS(normcdfinv)
#define expm1f simt_expm1f
#define log1pf simt_log1pf
#define sinpif simt_sinpif
#define cospif simt_cospif
#define normcdfinvf simt_normcdfinvf
#define ilogbf simt_ilogbf
SIMT_OVERRIDE void sincospif(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
SIMT_OVERRIDE void sincospi(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
SIMT_OVERRIDE void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }

// hiprtc's drop the upper half of the exponent, and flush a subnormal.
SIMT_OVERRIDE double scalbln(double x, long n) { return ldexp(x, n < -9999 ? -9999 : n > 9999 ? 9999 : (int)n); }
SIMT_OVERRIDE float scalbln(float x, long n) { return scalbln((double)x, n); }
SIMT_OVERRIDE float scalblnf(float x, long n) { return scalbln(x, n); }
SIMT_OVERRIDE float __log2f(float x) { return log2f(x); }

// Integers of two types meet as they do in a sum, where hiprtc would make doubles of them.
#define SIMT_EXTREME_INTEGER(name, op) \
    template <class T, class U, class = decltype(T() % U()), class R = decltype(T() + U())> \
    SIMT_OVERRIDE R name(T x, U y) { return (R)y op (R)x ? y : x; } \
    template <class T, class R = decltype(T() % T()), class = decltype((char*)0 + T())> \
    SIMT_OVERRIDE R name(T x, T y) { return y op x ? y : x; } \
    SIMT_OVERRIDE unsigned u##name(unsigned x, unsigned y) { return name(x, y); } \
    SIMT_OVERRIDE long long ll##name(long long x, long long y) { return name(x, y); } \
    SIMT_OVERRIDE unsigned long long ull##name(unsigned long long x, unsigned long long y) { return name(x, y); }
SIMT_EXTREME_INTEGER(min, <) SIMT_EXTREME_INTEGER(max, >)

// hiprtc's differ in the sign of their type, or overflow.
SIMT_OVERRIDE int __popc(unsigned x) { return __builtin_popcount(x); }
SIMT_OVERRIDE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
SIMT_OVERRIDE unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
SIMT_OVERRIDE unsigned __sad(int x, int y, unsigned sum) { return (unsigned)max(x, y) - min(x, y) + sum; }
SIMT_OVERRIDE unsigned __usad(unsigned x, unsigned y, unsigned sum) { return max(x, y) - min(x, y) + sum; }

// Fast math gives these functions the meaning of their intrinsics, as on NVIDIA's cards.
#ifdef SIMT_FAST_MATH
#define SIMT_FAST(name) SIMT_OVERRIDE float name(float x) { return __##name##f(x); }
SIMT_FAST(exp) SIMT_FAST(sin) SIMT_FAST(cos) SIMT_FAST(tan)
#define expf __expf
#define exp10f __exp10f
#define sinf __sinf
#define cosf __cosf
#define tanf __tanf
#define sincosf __sincosf
#endif
