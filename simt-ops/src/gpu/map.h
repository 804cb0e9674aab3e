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

template <class K, class T, class Index, class... Inputs>
OPS_FN void apply_at(const Space& space, Index x, Index y, Tensor<T> output, Inputs... inputs) {
    *element_of<K>(space, output, x, y) = to_bits<T>(K::apply(value_at<K>(space, inputs, x, y)...));
}

// Any layout and any size, in the least code: each thread takes one element.
template <class K, class T, class... Inputs>
OPS_FN void scalar(const Space& space, const Grid&, Tensor<T> output, Inputs... inputs) {
    const u64 position = (u64)block_index() * K::THREADS + threadIdx.x;
    if (position < space.count[X]) apply_at<K>(space, position, (u64)0, output, inputs...);
}

// Small elements that must be loaded singly, as when channels are interleaved or taken apart. Runs are
// half as long as elsewhere, so that a warp's load spans fewer cache lines. A thread's runs are whole
// rows apart, so that it divides only to find the first.
//
// The output is contiguous along x, which is one long row, or many rows of `splits` elements. Each 32
// threads take a chunk, and `splits` chunks take turns: along y in the first case, and along x in the
// second.
template <class K, class T, class... Inputs>
OPS_FN void interleaved(const Space& space, const Grid& grid, Tensor<T> output, Inputs... inputs) {
    constexpr u32 RUN = K::RUN, ROWS = 32 * RUN;
    const u32 chunk = block_index() * (K::THREADS / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    const u32 round = chunk / grid.splits, turn = chunk % grid.splits, tile = round % grid.tiles;
    const u32 count = (u32)space.count[X];
    const bool has_rows = space.inner[X] < count;
    const u32 y = has_rows ? round / grid.tiles : round / grid.tiles * grid.splits + turn;
    if (y >= (u32)space.count[Y]) return;
    const u32 apart = has_rows ? ROWS * grid.splits : ROWS;
    const u32 unshifted = tile * K::UNROLL * apart + (has_rows ? turn * ROWS : 0) + lane * RUN;

    // The elements before and after the output's aligned runs get a thread each.
    auto* const row = element_at<sizeof(T)>(output.operand, offset_of<K, Y>(space, output.operand, y));
    const u32 head = -(u32)((u64)row / sizeof(T)) % RUN, body = (count - head) / RUN * RUN;
    if (unshifted < (count - body) * RUN) apply_at<K>(space, lane < head ? lane : body + lane, y, output, inputs...);
    if (unshifted >= body) return;

    // The first run stands in for those past the end.
    const u32 x = head + unshifted;
    i32 steps[K::UNROLL];
    OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) steps[u] = unshifted + u * apart < body ? u : 0;
    auto load = [&](const Operand& operand, auto& packs) OPS_INLINE {
        constexpr int SIZE = sizeof *packs[0].as_elements(nullptr);
        const u32 across = offset_of<K, Y>(space, operand, y);
        const u32 along = (u32)operand.step[slot(X, 0)], between = has_rows ? (u32)operand.step[slot(X, 1)] : 0;
        const i32 step = apart * along + ROWS * between;
        const auto* first = element_at<SIZE>(operand, across + x);
        if (along == 1 && between == 0 && (u64)first % (RUN * SIZE) == 0) {
            OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) packs[u].load_aligned(first + (i64)steps[u] * step);
            return;
        }
        auto gather = [&](auto distance) OPS_INLINE {
            OPS_UNROLL for (u32 e = 0; e < RUN; e++) {
                const u32 offset = across + (x + e) * along + divide(space, slot(X, 0), x + e) * between;
                first = element_at<SIZE>(operand, offset);
                OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) packs[u].put(e, first[distance(u)]);
            }
        };
        // A constant distance is a part of the load's instruction.
        if (step == ROWS && steps[K::UNROLL - 1]) return gather([](int u) OPS_INLINE { return u * 32 * K::RUN; });
        gather([&](int u) OPS_INLINE { return (i64)steps[u] * step; });
    };
    [&](const auto&... held) OPS_INLINE {
        OPS_UNROLL for (int u = 0; u < K::UNROLL; u++) {
            const auto pack = compute<K, T>(u, held...);
            if (steps[u] == u) pack.store_aligned(row + (x + u * apart));
        }
    }(fetch<K>(inputs, load)...);
}

}  // namespace ops
