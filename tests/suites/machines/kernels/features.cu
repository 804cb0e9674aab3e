// What no portable source reaches. Each kernel runs as one wave, and counts its checks in `out[0]`.
// The last line that failed goes to `out[1]`.
#define KERNEL(name) extern "C" __global__ void name(unsigned* out, unsigned one)
#define CHECK(...) (atomicAdd(out, 1), (__VA_ARGS__) ? 0 : atomicExch(out + 1, __LINE__))
#define LANE ((int)threadIdx.x)
#define WAVE ((int)blockDim.x)

template <class T, int n> using Vector = T __attribute__((ext_vector_type(n)));

// AMD wrote these for its cards, with DPP, swizzles and permutes, so they are an outside witness.
extern "C" __device__ int __ockl_wfred_add_i32(int);
extern "C" __device__ int __ockl_wfred_max_i32(int);
extern "C" __device__ int __ockl_wfscan_add_i32(int, bool inclusive);

KERNEL(lanes) {
    int x = LANE * one;
    CHECK(__ockl_wfred_add_i32(x) == WAVE * (WAVE - 1) / 2);
    CHECK(__ockl_wfred_max_i32(x ^ 5) == WAVE - 1);
    CHECK(__ockl_wfscan_add_i32(x, true) == x * (x + 1) / 2);
    CHECK(__ockl_wfscan_add_i32(x, false) == x * (x - 1) / 2);

    constexpr int quad_reverse = 0x1b, row_shl_2 = 0x102, row_ror_3 = 0x123, row_mirror = 0x140;
    CHECK(__builtin_amdgcn_update_dpp(-1, x, quad_reverse, 15, 15, false) == (x ^ 3));
    CHECK(__builtin_amdgcn_update_dpp(-1, x, row_shl_2, 15, 15, false) == (x % 16 < 14 ? x + 2 : -1));
    CHECK(__builtin_amdgcn_update_dpp(-1, x, row_shl_2, 15, 15, true) == (x % 16 < 14 ? x + 2 : 0));
    CHECK(__builtin_amdgcn_update_dpp(-1, x, row_ror_3, 15, 15, false) == x / 16 * 16 + (x + 13) % 16);
    CHECK(__builtin_amdgcn_update_dpp(-1, x, row_mirror, 1, 2, false) == (x / 4 == 1 ? 15 - x : -1));
    CHECK(__builtin_amdgcn_ds_swizzle(x, 0x041f) == (x ^ 1));
    CHECK(__builtin_amdgcn_ds_swizzle(x, 0x0c5c) == (((x & 0x3c) | 2) ^ 3));
    CHECK(__builtin_amdgcn_ds_permute((x ^ 6) * 4, x) == (x ^ 6));
#if !defined(__GFX9__)
    CHECK(__builtin_amdgcn_permlanex16(-1, x, 0x76543210, 0xfedcba98, false, false) == (x ^ 16));
    CHECK(__builtin_amdgcn_permlane16(-1, x, 0x33333333, 0x44444444, false, false) == x / 16 * 16 + 3 + x / 8 % 2);
#endif
}

KERNEL(halves) {
    Vector<_Float16, 2> pair = {(_Float16)(LANE * one), (_Float16)(0.5f * one)};
    Vector<_Float16, 2> product = pair * pair.yx - pair.xx;
    CHECK(product.x == -0.5f * LANE && product.y == -0.5f * LANE);
    CHECK(__builtin_fmaf(pair.y, 3.0f * one, pair.x) == LANE + 1.5f);
    Vector<unsigned short, 2> counts = {(unsigned short)(LANE * one), (unsigned short)(65535 * one)};
    counts = __builtin_elementwise_add_sat(counts, counts.yx) >> 1;
    CHECK(counts.x == 32767 && counts.y == 32767);
}

__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(recursion) { CHECK(fibonacci(LANE % 2 + 7 * one) == (LANE % 2 ? 21 : 13)); }

KERNEL(private_memory) {
    unsigned numbers[200] = {0, one};
    for (unsigned i = 2; i < 200 * one; i++) numbers[i] = numbers[i - 1] + numbers[i - 2];
    CHECK(numbers[LANE % 2 + 11] == (LANE % 2 ? 144 : 89));
    // With one index for the whole wave, this stays in registers.
    Vector<unsigned, 32> row = LANE;
    row[one + 20] = 99;
    CHECK(row[21 * one] == 99 && row[3 * one] == LANE);
}

