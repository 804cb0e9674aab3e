// Finds elements, and moves them between memory and registers.
//
// A launch covers positions (x, y). Each of the two axes stands for a group of the tensors'
// dimensions, and an element's offset is the sum of what each contributes. A thread works on runs:
// `K::RUN` neighbours along one axis, which where the layout allows are one access of 16 bytes.
//
// `K` is the kernel's class, which `source.rs` writes. The structs are those of `space.rs`, `choice.rs`
// and `grid.rs`.

// Without this, a parameter that is indexed at run time is first copied to each thread's stack.
#if SIMT_CUDA && __CUDA_ARCH__ >= 700 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1107
#define OPS_PARAMETER const __grid_constant__
#define OPS_ASSUME_GLOBAL(pointer) __builtin_assume(__isGlobal(pointer))
#else
#define OPS_PARAMETER const
#define OPS_ASSUME_GLOBAL(pointer)
#endif

namespace ops {

constexpr int X = 0, Y = 1, SLOTS = 8;

struct Space {
    u64 magic[SLOTS];
    u32 shift[SLOTS];
    u64 count[2];
    u64 inner[2];
};

struct Grid {
    u64* counters;
    void* partials;
    u32 tiles, splits, lead;
    u16 x_threads_log2, shortcut;
};

// All that a flat kernel takes: which operands are scalars, and each one's address or bits.
struct Flat {
    u32 count, scalars;
    char* bases[16];
};

constexpr u32 ALONG_Y = 1, SCALAR = 2;

struct Operand {
    char* base;
    i64 step[SLOTS];
    // A run may be read in aligned pairs of words if it starts at one of so many offsets, from the first on.
    i64 first_roomy;
    u64 roomy;
    u16 rank[2];
    u32 access;
};

// What the host has found true of every run.
enum Fit { DENSE, REGULAR, ANY };
// Whether a kernel has quicker paths for plain matrices. Those of 64 bits do without, and stay smaller.
template <class K> constexpr bool HAS_SHORTCUTS = K::FIT == ANY && sizeof(typename K::Index) == 4;

// The slot of an axis's dimension, counted from the innermost.
constexpr int slot(int axis, int dimension) { return axis == X ? dimension : SLOTS - 1 - dimension; }

OPS_FN u32 divide(const Space& space, int slot, u32 i) {
    return __umulhi(i, (u32)space.magic[slot]) >> space.shift[slot];
}
OPS_FN u64 divide(const Space& space, int slot, u64 i) {
    return __umul64hi(i, space.magic[slot]) >> space.shift[slot];
}

OPS_FN i32 as_signed(u32 i) { return (i32)i; }
OPS_FN i64 as_signed(u64 i) { return (i64)i; }

OPS_FN u32 block_index() { return blockIdx.x + gridDim.x * blockIdx.y; }

// Adds to each offset what its position along the axis contributes. Positions are used up.
template <class K, int AXIS, class Index, int N>
OPS_FN void add_offsets(const Space& space, const Operand& operand, Index (&at)[N], Index (&offsets)[N]) {
    auto add = [&](int d) OPS_INLINE {
        OPS_UNROLL for (int e = 0; e < N; e++) {
            if (d > 0) at[e] = divide(space, slot(AXIS, d - 1), at[e]);
            offsets[e] += at[e] * (Index)operand.step[slot(AXIS, d)];
        }
    };
    if constexpr (AXIS < K::AXES) add(0);
    if constexpr (AXIS < K::AXES && K::FIT != DENSE) {
        if (operand.rank[AXIS] == 1) return;
        add(1);
        OPS_KEEP_LOOP for (int d = 2; d < operand.rank[AXIS]; d++) add(d);
    }
}

template <class K, int AXIS, class Index>
OPS_FN Index offset_of(const Space& space, const Operand& operand, Index position) {
    Index at[1] = {position}, offsets[1] = {};
    add_offsets<K, AXIS>(space, operand, at, offsets);
    return offsets[0];
}

// The unsigned or vector type of so many bytes.
template <int BYTES> struct Unit;
template <> struct Unit<1> { typedef u8 Type; };
template <> struct Unit<2> { typedef u16 Type; };
template <> struct Unit<4> { typedef u32 Type; };
template <> struct Unit<8> { typedef u64 Type; };
template <> struct Unit<16> { typedef uint4 Type; };

// `N` elements of `SIZE` bytes, as they lie in memory.
template <int SIZE, int N> struct Pack {
    static constexpr int BYTES = SIZE * N, WORDS = (BYTES + 3) / 4;
    typedef typename Unit<SIZE>::Type Element;
    u32 words[WORDS];

    static OPS_FN Element* as_elements(void* memory) { return (Element*)memory; }

    OPS_FN Bits<SIZE> get(int e) const {
        if constexpr (SIZE == 8) return words[2 * e] | (u64)words[2 * e + 1] << 32;
        else return (Element)(words[e * SIZE / 4] >> e * SIZE % 4 * 8);
    }

    // Elements must be put in order.
    OPS_FN void put(int e, Bits<SIZE> bits) {
        u32& word = words[e * SIZE / 4];
        if constexpr (SIZE == 8) words[2 * e + 1] = (u32)(bits >> 32);
        word = e * SIZE % 4 == 0 ? (u32)bits : word | (u32)bits << e * SIZE % 4 * 8;
    }

    OPS_FN void fill(Bits<SIZE> bits) {
        if constexpr (SIZE < 4) {
            OPS_UNROLL for (u32& word : words) word = bits * (SIZE == 1 ? 0x01010101u : 0x00010001u);
        } else {
            OPS_UNROLL for (int e = 0; e < N; e++) put(e, bits);
        }
    }

    OPS_FN void load_aligned(const void* from) {
        auto unit = *(const typename Unit<BYTES>::Type*)from;
        if constexpr (BYTES == 16) words[0] = unit.x, words[1] = unit.y, words[2] = unit.z, words[3] = unit.w;
        else if constexpr (BYTES == 8) words[0] = (u32)unit, words[1] = (u32)(unit >> 32);
        else words[0] = unit;
    }

    OPS_FN void store_aligned(void* to) const {
        auto* unit = (typename Unit<BYTES>::Type*)to;
        if constexpr (BYTES == 16) *unit = make_uint4(words[0], words[1], words[2], words[3]);
        else if constexpr (BYTES == 8) *unit = words[0] | (u64)words[1] << 32;
        else *unit = words[0];
    }

    // The word that starts so many bytes, modulo 4, into these two.
    static OPS_FN u32 funnel(u32 low, u32 high, u32 bytes) { return __funnelshift_r(low, high, bytes * 8); }

    // Small elements come in the aligned units of `W` words that hold them, of which `spill` is the last.
    // They are in place after `settle`, which is apart so that several loads can be in flight.
    static constexpr bool IS_SHIFTED = SIZE < 4 && BYTES >= 4;

    template <int W> OPS_FN void load_unaligned(const Element* from, Pack<4, W>& spill) {
        if constexpr (IS_SHIFTED) {
            const u32 before = (u32)(u64)from % (4 * W);
            const u32* aligned = (const u32*)((const char*)from - before);
            OPS_UNROLL for (int w = 0; w < WORDS; w += W) {
                Pack<4, W> unit;
                unit.load_aligned(aligned + w);
                OPS_UNROLL for (int i = 0; i < W; i++) words[w + i] = unit.words[i];
            }
            if (before) spill.load_aligned(aligned + WORDS);
        } else {
            OPS_UNROLL for (int e = 0; e < N; e++) put(e, from[e]);
        }
    }

    template <int W> OPS_FN void settle(const Element* from, const Pack<4, W>& spill) {
        if constexpr (IS_SHIFTED) {
            const u32 before = (u32)(u64)from % (4 * W);
            auto loaded = [&](int w) OPS_INLINE { return w < WORDS ? words[w % WORDS] : spill.words[w % W]; };
            u32 held[WORDS + 1];
            OPS_UNROLL for (int w = 0; w <= WORDS; w++) held[w] = before < 4 ? loaded(w) : loaded(w + 1);
            OPS_UNROLL for (int w = 0; w < WORDS; w++) words[w] = funnel(held[w], held[w + 1], before);
        }
    }

    // Loads from element `first` on of an aligned array.
    OPS_FN void load_within(const Element* array, u32 first) {
        if constexpr (IS_SHIFTED) {
            const u32* aligned = (const u32*)array + first * SIZE / 4;
            const u32 last = first * SIZE % 4 ? aligned[WORDS] : 0;
            OPS_UNROLL for (int w = 0; w < WORDS; w++) {
                words[w] = funnel(aligned[w], w + 1 < WORDS ? aligned[w + 1] : last, first * SIZE);
            }
        } else {
            OPS_UNROLL for (int e = 0; e < N; e++) put(e, array[first + e]);
        }
    }

    OPS_FN void store_unaligned(Element* to) const {
        if constexpr (!IS_SHIFTED) {
            OPS_UNROLL for (int e = 0; e < N; e++) to[e] = get(e);
        } else {
            u32 tail = (u64)to & 3, head = -tail & 3;
            u32* aligned = (u32*)((char*)to + head);
            OPS_UNROLL for (int w = 0; w + 1 < WORDS; w++) aligned[w] = funnel(words[w], words[w + 1], head);
            if (!tail) aligned[WORDS - 1] = words[WORDS - 1];
            OPS_UNROLL for (u32 e = 0; e + 1 < 4 / SIZE; e++) {
                if (e * SIZE < head) to[e] = get(e);
                if (e * SIZE < tail) to[N - 1 - e] = get(N - 1 - e);
            }
        }
    }
};

template <class K> struct Run {
    // It may be a little below zero.
    typename K::Index start;
    // The position along the other axis.
    typename K::Index across;
    // Whether some of it is in range, and whether all of it is.
    bool live, whole;
};

template <class K, int AXIS>
OPS_FN Run<K> locate(const Space& space, typename K::Index start, typename K::Index across) {
    typedef typename K::Index Index;
    Index count = (Index)space.count[AXIS];
    bool is_within = K::AXES == 1 || across < (Index)space.count[1 - AXIS];
    if (K::FIT == REGULAR) return {start, across, is_within && start < count, true};
    bool live = is_within && as_signed(start) > -K::RUN && as_signed(start) < as_signed(count);
    return {start, across, live, start < count && count - start >= K::RUN};
}

template <int SIZE, class Index> OPS_FN auto* element_at(const Operand& operand, Index offset) {
    auto* element = (typename Unit<SIZE>::Type*)operand.base + as_signed(offset);
    OPS_ASSUME_GLOBAL(element);
    return element;
}

// Whether the words that hold a run lie within the operand's memory, and are not written.
template <class Index> OPS_FN bool has_room(const Operand& operand, Index first) {
    return first - (Index)operand.first_roomy < (Index)operand.roomy;
}

// Loads contiguous runs with none of the checks of `Places`, which cost more instructions than memory
// leaves time for. It gives up on runs at the very ends of the operand. Reading small elements `IN_PAIRS`
// of words takes fewer turns in the cache, and more registers.
template <bool IS_IN_RANGE, bool IN_PAIRS, int SIZE, int RUN, class Index, int N>
OPS_FN bool load_whole(const Operand& operand, const Index (&first)[N], Pack<SIZE, RUN> (&packs)[N]) {
    if constexpr (Pack<SIZE, RUN>::IS_SHIFTED || !IS_IN_RANGE) {
        bool is_roomy = true;
        OPS_UNROLL for (Index offset : first) is_roomy &= has_room(operand, offset);
        if (!is_roomy) return false;
    }
    Pack<4, IN_PAIRS && SIZE * RUN >= 8 ? 2 : 1> spills[N] = {};
    OPS_UNROLL for (int u = 0; u < N; u++) packs[u].load_unaligned(element_at<SIZE>(operand, first[u]), spills[u]);
    OPS_UNROLL for (int u = 0; u < N; u++) packs[u].settle(element_at<SIZE>(operand, first[u]), spills[u]);
    return true;
}

// Where one operand has its elements of a thread's `N` runs. Branches that depend on the operand
// stand outside the loops over runs, so that no load waits for an earlier one.
template <class K, int AXIS, int SIZE, int N> struct Places {
    typedef typename K::Index Index;
    typedef Pack<SIZE, K::RUN> Whole;
    typedef typename Whole::Element Element;
    // A run that is not even is taken four elements at a time, in a loop that keeps code small.
    static constexpr int PIECE = K::RUN < 4 ? K::RUN : 4;
    typedef Pack<SIZE, PIECE> Piece;

    const Space& space;
    const Operand& operand;
    const Run<K> (&runs)[N];
    Index step, across[N], first[N];
    // Whether the run is live, and its elements are all `step` apart.
    bool is_even[N];

    OPS_FN Places(const Space& space, const Operand& operand, const Run<K> (&runs)[N])
        : space(space), operand(operand), runs(runs), step((Index)operand.step[slot(AXIS, 0)]) {
        Index positions[N];
        OPS_UNROLL for (int u = 0; u < N; u++) positions[u] = runs[u].across, across[u] = 0;
        add_offsets<K, 1 - AXIS>(space, operand, positions, across);
        OPS_UNROLL for (int u = 0; u < N; u++) {
            positions[u] = runs[u].start, first[u] = across[u];
            is_even[u] = runs[u].live && runs[u].whole;
        }
        if (K::FIT == ANY && operand.rank[AXIS] > 1) {
            const Index inner = (Index)space.inner[AXIS];
            OPS_UNROLL for (int u = 0; u < N; u++) {
                is_even[u] &= positions[u] - divide(space, slot(AXIS, 0), positions[u]) * inner + K::RUN <= inner;
            }
        }
        add_offsets<K, AXIS>(space, operand, positions, first);
    }

    OPS_FN Element* at(Index offset) const { return element_at<SIZE>(operand, offset); }

    OPS_FN bool are_aligned() const {
        u32 bits = 0;
        OPS_UNROLL for (int u = 0; u < N; u++) bits |= (u32)(u64)operand.base + (u32)first[u] * SIZE;
        return K::FIT != ANY || bits % Whole::BYTES == 0;
    }

    // Positions out of range get the offset of the last one.
    OPS_FN void piece_offsets(int u, int done, Index (&offsets)[PIECE]) const {
        Index positions[PIECE], last = (Index)space.count[AXIS] - 1;
        OPS_UNROLL for (int e = 0; e < PIECE; e++) {
            Index position = runs[u].start + done + e;
            positions[e] = position < last ? position : last, offsets[e] = across[u];
        }
        add_offsets<K, AXIS>(space, operand, positions, offsets);
    }

    OPS_FN void load(Whole (&packs)[N]) const {
        // The even runs that are still to be loaded, an element at a time.
        bool is_left[N];
        OPS_UNROLL for (int u = 0; u < N; u++) is_left[u] = step > 1;
        if (step == 0) {
            Element elements[N] = {};
            OPS_UNROLL for (int u = 0; u < N; u++) if (is_even[u]) elements[u] = *at(first[u]);
            OPS_UNROLL for (int u = 0; u < N; u++) packs[u].fill(elements[u]);
        } else if (K::FIT == REGULAR || (step == 1 && are_aligned())) {
            OPS_UNROLL for (int u = 0; u < N; u++) if (is_even[u]) packs[u].load_aligned(at(first[u]));
        } else if (step == 1) {
            Pack<4, 1> spills[N] = {};
            OPS_UNROLL for (int u = 0; u < N; u++) {
                is_left[u] = Whole::IS_SHIFTED && !has_room(operand, first[u]);
                if (is_even[u] && !is_left[u]) packs[u].load_unaligned(at(first[u]), spills[u]);
            }
            OPS_UNROLL for (int u = 0; u < N; u++) packs[u].settle(at(first[u]), spills[u]);
        }
        if constexpr (K::FIT != REGULAR) {
            OPS_UNROLL for (int u = 0; u < N; u++) {
                if (!is_even[u]) {
                    if (runs[u].live) gather(u, packs[u]);
                } else if (is_left[u]) {
                    OPS_UNROLL for (int e = 0; e < K::RUN; e++) packs[u].put(e, *at(first[u] + e * step));
                }
            }
        }
    }

    OPS_FN void gather(int u, Whole& pack) const {
        OPS_KEEP_LOOP for (int done = 0; done < K::RUN; done += PIECE) {
            Index offsets[PIECE];
            piece_offsets(u, done, offsets);
            Piece piece;
            OPS_UNROLL for (int e = 0; e < PIECE; e++) piece.put(e, *at(offsets[e]));
            constexpr int KEPT = Whole::WORDS - Piece::WORDS;
            OPS_UNROLL for (int w = 0; w < KEPT; w++) pack.words[w] = pack.words[w + Piece::WORDS];
            OPS_UNROLL for (int w = 0; w < Piece::WORDS; w++) pack.words[KEPT + w] = piece.words[w];
        }
    }

    OPS_FN void store(int u, const Whole& pack) const {
        if (K::FIT == REGULAR || (is_even[u] && step == 1)) {
            Element* to = at(first[u]);
            if (K::FIT == ANY && (u64)to % Whole::BYTES != 0) pack.store_unaligned(to);
            else if (runs[u].live) pack.store_aligned(to);
        } else if (runs[u].live) {
            scatter(u, pack);
        }
    }

    OPS_FN void scatter(int u, Whole pack) const {
        OPS_KEEP_LOOP for (int done = 0; done < K::RUN; done += PIECE) {
            Index offsets[PIECE];
            piece_offsets(u, done, offsets);
            OPS_UNROLL for (int e = 0; e < PIECE; e++) {
                if (runs[u].start + done + e < (Index)space.count[AXIS]) *at(offsets[e]) = pack.get(e);
            }
            OPS_UNROLL for (int w = Piece::WORDS; w < Whole::WORDS; w++) pack.words[w - Piece::WORDS] = pack.words[w];
        }
    }
};

// A kernel's argument: a tensor or a scalar, as its operand says; or always a scalar.
template <class T> struct Tensor { const Operand& operand; };
template <class T> struct Scalar {
    const Operand& operand;
    OPS_FN Value<T> at(int, int) const { return from_bits<T>((Bits<sizeof(T)>)(u64)operand.base); }
    OPS_FN Value<T> alone(int u, int e) const { return at(u, e); }
};

template <class K, class T, class Index>
OPS_FN auto* element_of(const Space& space, Tensor<T> tensor, Index x, Index y) {
    const Operand& operand = tensor.operand;
    return element_at<sizeof(T)>(operand, offset_of<K, X>(space, operand, x) + offset_of<K, Y>(space, operand, y));
}
template <class K, class T, class Index> OPS_FN Value<T> value_at(const Space&, Scalar<T> input, Index, Index) {
    return input.at(0, 0);
}
template <class K, class T, class Index>
OPS_FN Value<T> value_at(const Space& space, Tensor<T> input, Index x, Index y) {
    if (input.operand.access == SCALAR) return Scalar<T>{input.operand}.at(0, 0);
    return from_bits<T>(*element_of<K>(space, input, x, y));
}

// An input's elements for each of a thread's runs.
template <class K, class T> struct Held {
    Pack<sizeof(T), K::RUN> packs[K::UNROLL];
    OPS_FN Value<T> at(int u, int e) const { return from_bits<T>(packs[u].get(e)); }

    // As `at`, for a value that is not packed again. A byte then takes one instruction, and not two.
    OPS_FN Value<T> alone(int u, int e) const {
#if SIMT_CUDA
        if constexpr (sizeof(T) == 1) return __byte_perm(packs[u].words[e / 4], 0, 0x4440 + e % 4);
#endif
        return at(u, e);
    }
};

template <class K, int AXIS, int SIZE>
OPS_FN void load_runs(const Space& space, const Operand& operand, const Run<K> (&runs)[K::UNROLL],
                      Pack<SIZE, K::RUN> (&packs)[K::UNROLL]) {
    Places<K, AXIS, SIZE, K::UNROLL>(space, operand, runs).load(packs);
}

// `load(operand, packs)` is called for a tensor.
template <class K, class T, class Load> OPS_FN Held<K, T> fetch(Tensor<T> input, Load load) {
    Held<K, T> held = {};
    if (input.operand.access == SCALAR) {
        OPS_UNROLL for (auto& pack : held.packs) pack.fill((Bits<sizeof(T)>)(u64)input.operand.base);
    } else {
        load(input.operand, held.packs);
    }
    return held;
}
template <class K, class T, class Load> OPS_FN Scalar<T> fetch(Scalar<T> input, Load) { return input; }

template <class K, class Input>
OPS_FN auto fetch_along_x(const Space& space, const Run<K> (&runs)[K::UNROLL], Input input) {
    return fetch<K>(input, [&](const Operand& operand, auto& packs) OPS_INLINE {
        load_runs<K, X>(space, operand, runs, packs);
    });
}

template <class K, class T> OPS_FN auto pack_values(const Value<T> (&values)[K::RUN]) {
    Pack<sizeof(T), K::RUN> pack;
    if constexpr (sizeof(T) == 2) {
        OPS_UNROLL for (int w = 0; w < pack.WORDS; w++) pack.words[w] = pair_bits<T>(values[2 * w], values[2 * w + 1]);
    } else {
        OPS_UNROLL for (int e = 0; e < K::RUN; e++) pack.put(e, to_bits<T>(values[e]));
    }
    return pack;
}

}  // namespace ops
