// Stands in for cuda_pipeline_primitives.h: copies from global to shared memory that a thread waits
// for later. Where a card has no such instruction, the copy is made at once.
#ifndef SIMT_PIPELINE_H
#define SIMT_PIPELINE_H

// Copies 4, 8 or 16 bytes, of which the last `zeros` are zeros instead.
SIMT_EXTRA void __pipeline_memcpy_async(void* __to, const void* __from, size_t __bytes, size_t __zeros = 0) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
#define SIMT_COPY(cache, bytes) \
    asm volatile("cp.async." cache ".shared.global [%0], [%1], " #bytes ", %2;" \
                 :: "r"((unsigned)__cvta_generic_to_shared(__to)), "l"(__cvta_generic_to_global(__from)), "r"(unsigned(bytes - __zeros)) \
                 : "memory")
    if (__bytes == 16) SIMT_COPY("cg", 16);
    else if (__bytes == 8) SIMT_COPY("ca", 8);
    else SIMT_COPY("ca", 4);
#else
#ifdef SIMT_CHECKED
    simt_check_aligned(__to, __bytes), simt_check_aligned(__from, __bytes);
#endif
    if (__zeros == 0) memcpy(__builtin_assume_aligned(__to, 4), __builtin_assume_aligned(__from, 4), __bytes);
    else memcpy(__to, __from, __bytes - __zeros), memset((char*)__to + __bytes - __zeros, 0, __zeros);
#endif
}

SIMT_EXTRA void __pipeline_commit() {
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the last `pending` groups. The instruction takes a constant, and waiting for more is safe.
template <int _Most = 8> __device__ __forceinline__ void __pipeline_wait_prior(size_t __pending) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
    if ((long long)__pending < _Most) return __pipeline_wait_prior<_Most - 1>(__pending);
    asm volatile("cp.async.wait_group %0;" :: "n"(_Most) : "memory");
#endif
}
template <> __device__ __forceinline__ void __pipeline_wait_prior<-1>(size_t) {}

#endif
