// Integers packed four or two to a word: the SIMD functions and the dot products.
#if !defined(SIMT_PACKED_H) && !SIMT_CUDA
#define SIMT_PACKED_H

template <class _Part> __device__ __forceinline__ int simt_part(unsigned __word, int __index) {
    return (_Part)(__word >> 8 * sizeof(_Part) * __index);
}
template <class _Part> __device__ __forceinline__ int simt_clamped(int __value) {
    constexpr int __count = 1 << 8 * sizeof(_Part), __least = _Part(-1) < 0 ? -__count / 2 : 0;
    return min(max(__value, __least), __least + __count - 1);
}
// Packs what `operation` makes of each part's index.
template <class _Part, class _Operation> __device__ __forceinline__ unsigned simt_packed(_Operation __operation) {
    unsigned __word = 0;
    for (int __i = 0; __i < int(4 / sizeof(_Part)); __i++) {
        __word |= (__operation(__i) & ((1u << 8 * sizeof(_Part)) - 1)) << 8 * sizeof(_Part) * __i;
    }
    return __word;
}

// Each defines a function for halfwords and for bytes. `result` is what it makes of the parts.
#define SIMT_PARTS(name, Part, result, ...) \
    SIMT_EXTRA unsigned name(unsigned __a, ##__VA_ARGS__) { \
        typedef Part _Part; \
        return simt_packed<_Part>([=](int __i) -> int { int __x = simt_part<_Part>(__a, __i); result; }); \
    }
