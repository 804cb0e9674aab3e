// Products with few rows. They take as long as reading `b` does, so it goes straight to registers.

namespace ops {
namespace matmul {

// The loads of each operand that a lane has in flight.
constexpr int IN_FLIGHT = 4;

// Gives every lane of a warp the product of one row of `a` and one column of `b`, and has the first finish it.
template <class K> OPS_FN void dot(const Job& job, const Work& work, const Starts<K>& starts, u64 row, u64 column) {
    constexpr int STEP = 32 * K::RUN;
    const u32 lane = threadIdx.x % 32, own_steps = work.steps(STEP, lane * K::RUN);
    const typename K::In* a = starts.a + (i64)row * job.product.operands[A].line_step + work.k_start + lane * K::RUN;
    const typename K::In* b = starts.b + (i64)column * job.product.operands[B].line_step + work.k_start + lane * K::RUN;
    typename K::Sum sums[IN_FLIGHT] = {}, total[1] = {};
    OPS_KEEP_LOOP for (u32 step = 0; step < own_steps; step += IN_FLIGHT, a += IN_FLIGHT * STEP, b += IN_FLIGHT * STEP) {
        typename K::Chunk left[IN_FLIGHT], right[IN_FLIGHT];
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) right[i] = chunk_or_zeros<K>(b + i * STEP, step + i < own_steps);
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) left[i] = chunk_or_zeros<K>(a + i * STEP, step + i < own_steps);
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            OPS_UNROLL for (int e = 0; e < K::RUN; e++) sums[i] = fma(value_in<K>(left[i], e), value_in<K>(right[i], e), sums[i]);
        }
    }
    OPS_UNROLL for (typename K::Sum sum : sums) total[0] += sum;
    OPS_UNROLL for (int distance = 16; distance > 0; distance /= 2) total[0] += __shfl_xor_sync(~0u, total[0], distance);
    if (lane == 0) Neighbours<K, 1>{job, row, column}.finish(starts, work.slab, total);
}

// One row, with a warp for each column.
template <class K, int COLUMNS> OPS_FN void vector(const Job& job) {
    if (block_index() >= job.blocks) return;
    const Work work(job, block_index(), 1, COLUMNS);
    const u64 column = work.column + threadIdx.x / 32;
    if (column < job.product.n) dot(job, work, Starts<K>(job.product, work.batch), work.row, column);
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
template <class K> OPS_FN void skinny_on_cores(const Job& job, const Work& work, const Starts<K>& starts) {
    typedef Core<K> C;
    constexpr int WARPS = SIDE * SIDE / C::LANES, SUMS = WARPS, STEP = STEP_CHUNKS * K::RUN;
    __shared__ f32 partial[WARPS][SIDE][SIDE];
    const Product& product = job.product;
    const u32 lane = threadIdx.x % C::LANES, warp = threadIdx.x / C::LANES, steps = work.steps(STEP);

    const typename K::In *a[C::CHUNKS], *b[C::CHUNKS];
    u32 a_steps[C::CHUNKS], b_steps[C::CHUNKS];
    OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
        const u64 row = work.row + C::line(lane, c), column = work.column + C::line(lane, c);
        const u32 k = C::chunk(lane, c) * K::RUN;
        a[c] = starts.a + (i64)row * product.operands[A].line_step + work.k_start + k;
        b[c] = starts.b + (i64)column * product.operands[B].line_step + work.k_start + k;
        a_steps[c] = row < product.m ? work.steps(STEP, k) : 0;
        b_steps[c] = column < product.n ? work.steps(STEP, k) : 0;
    }
    f32 sums[SUMS] = {};
    OPS_KEEP_LOOP for (u32 step = warp * IN_FLIGHT; step < steps; step += WARPS * IN_FLIGHT) {
        typename K::Chunk left[IN_FLIGHT][C::CHUNKS], right[IN_FLIGHT][C::CHUNKS];
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
            OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
                right[i][c] = chunk_or_zeros<K>(b[c] + (u64)step * STEP + i * STEP, step + i < b_steps[c]);
                left[i][c] = chunk_or_zeros<K>(a[c] + (u64)step * STEP + i * STEP, step + i < a_steps[c]);
            }
        }
        OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) C::multiply(sums, left[i], right[i]);
    }
    OPS_UNROLL for (int s = 0; s < SUMS; s++) partial[warp][C::row(lane, s)][C::column(lane, s)] = sums[s];
    __syncthreads();
    f32 total[1] = {};
    OPS_UNROLL for (int other = 0; other < WARPS; other++) total[0] += partial[other][threadIdx.x / SIDE][threadIdx.x % SIDE];
    Neighbours<K, 1>{job, work.row + threadIdx.x / SIDE, work.column + threadIdx.x % SIDE}.finish(starts, work.slab, total);
}

// A tile of 16 by 16, with a thread for each element.
template <class K> OPS_FN void skinny(const Job& job) {
    if (block_index() >= job.blocks) return;
    const Work work(job, block_index(), SIDE, SIDE);
    const Starts<K> starts(job.product, work.batch);
    if constexpr (Core<K>::EXISTS) {
        skinny_on_cores(job, work, starts);
    } else {
        // The warps take the rows of one column together, so that it is fetched once.
        const u32 rows = (u32)min(job.product.m - work.row, (u64)SIDE), columns = (u32)min(job.product.n - work.column, (u64)SIDE);
        OPS_KEEP_LOOP for (u32 e = threadIdx.x / 32; e < rows * columns; e += SIDE * SIDE / 32) {
            dot(job, work, starts, work.row + e % rows, work.column + e / rows);
        }
    }
}

}  // namespace matmul
}  // namespace ops
