// Softmax, the norms, argmax and argmin. `cpu.rs` must give the same answers, within the stated bounds.
//
// A team of threads holds a piece of a row in registers, and folds it twice into a summary. If the piece is
// the whole row, it then writes the results. Otherwise it leaves the summary for a later pass, in which
// each thread brings one piece's summary to the same two folds.

namespace ops {
namespace rows {

constexpr int OUTPUT = 0, INPUT = 1, WEIGHT = 2, BIAS = 3;

// `pass.rs` has the same struct, and says what each field is.
struct Pass {
    char* bases[4];
    i64 steps[4];
    Outer<4> outer;
    u64 rows, len, pieces;
    const void* from;
    u64 parts, part_len;
    void* to;
    f64 root_epsilon;
    u32 team_log2, index_bytes;
};

OPS_FN f32 greater(f32 a, f32 b) { return ::fmaxf(a, b); }
OPS_FN f64 greater(f64 a, f64 b) { return ::fmax(a, b); }
OPS_FN u64 at_most(u64 a, u64 b) { return a < b ? a : b; }

// Gives the addresses of a thread's runs in one tensor, in turn.
struct Cursor {
    char* address;
    i64 apart;

    OPS_FN void* next() {
        char* own = address;
        OPS_ASSUME_GLOBAL(own);
        address += apart;
        return own;
    }
};

// One thread's share of a pass. It holds up to `ITEMS` elements, in runs of `RUN_LEN` neighbours. A kernel
// that takes only whole rows has about an eighth fewer instructions.
template <class T, int THREADS, int ITEMS, int RUN_LEN, bool IS_WHOLE> struct Share {
    typedef T Element;
    typedef Value<T> V;
    typedef Pack<sizeof(T), RUN_LEN> Run;
    static constexpr int LEN = ITEMS, RUN = RUN_LEN, RUNS = ITEMS / RUN;

    const Pass& pass;
    const bool merges, is_last;
    u32 team, lane, runs;
    u64 row, piece, start, part;
    bool is_live, has_part;
    i64 offsets[4];
    Run held[RUNS];

    OPS_FN Share(const Pass& pass, bool writes_rows)
        : pass(pass), merges(!IS_WHOLE && pass.from), is_last(IS_WHOLE || !pass.to) {
        team = 1u << pass.team_log2, lane = threadIdx.x & (team - 1);
        row = (u64)block_index() * (blockDim.x >> pass.team_log2) + (threadIdx.x >> pass.team_log2), piece = 0;
        if (!IS_WHOLE && pass.pieces > 1) row = block_index() / (u32)pass.pieces, piece = block_index() % (u32)pass.pieces;
        is_live = row < pass.rows;
        pass.outer.offsets(is_live ? row : 0, offsets);
        part = (is_last ? 0 : piece * THREADS) + lane;
        has_part = merges && is_live && part < pass.parts;

        const bool holds = is_live && (!merges || (writes_rows && is_last));
        start = piece * (THREADS * ITEMS) + lane * RUN;
        runs = holds ? (piece_len() / RUN + team - 1 - lane) >> pass.team_log2 : 0;
        Cursor input = cursor(INPUT);
        each_run([&](int u) OPS_INLINE { held[u].load_aligned(input.next()); });
    }

    OPS_FN u32 piece_len() const {
        return (u32)(IS_WHOLE ? pass.len : at_most(pass.len - piece * (THREADS * ITEMS), THREADS * ITEMS));
    }

    // How many elements the summary of the thread, and that of its team, stand for.
    OPS_FN u64 part_len() const { return has_part ? at_most(pass.len - part * pass.part_len, pass.part_len) : 0; }
    OPS_FN u64 team_len() const {
        return merges ? at_most(pass.len - (part - lane) * pass.part_len, THREADS * pass.part_len) : piece_len();
    }

    template <class F> OPS_FN void each_run(F visit) const {
        OPS_UNROLL for (int u = 0; u < RUNS; u++) if (u < runs) visit(u);
    }
    static OPS_FN V at(const Run (&runs)[RUNS], int i) { return from_bits<T>(runs[i / RUN].get(i % RUN)); }
    template <class F> OPS_FN void each(F visit) const {
        each_run([&](int u) OPS_INLINE { OPS_UNROLL for (int i = u * RUN; i < (u + 1) * RUN; i++) visit(i, at(held, i)); });
    }

    OPS_FN Cursor cursor(int tensor) const {
        const i64 step = RUN > 1 ? 1 : pass.steps[tensor];
        return {pass.bases[tensor] + (offsets[tensor] + (i64)start * step) * (i64)sizeof(T), step * team * (RUN * (i64)sizeof(T))};
    }

    template <class F> static OPS_FN Run results(int u, F result) {
        Run run;
        if constexpr (sizeof(T) == 2 && RUN > 1) {
            OPS_UNROLL for (int e = 0; e < RUN; e += 2) run.words[e / 2] = pair_bits<T>(result(u * RUN + e), result(u * RUN + e + 1));
        } else {
            OPS_UNROLL for (int e = 0; e < RUN; e++) run.put(e, to_bits<T>(result(u * RUN + e)));
        }
        return run;
    }

    // Gives each thread its team's totals. Each call has a `combine` of its own type, and so its own shared memory.
    template <class Total, int N, class F> OPS_FN void fold(Total (&totals)[N], F combine) const {
        auto trade = [&](u32 apart) OPS_INLINE {
            OPS_UNROLL for (int n = 0; n < N; n++) {
                totals[n] = combine(n, totals[n], __shfl_xor_sync(0xffffffffu, totals[n], apart));
            }
        };
        if (team >= 32) trade(1), trade(2), trade(4), trade(8), trade(16);
        OPS_KEEP_LOOP for (u32 apart = 1; apart < team % 32; apart *= 2) trade(apart);
        if (team <= 32) return;
        __shared__ Total of_warps[THREADS / 32][N];
        if (lane % 32 == 0) OPS_UNROLL for (int n = 0; n < N; n++) of_warps[threadIdx.x / 32][n] = totals[n];
        __syncthreads();
        const u32 first = (threadIdx.x - lane) / 32;
        OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = of_warps[first][n];
        OPS_KEEP_LOOP for (u32 warp = first + 1; warp < first + team / 32; warp++) {
            OPS_UNROLL for (int n = 0; n < N; n++) totals[n] = combine(n, totals[n], of_warps[warp][n]);
        }
    }

    template <class Summary> OPS_FN Summary brought(Summary otherwise) const {
        if (!has_part) return otherwise;
        return ((const Summary*)pass.from)[row * pass.parts + part];
    }

    // Returns whether the summary is for a later pass.
    template <class Summary> OPS_FN bool leaves(Summary summary) const {
        if (!is_last && is_live && lane == 0) ((Summary*)pass.to)[row * pass.pieces + piece] = summary;
        return !is_last;
    }
};

template <class S, bool IS_LOG> OPS_FN void softmax(const Pass& pass) {
    typedef typename S::V V;
    struct Summary { V peak, sum; };
    auto exp = [](V x) OPS_INLINE {
        if constexpr (sizeof(typename S::Element) == 2) return rough::exp2(x * rough::LOG2_E);
        else return fn::exp(x);
    };
    S own(pass, true);
    const Summary part = own.brought(Summary{lowest<V>(), 0});

    V peak[1] = {part.peak};
    own.each([&](int, V x) OPS_INLINE { peak[0] = greater(peak[0], x); });
    own.fold(peak, [](int, V a, V b) OPS_INLINE { return greater(a, b); });
    // A piece of nothing but -inf must have a sum of 0, and not NaN.
    const V base = peak[0] == lowest<V>() ? 0 : peak[0];

    V sum[1] = {0}, powers[S::LEN];
    own.each([&](int i, V x) OPS_INLINE { sum[0] += powers[i] = exp(x - base); });
    if (own.merges) sum[0] = part.sum * exp(part.peak - base);
    own.fold(sum, [](int, V a, V b) OPS_INLINE { return a + b; });
    if (own.leaves(Summary{peak[0], sum[0]})) return;

    const V common = IS_LOG ? fn::log(sum[0]) : 1 / sum[0];
    auto result = [&](int i) OPS_INLINE { return IS_LOG ? S::at(own.held, i) - base - common : powers[i] * common; };
    Cursor output = own.cursor(OUTPUT);
    own.each_run([&](int u) OPS_INLINE { S::results(u, result).store_aligned(output.next()); });
}

// A power of two near `peak`, or its inverse. Values are measured in that unit, so that no square
// overflows or vanishes.
template <class V> OPS_FN V unit_of(V peak, bool is_inverse) {
    constexpr int FRACTION = sizeof(V) == 4 ? 23 : 52, ONE = sizeof(V) == 4 ? 127 : 1023;
    const int own = (int)(to_bits<V>(peak) >> FRACTION), exponent = own < 1 ? 1 : own < 2 * ONE ? own : 2 * ONE - 1;
    return from_bits<V>((Bits<sizeof(V)>)(is_inverse ? 2 * ONE - exponent : exponent) << FRACTION);
}

// The mean is `centre`, which is only near it, plus `offset`: one number would lose a small spread
// about a large mean. `offset` and `squares`, which are about the mean, are in the peak's unit.
template <class S, bool IS_CENTRED> OPS_FN void norm(const Pass& pass) {
    typedef typename S::V V;
    struct Summary { V peak, centre, offset, squares; };
    constexpr int N = IS_CENTRED ? 2 : 1;
    S own(pass, true);
    typename S::Run weights[S::RUNS], biases[S::RUNS];
    Cursor weight = own.cursor(WEIGHT);
    auto load_weights = [&](int u) OPS_INLINE {
        if (pass.bases[WEIGHT]) weights[u].load_aligned(weight.next());
        else weights[u].fill(to_bits<typename S::Element>(1));
    };
    // A layer norm is short of instructions, so it spends its registers on keeping the row widened. An RMS norm has
    // its weights on their way while the row is folded.
    if (!IS_CENTRED && own.is_last) own.each_run(load_weights);
    const Summary part = own.brought(Summary{});
    const V root_epsilon = (V)pass.root_epsilon, count = (V)own.team_len(), part_count = (V)own.part_len();

    V first[N] = {root_epsilon};
    const V each = 1 / count;
    own.each([&](int, V x) OPS_INLINE {
        first[0] = greater(first[0], fn::abs(x));
        if constexpr (IS_CENTRED) first[1] += x * each;
    });
    first[0] = greater(first[0], part.peak);
    if (IS_CENTRED && own.merges) first[N - 1] = part.centre * (part_count * each);
    own.fold(first, [](int n, V a, V b) OPS_INLINE { return n == 0 ? greater(a, b) : a + b; });
    const V peak = first[0], scale = unit_of(peak, true);
    const V centre = IS_CENTRED ? greater(-peak, -greater(-peak, -first[N - 1])) : 0, shift = centre * scale;
    auto measure = [&](V x) OPS_INLINE { return IS_CENTRED ? x * scale - shift : x * scale; };

    V sums[N] = {}, values[S::LEN];
    own.each([&](int i, V x) OPS_INLINE {
        const V away = values[i] = measure(x);
        sums[0] += away * away;
        if constexpr (IS_CENTRED) sums[1] += away;
    });
    if (own.merges) {
        const V ratio = scale * unit_of(part.peak, false), away = measure(part.centre) + part.offset * ratio;
        sums[0] = part.squares * ratio * ratio + part_count * away * away;
        if constexpr (IS_CENTRED) sums[1] = part_count * away;
    }
    own.fold(sums, [](int, V a, V b) OPS_INLINE { return a + b; });
    const V offset = IS_CENTRED ? sums[N - 1] / count : 0;
    const V squares = IS_CENTRED ? sums[0] - sums[N - 1] * offset : sums[0];
    if (own.leaves(Summary{peak, centre, offset, squares})) return;

    // The floor gives a row with no spread 0, where epsilon is 0 or too small for the unit.
    const V floor = unit_of((V)0, false), variance = squares * each + fn::sqr(root_epsilon * scale);
    const V least = variance < floor ? floor : variance;
    const V factor = sizeof(typename S::Element) == 2 ? ::rsqrtf((f32)least) : 1 / fn::sqrt(least);
    auto weighted = [&](int i) OPS_INLINE {
        return (IS_CENTRED ? values[i] - offset : measure(S::at(own.held, i))) * factor * S::at(weights, i);
    };
    auto biased = [&](int i) OPS_INLINE { return weighted(i) + S::at(biases, i); };
    Cursor bias = own.cursor(BIAS), output = own.cursor(OUTPUT);
    own.each_run([&](int u) OPS_INLINE {
        if (IS_CENTRED) load_weights(u);
        if (pass.bases[BIAS]) biases[u].load_aligned(bias.next());
        // Adding -0 changes nothing, and a layer norm seldom lacks biases.
        else biases[u].fill(to_bits<typename S::Element>(-0.0));
        (IS_CENTRED || pass.bases[BIAS] ? S::results(u, biased) : S::results(u, weighted)).store_aligned(output.next());
    });
}

// The first fold finds the best value, which is NaN if any is, and the second its first place.
template <class S, bool IS_MAX> OPS_FN void find(const Pass& pass) {
    typedef typename S::V V;
    struct Summary { V best; u64 index; };
    constexpr u32 RUN = S::RUN, NOWHERE = ~0u;
    auto better = [](int, V a, V b) OPS_INLINE { return IS_MAX ? fn::maximum(a, b) : fn::minimum(a, b); };
    S own(pass, false);
    const Summary part = own.brought(Summary{IS_MAX ? lowest<V>() : highest<V>(), ~0ull});

    V best[1] = {part.best};
    own.each([&](int, V x) OPS_INLINE { best[0] = better(0, best[0], x); });
    own.fold(best, better);
    auto is_best = [&](V x) OPS_INLINE { return x == best[0] || x != x; };

    u32 first = NOWHERE;
    own.each([&](int i, V x) OPS_INLINE { if (first == NOWHERE && is_best(x)) first = i; });
    u64 index[1] = {is_best(part.best) ? part.index : ~0ull};
    if (first != NOWHERE) index[0] = own.start + first / RUN * RUN * own.team + first % RUN;
    own.fold(index, [](int, u64 a, u64 b) OPS_INLINE { return at_most(a, b); });
    if (own.leaves(Summary{best[0], index[0]}) || !own.is_live || own.lane != 0) return;

    if (pass.index_bytes == 4) ((u32*)pass.bases[OUTPUT])[own.offsets[OUTPUT]] = (u32)index[0];
    else ((u64*)pass.bases[OUTPUT])[own.offsets[OUTPUT]] = index[0];
}

}  // namespace rows
}  // namespace ops
