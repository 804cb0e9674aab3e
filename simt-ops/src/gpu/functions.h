// Each operation on one value. `cpu/number.rs` must give the same answers, within the stated bounds.

namespace ops {
namespace fn {

// Calls C's function for the argument's type.
#define OPS_LIBM(name, c_name)                       \
    OPS_FN f32 name(f32 x) { return ::c_name##f(x); } \
    OPS_FN f64 name(f64 x) { return ::c_name(x); }
OPS_LIBM(abs, fabs) OPS_LIBM(sqrt, sqrt) OPS_LIBM(exp, exp) OPS_LIBM(log, log) OPS_LIBM(sin, sin)
OPS_LIBM(cos, cos) OPS_LIBM(tan, tan) OPS_LIBM(tanh, tanh) OPS_LIBM(erf, erf) OPS_LIBM(erfc, erfc)
OPS_LIBM(expm1, expm1) OPS_LIBM(ceil, ceil) OPS_LIBM(floor, floor) OPS_LIBM(round, rint)
OPS_FN f32 pow(f32 x, f32 y) { return ::powf(x, y); }
OPS_FN f64 pow(f64 x, f64 y) { return ::pow(x, y); }

// A product is never merged with a sum, which compilers would each do in their own places.
#if SIMT_HIP
#define OPS_PRODUCT(T, builtin) OPS_FN T mul(T a, T b) { _Pragma("clang fp contract(off)") return a * b; }
#else
#define OPS_PRODUCT(T, builtin) OPS_FN T mul(T a, T b) { return builtin(a, b); }
#endif
OPS_PRODUCT(f32, __fmul_rn) OPS_PRODUCT(f64, __dmul_rn)

// The type in which a value's arithmetic wraps.
template <class T> using Wrapping = typename Choose<IS_FLOAT<T>, T, Bits<sizeof(T)>>::Type;

template <class T> OPS_FN T add(T a, T b) { return (T)((Wrapping<T>)a + (Wrapping<T>)b); }
template <class T> OPS_FN T sub(T a, T b) { return (T)((Wrapping<T>)a - (Wrapping<T>)b); }
template <class T> OPS_FN T mul(T a, T b) { return (T)((Wrapping<T>)a * (Wrapping<T>)b); }
template <class T> OPS_FN T neg(T x) { return (T)-(Wrapping<T>)x; }
template <class T> OPS_FN bool is_minus_one(T x) { return (T)-1 < (T)0 && x == (T)-1; }

template <class T> OPS_FN T div(T a, T b) {
    if constexpr (IS_FLOAT<T>) return a / b;
    else return b == 0 ? 0 : is_minus_one(b) ? neg(a) : a / b;
}

template <class T> OPS_FN T pow(T base, T exponent) {
    if ((i64)exponent < 0 && base != 1 && !is_minus_one(base)) return 0;
    T power = 1;
    for (Wrapping<T> rest = exponent; rest; rest >>= 1, base = mul(base, base)) {
        if (rest & 1) power = mul(power, base);
    }
    return power;
}

template <class T> OPS_FN T minimum(T a, T b) {
    if constexpr (IS_FLOAT<T>) {
        if (a == b) return from_bits<T>(to_bits<T>(a) | to_bits<T>(b));
    }
    return a < b || a != a ? a : b;
}
template <class T> OPS_FN T maximum(T a, T b) {
    if constexpr (IS_FLOAT<T>) {
        if (a == b) return from_bits<T>(to_bits<T>(a) & to_bits<T>(b));
    }
    return a > b || a != a ? a : b;
}
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
OPS_FN f32 minimum(f32 a, f32 b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
OPS_FN f32 maximum(f32 a, f32 b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#endif

// Integers are whole already.
template <class T> OPS_FN T ceil(T x) { return x; }
template <class T> OPS_FN T floor(T x) { return x; }
template <class T> OPS_FN T round(T x) { return x; }

template <class T> OPS_FN T copy(T x) { return x; }
template <class T> OPS_FN T abs(T x) { return (i64)x < 0 ? neg(x) : x; }
template <class T> OPS_FN T sign(T x) { return x > 0 ? (T)1 : x != 0 && x == x ? (T)-1 : x; }
template <class T> OPS_FN T sqr(T x) { return mul(x, x); }
template <class T> OPS_FN T relu(T x) { return x <= 0 ? 0 : x; }
template <class T> OPS_FN T recip(T x) { return 1 / x; }
template <class T> OPS_FN T elu(T x) { return x > 0 ? x : expm1(x); }
template <class T> OPS_FN T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> OPS_FN T silu(T x) { return x / (1 + exp(-x)); }
template <class T> OPS_FN T normcdf(T x) { return mul((T)0.5, erfc(x * (T)-0.7071067811865476)); }
template <class T> OPS_FN T gelu_erf(T x) { return mul(x, normcdf(x)); }

// (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which does not cancel where u is negative.
template <class T> OPS_FN T minus_two_u(T x) {
    return x * ((T)-1.5957691216057308 + (T)-0.07135481627260025 * x * x);
}
template <class T> OPS_FN T gelu_tanh(T x) { return x / (1 + exp(minus_two_u(x))); }

}  // namespace fn

// Versions that are good to 15 bits, for f16 and bf16: memory delivers those twice as fast as f32.
namespace rough {

#if SIMT_CUDA
OPS_FN f32 exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
OPS_FN f32 inverse(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#else
OPS_FN f32 exp2(f32 x) { return ::exp2f(x); }
OPS_FN f32 inverse(f32 x) { return 1 / x; }
#endif

constexpr f32 LOG2_E = 1.44269504f;

OPS_FN f32 sigmoid(f32 x) { return inverse(1 + exp2(x * -LOG2_E)); }
OPS_FN f32 silu(f32 x) { return fn::mul(x, sigmoid(x)); }
OPS_FN f32 gelu_tanh(f32 x) { return fn::mul(x, inverse(1 + exp2(fn::minus_two_u(x) * LOG2_E))); }

template <class... Rest> OPS_FN f32 polynomial(f32 t, f32 first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) return t * first;
    else return t * (first + polynomial(t, rest...));
}

// normcdf, from a minimax fit to its tail over exp(-x^2 / 2) up to |x| = 14, in 1 / (1 + scale |x|).
template <class... Terms> OPS_FN f32 fitted_normcdf(f32 x, f32 scale, Terms... terms) {
    f32 tail = polynomial(inverse(1 + scale * fabsf(x)), terms...) * exp2(x * x * (-0.5f * LOG2_E));
    return x > 0 ? 1 - tail : tail;
}

// This fit is within 5e-6.
OPS_FN f32 normcdf(f32 x) {
    return fitted_normcdf(x, 0.31f, 0.123860227f, 0.120445509f, 0.133415186f, 0.0157692983f, 0.180430024f,
                          -0.0739225389f);
}
OPS_FN f32 gelu_erf(f32 x) { return fn::mul(x, normcdf(x)); }

OPS_FN f32 pow(f32 x, f32 y) {
    if (y == 0 || x == 1) return 1;
    f32 size = ::exp2f(fabsf(x) == 1 && y == y ? 0 : y * ::log2f(fabsf(x)));
    if (::truncf(y) != y) return x < 0 && x > lowest<f32>() ? __uint_as_float(0x7fc00000) : size;
    return ::truncf(0.5f * y) == 0.5f * y ? size : ::copysignf(size, x);
}

}  // namespace rough

namespace fn {

// erfcf cannot keep up with memory in a fused expression. This fit is within 1e-8.
OPS_FN f32 gelu_erf(f32 x) {
    return mul(x, rough::fitted_normcdf(x, 0.3125f, 0.124664634f, 0.124764621f, 0.111763544f, 0.0906523839f,
                                        0.0539129302f, 0.000482321862f, 0.0706771091f, -0.148397177f,
                                        0.0902970284f, -0.0188173987f));
}

}  // namespace fn
}  // namespace ops
