// Shuffles, votes, matches and reductions. Each is one exchange among the lanes of a warp.

SIMT_INLINE unsigned simt_lane() { return simt_host::rank & (warpSize - 1); }
SIMT_INLINE simt_mask __activemask() { return simt_converged_lanes(true); }

namespace simt_host {
// As on NVIDIA, lanes with one mask meet at calls of one kind, even in different branches.
enum Kind : unsigned { SYNC = 1, VOTE, MATCH, REDUCE, SHUFFLE, SHUFFLE_up, SHUFFLE_down, SHUFFLE_xor };

// What the lanes of one exchange offered.
struct Offers { u64 lanes, ballot; const u64* values; };

SIMT_INLINE Offers exchange_in_warp(Site site, Kind kind, simt_lanes mask, u64 value) {
#ifndef SIMT_WARP_SIZE
    // Code for warps of 32 may pass CUDA's full mask with only half of a wider warp.
    if (warpSize == 64 && mask.is_cudas_full) mask.bits = simt_converged_lanes();
#endif
    Waiting waiting;
    Exchange exchange = {site, mask.bits, value, kind};
    const WarpValues& warp = *block->services->exchange(context, rank, &exchange);
    return {warp.lanes & mask.bits, warp.ballot & mask.bits, warp.values};
}

SIMT_INLINE unsigned checked_width(Site site, int width) {
    if (width <= 0 || (width & (width - 1)) != 0) fail("the width of a shuffle must be a power of two", site);
    return simt_width(width);
}

// The value of the lane `source`, or the caller's own if that lane takes no part.
template <class T> SIMT_INLINE T shuffle_in_warp(Site site, Kind kind, simt_lanes mask, T value, unsigned source) {
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    Offers offers = exchange_in_warp(site, kind, mask, bit_cast<u64>(value));
    if (offers.lanes >> source & 1) __builtin_memcpy((void*)&value, &offers.values[source], sizeof(T));
    return value;
}
}

#define SIMT_SHUFFLE(kind, Operand) \
    template <class T> \
    SIMT_INLINE T __shfl##kind##_sync(simt_lanes mask, T value, Operand operand, int width = warpSize, SIMT_SITE) { \
        unsigned source = simt_source##kind(simt_lane(), simt_distance(operand), simt_host::checked_width(site, width)); \
        return simt_host::shuffle_in_warp(site, simt_host::SHUFFLE##kind, mask, value, source); \
    } \
    template <class T> SIMT_INLINE T __shfl##kind(T value, Operand operand, int width = warpSize, SIMT_SITE) { \
        return __shfl##kind##_sync(simt_converged_lanes(), value, operand, width, site); \
    }
SIMT_SHUFFLE(, int)
SIMT_SHUFFLE(_up, unsigned)
SIMT_SHUFFLE(_down, unsigned)
SIMT_SHUFFLE(_xor, int)
#undef SIMT_SHUFFLE

SIMT_INLINE void __syncwarp(simt_lanes mask = ~0u, SIMT_SITE) { simt_host::exchange_in_warp(site, simt_host::SYNC, mask, 0); }

SIMT_INLINE simt_mask __ballot_sync(simt_lanes mask, int vote, SIMT_SITE) {
    return simt_host::exchange_in_warp(site, simt_host::VOTE, mask, vote != 0).ballot;
}
SIMT_INLINE int __any_sync(simt_lanes mask, int vote, SIMT_SITE) { return __ballot_sync(mask, vote, site) != 0; }
SIMT_INLINE int __all_sync(simt_lanes mask, int vote, SIMT_SITE) { return __ballot_sync(mask, !vote, site) == 0; }
SIMT_INLINE simt_mask __ballot(int vote, SIMT_SITE) { return __ballot_sync(simt_converged_lanes(), vote, site); }
SIMT_INLINE int __any(int vote, SIMT_SITE) { return __ballot(vote, site) != 0; }
SIMT_INLINE int __all(int vote, SIMT_SITE) { return __ballot(!vote, site) == 0; }

namespace simt_host {
SIMT_INLINE simt_mask lanes_with(Offers offers, u64 bits) {
    simt_mask same = 0;
    for (int lane = 0; lane < warpSize; lane++) same |= simt_mask(offers.values[lane] == bits) << lane;
    return same & offers.lanes;
}

template <class T, class Combine> SIMT_INLINE T fold_lanes(Offers offers, Combine combine) {
    u64 left = offers.lanes;
    T total = bit_cast<T>(offers.values[__builtin_ctzll(left)]);
    while (left &= left - 1) total = combine(total, bit_cast<T>(offers.values[__builtin_ctzll(left)]));
    return total;
}
}

// These are templates, so a source's own stand-ins are preferred.
template <class T> SIMT_INLINE simt_mask __match_any_sync(simt_lanes mask, T value, SIMT_SITE) {
    auto bits = simt_host::bit_cast<simt_host::u64>(+value);
    return simt_host::lanes_with(simt_host::exchange_in_warp(site, simt_host::MATCH, mask, bits), bits);
}
template <class T> SIMT_INLINE simt_mask __match_all_sync(simt_lanes mask, T value, int* are_same, SIMT_SITE) {
    auto bits = simt_host::bit_cast<simt_host::u64>(+value);
    auto offers = simt_host::exchange_in_warp(site, simt_host::MATCH, mask, bits);
    *are_same = simt_host::lanes_with(offers, bits) == offers.lanes;
    return *are_same ? offers.lanes : 0;
}

#define SIMT_REDUCE(name, promoted, result) \
    template <class T> SIMT_INLINE auto name(simt_lanes mask, T value, SIMT_SITE) -> decltype(promoted) { \
        typedef decltype(promoted) Result; \
        auto offers = simt_host::exchange_in_warp(site, simt_host::REDUCE, mask, simt_host::bit_cast<simt_host::u64>(promoted)); \
        return simt_host::fold_lanes<Result>(offers, [](Result a, Result b) -> Result { return result; }); \
    }
SIMT_REDUCE(__reduce_add_sync, +value, decltype(a + 0u)(a) + b)
SIMT_REDUCE(__reduce_min_sync, +value, b < a ? b : a)
SIMT_REDUCE(__reduce_max_sync, +value, b > a ? b : a)
SIMT_REDUCE(__reduce_and_sync, value + 0u, a & b)
SIMT_REDUCE(__reduce_or_sync, value + 0u, a | b)
SIMT_REDUCE(__reduce_xor_sync, value + 0u, a ^ b)
#undef SIMT_REDUCE
