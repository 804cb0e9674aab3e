// Loads, shuffles and atomics of SIMT_H and SIMT_H2.

SIMT_FN SIMT_H __ldg(const SIMT_H* __at) { return SIMT_FROM_BITS(__ldg(&__at->__x)); }
SIMT_FN SIMT_H2 __ldg(const SIMT_H2* __at) { return SIMT_UNPACK(__ldg((const unsigned*)__at)); }

// The other back ends shuffle any small type. These take a number of lanes as NVRTC's own do, or
// shuffling an integer would be ambiguous.
#if SIMT_CUDA
#define SIMT_SHUFFLE(name, lanes) \
    SIMT_FN SIMT_H name(unsigned __mask, SIMT_H __a, lanes __lane, int __width = 32) { \
        return SIMT_FROM_BITS(name(__mask, (unsigned)__a.__x, __lane, __width)); \
    } \
    SIMT_FN SIMT_H2 name(unsigned __mask, SIMT_H2 __a, lanes __lane, int __width = 32) { \
        return SIMT_UNPACK(name(__mask, simt_pack(__a), __lane, __width)); \
    }
SIMT_SHUFFLE(__shfl_sync, int) SIMT_SHUFFLE(__shfl_xor_sync, int)
SIMT_SHUFFLE(__shfl_up_sync, unsigned) SIMT_SHUFFLE(__shfl_down_sync, unsigned)
#endif

SIMT_EXTRA SIMT_H atomicAdd(SIMT_H* __at, SIMT_H __a) {
#ifdef SIMT_PTX_ATOMIC
    asm volatile("atom.add.noftz." SIMT_PTX_ATOMIC " %0, [%1], %0;" : "+h"(__a.__x) : "l"(__at) : "memory");
    return __a;
#else
    unsigned* __word = (unsigned*)((char*)__at - ((unsigned long long)__at & 2));
    unsigned __shift = ((unsigned long long)__at & 2) * 8, __seen = *(volatile unsigned*)__word;
    for (;;) {
        SIMT_H __old = SIMT_FROM_BITS((unsigned short)(__seen >> __shift));
        unsigned __sum = SIMT_NAME(__, _as_ushort)(__hadd(__old, __a)), __expected = __seen;
        __seen = atomicCAS(__word, __expected, (__expected & ~(0xffffu << __shift)) | __sum << __shift);
        if (__seen == __expected) return __old;
    }
#endif
}
SIMT_EXTRA SIMT_H2 atomicAdd(SIMT_H2* __at, SIMT_H2 __a) {
    SIMT_H __low = atomicAdd((SIMT_H*)__at, SIMT_H(__a.x));
    return SIMT_H2(__low, atomicAdd((SIMT_H*)__at + 1, SIMT_H(__a.y)));
}
