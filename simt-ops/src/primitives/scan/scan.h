// Scans of rows, from elements of type `From` to those of type `T`.

namespace ops {
namespace primitives {

// `scan/mod.rs` has the same struct.
struct ScanArgs {
    Rows from, to;
    Chain chain;
    u64 len;
    u32 width, is_exclusive;
};

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;

template <class From, class T, template <class> class Operator, int THREADS> struct Scan {
    typedef Value<T> V;
    typedef Operator<V> Op;
    typedef typename Unit<sizeof(From)>::Type Source;
    typedef typename Unit<sizeof(T)>::Type Element;

    static OPS_FN V convert(Source bits) {
        if constexpr (IS_SAME<From, T>) return from_bits<T>(bits);
        else return cast<T>(from_bits<From>(bits));
    }

    // A block takes a tile of a long row. The tile waits in shared memory, where each thread has
    // `VECTORS` neighbouring vectors of 16 bytes. With an odd number, no two share a bank.
    template <int VECTORS> static OPS_FN void tiles(const ScanArgs& args) {
        constexpr int RUN = 16 / sizeof(T), SPAN = 32 * VECTORS * RUN;
        __shared__ uint4 staged[THREADS * VECTORS];
        if (args.chain.is_spare_block()) return;
        Tile tile = args.chain.take();
        u32 lane = lane_index();
        u64 first = ((u64)tile.index * (THREADS / 32) + warp_index()) * SPAN;
        u32 count = within(args.len, first, SPAN);
        uint4* vectors = staged + warp_index() * 32 * VECTORS;
        Element* elements = (Element*)vectors;

        const Source* from = args.from.start<Source>(tile.row);
        if (IS_SAME<From, T> && count == SPAN && args.from.is_dense() && (u64)from % 16 == 0) {
            Pack<sizeof(T), RUN> loaded[VECTORS];
            OPS_UNROLL for (int v = 0; v < VECTORS; v++) loaded[v].load_aligned((const uint4*)(from + first) + lane + 32 * v);
            OPS_UNROLL for (int v = 0; v < VECTORS; v++) loaded[v].store_aligned(vectors + lane + 32 * v);
        } else {
            OPS_KEEP_LOOP for (u32 at = lane; at < SPAN; at += 32 * VECTORS) {
                Source loaded[VECTORS] = {};
                args.from.read(from, first + at, args.len, loaded);
                OPS_UNROLL for (int i = 0; i < VECTORS; i++) {
                    elements[at + 32 * i] = to_bits<T>(at + 32 * i < count ? convert(loaded[i]) : Op::identity());
                }
            }
        }
        __syncwarp();

        V total = Op::identity();
        OPS_UNROLL for (int v = 0; v < VECTORS; v++) {
            Pack<sizeof(T), RUN> pack;
            pack.load_aligned(vectors + lane * VECTORS + v);
            OPS_UNROLL for (int e = 0; e < RUN; e++) total = Op::combine(total, from_bits<T>(pack.get(e)));
        }
        V through = scan_lanes<Op>(total), in_warp = shift_lanes<Op>(through);
        V before = total_before_warp<Op, THREADS>(args.chain, tile, through);

        OPS_UNROLL for (int v = 0; v < VECTORS; v++) {
            Pack<sizeof(T), RUN> pack, scanned;
            pack.load_aligned(vectors + lane * VECTORS + v);
            OPS_UNROLL for (int e = 0; e < RUN; e++) {
                V next = Op::combine(in_warp, from_bits<T>(pack.get(e)));
                scanned.put(e, to_bits<T>(Op::combine(before, args.is_exclusive ? in_warp : next)));
                in_warp = next;
            }
            scanned.store_aligned(vectors + lane * VECTORS + v);
        }
        __syncwarp();

        Element* to = args.to.start<Element>(tile.row);
        if (count == SPAN && args.to.is_dense() && (u64)to % 16 == 0) {
            OPS_UNROLL for (int v = 0; v < VECTORS; v++) ((uint4*)(to + first))[lane + 32 * v] = vectors[lane + 32 * v];
        } else if (args.to.is_straight()) {
            for (u32 at = lane; at < count; at += 32) to[(i64)(first + at) * args.to.step()] = elements[at];
        } else {
            OPS_KEEP_LOOP for (u32 at = lane; at < count; at += 32) to[args.to.offset(first + at)] = elements[at];
        }
    }

    // Each `width` neighbouring lanes take a short row.
    template <int ITEMS> static OPS_FN void rows(const ScanArgs& args) {
        u32 width = args.width, place = threadIdx.x & (width - 1);
        u64 row = (u64)block_index() * (THREADS / width) + threadIdx.x / width;
        u32 len = row < args.chain.rows ? (u32)args.len : 0;
        const Source* from = args.from.start<Source>(len ? row : 0);
        Element* to = args.to.start<Element>(len ? row : 0);
        V before = Op::identity();
        OPS_KEEP_LOOP for (u32 first = 0; first < args.len; first += ITEMS * width) {
            V values[ITEMS];
            OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
                u32 at = first + i * width + place;
                values[i] = at < len ? convert(from[at * args.from.step()]) : Op::identity();
            }
            OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
                u32 at = first + i * width + place;
                if (at - place >= args.len) break;
                V through = scan_lanes<Op>(values[i], width);
                V own = args.is_exclusive ? shift_lanes<Op>(through, width) : through;
                if (at < len) to[at * args.to.step()] = to_bits<T>(Op::combine(before, own));
                before = Op::combine(before, __shfl_sync(WARP, through, lane_index() | (width - 1)));
            }
        }
    }

    // Neighbouring threads take neighbouring rows. `width` threads share each, `ITEMS` elements at a time.
    template <int ITEMS> static OPS_FN void columns(const ScanArgs& args) {
        __shared__ V totals[THREADS];
        u32 columns = THREADS / args.width, column = threadIdx.x % columns, part = threadIdx.x / columns;
        u64 row = (u64)block_index() * columns + column, len = row < args.chain.rows ? args.len : 0;
        const Source* from = args.from.start<Source>(len ? row : 0);
        Element* to = args.to.start<Element>(len ? row : 0);
        V done = Op::identity();
        OPS_KEEP_LOOP for (u64 start = 0; start < args.len; start += ITEMS * args.width) {
            u64 first = start + part * ITEMS;
            u32 count = within(len, first, ITEMS);
            V values[ITEMS], total = Op::identity();
            OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
                values[i] = i < count ? convert(from[(i64)(first + i) * args.from.step()]) : Op::identity();
            }
            OPS_UNROLL for (V value : values) total = Op::combine(total, value);
            totals[threadIdx.x] = total;
            __syncthreads();
            V running = Op::identity(), all = Op::identity();
            for (u32 other = 0; other < args.width; other++) {
                if (other == part) running = all;
                all = Op::combine(all, totals[other * columns + column]);
            }
            __syncthreads();
            OPS_UNROLL for (int i = 0; i < ITEMS; i++) {
                V next = Op::combine(running, values[i]), own = args.is_exclusive ? running : next;
                if (i < count) to[(i64)(first + i) * args.to.step()] = to_bits<T>(Op::combine(done, own));
                running = next;
            }
            done = Op::combine(done, all);
        }
    }
};

}  // namespace primitives
}  // namespace ops
