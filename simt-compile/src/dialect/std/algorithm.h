// Stands in for <algorithm>, <functional> and <numeric>: what one thread has use for.
#ifndef SIMT_STD_ALGORITHM_H
#define SIMT_STD_ALGORITHM_H
#include "simt_std/utility.h"

namespace std {
#define SIMT_FUNCTOR(name, Result, op) \
    template <class _Tp = void> struct name { \
        constexpr Result operator()(const _Tp& __a, const _Tp& __b) const { return __a op __b; } \
    }; \
    template <> struct name<void> { \
        template <class _Tp, class _Up> constexpr auto operator()(const _Tp& __a, const _Up& __b) const { return __a op __b; } \
    };
SIMT_FUNCTOR(plus, _Tp, +) SIMT_FUNCTOR(minus, _Tp, -) SIMT_FUNCTOR(multiplies, _Tp, *) SIMT_FUNCTOR(divides, _Tp, /)
SIMT_FUNCTOR(modulus, _Tp, %) SIMT_FUNCTOR(bit_and, _Tp, &) SIMT_FUNCTOR(bit_or, _Tp, |) SIMT_FUNCTOR(bit_xor, _Tp, ^)
SIMT_FUNCTOR(less, bool, <) SIMT_FUNCTOR(less_equal, bool, <=) SIMT_FUNCTOR(greater, bool, >) SIMT_FUNCTOR(greater_equal, bool, >=)
SIMT_FUNCTOR(equal_to, bool, ==) SIMT_FUNCTOR(not_equal_to, bool, !=) SIMT_FUNCTOR(logical_and, bool, &&) SIMT_FUNCTOR(logical_or, bool, ||)

// The brackets keep a source's macros `min` and `max` out.
#define SIMT_CHOOSE(name, first, second) \
    template <class _Tp, class _Less = less<>> constexpr const _Tp&(name)(const _Tp& __a, const _Tp& __b, _Less __less = {}) { \
        return __less(first, second) ? __b : __a; \
    } \
    template <class _At, class _Less = less<>> constexpr _At name##_element(_At __at, _At __end, _Less __less = {}) { \
        _At __best = __at; \
        for (; __at != __end; ++__at) { \
            const auto &__a = *__best, &__b = *__at; \
            if (__less(first, second)) __best = __at; \
        } \
        return __best; \
    } \
    template <class _Tp> constexpr _Tp(name)(initializer_list<_Tp> __list) { return *std::name##_element(__list.begin(), __list.end()); }
SIMT_CHOOSE(min, __b, __a) SIMT_CHOOSE(max, __a, __b)
template <class _Tp> constexpr const _Tp& clamp(const _Tp& __a, const _Tp& __low, const _Tp& __high) {
    return __a < __low ? __low : __high < __a ? __high : __a;
}

template <class _At, class _Tp> constexpr void fill(_At __at, _At __end, const _Tp& __value) { for (; __at != __end; ++__at) *__at = __value; }
template <class _At, class _Len, class _Tp> constexpr _At fill_n(_At __at, _Len __len, const _Tp& __value) {
    for (; __len > 0; --__len) *__at++ = __value;
    return __at;
}
template <class _At, class _To> constexpr _To copy(_At __at, _At __end, _To __to) {
    while (__at != __end) *__to++ = *__at++;
    return __to;
}
template <class _At, class _Len, class _To> constexpr _To copy_n(_At __at, _Len __len, _To __to) {
    for (; __len > 0; --__len) *__to++ = *__at++;
    return __to;
}
template <class _At, class _Tp, class _Add = plus<>> constexpr _Tp accumulate(_At __at, _At __end, _Tp __sum, _Add __add = {}) {
    for (; __at != __end; ++__at) __sum = __add(__sum, *__at);
    return __sum;
}

#define SIMT_BOUND(name, is_before) \
    template <class _At, class _Tp, class _Less = less<>> constexpr _At name(_At __at, _At __end, const _Tp& __value, _Less __less = {}) { \
        while (__at != __end) { \
            _At __middle = __at + (__end - __at) / 2; \
            if (is_before) __at = __middle + 1; \
            else __end = __middle; \
        } \
        return __at; \
    }
SIMT_BOUND(lower_bound, __less(*__middle, __value)) SIMT_BOUND(upper_bound, !__less(__value, *__middle))
}

#endif
