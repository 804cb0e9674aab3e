// Products with few rows. They take as long as reading `b` does, so it goes straight to registers.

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

// The block's warps share k, and each has all of the tile's sums for its part.
template <class K, int THREADS> OPS_FN void skinny_on_cores(const Job& job, const Work& work, const Starts<K>& starts) {
    typedef Core<K> C;
    // Two steps are a line of the cache. With few registers, all of a wide product's blocks run at once.
    constexpr int WARPS = THREADS / C::LANES, SUMS = SIDE * SIDE / C::LANES, STEP = STEP_CHUNKS * K::RUN, TOGETHER = 2;
    __shared__ f32 partial[WARPS][SIDE][SIDE];
    const Product& product = job.product;
    const u32 lane = threadIdx.x % C::LANES, warp = threadIdx.x / C::LANES, steps = work.steps(STEP);

    // A line past the end repeats the last, and its sums are not stored.
    const typename K::In *a[C::CHUNKS], *b[C::CHUNKS];
    u32 own_steps[C::CHUNKS];
    OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
        const u64 row = min(work.row + C::line(lane, c), product.m - 1), column = min(work.column + C::line(lane, c), product.n - 1);
        const u32 k = C::chunk(lane, c) * K::RUN;
        a[c] = starts.a + (i64)row * product.operands[A].line_step + work.k_start + k;
        b[c] = starts.b + (i64)column * product.operands[B].line_step + work.k_start + k;
        own_steps[c] = work.steps(STEP, k);
    }
    f32 sums[SUMS] = {};
    OPS_KEEP_LOOP for (u32 step = warp * TOGETHER; step < steps; step += WARPS * TOGETHER) {
        typename K::Chunk left[TOGETHER][C::CHUNKS], right[TOGETHER][C::CHUNKS];
        OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
            OPS_UNROLL for (int i = 0; i < TOGETHER; i++) right[i][c] = once_or_zeros<K>(b[c] + step * STEP + i * STEP, step + i < own_steps[c]);
        }
        OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
            OPS_UNROLL for (int i = 0; i < TOGETHER; i++) left[i][c] = chunk_or_zeros<K>(a[c] + step * STEP + i * STEP, step + i < own_steps[c]);
        }
        OPS_UNROLL for (int i = 0; i < TOGETHER; i++) C::multiply(sums, left[i], right[i]);
    }
    OPS_UNROLL for (int s = 0; s < SUMS; s++) partial[warp][C::row(lane, s)][C::column(lane, s)] = sums[s];
    __syncthreads();

    const Work again = work_again(job, SIDE);
    const Starts<K> outputs(product, again.batch);
    OPS_KEEP_LOOP for (u32 e = threadIdx.x; e < SIDE * SIDE; e += THREADS) {
        f32 total[1] = {};
        OPS_UNROLL for (int other = 0; other < WARPS; other++) total[0] += partial[other][e / SIDE][e % SIDE];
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
