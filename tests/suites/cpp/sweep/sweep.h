// What the expressions of functions.txt may use, and how their arguments and results travel.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef __half f16;
typedef __nv_bfloat16 bf16;
typedef float f32;
typedef double f64;

#define FN __device__ __forceinline__
#define ALL 0xffffffff

template <class T> struct Pair { typedef __half2 Type; };
template <> struct Pair<bf16> { typedef __nv_bfloat162 Type; };

template <class T> FN T from_bits(u64 bits) {
    T value;
    memcpy((void*)&value, &bits, sizeof value);
    return value;
}

template <class T> FN u64 bits_of(T value) {
    u64 bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

// The first letter of a type's name in Rust.
template <class T> FN char letter(T) { return T(0.5) > 0 ? 'f' : T(-1) < 0 ? 'i' : 'u'; }
FN char letter(bool) { return '?'; }
FN char letter(f16) { return 'f'; }
FN char letter(bf16) { return 'b'; }

// Stores a result's bits, and then its type.
template <class T> FN void result(u64* words, T value) {
    words[0] = bits_of(value), words[1] = letter(value) << 8 | 8 * sizeof value;
}

FN bool is_subnormal(float x) { return x != 0 && fabsf(x) < FLT_MIN; }

// What `operation` leaves at `p`, which holds `x` at first and is the upper part of `cell`. It gives
// 77 unless the operation returns `x` and leaves the rest of the cell alone.
template <class T, class Operation> FN T updated(u64* cell, T x, Operation operation) {
    T* p = (T*)(cell + 1) - 1;
    *(volatile u64*)cell = bits_of(x) << (64 - 8 * sizeof x);
    T old = operation(p);
    u64 now = *(volatile u64*)cell, upper = now >> (64 - 8 * sizeof x);
    bool is_sound = bits_of(old) == bits_of(x) && upper << (64 - 8 * sizeof x) == now;
    return is_sound ? from_bits<T>(upper) : T(77);
}
#define GLOBAL(...) updated(cells + thread, x, [&](T* p) -> T { return __VA_ARGS__; })
#define SHARED(...) updated(shared + threadIdx.x, x, [&](T* p) -> T { return __VA_ARGS__; })
