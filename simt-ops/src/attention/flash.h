// Attention on matrix instructions, for heads of f16 or bf16 that are whole, aligned chunks of 16 bytes.
//
// A warp keeps 16 rows of queries and of sums in registers, while keys and values take turns through a ring of stages.
// If a block has more warps than its rows need, they share each step's keys, and merge their sums at the end.

namespace ops {
namespace attention {

// The chunks of keys or of values that a thread fetches, step by step.
template <class T, int KEYS, int HEAD, int THREADS> struct Feed {
    static constexpr int WIDTH = HEAD / 8, DOWN = THREADS / WIDTH;
    const T* next;
    i64 token_step;
    bool is_within_head;

    static OPS_FN u32 key() { return threadIdx.x / WIDTH; }
    static OPS_FN u32 chunk() { return threadIdx.x % WIDTH; }

    OPS_FN Feed(const T* head, i64 token_step, u32 len, u32 first)
        : next(head + (first + key()) * token_step + 8 * chunk()), token_step(token_step), is_within_head(8 * chunk() < len) {}

    // Visits each chunk of the next step, from which on there are `count` keys.
    template <class F> OPS_FN void each(i32 count, F visit) const {
        const i32 inside = is_within_head ? count - (i32)key() : 0;
        OPS_UNROLL for (int i = 0; i < KEYS; i += DOWN) visit(key() + i, next + i * token_step, i < inside);
    }

    // Only has the L2 cache fetch them, which it may do before the launch's inputs are ready.
    OPS_FN void prefetch(i32 count) const {
#if OPS_PTX_ARCH >= 900
        each(count, [](u32, const T* from, bool is_inside) OPS_INLINE { if (is_inside) ptx::prefetch(from); });
#endif
    }

    // Starts copying them, if there are any, and moves on by `stride` keys. What is outside arrives as zeros.
    OPS_FN void fetch(Stage<KEYS, HEAD>& stage, i32 count, u32 stride) {
        auto copy = [&](u32 key, const T* from, bool is_inside) OPS_INLINE {
#if OPS_PTX_ARCH >= 800
            ptx::copy_async(stage.at(key, chunk()), from, is_inside);
#else
            *stage.at(key, chunk()) = is_inside ? *(const uint4*)from : make_uint4(0, 0, 0, 0);
#endif
        };
        if (count > 0) each(count, copy), next += stride * token_step;
#if OPS_PTX_ARCH >= 800
        ptx::commit_copies();
#endif
    }
};

// Waits for the block, and for all but its latest fetches.
template <int PENDING> OPS_FN void wait_for_fetches() {
#if OPS_PTX_ARCH >= 800
    ptx::wait_for_copies<PENDING>();
#endif
    __syncthreads();
}

// What a lane has of 16 rows' results, for the keys so far. Its totals are of its own columns of scores.
template <class T, int HEAD> struct Sums {
    typedef Lane<T> L;
    static constexpr int COUNT = SIDE * SIDE / Core<T>::LANES;
    Softmax softmax[L::ROWS];
    f32 of[HEAD / SIDE][COUNT] = {};

    template <class F> OPS_FN void each_word(F visit) {
        OPS_UNROLL for (int r = 0; r < L::ROWS; r++) visit(softmax[r].most, 2 * r), visit(softmax[r].total, 2 * r + 1);
        OPS_UNROLL for (int i = 0; i < HEAD / SIDE * COUNT; i++) visit(of[i / COUNT][i % COUNT], 2 * L::ROWS + i);
    }

    OPS_FN void raise(const f32 (&most)[L::ROWS]) {
        f32 factors[L::ROWS];
        OPS_UNROLL for (int r = 0; r < L::ROWS; r++) factors[r] = softmax[r].raise(most[r]);
        OPS_UNROLL for (auto& square : of) {
            OPS_UNROLL for (int s = 0; s < COUNT; s++) square[s] *= factors[L::row(s)];
        }
    }

    // Turns scores into weights. A row sees the keys before its `seen`, and these start at `first`.
    template <int N> OPS_FN void weigh(f32 (&scores)[N][COUNT], f32 scale, u32 first, const u32 (&seen)[L::ROWS], u32 lane) {
        auto each = [&](auto visit) OPS_INLINE {
            OPS_UNROLL for (int i = 0; i < N * COUNT; i++) {
                visit(scores[i / COUNT][i % COUNT], L::row(i % COUNT), i / COUNT * SIDE + L::column(lane, i % COUNT));
            }
        };
        each([=](f32& score, int, u32) OPS_INLINE { score = fn::mul(score, scale); });
        if (first + N * SIDE > seen[0]) {
            each([&](f32& score, int r, u32 key) OPS_INLINE { score = first + key < seen[r] ? score : lowest<f32>(); });
        }
        f32 most[L::ROWS];
        OPS_UNROLL for (f32& one : most) one = lowest<f32>();
        each([&](f32 score, int r, u32) OPS_INLINE { most[r] = fmaxf(most[r], score); });
        OPS_UNROLL for (f32& one : most) one = L::fold(one, lane, [](f32 a, f32 b) OPS_INLINE { return fmaxf(a, b); });
        raise(most);
        each([&](f32& score, int r, u32) OPS_INLINE { softmax[r].total += score = softmax[r].weight(score); });
    }

    OPS_FN void add(const Sums& other) {
        f32 most[L::ROWS];
        OPS_UNROLL for (int r = 0; r < L::ROWS; r++) most[r] = other.softmax[r].most;
        raise(most);
        OPS_UNROLL for (int r = 0; r < L::ROWS; r++) softmax[r].total += softmax[r].weight(most[r]) * other.softmax[r].total;
        OPS_UNROLL for (int i = 0; i < HEAD / SIDE * COUNT; i++) {
            const int r = L::row(i % COUNT);
            of[i / COUNT][i % COUNT] += softmax[r].weight(most[r]) * other.of[i / COUNT][i % COUNT];
        }
    }

    OPS_FN void store(const Work<T>& work, u32 top, u32 lane) {
        const Job& job = work.job;
        OPS_UNROLL for (Softmax& one : softmax) one.total = L::fold(one.total, lane, [](f32 a, f32 b) OPS_INLINE { return a + b; });
        OPS_UNROLL for (int r = 0; r < L::ROWS; r++) {
            const u32 row = top + Core<T>::line(lane, r);
            if (row >= job.plan.rows) continue;
            auto each_run = [&](auto visit) OPS_INLINE {
                OPS_UNROLL for (int i = 0; i < HEAD / SIDE * COUNT; i += L::RUN) {
                    const u32 column = i / COUNT * SIDE + L::column(lane, i % COUNT);
                    if (L::row(i % COUNT) == r && column < job.plan.value_len) visit(&of[i / COUNT][i % COUNT], column);
                }
            };
            if (job.partials) {
                f32* partial = work.partial(row);
                if (L::column(lane, 0) == 0) partial[0] = softmax[r].most, partial[1] = softmax[r].total;
                each_run([=](const f32* run, u32 column) OPS_INLINE {
                    if constexpr (L::RUN == 2) *(float2*)(partial + 2 + column) = make_float2(run[0], run[1]);
                    else partial[2 + column] = run[0];
                });
            } else {
                T* out = work.template row<OUT>(row);
                const f32 inverse = softmax[r].inverse();
                each_run([=](const f32* run, u32 column) OPS_INLINE {
                    if constexpr (L::RUN == 2) *(u32*)(out + column) = pair_bits<T>(run[0] * inverse, run[1] * inverse);
                    else store_one(out + column, run[0] * inverse);
                });
            }
        }
    }
};

template <class T, int HEAD, int KEYS, int ROWS, int THREADS> OPS_FN void flash_on_cores(const Job& job, simt::Status status) {
    typedef Core<T> C;
    typedef Lane<T> L;
    typedef Sums<T, HEAD> Own;
    typedef Feed<T, KEYS, HEAD, THREADS> Source;
    // One product takes 32 of a head's numbers, or 32 keys. Warps that would get fewer only fetch.
    constexpr int DEPTH = 32, SEATS = ROWS / SIDE * C::LANES, SHARES = THREADS / SEATS < KEYS / DEPTH ? THREADS / SEATS : KEYS / DEPTH;
    constexpr int SQUARES = KEYS / SHARES / SIDE, WORDS = sizeof(Own) / 4;
    __shared__ union {
        Stage<KEYS, HEAD> stages[3];
        f32 sums[SHARES > 1 ? SHARES - 1 : 1][SHARES > 1 ? WORDS : 1][SEATS];
    } shared;
    if (block_index() >= job.blocks) return;
    const Plan& plan = job.plan;
    const Work<T> work(job);
    const u32 lane = threadIdx.x % C::LANES, seat = threadIdx.x % SEATS, share = threadIdx.x / SEATS;
    const u32 top = work.top + seat / C::LANES * SIDE, left = share * SQUARES * SIDE;

    u32 first = work.split * KEYS, seen[L::ROWS];
    Source keys(work.keys, plan.tensors[KEY].token_step, plan.key_len, first);
    Source values(work.values, plan.tensors[VALUE].token_step, plan.value_len, first);
    // With few rows, the wait for memory is much of the time.
    if constexpr (ROWS == SIDE) keys.prefetch(plan.keys - first), values.prefetch(plan.keys - first);
    wait_for_inputs();

    const u32 length = work.length(status), end = work.seen(work.top + ROWS - 1, length), stride = (u32)job.splits.value * KEYS;
    keys.fetch(shared.stages[0], end - first, stride), values.fetch(shared.stages[1], end - first, stride);
    // These loads have no branches, so that they are in flight together. Past a head's length they repeat its end, which is then cleared.
    Chunk queries[HEAD / DEPTH][C::CHUNKS];
    OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
        const T* row = work.template row<QUERY>(min(top + C::line(lane, c), plan.rows - 1));
        OPS_UNROLL for (int d = 0; d < HEAD / DEPTH; d++) {
            const u32 column = d * DEPTH + 8 * C::chunk(lane, c);
            queries[d][c].load_aligned(row + min(column, plan.key_len - 8));
            OPS_UNROLL for (u32& word : queries[d][c].words) word = column < plan.key_len ? word : 0;
        }
    }
    OPS_UNROLL for (int r = 0; r < L::ROWS; r++) seen[r] = work.seen(top + C::line(lane, r), length);

