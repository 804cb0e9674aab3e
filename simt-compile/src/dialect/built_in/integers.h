// The rarer functions of whole words.
#if !defined(SIMT_INTEGERS_H) && !SIMT_CUDA
#define SIMT_INTEGERS_H

SIMT_EXTRA int __hadd(int __a, int __b) { return ((long long)__a + __b) >> 1; }
SIMT_EXTRA int __rhadd(int __a, int __b) { return ((long long)__a + __b + 1) >> 1; }
SIMT_EXTRA unsigned __uhadd(unsigned __a, unsigned __b) { return ((long long)__a + __b) >> 1; }
SIMT_EXTRA unsigned __urhadd(unsigned __a, unsigned __b) { return ((long long)__a + __b + 1) >> 1; }

SIMT_EXTRA unsigned __funnelshift_lc(unsigned __low, unsigned __high, unsigned __shift) {
    return __shift < 32 ? __funnelshift_l(__low, __high, __shift) : __low;
}
SIMT_EXTRA unsigned __funnelshift_rc(unsigned __low, unsigned __high, unsigned __shift) {
    return __shift < 32 ? __funnelshift_r(__low, __high, __shift) : __high;
}

// The place of the set bit that is `offset` from `base`, upwards or downwards, counting `base` itself.
SIMT_EXTRA unsigned __fns(unsigned __mask, unsigned __base, int __offset) {
    if (__offset == 0) return __mask >> __base & 1 ? __base : ~0u;
    for (int __step = __offset > 0 ? 1 : -1; __base < 32; __base += __step) {
        if ((__mask >> __base & 1) && (__offset -= __step) == 0) return __base;
    }
    return ~0u;
}

#endif
