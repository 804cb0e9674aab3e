// Masks and shuffles, for the compilers that lack CUDA's. SIMT_WARP_SIZE is 32 if the source has warps
// of 32 on every device, and is not defined if it has the device's own.

#ifdef SIMT_WARP_SIZE
typedef unsigned simt_mask;
#else
typedef unsigned long long simt_mask;
#endif

// A mask as an argument. CUDA's full mask, which has 32 bits, means the whole of a wider warp too.
struct simt_lanes {
    bool is_cudas_full;
    simt_mask bits;
    template <class Mask> __device__ __forceinline__ simt_lanes(Mask mask)
        : is_cudas_full(sizeof(Mask) <= 4 && unsigned(mask) == ~0u), bits(is_cudas_full ? ~simt_mask(0) : simt_mask(mask)) {}
};

// NVIDIA reads five bits of a distance, and takes any width over 32 for the whole warp.
#ifdef SIMT_WARP_SIZE
__device__ __forceinline__ unsigned simt_distance(unsigned distance) { return distance % 32; }
#else
__device__ __forceinline__ unsigned simt_distance(unsigned distance) { return distance; }
#endif
__device__ __forceinline__ unsigned simt_width(unsigned width) { return width < unsigned(warpSize) ? width : warpSize; }

// The lane that each kind of shuffle reads, in a warp that is cut into segments of `width`.
__device__ __forceinline__ unsigned simt_source(unsigned lane, unsigned index, unsigned width) {
    return (lane & -width) | (index & (width - 1));
}
__device__ __forceinline__ unsigned simt_source_up(unsigned lane, unsigned distance, unsigned width) {
    return distance <= (lane & (width - 1)) ? lane - distance : lane;
}
__device__ __forceinline__ unsigned simt_source_down(unsigned lane, unsigned distance, unsigned width) {
    return distance < width - (lane & (width - 1)) ? lane + distance : lane;
}
__device__ __forceinline__ unsigned simt_source_xor(unsigned lane, unsigned bits, unsigned width) {
    return (lane ^ bits) < (lane & -width) + width ? lane ^ bits : lane;
}