    Own sums;
    u32 now = 0, spare = 2;
    // Returns the stage whose turn it is, and starts the next step's in the one that has just been used.
    auto take_turn = [&](Source& source) OPS_INLINE -> Stage<KEYS, HEAD>& {
        wait_for_fetches<1>();
        source.fetch(shared.stages[spare], end - first - stride, stride);
        spare = now, now = now == 2 ? 0 : now + 1;
        return shared.stages[spare];
    };
    const bool has_share = THREADS == SHARES * SEATS || share < SHARES;
    OPS_KEEP_LOOP for (; first < end; first += stride) {
        f32 scores[SQUARES][Own::COUNT] = {};
        Chunk weights[C::CHUNKS], columns[C::CHUNKS];
        auto& key_stage = take_turn(keys);
        OPS_UNROLL for (int d = 0; d < HEAD / DEPTH && has_share; d++) {
            OPS_UNROLL for (int j = 0; j < SQUARES; j++) {
                OPS_UNROLL for (int c = 0; c < C::CHUNKS; c++) {
                    columns[c].load_aligned(key_stage.at(left + j * SIDE + C::line(lane, c), d * DEPTH / 8 + C::chunk(lane, c)));
                }
                L::multiply(scores[j], queries[d], columns);
            }
        }
        auto& value_stage = take_turn(values);
        if (!has_share) continue;
        sums.weigh(scores, plan.scale, first + left, seen, lane);
        OPS_UNROLL for (int d = 0; d < SQUARES / 2; d++) {
            L::round(weights, scores + 2 * d, lane);
            OPS_UNROLL for (int j = 0; j < HEAD / SIDE; j++) {
                L::load_values(columns, value_stage, left + d * DEPTH, j, lane);
                L::multiply(sums.of[j], weights, columns);
            }
        }
    }

    wait_for_fetches<0>();
    if constexpr (SHARES > 1) {
        if (share > 0 && has_share) sums.each_word([&](f32 word, int w) OPS_INLINE { shared.sums[share - 1][w][seat] = word; });
        __syncthreads();
        if (share > 0) return;
        OPS_UNROLL for (int i = 0; i + 1 < SHARES; i++) {
            Own other;
            other.each_word([&](f32& word, int w) OPS_INLINE { word = shared.sums[i][w][seat]; });
            sums.add(other);
        }
    }
    if (share == 0) sums.store(work, top, lane);
}

// gfx11's lanes hold twice as much of an operand, which leaves no room for the longest heads.
template <class T, int HEAD> constexpr bool fits_cores() {
    if constexpr (Core<T>::EXISTS) return Core<T>::CHUNKS * HEAD <= 512;
    else return false;
}

template <class T, int HEAD, int KEYS, int ROWS, int THREADS> OPS_FN void flash(const Job& job, simt::Status status) {
    if constexpr (fits_cores<T, HEAD>()) flash_on_cores<T, HEAD, KEYS, ROWS, THREADS>(job, status);
    else plain<T, HEAD, THREADS>(job, status);
}

}  // namespace attention
}  // namespace ops
