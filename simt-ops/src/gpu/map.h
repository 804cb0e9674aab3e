// The ways to apply `K::apply` to every element. Each loads all that a thread needs before it
// stores anything, so that the loads overlap and an input may be the output.

namespace ops {

template <class K, class T, class... Inputs> OPS_FN auto compute(int u, const Inputs&... held) {
    Value<T> values[K::RUN];
    OPS_UNROLL for (int e = 0; e < K::RUN; e++) values[e] = K::apply(held.at(u, e)...);
    return pack_values<K, T>(values);
}

template <class K, class T, class... Inputs>
OPS_FN void finish(const Space& space, const Run<K> (&runs)[K::UNROLL], Tensor<T> output, const Inputs&... held) {
    const Places<K, X, sizeof(T), K::UNROLL> places(space, output.operand, runs);
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) places.store(u, compute<K, T>(u, held...));
}

// The operand of a flat kernel, whose constants the compiler folds away.
OPS_FN Operand dense(const Flat& call, int index) {
    return {call.bases[index], {1}, 0, 0, {1, 1}, call.scalars >> index & 1 ? SCALAR : 0};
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

template <class K, class T> OPS_FN auto* element_of(const Space& space, Tensor<T> tensor, u64 position) {
    return element_at<sizeof(T)>(tensor.operand, offset_of<K, X>(space, tensor.operand, position));
}
template <class K, class T> OPS_FN Value<T> value_at(const Space&, Scalar<T> input, u64) { return input.at(0, 0); }
template <class K, class T> OPS_FN Value<T> value_at(const Space& space, Tensor<T> input, u64 position) {
    if (input.operand.access == SCALAR) return Scalar<T>{input.operand}.at(0, 0);
    return from_bits<T>(*element_of<K>(space, input, position));
}

// Any layout and any size, in the least code: each thread takes one element.
template <class K, class T, class... Inputs>
OPS_FN void scalar(const Space& space, const Grid&, Tensor<T> output, Inputs... inputs) {
    const u64 position = (u64)block_index() * K::THREADS + threadIdx.x;
    if (position >= space.count[X]) return;
    *element_of<K>(space, output, position) = to_bits<T>(K::apply(value_at<K>(space, inputs, position)...));
}

// Loads the runs that start at `y`, in the columns that are `apart` from `x` on.
template <class K, class Index, class Whole>
OPS_FN void load_columns(const Space& space, const Operand& operand, Index x, u32 apart, Index y, Whole (&packs)[K::UNROLL]) {
    if constexpr (HAS_SHORTCUTS<K>) {
        if (operand.rank[Y] == 1 && operand.step[slot(Y, 0)] == 1 && y + K::RUN <= (Index)space.count[Y]) {
            // What a column out of range holds is never used, so the last one stands in for it.
            Index columns[K::UNROLL], first[K::UNROLL];
            OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
                columns[u] = min(x + u * apart, (Index)space.count[X] - 1), first[u] = y;
            }
            add_offsets<K, X>(space, operand, columns, first);
            if (load_whole(operand, first, packs)) return;
        }
    }
    Run<K> runs[K::UNROLL];
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) runs[u] = locate<K, Y>(space, y, x + u * apart);
    load_runs<K, Y>(space, operand, runs, packs);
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

    // A warp's rows lie a word apart in the tile, and so in different banks.
    const u32 first_x = threadIdx.x % RUNS_WIDE * RUN, first_y = threadIdx.x / RUNS_WIDE * K::UNROLL;
    const bool is_spare = first_x >= WIDTH - lead;
    Index ys[K::UNROLL], rows[K::UNROLL] = {};
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) ys[u] = top + first_y + u;
    if (lead) add_offsets<K, Y>(space, output.operand, ys, rows);
    u32 xs[K::UNROLL];
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
        const u32 misalignment = (u32)((u64)output.operand.base / sizeof(T) + rows[u]) % RUN;
        xs[u] = first_x + (lead && !is_spare ? RUN - misalignment : 0);
    }
    // Most threads of a plain transpose need no runs, so they are located only where they are used.
    auto locate_runs = [&](Run<K> (&runs)[K::UNROLL]) OPS_INLINE -> auto& {
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            runs[u] = locate<K, X>(space, left + xs[u], top + first_y + u);
            runs[u].live &= !is_spare;
        }
        return runs;
    };

    bool is_in_use = false;
    auto load = [&](const Operand& operand, auto& packs) OPS_INLINE {
        Run<K> runs[K::UNROLL];
        if (operand.access != ALONG_Y) return load_runs<K, X>(space, operand, locate_runs(runs), packs);
        auto* cells = packs[0].as_elements(tile);
        const u32 x = threadIdx.x / RUNS_HIGH, y = threadIdx.x % RUNS_HIGH * RUN;
        load_columns<K>(space, operand, left + x, K::THREADS / RUNS_HIGH, top + y, packs);
        if (is_in_use) __syncthreads();
        is_in_use = true;
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            packs[u].store_aligned(cells + cell(x + u * (K::THREADS / RUNS_HIGH), y));
        }
        __syncthreads();
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            const auto* first = cells + cell(xs[u], first_y + u);
            // It has a bit for each element that lies past the padding.
            const u32 past = ~0u << (RUN - xs[u] % RUN);
            OPS_UNROLL for (int e = 0; e < RUN; e++) {
                packs[u].put(e, (past >> e & 1 ? first + RUN : first)[e * HEIGHT]);
            }
        }
    };
    auto store = [&](const auto&... held) OPS_INLINE {
        Run<K> runs[K::UNROLL];
        if constexpr (!HAS_SHORTCUTS<K>) {
            finish<K>(space, locate_runs(runs), output, held...);
        } else {
            Pack<sizeof(T), RUN> packs[K::UNROLL];
            OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) packs[u] = compute<K, T>(u, held...);
            const bool is_within = as_signed(left) >= 0 && left + WIDTH <= (Index)space.count[X];
            if (lead && is_within && top + HEIGHT <= (Index)space.count[Y]) {
                OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
                    if (!is_spare) packs[u].store_aligned(element_at<sizeof(T)>(output.operand, rows[u] + left + xs[u]));
                }
                return;
            }
            const Places<K, X, sizeof(T), K::UNROLL> places(space, output.operand, locate_runs(runs));
            OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) places.store(u, packs[u]);
        }
    };
    store(fetch<K>(inputs, load)...);
}

}  // namespace ops
