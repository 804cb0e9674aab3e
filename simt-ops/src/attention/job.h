// What every kernel of attention shares: its parameter, a block's part of it, and the running softmax.

namespace ops {
namespace attention {

enum { OUT, QUERY, KEY, VALUE, LENGTHS, TENSORS };

// `plan.rs` and `gpu.rs` have the same structs, and say what the fields mean.
struct Divisor {
    u64 magic, value;

    OPS_FN u32 quotient(u32 n) const { return (u32)__umul64hi(magic, 2 * n); }
    OPS_FN u32 remainder(u32 n) const { return n - quotient(n) * (u32)value; }
};

struct Heads {
    char* start;
    i64 head_step, token_step, step;
};

struct Plan {
    Outer<TENSORS> batch;
    Heads tensors[TENSORS];
    Divisor group;
    u32 rows, queries, keys, key_len, value_len, is_causal;
    f32 scale;
};

struct Job {
    Plan plan;
    f32* partials;
    Divisor tiles, splits;
    u32 tile_rows, blocks;
};

// A softmax of the scores so far, which are in units of log 2. It starts finite, so that a score of -∞ weighs 0.
struct Softmax {
    f32 most = -3.402823466e38f, total = 0;

    OPS_FN f32 weight(f32 score) const { return rough::exp2(score - most); }
    OPS_FN f32 inverse() const { return total == 0 ? 0 : rough::inverse(total); }

    // Makes room for a score. Returns the factor by which the weights so far shrink.
    OPS_FN f32 raise(f32 score) {
        const f32 before = most;
        most = fmaxf(most, score);
        total *= weight(before);
        return weight(before);
    }
};

// A block's tile of one group's rows, and its split of the keys. The last rows see the most keys, so they start first.
template <class T> struct Work {
    const Job& job;
    u32 group, top, split;
    // Where the group starts in each tensor.
    T *out, *queries, *keys, *values;
    const u32* lengths;

    OPS_FN Work(const Job& job, u32 tile, u32 split) : job(job), group(job.tiles.quotient(tile)), split(split) {
        top = ((u32)job.tiles.value - 1 - job.tiles.remainder(tile)) * job.tile_rows;
        i64 offsets[TENSORS];
        job.plan.batch.offsets(group, offsets);
        auto start = [&](int tensor) OPS_INLINE { return (T*)job.plan.tensors[tensor].start + offsets[tensor]; };
        out = start(OUT), queries = start(QUERY), keys = start(KEY), values = start(VALUE);
        lengths = (const u32*)job.plan.tensors[LENGTHS].start + offsets[LENGTHS];
    }
    OPS_FN explicit Work(const Job& job) : Work(job, job.splits.quotient(block_index()), job.splits.remainder(block_index())) {}

    // Finds a row of the output or of the queries.
    template <int TENSOR> OPS_FN T* row(u32 row) const {
        const Heads& heads = job.plan.tensors[TENSOR];
        return (TENSOR == OUT ? out : queries) + job.plan.group.quotient(row) * heads.token_step + job.plan.group.remainder(row) * heads.head_step;
    }

    // What this split leaves for a row: its softmax, and then its weighted sums of values.
    OPS_FN f32* partial(u32 row) const {
        return job.partials + (((u64)group * job.plan.rows + row) * job.splits.value + split) * (2 + job.plan.value_len);
    }

    OPS_FN u32 length(simt::Status status) const {
        const u32 all = job.plan.keys;
        if (!lengths) return all;
        const u32 given = *lengths;
        if (given > all && threadIdx.x == 0) status.panic(given);
        return min(given, all);
    }

    // How many keys a row sees. Those past the end see as many as the last.
    OPS_FN u32 seen(u32 row, u32 length) const {
        const u32 later = job.plan.queries - 1 - job.plan.group.quotient(min(row, job.plan.rows - 1));
        return length - min(later * job.plan.is_causal, length);
    }
};

// A block for each row, which merges in order what the splits have left.
template <class T, int THREADS> OPS_FN void join(const Job& job) {
    constexpr int IN_FLIGHT = 20;
    if (block_index() >= job.blocks) return;
    const Plan& plan = job.plan;
    const Work<T> work(job, block_index(), 0);
    const u32 splits = (u32)job.splits.value;
    const f32* partials = work.partial(work.top);
    T* out = work.template row<OUT>(work.top);
    wait_for_inputs();
    OPS_KEEP_LOOP for (u32 column = threadIdx.x; column < plan.value_len; column += THREADS) {
        Softmax all;
        f32 sum = 0;
        OPS_KEEP_LOOP for (u32 first = 0; first < splits; first += IN_FLIGHT) {
            Softmax each[IN_FLIGHT];
            f32 sums[IN_FLIGHT] = {}, most = all.most;
            OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
                const f32* partial = partials + (first + i) * (2 + plan.value_len);
                if (first + i < splits) each[i] = {partial[0], partial[1]}, sums[i] = partial[2 + column];
            }
            OPS_UNROLL for (const Softmax& one : each) most = fmaxf(most, one.most);
            sum *= all.raise(most);
            OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
                all.total += all.weight(each[i].most) * each[i].total, sum += all.weight(each[i].most) * sums[i];
            }
        }
        store_one(out + column * plan.tensors[OUT].step, sum * all.inverse());
    }
}

}  // namespace attention
}  // namespace ops
