// Stands in for <bit>.
#ifndef SIMT_STD_BIT_H
#define SIMT_STD_BIT_H

namespace std {
template <class _To, class _From> constexpr _To bit_cast(const _From& __from) noexcept { return __builtin_bit_cast(_To, __from); }

#define SIMT_OF_BITS(Result, name, ...) \
    template <class _Tp> __device__ __forceinline__ Result name(_Tp __x) noexcept { return __VA_ARGS__; }
SIMT_OF_BITS(int, popcount, sizeof __x > 4 ? __popcll(__x) : __popc(__x))
SIMT_OF_BITS(int, bit_width, sizeof __x > 4 ? 64 - __clzll(__x) : 32 - __clz(__x))
SIMT_OF_BITS(int, countl_zero, 8 * sizeof __x - bit_width(__x))
SIMT_OF_BITS(int, countr_zero, popcount(_Tp(~__x & (__x - 1))))
SIMT_OF_BITS(bool, has_single_bit, popcount(__x) == 1)
SIMT_OF_BITS(_Tp, bit_floor, __x ? _Tp(1) << (bit_width(__x) - 1) : 0)
SIMT_OF_BITS(_Tp, bit_ceil, __x > 1 ? _Tp(1) << bit_width(_Tp(__x - 1)) : 1)
template <class _Tp> constexpr _Tp rotl(_Tp __x, int __n) noexcept {
    return __x << (__n & (8 * sizeof __x - 1)) | __x >> (-__n & (8 * sizeof __x - 1));
}
template <class _Tp> constexpr _Tp rotr(_Tp __x, int __n) noexcept { return rotl(__x, -__n); }
}

#endif
