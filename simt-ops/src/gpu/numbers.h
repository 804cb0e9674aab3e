// The element types, and conversions between them. `cpu/number.rs` must give the same answers.

// Reading these takes longer than compiling a small kernel.
#ifndef OPS_NO_HALVES
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#define OPS_FN __device__ __forceinline__
#define OPS_INLINE __attribute__((always_inline))
#define OPS_UNROLL _Pragma("unroll")
#define OPS_KEEP_LOOP _Pragma("unroll 1")

namespace ops {

typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <bool FIRST, class A, class B> struct Choose { typedef A Type; };
template <class A, class B> struct Choose<false, A, B> { typedef B Type; };

// What a register holds of an element: its bits, and the value that arithmetic works on.
template <int BYTES> using Bits = typename Choose<BYTES == 8, u64, u32>::Type;
template <class T> struct Widened { typedef T Type; };
template <> struct Widened<u8> { typedef u32 Type; };
template <> struct Widened<u16> { typedef u32 Type; };
template <> struct Widened<f16> { typedef f32 Type; };
template <> struct Widened<bf16> { typedef f32 Type; };
template <class T> using Value = typename Widened<T>::Type;

template <class T> OPS_FN Value<T> from_bits(Bits<sizeof(T)> bits) { return (Value<T>)bits; }
template <> OPS_FN f32 from_bits<f32>(u32 bits) { return __uint_as_float(bits); }
template <> OPS_FN f64 from_bits<f64>(u64 bits) { return __longlong_as_double((i64)bits); }

template <class T> OPS_FN Bits<sizeof(T)> to_bits(Value<T> x) { return (T)x; }
template <> OPS_FN u32 to_bits<f32>(f32 x) { return __float_as_uint(x); }
template <> OPS_FN u64 to_bits<f64>(f64 x) { return (u64)__double_as_longlong(x); }

#ifndef OPS_NO_HALVES
template <> OPS_FN f32 from_bits<f16>(u32 bits) { return __half2float(__ushort_as_half((u16)bits)); }
template <> OPS_FN f32 from_bits<bf16>(u32 bits) { return __uint_as_float(bits << 16); }
template <> OPS_FN u32 to_bits<f16>(f32 x) { return __half_as_ushort(__float2half_rn(x)); }
template <> OPS_FN u32 to_bits<bf16>(f32 x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }
#endif

// Two 16-bit elements as one word.
template <class T> OPS_FN u32 pair_bits(Value<T> low, Value<T> high) {
    return to_bits<T>(low) | to_bits<T>(high) << 16;
}
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
template <> OPS_FN u32 pair_bits<f16>(f32 low, f32 high) {
    u32 word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}
template <> OPS_FN u32 pair_bits<bf16>(f32 low, f32 high) {
    u32 word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}
#endif

// The nearest f32 with an odd last bit, unless it is exact. Rounding that to 16 bits gives what
// rounding the original would.
OPS_FN f32 round_to_odd(f32 x) { return x; }
OPS_FN f32 round_to_odd(f64 x) {
    f32 nearest = (f32)x;
    u32 bits = __float_as_uint(nearest);
    if (x == x && (f64)nearest != x && !(bits & 1)) bits += fabs((f64)nearest) > fabs(x) ? -1 : 1;
    return __uint_as_float(bits);
}
OPS_FN f32 round_to_odd(i64 x) {
    u64 size = x < 0 ? 0 - (u64)x : (u64)x;
    int excess = 40 - __clzll((i64)(size | 1 << 23));
    u64 kept = size >> excess;
    f32 odd = (f32)((kept | (kept << excess != size)) << excess);
    return x < 0 ? -odd : odd;
}
OPS_FN f32 round_to_odd(i32 x) { return round_to_odd((i64)x); }
OPS_FN f32 round_to_odd(u32 x) { return round_to_odd((i64)x); }

template <class T> struct Range;
template <> struct Range<u8> { static constexpr i64 LOW = 0, HIGH = 255; };
template <> struct Range<u32> { static constexpr i64 LOW = 0, HIGH = 0xffffffff; };
template <> struct Range<i32> { static constexpr i64 HIGH = 0x7fffffff, LOW = -HIGH - 1; };
template <> struct Range<i64> { static constexpr i64 HIGH = 0x7fffffffffffffff, LOW = -HIGH - 1; };

template <class T> constexpr bool IS_FLOAT = false;
template <> constexpr bool IS_FLOAT<f32> = true;
template <> constexpr bool IS_FLOAT<f64> = true;

// The greatest and the least value of a type that arithmetic works on.
template <class T> OPS_FN T highest() {
    if constexpr (IS_FLOAT<T>) return __uint_as_float(0x7f800000);
    else return (T)Range<T>::HIGH;
}
template <class T> OPS_FN T lowest() {
    if constexpr (IS_FLOAT<T>) return -highest<T>();
    else return (T)Range<T>::LOW;
}

template <class To, class From> OPS_FN Value<To> cast(From x) {
    if constexpr (IS_FLOAT<To>) {
        return (To)x;
    } else if constexpr (sizeof(To) == 2) {
        return from_bits<To>(to_bits<To>(round_to_odd(x)));
    } else {
        constexpr i64 LOW = Range<To>::LOW, HIGH = Range<To>::HIGH;
        typedef typename Choose<IS_FLOAT<From>, From, i64>::Type Compared;
        Compared y = x;
        return y >= (Compared)HIGH ? (Value<To>)HIGH
             : y > (Compared)LOW   ? (Value<To>)y
             : y == y              ? (Value<To>)LOW
                                   : 0;
    }
}

}  // namespace ops
