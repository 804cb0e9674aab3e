// Stands in for <type_traits>. Compilers differ in their built-in tests, so it uses only the oldest.
#ifndef SIMT_STD_TYPE_TRAITS_H
#define SIMT_STD_TYPE_TRAITS_H

namespace std {
template <class _Tp, _Tp _Value> struct integral_constant {
    static constexpr _Tp value = _Value;
    typedef _Tp value_type;
    typedef integral_constant type;
    constexpr operator _Tp() const noexcept { return _Value; }
    constexpr _Tp operator()() const noexcept { return _Value; }
};
template <bool _Value> using bool_constant = integral_constant<bool, _Value>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
template <class...> using void_t = void;
template <class _Tp> __host__ __device__ _Tp&& declval() noexcept;

template <bool, class _Tp = void> struct enable_if {};
template <class _Tp> struct enable_if<true, _Tp> { typedef _Tp type; };
template <bool _If, class _Tp = void> using enable_if_t = typename enable_if<_If, _Tp>::type;
template <bool, class _Tp, class> struct conditional { typedef _Tp type; };
template <class _Tp, class _Up> struct conditional<false, _Tp, _Up> { typedef _Up type; };
template <bool _If, class _Tp, class _Up> using conditional_t = typename conditional<_If, _Tp, _Up>::type;

// Each defines a trait by what it gives in general. Special cases follow it.
#define SIMT_CHANGE(name, ...) \
    template <class _Tp> struct name { typedef __VA_ARGS__ type; }; \
    template <class _Tp> using name##_t = typename name<_Tp>::type;
#define SIMT_TEST_1(name, ...) \
    template <class _Tp> struct name : bool_constant<(__VA_ARGS__)> {}; \
    template <class _Tp> constexpr bool name##_v = name<_Tp>::value;
#define SIMT_TEST_2(name, ...) \
    template <class _Tp, class _Up> struct name : bool_constant<(__VA_ARGS__)> {}; \
    template <class _Tp, class _Up> constexpr bool name##_v = name<_Tp, _Up>::value;
#define SIMT_STRIP(name, pattern) template <class _Tp> struct name<pattern> { typedef _Tp type; };
#define SIMT_HOLDS(name, pattern) template <class _Tp> struct name<pattern> : true_type {};

SIMT_CHANGE(type_identity, _Tp)
SIMT_CHANGE(remove_const, _Tp) SIMT_STRIP(remove_const, const _Tp)
SIMT_CHANGE(remove_volatile, _Tp) SIMT_STRIP(remove_volatile, volatile _Tp)
SIMT_CHANGE(remove_cv, remove_const_t<remove_volatile_t<_Tp>>)
SIMT_CHANGE(remove_reference, _Tp) SIMT_STRIP(remove_reference, _Tp&) SIMT_STRIP(remove_reference, _Tp&&)
SIMT_CHANGE(remove_cvref, remove_cv_t<remove_reference_t<_Tp>>)
SIMT_CHANGE(remove_pointer, _Tp) SIMT_STRIP(remove_pointer, _Tp*) SIMT_STRIP(remove_pointer, _Tp* const)
SIMT_STRIP(remove_pointer, _Tp* volatile) SIMT_STRIP(remove_pointer, _Tp* const volatile)
SIMT_CHANGE(remove_extent, _Tp) SIMT_STRIP(remove_extent, _Tp[])
template <class _Tp, size_t _Len> struct remove_extent<_Tp[_Len]> { typedef _Tp type; };
SIMT_CHANGE(add_const, const _Tp) SIMT_CHANGE(add_volatile, volatile _Tp) SIMT_CHANGE(add_cv, const volatile _Tp)
SIMT_CHANGE(add_pointer, remove_reference_t<_Tp>*)
SIMT_CHANGE(underlying_type, __underlying_type(_Tp))

SIMT_TEST_2(is_same, false)
template <class _Tp> struct is_same<_Tp, _Tp> : true_type {};

template <class...> struct conjunction : true_type {};
template <class _Tp, class... _Rest> struct conjunction<_Tp, _Rest...> : conditional_t<bool(_Tp::value), conjunction<_Rest...>, _Tp> {};
template <class... _All> constexpr bool conjunction_v = conjunction<_All...>::value;
template <class...> struct disjunction : false_type {};
template <class _Tp, class... _Rest> struct disjunction<_Tp, _Rest...> : conditional_t<bool(_Tp::value), _Tp, disjunction<_Rest...>> {};
template <class... _All> constexpr bool disjunction_v = disjunction<_All...>::value;
SIMT_TEST_1(negation, !_Tp::value)
template <class _Tp, class... _List> constexpr bool __is_among = disjunction<is_same<remove_cv_t<_Tp>, _List>...>::value;

SIMT_TEST_1(is_const, false) SIMT_HOLDS(is_const, const _Tp)
SIMT_TEST_1(is_volatile, false) SIMT_HOLDS(is_volatile, volatile _Tp)
SIMT_TEST_1(is_lvalue_reference, false) SIMT_HOLDS(is_lvalue_reference, _Tp&)
SIMT_TEST_1(is_rvalue_reference, false) SIMT_HOLDS(is_rvalue_reference, _Tp&&)
SIMT_TEST_1(is_reference, !is_same_v<_Tp, remove_reference_t<_Tp>>)
SIMT_TEST_1(is_pointer, !is_same_v<_Tp, remove_pointer_t<_Tp>>)
SIMT_TEST_1(is_array, !is_same_v<_Tp, remove_extent_t<_Tp>>)
SIMT_TEST_1(is_function, !is_const_v<const _Tp> && !is_reference_v<_Tp>)
SIMT_TEST_1(is_void, __is_among<_Tp, void>)
SIMT_TEST_1(is_null_pointer, __is_among<_Tp, decltype(nullptr)>)
SIMT_TEST_1(is_integral, __is_among<_Tp, int, unsigned, long, unsigned long, long long, unsigned long long, short,
            unsigned short, char, signed char, unsigned char, bool, wchar_t, char16_t, char32_t>)
SIMT_TEST_1(is_floating_point, __is_among<_Tp, float, double, long double>)
SIMT_TEST_1(is_arithmetic, is_integral_v<_Tp> || is_floating_point_v<_Tp>)
SIMT_TEST_1(is_fundamental, is_arithmetic_v<_Tp> || is_void_v<_Tp> || is_null_pointer_v<_Tp>)
SIMT_TEST_1(is_signed, is_floating_point_v<_Tp> || conditional_t<is_integral_v<_Tp>, _Tp, bool>(-1) < 1)
SIMT_TEST_1(is_unsigned, is_integral_v<_Tp> && !is_signed_v<_Tp>)
SIMT_TEST_1(is_enum, __is_enum(_Tp)) SIMT_TEST_1(is_class, __is_class(_Tp)) SIMT_TEST_1(is_union, __is_union(_Tp))
SIMT_TEST_1(is_scalar, is_arithmetic_v<_Tp> || is_pointer_v<_Tp> || is_enum_v<_Tp> || is_null_pointer_v<_Tp>)
SIMT_TEST_1(is_empty, __is_empty(_Tp)) SIMT_TEST_1(is_pod, __is_pod(_Tp)) SIMT_TEST_1(is_trivial, __is_trivial(_Tp))
SIMT_TEST_1(is_standard_layout, __is_standard_layout(_Tp)) SIMT_TEST_1(is_trivially_copyable, __is_trivially_copyable(_Tp))
SIMT_TEST_2(is_base_of, __is_base_of(_Tp, _Up)) SIMT_TEST_2(is_assignable, __is_assignable(_Tp, _Up))
template <class _Tp, class... _Args> struct is_constructible : bool_constant<__is_constructible(_Tp, _Args...)> {};
template <class _Tp, class... _Args> constexpr bool is_constructible_v = is_constructible<_Tp, _Args...>::value;
SIMT_TEST_1(is_default_constructible, is_constructible_v<_Tp>) SIMT_TEST_1(is_copy_constructible, is_constructible_v<_Tp, const _Tp&>)

template <class _Tp> __host__ __device__ void __accept(_Tp);
template <class _From, class _To, class = void> struct __converts : bool_constant<is_void_v<_From> && is_void_v<_To>> {};
template <class _From, class _To> struct __converts<_From, _To, decltype(__accept<_To>(declval<_From>()))> : true_type {};
SIMT_TEST_2(is_convertible, __converts<_Tp, _Up>::value)

template <class _Tp, class = void> struct __references { typedef _Tp __left, __right; };
template <class _Tp> struct __references<_Tp, void_t<_Tp&>> { typedef _Tp &__left, &&__right; };
SIMT_CHANGE(add_lvalue_reference, typename __references<_Tp>::__left)
SIMT_CHANGE(add_rvalue_reference, typename __references<_Tp>::__right)
template <class _Tp> using __decayed =
    conditional_t<is_array_v<_Tp> || is_function_v<_Tp>, remove_extent_t<_Tp>*, remove_cv_t<_Tp>>;
SIMT_CHANGE(decay, __decayed<remove_reference_t<_Tp>>)

// The integer type of the same rank, or for other types the first of the same size.
template <class _Tp, class _Char, class _Short, class _Int, class _Long, class _Longer> using __by_rank =
    conditional_t<__is_among<_Tp, long long, unsigned long long>, _Longer, conditional_t<__is_among<_Tp, long, unsigned long>, _Long,
    conditional_t<sizeof(_Tp) == 1, _Char, conditional_t<sizeof(_Tp) == 2, _Short, conditional_t<sizeof(_Tp) == 4, _Int, _Longer>>>>>;
template <class _Tp, class _Up> using __const_like = conditional_t<is_const_v<_Tp>, const _Up, _Up>;
SIMT_CHANGE(make_signed, __const_like<_Tp, __by_rank<_Tp, signed char, short, int, long, long long>>)
SIMT_CHANGE(make_unsigned, __const_like<_Tp, __by_rank<_Tp, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>>)

template <class...> struct common_type {};
template <class... _All> using common_type_t = typename common_type<_All...>::type;
template <class _Tp> struct common_type<_Tp> : decay<_Tp> {};
template <class _Tp, class _Up> struct common_type<_Tp, _Up> : decay<decltype(true ? declval<_Tp>() : declval<_Up>())> {};
template <class _Tp, class _Up, class... _Rest> struct common_type<_Tp, _Up, _Rest...> : common_type<common_type_t<_Tp, _Up>, _Rest...> {};

template <class, class _Fn, class... _Args> struct __call : false_type { struct __result {}; };
template <class _Fn, class... _Args> struct __call<void_t<decltype(declval<_Fn>()(declval<_Args>()...))>, _Fn, _Args...> : true_type {
    typedef type_identity<decltype(declval<_Fn>()(declval<_Args>()...))> __result;
};
template <class _Fn, class... _Args> struct invoke_result : __call<void, _Fn, _Args...>::__result {};
template <class _Fn, class... _Args> using invoke_result_t = typename invoke_result<_Fn, _Args...>::type;
template <class _Fn, class... _Args> struct is_invocable : bool_constant<__call<void, _Fn, _Args...>::value> {};
template <class _Fn, class... _Args> constexpr bool is_invocable_v = is_invocable<_Fn, _Args...>::value;

template <class _Tp> struct alignment_of : integral_constant<size_t, alignof(_Tp)> {};
template <class _Tp> constexpr size_t alignment_of_v = alignof(_Tp);
template <class _Tp, unsigned _Axis = 0> struct extent : integral_constant<size_t, 0> {};
template <class _Tp, size_t _Len, unsigned _Axis>
struct extent<_Tp[_Len], _Axis> : conditional_t<_Axis == 0, integral_constant<size_t, _Len>, extent<_Tp, _Axis - 1>> {};
template <class _Tp, unsigned _Axis = 0> constexpr size_t extent_v = extent<_Tp, _Axis>::value;
template <size_t _Bytes, size_t _Align = 16> struct aligned_storage { struct type { alignas(_Align) unsigned char __bytes[_Bytes]; }; };
template <size_t _Bytes, size_t _Align = 16> using aligned_storage_t = typename aligned_storage<_Bytes, _Align>::type;
}

#endif
