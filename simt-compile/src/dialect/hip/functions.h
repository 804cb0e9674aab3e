// The functions and spellings that hiprtc has built in, and CUDA lacks.
#if !defined(SIMT_HIP_FUNCTIONS_H) && !SIMT_HIP
#define SIMT_HIP_FUNCTIONS_H

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_DYNAMIC_SHARED_ATTRIBUTE

SIMT_EXTRA unsigned __lane_id() { return simt_lane(); }

#define SIMT_BIT_FIELDS(suffix, Word) \
    SIMT_EXTRA Word __bitextract_##suffix(Word __word, unsigned __offset, unsigned __width) { \
        return __word >> __offset % (8 * sizeof __word) & (((Word)1 << __width % (8 * sizeof __word)) - 1); \
    } \
    SIMT_EXTRA Word __bitinsert_##suffix(Word __word, Word __field, unsigned __offset, unsigned __width) { \
        Word __change = __field ^ __word >> __offset % (8 * sizeof __word); \
        return __word ^ __bitextract_##suffix(__change, 0, __width) << __offset % (8 * sizeof __word); \
    }
SIMT_BIT_FIELDS(u32, unsigned) SIMT_BIT_FIELDS(u64, unsigned long long)

// Stores the value unless the one there beats it, and returns the one that was there.
template <class _Word, bool _Greater, class _Real> __device__ __forceinline__ _Real simt_atomic_extreme(_Real* __at, _Real __value) {
    _Word __seen = *(volatile _Word*)__at, __expected, __bits;
    memcpy(&__bits, &__value, sizeof __bits);
    for (_Real __old;;) {
        memcpy(&__old, &(__expected = __seen), sizeof __old);
        if (!(_Greater ? __value > __old : __value < __old)) return __old;
        if ((__seen = atomicCAS((_Word*)__at, __expected, __bits)) == __expected) return __old;
    }
}
#define SIMT_REAL_ATOMICS(Real, Word) \
    SIMT_EXTRA Real unsafeAtomicAdd(Real* __at, Real __value) { return atomicAdd(__at, __value); } \
    SIMT_EXTRA Real safeAtomicAdd(Real* __at, Real __value) { return atomicAdd(__at, __value); } \
    SIMT_EXTRA Real unsafeAtomicMin(Real* __at, Real __value) { return simt_atomic_extreme<Word, false>(__at, __value); } \
    SIMT_EXTRA Real unsafeAtomicMax(Real* __at, Real __value) { return simt_atomic_extreme<Word, true>(__at, __value); } \
    SIMT_EXTRA Real safeAtomicMin(Real* __at, Real __value) { return unsafeAtomicMin(__at, __value); } \
    SIMT_EXTRA Real safeAtomicMax(Real* __at, Real __value) { return unsafeAtomicMax(__at, __value); } \
    SIMT_EXTRA Real atomicMin(Real* __at, Real __value) { return unsafeAtomicMin(__at, __value); } \
    SIMT_EXTRA Real atomicMax(Real* __at, Real __value) { return unsafeAtomicMax(__at, __value); } \
    SIMT_EXTRA Real atomicSub(Real* __at, Real __value) { return atomicAdd(__at, -__value); }
SIMT_REAL_ATOMICS(float, unsigned)
#if __CUDA_ARCH__ >= 600
SIMT_REAL_ATOMICS(double, unsigned long long)
#endif
SIMT_EXTRA void atomicAddNoRet(float* __at, float __value) { atomicAdd(__at, __value); }

// `uint64_t` is this type on Linux.
#ifdef __LP64__
#define SIMT_LONG_ATOMIC(name) \
    SIMT_EXTRA unsigned long name(unsigned long* __at, unsigned long __value) { \
        return name((unsigned long long*)__at, (unsigned long long)__value); \
    }
SIMT_LONG_ATOMIC(atomicAdd) SIMT_LONG_ATOMIC(atomicExch) SIMT_LONG_ATOMIC(atomicMin) SIMT_LONG_ATOMIC(atomicMax)
SIMT_LONG_ATOMIC(atomicAnd) SIMT_LONG_ATOMIC(atomicOr) SIMT_LONG_ATOMIC(atomicXor)
SIMT_EXTRA unsigned long atomicCAS(unsigned long* __at, unsigned long __expected, unsigned long __value) {
    return atomicCAS((unsigned long long*)__at, __expected, __value);
}
#endif

#endif
