// Marsaglia's XORWOW generator, seeded and laid out as cuRAND's is.

struct curandStateXORWOW {
    unsigned d, v[5];
    int boxmuller_flag, boxmuller_flag_double;
    float boxmuller_extra;
    double boxmuller_extra_double;
};
typedef curandStateXORWOW curandStateXORWOW_t, curandState, curandState_t;

namespace simt_random {
// The 160 bits that shift, or a polynomial over GF(2).
struct _Bits { unsigned __word[5]; };

__device__ __forceinline__ void __shift(unsigned (&__v)[5]) {
    unsigned __t = __v[0] ^ __v[0] >> 2;
    for (int __i = 0; __i < 4; __i++) __v[__i] = __v[__i + 1];
    __v[4] ^= __v[4] << 4 ^ __t ^ __t << 1;
}

// Multiplies by x, modulo the characteristic polynomial of that shift.
__device__ __forceinline__ void __times_x(unsigned (&__v)[5]) {
    const unsigned __modulus[] = {0x00060001, 0x08610030, 0x00062121, 0x0f3c0035, 0x00000f0e}, __carry = 0 - (__v[4] >> 31);
    for (int __i = 4; __i >= 0; __i--) __v[__i] = (__v[__i] << 1 | (__i ? __v[__i - 1] >> 31 : 0)) ^ (__modulus[__i] & __carry);
}

// Applies the polynomial to `start`, where x is one step of either kind.
template <void _Step(unsigned (&)[5])> __device__ inline _Bits __apply(_Bits __polynomial, _Bits __start) {
    _Bits __sum = {};
    for (unsigned __word : __polynomial.__word) {
        for (int __bit = 0; __bit < 32; __bit++, _Step(__start.__word)) {
            for (int __i = 0; __i < 5; __i++) __sum.__word[__i] ^= __start.__word[__i] & (0 - (__word >> __bit & 1));
        }
    }
    return __sum;
}

// Makes `count` jumps. A jump of n steps is x to the n, and its square is twice as long.
__device__ inline void __jump(curandState* __state, _Bits __length, unsigned long long __count) {
    _Bits __now;
    memcpy(&__now, __state->v, sizeof __now);
    for (; __count != 0; __count >>= 1) {
        if (__count & 1) __now = __apply<__shift>(__length, __now);
        if (__count > 1) __length = __apply<__times_x>(__length, __length);
    }
    memcpy(__state->v, &__now, sizeof __now);
}
}

__device__ __forceinline__ unsigned curand(curandState* __state) {
    simt_random::__shift(__state->v);
    return __state->v[4] + (__state->d += 362437);
}
__device__ __forceinline__ void skipahead(unsigned long long __count, curandState* __state) {
    simt_random::__jump(__state, {{2}}, __count);
    __state->d += 362437 * (unsigned)__count;
}
// Subsequences are 2 to the 67 steps apart.
__device__ __forceinline__ void skipahead_sequence(unsigned long long __count, curandState* __state) {
    simt_random::__jump(__state, {{0x26294934, 0x77bbc248, 0x1a87dad0, 0x930052d4, 0x947e6dd2}}, __count);
}
__device__ inline void curand_init(unsigned long long __seed, unsigned long long __sequence, unsigned long long __offset, curandState* __state) {
    unsigned __a = ((unsigned)__seed ^ 0xaad26b49) * 1099087573u, __b = ((unsigned)(__seed >> 32) ^ 0xf7dcefdd) * 2591861531u;
    *__state = {6615241 + __a + __b, {123456789 + __a, 362436069 ^ __a, 521288629 + __b, 88675123 ^ __b, 5783321 + __a}, 0, 0, 0, 0};
    skipahead_sequence(__sequence, __state), skipahead(__offset, __state);
}
