// What every kernel of a matrix product shares: its parameter, a block's part of it, and the epilogue.

namespace ops {
namespace matmul {

// One operation's types. `ACTIVATION` is applied to each sum.
template <class InType, class OutType, bool MAY_USE_TF32, Value<InType> (*ACTIVATION)(Value<InType>)> struct Of {
    typedef InType In;
    typedef OutType Out;
    typedef Value<In> Sum;
    static constexpr bool TF32 = MAY_USE_TF32;
    // The elements in a chunk, which is 16 bytes of an operand.
    static constexpr int RUN = 16 / sizeof(In);
    typedef Pack<sizeof(In), RUN> Chunk;

    static OPS_FN Sum activate(Sum x) { return ACTIVATION(x); }
};

// A line is a row of `a` or of the output, or a column of `b`. Along it lies k, or the output's columns.
struct Matrix {
    char* start;
    i64 line_step, step;
};

enum { OUT, A, B, BIAS, RESIDUAL, OPERANDS };

// `plan.rs` and `gpu.rs` have the same structs, and say what the fields mean.
struct Product {
    Outer<OPERANDS> batch;
    Matrix operands[OPERANDS];
    u64 m, n, k;
    f64 scale;
};

struct Job {
    Product product;
    char* partials;
    u64 split_len;
    u32 tiles_m, tiles_n, group, splits, blocks, joined, aligned;
};

// A tile of one output, and the part of k to sum for it.
struct Work {
    u64 row, column, k_start, k_end;
    u32 slab, batch;

    Work() = default;

    // Tiles are numbered down a few rows first, so that those that run together share operands in the cache.
    OPS_FN Work(const Job& job, u32 index, int tile_m, int tile_n) {
        // The divisions would take longer than a short row's whole product.
        if (job.blocks == job.tiles_n) {
            row = k_start = slab = batch = 0, column = (u64)index * tile_n, k_end = job.product.k;
            return;
        }
        u32 tiles = job.tiles_m * job.tiles_n, per_group = job.group * job.tiles_n;
        u32 tile = index % tiles, top = tile / per_group * job.group, within = tile % per_group;
        u32 height = min(job.group, job.tiles_m - top);
        row = (u64)(top + within % height) * tile_m, column = (u64)(within / height) * tile_n;
        slab = index / tiles, batch = slab / job.splits;
        k_start = slab % job.splits * job.split_len;
        k_end = job.product.k - k_start < job.split_len ? job.product.k : k_start + job.split_len;
    }

