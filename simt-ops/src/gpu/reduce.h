// Folds `K::apply` along one axis with `K::combine`, in an order that depends only on the launch.
//
// A block takes one tile of the kept axis, and one of `splits` shares of the other. With several
// shares each block leaves its result in the scratch memory, and the last of a tile to finish folds
// them all. So a reduction is one launch, and no other work can come between its passes.

namespace ops {

// The scratch memory opens with a count of finished blocks for each tile.
constexpr int COUNTERS = 2048;

// A run that would pass the end of x is moved back, to be whole. It then repeats some positions.
template <class K> OPS_FN Run<K> locate_whole(const Space& space, typename K::Index x, typename K::Index y) {
    const typename K::Index count = (typename K::Index)space.count[X];
    const bool is_moved = K::FIT == ANY && x < count && count - x < K::RUN && count >= K::RUN;
    return locate<K, X>(space, is_moved ? count - K::RUN : x, y);
}

// `next` and `apart` say where along the folded axis the runs were wanted.
template <class K, int KEPT, bool ARE_ALL_LIVE, class Index, class Total, int N, class... Inputs>
OPS_FN void accumulate(const Space& space, const Run<K> (&runs)[K::UNROLL], Index next, Index apart,
                       Total (&totals)[N], const Inputs&... held) {
    // With no branches between them, the runs' additions can be merged.
    if constexpr (K::FIT == REGULAR && !ARE_ALL_LIVE) {
        if (runs[K::UNROLL - 1].live) return accumulate<K, KEPT, true>(space, runs, next, apart, totals, held...);
    }
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        if (!ARE_ALL_LIVE && !runs[u].live) continue;
        Total values[K::RUN];
        OPS_UNROLL for (int e = 0; e < K::RUN; e++) values[e] = K::apply(held.alone(u, e)...);
        const Index wanted = next + u * apart, left = (Index)space.count[X] - wanted;
        if (KEPT == Y && K::FIT == ANY && left < K::RUN) {
            const u32 repeated = (u32)(wanted - runs[u].start);
            OPS_UNROLL for (int e = 0; e < K::RUN; e++) if (e - repeated >= (u32)left) values[e] = K::identity();
        }
        OPS_UNROLL for (int e = K::RUN - 1; e >= N; e--) values[e / 2] = K::combine(values[e / 2], values[e]);
        OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = K::combine(totals[n], values[n]);
    }
}

// Folds the totals of `lanes` threads that are `apart` from each other into the first of them.
template <class K, class Total, int N> OPS_FN void fold_block(Total (&totals)[N], u32 lane, u32 lanes, u32 apart) {
    __shared__ Total shared[N][K::THREADS];
    const u32 end = lanes * apart;
    for (; apart < end && apart < 32; apart *= 2) {
        OPS_UNROLL for (Total& total : totals) total = K::combine(total, __shfl_xor_sync(0xffffffffu, total, apart));
    }
    if (apart == end) return;
    OPS_UNROLL for (int n = 0; n < N; n++) shared[n][threadIdx.x] = totals[n];
    __syncthreads();
    OPS_KEEP_LOOP for (u32 other = apart; other < end && lane == 0; other += apart) {
        OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = K::combine(totals[n], shared[n][threadIdx.x + other]);
    }
}

// Whether this block is the last of so many to come here, in which case it sees what they all wrote.
// The count then wraps to zero, ready for the next launch.
OPS_FN bool is_last_to_arrive(u32* count, u32 blocks) {
    __shared__ u32 earlier;
    __syncthreads();
    if (threadIdx.x == 0) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 700
        // This is quicker than two full fences.
        asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;" : "=r"(earlier) : "l"(count), "r"(blocks - 1) : "memory");
#else
        __threadfence();
        earlier = atomicInc(count, blocks - 1);
        __threadfence();
#endif
    }
    __syncthreads();
    return earlier == blocks - 1;
}

template <class K, int KEPT, class T>
OPS_FN void store_total(const Space& space, Tensor<T> output, typename K::Index position, Value<T> total) {
    auto* elements = (typename Unit<sizeof(T)>::Type*)output.operand.base;
    elements[as_signed(offset_of<K, KEPT>(space, output.operand, position))] = to_bits<T>(total);
}

