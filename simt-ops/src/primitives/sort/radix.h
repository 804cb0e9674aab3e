// Sorts long rows by one byte at a time, from the lowest, as Adinets and Merrill's Onesweep does.
//
// One kernel counts every byte's digits. Then each pass reads and writes the keys once: a block
// ranks its tile, and looks back to learn how many of each digit the earlier tiles have.

namespace ops {
namespace primitives {

// `sort/steps.rs` has the same struct.
struct PassArgs {
    Sorting sorting;
    Chain chain;
    u32 pass, byte;
};

constexpr int DIGITS = 256;
// A thread reads the counts of so many earlier tiles at a time.
constexpr int WINDOW = 4;

// Returns the sum of what the threads before this one pass. It is a barrier.
template <int THREADS> OPS_FN u32 sum_before_thread(u32 own, u32 (&totals)[THREADS / 32]) {
    u32 through = scan_lanes<Sum<u32>>(own);
    if (lane_index() == 31) totals[warp_index()] = through;
    __syncthreads();
    OPS_UNROLL for (u32 warp = 0; warp + 1 < DIGITS / 32; warp++) through += warp < warp_index() ? totals[warp] : 0;
    return through - own;
}

// The lanes that have the same digit as this one.
OPS_FN u32 lanes_with(u32 digit) {
    u32 same = WARP;
    OPS_UNROLL for (u32 bit = 1; bit < DIGITS; bit *= 2) {
#if SIMT_CUDA
        // Written in C++, this takes twice the instructions.
        u32 alike;
        asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
                     "vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
                     : "=&r"(alike) : "r"(digit), "r"(bit));
#else
        u32 alike = __ballot_sync(WARP, digit & bit) ^ (digit & bit ? 0 : WARP);
#endif
        same &= alike;
    }
    return same;
}

template <class P> struct Radix {
    typedef typename P::Key Key;
    typedef typename P::Payload Payload;
    typedef typename P::Word Word;
    static constexpr int BYTES = sizeof(Key);

    static OPS_FN u32 digit_of(Word key, u32 byte) {
#if SIMT_CUDA
        if constexpr (BYTES <= 4) return __byte_perm(P::ordinal(key), 0, 0x4440 | byte);
#endif
        return (u32)(P::ordinal(key) >> 8 * byte) % DIGITS;
    }

    // The first threads take a digit each, in the order of the sort.
    static OPS_FN u32 own_digit(const Sorting& s) { return threadIdx.x ^ (s.is_descending ? DIGITS - 1 : 0); }

    // Each row has a table for each byte, of where each digit starts. After all of those comes a
    // table for each tile.
    static OPS_FN u64* starts(const PassArgs& args, u32 row) { return args.chain.totals + (u64)row * BYTES * DIGITS; }

    // Here a row's tiles take turns along it, and each has fewer than 2^32 keys.
    template <int ITEMS> static OPS_FN void count(const PassArgs& args) {
        __shared__ u32 counts[BYTES][DIGITS], totals[BYTES][DIGITS / 32];
        if (args.chain.is_spare_block()) return;
        const Sorting& s = args.sorting;
        u32 row = block_index() / (u32)args.chain.tiles, tile = block_index() % (u32)args.chain.tiles;
        OPS_UNROLL for (int byte = 0; byte < BYTES; byte++) counts[byte][threadIdx.x] = 0;
        __syncthreads();
        const Key* from = s.keys.start<Key>(row);
        auto add = [&](Word key) OPS_INLINE {
            OPS_UNROLL for (int byte = 0; byte < BYTES; byte++) atomicAdd(&counts[byte][digit_of(key, byte)], 1u);
        };
        OPS_KEEP_LOOP for (u64 first = (u64)tile * DIGITS * ITEMS; first < s.len; first += args.chain.tiles * DIGITS * ITEMS) {
            u32 len = within(s.len, first, DIGITS * ITEMS);
            if (len == DIGITS * ITEMS && s.keys.step() == 1 && (u64)from % 16 == 0) {
                constexpr int RUN = 16 / BYTES;
                Pack<BYTES, RUN> packs[ITEMS / RUN];
                OPS_UNROLL for (int p = 0; p < ITEMS / RUN; p++) packs[p].load_aligned(from + first + (p * DIGITS + threadIdx.x) * RUN);
                OPS_UNROLL for (int i = 0; i < ITEMS; i++) add(packs[i / RUN].get(i % RUN));
            } else {
                _Pragma("unroll 4") for (u32 at = threadIdx.x; at < len; at += DIGITS) add(from[(i64)(first + at) * s.keys.step()]);
            }
        }
        __syncthreads();
        OPS_KEEP_LOOP for (int byte = 0; byte < BYTES; byte++) {
            u32 before = sum_before_thread<DIGITS>(counts[byte][own_digit(s)], totals[byte]);
            atomicAdd(starts(args, row) + byte * DIGITS + threadIdx.x, (u64)before);
        }
    }

    // A tile posts its own count of a digit, and later the place just past its last key with it.
    // The top byte says which, and of which pass, so the tables are zeroed only once.
    static OPS_FN u64 own_tag(const PassArgs& args) { return (u64)(2 * args.pass + 1) << 56; }
    static OPS_FN u64 end_tag(const PassArgs& args) { return (u64)(2 * args.pass + 2) << 56; }

    // Returns where a tile's keys with a digit start in the row. The first tile posts only its end.
    static OPS_FN u64 look_back(const PassArgs& args, const u64* own, u32 earlier) {
        u64 sum = 0;
        for (;;) {
            u64 seen[WINDOW];
            OPS_UNROLL for (u32 w = 0; w < WINDOW; w++) seen[w] = w < earlier ? peek(own - (w + 1) * DIGITS) : 0;
            OPS_UNROLL for (u64 word : seen) {
                if (word < own_tag(args)) break;
                sum += word << 8 >> 8;
                if (word >= end_tag(args)) return sum;
                own -= DIGITS, earlier--;
            }
        }
    }

    // A warp's keys are neighbours, and a lane has every 32nd of them.
    template <int ITEMS, class T, class Held> static OPS_FN void load(const Rows& rows, u32 row, u64 first, u64 len, Held (&held)[ITEMS]) {
        const T* from = rows.start<T>(row) + (i64)first * rows.step();
        if (rows.step() == 1 && first + 32 * (ITEMS - 1) < len) {
            OPS_UNROLL for (int i = 0; i < ITEMS; i++) held[i] = from[32 * i];
        } else {
            u32 count = within(len, first, 32 * ITEMS);
            OPS_UNROLL for (int i = 0; i < ITEMS; i++, from += 32 * rows.step()) if (32 * i < count) held[i] = *from;
        }
    }

    template <int THREADS, int ITEMS> static OPS_FN void pass(const PassArgs& args) {
        constexpr int WARPS = THREADS / 32, TILE = THREADS * ITEMS;
        static_assert(THREADS >= DIGITS, "each digit has a thread");
        __shared__ Key ranked_keys[TILE];
        __shared__ Payload ranked_values[P::HAS_VALUES ? TILE : 1];
        // Each warp's count of each digit, and then the rank of its next key with that digit.
        __shared__ u32 ranks[WARPS][DIGITS], totals[WARPS];
        // For each digit, what turns a rank in the tile into a place in the row.
        __shared__ i64 shifts[DIGITS];
        // Reading it afresh stops a compiler from keeping each key's digit in a register of its own.
        __shared__ u32 byte_again;
        if (args.chain.is_spare_block()) return;
        if (threadIdx.x == 0) byte_again = args.byte;
        const Sorting& s = args.sorting;
        u32 lane = lane_index(), *own_ranks = ranks[warp_index()];
        OPS_UNROLL for (int d = 0; d < DIGITS; d += 32) own_ranks[d + lane] = 0;
        Tile tile = args.chain.take();

        // Keys past the row's end rank last, and are not written.
        u64 first = (u64)tile.index * TILE + warp_index() * 32 * ITEMS + lane;
        Word keys[ITEMS];
        Payload values[ITEMS];
        OPS_UNROLL for (int i = 0; i < ITEMS; i++) keys[i] = P::last(s.is_descending), values[i] = (Payload)(first + 32 * i);
        load<ITEMS, Key>(s.keys, tile.row, first, s.len, keys);
        if (P::HAS_VALUES && s.values.base) load<ITEMS, Payload>(s.values, tile.row, first, s.len, values);
        OPS_UNROLL for (Word key : keys) atomicAdd(own_ranks + digit_of(key, args.byte), 1u);
        __syncthreads();

        bool has_digit = threadIdx.x < DIGITS;
        auto posted = [&]() OPS_INLINE {
            return starts(args, (u32)s.rows) + (tile.row * args.chain.tiles + tile.index) * DIGITS + threadIdx.x;
        };
        u32 count = 0;
        if (has_digit) {
            OPS_UNROLL for (int warp = 0; warp < WARPS; warp++) count += ranks[warp][own_digit(s)];
            if (tile.index > 0) post(posted(), own_tag(args) | count);
        }
        u32 first_rank = sum_before_thread<THREADS>(count, totals);
        if (has_digit) {
            u32 rank = first_rank;
            OPS_UNROLL for (int warp = 0; warp < WARPS; warp++) {
                u32 own = ranks[warp][own_digit(s)];
                ranks[warp][own_digit(s)] = rank, rank += own;
            }
        }
        __syncthreads();

        u32 byte = byte_again;
        OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
            u32 digit = digit_of(keys[i], byte), same = lanes_with(digit);
            u32 rank = own_ranks[digit] + __popc(same & lanes_before());
            __syncwarp();
            if (same >> lane == 1) own_ranks[digit] = rank + 1;
            __syncwarp();
            ranked_keys[rank] = (Key)keys[i];
            if (P::HAS_VALUES) ranked_values[rank] = values[i];
        }

        // The places of the thread's digit are from `start` to `end` in this tile, and stop at `limit` in the row.
        u32 len = within(s.len, (u64)tile.index * TILE, TILE);
        u64 start = 0, end = 0, limit = 0;
        if (has_digit) {
            const u64* counted = starts(args, tile.row) + args.byte * DIGITS + threadIdx.x;
            bool is_last_digit = threadIdx.x == DIGITS - 1;
            limit = is_last_digit ? s.len : counted[1];
            start = tile.index > 0 ? look_back(args, posted(), tile.index) : counted[0];
            post(posted(), end_tag(args) | (start + count));
            shifts[own_digit(s)] = start - first_rank;
            end = start + (count - (is_last_digit ? TILE - len : 0));
        }
        // If the keys have changed since they were counted, they may not fit their places. The tile
        // then gives its share of those zeros, so that each is still written once.
        bool is_last_tile = tile.index + 1 == args.chain.tiles;
        if (__syncthreads_or(is_last_tile ? end != limit : end > limit)) {
            if (is_last_tile || end > limit) end = limit;
            OPS_KEEP_LOOP for (u64 place = start; place < end && place < s.keep; place++) {
                if (s.sorted_keys.base) s.sorted_keys.start<Key>(tile.row)[(i64)place * s.sorted_keys.step()] = 0;
                if (P::HAS_VALUES) s.sorted_values.start<Payload>(tile.row)[(i64)place * s.sorted_values.step()] = 0;
            }
            return;
        }

        auto shift_of = [&](u32 rank) OPS_INLINE { return shifts[digit_of(ranked_keys[rank], byte)]; };
        auto write = [&](const Rows& rows, const auto* ranked, auto* to) OPS_INLINE {
            if (len == TILE && s.keep == s.len && rows.step() == 1) {
                to += threadIdx.x;
                OPS_UNROLL for (int at = 0; at < TILE; at += THREADS) (to + shift_of(threadIdx.x + at))[at] = ranked[threadIdx.x + at];
            } else {
                OPS_KEEP_LOOP for (u32 rank = threadIdx.x; rank < len; rank += THREADS) {
                    u64 place = shift_of(rank) + rank;
                    if (place < s.keep) to[(i64)place * rows.step()] = ranked[rank];
                }
            }
        };
        if (s.sorted_keys.base) write(s.sorted_keys, ranked_keys, s.sorted_keys.start<Key>(tile.row));
        if (P::HAS_VALUES) write(s.sorted_values, ranked_values, s.sorted_values.start<Payload>(tile.row));
    }
};

}  // namespace primitives
}  // namespace ops
