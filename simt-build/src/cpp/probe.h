#line 1 "<simt-build>"
// Describes a kernel's parameters in a type, which the mangled name of simt_signature then spells.

// What a parameter is, or points to.
template <class _T> struct simt_base { typedef _T __type; };
template <class _T> struct simt_base<_T*> : simt_base<_T> {};
template <class _T> struct simt_base<const _T> : simt_base<_T> {};
template <class _T> struct simt_base<volatile _T> : simt_base<_T> {};
template <class _T> struct simt_base<const volatile _T> : simt_base<_T> {};

// Zero for a type that is incomplete.
template <class _T, class = void> struct simt_layout { enum { __size = 0, __align = 0 }; };
template <> struct simt_layout<void> { enum { __size = 0, __align = 0 }; };
template <class _T> struct simt_layout<_T, decltype((void)sizeof(_T))> {
    enum { __size = sizeof(_T), __align = alignof(_T) };
};

// An enum's integer type, or the type itself.
template <class _T, bool = __is_enum(_T)> struct simt_plain { typedef _T __type; };
template <class _T> struct simt_plain<_T, true> { typedef __underlying_type(_T) __type; };

template <class _Param, class _Plain, int _Size, int _Align> struct simt_param {};
template <class _Param, class _Base = typename simt_base<_Param>::__type>
using simt_describe = simt_param<_Param, typename simt_plain<_Base>::__type,
                                 simt_layout<_Base>::__size, simt_layout<_Base>::__align>;

template <class... _Params> struct simt_list {};
template <class _Kernel> struct simt_params_of;
template <class... _Params> struct simt_params_of<void (*)(_Params...)> {
    typedef simt_list<simt_describe<_Params>...> __type;
};
template <class... _Params> struct simt_params_of<void (*)(_Params...) noexcept> : simt_params_of<void (*)(_Params...)> {};
template <class _List> __global__ void simt_signature() {}
