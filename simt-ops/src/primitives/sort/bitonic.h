// Sorts short rows, or the chunks of long ones, in shared memory, and writes the first `keep` of each.
//
// A key is compared together with its position, which makes the sort stable. Where few are kept,
// runs of about that many are sorted, and then each two runs give way to the better half of both.

namespace ops {
namespace primitives {

// `sort/steps.rs` has the same struct.
struct ChunkArgs {
    Sorting sorting;
    // The chunks of one row.
    u64 chunks;
    // A row's or a chunk's places in shared memory, and the length of a run.
    u32 width_log2, run_log2;
};

template <class Word> struct Placed;
template <> struct Placed<u32> {
    u64 both;
    static OPS_FN Placed of(u32 ordinal, u32 position) { return {(u64)ordinal << 32 | position}; }
    OPS_FN u32 position() const { return (u32)both; }
    OPS_FN bool precedes(Placed other) const { return both < other.both; }
};
template <> struct alignas(16) Placed<u64> {
    u64 ordinal, place;
    static OPS_FN Placed of(u64 ordinal, u32 position) { return {ordinal, position}; }
    OPS_FN u32 position() const { return (u32)place; }
    OPS_FN bool precedes(Placed other) const {
        return ordinal < other.ordinal || (ordinal == other.ordinal && place < other.place);
    }
};

template <class P, int THREADS, int CHUNK> struct Bitonic {
    typedef typename P::Key Key;
    typedef typename P::Payload Payload;
    typedef Placed<typename P::Word> Item;
    static constexpr int ITEMS = CHUNK / THREADS;

    // Leaves the first run of each row sorted, and holding the row's first items.
    static OPS_FN void sort(Item* items, u32 count, u32 width_log2, u32 run_log2) {
        u32 run = 1 << run_log2;
        // In the runs that start every so many places, orders each item that lacks `bit` with the one at `^ partner`.
        auto exchange = [&](u32 spacing_log2, u32 bit, u32 partner) OPS_INLINE {
            OPS_KEEP_LOOP for (u32 pair = threadIdx.x; pair < (count >> spacing_log2 << run_log2) / 2; pair += THREADS) {
                u32 packed = 2 * pair - (pair & (bit - 1));
                u32 low = (packed >> run_log2 << spacing_log2) + (packed & (run - 1)), high = low ^ partner;
                Item a = items[low], b = items[high];
                if (b.precedes(a)) items[low] = b, items[high] = a;
            }
            __syncthreads();
        };
        OPS_KEEP_LOOP for (u32 half = 1; half < run; half *= 2) {
            OPS_KEEP_LOOP for (u32 bit = half; bit > 0; bit /= 2) exchange(run_log2, bit, bit == half ? 2 * half - 1 : bit);
        }
        OPS_KEEP_LOOP for (u32 spacing_log2 = run_log2 + 1; spacing_log2 <= width_log2; spacing_log2++) {
            OPS_KEEP_LOOP for (u32 packed = threadIdx.x; packed < count >> spacing_log2 << run_log2; packed += THREADS) {
                u32 low = (packed >> run_log2 << spacing_log2) + (packed & (run - 1));
                Item other = items[low ^ (1 << (spacing_log2 - 1) | (run - 1))];
                if (other.precedes(items[low])) items[low] = other;
            }
            __syncthreads();
            OPS_KEEP_LOOP for (u32 bit = run / 2; bit > 0; bit /= 2) exchange(spacing_log2, bit, bit);
        }
    }

    static OPS_FN void chunks(const ChunkArgs& args) {
        __shared__ Item items[CHUNK];
        const Sorting& s = args.sorting;
        u32 block_rows = CHUNK >> args.width_log2, last_place = (1 << args.width_log2) - 1;
        u32 chunk = block_index() % (u32)args.chunks;
        u64 first_row = (u64)(block_index() / (u32)args.chunks) * block_rows, first = (u64)chunk * CHUNK;
        u32 count = within(s.rows, first_row, block_rows) << args.width_log2, len = within(s.len, first, CHUNK);
        auto row = [&](u32 at) OPS_INLINE { return first_row + (at >> args.width_log2); };
        auto key_at = [&](u32 at, u32 place) OPS_INLINE {
            return s.keys.start<Key>(row(at))[(i64)(first + place) * s.keys.step()];
        };

        Key keys[ITEMS];
        OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
            u32 at = threadIdx.x + i * THREADS, place = at & last_place;
            keys[i] = at < count && place < len ? key_at(at, place) : (Key)P::last(s.is_descending);
        }
        OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
            u32 at = threadIdx.x + i * THREADS;
            items[at] = Item::of(P::ordinal(keys[i]) ^ (s.is_descending ? P::ALL : 0), at & last_place);
        }
        __syncthreads();
        sort(items, count, args.width_log2, args.run_log2);

        // Every thread reads before any writes, since the sort may be in place.
        Payload values[ITEMS] = {};
        u32 keep = within(s.keep, 0, len);
        OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
            u32 at = threadIdx.x + i * THREADS;
            if (at >= count || (at & last_place) >= keep) continue;
            u64 index = first + items[at].position();
            keys[i] = key_at(at, items[at].position());
            if (P::HAS_VALUES) values[i] = s.values.base ? s.values.start<Payload>(row(at))[(i64)index * s.values.step()] : (Payload)index;
        }
        __syncthreads();
        OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
            u32 at = threadIdx.x + i * THREADS;
            if (at >= count || (at & last_place) >= keep) continue;
            i64 index = chunk * s.keep + (at & last_place);
            if (s.sorted_keys.base) s.sorted_keys.start<Key>(row(at))[index * s.sorted_keys.step()] = keys[i];
            if (P::HAS_VALUES) s.sorted_values.start<Payload>(row(at))[index * s.sorted_values.step()] = values[i];
        }
    }
};

}  // namespace primitives
}  // namespace ops