    // How many steps of this length it takes to cover the part of k from `offset` on.
    OPS_FN u32 steps(int length, u32 offset = 0) const { return (u32)((k_end - k_start + length - 1 - offset) / length); }
};

// The first element of each operand's matrix in one product of the batch.
template <class K> struct Starts {
    const typename K::In *a, *b;
    typename K::Out* out;
    const typename K::Out *bias, *residual;

    OPS_FN Starts(const Product& product, u32 batch) {
        i64 offsets[OPERANDS];
        product.batch.offsets(batch, offsets);
        a = (const typename K::In*)product.operands[A].start + offsets[A];
        b = (const typename K::In*)product.operands[B].start + offsets[B];
        out = (typename K::Out*)product.operands[OUT].start + offsets[OUT];
        bias = (const typename K::Out*)product.operands[BIAS].start + offsets[BIAS];
        residual = (const typename K::Out*)product.operands[RESIDUAL].start + offsets[RESIDUAL];
    }
};

template <class K> OPS_FN typename K::Sum value_in(const typename K::Chunk& chunk, int e) {
    return from_bits<typename K::In>(chunk.get(e));
}

template <class K> OPS_FN typename K::Chunk chunk_or_zeros(const typename K::In* from, bool is_inside) {
    typename K::Chunk chunk = {};
    if (is_inside) chunk.load_aligned(from);
    return chunk;
}

// `N` neighbours in a row of the output, of which those past its end are left out.
template <class K, int N> struct Neighbours {
    typedef typename K::Out Out;
    typedef typename K::Sum Sum;
    const Job& job;
    u64 row, column;

    OPS_FN bool has(int e) const { return column + e < job.product.n; }
    OPS_FN bool is_one_access(int operand) const { return N > 1 && job.aligned >> operand & 1 && has(N - 1); }
    OPS_FN i64 offset(int operand, int e) const {
        return (i64)row * job.product.operands[operand].line_step + (i64)(column + e) * job.product.operands[operand].step;
    }

    OPS_FN void add(int operand, const Out* start, Sum (&sums)[N]) const {
        if (!job.product.operands[operand].start) return;
        if (is_one_access(operand)) {
            Pack<sizeof(Out), N> pack;
            pack.load_aligned(start + offset(operand, 0));
            OPS_UNROLL for (int e = 0; e < N; e++) sums[e] += from_bits<Out>(pack.get(e));
        } else {
            OPS_UNROLL for (int e = 0; e < N; e++) {
                if (has(e)) sums[e] += load_one(start + offset(operand, e));
            }
        }
    }

    OPS_FN void store(Out* start, const Sum (&sums)[N]) const {
        if (is_one_access(OUT)) {
            Pack<sizeof(Out), N> pack;
            OPS_UNROLL for (int e = 0; e < N; e++) {
                if constexpr (sizeof(Out) > 2 || N == 1) pack.put(e, to_bits<Out>(sums[e]));
                else if (e % 2) pack.words[e / 2] = pair_bits<Out>(sums[e - 1], sums[e]);
            }
            pack.store_aligned(start + offset(OUT, 0));
        } else {
            OPS_UNROLL for (int e = 0; e < N; e++) {
                if (has(e)) store_one(start + offset(OUT, e), sums[e]);
            }
        }
    }

    OPS_FN Sum* partials(u64 slab) const { return (Sum*)job.partials + (slab * job.product.m + row) * job.product.n + column; }

    // Takes sums over all of k.
    OPS_FN void conclude(const Starts<K>& starts, Sum (&sums)[N]) const {
        OPS_UNROLL for (Sum& sum : sums) sum = fn::mul(sum, (Sum)job.product.scale);
        add(BIAS, starts.bias, sums);
        OPS_UNROLL for (Sum& sum : sums) sum = K::activate(sum);
        add(RESIDUAL, starts.residual, sums);
        store(starts.out, sums);
    }

    // Takes sums over a block's part of k.
    OPS_FN void finish(const Starts<K>& starts, u32 slab, Sum (&sums)[N]) const {
        if (row >= job.product.m || !has(0)) return;
        if (job.splits == 1) return conclude(starts, sums);
        OPS_UNROLL for (int e = 0; e < N; e++) {
            if (has(e)) partials(slab)[e] = sums[e];
        }
    }
};

// Hides from NVIDIA's compiler what a number is.
OPS_FN u32 opaque(u32 x) {
#if SIMT_CUDA
    asm volatile("" : "+r"(x));
#endif
    return x;
}

// Working a block's part out again takes no registers from the loop before it.
OPS_FN Work work_again(const Job& job, int tile) {
    return Work(job, opaque(blockIdx.x) + gridDim.x * blockIdx.y, tile, tile);
}

// Whether `pass` is `i`. Told so plainly, the compiler would index registers with `pass`, and so move them to the stack.
OPS_FN bool is_turn(int pass, int i) { return pass == (int)opaque(i); }

// Sums on their way from the registers that made them to threads that store 16 bytes each.
template <class K, int ROWS, int COLUMNS> struct alignas(16) Strip {
    typedef typename K::Sum Sum;
    // The padding spreads a column over the banks.
    Sum sums[ROWS][COLUMNS + 8];

    // `row_of` gives the row of the output that one of these is.
    template <int THREADS, class RowOf>
    OPS_FN void finish(const Job& job, const Starts<K>& starts, u32 slab, u32 thread, RowOf row_of, u64 column) const {
        constexpr int N = 16 / sizeof(typename K::Out), ACROSS = COLUMNS / N;
        OPS_KEEP_LOOP for (u32 run = thread; run < ROWS * ACROSS; run += THREADS) {
            Sum own[N];
            read_shared(own, &sums[run / ACROSS][run % ACROSS * N]);
            Neighbours<K, N>{job, row_of(run / ACROSS), column + run % ACROSS * N}.finish(starts, slab, own);
        }
    }

    // Reads 16 bytes at a time.
    template <int N> static OPS_FN void read_shared(Sum (&values)[N], const Sum* from) {
        constexpr int RUN = 16 / sizeof(Sum);
        OPS_UNROLL for (int first = 0; first < N; first += RUN) {
            Pack<sizeof(Sum), RUN> pack;
            pack.load_aligned(from + first);
            OPS_UNROLL for (int e = 0; e < RUN; e++) values[first + e] = from_bits<Sum>(pack.get(e));
        }
    }
};

// Adds up, in order, the partial sums that another kernel's splits of k have left.
template <class K, int ROWS, int COLUMNS> OPS_FN void join(const Job& job) {
    if (block_index() >= job.blocks) return;
    const Work work(job, block_index(), ROWS, COLUMNS);
    const Neighbours<K, 1> element{job, work.row + threadIdx.x / COLUMNS, work.column + threadIdx.x % COLUMNS};
    if (element.row >= job.product.m || !element.has(0)) return;
    typename K::Sum sum[1] = {};
    for (u32 split = 0; split < job.joined; split++) sum[0] += *element.partials((u64)work.batch * job.joined + split);
    element.conclude(Starts<K>(job.product, work.batch), sum);
}

}  // namespace matmul
}  // namespace ops