KERNEL(denormals) {
    float half_of_least = 1.17549435e-38f * (0.5f * one);
    CHECK((__builtin_bit_cast(unsigned, half_of_least) == 0) == FLUSHES);
    CHECK(2.2250738585072014e-308 * (0.5 * one) != 0);
    CHECK(7.0f * one / (3.0f * one) == 7.0f / 3.0f);
}

__device__ int a_at(int row, int k) { return (row * 3 + k * 5) % 7 - 3; }
__device__ int b_at(int k, int column) { return (k * k + column * 2) % 5 - 2; }

// Checks one instruction. `k_of` and `row_of` are the layouts of AMD's matrix instruction
// calculator, from an element's index and the lane's group.
template <class Input, int inputs, class Result, int results, class Multiply, class K, class Row>
__device__ void multiplies(unsigned* out, int side, int depth, Multiply multiply, K k_of, Row row_of) {
    Vector<Input, inputs> a, b;
    Vector<Result, results> c;
    int own = LANE % side, group = LANE / side;
    for (int i = 0; i < inputs; i++) a[i] = a_at(own, k_of(i, group)), b[i] = b_at(k_of(i, group), own);
    for (int i = 0; i < results; i++) c[i] = row_of(i, group) - own;
    Vector<Result, results> d = multiply(a, b, c);
    bool right = true;
    for (int i = 0; i < results; i++) {
        int row = row_of(i, group), sum = row - own;
        for (int k = 0; k < depth; k++) sum += a_at(row, k) * b_at(k, own);
        right &= d[i] == sum;
    }
    CHECK(right);
}

#define MULTIPLY(...) [](auto a, auto b, auto c) { return __VA_ARGS__; }
#define LAYOUT(...) [](int i, int group) { return __VA_ARGS__; }
#define AS(value, ...) __builtin_bit_cast(__VA_ARGS__, value)

KERNEL(matrices) {
#if defined(__GFX9__)
    auto four = LAYOUT(4 * group + i);
    multiplies<_Float16, 4, float, 4>(out, 16, 16, MULTIPLY(__builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)), four, four);
    multiplies<__bf16, 4, float, 4>(out, 16, 16,
        MULTIPLY(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k(AS(a, Vector<short, 4>), AS(b, Vector<short, 4>), c, 0, 0, 0)), four, four);
    multiplies<_Float16, 4, float, 16>(out, 32, 8, MULTIPLY(__builtin_amdgcn_mfma_f32_32x32x8f16(a, b, c, 0, 0, 0)), four,
        LAYOUT(i / 4 * 8 + 4 * group + i % 4));
    multiplies<float, 1, float, 4>(out, 16, 4, MULTIPLY(__builtin_amdgcn_mfma_f32_16x16x4f32(a[0], b[0], c, 0, 0, 0)), LAYOUT(group), four);
    multiplies<double, 1, double, 4>(out, 16, 4, MULTIPLY(__builtin_amdgcn_mfma_f64_16x16x4f64(a[0], b[0], c, 0, 0, 0)), LAYOUT(group),
        LAYOUT(4 * i + group));
#elif defined(__GFX12__)
    auto k = LAYOUT(i / 4 * 8 + 4 * group + i % 4);
    auto row = LAYOUT(8 * group + i);
    multiplies<_Float16, 8, float, 8>(out, 16, 16, MULTIPLY(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)), k, row);
    multiplies<_Float16, 8, _Float16, 8>(out, 16, 16, MULTIPLY(__builtin_amdgcn_wmma_f16_16x16x16_f16_w32_gfx12(a, b, c)), k, row);
    multiplies<signed char, 8, int, 8>(out, 16, 16,
        MULTIPLY(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, AS(a, Vector<int, 2>), true, AS(b, Vector<int, 2>), c, false)), row, row);
#elif __AMDGCN_WAVEFRONT_SIZE == 64
    multiplies<_Float16, 16, float, 4>(out, 16, 16, MULTIPLY(__builtin_amdgcn_wmma_f32_16x16x16_f16_w64(a, b, c)), LAYOUT(i), LAYOUT(4 * i + group));
#else
    auto row = LAYOUT(2 * i + group);
    multiplies<_Float16, 16, float, 8>(out, 16, 16, MULTIPLY(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c)), LAYOUT(i), row);
    multiplies<__bf16, 16, float, 8>(out, 16, 16,
        MULTIPLY(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(AS(a, Vector<short, 16>), AS(b, Vector<short, 16>), c)), LAYOUT(i), row);
    multiplies<signed char, 16, int, 8>(out, 16, 16,
        MULTIPLY(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, AS(a, Vector<int, 4>), true, AS(b, Vector<int, 4>), c, false)), LAYOUT(i), row);
#endif
}
