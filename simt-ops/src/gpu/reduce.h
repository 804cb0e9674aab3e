// Folds `K::apply` along one axis with `K::combine`, to a result that depends only on the launch.
//
// A block takes one tile of the kept axis, and one of `splits` shares of the other. With several
// shares each block leaves its result in the scratch memory, and the last of a tile to finish folds
// them all; or they add into a tally, and the last to add stores it. So a reduction is one launch,
// and no other work can come between its passes.

namespace ops {

// What `grid.shortcut` says of the inputs, if each has one stride along each axis: that they are
// contiguous along x; or that they are not, and neighbouring threads should take neighbouring elements;
// or that they are short rows with no gaps between them.
constexpr u16 BY_RUNS = 1, BY_ELEMENTS = 2, BY_BANDS = 3;

// A run that would pass the end of x is moved back, to be whole. It then repeats some positions.
template <class K> OPS_FN Run<K> locate_whole(const Space& space, typename K::Index x, typename K::Index y) {
    const typename K::Index count = (typename K::Index)space.count[X];
    const bool is_moved = K::FIT == ANY && x < count && count - x < K::RUN && count >= K::RUN;
    return locate<K, X>(space, is_moved ? count - K::RUN : x, y);
}

template <class K, class Total, int N> OPS_FN void absorb(Total (&totals)[N], Total (&values)[K::RUN]) {
    OPS_UNROLL for (int e = K::RUN - 1; e >= N; e--) values[e / 2] = K::combine(values[e / 2], values[e]);
    OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = K::combine(totals[n], values[n]);
}

// With no branches between them, the runs' additions can be merged.
template <class K, class Total, int N, class... Inputs>
OPS_FN void accumulate_whole(Total (&totals)[N], const Inputs&... held) {
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        Total values[K::RUN];
        OPS_UNROLL for (int e = 0; e < K::RUN; e++) values[e] = K::apply(held.alone(u, e)...);
        absorb<K>(totals, values);
    }
}

// `next` and `apart` say where along the folded axis the runs were wanted.
template <class K, int KEPT, class Index, class Total, int N, class... Inputs>
OPS_FN void accumulate(const Space& space, const Run<K> (&runs)[K::UNROLL], Index next, Index apart,
                       Total (&totals)[N], const Inputs&... held) {
    if constexpr (K::FIT == REGULAR) {
        if (runs[K::UNROLL - 1].live) return accumulate_whole<K>(totals, held...);
    }
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        if (!runs[u].live) continue;
        Total values[K::RUN];
        OPS_UNROLL for (int e = 0; e < K::RUN; e++) values[e] = K::apply(held.alone(u, e)...);
        const Index wanted = next + u * apart, left = (Index)space.count[X] - wanted;
        if (KEPT == Y && K::FIT == ANY && left < K::RUN) {
            const u32 repeated = (u32)(wanted - runs[u].start);
            OPS_UNROLL for (int e = 0; e < K::RUN; e++) if (e - repeated >= (u32)left) values[e] = K::identity();
        }
        absorb<K>(totals, values);
    }
}

template <class Index> OPS_FN Index offset_in_matrix(const Operand& operand, Index x, Index y) {
    return x * (Index)operand.step[slot(X, 0)] + y * (Index)operand.step[slot(Y, 0)];
}

// Folds the whole runs that are `apart` from (x, y) on, unless one is at the very end of its input.
template <class K, int KEPT, class Index, class Total, int N, class... Inputs>
OPS_FN bool accumulate_runs(Index x, Index y, Index apart, Total (&totals)[N], Inputs... inputs) {
    bool is_loaded = true;
    auto load = [&](const Operand& operand, auto& packs) OPS_INLINE {
        Index first[K::UNROLL];
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            first[u] = offset_in_matrix(operand, KEPT == X ? x : x + u * apart, KEPT == X ? y + u * apart : y);
        }
        is_loaded &= load_whole<true, KEPT == X>(operand, first, packs);
    };
    [&](const auto&... held) OPS_INLINE { if (is_loaded) accumulate_whole<K>(totals, held...); }(fetch<K>(inputs, load)...);
    return is_loaded;
}

