// Where a source's warp lies in a wave. A wave of 64 is two warps, unless the source has the device's own.

#ifdef SIMT_WARP_SIZE
// `simt-image` looks for this, to tell the host.
extern "C" __device__ __attribute__((used)) const char simt_warps_of_32 = 1;

__device__ __forceinline__ unsigned simt_lane() { return __lane_id() % 32; }
__device__ __forceinline__ unsigned simt_warp_start() { return warpSize == 32 ? 0 : __lane_id() & 32; }

// The macros only rename, so a source may still have variables of these names.
static constexpr int simt_warp_size = 32;
#define warpSize simt_warp_size
#define __lane_id simt_lane
#else
__device__ __forceinline__ unsigned simt_lane() { return __lane_id(); }
__device__ __forceinline__ unsigned simt_warp_start() { return 0; }
#endif
