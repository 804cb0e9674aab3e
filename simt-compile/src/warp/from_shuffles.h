// Matches and reductions, for the cards that have no instruction for them. They are templates, so a
// source's own stand-ins are preferred.

#if !SIMT_CUDA || __CUDA_ARCH__ < 700
template <class T> __device__ __forceinline__ unsigned long long simt_bits_of(T value) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof(T));
    return bits;
}

// Each turn settles the lanes that have the value of the lowest lane left.
template <class T> __device__ __forceinline__ simt_mask simt_match_any_sync(simt_lanes mask, T value) {
    simt_mask own = 0;
    for (simt_mask left = __ballot_sync(mask, 1); left != 0;) {
        bool is_same = simt_bits_of(__shfl_sync(mask, +value, __ffsll((long long)left) - 1)) == simt_bits_of(+value);
        simt_mask same = __ballot_sync(mask, is_same);
        own = is_same ? same : own;
        left &= ~same;
    }
    return own;
}
template <class T> __device__ __forceinline__ simt_mask simt_match_all_sync(simt_lanes mask, T value, int* are_same) {
    simt_mask live = __ballot_sync(mask, 1);
    *are_same = __all_sync(mask, simt_bits_of(__shfl_sync(mask, +value, __ffsll((long long)live) - 1)) == simt_bits_of(+value));
    return *are_same ? live : 0;
}
#define __match_any_sync simt_match_any_sync
#define __match_all_sync simt_match_all_sync
#endif

#if !SIMT_CUDA || __CUDA_ARCH__ < 800
// Before each step, the lanes of the mask that are equal modulo twice the distance hold one value. So
// any of them can stand in for a partner that is not in the mask, or has ended.
template <class T, class Combine> __device__ __forceinline__ T simt_reduce(simt_lanes mask, T value, Combine combine) {
    simt_mask live = __ballot_sync(mask, 1), multiples = 1;
    unsigned lane = simt_lane();
    for (unsigned distance = warpSize / 2; distance > 0; distance /= 2) {
        simt_mask partners = live & multiples << ((lane ^ distance) & (2 * distance - 1));
        T theirs = __shfl_sync(mask, value, partners != 0 ? __ffsll((long long)partners) - 1 : lane);
        if (partners != 0) value = combine(value, theirs);
        multiples |= multiples << distance;
    }
    return value;
}
#define SIMT_REDUCE(name, promoted, result) \
    template <class T> __device__ __forceinline__ auto name(simt_lanes mask, T value) -> decltype(promoted) { \
        typedef decltype(promoted) Result; \
        return simt_reduce(mask, Result(value), [](Result a, Result b) -> Result { return result; }); \
    }
SIMT_REDUCE(simt_reduce_add_sync, +value, decltype(a + 0u)(a) + b)
SIMT_REDUCE(simt_reduce_min_sync, +value, b < a ? b : a)
SIMT_REDUCE(simt_reduce_max_sync, +value, b > a ? b : a)
SIMT_REDUCE(simt_reduce_and_sync, value + 0u, a & b)
SIMT_REDUCE(simt_reduce_or_sync, value + 0u, a | b)
SIMT_REDUCE(simt_reduce_xor_sync, value + 0u, a ^ b)
#undef SIMT_REDUCE
#define __reduce_add_sync simt_reduce_add_sync
#define __reduce_min_sync simt_reduce_min_sync
#define __reduce_max_sync simt_reduce_max_sync
#define __reduce_and_sync simt_reduce_and_sync
#define __reduce_or_sync simt_reduce_or_sync
#define __reduce_xor_sync simt_reduce_xor_sync
#endif
