// The functions that are single instructions on a GPU. The fast, inexact ones are exact here.

#define SIMT_FAST(name) inline float __##name(float x) { return name(x); }
SIMT_FAST(expf) SIMT_FAST(exp10f) SIMT_FAST(logf) SIMT_FAST(log2f) SIMT_FAST(log10f)
SIMT_FAST(sinf) SIMT_FAST(cosf) SIMT_FAST(tanf)
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __powf(float x, float y) { return powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrt(double(x)); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define SIMT_ROUNDED(letter, T) \
    inline T __##letter##add_rn(T x, T y) { return x + y; } \
    inline T __##letter##sub_rn(T x, T y) { return x - y; } \
    inline T __##letter##mul_rn(T x, T y) { return x * y; } \
    inline T __##letter##div_rn(T x, T y) { return x / y; } \
    inline T __##letter##rcp_rn(T x) { return 1 / x; } \
    inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
SIMT_ROUNDED(f, float) SIMT_ROUNDED(d, double)

// How the dialect's own headers define a built-in function. Conversions to integers are there.
#define SIMT_OVERRIDE inline

#define SIMT_TO_REAL(name, T) \
    inline float __##name##2float_rn(T x) { return x; } \
    inline double __##name##2double_rn(T x) { return x; }
SIMT_TO_REAL(int, int) SIMT_TO_REAL(uint, unsigned)
SIMT_TO_REAL(ll, long long) SIMT_TO_REAL(ull, unsigned long long)
inline float __double2float_rn(double x) { return x; }

#define SIMT_BITS(Real, name, T) \
    inline T __##Real##_as_##name(Real x) { return simt_host::bit_cast<T>(x); } \
    inline Real __##name##_as_##Real(T x) { return simt_host::bit_cast<Real>(x); }
SIMT_BITS(float, int, int) SIMT_BITS(float, uint, unsigned) SIMT_BITS(double, longlong, long long)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double(simt_host::u64(high) << 32 | unsigned(low));
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    simt_host::u64 bytes = simt_host::u64(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return (simt_host::u64(high) << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (simt_host::u64(high) << 32 | low) >> (shift & 31);
}

inline int __mul24(int x, int y) {
    return unsigned(int(unsigned(x) << 8) >> 8) * unsigned(int(unsigned(y) << 8) >> 8);
}
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return simt_host::u64(x) * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return __int128_t(x) * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return __uint128_t(x) * y >> 64;
}
inline unsigned __sad(int x, int y, unsigned sum) { return unsigned(max(x, y)) - min(x, y) + sum; }
inline unsigned __usad(unsigned x, unsigned y, unsigned sum) { return max(x, y) - min(x, y) + sum; }

// Takes the place of inline assembly, and is an error only in code that is kept.
void simt_assembly() __attribute__((error("inline assembly cannot run on the CPU")));
