// The ways to apply `K::apply` to every element. Each loads all that a thread needs before it
// stores anything, so that the loads overlap and an input may be the output.

namespace ops {

template <class K, class T, class... Inputs>
OPS_FN void finish(const Space& space, const Run<K> (&runs)[K::UNROLL], Tensor<T> output, const Inputs&... held) {
    const Places<K, X, sizeof(T), K::UNROLL> places(space, output.operand, runs);
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        Value<T> values[K::RUN];
        OPS_UNROLL for (int e = 0; e < K::RUN; e++) values[e] = K::apply(held.at(u, e)...);
        places.store(u, pack_values<K, T>(values));
    }
}

// The operand of a flat kernel, whose constants the compiler folds away.
OPS_FN Operand dense(const Flat& call, int index) {
    return {call.bases[index], {1}, {1, 1}, call.scalars >> index & 1 ? SCALAR : 0};
}

// Aligned, contiguous operands.
template <class K, class T, class... Inputs> OPS_FN void flat(u32 count, Tensor<T> output, Inputs... inputs) {
    const Space space = {{}, {}, {count, 1}, {count, 1}};
    Run<K> runs[K::UNROLL];
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        runs[u] = locate<K, X>(space, ((block_index() * K::UNROLL + u) * K::THREADS + threadIdx.x) * K::RUN, 0);
    }
    finish<K>(space, runs, output, fetch_along_x<K>(space, runs, inputs)...);
}

// Any layout, in the output's order. Each 32 threads take a chunk. With `splits`, that many distant
// chunks take turns, so that what they all read is fetched from memory once.
template <class K, class T, class... Inputs>
OPS_FN void strided(const Space& space, const Grid& grid, Tensor<T> output, Inputs... inputs) {
    typedef typename K::Index Index;
    Index chunk = (Index)block_index() * (K::THREADS / 32) + threadIdx.x / 32;
    if (grid.splits > 1) {
        Index turn = chunk / grid.splits;
        if (turn >= grid.tiles) return;
        chunk = (chunk - turn * grid.splits) * grid.tiles + turn;
    }
    Run<K> runs[K::UNROLL];
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        Index start = ((chunk * K::UNROLL + u) * 32 + threadIdx.x % 32) * K::RUN;
        runs[u] = locate<K, X>(space, start - grid.lead, 0);
    }
    finish<K>(space, runs, output, fetch_along_x<K>(space, runs, inputs)...);
}

template <class K, class T> OPS_FN auto* element_at(const Space& space, Tensor<T> tensor, u64 position) {
    return (typename Unit<sizeof(T)>::Type*)tensor.operand.base + (i64)offset_of<K, X>(space, tensor.operand, position);
}
template <class K, class T> OPS_FN Value<T> value_at(const Space&, Scalar<T> input, u64) { return input.at(0, 0); }
template <class K, class T> OPS_FN Value<T> value_at(const Space& space, Tensor<T> input, u64 position) {
    if (input.operand.access == SCALAR) return Scalar<T>{input.operand}.at(0, 0);
    return from_bits<T>(*element_at<K>(space, input, position));
}

// Any layout and any size, in the least code: each thread takes one element.
template <class K, class T, class... Inputs>
OPS_FN void scalar(const Space& space, const Grid&, Tensor<T> output, Inputs... inputs) {
    const u64 position = (u64)block_index() * K::THREADS + threadIdx.x;
    if (position >= space.count[X]) return;
    *element_at<K>(space, output, position) = to_bits<T>(K::apply(value_at<K>(space, inputs, position)...));
}

// Inputs that are contiguous along y pass through a tile in shared memory, so that both they and the
// output move a run at a time.
//
// With `lead`, each row of the output starts at its own aligned address. The tile then begins a run
// early, and overlaps the next by a run.
template <class K, class T, class... Inputs>
OPS_FN void tiled(const Space& space, const Grid& grid, Tensor<T> output, Inputs... inputs) {
    typedef typename K::Index Index;
    constexpr int RUN = K::RUN, WIDTH = K::TILE_WIDTH, HEIGHT = K::THREADS * K::UNROLL * RUN / WIDTH;
    constexpr int RUNS_WIDE = WIDTH / RUN, RUNS_HIGH = HEIGHT / RUN;
    // Each run's worth of columns is followed by padding, which moves the next to other banks.
    __shared__ uint4 tile[WIDTH * RUNS_HIGH + RUNS_WIDE];
    auto cell = [](u32 x, u32 y) { return x * HEIGHT + x / RUN * RUN + y; };

    const u32 lead = K::FIT == REGULAR ? 0 : grid.lead, tile_y = block_index() / grid.tiles;
    const Index left = (Index)(block_index() - tile_y * grid.tiles) * (WIDTH - lead) - lead;
    const Index top = (Index)tile_y * HEIGHT;

    Run<K> runs[K::UNROLL];
    u32 xs[K::UNROLL], ys[K::UNROLL];
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        xs[u] = threadIdx.x % RUNS_WIDE * RUN;
        // A warp's rows lie a word apart in the tile, and so in different banks.
        ys[u] = threadIdx.x / RUNS_WIDE * K::UNROLL + u;
        bool is_spare = xs[u] >= WIDTH - lead;
        if (lead && !is_spare) {
            Index row = (u64)output.operand.base / sizeof(T) + offset_of<K, Y>(space, output.operand, top + ys[u]);
            xs[u] += RUN - row % RUN;
        }
        runs[u] = locate<K, X>(space, left + xs[u], top + ys[u]);
        runs[u].live &= !is_spare;
    }

    bool is_in_use = false;
    auto load = [&](const Operand& operand, auto& packs) OPS_INLINE {
        if (operand.access != ALONG_Y) return load_runs<K, X>(space, operand, runs, packs);
        auto* cells = packs[0].as_elements(tile);
        const u32 x = threadIdx.x / RUNS_HIGH, y = threadIdx.x % RUNS_HIGH * RUN;
        Run<K> columns[K::UNROLL];
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            columns[u] = locate<K, Y>(space, top + y, left + x + u * (K::THREADS / RUNS_HIGH));
        }
        load_runs<K, Y>(space, operand, columns, packs);
        if (is_in_use) __syncthreads();
        is_in_use = true;
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            packs[u].store_aligned(cells + cell(x + u * (K::THREADS / RUNS_HIGH), y));
        }
        __syncthreads();
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            const auto* first = cells + cell(xs[u], ys[u]);
            const int before_padding = RUN - xs[u] % RUN;
            OPS_UNROLL for (int e = 0; e < RUN; e++) {
                packs[u].put(e, (e < before_padding ? first : first + RUN)[e * HEIGHT]);
            }
        }
    };
    finish<K>(space, runs, output, fetch<K>(inputs, load)...);
}

}  // namespace ops
