// The math library: the C library's functions, declared here because its headers are slow to
// compile and take names such as `y1`, and the ones that CUDA adds.

namespace simt_host {
// `double`, for the types that the math functions convert to it.
template <class T> struct Real {};
#define SIMT_REAL(T) template <> struct Real<T> { typedef double type; };
SIMT_REAL(bool) SIMT_REAL(char) SIMT_REAL(signed char) SIMT_REAL(unsigned char)
SIMT_REAL(short) SIMT_REAL(unsigned short) SIMT_REAL(int) SIMT_REAL(unsigned)
SIMT_REAL(long) SIMT_REAL(unsigned long) SIMT_REAL(long long) SIMT_REAL(unsigned long long)
SIMT_REAL(float) SIMT_REAL(double)
#undef SIMT_REAL
template <class... T> using real = decltype((typename Real<T>::type() + ...));

constexpr double PI = 3.141592653589793, SQRT2 = 1.4142135623730951;
}

// The overloads of a function that has its `double` and its suffixed `float` form.
#define SIMT_OVERLOADS_1(name) \
    inline auto name(float x) { return name##f(x); } \
    template <class T, class R = simt_host::real<T>> auto name(T x) { return name(R(x)); }
#define SIMT_OVERLOADS_2(name) \
    inline float name(float x, float y) { return name##f(x, y); } \
    template <class T, class U, class R = simt_host::real<T, U>> R name(T x, U y) { \
        return name(R(x), R(y)); \
    }
#define SIMT_LIBM_TO(name, Double, Float) \
    extern "C" Double name(double) noexcept; \
    extern "C" Float name##f(float) noexcept; \
    SIMT_OVERLOADS_1(name)
#define SIMT_LIBM_1(name) SIMT_LIBM_TO(name, double, float)
#define SIMT_LIBM_2(name) \
    extern "C" double name(double, double) noexcept; \
    extern "C" float name##f(float, float) noexcept; \
    SIMT_OVERLOADS_2(name)
// A function whose second parameter is no real number.
#define SIMT_LIBM_WITH(name, Double, Float) \
    extern "C" double name(double, Double) noexcept; \
    extern "C" float name##f(float, Float) noexcept; \
    inline float name(float x, Float other) { return name##f(x, other); }
// One of CUDA's own. The `float` form works in `double`, and so is as exact as it can be.
#define SIMT_BEYOND_LIBM(name, ...) \
    inline double name(double x) { return __VA_ARGS__; } \
    inline float name##f(float x) { return name(double(x)); } \
    SIMT_OVERLOADS_1(name)

SIMT_LIBM_1(sin) SIMT_LIBM_1(cos) SIMT_LIBM_1(tan) SIMT_LIBM_1(asin) SIMT_LIBM_1(acos)
SIMT_LIBM_1(atan) SIMT_LIBM_1(sinh) SIMT_LIBM_1(cosh) SIMT_LIBM_1(tanh) SIMT_LIBM_1(asinh)
SIMT_LIBM_1(acosh) SIMT_LIBM_1(atanh) SIMT_LIBM_1(exp) SIMT_LIBM_1(exp2) SIMT_LIBM_1(expm1)
SIMT_LIBM_1(log) SIMT_LIBM_1(log2) SIMT_LIBM_1(log10) SIMT_LIBM_1(log1p) SIMT_LIBM_1(logb)
SIMT_LIBM_1(sqrt) SIMT_LIBM_1(cbrt) SIMT_LIBM_1(erf) SIMT_LIBM_1(erfc) SIMT_LIBM_1(lgamma)
SIMT_LIBM_1(tgamma) SIMT_LIBM_1(fabs) SIMT_LIBM_1(floor) SIMT_LIBM_1(ceil) SIMT_LIBM_1(trunc)
SIMT_LIBM_1(round) SIMT_LIBM_1(rint) SIMT_LIBM_1(nearbyint) SIMT_LIBM_1(exp10)
SIMT_LIBM_TO(lround, long, long) SIMT_LIBM_TO(llround, long long, long long)
SIMT_LIBM_TO(lrint, long, long) SIMT_LIBM_TO(llrint, long long, long long)
SIMT_LIBM_2(pow) SIMT_LIBM_2(atan2) SIMT_LIBM_2(hypot) SIMT_LIBM_2(fmod) SIMT_LIBM_2(remainder)
SIMT_LIBM_2(fdim) SIMT_LIBM_2(copysign) SIMT_LIBM_2(nextafter)
SIMT_LIBM_WITH(ldexp, int, int) SIMT_LIBM_WITH(scalbn, int, int) SIMT_LIBM_WITH(scalbln, long, long)
SIMT_LIBM_WITH(frexp, int*, int*) SIMT_LIBM_WITH(modf, double*, float*)

// The C library may give either of two zeros, where GPUs take -0 to be the lesser.
#define SIMT_EXTREME(name, op, wins) \
    inline double name(double x, double y) { return y != y || x op y || (x == y && wins) ? x : y; } \
    inline float name##f(float x, float y) { return y != y || x op y || (x == y && wins) ? x : y; } \
    SIMT_OVERLOADS_2(name)
SIMT_EXTREME(fmin, <, __builtin_signbit(x)) SIMT_EXTREME(fmax, >, !__builtin_signbit(x))

// The C library's answers for zero and NaN depend on the processor.
inline int ilogb(double x) { return !(fabs(x) > 0) ? ~__INT_MAX__ : __builtin_isinf(x) ? __INT_MAX__ : int(logb(x)); }
inline int ilogbf(float x) { return ilogb(double(x)); }
SIMT_OVERLOADS_1(ilogb)

extern "C" {
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
double remquo(double, double, int*) noexcept;
float remquof(float, float, int*) noexcept;
void sincos(double, double*, double*) noexcept;
void sincosf(float, float*, float*) noexcept;
double nan(const char*) noexcept;
float nanf(const char*) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}

inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
template <class T, class U, class V, class R = simt_host::real<T, U, V>> R fma(T x, U y, V z) {
    return fma(R(x), R(y), R(z));
}
inline float remquo(float x, float y, int* quotient) { return remquof(x, y, quotient); }
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
template <class T, class R = simt_host::real<T>> R ldexp(T x, int n) { return ldexp(R(x), n); }
inline float pow(float x, int y) { return pow(double(x), double(y)); }
inline long abs(long x) { return labs(x); }
inline long long abs(long long x) { return llabs(x); }
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }

#define SIMT_TEST(name) \
    template <class T, class R = simt_host::real<T>> bool name(T x) { return __builtin_##name(R(x)); }
SIMT_TEST(isnan) SIMT_TEST(isinf) SIMT_TEST(isfinite) SIMT_TEST(signbit)

namespace simt_host {
// The argument is reduced exactly, so that a whole number of half turns gives exactly 0.
inline double sine_of_half_turns(double x) {
    double turn = remainder(x, 2.0), size = fabs(turn);
    return size == 1 ? copysign(0.0, x) : copysign(sin(PI * fmin(size, 1 - size)), turn);
}

// Solves `error(x) = 0` for x >= 0 by Halley's method, where `error` is `erf` less a constant and
// `log_tail` is the logarithm of `1 - erf(x)^2` at the root. It starts from Winitzki's estimate.
template <class Error> double invert_erf(double log_tail, Error error) {
    double middle = 2 / (PI * 0.147) + log_tail / 2;
    double x = sqrt(fmax(0.0, sqrt(middle * middle - log_tail / 0.147) - middle));
    for (int step = 0; step < 5; step++) {
        double newton = error(x) / (2 / sqrt(PI) * __builtin_expl(-x * x));
        x -= newton / (1 + x * newton);
    }
    return x;
}

inline double inverse_erfc(double y) {
    if (!(y > 0 && y < 2)) return y == 0 || y == 2 ? (1 - y) * __builtin_inf() : __builtin_nan("");
    double tail = fmin(y, 2 - y);
    // A `long double` keeps its precision where the tail is subnormal.
    auto error = [=](double x) { return tail > 0.5 ? erf(x) - (1 - tail) : tail - __builtin_erfcl(x); };
    return copysign(invert_erf(log(tail * (2 - tail)), error), 1 - y);
}

inline double inverse_erf(double y) {
    double size = fabs(y);
    if (!(size < 0.5)) return copysign(1.0, y) * inverse_erfc(1 - size);
    return copysign(invert_erf(log1p(-y * y), [=](double x) { return erf(x) - size; }), y);
}
}

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
SIMT_OVERLOADS_1(rsqrt)
SIMT_BEYOND_LIBM(rcbrt, 1 / cbrt(x))
SIMT_BEYOND_LIBM(sinpi, simt_host::sine_of_half_turns(x))
SIMT_BEYOND_LIBM(cospi, simt_host::sine_of_half_turns(0.5 - fabs(remainder(x, 2.0))))
SIMT_BEYOND_LIBM(erfinv, simt_host::inverse_erf(x))
SIMT_BEYOND_LIBM(erfcinv, simt_host::inverse_erfc(x))
SIMT_BEYOND_LIBM(normcdf, __builtin_erfcl(x * -0.707106781186547524401L) / 2)
SIMT_BEYOND_LIBM(normcdfinv, 0 - simt_host::SQRT2 * simt_host::inverse_erfc(2 * x))

inline void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
inline double rhypot(double x, double y) { return 1 / __builtin_hypotl(x, y); }
inline float rhypotf(float x, float y) { return rhypot(double(x), double(y)); }
inline double norm3d(double x, double y, double z) { return hypot(hypot(x, y), z); }
inline float norm3df(float x, float y, float z) { return norm3d(x, y, z); }
inline double rnorm3d(double x, double y, double z) { return 1 / __builtin_hypotl(__builtin_hypotl(x, y), z); }
inline float rnorm3df(float x, float y, float z) { return rnorm3d(x, y, z); }
inline double norm4d(double x, double y, double z, double w) { return hypot(norm3d(x, y, z), w); }
inline float norm4df(float x, float y, float z, float w) { return norm4d(x, y, z, w); }
inline float fdividef(float x, float y) { return x / y; }

#define SIMT_MIN_MAX(min, max, R, T, U) \
    inline R min(T x, U y) { return (R)y < (R)x ? y : x; } \
    inline R max(T x, U y) { return (R)x < (R)y ? y : x; }
#define SIMT_INTEGER_MIN_MAX(T) \
    SIMT_MIN_MAX(min, max, T, T, T) \
    SIMT_MIN_MAX(min, max, unsigned T, unsigned T, unsigned T) \
    SIMT_MIN_MAX(min, max, unsigned T, T, unsigned T) \
    SIMT_MIN_MAX(min, max, unsigned T, unsigned T, T)
#define SIMT_REAL_MIN_MAX(T, U) \
    inline auto min(T x, U y) { return fmin(x, y); } \
    inline auto max(T x, U y) { return fmax(x, y); }
SIMT_INTEGER_MIN_MAX(int) SIMT_INTEGER_MIN_MAX(long) SIMT_INTEGER_MIN_MAX(long long)
SIMT_MIN_MAX(umin, umax, unsigned, unsigned, unsigned)
SIMT_MIN_MAX(llmin, llmax, long long, long long, long long)
SIMT_MIN_MAX(ullmin, ullmax, simt_host::u64, simt_host::u64, simt_host::u64)
SIMT_REAL_MIN_MAX(float, float) SIMT_REAL_MIN_MAX(double, double)
SIMT_REAL_MIN_MAX(float, double) SIMT_REAL_MIN_MAX(double, float)