// The output of `K`, which has only x, and whose elements may be too wide for one access to a run.
template <class K, class T> struct Narrowed : K {
    static constexpr int AXES = 1, RUN = K::RUN * sizeof(T) > 16 ? 16 / sizeof(T) : K::RUN;
};

template <class K, class T>
OPS_FN void store_totals(const Space& space, Tensor<T> output, typename K::Index x, const Value<T> (&totals)[K::RUN]) {
    typedef Narrowed<K, T> Out;
    const auto start = locate_whole<K>(space, x, 0).start;
    if (start != x) {
        OPS_UNROLL for (int n = 1; n < K::RUN; n++) {
            if (start + n >= x) store_total<K, X>(space, output, start + n, totals[n]);
        }
        return;
    }
    OPS_UNROLL for (int done = 0; done < K::RUN; done += Out::RUN) {
        Value<T> values[Out::RUN];
        OPS_UNROLL for (int e = 0; e < Out::RUN; e++) values[e] = totals[done + e];
        const Run<Out> runs[1] = {locate<Out, X>(space, x + done, 0)};
        Places<Out, X, sizeof(T), 1>(space, output.operand, runs).store(0, pack_values<Out, T>(values));
    }
}

template <class K, int KEPT, class T, class... Inputs>
OPS_FN void reduce(const Space& space, const Grid& grid, Tensor<T> output, Inputs... inputs) {
    typedef typename K::Index Index;
    typedef Value<T> Total;
    // How far a run reaches along the kept axis, and along the folded one.
    constexpr int N = KEPT == X ? K::RUN : 1, REACH = K::RUN / N;

    const u32 split = block_index() / grid.tiles, tile = block_index() - split * grid.tiles;
    if (split >= grid.splits) return;
    const u32 wide = 1u << grid.x_threads_log2, high = K::THREADS >> grid.x_threads_log2;
    const u32 x = threadIdx.x & (wide - 1), y = threadIdx.x >> grid.x_threads_log2;
    const u32 seat = KEPT == X ? x : y, seats = KEPT == X ? wide : high;
    const u32 lane = KEPT == X ? y : x, lanes = KEPT == X ? high : wide, apart = KEPT == X ? wide : 1;
    const Index kept = ((Index)tile * seats + seat) * N;

    Total totals[N];
    OPS_UNROLL for (Total& total : totals) total = K::identity();
    const Index row = lanes * REACH, share = row * K::UNROLL, end = (Index)space.count[1 - KEPT];
    OPS_KEEP_LOOP for (Index next = split * share + lane * REACH; next < end; next += grid.splits * share) {
        Run<K> runs[K::UNROLL];
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            Index folded = next + u * row;
            runs[u] = locate_whole<K>(space, KEPT == X ? kept : folded, KEPT == X ? folded : kept);
        }
        accumulate<K, KEPT, false>(space, runs, next, row, totals, fetch_along_x<K>(space, runs, inputs)...);
    }
    fold_block<K>(totals, lane, lanes, apart);

    if (grid.splits > 1) {
        Total* partials = (Total*)(grid.scratch + COUNTERS) + tile * grid.splits * N * seats + seat;
        OPS_ASSUME_GLOBAL(partials);
        OPS_UNROLL for (int n = 0; n < N; n++) if (lane == 0) partials[(split * N + n) * seats] = totals[n];
        if (!is_last_to_arrive(grid.scratch + tile, grid.splits)) return;
        OPS_UNROLL for (Total& total : totals) total = K::identity();
        _Pragma("unroll 3") for (u32 other = lane; other < grid.splits; other += lanes) {
            OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = K::combine(totals[n], partials[(other * N + n) * seats]);
        }
        fold_block<K>(totals, lane, lanes, apart);
    }

    if (lane != 0 || kept >= (Index)space.count[KEPT]) return;
    if constexpr (KEPT == X) store_totals<K>(space, output, kept, totals);
    else store_total<K, Y>(space, output, kept, totals[0]);
}

}  // namespace ops
