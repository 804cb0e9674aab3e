// Products with few rows. They take as long as reading `b` does.

namespace ops {
namespace matmul {

// The loads of each line that a lane has in flight.
constexpr int IN_FLIGHT = 4;

template <class K> OPS_FN typename K::Chunk once_or_zeros(const typename K::In* from, bool is_inside) {
#if OPS_PTX_ARCH >= 800
    typename K::Chunk chunk = {};
    if (is_inside) ptx::load_once(chunk.words, from);
    return chunk;
#else
    return chunk_or_zeros<K>(from, is_inside);
#endif
}

// Brings the first bytes of a tile's columns of `b` into the L2 cache, which keeps memory busy while the launch before
// this one ends. More than these slow the blocks that start later.
template <class K, int COLUMNS, int BYTES, int THREADS> OPS_FN void prefetch_and_wait(const Job& job, const Work& work, const Starts<K>& starts) {
#if OPS_PTX_ARCH >= 900
    constexpr int SECTORS = BYTES / 32;
    OPS_UNROLL for (int turn = 0; turn < COLUMNS * SECTORS / THREADS; turn++) {
        const u64 column = work.column + threadIdx.x / SECTORS + turn * (THREADS / SECTORS), k = work.k_start + threadIdx.x % SECTORS * 2 * K::RUN;
        if (column < job.product.n && k < work.k_end) ptx::prefetch(starts.b + (i64)column * job.product.operands[B].line_step + k);
    }
#endif
    wait_for_inputs();
}

// Has a warp multiply one row of `a` with `column` of `b` and the next, if there is one.
template <class K> OPS_FN void two_dots(const Job& job, const Work& work, const Starts<K>& starts, u64 row, u64 column) {
    constexpr int STEP = 32 * K::RUN;
    const u32 lane = threadIdx.x % 32, own_steps = work.steps(STEP, lane * K::RUN);
    const typename K::In* a = starts.a + (i64)row * job.product.operands[A].line_step + work.k_start + lane * K::RUN;
    const typename K::In* b = starts.b + (i64)column * job.product.operands[B].line_step + work.k_start + lane * K::RUN;
    const i64 apart = column + 1 < job.product.n ? job.product.operands[B].line_step : 0;
    typename K::Sum sums[2][2] = {};
    OPS_KEEP_LOOP for (u32 step = 0; step < own_steps; step += IN_FLIGHT, a += IN_FLIGHT * STEP, b += IN_FLIGHT * STEP) {
        typename K::Chunk left[IN_FLIGHT], right[2][IN_FLIGHT];
        OPS_UNROLL for (int c = 0; c < 2; c++) {
            OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) right[c][i] = once_or_zeros<K>(b + c * apart + i * STEP, step + i < own_steps);
        }
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) left[i] = chunk_or_zeros<K>(a + i * STEP, step + i < own_steps);
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            OPS_UNROLL for (int e = 0; e < K::RUN; e++) {
                OPS_UNROLL for (int c = 0; c < 2; c++) sums[c][e % 2] = fma(value_in<K>(left[i], e), value_in<K>(right[c][i], e), sums[c][e % 2]);
            }
        }
    }
    // Even lanes gather the first column, and odd ones the second.
    const typename K::Sum first = sums[0][0] + sums[0][1], second = sums[1][0] + sums[1][1];
    typename K::Sum total[1] = {(lane % 2 ? second : first) + __shfl_xor_sync(~0u, lane % 2 ? first : second, 1)};
    OPS_UNROLL for (int distance = 2; distance < 32; distance *= 2) total[0] += __shfl_xor_sync(~0u, total[0], distance);
    if (lane < 2) Neighbours<K, 1>{job, row, column + lane}.finish(starts, work.slab, total);
}

// One row, with a warp for each two columns.
template <class K, int COLUMNS> OPS_FN void vector(const Job& job) {
    if (block_index() >= job.blocks) return;
    const Work work(job, block_index(), 1, COLUMNS);
    const Starts<K> starts(job.product, work.batch);
    prefetch_and_wait<K, COLUMNS, 2048, 16 * COLUMNS>(job, work, starts);
    const u64 column = work.column + threadIdx.x / 32 * 2;
    if (column < job.product.n) two_dots(job, work, starts, work.row, column);
}

// One row, where `b`'s chunks run across its columns. Sixteen threads span the tile, and the block's others share k.
template <class K, int THREADS> OPS_FN void vector_across(const Job& job) {
    constexpr int COLUMNS = 16 * K::RUN, SHARES = THREADS / 16;
    __shared__ typename K::Sum partial[SHARES][COLUMNS];
    if (block_index() >= job.blocks) return;
    const Product& product = job.product;
    const Work work(job, block_index(), 1, COLUMNS);
    const Starts<K> starts(product, work.batch);
    const u32 share = threadIdx.x / 16, first = threadIdx.x % 16 * K::RUN;
    const u32 own_steps = work.column + first < product.n ? work.steps(SHARES, share) : 0;
    const i64 k = work.k_start + share, a_step = SHARES * product.operands[A].step, b_step = SHARES * product.operands[B].step;
    const typename K::In* a = starts.a + (i64)work.row * product.operands[A].line_step + k * product.operands[A].step;
    const typename K::In* b = starts.b + work.column + first + k * product.operands[B].step;

    typename K::Sum sums[K::RUN] = {};
    OPS_KEEP_LOOP for (u32 step = 0; step < own_steps; step += IN_FLIGHT, a += IN_FLIGHT * a_step, b += IN_FLIGHT * b_step) {
        typename K::Chunk right[IN_FLIGHT];
        typename K::Sum left[IN_FLIGHT];
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) right[i] = chunk_or_zeros<K>(b + i * b_step, step + i < own_steps);
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) left[i] = step + i < own_steps ? load_one(a + i * a_step) : 0;
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            OPS_UNROLL for (int e = 0; e < K::RUN; e++) sums[e] = fma(left[i], value_in<K>(right[i], e), sums[e]);
        }
    }
    OPS_UNROLL for (int e = 0; e < K::RUN; e++) partial[share][first + e] = sums[e];
    __syncthreads();
    if (threadIdx.x >= COLUMNS) return;
    typename K::Sum total[1] = {};
    OPS_UNROLL for (int other = 0; other < SHARES; other++) total[0] += partial[other][threadIdx.x];
    Neighbours<K, 1>{job, work.row, work.column + threadIdx.x}.finish(starts, work.slab, total);
}

