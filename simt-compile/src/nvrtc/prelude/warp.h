// NVRTC has the dialect built in, but for HIP's warp functions, which take no mask. The macros only
// rename, because NVIDIA's own headers use some of these names for other things.
#define SIMT_WHOLE_WARP(name) \
    template <class... _Args> __device__ __forceinline__ auto simt##name(_Args... __args) \
        -> decltype(name##_sync(0u, __args...)) { \
        return name##_sync(0xffffffffu, __args...); \
    }
SIMT_WHOLE_WARP(__shfl) SIMT_WHOLE_WARP(__shfl_up) SIMT_WHOLE_WARP(__shfl_down) SIMT_WHOLE_WARP(__shfl_xor)
SIMT_WHOLE_WARP(__ballot) SIMT_WHOLE_WARP(__any) SIMT_WHOLE_WARP(__all)
#define __shfl simt__shfl
#define __shfl_up simt__shfl_up
#define __shfl_down simt__shfl_down
#define __shfl_xor simt__shfl_xor
#define __ballot simt__ballot
#define __any simt__any
#define __all simt__all
