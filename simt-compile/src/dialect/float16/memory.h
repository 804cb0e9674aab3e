// Loads, stores, shuffles and atomics of SIMT_H and SIMT_H2.

// The other back ends have these for any small type. The shuffles take a number of lanes as NVRTC's
// own do, or shuffling an integer would be ambiguous.
#if SIMT_CUDA
#define SIMT_LOAD_16(name) \
    SIMT_EXTRA SIMT_H name(const SIMT_H* __at) { return SIMT_FROM_BITS(name(&__at->__x)); } \
    SIMT_EXTRA SIMT_H2 name(const SIMT_H2* __at) { return SIMT_UNPACK(name((const unsigned*)__at)); }
SIMT_LOAD_16(__ldg) SIMT_LOAD_16(__ldca) SIMT_LOAD_16(__ldcg) SIMT_LOAD_16(__ldcs) SIMT_LOAD_16(__ldlu) SIMT_LOAD_16(__ldcv)
#define SIMT_STORE_16(name) \
    SIMT_EXTRA void name(SIMT_H* __at, SIMT_H __a) { name(&__at->__x, __a.__x); } \
    SIMT_EXTRA void name(SIMT_H2* __at, SIMT_H2 __a) { name((unsigned*)__at, simt_pack(__a)); }
SIMT_STORE_16(__stwb) SIMT_STORE_16(__stcg) SIMT_STORE_16(__stcs) SIMT_STORE_16(__stwt)

#define SIMT_SHUFFLE(name, lanes) \
    SIMT_EXTRA SIMT_H name(unsigned __mask, SIMT_H __a, lanes __lane, int __width = 32) { \
        return SIMT_FROM_BITS(name(__mask, (unsigned)__a.__x, __lane, __width)); \
    } \
    SIMT_EXTRA SIMT_H2 name(unsigned __mask, SIMT_H2 __a, lanes __lane, int __width = 32) { \
        return SIMT_UNPACK(name(__mask, simt_pack(__a), __lane, __width)); \
    }
SIMT_SHUFFLE(__shfl_sync, int) SIMT_SHUFFLE(__shfl_xor_sync, int)
SIMT_SHUFFLE(__shfl_up_sync, unsigned) SIMT_SHUFFLE(__shfl_down_sync, unsigned)
#endif

// Adds a pair to the word that holds it, and returns the old pair. Only the bits of `mask` change.
SIMT_EXTRA SIMT_H2 simt_add_in_word(unsigned* __word, SIMT_H2 __a, unsigned __mask) {
    for (unsigned __seen = *(volatile unsigned*)__word;;) {
        unsigned __old = __seen, __sum = simt_pack(__hadd2_rn(SIMT_UNPACK(__old), __a));
        __seen = atomicCAS(__word, __old, (__old & ~__mask) | (__sum & __mask));
        if (__seen == __old) return SIMT_UNPACK(__old);
    }
}
SIMT_EXTRA SIMT_H atomicAdd(SIMT_H* __at, SIMT_H __a) {
#if SIMT_CPU
    // The other half of the word may lie outside the buffer, or be another thread's.
    return SIMT_FROM_BITS(simt_host::update(&__at->__x, [=](unsigned short __old) {
        return __hadd2_rn(SIMT_H2(SIMT_FROM_BITS(__old), __a), SIMT_H2(__a, __a)).x.__x;
    }));
#endif
    SIMT_PTX(700, 900, __a, asm volatile("atom.add.noftz" SIMT_PTX_TYPE " %0, [%1], %0;" : "+h"(__a.__x) : "l"(__at) : "memory")) {
        unsigned __offset = (unsigned long long)__at & 2;
        SIMT_H2 __old = simt_add_in_word((unsigned*)((char*)__at - __offset), SIMT_H2(__a, __a), 0xffffu << 8 * __offset);
        return __offset ? __old.y : __old.x;
    }
}
SIMT_EXTRA SIMT_H2 atomicAdd(SIMT_H2* __at, SIMT_H2 __a) {
    SIMT_PTX(600, 900, SIMT_UNPACK(__r), unsigned __r = simt_pack(__a);
             asm volatile("atom.add.noftz" SIMT_PTX_TYPE "x2 %0, [%1], %0;" : "+r"(__r) : "l"(__at) : "memory"))
    return simt_add_in_word((unsigned*)__at, __a, 0xffffffff);
}
