// HIP's operators on vectors, for CUDA's plain types. They are templates, so a source's own win.
#if !defined(SIMT_HIP_VECTORS_H) && (!SIMT_HIP || defined(SIMT_VECTOR_H))
#define SIMT_HIP_VECTORS_H

namespace simt_vectors {
template <class _Vector> struct _Traits {};
#define SIMT_VECTOR_TRAITS(name, count) \
    template <> struct _Traits<name##count> { typedef decltype(name##1::x) _Element; enum { __count = count }; };
#define SIMT_VECTOR_FAMILY(name) \
    SIMT_VECTOR_TRAITS(name, 1) SIMT_VECTOR_TRAITS(name, 2) SIMT_VECTOR_TRAITS(name, 3) SIMT_VECTOR_TRAITS(name, 4)
#if SIMT_CUDA && __CUDACC_VER_MAJOR__ >= 13
// CUDA 13 deprecates the vectors of four 64-bit numbers.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1215, 1444
#endif
SIMT_VECTOR_FAMILY(char) SIMT_VECTOR_FAMILY(uchar) SIMT_VECTOR_FAMILY(short) SIMT_VECTOR_FAMILY(ushort)
SIMT_VECTOR_FAMILY(int) SIMT_VECTOR_FAMILY(uint) SIMT_VECTOR_FAMILY(long) SIMT_VECTOR_FAMILY(ulong)
SIMT_VECTOR_FAMILY(longlong) SIMT_VECTOR_FAMILY(ulonglong) SIMT_VECTOR_FAMILY(float) SIMT_VECTOR_FAMILY(double)
#if SIMT_CUDA && __CUDACC_VER_MAJOR__ >= 13
#pragma nv_diagnostic pop
#endif
template <class _Vector> using _Element = typename _Traits<_Vector>::_Element;

// Returns `a` with `change` made to each element. A number serves as a vector that has it everywhere.
template <class _Vector, class _Other, class _Change>
__device__ __forceinline__ _Vector __each(_Vector __a, _Other __other, _Change __change) {
    _Element<_Vector> __left[_Traits<_Vector>::__count], __right[sizeof __other / sizeof *__left];
    memcpy(__left, &__a, sizeof __left), memcpy(__right, &__other, sizeof __right);
    for (int __i = 0; __i < _Traits<_Vector>::__count; __i++) {
        __left[__i] = __change(__left[__i], __right[sizeof __right == sizeof __left ? __i : 0]);
    }
    memcpy(&__a, __left, sizeof __left);
    return __a;
}
}

#define SIMT_FOR_VECTORS template <class _Vector, class _Element = simt_vectors::_Element<_Vector>> __device__ __forceinline__
#define SIMT_EACH(a, b, ...) simt_vectors::__each(a, b, [&](_Element __x, _Element __y) -> _Element { return __VA_ARGS__; })
#define SIMT_NUMBER_OF(Vector) simt_vectors::_Element<Vector>
#define SIMT_VECTOR_OPERATOR(op) \
    SIMT_FOR_VECTORS _Vector operator op(const _Vector& __a, const _Vector& __b) { return SIMT_EACH(__a, __b, __x op __y); } \
    SIMT_FOR_VECTORS _Vector operator op(const _Vector& __a, SIMT_NUMBER_OF(_Vector) __b) { return SIMT_EACH(__a, __b, __x op __y); } \
    SIMT_FOR_VECTORS _Vector operator op(SIMT_NUMBER_OF(_Vector) __a, const _Vector& __b) { return SIMT_EACH(__b, __a, __y op __x); } \
    SIMT_FOR_VECTORS _Vector& operator op##=(_Vector& __a, const _Vector& __b) { return __a = SIMT_EACH(__a, __b, __x op __y); } \
    SIMT_FOR_VECTORS _Vector& operator op##=(_Vector& __a, SIMT_NUMBER_OF(_Vector) __b) { return __a = SIMT_EACH(__a, __b, __x op __y); }
SIMT_VECTOR_OPERATOR(+) SIMT_VECTOR_OPERATOR(-) SIMT_VECTOR_OPERATOR(*) SIMT_VECTOR_OPERATOR(/) SIMT_VECTOR_OPERATOR(%)
SIMT_VECTOR_OPERATOR(&) SIMT_VECTOR_OPERATOR(|) SIMT_VECTOR_OPERATOR(^) SIMT_VECTOR_OPERATOR(<<) SIMT_VECTOR_OPERATOR(>>)
SIMT_FOR_VECTORS _Vector operator-(const _Vector& __a) { return SIMT_EACH(__a, __a, (void)__y, -__x); }
SIMT_FOR_VECTORS _Vector operator~(const _Vector& __a) { return SIMT_EACH(__a, __a, (void)__y, ~__x); }
SIMT_FOR_VECTORS bool operator==(const _Vector& __a, const _Vector& __b) {
    bool __is_equal = true;
    return SIMT_EACH(__a, __b, __is_equal &= __x == __y), __is_equal;
}
SIMT_FOR_VECTORS bool operator!=(const _Vector& __a, const _Vector& __b) { return !(__a == __b); }

#endif
