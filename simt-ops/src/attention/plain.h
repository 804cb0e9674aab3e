// Attention with no matrix instructions, for any type and layout.

namespace ops {
namespace attention {

// A team of threads has a row. Each of them scores one key of a step, and sums every so many columns.
template <class T, int HEAD, int THREADS> OPS_FN void plain(const Job& job, simt::Status status) {
    constexpr int TEAM = 16, TEAMS = THREADS / TEAM;
    // The padding spreads a column over the banks. `tokens` has a step's keys, and then its values.
    __shared__ f32 queries[TEAMS][HEAD + 1], tokens[TEAM][HEAD + 1], weights[TEAMS][TEAM];
    if (block_index() >= job.blocks) return;
    const Plan& plan = job.plan;
    const Work<T> work(job);
    wait_for_inputs();
    const u32 team = threadIdx.x / TEAM, member = threadIdx.x % TEAM, length = work.length(status);
    auto fetch = [&](f32* to, const T* from, i64 step, u32 len, bool is_inside) OPS_INLINE {
        for (u32 column = member; column < len; column += TEAM) {
            to[column] = is_inside ? load_one(from + column * step) : 0;
        }
    };

    OPS_KEEP_LOOP for (u32 top = work.top; top < min(work.top + job.tile_rows, plan.rows); top += TEAMS) {
        const u32 row = top + team, seen = work.seen(row, length), end = work.seen(top + TEAMS - 1, length);
        auto fetch_step = [&](const T* start, Heads heads, u32 len, u32 first) OPS_INLINE {
            __syncthreads();
            for (u32 key = team; key < TEAM; key += TEAMS) {
                fetch(tokens[key], start + (first + key) * heads.token_step, heads.step, len, first + key < end);
            }
            __syncthreads();
        };
        fetch(queries[team], work.template row<QUERY>(row), plan.tensors[QUERY].step, plan.key_len, row < plan.rows);
        Softmax softmax;
        f32 sums[HEAD / TEAM] = {};
        OPS_KEEP_LOOP for (u32 first = work.split * TEAM; first < end; first += (u32)job.splits.value * TEAM) {
            fetch_step(work.keys, plan.tensors[KEY], plan.key_len, first);
            f32 score = 0;
            for (u32 column = 0; column < plan.key_len; column++) score += queries[team][column] * tokens[member][column];
            f32 most = score = first + member < seen ? fn::mul(score, plan.scale) : lowest<f32>();
            OPS_UNROLL for (int distance = 1; distance < TEAM; distance *= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, distance));
            const f32 factor = softmax.raise(most);
            OPS_UNROLL for (f32& sum : sums) sum *= factor;
            weights[team][member] = softmax.weight(score);

            fetch_step(work.values, plan.tensors[VALUE], plan.value_len, first);
            OPS_KEEP_LOOP for (int key = 0; key < TEAM; key++) {
                softmax.total += weights[team][key];
                OPS_UNROLL for (int i = 0; i < HEAD / TEAM; i++) {
                    if (i * TEAM + member < plan.value_len) sums[i] += weights[team][key] * tokens[key][i * TEAM + member];
                }
            }
        }

        if (row >= plan.rows) continue;
        T* out = work.template row<OUT>(row);
        f32* partial = work.partial(row);
        if (job.partials && member == 0) partial[0] = softmax.most, partial[1] = softmax.total;
        OPS_UNROLL for (int i = 0; i < HEAD / TEAM; i++) {
            const u32 column = i * TEAM + member;
            if (column >= plan.value_len) break;
            if (job.partials) partial[2 + column] = sums[i];
            else store_one(out + column * plan.tensors[OUT].step, sums[i] * softmax.inverse());
        }
    }
}

}  // namespace attention
}  // namespace ops