// The block's warps share k, and each has all of the tile's sums for its part. Memory is slow to give the short pieces
// of 16 lines that a matrix instruction takes, so `b` comes in long ones, through shared memory.
template <class K, int THREADS> OPS_FN void skinny_on_cores(const Job& job, const Work& work, const Starts<K>& starts) {
    typedef Core<K> C;
    // A step is `WIDTH` chunks of k. A thread brings `COUNT` chunks of it, and a warp multiplies `EACH` parts.
    constexpr int WIDTH = THREADS < 256 ? 32 : 64, STEP = WIDTH * K::RUN, COUNT = SIDE * WIDTH / THREADS;
    constexpr int WARPS = THREADS / C::LANES, EACH = WIDTH / STEP_CHUNKS / WARPS, SUMS = SIDE * SIDE / C::LANES;
    __shared__ union {
        // The padding spreads the lines over the banks.
        uint4 stage[SIDE][WIDTH + STEP_CHUNKS];
        f32 partial[WARPS][SIDE][SIDE];
    } shared;
    const Product& product = job.product;
    const u32 lane = threadIdx.x % C::LANES, warp = threadIdx.x / C::LANES, len = (u32)(work.k_end - work.k_start);
    const u32 line = threadIdx.x / WIDTH * COUNT, chunk = threadIdx.x % WIDTH;
    const i32 lines = (i32)min(product.n - work.column, (u64)SIDE) - (i32)line;
    const typename K::In* b = starts.b + (i64)(work.column + line) * product.operands[B].line_step + work.k_start + chunk * K::RUN;
    typename K::Chunk held[COUNT];
    auto fetch = [&](u32 k) OPS_INLINE {
        OPS_UNROLL for (int i = 0; i < COUNT; i++) held[i] = once_or_zeros<K>(b + i * product.operands[B].line_step + k, i < lines && k + chunk * K::RUN < len);
    };
    // A row past the end repeats the last, and its sums are not stored.
    const typename K::In* a[C::CHUNKS];
    OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
        a[c] = starts.a + (i64)min(work.row + C::line(lane, c), product.m - 1) * product.operands[A].line_step + work.k_start;
    }
    auto own_chunk = [&](int part, int c) OPS_INLINE { return (warp * EACH + part) * STEP_CHUNKS + C::chunk(lane, c); };

    f32 sums[SUMS] = {};
    fetch(0);
    OPS_KEEP_LOOP for (u32 k = 0; k < len; k += STEP) {
        OPS_UNROLL for (int i = 0; i < COUNT; i++) held[i].store_aligned(&shared.stage[line + i][chunk]);
        // Loads end in order, so those of `a` go before the slow ones of `b`.
        typename K::Chunk left[EACH][C::CHUNKS], right[C::CHUNKS];
        OPS_UNROLL for (int part = 0; part < EACH; part++) {
            OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
                const u32 at = k + own_chunk(part, c) * K::RUN;
                left[part][c] = chunk_or_zeros<K>(a[c] + at, at < len);
            }
        }
        fetch(k + STEP);
        __syncthreads();
        OPS_UNROLL for (int part = 0; part < EACH; part++) {
            OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) right[c].load_aligned(&shared.stage[C::line(lane, c)][own_chunk(part, c)]);
            C::multiply(sums, left[part], right);
        }
        __syncthreads();
    }
    OPS_UNROLL for (int s = 0; s < SUMS; s++) shared.partial[warp][C::row(lane, s)][C::column(lane, s)] = sums[s];
    __syncthreads();

    const Work again = work_again(job, SIDE);
    const Starts<K> outputs(product, again.batch);
    OPS_KEEP_LOOP for (u32 e = threadIdx.x; e < SIDE * SIDE; e += THREADS) {
        f32 total[1] = {};
        OPS_UNROLL for (int other = 0; other < WARPS; other++) total[0] += shared.partial[other][e / SIDE][e % SIDE];
        Neighbours<K, 1>{job, again.row + e / SIDE, again.column + e % SIDE}.finish(outputs, again.slab, total);
    }
}

// A tile of 16 by 16.
template <class K, int THREADS> OPS_FN void skinny(const Job& job) {
    if (block_index() >= job.blocks) return;
    const Work work(job, block_index(), SIDE, SIDE);
    const Starts<K> starts(job.product, work.batch);
    prefetch_and_wait<K, SIDE, 1024, THREADS>(job, work, starts);
    if constexpr (Core<K>::EXISTS) {
        skinny_on_cores<K, THREADS>(job, work, starts);
    } else {
        // The warps take the rows of two columns together, so that those are fetched once.
        const u32 rows = (u32)min(job.product.m - work.row, (u64)SIDE), columns = (u32)min(job.product.n - work.column, (u64)SIDE);
        OPS_KEEP_LOOP for (u32 e = threadIdx.x / 32; e / rows * 2 < columns; e += THREADS / 32) {
            two_dots(job, work, starts, work.row + e % rows, work.column + e / rows * 2);
        }
    }
}

}  // namespace matmul
}  // namespace ops
