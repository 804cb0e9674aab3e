// Stands in for <new>: constructing in place. These are templates, which lose to a compiler's own.
#if !defined(SIMT_NEW_H) && !SIMT_CUDA
#define SIMT_NEW_H

template <int = 0> __device__ void* operator new(size_t, void* __at) noexcept { return __at; }
template <int = 0> __device__ void* operator new[](size_t, void* __at) noexcept { return __at; }

#endif
