// Applies `K::apply` to inputs that are contiguous along y. They pass through a tile in shared memory,
// so that both they and the output move a run at a time. A thread transposes its neighbouring columns in
// registers, so that the tile too is written and read in whole words.

namespace ops {

// What `grid.shortcut` says if neighbouring blocks are to take neighbouring tiles along y.
constexpr u16 Y_FIRST = 1;

// Runs are located two at a time. With all at once, the registers would leave room for fewer blocks.
constexpr int PAIR = 2;

// Loads the runs `run(u)`.
template <class K, int AXIS, int SIZE, class Locate>
OPS_FN void load_by_twos(const Space& space, const Operand& operand, Pack<SIZE, K::RUN> (&packs)[K::UNROLL],
                         Locate run) {
    OPS_UNROLL for (int done = 0; done < K::UNROLL; done += PAIR) {
        Run<K> runs[PAIR];
        Pack<SIZE, K::RUN> pair[PAIR] = {};
        OPS_UNROLL for (int u = 0; u < PAIR; u++) runs[u] = run(done + u);
        Places<K, AXIS, SIZE, PAIR>(space, operand, runs).load(pair);
        OPS_UNROLL for (int u = 0; u < PAIR; u++) packs[done + u] = pair[u];
    }
}

// Loads the runs that start at `y`, in the columns from `x` on.
template <class K, class Index, class Whole>
OPS_FN void load_columns(const Space& space, const Operand& operand, Index x, Index y, Whole (&packs)[K::UNROLL]) {
    if constexpr (HAS_SHORTCUTS<K>) {
        if (operand.rank[Y] == 1 && (Index)operand.step[slot(Y, 0)] == 1) {
            // What is out of range is never stored, so any of the operand's memory can stand in for it.
            Index columns[K::UNROLL], first[K::UNROLL];
            OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
                columns[u] = min(x + u, (Index)space.count[X] - 1), first[u] = min(y, (Index)space.count[Y] - 1);
            }
            add_offsets<K, X>(space, operand, columns, first);
            if (load_whole<false, true>(operand, first, packs)) return;
        }
    }
    load_by_twos<K, Y>(space, operand, packs, [&](int u) OPS_INLINE { return locate<K, Y>(space, y, x + u); });
}

// Element `e` of each of these runs.
template <int SIZE, int RUN, int N> OPS_FN Pack<SIZE, N> row_of(const Pack<SIZE, RUN> (&columns)[N], int e) {
    Pack<SIZE, N> row;
    if constexpr (SIZE == 1 && N == 4) {
        // Two rows share each pair, so a word takes two instructions.
        auto pair = [&](int u) OPS_INLINE {
            return __byte_perm(columns[u].words[e / 4], columns[u + 1].words[e / 4], e % 4 < 2 ? 0x5140 : 0x7362);
        };
        row.words[0] = __byte_perm(pair(0), pair(2), e % 2 ? 0x7632 : 0x5410);
    } else {
        OPS_UNROLL for (int u = 0; u < N; u++) row.put(u, columns[u].get(e));
    }
    return row;
}

