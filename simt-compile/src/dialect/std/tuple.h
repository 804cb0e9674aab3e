// Stands in for <tuple>.
#ifndef SIMT_STD_TUPLE_H
#define SIMT_STD_TUPLE_H
#include "simt_std/utility.h"

namespace std {
template <class... _All> struct tuple;
template <class... _All> struct tuple_size<tuple<_All...>> : integral_constant<size_t, sizeof...(_All)> {};
template <class _Tp, class... _Rest> struct tuple_element<0, tuple<_Tp, _Rest...>> { typedef _Tp type; };
template <size_t _Index, class _Tp, class... _Rest>
struct tuple_element<_Index, tuple<_Tp, _Rest...>> : tuple_element<_Index - 1, tuple<_Rest...>> {};

template <size_t _Index, class _Tp> struct __tuple_leaf { _Tp __value; };
template <class _Indices, class... _All> struct __tuple_leaves;
template <size_t... _Indices, class... _All> struct __tuple_leaves<index_sequence<_Indices...>, _All...> : __tuple_leaf<_Indices, _All>... {
    template <class... _Args> constexpr __tuple_leaves(true_type, _Args&&... __args)
        : __tuple_leaf<_Indices, _All>{static_cast<_All>(std::forward<_Args>(__args))}... {}
    template <class _Other> constexpr __tuple_leaves(false_type, const _Other& __other) : __tuple_leaves(true_type(), std::get<_Indices>(__other)...) {}
    template <class _Other> constexpr void __assign(const _Other& __other) {
        int __each[] = {0, ((void)(__tuple_leaf<_Indices, _All>::__value = std::get<_Indices>(__other)), 0)...};
        (void)__each;
    }
    // Returns the sign of the first difference. Two elements that are only unequal count as 2.
    template <bool _Ordered, class _Other> constexpr int __compare(const _Other& __other) const {
        int __signs[] = {0, __sign(bool_constant<_Ordered>(), __tuple_leaf<_Indices, _All>::__value, std::get<_Indices>(__other))...};
        for (int __found : __signs) if (__found) return __found;
        return 0;
    }
    template <class _Tp> static constexpr int __sign(true_type, const _Tp& __a, const _Tp& __b) { return (__b < __a) - (__a < __b); }
    template <class _Tp> static constexpr int __sign(false_type, const _Tp& __a, const _Tp& __b) { return __a == __b ? 0 : 2; }
};

template <class... _All> struct tuple : __tuple_leaves<index_sequence_for<_All...>, _All...> {
    typedef __tuple_leaves<index_sequence_for<_All...>, _All...> _Leaves;
    template <int = 0> constexpr tuple() : _Leaves(true_type(), _All()...) {}
    template <size_t _Len = sizeof...(_All), class = enable_if_t<_Len != 0>> constexpr tuple(const _All&... __all) : _Leaves(true_type(), __all...) {}
    template <class... _Others> constexpr tuple(const tuple<_Others...>& __other) : _Leaves(false_type(), __other) {}
    template <class _First, class _Second> constexpr tuple(const pair<_First, _Second>& __other) : _Leaves(false_type(), __other) {}
    template <class... _Others> constexpr tuple& operator=(const tuple<_Others...>& __other) { return this->__assign(__other), *this; }
    template <class _First, class _Second> constexpr tuple& operator=(const pair<_First, _Second>& __other) {
        return this->__assign(__other), *this;
    }
    template <size_t _Index, class _Self> static constexpr auto& __element(_Self __self) {
        typedef __tuple_leaf<_Index, tuple_element_t<_Index, tuple>> _Leaf;
        return static_cast<__const_like<remove_reference_t<_Self>, _Leaf>&>(__self).__value;
    }
    friend constexpr bool operator==(const tuple& __a, const tuple& __b) { return __a.template __compare<false>(__b) == 0; }
    friend constexpr bool operator<(const tuple& __a, const tuple& __b) { return __a.template __compare<true>(__b) < 0; }
    SIMT_ORDERED(tuple)
};
#if __cplusplus >= 201703L
template <class... _All> __host__ __device__ tuple(_All...) -> tuple<_All...>;
#endif

template <class... _All> constexpr tuple<_All...> make_tuple(_All... __all) { return tuple<_All...>(__all...); }
template <class... _All> constexpr tuple<_All&...> tie(_All&... __all) { return tuple<_All&...>(__all...); }

template <class _Fn, class _Tuple, size_t... _Indices>
constexpr decltype(auto) __apply(_Fn&& __fn, _Tuple&& __tuple, index_sequence<_Indices...>) {
    return __fn(std::get<_Indices>(std::forward<_Tuple>(__tuple))...);
}
template <class _Fn, class _Tuple> constexpr decltype(auto) apply(_Fn&& __fn, _Tuple&& __tuple) {
    return std::__apply(__fn, std::forward<_Tuple>(__tuple), make_index_sequence<tuple_size_v<remove_cvref_t<_Tuple>>>());
}
}

#endif
