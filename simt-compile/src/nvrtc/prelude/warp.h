// NVRTC has the dialect built in, but for HIP's warp functions, which take no mask and span the lanes
// that call them together. The macros only rename, because NVIDIA's own headers use some of these
// names for other things.

typedef unsigned simt_mask, simt_lanes;

__device__ __forceinline__ unsigned simt_lane() {
    unsigned __lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(__lane));
    return __lane;
}

#define SIMT_WITHOUT_MASK(name) \
    template <class... _Args> __device__ __forceinline__ auto simt##name(_Args... __args) \
        -> decltype(name##_sync(0u, __args...)) { \
        return name##_sync(__activemask(), __args...); \
    }
SIMT_WITHOUT_MASK(__shfl) SIMT_WITHOUT_MASK(__shfl_up) SIMT_WITHOUT_MASK(__shfl_down) SIMT_WITHOUT_MASK(__shfl_xor)
SIMT_WITHOUT_MASK(__any) SIMT_WITHOUT_MASK(__all)
#undef SIMT_WITHOUT_MASK
#ifdef SIMT_WARP_SIZE
__device__ __forceinline__ unsigned simt__ballot(int __vote) { return __ballot_sync(__activemask(), __vote); }
#else
__device__ __forceinline__ unsigned long long simt__ballot(int __vote) { return __ballot_sync(__activemask(), __vote); }
#endif
#define __shfl simt__shfl
#define __shfl_up simt__shfl_up
#define __shfl_down simt__shfl_down
#define __shfl_xor simt__shfl_xor
#define __ballot simt__ballot
#define __any simt__any
#define __all simt__all
