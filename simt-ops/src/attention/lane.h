// The matrix instructions of `matmul/core.h`, turned so that a lane's sums lie in the rows that it has the queries of.
// Its scores then become the next product's operand where they are, and the keys only need taking in the same order.

namespace ops {
namespace attention {

using matmul::SIDE;
typedef Pack<2, 8> Chunk;

template <class T> struct Halves {
    typedef T In;
    typedef attention::Chunk Chunk;
    static constexpr bool TF32 = false;
};
template <class T> using Core = matmul::Core<Halves<T>>;

// A step's keys or values in shared memory. Chunks are swizzled, so that no access of NVIDIA's has a bank conflict.
template <int KEYS, int HEAD> struct Stage {
    uint4 chunks[KEYS][HEAD / 8];

    OPS_FN uint4* at(u32 key, u32 chunk) { return &chunks[key][chunk ^ (key % 2 * 4 + key % 8 / 2)]; }
};

template <class T> struct Lane;

#if OPS_PTX_ARCH
template <class T> struct Lane {
    typedef Core<T> C;
    // A lane has sums in this many rows, in runs of this many neighbours.
    static constexpr int ROWS = 2, RUN = 2;

    // In which of the lane's rows, and in which column, a sum is.
    static OPS_FN int row(int s) { return s / 2 % 2; }
    static OPS_FN u32 column(u32 lane, int s) { return C::column(lane, s); }
    static OPS_FN void multiply(f32 (&sums)[8], const Chunk (&rows)[2], const Chunk (&columns)[2]) { C::multiply(sums, rows, columns); }

    // Combines a number from each lane of a row.
    template <class F> static OPS_FN f32 fold(f32 x, u32, F combine) {
        x = combine(x, __shfl_xor_sync(~0u, x, 1));
        return combine(x, __shfl_xor_sync(~0u, x, 2));
    }

    // Rounds two squares of weights to an operand.
    static OPS_FN void round(Chunk (&own)[2], const f32 (*weights)[8], u32) {
        OPS_UNROLL for (int i = 0; i < 8; i++) {
            const f32* pair = &weights[i / 4][i % 4 * 2];
            own[i % 2].words[i / 2] = pair_bits<T>(pair[0], pair[1]);
        }
    }

    // Loads a square's columns of the 32 values from `first` on.
    template <class S> static OPS_FN void load_values(Chunk (&own)[2], S& stage, u32 first, int square, u32 lane) {
        OPS_UNROLL for (int i = 0; i < 2; i++) ptx::load_matrices<true>(own[i].words, stage.at(first + lane, 2 * square + i));
    }
};

#elif OPS_CORE
// Here a lane's sums lie down one column, so every product is done as its transpose.
template <class T> struct Lane {
    typedef Core<T> C;
    static constexpr int ROWS = 1, RUN = C::IS_REPEATED ? 1 : 2;

    static OPS_FN int row(int) { return 0; }
    static OPS_FN u32 column(u32 lane, int s) { return C::row(lane, s); }
    static OPS_FN void multiply(f32 (&sums)[C::SUMS], const Chunk (&rows)[C::CHUNKS], const Chunk (&columns)[C::CHUNKS]) {
        C::multiply(sums, columns, rows);
    }

    // The dialect's shuffles span only 32 lanes.
    static OPS_FN f32 from_lane(f32 x, u32 lane) { return __int_as_float(__builtin_amdgcn_ds_bpermute(4 * lane, __float_as_int(x))); }
    template <class F> static OPS_FN f32 fold(f32 x, u32 lane, F combine) {
        OPS_UNROLL for (int distance = SIDE; distance < C::LANES; distance *= 2) x = combine(x, from_lane(x, lane ^ distance));
        return x;
    }

    static OPS_FN void round(Chunk (&own)[C::CHUNKS], const f32 (*weights)[C::SUMS], u32 lane) {
        auto weight = [=](int i) OPS_INLINE { return weights[i / C::SUMS][i % C::SUMS]; };
        OPS_UNROLL for (int w = 0; w < 4 * C::CHUNKS; w++) {
            u32& word = own[w / 4].words[w % 4];
            if constexpr (C::IS_REPEATED) word = pair_bits<T>(from_lane(weight(w), lane % SIDE), from_lane(weight(w), lane | SIDE));
            else word = pair_bits<T>(weight(2 * w), weight(2 * w + 1));
        }
    }

    template <class S> static OPS_FN void load_values(Chunk (&own)[C::CHUNKS], S& stage, u32 first, int square, u32 lane) {
        OPS_UNROLL for (int e = 0; e < 8 * C::CHUNKS; e++) {
            const u32 key = C::IS_REPEATED ? e : e / C::SUMS * SIDE + column(lane, e % C::SUMS);
            own[e / 8].put(e % 8, ((const u16*)stage.at(first + key, 2 * square + lane / 8 % 2))[lane % 8]);
        }
    }
};
#endif

}  // namespace attention
}  // namespace ops
