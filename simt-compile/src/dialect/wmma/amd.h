// AMD's matrix instructions, for products of 16 x 16 x 16 with 16-bit floats.

#if (defined(__GFX11__) || defined(__GFX12__)) && __AMDGCN_WAVEFRONT_SIZE != 64
#define SIMT_HAS_WMMA 1
#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__) || defined(__gfx9_4_generic__)
#define SIMT_HAS_MFMA 1
#endif

#if SIMT_HAS_WMMA || SIMT_HAS_MFMA
namespace nvcuda {
namespace wmma {
namespace detail {

template <class Element, int Length> using Vector = Element __attribute__((ext_vector_type(Length)));
// Four elements of 16 bits.
typedef Vector<int, 2> Four;
struct Eight { Four low, high; };

#if SIMT_HAS_MFMA
template <class Element> SIMT_CALL Vector<float, 4> multiply(Four a, Four b) {
    Vector<float, 4> zero = 0;
    if constexpr (is<Element, __half>) {
        return __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Vector<_Float16, 4>, a), __builtin_bit_cast(Vector<_Float16, 4>, b), zero, 0, 0, 0);
    } else {
        return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Vector<short, 4>, a), __builtin_bit_cast(Vector<short, 4>, b), zero, 0, 0, 0);
    }
}

// Gives the wave's other warp the second of two values if the caller is in the first warp, and else the first.
template <class Value> SIMT_CALL void trade(Value& first, Value& second) {
    int lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    Value got = simt_warp::by_words(lane < 32 ? second : first, [=](int word) { return __builtin_amdgcn_ds_bpermute((lane ^ 32) * 4, word); });
    first = lane < 32 ? first : got, second = lane < 32 ? got : second;
}

// The instruction takes all 64 lanes, so a wave's two warps do each other's products together. One that
// has branched away from the other must do without.
template <class Element> SIMT_CALL bool multiply(float (&sums)[8], Eight a, Eight b) {
    if (__builtin_amdgcn_ballot_w64(true) != ~0ull) return false;
    trade(a.low, a.high), trade(b.low, b.high);
    Vector<float, 4> low = multiply<Element>(a.low, b.low), high = multiply<Element>(a.high, b.high);
    trade(low, high);
#pragma unroll
    for (int i = 0; i < 4; i++) sums[i] += low[i], sums[i + 4] += high[i];
    return true;
}
#else
#if defined(__GFX11__)
// Here both halves of the warp must hold the whole row.
struct Inputs { Eight low, high; };
SIMT_CALL Inputs inputs(Eight own) {
    Eight other = simt_warp::by_words(own, [](int word) { return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xfedcba98, false, false); });
    return {simt_lane() < 16 ? own : other, simt_lane() < 16 ? other : own};
}
#define SIMT_WMMA(type) __builtin_amdgcn_wmma_f32_16x16x16_##type##_w32
#else
typedef Eight Inputs;
SIMT_CALL Inputs inputs(Eight own) { return own; }
#define SIMT_WMMA(type) __builtin_amdgcn_wmma_f32_16x16x16_##type##_w32_gfx12
#endif

template <class Element> SIMT_CALL bool multiply(float (&sums)[8], Eight a, Eight b) {
    typedef Vector<_Float16, sizeof(Inputs) / 2> Halves;
    typedef Vector<short, sizeof(Inputs) / 2> Shorts;
    auto out = __builtin_bit_cast(Vector<float, 8>, sums);
    if constexpr (is<Element, __half>) out = SIMT_WMMA(f16)(__builtin_bit_cast(Halves, inputs(a)), __builtin_bit_cast(Halves, inputs(b)), out);
    else out = SIMT_WMMA(bf16)(__builtin_bit_cast(Shorts, inputs(a)), __builtin_bit_cast(Shorts, inputs(b)), out);
    memcpy(sums, &out, sizeof out);
    return true;
}
#undef SIMT_WMMA
#endif

template <class Element, class LayoutA, class LayoutB>
SIMT_CALL bool multiply_natively(float (&sums)[8], const fragment<matrix_a, 16, 16, 16, Element, LayoutA>& a,
                                 const fragment<matrix_b, 16, 16, 16, Element, LayoutB>& b) {
    return multiply<Element>(sums, __builtin_bit_cast(Eight, a), __builtin_bit_cast(Eight, b));
}
}
}
}
#endif
