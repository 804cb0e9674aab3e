// Keeps the elements, or the indices, at which a mask is not 0.
//
// Each warp packs what it keeps into shared memory, learns how much was kept before it, and then
// writes its own in one piece.

namespace ops {
namespace primitives {

// `compact/mod.rs` has the same struct.
struct CompactArgs {
    Rows from, mask, to, count;
    Chain chain;
    u64 len, room;
};

// A thread takes `RUNS` runs of four elements. An index waits as its 16 bits within the warp's span.
template <int SIZE, bool INDICES, int THREADS, int RUNS> struct Compact {
    typedef typename Unit<SIZE>::Type Element;
    typedef typename Choose<INDICES, u16, Element>::Type Kept;
    static constexpr int SPAN = 32 * 4 * RUNS, WIDTH = SIZE == 8 ? 2 : 4;
    static_assert(RUNS % 4 == 0, "the counts of four runs share a word");

    // A 1 in each byte that is not 0.
    static OPS_FN u32 flags_of(u32 bytes) { return ((((bytes & 0x7f7f7f7f) + 0x7f7f7f7f) | bytes) >> 7) & 0x01010101; }

    static OPS_FN u32 pack_aligned(const Element* from, const u8* mask, Kept* kept) {
        u32 lane = lane_index(), flags[RUNS], count = 0;
        Pack<SIZE, WIDTH> packs[RUNS][4 / WIDTH];
        OPS_UNROLL for (int r = 0; r < RUNS; r++) flags[r] = ((const u32*)mask)[32 * r + lane];
        if constexpr (!INDICES) {
            OPS_UNROLL for (int r = 0; r < RUNS; r++) {
                OPS_UNROLL for (int p = 0; p < 4 / WIDTH; p++) packs[r][p].load_aligned(from + 4 * (32 * r + lane) + p * WIDTH);
            }
        }
        OPS_UNROLL for (int group = 0; group < RUNS; group += 4) {
            // A warp keeps at most 128 elements of a run, so one scan counts four runs.
            u32 own = 0;
            OPS_UNROLL for (int r = group; r < group + 4; r++) {
                flags[r] = flags_of(flags[r]);
                own |= __popc(flags[r]) << 8 * (r - group);
            }
            u32 through = scan_lanes<Sum<u32>>(own), totals = __shfl_sync(WARP, through, 31);
            OPS_UNROLL for (int r = group; r < group + 4; r++) {
                u32 place = count + ((through - own) >> 8 * (r - group) & 0xff);
                OPS_UNROLL for (int e = 0; e < 4; e++) {
                    if (flags[r] >> 8 * e & 1) {
                        if constexpr (INDICES) kept[place++] = 4 * (32 * r + lane) + e;
                        else kept[place++] = packs[r][e / WIDTH].get(e % WIDTH);
                    }
                }
                count += totals >> 8 * (r - group) & 0xff;
            }
        }
        return count;
    }

    static OPS_FN u32 pack_any(const CompactArgs& args, u64 first, Kept* kept) {
        u32 lane = lane_index(), count = 0, len = within(args.len, first, SPAN);
        OPS_KEEP_LOOP for (u32 done = 0; done < len; done += 32 * 4) {
            u8 flags[4] = {};
            Element elements[4] = {};
            args.mask.read(args.mask.start<u8>(0), first + done + lane, args.len, flags);
            if constexpr (!INDICES) args.from.read(args.from.start<Element>(0), first + done + lane, args.len, elements);
            OPS_UNROLL for (int i = 0; i < 4; i++) {
                u32 votes = __ballot_sync(WARP, flags[i]);
                if (flags[i]) kept[count + __popc(votes & lanes_before())] = INDICES ? done + 32 * i + lane : elements[i];
                count += __popc(votes);
            }
        }
        return count;
    }

    static OPS_FN void tiles(const CompactArgs& args) {
        __shared__ Kept staged[THREADS / 32][SPAN];
        if (args.chain.is_spare_block()) return;
        Tile tile = args.chain.take();
        u64 first = ((u64)tile.index * (THREADS / 32) + warp_index()) * SPAN;
        Kept* kept = staged[warp_index()];

        bool is_aligned = args.mask.is_dense() && (u64)args.mask.base % 4 == 0 &&
                          (INDICES || (args.from.is_dense() && (u64)args.from.base % (SIZE * WIDTH) == 0));
        u32 count = is_aligned && first + SPAN <= args.len
            ? pack_aligned(INDICES ? nullptr : args.from.start<Element>(0) + first, args.mask.start<u8>(0) + first, kept)
            : pack_any(args, first, kept);
        u64 before = total_before_warp<Sum<i64>, THREADS>(args.chain, tile, (i64)count);

        if (tile.index + 1 == args.chain.tiles && threadIdx.x == THREADS - 1) {
            if (args.count.size == 8) *args.count.start<u64>(0) = before + count;
            else *args.count.start<u32>(0) = (u32)(before + count);
        }
        count = within(args.room, before, count);
        if (count == 0) return;
        Element* to = args.to.start<Element>(0);
        auto element = [&](u32 at) OPS_INLINE { return (Element)(INDICES ? first + kept[at] : kept[at]); };
        if (args.to.is_dense()) {
            // Each of the warp's stores but the first starts at a multiple of 32 elements.
            to += before;
            u32 lead = (u64)to / SIZE % 32, at = lane_index() - lead;
            if (lane_index() < lead) at += 32;
            if (lane_index() >= lead && at < count) to[at] = element(at), at += 32;
            for (; at < count; at += 32) to[at] = element(at);
        } else {
            OPS_KEEP_LOOP for (u32 at = lane_index(); at < count; at += 32) to[args.to.offset(before + at)] = element(at);
        }
    }
};

}  // namespace primitives
}  // namespace ops