// Folds the elements that are `apart` along x from (x, y) on. A warp's load then spans a few cache
// lines, where one from each thread's run would span `K::RUN` times as many.
template <class K, class Index, class Total, int N, class... Inputs>
OPS_FN void accumulate_elements(Index x, Index y, Index apart, Total (&totals)[N], Inputs... inputs) {
    auto load = [&](const Operand& operand, auto& packs) OPS_INLINE {
        constexpr int SIZE = sizeof *packs[0].as_elements(nullptr);
        const auto* next = element_at<SIZE>(operand, offset_in_matrix(operand, x, y));
        const i64 step = as_signed(apart * (Index)operand.step[slot(X, 0)]);
        OPS_UNROLL for (int i = 0; i < K::UNROLL * K::RUN; i++) packs[i / K::RUN].put(i % K::RUN, next[i * step]);
    };
    accumulate_whole<K>(totals, fetch<K>(inputs, load)...);
}

// A thread's place in its block. The `lanes` threads with one seat work on the same results, and
// their indices are `apart` from each other.
struct Seating {
    u32 seat, seats, lane, lanes, apart;
};

constexpr u32 log2_of(u32 power) { return power > 1 ? 1 + log2_of(power / 2) : 0; }

// With 2 to the power `log2` threads along x.
template <class K, int KEPT> OPS_FN Seating seating(u32 log2) {
    const u32 wide = 1u << log2, high = K::THREADS >> log2, x = threadIdx.x & (wide - 1), y = threadIdx.x >> log2;
    return KEPT == X ? Seating{x, wide, y, high, wide} : Seating{y, high, x, wide, 1};
}

// Folds the totals of each seat into its first lane.
template <class K, class Total, int N>
OPS_FN void fold_block(Total (&totals)[N], Total (&shared)[N][K::THREADS], const Seating& at) {
    const u32 end = at.lanes * at.apart;
    u32 apart = at.apart;
    for (; apart < end && apart < 32; apart *= 2) {
        OPS_UNROLL for (Total& total : totals) total = K::combine(total, __shfl_xor_sync(0xffffffffu, total, apart));
    }
    if (apart == end) return;
    OPS_UNROLL for (int n = 0; n < N; n++) shared[n][threadIdx.x] = totals[n];
    __syncthreads();
    OPS_KEEP_LOOP for (u32 other = apart; other < end && at.lane == 0; other += apart) {
        OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = K::combine(totals[n], shared[n][threadIdx.x + other]);
    }
}

