// Loads and stores with a hint for the caches.
#if !defined(SIMT_CACHE_HINTS_H) && !SIMT_CUDA
#define SIMT_CACHE_HINTS_H

template <class _Type> struct simt_as_given { typedef _Type type; };
template <int _Bytes> struct simt_word { typedef unsigned type __attribute__((vector_size(16), may_alias)); };
template <> struct simt_word<1> { typedef unsigned char type; };
template <> struct simt_word<2> { typedef unsigned short type __attribute__((may_alias)); };
template <> struct simt_word<4> { typedef unsigned type __attribute__((may_alias)); };
template <> struct simt_word<8> { typedef unsigned long long type __attribute__((may_alias)); };

// Blocks talk through the hints that go past the nearest cache, so those are volatile.
template <class _Type> __device__ __forceinline__ _Type simt_load_volatile(const _Type* __at) {
    typedef typename simt_word<alignof(_Type)>::type _Word;
    _Type __value;
    for (size_t __i = 0; __i < sizeof(_Type) / sizeof(_Word); __i++) ((_Word*)&__value)[__i] = ((const volatile _Word*)__at)[__i];
#if SIMT_CPU
    simt_host::note_turn();
#endif
    return __value;
}
template <class _Type> __device__ __forceinline__ void simt_store_volatile(_Type* __at, _Type __value) {
    typedef typename simt_word<alignof(_Type)>::type _Word;
    for (size_t __i = 0; __i < sizeof(_Type) / sizeof(_Word); __i++) ((volatile _Word*)__at)[__i] = ((_Word*)&__value)[__i];
}

#define SIMT_HINTED_LOAD(name, value) \
    template <class _Type> __device__ __forceinline__ _Type name(const _Type* __at) { return value; }
SIMT_HINTED_LOAD(__ldg, *__at) SIMT_HINTED_LOAD(__ldca, *__at) SIMT_HINTED_LOAD(__ldcs, *__at) SIMT_HINTED_LOAD(__ldlu, *__at)
SIMT_HINTED_LOAD(__ldcg, simt_load_volatile(__at)) SIMT_HINTED_LOAD(__ldcv, simt_load_volatile(__at))
#define SIMT_HINTED_STORE(name, store) \
    template <class _Type> __device__ __forceinline__ void name(_Type* __at, typename simt_as_given<_Type>::type __value) { store; }
SIMT_HINTED_STORE(__stwb, *__at = __value) SIMT_HINTED_STORE(__stcs, *__at = __value)
SIMT_HINTED_STORE(__stcg, simt_store_volatile(__at, __value)) SIMT_HINTED_STORE(__stwt, simt_store_volatile(__at, __value))

#endif