// A thread's part in a block's tile.
//
// With `lead`, the output is contiguous along x, and the block writes each row from its own aligned
// address. The tile then begins so many elements early, and overlaps the next by as many.
template <class K> struct Tile {
    typedef typename K::Index Index;
    static constexpr u32 RUN = K::RUN, UNROLL = K::UNROLL, WIDTH = K::TILE_WIDTH;
    static constexpr u32 HEIGHT = K::THREADS * UNROLL * RUN / WIDTH, RUNS_WIDE = WIDTH / RUN, RUNS_HIGH = HEIGHT / RUN;

    const Space& space;
    u32 lead;
    Index left, top;
    // The thread loads the columns from (`column_x`, `column_y`) on, and stores a run in each of the
    // rows from (`row_x`, `row_y`) on.
    u32 column_x, column_y, row_x, row_y;
    // Where in the tile each of those runs starts, once it is aligned.
    u32 xs[UNROLL];
    // With `lead`, the output's offset at the left of each row.
    Index rows[UNROLL];
    // Whether an earlier input has been through the shared memory.
    bool is_in_use;

    OPS_FN Tile(const Space& space, const Grid& grid) : space(space), is_in_use(false) {
        const u32 inner = blockIdx.x, outer = blockIdx.y + gridDim.y * blockIdx.z;
        lead = K::FIT == REGULAR ? 0 : grid.lead;
        left = (Index)(grid.shortcut == Y_FIRST ? outer : inner) * (WIDTH - lead) - lead;
        top = (Index)(grid.shortcut == Y_FIRST ? inner : outer) * HEIGHT;
        column_x = threadIdx.x / RUNS_HIGH * UNROLL, column_y = threadIdx.x % RUNS_HIGH * RUN;
        row_x = threadIdx.x % RUNS_WIDE * RUN, row_y = threadIdx.x / RUNS_WIDE * UNROLL;
    }

    // Whether its runs lie where the next tile overlaps this one.
    OPS_FN bool is_spare() const { return row_x >= WIDTH - lead; }

    template <class T> OPS_FN void align_to(Tensor<T> output) {
        Index ys[UNROLL];
        OPS_UNROLL for (u32 u = 0; u < UNROLL; u++) ys[u] = top + row_y + u, rows[u] = left;
        if (lead) add_offsets<K, Y>(space, output.operand, ys, rows);
        OPS_UNROLL for (u32 u = 0; u < UNROLL; u++) {
            const u32 address = (u32)((u64)output.operand.base / sizeof(T) + rows[u]);
            xs[u] = row_x + (lead && !is_spare() ? -address & (lead - 1) : 0);
        }
    }

    // Most threads of a plain transpose need no runs, so they are located only where they are used.
    OPS_FN Run<K> run(int u) const {
        Run<K> run = locate<K, X>(space, left + xs[u], top + row_y + u);
        run.live &= !is_spare();
        return run;
    }

    // Trades the thread's columns for its rows.
    template <class Whole> OPS_FN void transpose(uint4* shared, Whole (&packs)[UNROLL]) {
        // Each run's worth of rows is followed by a run of padding, which moves the next to other banks.
        auto row = [&](u32 y) OPS_INLINE { return Whole::as_elements(shared) + (y * WIDTH + y / RUN * RUN); };
        if (is_in_use) __syncthreads();
        is_in_use = true;
        OPS_UNROLL for (u32 e = 0; e < RUN; e++) row_of(packs, e).store_aligned(row(column_y) + e * WIDTH + column_x);
        __syncthreads();
        OPS_UNROLL for (u32 u = 0; u < UNROLL; u++) {
            if constexpr (K::FIT == REGULAR) packs[u].load_aligned(row(row_y) + u * WIDTH + xs[u]);
            else packs[u].load_within(row(row_y) + u * WIDTH, xs[u]);
        }
    }

    // Gives `held` the input's elements for the thread's runs. It has the columns, if there are any.
    template <class T> OPS_FN void load_rows(uint4*, Scalar<T>, Scalar<T>&) {}
    template <class T> OPS_FN void load_rows(uint4* shared, Tensor<T> input, Held<K, T>& held) {
        if (input.operand.access == ALONG_Y) return transpose(shared, held.packs);
        if (input.operand.access == SCALAR) return;
        load_by_twos<K, X>(space, input.operand, held.packs, [&](int u) OPS_INLINE { return run(u); });
    }

    template <class T, class... Inputs> OPS_FN void store(Tensor<T> output, const Inputs&... held) const {
        Pack<sizeof(T), RUN> packs[UNROLL];
        OPS_UNROLL for (u32 u = 0; u < UNROLL; u++) packs[u] = compute<K, T>(u, held...);
        if (HAS_SHORTCUTS<K> && lead && as_signed(left) >= 0 && left + WIDTH <= (Index)space.count[X]) {
            OPS_UNROLL for (u32 u = 0; u < UNROLL; u++) {
                auto* to = element_at<sizeof(T)>(output.operand, rows[u] + xs[u]);
                if (!is_spare() && top + row_y + u < (Index)space.count[Y]) packs[u].store_aligned(to);
            }
            return;
        }
        OPS_UNROLL for (u32 done = 0; done < UNROLL; done += PAIR) {
            Run<K> runs[PAIR];
            OPS_UNROLL for (u32 u = 0; u < PAIR; u++) runs[u] = run(done + u);
            const Places<K, X, sizeof(T), PAIR> places(space, output.operand, runs);
            OPS_UNROLL for (u32 u = 0; u < PAIR; u++) places.store(u, packs[done + u]);
        }
    }
};

template <class K, class T, class... Inputs>
OPS_FN void tiled(const Space& space, const Grid& grid, Tensor<T> output, Inputs... inputs) {
    Tile<K> tile(space, grid);
    __shared__ uint4 shared[Tile<K>::HEIGHT * Tile<K>::RUNS_WIDE + Tile<K>::RUNS_HIGH];
    auto load = [&](const Operand& operand, auto& packs) OPS_INLINE {
        if (operand.access != ALONG_Y) return;
        load_columns<K>(space, operand, tile.left + tile.column_x, tile.top + tile.column_y, packs);
    };
    [&](auto... held) OPS_INLINE {
        tile.align_to(output);
        (tile.load_rows(shared, inputs, held), ...);
        tile.store(output, held...);
    }(fetch<K>(inputs, load)...);
}

}  // namespace ops
