// Stands in for <limits>.
#ifndef SIMT_STD_LIMITS_H
#define SIMT_STD_LIMITS_H

// The brackets keep a source's macros `min` and `max` out.
#define SIMT_LIMIT(name, ...) static constexpr _Tp(name)() noexcept { return __VA_ARGS__; }

namespace std {
// What `numeric_limits` inherits, so that a source may still specialise that for the 16-bit floats.
template <class _Tp, class = void> struct __limits {
    static constexpr bool is_specialized = false, is_signed = false, is_integer = false, is_exact = false;
    static constexpr bool has_infinity = false, has_quiet_NaN = false;
    SIMT_LIMIT(min, _Tp()) SIMT_LIMIT(max, _Tp()) SIMT_LIMIT(lowest, _Tp()) SIMT_LIMIT(epsilon, _Tp())
    SIMT_LIMIT(infinity, _Tp()) SIMT_LIMIT(quiet_NaN, _Tp())
};
template <class _Tp> struct numeric_limits : __limits<_Tp> {};
template <class _Tp> struct numeric_limits<const _Tp> : numeric_limits<_Tp> {};
template <class _Tp> struct numeric_limits<volatile _Tp> : numeric_limits<_Tp> {};
template <class _Tp> struct numeric_limits<const volatile _Tp> : numeric_limits<_Tp> {};

template <class _Tp, int _Digits = 8 * sizeof(_Tp) - (_Tp(-1) < _Tp(1))> struct __integer_limits {
    static constexpr bool is_specialized = true, is_signed = _Tp(-1) < _Tp(1), is_integer = true, is_exact = true;
    static constexpr bool is_bounded = true, is_iec559 = false, has_infinity = false, has_quiet_NaN = false;
    static constexpr int radix = 2, digits = _Digits, digits10 = _Digits * 301 / 1000, max_digits10 = 0;
    static constexpr int min_exponent = 0, max_exponent = 0, min_exponent10 = 0, max_exponent10 = 0;
    SIMT_LIMIT(max, _Tp(~0ull >> (64 - _Digits))) SIMT_LIMIT(min, is_signed ? _Tp(~(~0ull >> (64 - _Digits))) : _Tp(0))
    SIMT_LIMIT(lowest, (min)()) SIMT_LIMIT(epsilon, 0) SIMT_LIMIT(round_error, 0) SIMT_LIMIT(denorm_min, 0)
    SIMT_LIMIT(infinity, 0) SIMT_LIMIT(quiet_NaN, 0) SIMT_LIMIT(signaling_NaN, 0)
};
#define SIMT_INTEGER_LIMITS(Int) template <> struct __limits<Int> : __integer_limits<Int> {};
#define SIMT_BOTH_SIGNS(Int) SIMT_INTEGER_LIMITS(signed Int) SIMT_INTEGER_LIMITS(unsigned Int)
SIMT_BOTH_SIGNS(char) SIMT_BOTH_SIGNS(short) SIMT_BOTH_SIGNS(int) SIMT_BOTH_SIGNS(long) SIMT_BOTH_SIGNS(long long)
SIMT_INTEGER_LIMITS(char)
template <> struct __limits<bool> : __integer_limits<bool, 1> {};

// A binary format with `_Digits` of precision, whose greatest number is just under 2 to the `_Range`.
template <int _Digits, int _Range> struct __real_format {
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
    static constexpr bool is_bounded = true, is_iec559 = _Digits > 8, has_infinity = true, has_quiet_NaN = true;
    static constexpr int radix = 2, digits = _Digits, digits10 = (_Digits - 1) * 301 / 1000, max_digits10 = 2 + _Digits * 301 / 1000;
    static constexpr int min_exponent = 3 - _Range, max_exponent = _Range;
    static constexpr int min_exponent10 = (2 - _Range) * 301 / 1000, max_exponent10 = _Range * 301 / 1000;
};
#define SIMT_REAL_LIMITS(Real, digits, range, least, most, step, tiny) \
    template <> struct __limits<Real> : __real_format<digits, range> { \
        typedef Real _Tp; \
        SIMT_LIMIT(min, least) SIMT_LIMIT(max, most) SIMT_LIMIT(lowest, -most) SIMT_LIMIT(epsilon, step) \
        SIMT_LIMIT(denorm_min, tiny) SIMT_LIMIT(round_error, 0.5f) SIMT_LIMIT(infinity, SIMT_INFINITY) \
        SIMT_LIMIT(quiet_NaN, SIMT_NAN) SIMT_LIMIT(signaling_NaN, SIMT_NAN) \
    };
SIMT_REAL_LIMITS(float, 24, 128, 1.17549435e-38f, 3.40282347e+38f, 1.19209290e-7f, 1.40129846e-45f)
SIMT_REAL_LIMITS(double, 53, 1024, 2.2250738585072014e-308, 1.7976931348623157e+308, 2.2204460492503131e-16, 4.9406564584124654e-324)

// The 16-bit floats say what they are, so neither header needs the other.
template <class _Tp> struct __limits<_Tp, decltype((void)_Tp::__digits)> : __real_format<_Tp::__digits, 1 << (15 - _Tp::__digits)> {
    typedef typename _Tp::_Raw _Raw;
    enum : unsigned short { __unit = 1 << (_Tp::__digits - 1), __infinity = 0x8000 - __unit, __one = 0x4000 - __unit };
    SIMT_LIMIT(min, _Raw{__unit}) SIMT_LIMIT(max, _Raw{__infinity - 1}) SIMT_LIMIT(lowest, _Raw{0x8000 + __infinity - 1})
    SIMT_LIMIT(epsilon, _Raw{__one - (_Tp::__digits - 1) * __unit}) SIMT_LIMIT(denorm_min, _Raw{1})
    SIMT_LIMIT(round_error, _Raw{__one - __unit}) SIMT_LIMIT(infinity, _Raw{__infinity})
    SIMT_LIMIT(quiet_NaN, _Raw{0x7fff}) SIMT_LIMIT(signaling_NaN, _Raw{__infinity + 1})
};
}

#endif
