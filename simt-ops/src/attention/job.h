// What every kernel of attention shares: its parameter, a block's part of it, and the running softmax.

namespace ops {
namespace attention {

enum { OUT, QUERY, KEY, VALUE, LENGTHS, TENSORS };

// `plan.rs` and `gpu.rs` have the same structs, and say what the fields mean.
struct Heads {
    char* start;
    i64 head_step, token_step, step;
};

struct Plan {
    Outer<TENSORS> batch;
    Heads tensors[TENSORS];
    u32 group, rows, keys, key_len, value_len, is_causal;
    f32 scale;
    u32 queries;
};

struct Job {
    Plan plan;
    f32* partials;
    u32 tile_rows, tiles, splits, blocks;
};

// A softmax of the scores so far, which are in units of log 2. It starts finite, so that a score of -∞ weighs 0.
struct Softmax {
    f32 most = -3.402823466e38f, total = 0;

    OPS_FN f32 weight(f32 score) const { return rough::exp2(score - most); }
    OPS_FN f32 inverse() const { return total == 0 ? 0 : 1 / total; }

    // Makes room for a score. Returns the factor by which the weights so far shrink.
    OPS_FN f32 raise(f32 score) {
        const f32 before = most;
        most = fmaxf(most, score);
        total *= weight(before);
        return weight(before);
    }
};

// One head of keys and values, with the rows that attend to it.
template <class T> struct Group {
    const Job& job;
    u32 index;
    i64 offsets[TENSORS];

    OPS_FN Group(const Job& job, u32 index) : job(job), index(index) { job.plan.batch.offsets(index, offsets); }

    OPS_FN T* token(int tensor, u32 token) const {
        return (T*)job.plan.tensors[tensor].start + offsets[tensor] + token * job.plan.tensors[tensor].token_step;
    }
    OPS_FN T* row(int tensor, u32 row) const {
        return token(tensor, row / job.plan.group) + row % job.plan.group * job.plan.tensors[tensor].head_step;
    }
    // What one split leaves for a row: its softmax, and then its weighted sums of values.
    OPS_FN f32* partial(u32 row, u32 split) const {
        return job.partials + (((u64)index * job.plan.rows + row) * job.splits + split) * (2 + job.plan.value_len);
    }
};

// A block's tile of rows, and its split of the keys. The last rows see the most keys, so they start first.
template <class T> struct Work : Group<T> {
    u32 split, top, length;

    OPS_FN Work(const Job& job, simt::Status status) : Group<T>(job, block_index() / job.splits / job.tiles) {
        split = block_index() % job.splits;
        top = (job.tiles - 1 - block_index() / job.splits % job.tiles) * job.tile_rows;
        const u32* lengths = (const u32*)job.plan.tensors[LENGTHS].start;
        length = lengths ? lengths[this->offsets[LENGTHS]] : job.plan.keys;
        if (length > job.plan.keys && threadIdx.x == 0) status.panic(length);
        length = min(length, job.plan.keys);
    }

    // How many keys a row sees. Those past the end see as many as the last.
    OPS_FN u32 seen(u32 row) const {
        const Plan& plan = this->job.plan;
        const u32 later = plan.is_causal ? plan.queries - min(row / plan.group + 1, plan.queries) : 0;
        return length - min(later, length);
    }
};

// A block for each row, which merges in order what the splits have left.
template <class T, int THREADS> OPS_FN void join(const Job& job) {
    constexpr int IN_FLIGHT = 16;
    if (block_index() >= job.blocks) return;
    const Plan& plan = job.plan;
    const Group<T> group(job, block_index() / plan.rows);
    const u32 row = block_index() % plan.rows;
    const f32* partials = group.partial(row, 0);
    OPS_KEEP_LOOP for (u32 column = threadIdx.x; column < plan.value_len; column += THREADS) {
        Softmax all;
        f32 sum = 0;
        OPS_KEEP_LOOP for (u32 first = 0; first < job.splits; first += IN_FLIGHT) {
            Softmax each[IN_FLIGHT];
            f32 sums[IN_FLIGHT] = {}, most = all.most;
            OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
                const f32* partial = partials + (first + i) * (2 + plan.value_len);
                if (first + i < job.splits) each[i] = {partial[0], partial[1]}, sums[i] = partial[2 + column];
            }
            OPS_UNROLL for (const Softmax& one : each) most = fmaxf(most, one.most);
            sum *= all.raise(most);
            OPS_UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
                all.total += all.weight(each[i].most) * each[i].total, sum += all.weight(each[i].most) * sums[i];
            }
        }
        store_one(group.row(OUT, row) + column * plan.tensors[OUT].step, sum * all.inverse());
    }
}

}  // namespace attention
}  // namespace ops