#define SIMT_SIMD_1(name, result) \
    SIMT_PARTS(name##2, short, return result) SIMT_PARTS(name##4, signed char, return result)
#define SIMT_SIMD(name, sign, result) \
    SIMT_PARTS(name##2, sign short, int __y = simt_part<_Part>(__b, __i); return result, unsigned __b) \
    SIMT_PARTS(name##4, sign char, int __y = simt_part<_Part>(__b, __i); return result, unsigned __b)
#define SIMT_SIMD_SIGNS(before, after, result) \
    SIMT_SIMD(before##s##after, signed, result) SIMT_SIMD(before##u##after, unsigned, result)
#define SIMT_SIMD_ORDER(name, op) SIMT_SIMD_SIGNS(__vset##name, , __x op __y) SIMT_SIMD_SIGNS(__vcmp##name, , -(__x op __y))

SIMT_SIMD_1(__vabs, abs(__x)) SIMT_SIMD_1(__vabsss, simt_clamped<_Part>(abs(__x)))
SIMT_SIMD_1(__vneg, -__x) SIMT_SIMD_1(__vnegss, simt_clamped<_Part>(-__x))
SIMT_SIMD(__vadd, unsigned, __x + __y) SIMT_SIMD_SIGNS(__vadd, s, simt_clamped<_Part>(__x + __y))
SIMT_SIMD(__vsub, unsigned, __x - __y) SIMT_SIMD_SIGNS(__vsub, s, simt_clamped<_Part>(__x - __y))
SIMT_SIMD(__vhaddu, unsigned, (__x + __y) >> 1) SIMT_SIMD_SIGNS(__vavg, , (__x + __y + (__x + __y >= 0)) >> 1)
SIMT_SIMD_SIGNS(__vmin, , min(__x, __y)) SIMT_SIMD_SIGNS(__vmax, , max(__x, __y))
SIMT_SIMD_SIGNS(__vabsdiff, , abs(__x - __y))
SIMT_SIMD(__vseteq, unsigned, __x == __y) SIMT_SIMD(__vcmpeq, unsigned, -(__x == __y))
SIMT_SIMD(__vsetne, unsigned, __x != __y) SIMT_SIMD(__vcmpne, unsigned, -(__x != __y))
SIMT_SIMD_ORDER(lt, <) SIMT_SIMD_ORDER(le, <=) SIMT_SIMD_ORDER(gt, >) SIMT_SIMD_ORDER(ge, >=)

// Adds to `sum` the products of the parts of `a` with the bytes of `b`.
template <class _Part, class _Byte> __device__ __forceinline__ unsigned simt_dot(unsigned __a, unsigned __b, unsigned __sum) {
    for (int __i = 0; __i < int(4 / sizeof(_Part)); __i++) __sum += simt_part<_Part>(__a, __i) * simt_part<_Byte>(__b, __i);
    return __sum;
}
SIMT_EXTRA int __dp4a(int __a, int __b, int __sum) {
#if SIMT_HIP && __has_builtin(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4(__a, __b, __sum, false);
#elif SIMT_HIP && __has_builtin(__builtin_amdgcn_sudot4)
    return __builtin_amdgcn_sudot4(true, __a, true, __b, __sum, false);
#else
    return simt_dot<signed char, signed char>(__a, __b, __sum);
#endif
}
SIMT_EXTRA unsigned __dp4a(unsigned __a, unsigned __b, unsigned __sum) {
#if SIMT_HIP && __has_builtin(__builtin_amdgcn_udot4)
    return __builtin_amdgcn_udot4(__a, __b, __sum, false);
#else
    return simt_dot<unsigned char, unsigned char>(__a, __b, __sum);
#endif
}

#define SIMT_DOT_OF_VECTORS(name, Int, A, B) \
    SIMT_EXTRA Int name(A __a, B __b, Int __sum) { \
        Int __x, __y; \
        memcpy(&__x, &__a, 4), memcpy(&__y, &__b, 4); \
        return name(__x, __y, __sum); \
    }
#define SIMT_DOTS(sign, letter, Pair, Four) \
    SIMT_EXTRA sign __dp2a_lo(sign __a, sign __b, sign __sum) { return simt_dot<sign short, sign char>(__a, __b, __sum); } \
    SIMT_EXTRA sign __dp2a_hi(sign __a, sign __b, sign __sum) { return __dp2a_lo(__a, __b >> 16, __sum); } \
    SIMT_DOT_OF_VECTORS(__dp2a_lo, sign, Pair, Four) SIMT_DOT_OF_VECTORS(__dp2a_hi, sign, Pair, Four) \
    SIMT_DOT_OF_VECTORS(__dp4a, sign, Four, Four) \
    SIMT_EXTRA unsigned __vsad##letter##2(unsigned __a, unsigned __b) { \
        return simt_dot<unsigned short, char>(__vabsdiff##letter##2(__a, __b), 0x0101, 0); \
    } \
    SIMT_EXTRA unsigned __vsad##letter##4(unsigned __a, unsigned __b) { \
        return __dp4a(__vabsdiff##letter##4(__a, __b), 0x01010101u, 0u); \
    }
SIMT_DOTS(signed, s, short2, char4) SIMT_DOTS(unsigned, u, ushort2, uchar4)

// The functions for dynamic programming. `relu` takes the greater of the result and 0.
#define SIMT_DPX(name, suffix, Int, add, extreme) \
    SIMT_EXTRA Int __vi##name##3_##suffix(Int __a, Int __b, Int __c) { return extreme(extreme(__a, __b), __c); } \
    SIMT_EXTRA Int __viadd##name##_##suffix(Int __a, Int __b, Int __c) { return extreme(Int(add), __c); }
#define SIMT_DPX_RELU(name, suffix, Int, extreme, greater) \
    SIMT_EXTRA Int __vi##name##_##suffix##_relu(Int __a, Int __b) { return greater(extreme(__a, __b), 0); } \
    SIMT_EXTRA Int __vi##name##3_##suffix##_relu(Int __a, Int __b, Int __c) { \
        return greater(__vi##name##3_##suffix(__a, __b, __c), 0); \
    } \
    SIMT_EXTRA Int __viadd##name##_##suffix##_relu(Int __a, Int __b, Int __c) { \
        return greater(__viadd##name##_##suffix(__a, __b, __c), 0); \
    }
#define SIMT_DPX_SIGN(name, letter, Int) \
    SIMT_DPX(name, letter##32, Int, 0u + __a + __b, name) \
    SIMT_DPX(name, letter##16x2, unsigned, __vadd2(__a, __b), __v##name##letter##2) \
    SIMT_EXTRA Int __vib##name##_##letter##32(Int __a, Int __b, bool* __is_first) { \
        return *__is_first = name(__a, __b) == __a, name(__a, __b); \
    } \
    SIMT_EXTRA unsigned __vib##name##_##letter##16x2(unsigned __a, unsigned __b, bool* __high, bool* __low) { \
        unsigned __r = __v##name##letter##2(__a, __b); \
        return *__high = !((__r ^ __a) >> 16), *__low = !((__r ^ __a) << 16), __r; \
    }
#define SIMT_DPX_ALL(name) \
    SIMT_DPX_SIGN(name, s, int) SIMT_DPX_SIGN(name, u, unsigned) \
    SIMT_DPX_RELU(name, s32, int, name, max) SIMT_DPX_RELU(name, s16x2, unsigned, __v##name##s2, __vmaxs2)
SIMT_DPX_ALL(min) SIMT_DPX_ALL(max)

#endif
