// A square tile of the output for each block, with its operands staged in shared memory.
//
// An operand's chunks run along k, or else `ACROSS` its lines. A block has two threads for each line of the tile.

// AMD's compiler would load a whole step's operands first, and run out of registers.
#if SIMT_CUDA
#define OPS_UNROLL_ON_NVIDIA OPS_UNROLL
#else
#define OPS_UNROLL_ON_NVIDIA OPS_KEEP_LOOP
#endif

namespace ops {
namespace matmul {

// The chunks of one operand that a thread fetches in each step, which is `DEPTH` chunks of k.
template <class K, int TILE, int DEPTH, bool ACROSS> struct Feed {
    static constexpr int STEP = DEPTH * K::RUN, COUNT = DEPTH / 2, WIDTH = ACROSS ? TILE / K::RUN : DEPTH;
    const typename K::In* next[COUNT];
    // The steps in which each is inside the operand.
    u32 steps[COUNT];
    i64 advance;

    // Where each lies in the step: in which row of chunks, and which of that row it is.
    static OPS_FN u32 major(int i) { return (threadIdx.x + i * 2 * TILE) / WIDTH; }
    static OPS_FN u32 minor() { return threadIdx.x % WIDTH; }

    OPS_FN Feed(const typename K::In* start, const Matrix& matrix, u64 first, u64 lines, const Work& work) {
        advance = ACROSS ? STEP * matrix.step : STEP;
        OPS_UNROLL for (int i = 0; i < COUNT; i++) {
            const u64 line = first + (ACROSS ? minor() * K::RUN : major(i));
            const u32 k = ACROSS ? major(i) : minor() * K::RUN;
            next[i] = start + (i64)line * matrix.line_step + (i64)(work.k_start + k) * matrix.step;
            steps[i] = line < lines ? work.steps(STEP, k) : 0;
        }
    }

    OPS_FN void fetch(u32 step, typename K::Chunk (&chunks)[COUNT]) {
        OPS_UNROLL for (int i = 0; i < COUNT; i++) chunks[i] = chunk_or_zeros<K>(next[i], step < steps[i]), next[i] += advance;
    }
};

// One step of an operand in shared memory. Chunks are swizzled, so that no access has a bank conflict.
template <class K, int TILE, bool ACROSS> struct Stage {
    typedef Feed<K, TILE, STEP_CHUNKS, ACROSS> Source;
    uint4 chunks[TILE * STEP_CHUNKS];

    OPS_FN uint4* at(u32 major, u32 minor) {
        return &chunks[major * Source::WIDTH + (minor ^ (ACROSS ? (major % 8) ^ (major / 8 * 2) : major / 2 % 4))];
    }

#if OPS_PTX_ARCH >= 800
    static constexpr int MOST = 48 * 1024 / (2 * sizeof(uint4) * TILE * STEP_CHUNKS);
    OPS_FN void fetch(Source& feed, u32 step, typename K::Chunk (&)[Source::COUNT]) {
        OPS_UNROLL for (int i = 0; i < Source::COUNT; i++) {
            ptx::copy_async(at(Source::major(i), Source::minor()), feed.next[i], step < feed.steps[i]);
            feed.next[i] += feed.advance;
        }
    }
    OPS_FN void land(const typename K::Chunk (&)[Source::COUNT]) {}
    static OPS_FN void commit() { ptx::commit_copies(); }
    static OPS_FN void wait() { ptx::wait_for_copies<MOST - 2>(); }
#else
    // Without asynchronous copies, chunks wait in registers while the step before them is multiplied.
    static constexpr int MOST = 2;
    OPS_FN void fetch(Source& feed, u32 step, typename K::Chunk (&held)[Source::COUNT]) { feed.fetch(step, held); }
    OPS_FN void land(const typename K::Chunk (&held)[Source::COUNT]) {
        OPS_UNROLL for (int i = 0; i < Source::COUNT; i++) held[i].store_aligned(at(Source::major(i), Source::minor()));
    }
    static OPS_FN void commit() {}
    static OPS_FN void wait() {}
#endif

    // Loads a lane's share of the 16 lines from `first` on.
    template <bool IS_LEFT, int N> OPS_FN void load(typename K::Chunk (&own)[N], u32 first, u32 lane) {
        OPS_UNROLL for (int i = 0; i < N; i++) {
#if OPS_PTX_ARCH
            // Here a lane gets a word of each chunk. They come in the order of `mma`'s registers, which saves moving them.
            auto half = [=](u32 matrix) OPS_INLINE { return IS_LEFT ? matrix % 2 : i; };
            auto chunk = [=](u32 matrix) OPS_INLINE { return IS_LEFT ? 2 * i + matrix / 2 : matrix; };
            const u32 line = first + 8 * half(lane / 8), k = chunk(lane / 8);
            u32 words[4];
            ptx::load_matrices<ACROSS>(words, ACROSS ? at(8 * k + lane % 8, line / 8) : at(line + lane % 8, k));
            OPS_UNROLL for (int matrix = 0; matrix < 4; matrix++) own[half(matrix)].words[chunk(matrix)] = words[matrix];
#else
            const u32 line = first + Core<K>::line(lane, i), chunk = Core<K>::chunk(lane, i);
            if constexpr (ACROSS) {
                OPS_UNROLL for (int e = 0; e < 8; e++) own[i].put(e, ((const u16*)at(8 * chunk + e, line / 8))[line % 8]);
            } else {
                own[i].load_aligned(at(line, chunk));
            }
#endif
        }
    }
};

template <class K, int TILE, bool A_ACROSS, bool B_ACROSS> OPS_FN void tile_on_cores(const Job& job) {
    typedef Core<K> C;
    typedef Stage<K, TILE, A_ACROSS> Left;
    typedef Stage<K, TILE, B_ACROSS> Right;
    // The block's warps or waves are two rows, and each has `DOWN` by `ALONG` squares of sums.
    constexpr int STAGES = Left::MOST, WIDE = TILE / C::LANES, DOWN = TILE / 2 / SIDE, ALONG = TILE / WIDE / SIDE;
    constexpr int SUMS = SIDE * SIDE / C::LANES;
    __shared__ union {
        struct { Left a; Right b; } stages[STAGES];
        Strip<K, 2 * SIDE, TILE> strip;
    } shared;
    const Product& product = job.product;
    Work work(job, block_index(), TILE, TILE);
    const u32 lane = threadIdx.x % C::LANES, warp = threadIdx.x / C::LANES;
    const u32 top = warp / WIDE * DOWN * SIDE, left = warp % WIDE * ALONG * SIDE, steps = work.steps(Left::Source::STEP);

    const Starts<K> inputs(product, work.batch);
    typename Left::Source a(inputs.a, product.operands[A], work.row, product.m, work);
    typename Right::Source b(inputs.b, product.operands[B], work.column, product.n, work);
    typename K::Chunk held_a[Left::Source::COUNT], held_b[Right::Source::COUNT];
    auto fetch = [&](u32 step, u32 stage) OPS_INLINE {
        shared.stages[stage].a.fetch(a, step, held_a), shared.stages[stage].b.fetch(b, step, held_b);
        Left::commit();
    };
    auto land = [&](u32 stage) OPS_INLINE { shared.stages[stage].a.land(held_a), shared.stages[stage].b.land(held_b); };

    f32 sums[DOWN][ALONG][SUMS] = {};
    OPS_UNROLL for (int stage = 0; stage + 1 < STAGES; stage++) fetch(stage, stage), land(stage);
    u32 now = 0, spare = STAGES - 1;
    OPS_KEEP_LOOP for (u32 step = 0; step < steps; step++) {
        Left::wait();
        __syncthreads();
        fetch(step + STAGES - 1, spare);
        typename K::Chunk rows[C::CHUNKS], columns[ALONG][C::CHUNKS];
        OPS_UNROLL for (int j = 0; j < ALONG; j++) shared.stages[now].b.template load<false>(columns[j], left + j * SIDE, lane);
        OPS_UNROLL for (int i = 0; i < DOWN; i++) {
            shared.stages[now].a.template load<true>(rows, top + i * SIDE, lane);
            OPS_UNROLL for (int j = 0; j < ALONG; j++) C::multiply(sums[i][j], rows, columns[j]);
        }
        land(spare);
        spare = now, now = now + 1 == STAGES ? 0 : now + 1;
    }
#if OPS_PTX_ARCH >= 800
    // The zeros that were fetched past the end must not land on the strip.
    ptx::wait_for_copies<0>();
#endif

    work = work_again(job, TILE);
    const Starts<K> outputs(product, work.batch);
    OPS_KEEP_LOOP for (int pass = 0; pass < DOWN; pass++) {
        __syncthreads();
        OPS_UNROLL for (int i = 0; i < DOWN; i++) {
            if (!is_turn(pass, i)) continue;
            OPS_UNROLL for (int j = 0; j < ALONG; j++) {
                OPS_UNROLL for (int s = 0; s < SUMS; s++) {
                    shared.strip.sums[warp / WIDE * SIDE + C::row(lane, s)][left + j * SIDE + C::column(lane, s)] = sums[i][j][s];
                }
            }
        }
        __syncthreads();
        auto row_of = [&](u32 row) OPS_INLINE { return work.row + (row / SIDE * DOWN + pass) * SIDE + row % SIDE; };
        shared.strip.template finish<2 * TILE>(job, outputs, work.slab, threadIdx.x, row_of, work.column);
    }
}

// One step of an operand in shared memory, widened, with a row for each k. A thread brings `PARTS` chunks of it.
template <class K, int TILE, bool ACROSS> struct alignas(16) PlainStage {
    typedef Feed<K, TILE, 2, ACROSS> Source;
    static constexpr int STEP = 64 / sizeof(typename K::Sum), PARTS = STEP / Source::STEP;
    typename K::Sum values[STEP][TILE + 4];

    OPS_FN void land(const typename K::Chunk& chunk, int part) {
        const u32 major = Source::major(0), first = Source::minor() * K::RUN;
        auto* rows = values + part * Source::STEP;
        OPS_UNROLL for (int e = 0; e < K::RUN; e++) (ACROSS ? rows[major][first + e] : rows[first + e][major]) = value_in<K>(chunk, e);
    }

    // Loads runs of four, which lie evenly spread over the tile.
    template <int RUNS> OPS_FN void load(typename K::Sum (&own)[RUNS][4], int k, u32 first) const {
        OPS_UNROLL for (int run = 0; run < RUNS; run++) Strip<K, 1, TILE>::read_shared(own[run], &values[k][run * TILE / RUNS + 4 * first]);
    }
};

// Each thread has eight rows of sums, and a sixteenth of the columns.
template <class K, int TILE, bool A_ACROSS, bool B_ACROSS> OPS_FN void plain_tile(const Job& job) {
    typedef typename K::Sum Sum;
    typedef PlainStage<K, TILE, A_ACROSS> Left;
    typedef PlainStage<K, TILE, B_ACROSS> Right;
    constexpr int ALONG = TILE / 64, TALL = TILE / 8, STEP = Left::STEP, PARTS = Left::PARTS;
    __shared__ union {
        struct { Left a; Right b; } stages[2];
        Strip<K, TALL, TILE> strip;
    } shared;
    const Product& product = job.product;
    Work work(job, block_index(), TILE, TILE);
    // A warp is four rows of eight threads. Shared memory serves it twice as fast if each four lanes are two by two.
    const u32 x = threadIdx.x / 2 % 8 + threadIdx.x / 32 % 2 * 8, y = threadIdx.x % 2 + threadIdx.x / 16 % 2 * 2 + threadIdx.x / 64 * 4;
    const u32 parts = work.steps(Left::Source::STEP);

    const Starts<K> inputs(product, work.batch);
    typename Left::Source a(inputs.a, product.operands[A], work.row, product.m, work);
    typename Right::Source b(inputs.b, product.operands[B], work.column, product.n, work);
    typename K::Chunk held_a[PARTS][1], held_b[PARTS][1];
    auto fetch = [&](u32 part) OPS_INLINE { OPS_UNROLL for (int i = 0; i < PARTS; i++) a.fetch(part + i, held_a[i]), b.fetch(part + i, held_b[i]); };
    auto land = [&](u32 stage) OPS_INLINE {
        OPS_UNROLL for (int i = 0; i < PARTS; i++) shared.stages[stage].a.land(held_a[i][0], i), shared.stages[stage].b.land(held_b[i][0], i);
        __syncthreads();
    };

    // The operands of one k are loaded while those of the last are multiplied, even across a barrier.
    Sum sums[8][ALONG * 4] = {}, rows[2][2][4], columns[2][ALONG][4];
    u32 now = 0;
    auto load = [&](int set, int k) OPS_INLINE { shared.stages[now].a.load(rows[set], k, y), shared.stages[now].b.load(columns[set], k, x); };
    auto multiply = [&](int set) OPS_INLINE {
        OPS_UNROLL for (int i = 0; i < 8; i++) {
            OPS_UNROLL for (int turn = 0; turn < ALONG * 4; turn++) {
                // Odd rows go backwards, so that each product shares a register with the last.
                const int j = i % 2 ? ALONG * 4 - 1 - turn : turn;
                sums[i][j] = fma(rows[set][i / 4][i % 4], columns[set][j / 4][j % 4], sums[i][j]);
            }
        }
    };
    fetch(0), land(0), load(0, 0);
    OPS_KEEP_LOOP for (u32 part = 0; part < parts; part += PARTS) {
        fetch(part + PARTS);
        OPS_UNROLL_ON_NVIDIA for (int k = 2; k <= STEP; k += 2) {
            load(1, k - 1), multiply(0);
            if (k == STEP) land(now ^= 1);
            load(0, k % STEP), multiply(1);
        }
    }

    work = work_again(job, TILE);
    const Starts<K> outputs(product, work.batch);
    OPS_KEEP_LOOP for (int pass = 0; pass < 8; pass++) {
        __syncthreads();
        OPS_UNROLL for (int i = 0; i < 8; i++) {
            if (!is_turn(pass, i)) continue;
            OPS_UNROLL for (int j = 0; j < ALONG * 4; j++) shared.strip.sums[y][j / 4 * 64 + 4 * x + j % 4] = sums[i][j];
        }
        __syncthreads();
        auto row_of = [&](u32 row) OPS_INLINE { return work.row + pass / 4 * (TILE / 2) + 4 * row + pass % 4; };
        shared.strip.template finish<2 * TILE>(job, outputs, work.slab, threadIdx.x, row_of, work.column);
    }
}

template <class K, int TILE, bool A_ACROSS, bool B_ACROSS> OPS_FN void tiled(const Job& job) {
    if (block_index() >= job.blocks) return;
    if constexpr (Core<K>::EXISTS) tile_on_cores<K, TILE, A_ACROSS, B_ACROSS>(job);
    else plain_tile<K, TILE, A_ACROSS, B_ACROSS>(job);
}

}  // namespace matmul
}  // namespace ops
