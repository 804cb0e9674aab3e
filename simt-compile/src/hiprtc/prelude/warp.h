// Shuffles and votes. Macros lead to our own names, because hiprtc's span a wave, and its later
// versions refuse the 32-bit masks that CUDA sources pass.

// A lane that nobody reads may pass a variable that it has not set.
#if __has_attribute(maybe_undef)
#define SIMT_MAYBE_UNSET __attribute__((maybe_undef))
#else
#define SIMT_MAYBE_UNSET
#endif

// A wave runs in step, so shuffles need no mask. They move any small type, 32 bits at a time.
#define SIMT_SHUFFLE(kind, Operand) \
    template <class T> __device__ __forceinline__ T simt_shfl##kind(SIMT_MAYBE_UNSET T value, Operand operand, int width = warpSize) { \
        unsigned source = simt_warp_start() + simt_source##kind(simt_lane(), simt_distance(operand), simt_width(width)); \
        int words[(sizeof(T) + 3) / 4] = {}; \
        __builtin_memcpy(words, &value, sizeof(T)); \
        for (int& word : words) word = __builtin_amdgcn_ds_bpermute(source * 4, word); \
        __builtin_memcpy(&value, words, sizeof(T)); \
        return value; \
    } \
    template <class T> \
    __device__ __forceinline__ T simt_shfl##kind##_sync(simt_lanes, SIMT_MAYBE_UNSET T value, Operand operand, int width = warpSize) { \
        return simt_shfl##kind(value, operand, width); \
    }
SIMT_SHUFFLE(, int)
SIMT_SHUFFLE(_up, unsigned)
SIMT_SHUFFLE(_down, unsigned)
SIMT_SHUFFLE(_xor, int)
#undef SIMT_SHUFFLE
#undef SIMT_MAYBE_UNSET
#define __shfl simt_shfl
#define __shfl_up simt_shfl_up
#define __shfl_down simt_shfl_down
#define __shfl_xor simt_shfl_xor
#define __shfl_sync simt_shfl_sync
#define __shfl_up_sync simt_shfl_up_sync
#define __shfl_down_sync simt_shfl_down_sync
#define __shfl_xor_sync simt_shfl_xor_sync

__device__ __forceinline__ simt_mask simt_ballot(int vote) { return simt_mask(__ballot(vote) >> simt_warp_start()); }
__device__ __forceinline__ int simt_any(int vote) { return simt_ballot(vote) != 0; }
__device__ __forceinline__ int simt_all(int vote) { return simt_ballot(!vote) == 0; }
__device__ __forceinline__ simt_mask simt_activemask() { return simt_ballot(1); }
__device__ __forceinline__ simt_mask simt_ballot_sync(simt_lanes mask, int vote) { return simt_ballot(vote) & mask.bits; }
__device__ __forceinline__ int simt_any_sync(simt_lanes mask, int vote) { return simt_ballot_sync(mask, vote) != 0; }
__device__ __forceinline__ int simt_all_sync(simt_lanes mask, int vote) { return simt_ballot_sync(mask, !vote) == 0; }
#define __ballot simt_ballot
#define __any simt_any
#define __all simt_all
#define __activemask simt_activemask
#define __ballot_sync simt_ballot_sync
#define __any_sync simt_any_sync
#define __all_sync simt_all_sync

// HIP's other names for lanes would still count them in the wave.
#ifdef SIMT_WARP_SIZE
__device__ __forceinline__ unsigned long long simt_ballot64(int vote) { return simt_ballot(vote); }
template <class = void> __device__ __forceinline__ unsigned simt_lanemask_eq() { return __lanemask_eq() >> simt_warp_start(); }
template <class = void> __device__ __forceinline__ unsigned simt_lanemask_lt() { return __lanemask_lt() >> simt_warp_start(); }
template <class = void> __device__ __forceinline__ unsigned simt_lanemask_gt() { return __lanemask_gt() >> simt_warp_start(); }
#define __ballot64 simt_ballot64
#define __lanemask_eq simt_lanemask_eq
#define __lanemask_lt simt_lanemask_lt
#define __lanemask_gt simt_lanemask_gt
#endif

__device__ __forceinline__ void simt_syncwarp(unsigned long long = 0) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#define __syncwarp simt_syncwarp
