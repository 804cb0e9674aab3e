// Each card's matrix instructions, as one step: 16 lines of four chunks times 16 more, added to 16 x 16 sums.
//
// A sum does not care in which order k is taken, if both operands agree. So a lane holds whole chunks, which it loads
// at once, and not the scattered elements that an instruction's own numbering would give it.

namespace ops {
namespace matmul {

constexpr int SIDE = 16, STEP_CHUNKS = 4;

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;

#if OPS_PTX_ARCH
#define OPS_CORE 1
template <class K> struct Core {
    static constexpr bool EXISTS = IS_SAME<typename K::In, f16> || (OPS_PTX_ARCH >= 800 && (sizeof(typename K::In) == 2 || K::TF32));
    static constexpr int LANES = 32, CHUNKS = 2;

    // Which chunks of an operand a lane holds, and which sums.
    static OPS_FN u32 line(u32 lane, int i) { return lane / 4 + 8 * i; }
    static OPS_FN u32 chunk(u32 lane, int) { return lane % 4; }
    static OPS_FN u32 row(u32 lane, int i) { return lane / 4 + i / 2 % 2 * 8; }
    static OPS_FN u32 column(u32 lane, int i) { return lane % 4 * 2 + i % 2 + i / 4 * 8; }

    static OPS_FN u32 word(const typename K::Chunk& chunk, int w) {
#if OPS_PTX_ARCH >= 800
        if constexpr (K::TF32) return ptx::round_to_tf32(chunk.words[w]);
#endif
        return chunk.words[w];
    }

    static OPS_FN void multiply(f32 (&sums)[8], const typename K::Chunk (&a)[2], const typename K::Chunk (&b)[2]) {
        OPS_UNROLL for (int w = 0; w < 4; w += 2) {
            const u32 left[4] = {word(a[0], w), word(a[1], w), word(a[0], w + 1), word(a[1], w + 1)};
            OPS_UNROLL for (int half = 0; half < 2; half++) {
                ptx::mma<typename K::In>(sums + 4 * half, left, word(b[half], w), word(b[half], w + 1));
            }
        }
    }
};

#elif SIMT_HIP
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

// The half of a lane's chunks that one instruction takes, as `N` elements of type `T`.
template <class T, int N, class Chunks> OPS_FN Vector<T, N> half_of(const Chunks& chunks, int half) {
    Vector<u32, N / 2> words;
    OPS_UNROLL for (int w = 0; w < N / 2; w++) words[w] = chunks[(half * N / 2 + w) / 4].words[(half * N / 2 + w) % 4];
    return __builtin_bit_cast(Vector<T, N>, words);
}

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__) || defined(__gfx9_4_generic__)
#define OPS_CORE 1
#define OPS_CORE_LANES 64
#define OPS_CORE_CHUNKS 1
#define OPS_CORE_F16(a, b, sums) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0)
#ifndef __gfx908__
#define OPS_CORE_BF16(a, b, sums) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, sums, 0, 0, 0)
#endif
#elif defined(__GFX11__) && __AMDGCN_WAVEFRONT_SIZE != 64
#define OPS_CORE 1
#define OPS_CORE_LANES 32
#define OPS_CORE_CHUNKS 4
#define OPS_CORE_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define OPS_CORE_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
#elif (defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)) && __AMDGCN_WAVEFRONT_SIZE != 64
#define OPS_CORE 1
#define OPS_CORE_LANES 32
#define OPS_CORE_CHUNKS 2
#define OPS_CORE_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define OPS_CORE_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
#endif

#if OPS_CORE
// MFMA spans a whole wave of 64. For gfx11's WMMA, both halves of a wave hold every chunk.
template <class K> struct Core {
#ifdef OPS_CORE_BF16
    static constexpr bool EXISTS = sizeof(typename K::In) == 2;
#else
    static constexpr bool EXISTS = IS_SAME<typename K::In, f16>;
#endif
    static constexpr int LANES = OPS_CORE_LANES, CHUNKS = OPS_CORE_CHUNKS, SUMS = SIDE * SIDE / LANES;
    static constexpr bool IS_REPEATED = CHUNKS == STEP_CHUNKS;

    static OPS_FN u32 line(u32 lane, int) { return lane % SIDE; }
    static OPS_FN u32 chunk(u32 lane, int i) { return IS_REPEATED ? i : lane / SIDE + 2 * i; }
    static OPS_FN u32 row(u32 lane, int i) { return IS_REPEATED ? 2 * i + lane / SIDE : lane / SIDE * SUMS + i; }
    static OPS_FN u32 column(u32 lane, int) { return lane % SIDE; }

    static OPS_FN void multiply(f32 (&sums)[SUMS], const typename K::Chunk (&a)[CHUNKS], const typename K::Chunk (&b)[CHUNKS]) {
        constexpr int N = 4 * CHUNKS;
        Vector<f32, SUMS> out;
        OPS_UNROLL for (int i = 0; i < SUMS; i++) out[i] = sums[i];
        OPS_UNROLL for (int half = 0; half < 2; half++) {
            if constexpr (IS_SAME<typename K::In, f16>) out = OPS_CORE_F16((half_of<_Float16, N>(a, half)), (half_of<_Float16, N>(b, half)), out);
#ifdef OPS_CORE_BF16
            else out = OPS_CORE_BF16((half_of<short, N>(a, half)), (half_of<short, N>(b, half)), out);
#endif
        }
        OPS_UNROLL for (int i = 0; i < SUMS; i++) sums[i] = out[i];
    }
};
#endif
#endif

#if !OPS_CORE
template <class K> struct Core {
    static constexpr bool EXISTS = false;
};
#endif

}  // namespace matmul
}  // namespace ops
