// Shuffles and votes. Macros lead to our own names, because later versions of hiprtc declare some of
// these too, and then refuse the 32-bit masks that CUDA sources pass.

// CUDA's full mask means the whole wave, however wide that is.
template <class Mask> __device__ __forceinline__ unsigned long long simt_lanes(Mask mask) {
    return (unsigned long long)mask == 0xffffffffu ? ~0ull : (unsigned long long)mask;
}

// A wave runs in step, so shuffles need no mask. They move any small type, 32 bits at a time.
#define SIMT_SHUFFLE(name, builtin) \
    template <class T> __device__ __forceinline__ T name(unsigned long long, T value, int lane, int width = warpSize) { \
        int words[(sizeof(T) + 3) / 4] = {}; \
        __builtin_memcpy(words, &value, sizeof(T)); \
        for (int& word : words) word = builtin(word, lane, width); \
        __builtin_memcpy(&value, words, sizeof(T)); \
        return value; \
    }
SIMT_SHUFFLE(simt_shfl, __shfl)
SIMT_SHUFFLE(simt_shfl_up, __shfl_up)
SIMT_SHUFFLE(simt_shfl_down, __shfl_down)
SIMT_SHUFFLE(simt_shfl_xor, __shfl_xor)
#define __shfl_sync simt_shfl
#define __shfl_up_sync simt_shfl_up
#define __shfl_down_sync simt_shfl_down
#define __shfl_xor_sync simt_shfl_xor
#define __shfl(...) simt_shfl(0, __VA_ARGS__)
#define __shfl_up(...) simt_shfl_up(0, __VA_ARGS__)
#define __shfl_down(...) simt_shfl_down(0, __VA_ARGS__)
#define __shfl_xor(...) simt_shfl_xor(0, __VA_ARGS__)

#define __ballot_sync(mask, ...) (__ballot(__VA_ARGS__) & simt_lanes(mask))
#define __any_sync(mask, ...) ((int)(__ballot_sync(mask, __VA_ARGS__) != 0))
#define __all_sync(mask, ...) ((int)(__ballot_sync(mask, !(__VA_ARGS__)) == 0))
#define __activemask() __ballot(1)

__device__ __forceinline__ void simt_syncwarp(unsigned long long = 0) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#define __syncwarp simt_syncwarp
