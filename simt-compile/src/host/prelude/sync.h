// How threads work together: barriers, fences and atomics.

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

// A block's threads share one host thread, so only the compiler could reorder what they see.
inline void __threadfence_block() {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    simt_host::note_step(true);
}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST), __threadfence_block(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { simt_host::pause(); }

namespace simt_host {
// CUDA's atomics order no other access, and the checker must know.
#ifdef SIMT_CHECKED
constexpr int ATOMIC_ORDER = __ATOMIC_RELAXED;
#else
constexpr int ATOMIC_ORDER = __ATOMIC_SEQ_CST;
#endif

template <class To, class From> SIMT_INLINE To bit_cast(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// Notes an operation, and returns the old value. It compares bits, since a NaN differs from itself.
template <class T> SIMT_INLINE T noted(T old, T next) {
    note_step(bit_cast<u64>(old) == bit_cast<u64>(next));
    return old;
}

// Replaces the value with `change` of it, and returns the old one.
template <class T, class Change> inline T update(T* address, Change change) {
    T old, next;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do next = change(old);
    while (!__atomic_compare_exchange(address, &old, &next, true, ATOMIC_ORDER, __ATOMIC_RELAXED));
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
    }(__atomic_##builtin(address, value, simt_host::ATOMIC_ORDER)))
#define SIMT_CAS(T) \
    inline T atomicCAS(T* address, T expected, T value) { \
        T old = expected; \
        __atomic_compare_exchange_n(address, &old, value, false, simt_host::ATOMIC_ORDER, __ATOMIC_RELAXED); \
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
                simt_host::noted(__atomic_exchange_n(address, value, simt_host::ATOMIC_ORDER), value)) \
    SIMT_CAS(T)
SIMT_INTEGER_ATOMICS(int)
SIMT_INTEGER_ATOMICS(unsigned)
SIMT_INTEGER_ATOMICS(unsigned long long)
SIMT_UPDATE(atomicMin, long long, value < old ? value : old)
SIMT_UPDATE(atomicMax, long long, value > old ? value : old)
SIMT_UPDATE(atomicAdd, float, old + value)
SIMT_UPDATE(atomicAdd, double, old + value)
SIMT_ATOMIC(atomicExch, float, simt_host::bit_cast<float>(atomicExch((unsigned*)address, simt_host::bit_cast<unsigned>(value))))
SIMT_UPDATE(atomicInc, unsigned, old >= value ? 0 : old + 1)
SIMT_UPDATE(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
SIMT_CAS(unsigned short)
#undef SIMT_ATOMIC
#undef SIMT_UPDATE
#undef SIMT_FETCH
#undef SIMT_CAS
#undef SIMT_INTEGER_ATOMICS
