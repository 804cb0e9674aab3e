// Philox4x32-10, and the distributions that are made of its blocks. `cpu.rs` takes the same steps, each of
// which is exact or correctly rounded, and so gives the same bits.

namespace ops {
namespace random {

enum Distribution { BITS, UNIFORM, NORMAL };

// `mod.rs` has the same struct.
struct Draw {
    char* output;
    Outer<1> elements;
    u64 len, seed, subsequence, offset;
    u64 *counter, *taken;
    u64 blocks, is_dense;
};

OPS_FN void philox(u64 seed, u64 subsequence, u64 block, u32 (&words)[4]) {
    u32 a = (u32)block, b = (u32)(block >> 32), c = (u32)subsequence, d = (u32)(subsequence >> 32);
    OPS_UNROLL for (u32 round = 0; round < 10; round++) {
        const u64 first = (u64)a * 0xd2511f53u, second = (u64)c * 0xcd9e8d57u;
        a = (u32)(second >> 32) ^ b ^ ((u32)seed + round * 0x9e3779b9u), b = (u32)second;
        c = (u32)(first >> 32) ^ d ^ ((u32)(seed >> 32) + round * 0xbb67ae85u), d = (u32)first;
    }
    words[0] = a, words[1] = b, words[2] = c, words[3] = d;
}

OPS_FN f32 fused(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
OPS_FN f64 fused(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

// The first `TERMS` terms of a power series.
template <int TERMS, class F, class... Rest> OPS_FN F series(F x, f64 first, Rest... rest) {
    if constexpr (TERMS == 1) return (F)first;
    else return fused(series<TERMS - 1>(x, rest...), x, (F)first);
}

// The Box-Muller transform.
template <class F> OPS_FN void normal_pair(Bits<sizeof(F)> for_radius, Bits<sizeof(F)> for_angle, F& x, F& y) {
    typedef Bits<sizeof(F)> Word;
    constexpr int WIDTH = 8 * sizeof(F), FRACTION = WIDTH == 32 ? 23 : 52, TERMS = WIDTH == 32 ? 5 : 9;
    constexpr F STEP = WIDTH == 32 ? 0x1p-32 : 0x1p-64;

    // With u = m * 2^e and m near 1, log m is 2 atanh s.
    const Word u = to_bits<F>(fused((F)for_radius, STEP, STEP / 2));
    const auto e = as_signed(u - to_bits<F>((F)0.7071067811865476)) >> FRACTION;
    const F m = from_bits<F>(u - ((Word)e << FRACTION)), s = (m - 1) / (m + 1);
    const F atanh = fn::mul(s, series<WIDTH == 32 ? 5 : 10>(fn::mul(s, s), 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9,
                                                            1.0 / 11, 1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19));
    const F radius = fn::sqrt(fused((F)(i32)e, (F)-1.3862943611198906, fn::mul(atanh, (F)-4)));

    // The angle is so many right angles, and up to half of one more or less.
    const u32 quadrant = (u32)((for_angle + ((Word)1 << (WIDTH - 3))) >> (WIDTH - 2));
    const F t = fn::mul((F)as_signed(for_angle << 2), STEP), square = fn::mul(t, t);
    const F sin = fn::mul(t, series<TERMS>(square, 1.5707963267948966, -0.6459640975062463, 0.07969262624616705,
                                           -0.004681754135318688, 0.00016044118478735983, -3.598843235212085e-06,
                                           5.692172921967927e-08, -6.688035109811468e-10, 6.0669357311061955e-12));
    const F cos = series<TERMS>(square, 1.0, -1.2337005501361697, 0.25366950790104803, -0.02086348076335296,
                                0.0009192602748394266, -2.5202042373060607e-05, 4.710874778818172e-07,
                                -6.386603083791852e-09, 6.565963114979473e-11);
    const F signed_radius = quadrant & 2 ? -radius : radius;
    x = fn::mul(signed_radius, quadrant & 1 ? -sin : cos), y = fn::mul(signed_radius, quadrant & 1 ? cos : sin);
#if SIMT_HIP
    // The products must be rounded before they are rounded to 16 bits, and AMD can do both in one step.
    asm("" : "+v"(x), "+v"(y));
#endif
}

template <class T> constexpr u32 KEPT_BITS = ~0u;
template <> constexpr u32 KEPT_BITS<f16> = ~0u << 13;
template <> constexpr u32 KEPT_BITS<bf16> = ~0u << 16;

// Cutting bits off, where rounding would reach 1.
template <class T> OPS_FN f32 uniform(u32 word) {
    return __uint_as_float(__float_as_uint((f32)(word >> 8) * 0x1p-24f) & KEPT_BITS<T>);
}
template <class T> OPS_FN f64 uniform(u64 word) { return (f64)(word >> 11) * 0x1p-53; }

// A thread makes 16 bytes, which for 16-bit floats take two blocks.
template <class T, Distribution DISTRIBUTION, int THREADS> OPS_FN void draw(const Draw& call) {
    constexpr int RUN = 16 / sizeof(T), BLOCKS = sizeof(T) == 2 ? 2 : 1, EACH = RUN / BLOCKS;
    const u64 thread = (u64)block_index() * THREADS + threadIdx.x, first = thread * RUN;
    if (first >= call.len) return;
    const u64 start = call.offset + (call.taken ? *call.taken : 0) + thread * BLOCKS;
    Pack<sizeof(T), RUN> run;
    if constexpr (DISTRIBUTION == BITS) {
        philox(call.seed, call.subsequence, start, run.words);
    } else {
        Value<T> values[RUN];
        OPS_UNROLL for (int b = 0; b < BLOCKS; b++) {
            Pack<16 / EACH, EACH> block;
            philox(call.seed, call.subsequence, start + b, block.words);
            OPS_UNROLL for (int e = 0; e < EACH; e += 2) {
                Value<T> &x = values[b * EACH + e], &y = values[b * EACH + e + 1];
                if constexpr (DISTRIBUTION == NORMAL) normal_pair(block.get(e), block.get(e + 1), x, y);
                else x = uniform<T>(block.get(e)), y = uniform<T>(block.get(e + 1));
            }
        }
        OPS_UNROLL for (int e = 0; e < RUN; e++) run.put(e, to_bits<T>(values[e]));
    }
    if (call.is_dense && first + RUN <= call.len) return run.store_aligned((T*)call.output + first);

    // Shifting the run down keeps it in registers, in a loop that keeps the code small.
    u64 low = run.words[0] | (u64)run.words[1] << 32, high = run.words[2] | (u64)run.words[3] << 32;
    OPS_KEEP_LOOP for (u64 index = first; index < first + RUN && index < call.len; index++) {
        i64 offset[1];
        call.elements.offsets(index, offset);
        ((typename Unit<sizeof(T)>::Type*)call.output)[offset[0]] = low;
        if constexpr (sizeof(T) == 8) low = high;
        else low = low >> 8 * sizeof(T) | high << (64 - 8 * sizeof(T)), high >>= 8 * sizeof(T);
    }
}

OPS_FN void take(const Draw& call) {
    const u64 first = *call.counter;
    *call.taken = first, *call.counter = first + call.blocks;
}

}  // namespace random
}  // namespace ops
