// The cooperative groups that lie within a warp: coalesced groups and tiles.

namespace cooperative_groups {

// Any set of a warp's lanes. Its shuffles and votes count in ranks, not lanes.
class coalesced_group : public thread_group {
    unsigned index_in_parent, siblings;

public:
    SIMT_CALL explicit coalesced_group(details::Mask lanes, unsigned index = 0, unsigned of = 1)
        : thread_group(Lanes, lanes), index_in_parent(index), siblings(of) {}

    SIMT_CALL void sync() const { __syncwarp(simt_mask); }
    SIMT_CALL unsigned num_threads() const { return simt_warp::size_of(simt_mask); }
    SIMT_CALL unsigned size() const { return num_threads(); }
    SIMT_CALL unsigned thread_rank() const { return simt_warp::size_of(simt_mask & simt_warp::first(simt_lane())); }
    SIMT_CALL unsigned meta_group_rank() const { return index_in_parent; }
    SIMT_CALL unsigned meta_group_size() const { return siblings; }

    template <class Value> SIMT_CALL Value shfl(Value value, unsigned rank) const {
        return simt_warp::from(simt_mask, value, simt_warp::of_rank(simt_mask, rank < size() ? rank : thread_rank()));
    }
    template <class Value> SIMT_CALL Value shfl_up(Value value, unsigned by) const { return shfl(value, thread_rank() - by); }
    template <class Value> SIMT_CALL Value shfl_down(Value value, unsigned by) const { return shfl(value, thread_rank() + by); }

    SIMT_CALL int any(int vote) const { return __any_sync(simt_mask, vote) != 0; }
    SIMT_CALL int all(int vote) const { return __all_sync(simt_mask, vote) != 0; }
    SIMT_CALL details::Mask ballot(int vote) const { return as_ranks(__ballot_sync(simt_mask, vote)); }
    template <class Value> SIMT_CALL details::Mask match_any(Value value) const {
        return as_ranks(__match_any_sync(simt_mask, value));
    }
    template <class Value> SIMT_CALL details::Mask match_all(Value value, int& is_same) const {
        return as_ranks(__match_all_sync(simt_mask, value, &is_same));
    }

private:
    SIMT_CALL details::Mask as_ranks(details::Mask lanes) const {
        details::Mask ranks = 0, rank = 1;
        for (details::Mask left = simt_mask; left; left &= left - 1, rank <<= 1) {
            if (lanes & left & -left) ranks |= rank;
        }
        return ranks;
    }
};

// An aligned run of lanes. `Parent` is there because sources name it.
template <unsigned Size, class Parent = void> class thread_block_tile : public coalesced_group {
    static_assert(Size && !(Size & (Size - 1)), "a tile's size must be a power of two");
    static_assert(Size <= simt_warp::most, "a tile of more than one warp is not portable; use the block, or a tile for each warp");

    SIMT_CALL static details::Mask lanes() { return simt_warp::tile(Size); }
    SIMT_CALL static details::Mask as_ranks(details::Mask voters) { return (voters & lanes()) >> (simt_lane() & -Size); }

public:
    SIMT_CALL thread_block_tile(unsigned index, unsigned of) : coalesced_group(lanes(), index, of) {
        assert(Size <= simt_warp::count() && "this tile is wider than the device's warps");
    }
    template <class Other> SIMT_CALL thread_block_tile(const thread_block_tile<Size, Other>& tile) : coalesced_group(tile) {}

    SIMT_CALL static void sync() { __syncwarp(lanes()); }
    SIMT_CALL static constexpr unsigned num_threads() { return Size; }
    SIMT_CALL static constexpr unsigned size() { return Size; }
    SIMT_CALL static unsigned thread_rank() { return simt_lane() % Size; }

    template <class Value> SIMT_CALL static Value shfl(Value value, int rank) { return simt_warp::from(lanes(), value, rank, Size); }
    template <class Value> SIMT_CALL static Value shfl_up(Value value, unsigned by) { return simt_warp::up(lanes(), value, by, Size); }
    template <class Value> SIMT_CALL static Value shfl_down(Value value, unsigned by) { return simt_warp::down(lanes(), value, by, Size); }
    template <class Value> SIMT_CALL static Value shfl_xor(Value value, unsigned bits) { return simt_warp::across(lanes(), value, bits, Size); }

    SIMT_CALL static details::Mask ballot(int vote) { return as_ranks(__ballot_sync(lanes(), vote)); }
    SIMT_CALL static int any(int vote) { return ballot(vote) != 0; }
    SIMT_CALL static int all(int vote) { return ballot(!vote) == 0; }
    template <class Value> SIMT_CALL static details::Mask match_any(Value value) { return as_ranks(__match_any_sync(lanes(), value)); }
    template <class Value> SIMT_CALL static details::Mask match_all(Value value, int& is_same) {
        return as_ranks(__match_all_sync(lanes(), value, &is_same));
    }
};

// It is inlined, so the lanes are those at the caller's line.
SIMT_CALL coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }
SIMT_CALL thread_block_tile<1> this_thread() { return thread_block_tile<1>(0, 1); }

template <unsigned Size, class Parent> SIMT_CALL thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<Size, Parent>(parent.thread_rank() / Size, (parent.num_threads() + Size - 1) / Size);
}

SIMT_CALL coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    assert(size && !(size & (size - 1)) && size <= simt_warp::count() && "a tile's size must be a power of two within a warp");
    unsigned rank = parent.thread_rank(), start = rank & -size, threads = parent.num_threads();
    unsigned end = start + size < threads ? start + size : threads;
    details::Mask lanes = simt_warp::first(end - start) << (simt_lane() & -size);
    if (parent.simt_kind == thread_group::Lanes) {
        lanes = parent.simt_mask & simt_warp::first(simt_warp::of_rank(parent.simt_mask, end - 1) + 1) &
                ~simt_warp::first(simt_warp::of_rank(parent.simt_mask, start));
    }
    return coalesced_group(lanes, rank / size, (threads + size - 1) / size);
}

SIMT_CALL coalesced_group binary_partition(const coalesced_group& parent, bool side) {
    details::Mask yes = __ballot_sync(parent.simt_mask, side) & parent.simt_mask, no = parent.simt_mask & ~yes;
    return yes && no ? coalesced_group(side ? yes : no, side, 2) : coalesced_group(parent.simt_mask);
}

template <class Label> SIMT_CALL coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
    details::Mask lanes = __match_any_sync(parent.simt_mask, (unsigned long long)label), below = (lanes & -lanes) - 1;
    details::Mask leaders = __ballot_sync(parent.simt_mask, below == simt_warp::first(simt_lane())) & parent.simt_mask;
    return coalesced_group(lanes, simt_warp::size_of(leaders & below), simt_warp::size_of(leaders));
}

template <class Group, class Function, class... Args>
SIMT_CALL auto invoke_one_broadcast(const Group& group, Function&& function, Args&&... args) {
    auto call = [&] { return function(static_cast<Args&&>(args)...); };
    decltype(call()) result{};
    if (group.thread_rank() == 0) result = call();
    return group.shfl(result, 0);
}
}
