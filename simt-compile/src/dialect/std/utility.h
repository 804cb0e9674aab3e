// Stands in for <utility> and <initializer_list>.
#ifndef SIMT_STD_UTILITY_H
#define SIMT_STD_UTILITY_H
#include "simt_std/type_traits.h"

namespace std {
// NVRTC has these three built in.
#if !SIMT_CUDA
template <class _Tp> constexpr remove_reference_t<_Tp>&& move(_Tp&& __a) noexcept { return static_cast<remove_reference_t<_Tp>&&>(__a); }
template <class _Tp> constexpr _Tp&& forward(remove_reference_t<_Tp>& __a) noexcept { return static_cast<_Tp&&>(__a); }
template <class _Tp> constexpr _Tp&& forward(remove_reference_t<_Tp>&& __a) noexcept { return static_cast<_Tp&&>(__a); }

template <class _Tp> class initializer_list {
    const _Tp* __first;
    size_t __len;
    constexpr initializer_list(const _Tp* __a, size_t __n) : __first(__a), __len(__n) {}

public:
    typedef _Tp value_type;
    constexpr initializer_list() noexcept : __first(nullptr), __len(0) {}
    constexpr size_t size() const noexcept { return __len; }
    constexpr const _Tp* begin() const noexcept { return __first; }
    constexpr const _Tp* end() const noexcept { return __first + __len; }
};
#endif

template <class _Tp, class _Up = _Tp> constexpr _Tp exchange(_Tp& __a, _Up&& __b) {
    _Tp __old = std::move(__a);
    __a = std::forward<_Up>(__b);
    return __old;
}
template <class _Tp> constexpr void swap(_Tp& __a, _Tp& __b) { __b = std::exchange(__a, std::move(__b)); }
template <class _Tp, size_t _Len> constexpr void swap(_Tp (&__a)[_Len], _Tp (&__b)[_Len]) {
    for (size_t __i = 0; __i < _Len; __i++) swap(__a[__i], __b[__i]);
}

template <class _Tp, _Tp... _Values> struct integer_sequence {
    typedef _Tp value_type;
    static constexpr size_t size() noexcept { return sizeof...(_Values); }
};
template <class, size_t _Odd> struct __doubled;
template <class _Tp, _Tp... _Values, size_t _Odd> struct __doubled<integer_sequence<_Tp, _Values...>, _Odd> {
    static constexpr _Tp __len = sizeof...(_Values);
    typedef conditional_t<_Odd == 1, integer_sequence<_Tp, _Values..., _Tp(__len + _Values)..., _Tp(2 * __len)>,
                          integer_sequence<_Tp, _Values..., _Tp(__len + _Values)...>> type;
};
template <class _Tp, size_t _Len> struct __count_to : __doubled<typename __count_to<_Tp, _Len / 2>::type, _Len % 2> {};
template <class _Tp> struct __count_to<_Tp, 0> { typedef integer_sequence<_Tp> type; };
template <class _Tp, _Tp _Len> using make_integer_sequence = typename __count_to<_Tp, _Len>::type;
template <size_t... _Values> using index_sequence = integer_sequence<size_t, _Values...>;
template <size_t _Len> using make_index_sequence = make_integer_sequence<size_t, _Len>;
template <class... _All> using index_sequence_for = make_index_sequence<sizeof...(_All)>;

template <class _Tp> struct tuple_size;
template <class _Tp> struct tuple_size<const _Tp> : tuple_size<_Tp> {};
template <class _Tp> constexpr size_t tuple_size_v = tuple_size<_Tp>::value;
template <size_t _Index, class _Tp> struct tuple_element;
template <size_t _Index, class _Tp> using tuple_element_t = typename tuple_element<_Index, _Tp>::type;
template <size_t _Index, class _Tp> struct tuple_element<_Index, const _Tp> { typedef const tuple_element_t<_Index, _Tp> type; };

// Pairs, arrays and tuples each have this member, which gives a reference to an element.
template <size_t _Index, class _Tuple, class = decltype(&remove_reference_t<_Tuple>::template __element<_Index, _Tuple&>)>
constexpr decltype(auto) get(_Tuple&& __tuple) {
    typedef tuple_element_t<_Index, remove_reference_t<_Tuple>> _Element;
    typedef conditional_t<is_reference_v<_Tuple>, _Element&, _Element&&> _Reference;
    return static_cast<_Reference>(remove_reference_t<_Tuple>::template __element<_Index, _Tuple&>(__tuple));
}

// Defines the other comparisons from `==` and `<`.
#define SIMT_ORDERED(Type) \
    friend constexpr bool operator!=(const Type& __a, const Type& __b) { return !(__a == __b); } \
    friend constexpr bool operator>(const Type& __a, const Type& __b) { return __b < __a; } \
    friend constexpr bool operator<=(const Type& __a, const Type& __b) { return !(__b < __a); } \
    friend constexpr bool operator>=(const Type& __a, const Type& __b) { return !(__a < __b); }

template <class _First, class _Second> struct pair {
    typedef _First first_type;
    typedef _Second second_type;
    _First first;
    _Second second;
    constexpr pair() : first(), second() {}
    constexpr pair(const _First& __a, const _Second& __b) : first(__a), second(__b) {}
    template <class _Tp, class _Up> constexpr pair(const pair<_Tp, _Up>& __other) : first(__other.first), second(__other.second) {}
    template <size_t _Index, class _Self> static constexpr auto& __element(_Self __self) { return __pick(bool_constant<_Index == 0>(), __self); }
    template <class _Self> static constexpr auto& __pick(true_type, _Self& __self) { return __self.first; }
    template <class _Self> static constexpr auto& __pick(false_type, _Self& __self) { return __self.second; }
    friend constexpr bool operator==(const pair& __a, const pair& __b) { return __a.first == __b.first && __a.second == __b.second; }
    friend constexpr bool operator<(const pair& __a, const pair& __b) {
        return __a.first < __b.first || (!(__b.first < __a.first) && __a.second < __b.second);
    }
    SIMT_ORDERED(pair)
};
template <class _First, class _Second> constexpr pair<_First, _Second> make_pair(_First __a, _Second __b) { return {__a, __b}; }
template <class _First, class _Second> struct tuple_size<pair<_First, _Second>> : integral_constant<size_t, 2> {};
template <size_t _Index, class _First, class _Second>
struct tuple_element<_Index, pair<_First, _Second>> : conditional<_Index == 0, _First, _Second> {};
}

#endif
