// Hopper's tile of 128 rows. One thread has the copy engine fill a ring of stages, which two warpgroups multiply.
//
// A block stays on its multiprocessor and takes tile after tile, so the next one's operands arrive during an epilogue.
// Two blocks whose tiles lie one above the other may be a cluster. Each then fetches half of `b` for both.

namespace ops {
namespace matmul {

struct alignas(64) TensorMap {
    u64 opaque[16];
};

// `hopper.rs` has the same struct.
struct HopperJob {
    TensorMap a, b, out;
    Job job;
    u32 has_out, is_paired, stage_bytes;
};

#if OPS_HAS_WGMMA
// A box has rows of 128 bytes, which is the width of the swizzle. Its pattern repeats after eight rows.
constexpr int BOX = 64, BOX_BYTES = BOX * BOX * 2, SWIZZLE_BYTES = 1024;
constexpr int HOPPER_ROWS = 128, CONSUMER_WARPS = HOPPER_ROWS / SIDE, STRIP_COLUMNS = 32;
// Each of those warps has this many rooms, in which its rows of a box wait to be stored.
constexpr int ROOMS = 2, ROOM_BYTES = SIDE * BOX * 2;
// The steps of `b` that are brought into the L2 cache while the launch before this one ends.
constexpr u32 EARLY_STEPS = 4;

// A map has two dimensions of batch, with an extent of 1 where its operand is shared.
OPS_FN int2 place_in_batch(const Product& product, int operand, u32 batch) {
    const u32 inner = (u32)product.batch.extents[0];
    return make_int2(product.batch.strides[0][operand] ? batch % inner : 0, product.batch.strides[1][operand] ? batch / inner : 0);
}

// Visits the boxes of `LINES` lines of one step, each with its offset in a stage. Either way, each 64 lines take `BOX_BYTES`.
template <int LINES, bool ACROSS, class F> OPS_FN void each_box(u64 line, u64 k, F visit) {
    if constexpr (ACROSS) OPS_UNROLL for (int box = 0; box < LINES / BOX; box++) visit(box * BOX_BYTES, (i32)line + box * BOX, (i32)k);
    else visit(0, (i32)k, (i32)line);
}

// Tells `wgmma` where 16 of a step's k lie: their start, the bytes from box to box, the bytes between groups of
// eight rows, and the swizzle.
template <bool ACROSS> OPS_FN u64 descriptor(u32 boxes, int k) {
    const u32 start = boxes + (ACROSS ? k * BOX : k) * 2;
    return (start & 0x3ffff) >> 4 | (u64)(ACROSS ? BOX_BYTES >> 4 : 1) << 16 | (u64)(SWIZZLE_BYTES >> 4) << 32 | 1ull << 62;
}

// A place in a ring, with the parity of the turns that have been made round it.
template <int PLACES> struct Turn {
    u32 place = 0, parity = 0;
    OPS_FN void advance() {
        if (++place == PLACES) place = 0, parity ^= 1;
    }
};

// The usual epilogue, for an output that has a map. The tensor cores wait for it, so it works on the sums where they
// are, and leaves the stores to the copy engine.
template <class K, int N>
OPS_FN void finish_in_boxes(const HopperJob& args, Work work, u32 top, f32 (&sums)[N], char* rooms, Turn<ROOMS>& turn) {
    typedef typename K::Out Out;
    constexpr int PAIRS = BOX / 4;
    const Product& product = args.job.product;
    const Starts<K> starts(product, work.batch);
    const int2 batch = place_in_batch(product, OUT, work.batch);
    // Pair `i` of a box is `i % 2` eights of rows below the lane's first, and `i / 2` eights of columns past it.
    const u32 lane = threadIdx.x % 32, row = top + lane / 4, column = (u32)work.column + lane % 4 * 2;

    OPS_UNROLL for (int left = 0; left < 2 * N; left += BOX, turn.advance()) {
        f32* own = sums + left / 2;
        auto add = [&](int operand, const Out* start) OPS_INLINE {
            if (!product.operands[operand].start) return;
            u32 pairs[PAIRS];
            OPS_UNROLL for (int half = 0; half < 2; half++) {
                const Out* from = start + (row + 8 * half) * product.operands[operand].line_step + column + left;
                const i32 inside = row + 8 * half < (u32)product.m ? (i32)product.n - (i32)column - left : 0;
                OPS_UNROLL for (int i = half; i < PAIRS; i += 2) pairs[i] = i / 2 * 8 < inside ? *(const u32*)(from + i / 2 * 8) : 0;
            }
            OPS_UNROLL for (int i = 0; i < PAIRS; i++) own[2 * i] += from_bits<Out>(pairs[i] & 0xffff), own[2 * i + 1] += from_bits<Out>(pairs[i] >> 16);
        };
        if (product.scale != 1) OPS_UNROLL for (int s = 0; s < 2 * PAIRS; s++) own[s] = fn::mul(own[s], (f32)product.scale);
        add(BIAS, starts.bias);
        OPS_UNROLL for (int s = 0; s < 2 * PAIRS; s++) own[s] = K::activate(own[s]);
        add(RESIDUAL, starts.residual);

        // The swizzle moves a row's chunks by the row's number. Addresses kept from box to box would spill.
        u32* room = (u32*)(rooms + turn.place * ROOM_BYTES);
        const u32 first = opaque(lane / 4 * (BOX / 2) + lane);
        ptx::wait_for_stores<ROOMS - 1>();
        __syncwarp();
        OPS_UNROLL for (int i = 0; i < PAIRS; i++) room[(first ^ i / 2 * 4) + i % 2 * 4 * BOX] = pair_bits<Out>(own[2 * i], own[2 * i + 1]);
        ptx::fence_shared();
        __syncwarp();
        if (lane == 0) ptx::store_box(room, &args.out, (i32)work.column + left, top, batch);
    }
}

// The epilogue for any output, and for a split of k.
template <class K, int N> OPS_FN void finish_in_strips(const Job& job, Work work, u32 top, f32 (&sums)[N], char* rooms) {
    auto& strip = *(Strip<K, SIDE, STRIP_COLUMNS>*)rooms;
    static_assert(sizeof(strip) <= ROOMS * ROOM_BYTES);
    const Starts<K> starts(job.product, work.batch);
    const u32 lane = threadIdx.x % 32;
    OPS_KEEP_LOOP for (int pass = 0; pass < 2 * N / STRIP_COLUMNS; pass++) {
        __syncwarp();
        OPS_UNROLL for (int i = 0; i < 2 * N / STRIP_COLUMNS; i++) {
            if (!is_turn(pass, i)) continue;
            // The sums lie as `mma`'s do, in groups of eight columns.
            OPS_UNROLL for (int s = 0; s < STRIP_COLUMNS / 2; s += 2) {
                const f32* pair = &sums[i * STRIP_COLUMNS / 2 + s];
                *(float2*)&strip.sums[Core<K>::row(lane, s)][Core<K>::column(lane, s)] = make_float2(pair[0], pair[1]);
            }
        }
        __syncwarp();
        auto row_of = [&](u32 row) OPS_INLINE { return (u64)top + row; };
        strip.template finish<32>(job, starts, work.slab, lane, row_of, work.column + pass * STRIP_COLUMNS);
    }
}

template <class K, int COLUMNS, int STAGES, bool A_ACROSS, bool B_ACROSS> OPS_FN void hopper(const HopperJob& args) {
    constexpr int A_BYTES = HOPPER_ROWS / BOX * BOX_BYTES, STAGE_BYTES = A_BYTES + COLUMNS / BOX * BOX_BYTES;
    // The feeding thread works each tile out for the others. It is at most a tile for each stage ahead, and one more.
    constexpr int WORKS = STAGES + 2;
    extern __shared__ char unaligned_ring[];
    __shared__ u64 full[STAGES], empty[STAGES];
    __shared__ Work works[WORKS];
    char* ring = unaligned_ring + (-ptx::shared_address(unaligned_ring) & (SWIZZLE_BYTES - 1));
    const Job& job = args.job;
    // The shuffle tells the compiler that a warp does not diverge on this.
    const u32 lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const bool is_paired = COLUMNS == 256 && args.is_paired;
    if (threadIdx.x == 0) {
        const u32 readers = CONSUMER_WARPS << is_paired;
        OPS_UNROLL for (int stage = 0; stage < STAGES; stage++) ptx::init_barrier(&full[stage], 1), ptx::init_barrier(&empty[stage], readers);
        ptx::fence_barriers();
        ptx::prefetch_map(&args.a), ptx::prefetch_map(&args.b);
        if (args.has_out) ptx::prefetch_map(&args.out);
    }
    Work next(job, blockIdx.x, HOPPER_ROWS, COLUMNS);
    __syncthreads();
    if (is_paired) ptx::sync_cluster();
    if (warp == 1 && next.row == 0 && !is_paired && lane < min(next.steps(BOX), EARLY_STEPS)) {
        const int2 batch = place_in_batch(job.product, B, next.batch);
        each_box<COLUMNS, B_ACROSS>(next.column, next.k_start + lane * BOX, [&](int, i32 x, i32 y) OPS_INLINE { ptx::prefetch_box(&args.b, x, y, batch); });
    }
    wait_for_inputs();

    Turn<STAGES> turn;
    Turn<WORKS> tile;
    if (warp == CONSUMER_WARPS) {
        if (lane > 0) return;
        OPS_KEEP_LOOP for (u32 index = blockIdx.x; index < job.blocks; tile.advance()) {
            works[tile.place] = next;
            const int2 a_batch = place_in_batch(job.product, A, next.batch), b_batch = place_in_batch(job.product, B, next.batch);
            OPS_KEEP_LOOP for (i32 k = (i32)next.k_start; k < (i32)next.k_end; k += BOX, turn.advance()) {
                char* stage = ring + turn.place * STAGE_BYTES;
                u64* barrier = &full[turn.place];
                ptx::wait_for_phase(&empty[turn.place], turn.parity ^ 1);
                ptx::arrive_and_expect(barrier, args.stage_bytes);
                each_box<HOPPER_ROWS, A_ACROSS>(next.row, k, [&](int at, i32 x, i32 y) OPS_INLINE { ptx::copy_box(stage + at, &args.a, x, y, a_batch, barrier); });
                stage += A_BYTES;
                if (is_paired) {
                    const u32 half = blockIdx.x % 2 * (COLUMNS / 2);
                    each_box<COLUMNS / 2, B_ACROSS>(next.column + half, k, [&](int at, i32 x, i32 y) OPS_INLINE {
                        ptx::copy_box_to_pair(stage + half * BOX * 2 + at, &args.b, x, y, b_batch, barrier);
                    });
                } else {
                    each_box<COLUMNS, B_ACROSS>(next.column, k, [&](int at, i32 x, i32 y) OPS_INLINE { ptx::copy_box(stage + at, &args.b, x, y, b_batch, barrier); });
                }
            }
            next = Work(job, index += gridDim.x, HOPPER_ROWS, COLUMNS);
        }
        // The block must outlast the other's arrivals at its barriers.
        OPS_KEEP_LOOP for (int i = 0; is_paired && i < STAGES; i++, turn.advance()) ptx::wait_for_phase(&empty[turn.place], turn.parity ^ 1);
        return;
    }

    auto release = [&](u32 place) OPS_INLINE {
        if (is_paired && lane < 2) ptx::arrive_in(lane, &empty[place]);
        if (!is_paired && lane == 0) ptx::arrive(&empty[place]);
    };
    char* rooms = ring + STAGES * STAGE_BYTES + warp * ROOMS * ROOM_BYTES;
    Turn<ROOMS> room;
    OPS_KEEP_LOOP for (u32 index = blockIdx.x; index < job.blocks; index += gridDim.x, tile.advance()) {
        f32 sums[COLUMNS / 2] = {};
        ptx::pin(sums);
        // A tile's description is there once its first step is.
        ptx::wait_for_phase(&full[turn.place], turn.parity);
        const Work& work = works[tile.place];
        const u32 steps = work.steps(BOX);
        u32 previous = 0;
        OPS_KEEP_LOOP for (u32 step = 0; step < steps; step++, turn.advance()) {
            const u32 stage = ptx::shared_address(ring) + turn.place * STAGE_BYTES;
            ptx::wait_for_phase(&full[turn.place], turn.parity);
            __syncwarp();
            ptx::fence_wgmma();
            OPS_UNROLL for (int k = 0; k < BOX; k += SIDE) {
                ptx::wgmma<A_ACROSS, B_ACROSS>(typename K::In(), sums, descriptor<A_ACROSS>(stage + warp / 4 * BOX_BYTES, k),
                                               descriptor<B_ACROSS>(stage + A_BYTES, k));
            }
            ptx::commit_wgmma();
            // One step stays in flight, so that the tensor cores never wait for this loop.
            ptx::wait_for_wgmma<1>();
            if (step > 0) release(previous);
            previous = turn.place;
        }
        __syncwarp();
        ptx::wait_for_wgmma<0>();
        ptx::pin(sums);
        release(previous);

        const u32 top = (u32)work.row + warp * SIDE;
        if constexpr (sizeof(typename K::Out) == 2) {
            if (args.has_out) {
                finish_in_boxes<K>(args, work, top, sums, rooms, room);
                continue;
            }
        }
        finish_in_strips<K>(job, work, top, sums, rooms);
    }
    // Shared memory must outlast the copies from it.
    ptx::wait_for_stores<0>();
}
#else
// The host launches it only from an image for `sm_90a`.
template <class K, int COLUMNS, int STAGES, bool A_ACROSS, bool B_ACROSS> OPS_FN void hopper(const HopperJob&) { __builtin_trap(); }
#endif

}  // namespace matmul
}  // namespace ops
