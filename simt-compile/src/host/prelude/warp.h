// Shuffles, votes, matches and reductions. Each is one exchange among the lanes of a warp.

SIMT_INLINE unsigned simt_lane() { return simt_host::rank() & (warpSize - 1); }

namespace simt_host {
// The lanes that come to a call together, for the functions that take no mask.
struct Converged {};

SIMT_INLINE const WarpValues& exchange(Site site, Converged, u64 value, Claim claim = Claim::Unmasked) {
    Waiting waiting;
    return *block->services->exchange(block->context, rank(), site, 0, value, claim);
}

SIMT_INLINE const WarpValues& exchange(Site site, simt_lanes mask, u64 value) {
    // Code for warps of 32 may pass CUDA's full mask with only half of a wider warp.
    if (warpSize == 64 && mask.is_cudas_full) return exchange(site, Converged(), value, Claim::FullMask);
    Waiting waiting;
    return *block->services->exchange(block->context, rank(), site, mask.bits, value, Claim::Unmasked);
}

// The value of the lane `source`, or the caller's own if that lane takes no part.
template <class Mask, class T> SIMT_INLINE T shuffle(Site site, Mask mask, T value, unsigned source) {
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    const WarpValues& warp = exchange(site, mask, bit_cast<u64>(value));
    source &= 63;
    if (warp.lanes >> source & 1) __builtin_memcpy((void*)&value, &warp.values[source], sizeof(T));
    return value;
}
}

#define SIMT_SHUFFLE(kind, Operand) \
    template <class T> \
    SIMT_INLINE T __shfl##kind##_sync(simt_lanes mask, T value, Operand operand, int width = warpSize, SIMT_SITE) { \
        return simt_host::shuffle(site, mask, value, simt_source##kind(simt_lane(), simt_distance(operand), simt_width(width))); \
    } \
    template <class T> SIMT_INLINE T __shfl##kind(T value, Operand operand, int width = warpSize, SIMT_SITE) { \
        unsigned source = simt_source##kind(simt_lane(), simt_distance(operand), simt_width(width)); \
        return simt_host::shuffle(site, simt_host::Converged(), value, source); \
    }
SIMT_SHUFFLE(, int)
SIMT_SHUFFLE(_up, unsigned)
SIMT_SHUFFLE(_down, unsigned)
SIMT_SHUFFLE(_xor, int)
#undef SIMT_SHUFFLE

SIMT_INLINE void __syncwarp(simt_lanes mask = ~0u, SIMT_SITE) { simt_host::exchange(site, mask, 0); }

SIMT_INLINE simt_mask __ballot_sync(simt_lanes mask, int vote, SIMT_SITE) {
    return simt_host::exchange(site, mask, vote != 0).ballot;
}
SIMT_INLINE int __any_sync(simt_lanes mask, int vote, SIMT_SITE) { return __ballot_sync(mask, vote, site) != 0; }
SIMT_INLINE int __all_sync(simt_lanes mask, int vote, SIMT_SITE) { return __ballot_sync(mask, !vote, site) == 0; }
SIMT_INLINE simt_mask __ballot(int vote, SIMT_SITE) {
    return simt_host::exchange(site, simt_host::Converged(), vote != 0).ballot;
}
SIMT_INLINE int __any(int vote, SIMT_SITE) { return __ballot(vote, site) != 0; }
SIMT_INLINE int __all(int vote, SIMT_SITE) { return __ballot(!vote, site) == 0; }
SIMT_INLINE simt_mask __activemask(SIMT_SITE) {
    return simt_host::exchange(site, simt_host::Converged(), 0, simt_host::Claim::Active).lanes;
}

namespace simt_host {
inline simt_mask lanes_with(const WarpValues& warp, u64 bits) {
    simt_mask same = 0;
    for (int lane = 0; lane < warpSize; lane++) same |= simt_mask(warp.values[lane] == bits) << lane;
    return same & warp.lanes;
}

template <class T, class Combine> SIMT_INLINE T fold_lanes(const WarpValues& warp, Combine combine) {
    u64 left = warp.lanes;
    T total = bit_cast<T>(warp.values[__builtin_ctzll(left)]);
    while (left &= left - 1) total = combine(total, bit_cast<T>(warp.values[__builtin_ctzll(left)]));
    return total;
}
}

// These are templates, so a source's own stand-ins are preferred.
template <class T> SIMT_INLINE simt_mask __match_any_sync(simt_lanes mask, T value, SIMT_SITE) {
    auto bits = simt_host::bit_cast<simt_host::u64>(+value);
    return simt_host::lanes_with(simt_host::exchange(site, mask, bits), bits);
}
template <class T> SIMT_INLINE simt_mask __match_all_sync(simt_lanes mask, T value, int* are_same, SIMT_SITE) {
    auto bits = simt_host::bit_cast<simt_host::u64>(+value);
    const auto& warp = simt_host::exchange(site, mask, bits);
    *are_same = simt_host::lanes_with(warp, bits) == warp.lanes;
    return *are_same ? warp.lanes : 0;
}

#define SIMT_REDUCE(name, promoted, result) \
    template <class T> SIMT_INLINE auto name(simt_lanes mask, T value, SIMT_SITE) -> decltype(promoted) { \
        typedef decltype(promoted) Result; \
        const auto& warp = simt_host::exchange(site, mask, simt_host::bit_cast<simt_host::u64>(promoted)); \
        return simt_host::fold_lanes<Result>(warp, [](Result a, Result b) -> Result { return result; }); \
    }
SIMT_REDUCE(__reduce_add_sync, +value, decltype(a + 0u)(a) + b)
SIMT_REDUCE(__reduce_min_sync, +value, b < a ? b : a)
SIMT_REDUCE(__reduce_max_sync, +value, b > a ? b : a)
SIMT_REDUCE(__reduce_and_sync, value + 0u, a & b)
SIMT_REDUCE(__reduce_or_sync, value + 0u, a | b)
SIMT_REDUCE(__reduce_xor_sync, value + 0u, a ^ b)
#undef SIMT_REDUCE
