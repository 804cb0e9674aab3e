// Stands in for cooperative_groups.h. This file has the grid, the block and the group of any kind.
#ifndef SIMT_GROUPS_H
#define SIMT_GROUPS_H
#include "simt_lanes.h"

#if SIMT_HIP
// hiprtc has groups of its own built in, which span a wave and lack the algorithms.
#define cooperative_groups simt_cooperative_groups
#endif

namespace cooperative_groups {
namespace details {
using simt_warp::Mask;

#if SIMT_HIP
SIMT_CALL bool is_cooperative() { return __ockl_grid_is_valid(); }
SIMT_CALL void sync_grid() { __ockl_grid_sync(); }
#else
// A cooperative launch has a word of its own, whose low 31 bits start at zero. Others have none.
SIMT_CALL unsigned* grid_word() {
#if SIMT_CUDA
    unsigned high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    return high | low ? (unsigned*)((unsigned long long)high << 32 | low) + 1 : nullptr;
#else
    return simt_host::block->grid_word;
#endif
}
SIMT_CALL bool is_cooperative() { return grid_word() != nullptr; }

// The blocks' shares add up to 2^31, so the last one to arrive flips the top bit and clears the rest.
SIMT_CALL void sync_grid() {
    __syncthreads();
    if (simt_warp::thread_rank() == 0) {
        unsigned others = gridDim.x * gridDim.y * gridDim.z - 1;
        __threadfence();
        unsigned before = atomicAdd(grid_word(), blockIdx.x | blockIdx.y | blockIdx.z ? 1 : 0x80000000u - others);
        while ((int)(atomicOr(grid_word(), 0u) ^ before) >= 0) {}
        __threadfence();
    }
    __syncthreads();
}
#endif
}

class grid_group {
public:
    SIMT_CALL static bool is_valid() { return details::is_cooperative(); }
    SIMT_CALL static void sync() {
        assert(is_valid() && "a grid can sync only in a cooperative launch");
        if (!is_valid()) __trap();
        details::sync_grid();
    }
    SIMT_CALL static unsigned long long num_blocks() { return (unsigned long long)gridDim.x * gridDim.y * gridDim.z; }
    SIMT_CALL static unsigned long long num_threads() { return num_blocks() * (blockDim.x * blockDim.y * blockDim.z); }
    SIMT_CALL static unsigned long long size() { return num_threads(); }
    SIMT_CALL static unsigned long long block_rank() {
        return ((unsigned long long)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    SIMT_CALL static unsigned long long thread_rank() {
        return block_rank() * (blockDim.x * blockDim.y * blockDim.z) + simt_warp::thread_rank();
    }
    SIMT_CALL static dim3 dim_blocks() { return dim3(gridDim.x, gridDim.y, gridDim.z); }
    SIMT_CALL static dim3 group_dim() { return dim_blocks(); }
    SIMT_CALL static dim3 block_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
    SIMT_CALL static dim3 dim_threads() {
        return dim3(gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z);
    }
    SIMT_CALL static dim3 thread_index() {
        return dim3(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                    blockIdx.z * blockDim.z + threadIdx.z);
    }
};

// Any group. The others are these, or convert to one, and hide its functions with quicker ones.
class thread_group {
public:
    enum Kind { Lanes, Block, Grid };
    Kind simt_kind;
    details::Mask simt_mask;

    SIMT_CALL thread_group(Kind kind, details::Mask lanes) : simt_kind(kind), simt_mask(lanes) {}
    SIMT_CALL thread_group(const grid_group&) : thread_group(Grid, 0) {}

    SIMT_CALL void sync() const {
        if (simt_kind == Lanes) __syncwarp(simt_mask);
        else if (simt_kind == Block) __syncthreads();
        else grid_group::sync();
    }
    SIMT_CALL unsigned long long num_threads() const {
        if (simt_kind == Lanes) return simt_warp::size_of(simt_mask);
        return simt_kind == Block ? blockDim.x * blockDim.y * blockDim.z : grid_group::num_threads();
    }
    SIMT_CALL unsigned long long size() const { return num_threads(); }
    SIMT_CALL unsigned long long thread_rank() const {
        if (simt_kind == Lanes) return simt_warp::size_of(simt_mask & simt_warp::first(simt_lane()));
        return simt_kind == Block ? simt_warp::thread_rank() : grid_group::thread_rank();
    }
};

class thread_block : public thread_group {
public:
    SIMT_CALL thread_block() : thread_group(Block, 0) {}
    SIMT_CALL static void sync() { __syncthreads(); }
    SIMT_CALL static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    SIMT_CALL static unsigned size() { return num_threads(); }
    SIMT_CALL static unsigned thread_rank() { return simt_warp::thread_rank(); }
    SIMT_CALL static dim3 group_index() { return grid_group::block_index(); }
    SIMT_CALL static dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
    SIMT_CALL static dim3 dim_threads() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
    SIMT_CALL static dim3 group_dim() { return dim_threads(); }
};

SIMT_CALL grid_group this_grid() { return grid_group(); }
SIMT_CALL thread_block this_thread_block() { return thread_block(); }

template <class Group> SIMT_CALL void sync(const Group& group) { group.sync(); }
template <class Group> SIMT_CALL void synchronize(const Group& group) { group.sync(); }
template <class Group> SIMT_CALL auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> SIMT_CALL auto group_size(const Group& group) { return group.num_threads(); }

template <class Group, class Function, class... Args>
SIMT_CALL void invoke_one(const Group& group, Function&& function, Args&&... args) {
    if (group.thread_rank() == 0) function(static_cast<Args&&>(args)...);
}
}

#include "simt_groups/tiles.h"

#endif
