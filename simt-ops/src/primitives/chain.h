// Gives a tile the total of all those before it, in one pass and in an order that never changes.
//
// Totals are posted on three levels: each tile's own; that of each 32 tiles, by the last of them;
// and after each 1,024 tiles, that of the row so far. A tile adds up to 31 of the first, up to 31 of
// the second and one of the third. Which those are depends on its index alone, and not on timing.

namespace ops {
namespace primitives {

// A reader pauses so long before it looks again, to leave the cache to the loads.
constexpr u32 PAUSE_NANOSECONDS = 200;

// Each word has 32 bits of a total, and above them a bit that says so. It is written once.
template <class V> struct Posted {
    static constexpr int WORDS = sizeof(V) / 4;
    static constexpr u64 READY = 1ull << 32;
    u64 words[WORDS];

    static OPS_FN Posted of(V value) {
        Posted posted;
        OPS_UNROLL for (int w = 0; w < WORDS; w++) posted.words[w] = READY | (u32)((u64)to_bits<V>(value) >> 32 * w);
        return posted;
    }
    OPS_FN bool is_ready() const { return words[0] & words[WORDS - 1] & READY; }
    OPS_FN V value() const { return from_bits<V>((Bits<sizeof(V)>)((u32)words[0] | words[WORDS - 1] << 32)); }

    OPS_FN void read(const Posted* from) {
        OPS_UNROLL for (int w = 0; w < WORDS; w++) words[w] = peek(from->words + w);
    }
    OPS_FN void write(Posted* to) const {
        OPS_UNROLL for (int w = 0; w < WORDS; w++) post(to->words + w, words[w]);
    }
};

// One warp calls this, with its tile's total in every lane.
template <class Op, class V> OPS_FN V look_back(const Chain& chain, Tile tile, V own) {
    u32 lane = lane_index(), t = tile.index;
    u64 groups = chain.tiles / 32;
    Posted<V>* first = (Posted<V>*)chain.totals + tile.row * (chain.tiles + groups + groups / 32);
    Posted<V>* levels[3] = {first, first + chain.tiles, first + chain.tiles + groups};
    if (lane == 0) Posted<V>::of(own).write(levels[0] + t);

    u32 counts[3] = {t % 32, t / 32 % 32, t >= 1024}, starts[3] = {t / 32 * 32, t / 1024 * 32, t / 1024 - 1};
    Posted<V> seen[3];
    OPS_UNROLL for (int level = 0; level < 3; level++) {
        seen[level] = Posted<V>::of(Op::identity());
        if (lane < counts[level]) seen[level].read(levels[level] + starts[level] + lane);
    }
    V before = Op::identity();
    OPS_UNROLL for (int level = 0; level < 3; level++) {
        while (!__all_sync(WARP, seen[level].is_ready())) {
#if __CUDA_ARCH__ >= 700
            __nanosleep(PAUSE_NANOSECONDS);
#endif
            if (!seen[level].is_ready()) seen[level].read(levels[level] + starts[level] + lane);
        }
        V part = seen[level].value();
        if (level < 2) part = scan_lanes<Op>(part);
        before = Op::combine(__shfl_sync(WARP, part, level < 2 ? 31 : 0), before);
        Posted<V> through = Posted<V>::of(Op::combine(before, own));
        if (lane == 0 && level == 0 && t % 32 == 31) through.write(levels[1] + t / 32);
        if (lane == 0 && level == 2 && t % 1024 == 1023) through.write(levels[2] + t / 1024);
    }
    return before;
}

// Returns the total of all that lies before a warp in its row. Each warp has its own in lane 31.
template <class Op, int THREADS, class V> OPS_FN V total_before_warp(const Chain& chain, Tile tile, V own) {
    __shared__ V totals[THREADS / 32];
    u32 lane = lane_index();
    if (lane == 31) totals[warp_index()] = own;
    __syncthreads();
    if (warp_index() == 0) {
        V through = scan_lanes<Op>(lane < THREADS / 32 ? totals[lane] : Op::identity());
        V before = shift_lanes<Op>(through), total = __shfl_sync(WARP, through, 31);
        if (chain.tiles > 1) before = Op::combine(look_back<Op>(chain, tile, total), before);
        if (lane < THREADS / 32) totals[lane] = before;
    }
    __syncthreads();
    return totals[warp_index()];
}

}  // namespace primitives
}  // namespace ops
