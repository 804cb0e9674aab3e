// Hopper's tile of 128 rows. One thread has the copy engine fill a ring of stages, which two warpgroups multiply.
//
// A block stays on its multiprocessor and takes tile after tile, so the next one's operands arrive during an epilogue.

namespace ops {
namespace matmul {

struct alignas(64) TensorMap {
    u64 opaque[16];
};

// `hopper.rs` has the same struct.
struct HopperJob {
    TensorMap a, b;
    Job job;
};

#if OPS_HAS_WGMMA
// A box has rows of 128 bytes, which is the width of the swizzle. Its pattern repeats after eight rows.
constexpr int BOX = 64, BOX_BYTES = BOX * BOX * 2, SWIZZLE_BYTES = 1024;
constexpr int HOPPER_ROWS = 128, CONSUMER_WARPS = HOPPER_ROWS / SIDE, STRIP_COLUMNS = 32;

// A map has two dimensions of batch, with an extent of 1 where its operand is shared.
OPS_FN int2 place_in_batch(const Product& product, int operand, u32 batch) {
    const u32 inner = (u32)product.batch.extents[0];
    return make_int2(product.batch.strides[0][operand] ? batch % inner : 0, product.batch.strides[1][operand] ? batch / inner : 0);
}

// Fetches `LINES` lines of one step. Either way, each 64 lines take `BOX_BYTES`.
template <int LINES, bool ACROSS> OPS_FN void fetch_boxes(char* to, const TensorMap& map, i32 line, i32 k, int2 batch, u64* barrier) {
    if constexpr (ACROSS) {
        OPS_UNROLL for (int box = 0; box < LINES / BOX; box++) ptx::copy_box(to + box * BOX_BYTES, &map, line + box * BOX, k, batch, barrier);
    } else {
        ptx::copy_box(to, &map, k, line, batch, barrier);
    }
}

// Tells `wgmma` where 16 of a step's k lie: their start, the bytes from box to box, the bytes between groups of
// eight rows, and the swizzle.
template <bool ACROSS> OPS_FN u64 descriptor(u32 boxes, int k) {
    const u32 start = boxes + (ACROSS ? k * BOX : k) * 2;
    return (start & 0x3ffff) >> 4 | (u64)(ACROSS ? BOX_BYTES >> 4 : 1) << 16 | (u64)(SWIZZLE_BYTES >> 4) << 32 | 1ull << 62;
}

// The usual epilogue, for an output of 16 bits whose rows are whole, aligned chunks. The tensor cores wait for it, so
// it works on the sums where they are, and has all its loads in flight at once. Only results go through `room`.
template <class K, int N> OPS_FN void finish_in_registers(const Job& job, const Starts<K>& starts, u64 top, u64 left, f32 (&sums)[N], u32* room) {
    typedef typename K::Out Out;
    // A pass has a box of columns. The padding of its rows spreads a column over the banks.
    constexpr int PAIRS = BOX / 4, PITCH = BOX / 2 + 4;
    const Product& product = job.product;
    const u32 lane = threadIdx.x % 32;
    const i32 rows = (i32)(product.m - top), columns = (i32)(product.n - left);
    auto corner = [&](int operand) OPS_INLINE { return (i64)top * product.operands[operand].line_step + (i64)left; };

    OPS_UNROLL for (int pass = 0; pass < N / (2 * PAIRS); pass++) {
        f32* own = sums + pass * 2 * PAIRS;
        auto add = [&](int operand, const Out* start) OPS_INLINE {
            if (!product.operands[operand].start) return;
            u32 pairs[PAIRS];
            OPS_UNROLL for (int i = 0; i < PAIRS; i++) {
                const i32 row = Core<K>::row(lane, 2 * i), column = pass * BOX + Core<K>::column(lane, 2 * i);
                const Out* from = start + corner(operand) + row * product.operands[operand].line_step + column;
                pairs[i] = row < rows && column < columns ? *(const u32*)from : 0;
            }
            OPS_UNROLL for (int i = 0; i < PAIRS; i++) own[2 * i] += from_bits<Out>(pairs[i] & 0xffff), own[2 * i + 1] += from_bits<Out>(pairs[i] >> 16);
        };
        OPS_UNROLL for (int s = 0; s < 2 * PAIRS; s++) own[s] = fn::mul(own[s], (f32)product.scale);
        add(BIAS, starts.bias);
        OPS_UNROLL for (int s = 0; s < 2 * PAIRS; s++) own[s] = K::activate(own[s]);
        add(RESIDUAL, starts.residual);

        __syncwarp();
        OPS_UNROLL for (int s = 0; s < 2 * PAIRS; s += 2) {
            room[Core<K>::row(lane, s) * PITCH + Core<K>::column(lane, s) / 2] = pair_bits<Out>(own[s], own[s + 1]);
        }
        __syncwarp();
        OPS_UNROLL for (int turn = 0; turn < SIDE / 4; turn++) {
            const i32 row = 4 * turn + lane / 8, column = pass * BOX + lane % 8 * 8;
            Out* to = starts.out + corner(OUT) + row * product.operands[OUT].line_step + column;
            if (row < rows && column < columns) *(uint4*)to = *(const uint4*)&room[row * PITCH + lane % 8 * 4];
        }
    }
}

// A place in the ring, with the parity of the turns that have been made round it.
template <int STAGES> struct Turn {
    u32 stage = 0, parity = 0;
    OPS_FN void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

template <class K, int COLUMNS, int STAGES, bool A_ACROSS, bool B_ACROSS> OPS_FN void hopper(const HopperJob& args) {
    constexpr int A_BYTES = HOPPER_ROWS / BOX * BOX_BYTES, STAGE_BYTES = A_BYTES + COLUMNS / BOX * BOX_BYTES;
    extern __shared__ char unaligned_ring[];
    __shared__ u64 full[STAGES], empty[STAGES];
    __shared__ Strip<K, SIDE, STRIP_COLUMNS> strips[CONSUMER_WARPS];
    char* ring = unaligned_ring + (-ptx::shared_address(unaligned_ring) & (SWIZZLE_BYTES - 1));
    const Job& job = args.job;
    // The shuffle tells the compiler that a warp does not diverge on this.
    const u32 lane = threadIdx.x % 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (threadIdx.x == 0) {
        OPS_UNROLL for (int stage = 0; stage < STAGES; stage++) ptx::init_barrier(&full[stage], 1), ptx::init_barrier(&empty[stage], CONSUMER_WARPS);
        ptx::fence_barriers();
    }
    __syncthreads();

    Turn<STAGES> turn;
    if (warp == CONSUMER_WARPS) {
        if (lane > 0) return;
        OPS_KEEP_LOOP for (u32 index = blockIdx.x; index < job.blocks; index += gridDim.x) {
            const Work work(job, index, HOPPER_ROWS, COLUMNS);
            const int2 a_batch = place_in_batch(job.product, A, work.batch), b_batch = place_in_batch(job.product, B, work.batch);
            OPS_KEEP_LOOP for (i32 k = (i32)work.k_start; k < (i32)work.k_end; k += BOX, turn.advance()) {
                char* stage = ring + turn.stage * STAGE_BYTES;
                ptx::wait_for_phase(&empty[turn.stage], turn.parity ^ 1);
                ptx::arrive_and_expect(&full[turn.stage], STAGE_BYTES);
                fetch_boxes<HOPPER_ROWS, A_ACROSS>(stage, args.a, (i32)work.row, k, a_batch, &full[turn.stage]);
                fetch_boxes<COLUMNS, B_ACROSS>(stage + A_BYTES, args.b, (i32)work.column, k, b_batch, &full[turn.stage]);
            }
        }
        return;
    }

    OPS_KEEP_LOOP for (u32 index = blockIdx.x; index < job.blocks; index += gridDim.x) {
        const Work work(job, index, HOPPER_ROWS, COLUMNS);
        const u32 steps = work.steps(BOX);
        f32 sums[COLUMNS / 2] = {};
        ptx::pin(sums);
        u32 previous = 0;
        OPS_KEEP_LOOP for (u32 step = 0; step < steps; step++, turn.advance()) {
            const u32 stage = ptx::shared_address(ring) + turn.stage * STAGE_BYTES;
            ptx::wait_for_phase(&full[turn.stage], turn.parity);
            __syncwarp();
            ptx::fence_wgmma();
            OPS_UNROLL for (int k = 0; k < BOX; k += SIDE) {
                ptx::wgmma<A_ACROSS, B_ACROSS>(typename K::In(), sums, descriptor<A_ACROSS>(stage + warp / 4 * BOX_BYTES, k),
                                               descriptor<B_ACROSS>(stage + A_BYTES, k));
            }
            ptx::commit_wgmma();
            // One step stays in flight, so that the tensor cores never wait for this loop.
            ptx::wait_for_wgmma<1>();
            if (step > 0 && lane == 0) ptx::arrive(&empty[previous]);
            previous = turn.stage;
        }
        __syncwarp();
        ptx::wait_for_wgmma<0>();
        ptx::pin(sums);
        if (lane == 0) ptx::arrive(&empty[previous]);

        const Starts<K> outputs(job.product, work.batch);
        if constexpr (sizeof(typename K::Out) == 2) {
            if (job.splits == 1 && job.aligned == (1 << OUT | 1 << BIAS | 1 << RESIDUAL) && job.product.n % 8 == 0) {
                finish_in_registers(job, outputs, work.row + warp * SIDE, work.column, sums, (u32*)&strips[warp]);
                continue;
            }
        }
        auto row_of = [&](u32 row) OPS_INLINE { return work.row + warp * SIDE + row; };
        OPS_KEEP_LOOP for (int pass = 0; pass < COLUMNS / STRIP_COLUMNS; pass++) {
            __syncwarp();
            OPS_UNROLL for (int i = 0; i < COLUMNS / STRIP_COLUMNS; i++) {
                if (!is_turn(pass, i)) continue;
                // The sums lie as `mma`'s do, in groups of eight columns.
                OPS_UNROLL for (int s = 0; s < STRIP_COLUMNS / 2; s += 2) {
                    const f32* pair = &sums[i * STRIP_COLUMNS / 2 + s];
                    *(float2*)&strips[warp].sums[Core<K>::row(lane, s)][Core<K>::column(lane, s)] = make_float2(pair[0], pair[1]);
                }
            }
            __syncwarp();
            strips[warp].template finish<32>(job, outputs, work.slab, lane, row_of, work.column + pass * STRIP_COLUMNS);
        }
    }
}
#else
// The host launches it only from an image for `sm_90a`.
template <class K, int COLUMNS, int STAGES, bool A_ACROSS, bool B_ACROSS> OPS_FN void hopper(const HopperJob&) { __builtin_trap(); }
#endif

}  // namespace matmul
}  // namespace ops