// Each `N` lanes of a seat trade totals, so that each folds one element of the run: its lane modulo
// `N`. Each starts with its own, which keeps a warp's reads in distinct banks.
template <class K, class Total, int N>
OPS_FN Total trade(const Total (&totals)[N], Total (&shared)[N][K::THREADS], const Seating& at) {
    OPS_UNROLL for (int n = 0; n < N; n++) shared[n][threadIdx.x] = totals[n];
    __syncthreads();
    const u32 within = at.seats * N - 1;
    const Total* offered = shared[at.lane % N] + (threadIdx.x & ~within);
    Total total = offered[threadIdx.x & within];
    OPS_UNROLL for (int n = 1; n < N; n++) total = K::combine(total, offered[(threadIdx.x + n * at.seats) & within]);
    return total;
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

// A sum of 32-bit integers is the same in any order, so it shares one word with the count of blocks
// that have added to it. That is one trip to memory where `gather_partials` takes three.
template <class Total> OPS_FN bool add_to_tally(u64* tally, u32 blocks, Total& total) {
    const u64 own = (u64)(u32)total << 32 | 1, so_far = atomicAdd(tally, own) + own;
    if ((u32)so_far != blocks) return false;
    *tally = 0;
    total = (Total)(so_far >> 32);
    return true;
}

// In the last block of a tile, each lane takes some of what the splits left for its seat.
template <class K, class Total>
OPS_FN bool gather_partials(const Grid& grid, u32 tile, u32 split, const Seating& at, Total& total) {
    Total* partials = (Total*)grid.partials + tile * grid.splits * at.seats + at.seat;
    OPS_ASSUME_GLOBAL(partials);
    if (at.lane == 0) partials[split * at.seats] = total;
    if (!is_last_to_arrive((u32*)(grid.counters + tile), grid.splits)) return false;
    total = K::identity();
    constexpr int IN_FLIGHT = 8;
    OPS_KEEP_LOOP for (u32 next = at.lane; next < grid.splits; next += IN_FLIGHT * at.lanes) {
        Total parts[IN_FLIGHT];
        OPS_UNROLL for (int u = 0; u < IN_FLIGHT; u++) {
            const u32 other = next + u * at.lanes;
            parts[u] = other < grid.splits ? partials[other * at.seats] : K::identity();
        }
        OPS_UNROLL for (Total part : parts) total = K::combine(total, part);
    }
    return true;
}

// Folds a seat's totals from all its lanes and splits, and says whether this thread has the result.
template <class K, class Total>
OPS_FN bool join(const Grid& grid, u32 tile, u32 split, const Seating& at, Total (&total)[1]) {
    __shared__ Total shared[1][K::THREADS];
    fold_block<K>(total, shared, at);
    if (grid.splits == 1) return at.lane == 0;
    if constexpr (K::ADDS_WORDS) {
        u64* tally = grid.counters + tile * at.seats + at.seat;
        OPS_ASSUME_GLOBAL(tally);
        return at.lane == 0 && add_to_tally(tally, grid.splits, total[0]);
    } else {
        if (!gather_partials<K>(grid, tile, split, at, total[0])) return false;
        fold_block<K>(total, shared, at);
        return at.lane == 0;
    }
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

// Stores the `len` totals of a tile that starts at `left`. Neighbouring threads take neighbouring runs
// of the output, since a store that fills only a part of each sector is half as fast.
template <class K, class Index, class T>
OPS_FN void store_tile(const Space& space, Tensor<T> output, Index left, u32 len, const Value<T>* totals) {
    typedef Narrowed<K, T> Out;
    OPS_KEEP_LOOP for (u32 x = threadIdx.x * Out::RUN; x < len; x += K::THREADS * Out::RUN) {
        Value<T> values[Out::RUN];
        OPS_UNROLL for (int e = 0; e < Out::RUN; e++) values[e] = totals[x + e];
        const Run<Out> runs[1] = {locate<Out, X>(space, left + x, 0)};
        Places<Out, X, sizeof(T), 1>(space, output.operand, runs).store(0, pack_values<Out, T>(values));
    }
}

template <class K> struct RunByRun : K { static constexpr int UNROLL = 1; };

// Folds a few neighbours into each result of a whole tile, as when summing a pixel's channels.
template <class K, class Index, class T, class... Inputs>
OPS_FN void fold_neighbours(const Space& space, Index x, Tensor<T> output, Inputs... inputs) {
    Value<T> totals[K::RUN];
    OPS_UNROLL for (auto& total : totals) total = K::identity();
    OPS_KEEP_LOOP for (Index y = 0; y < (Index)space.count[Y]; y++) {
        accumulate_elements<RunByRun<K>>(x, y, (Index)K::THREADS, totals, inputs...);
    }
    OPS_UNROLL for (int e = 0; e < K::RUN; e++) {
        const Index offset = offset_in_matrix<Index>(output.operand, x + e * K::THREADS, 0);
        *element_at<sizeof(T)>(output.operand, offset) = to_bits<T>(totals[e]);
    }
}

// The inputs of `K`, as one contiguous row.
template <class K> struct Plain : K {
    static constexpr Fit FIT = DENSE;
    static constexpr int AXES = 1;
};

// Folds the columns of short rows, as when summing each channel of an image. A block reads a band of
// many rows as one, in whole runs. Each element of a thread's run then stays in one column.
template <class K, class T, class... Inputs>
OPS_FN void fold_bands(const Space& space, const Grid& grid, u32 split, Value<T>* shared, Tensor<T> output,
                       Inputs... inputs) {
    const u32 width = (u32)space.count[X], height = (u32)space.count[Y], rows = K::THREADS / width * K::RUN;
    const u32 x = threadIdx.x * K::RUN;
    Value<T> totals[K::RUN];
    OPS_UNROLL for (auto& total : totals) total = K::identity();
    const u32 share = rows * K::UNROLL, end = x < rows * width ? height : 0;
    OPS_KEEP_LOOP for (u32 y = split * share; y < end; y += grid.splits * share) {
        if (y + share <= height && accumulate_runs<K, X>(x, y, rows, totals, inputs...)) continue;
        // The bands at the very ends are read an element at a time.
        OPS_KEEP_LOOP for (u32 top = y; top < min(y + share, height); top += rows) {
            const u32 left = (height - top) * width;
            OPS_UNROLL for (u32 e = 0; e < K::RUN; e++) {
                const u32 position = top * width + min(x + e, left - 1);
                const Value<T> value = K::apply(value_at<Plain<K>>(space, inputs, position, 0u)...);
                if (x + e < left) totals[e] = K::combine(totals[e], value);
            }
        }
    }
    OPS_UNROLL for (int e = 0; e < K::RUN; e++) shared[x + e] = totals[e];
    __syncthreads();

    const Seating at = seating<K, X>(grid.x_threads_log2);
    Value<T> total[1] = {K::identity()};
    for (u32 y = at.lane; y < rows && at.seat < width; y += at.lanes) {
        total[0] = K::combine(total[0], shared[y * width + at.seat]);
    }
    if (join<K>(grid, 0, split, at, total) && at.seat < width) store_total<K, X>(space, output, at.seat, total[0]);
}

template <class K, int KEPT, class T, class... Inputs>
OPS_FN void reduce(const Space& space, const Grid& grid, Tensor<T> output, Inputs... inputs) {
    typedef typename K::Index Index;
    typedef Value<T> Total;
    // How far a run reaches along the kept axis, and along the folded one.
    constexpr int N = KEPT == X ? K::RUN : 1, REACH = K::RUN / N;

    const u32 split = block_index() / grid.tiles, tile = block_index() - split * grid.tiles;
    if (split >= grid.splits) return;
    const Seating at = seating<K, KEPT>(grid.x_threads_log2);
    const Index kept = ((Index)tile * at.seats + at.seat) * N, count = (Index)space.count[KEPT];

    __shared__ __align__(16) Total shared[N][K::THREADS];
    if constexpr (HAS_SHORTCUTS<K> && KEPT == X) {
        if (grid.shortcut == BY_BANDS) return fold_bands<K>(space, grid, split, (Total*)shared, output, inputs...);
        if (grid.shortcut == BY_ELEMENTS && (tile + 1) * K::THREADS * N <= count) {
            return fold_neighbours<K>(space, tile * K::THREADS * N + threadIdx.x, output, inputs...);
        }
    }

    Total totals[N];
    OPS_UNROLL for (Total& total : totals) total = K::identity();
    const Index row = at.lanes * REACH, share = row * K::UNROLL;
    const Index end = K::FIT == REGULAR || kept < count ? (Index)space.count[1 - KEPT] : 0;
    OPS_KEEP_LOOP for (Index next = split * share + at.lane * REACH; next < end; next += grid.splits * share) {
        if constexpr (HAS_SHORTCUTS<K>) {
            const Index x = KEPT == X ? min(kept, count - N) : next, y = KEPT == X ? next : kept;
            const bool is_whole = next + share - row + REACH <= end;
            if (grid.shortcut == BY_RUNS && is_whole && accumulate_runs<K, KEPT>(x, y, row, totals, inputs...)) continue;
            if constexpr (KEPT == Y) {
                const Index shared = next - at.lane * REACH;
                if (grid.shortcut == BY_ELEMENTS && shared + share <= end) {
                    accumulate_elements<K>(shared + at.lane, y, at.lanes, totals, inputs...);
                    continue;
                }
            }
        }
        Run<K> runs[K::UNROLL];
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            Index folded = next + u * row;
            runs[u] = locate_whole<K>(space, KEPT == X ? kept : folded, KEPT == X ? folded : kept);
        }
        accumulate<K, KEPT>(space, runs, next, row, totals, fetch_along_x<K>(space, runs, inputs)...);
    }

    if constexpr (KEPT == Y) {
        if (join<K>(grid, tile, split, at, totals) && kept < count) store_total<K, Y>(space, output, kept, totals[0]);
    } else {
        const Index start = locate_whole<K>(space, kept, 0).start;
        if (at.lanes < N) {
            // So wide a tile is never split.
            fold_block<K>(totals, shared, at);
            if (at.lanes > 1) __syncthreads();
            Total* const results = (Total*)shared;
            // Only a run that was moved back is written a total at a time.
            const u32 repeated = (u32)(kept - start);
            if (at.lane == 0 && repeated == 0) {
                OPS_UNROLL for (u32 n = 0; n < N; n++) results[at.seat * N + n] = totals[n];
            } else if (at.lane == 0) {
                OPS_UNROLL for (u32 n = 0; n < N; n++) results[at.seat * N + (n - repeated) % N] = totals[n];
            }
            __syncthreads();
            return store_tile<K>(space, output, (Index)tile * at.seats * N, at.seats * N, results);
        }
        Total total[1] = {trade<K>(totals, shared, at)};
        const Index own = start + at.lane % N;
        constexpr u32 N_LOG2 = log2_of(N);
        const bool has_result = join<K>(grid, tile, split, seating<K, X>(grid.x_threads_log2 + N_LOG2), total);
        if (has_result && own >= kept && own < count) store_total<K, X>(space, output, own, total[0]);
    }
}

}  // namespace ops
