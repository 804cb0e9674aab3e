// Stands in for <array>.
#ifndef SIMT_STD_ARRAY_H
#define SIMT_STD_ARRAY_H
#include "simt_std/utility.h"

namespace std {
// Defines a member for arrays that may be changed, and for those that may not.
#define SIMT_ACCESS(reference, head, ...) \
    constexpr _Tp reference head { return __VA_ARGS__; } \
    constexpr const _Tp reference head const { return __VA_ARGS__; }

template <class _Tp, size_t _Len> struct array {
    typedef _Tp value_type, &reference, *pointer, *iterator;
    typedef const _Tp &const_reference, *const_pointer, *const_iterator;
    typedef size_t size_type;
    _Tp __elements[_Len ? _Len : 1];

    SIMT_ACCESS(&, operator[](size_t __i), __elements[__i]) SIMT_ACCESS(&, at(size_t __i), assert(__i < _Len), __elements[__i])
    SIMT_ACCESS(&, front(), __elements[0]) SIMT_ACCESS(&, back(), __elements[_Len - 1])
    SIMT_ACCESS(*, data(), __elements) SIMT_ACCESS(*, begin(), __elements) SIMT_ACCESS(*, end(), __elements + _Len)
    constexpr const _Tp* cbegin() const { return begin(); }
    constexpr const _Tp* cend() const { return end(); }
    constexpr size_t size() const noexcept { return _Len; }
    constexpr size_t max_size() const noexcept { return _Len; }
    constexpr bool empty() const noexcept { return _Len == 0; }
    constexpr void fill(const _Tp& __value) { for (_Tp& __each : *this) __each = __value; }
    constexpr void swap(array& __other) { std::swap(__elements, __other.__elements); }
    template <size_t _Index, class _Self> static constexpr auto& __element(_Self __self) { return __self[_Index]; }

    friend constexpr bool operator==(const array& __a, const array& __b) {
        for (size_t __i = 0; __i != _Len; __i++) if (!(__a[__i] == __b[__i])) return false;
        return true;
    }
    friend constexpr bool operator<(const array& __a, const array& __b) {
        for (size_t __i = 0; __i != _Len; __i++) if (__a[__i] < __b[__i] || __b[__i] < __a[__i]) return __a[__i] < __b[__i];
        return false;
    }
    SIMT_ORDERED(array)
};
#if __cplusplus >= 201703L
template <class _Tp, class... _Rest> __host__ __device__ array(_Tp, _Rest...) -> array<_Tp, 1 + sizeof...(_Rest)>;
#endif
template <class _Tp, size_t _Len> struct tuple_size<array<_Tp, _Len>> : integral_constant<size_t, _Len> {};
template <size_t _Index, class _Tp, size_t _Len> struct tuple_element<_Index, array<_Tp, _Len>> { typedef _Tp type; };

#define SIMT_RANGE(name, ...) \
    template <class _Range> constexpr auto name(_Range& __range) -> decltype(__range.name()) { return __range.name(); } \
    template <class _Tp, size_t _Len> constexpr auto name(_Tp (&__elements)[_Len]) { return (void)__elements, __VA_ARGS__; }
SIMT_RANGE(begin, __elements) SIMT_RANGE(end, __elements + _Len) SIMT_RANGE(size, _Len) SIMT_RANGE(data, __elements)
}

#endif
