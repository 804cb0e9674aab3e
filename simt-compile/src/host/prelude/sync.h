// How threads work together: barriers, fences, shuffles, votes and atomics.

SIMT_INLINE void __syncthreads(SIMT_SITE) { simt_host::barrier(site, false); }
SIMT_INLINE int __syncthreads_count(int vote, SIMT_SITE) {
    return simt_host::barrier(site, vote).yes;
}
SIMT_INLINE int __syncthreads_and(int vote, SIMT_SITE) {
    return simt_host::barrier(site, vote).no == 0;
}
SIMT_INLINE int __syncthreads_or(int vote, SIMT_SITE) {
    return simt_host::barrier(site, vote).yes != 0;
}
SIMT_INLINE void __syncwarp(simt_host::u64 mask = 0xffffffff, SIMT_SITE) {
    simt_host::exchange(site, mask, 0);
}

// A block's threads share one host thread, so only the compiler could reorder what they see.
inline void __threadfence_block() {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    simt_host::note_step(true);
}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST), __threadfence_block(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { simt_host::pause(); }

namespace simt_host {
template <class To, class From> SIMT_INLINE To bit_cast(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// The value of the lane `source`, or the caller's own if that lane takes no part.
template <class T> SIMT_INLINE T shuffle(Site site, u64 mask, T value, unsigned source) {
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    const WarpValues& warp = exchange(site, mask, bit_cast<u64>(value));
    source &= 63;
    if (warp.lanes >> source & 1) __builtin_memcpy((void*)&value, &warp.values[source], sizeof(T));
    return value;
}

// The lane that each kind of shuffle reads, in a warp that is cut into segments of `width`.
inline unsigned source(int index, int width) { return (lane() & -width) | (index & (width - 1)); }
inline unsigned source_up(unsigned delta, int width) {
    return (lane() & (width - 1)) >= delta ? lane() - delta : lane();
}
inline unsigned source_down(unsigned delta, int width) {
    return (lane() & (width - 1)) + (u64)delta < (u64)width ? lane() + delta : lane();
}
inline unsigned source_xor(unsigned bits, int width) {
    return (lane() ^ bits) < (lane() & -width) + width ? lane() ^ bits : lane();
}
}

#define SIMT_SHUFFLE(kind, Operand) \
    template <class T> SIMT_INLINE T __shfl##kind##_sync( \
        simt_host::u64 mask, T value, Operand operand, int width = warpSize, SIMT_SITE) { \
        return simt_host::shuffle(site, mask, value, simt_host::source##kind(operand, width)); \
    } \
    template <class T> \
    SIMT_INLINE T __shfl##kind(T value, Operand operand, int width = warpSize, SIMT_SITE) { \
        return __shfl##kind##_sync(0, value, operand, width, site); \
    }
SIMT_SHUFFLE(, int)
SIMT_SHUFFLE(_up, unsigned)
SIMT_SHUFFLE(_down, unsigned)
SIMT_SHUFFLE(_xor, int)
#undef SIMT_SHUFFLE

SIMT_INLINE simt_host::u64 __ballot_sync(simt_host::u64 mask, int vote, SIMT_SITE) {
    return simt_host::exchange(site, mask, vote != 0).ballot;
}
SIMT_INLINE int __any_sync(simt_host::u64 mask, int vote, SIMT_SITE) {
    return __ballot_sync(mask, vote, site) != 0;
}
SIMT_INLINE int __all_sync(simt_host::u64 mask, int vote, SIMT_SITE) {
    return __ballot_sync(mask, !vote, site) == 0;
}
SIMT_INLINE simt_host::u64 __ballot(int vote, SIMT_SITE) { return __ballot_sync(0, vote, site); }
SIMT_INLINE int __any(int vote, SIMT_SITE) { return __any_sync(0, vote, site); }
SIMT_INLINE int __all(int vote, SIMT_SITE) { return __all_sync(0, vote, site); }
SIMT_INLINE simt_host::u64 __activemask(SIMT_SITE) {
    return simt_host::exchange(site, 0, 0, simt_host::Claim::Active).lanes;
}

namespace simt_host {
// Notes an operation, and returns the old value. It compares bits, since a NaN differs from itself.
template <class T> SIMT_INLINE T noted(T old, T next) {
    note_step(bit_cast<u64>(old) == bit_cast<u64>(next));
    return old;
}

// Replaces the value with `change` of it, and returns the old one.
template <class T, class Change> SIMT_INLINE T update(T* address, Change change) {
    T old, next;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do next = change(old);
    while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    return noted(old, next);
}
}

// Defines an operation at each of CUDA's three scopes, which are all one here.
#define SIMT_ATOMIC(name, T, ...) \
    inline T name(T* address, T value) { return __VA_ARGS__; } \
    inline T name##_block(T* address, T value) { return name(address, value); } \
    inline T name##_system(T* address, T value) { return name(address, value); }
#define SIMT_UPDATE(name, T, ...) \
    SIMT_ATOMIC(name, T, simt_host::update(address, [=](T old) -> T { return __VA_ARGS__; }))
// `next` is what the built-in leaves, worked out in 64 unsigned bits so that it may wrap.
#define SIMT_FETCH(name, T, builtin, next) \
    SIMT_ATOMIC(name, T, [=](simt_host::u64 old) { \
        return simt_host::noted<T>(old, next); \
    }(__atomic_##builtin(address, value, __ATOMIC_SEQ_CST)))
#define SIMT_CAS(T) \
    inline T atomicCAS(T* address, T expected, T value) { \
        T old = __sync_val_compare_and_swap(address, expected, value); \
        return simt_host::noted(old, old == expected ? value : old); \
    } \
    inline T atomicCAS_block(T* at, T expected, T to) { return atomicCAS(at, expected, to); } \
    inline T atomicCAS_system(T* at, T expected, T to) { return atomicCAS(at, expected, to); }
#define SIMT_INTEGER_ATOMICS(T) \
    SIMT_FETCH(atomicAdd, T, fetch_add, old + value) \
    SIMT_FETCH(atomicSub, T, fetch_sub, old - value) \
    SIMT_FETCH(atomicAnd, T, fetch_and, old & value) \
    SIMT_FETCH(atomicOr, T, fetch_or, old | value) \
    SIMT_FETCH(atomicXor, T, fetch_xor, old ^ value) \
    SIMT_UPDATE(atomicMin, T, value < old ? value : old) \
    SIMT_UPDATE(atomicMax, T, value > old ? value : old) \
    SIMT_ATOMIC(atomicExch, T, \
                simt_host::noted(__atomic_exchange_n(address, value, __ATOMIC_SEQ_CST), value)) \
    SIMT_CAS(T)
SIMT_INTEGER_ATOMICS(int)
SIMT_INTEGER_ATOMICS(unsigned)
SIMT_INTEGER_ATOMICS(unsigned long long)
SIMT_UPDATE(atomicMin, long long, value < old ? value : old)
SIMT_UPDATE(atomicMax, long long, value > old ? value : old)
SIMT_UPDATE(atomicAdd, float, old + value)
SIMT_UPDATE(atomicAdd, double, old + value)
SIMT_UPDATE(atomicExch, float, (void)old, value)
SIMT_UPDATE(atomicInc, unsigned, old >= value ? 0 : old + 1)
SIMT_UPDATE(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
SIMT_CAS(unsigned short)
#undef SIMT_ATOMIC
#undef SIMT_UPDATE
#undef SIMT_FETCH
#undef SIMT_CAS
#undef SIMT_INTEGER_ATOMICS
