// Warps. It is compiled with warps of 32 and with the device's own, and launched with blocks of 128.
#include "check.h"

#define KERNEL extern "C" __global__ void
#define ALL 0xffffffffu

#ifdef SIMT_WARP_SIZE
typedef unsigned Mask;
static_assert(SIMT_WARP_SIZE == 32, "");
static_assert(same_type<decltype(__ballot_sync(ALL, 1)), unsigned>::value, "");
static_assert(same_type<decltype(__ballot(1)), unsigned>::value, "");
static_assert(same_type<decltype(__activemask()), unsigned>::value, "");
static_assert(same_type<decltype(__match_any_sync(ALL, 1)), unsigned>::value, "");
#else
typedef unsigned long long Mask;
static_assert(same_type<decltype(__ballot(1)), unsigned long long>::value, "");
#endif
static_assert(same_type<decltype(__reduce_add_sync(ALL, 1)), int>::value, "");
static_assert(same_type<decltype(__reduce_max_sync(ALL, 1u)), unsigned>::value, "");
static_assert(same_type<decltype(__reduce_or_sync(ALL, 1)), unsigned>::value, "");

__device__ Mask lowest(int lanes) { return Mask(~0ull >> (64 - lanes)); }

// Each warp votes in its own way, so a ballot that spanned two would show.
KERNEL whole_warps(int* report, int size) {
    int t = threadIdx.x, lane = t % size, warp = t / size, first = t - lane;
    CHECK(warpSize == size && simt_lane() == lane);
    CHECK(__shfl_sync(ALL, t, 0) == first);
    CHECK(__shfl_sync(ALL, t, size + 1) == first + 1);
    CHECK(__shfl_up_sync(ALL, t, 1) == (lane == 0 ? t : t - 1));
    CHECK(__shfl_down_sync(ALL, t, 1) == (lane == size - 1 ? t : t + 1));
    CHECK(__shfl_xor_sync(ALL, t, size) == t);
    CHECK(__ballot_sync(ALL, lane <= warp) == lowest(warp + 1));
    CHECK(__any_sync(ALL, t == 0) == (warp == 0));
    CHECK(__all_sync(ALL, t != 0) == (warp != 0));
    if (warp % 2) {
        CHECK(__ballot_sync(ALL, 1) == lowest(size));
        CHECK(__shfl_sync(ALL, t, size - 1) == first + size - 1);
    }
    // Only the lane that is read has a value.
    int own;
    if (lane == 2) own = warp;
    CHECK(__shfl_sync(ALL, own, 2) == warp);
}

// Tiles go their own ways, for different numbers of turns.
KERNEL tiles(int* report, int size) {
    __shared__ int slots[128];
    int t = threadIdx.x, lane = t % size;
    for (int width = 8; width <= 32; width *= 2) {
        int tile = t / width, first = lane - lane % width;
        Mask mask = lowest(width) << first;
        for (int turn = 0; turn <= tile % 3; turn++) {
            if (tile % 2) {
                CHECK(__shfl_sync(mask, t, turn, width) == tile * width + turn);
                CHECK(__ballot_sync(mask, lane - first == turn) == Mask(1) << (first + turn));
            } else {
                slots[t] = t + turn;
                __syncwarp(mask);
                CHECK(slots[t ^ 1] == (t ^ 1) + turn);
                __syncwarp(mask);
                CHECK(__ballot_sync(mask, 1) == mask);
            }
        }
        CHECK(__any_sync(mask, t == 0) == (tile == 0));
        __syncthreads();
    }
}

KERNEL reductions(int* report, int size) {
    int t = threadIdx.x, lane = t % size, first = t - lane, last = first + size - 1;
    CHECK(__reduce_add_sync(ALL, t) == (first + last) * size / 2);
    CHECK(__reduce_add_sync(ALL, 0x7fffffff) == -size);
    CHECK(__reduce_min_sync(ALL, lane - 5) == -5);
    CHECK(__reduce_min_sync(ALL, lane - 5u) == 0);
    CHECK(__reduce_max_sync(ALL, -t) == -first);
    CHECK(__reduce_max_sync(ALL, lane - 5u) == ~0u);
    CHECK(__reduce_and_sync(ALL, t) == first);
    CHECK(__reduce_or_sync(ALL, t) == last);
    CHECK(__reduce_xor_sync(ALL, lane < 3 ? 5 << lane : 0) == (5 ^ 10 ^ 20));

    // Three groups of scattered lanes, of which the last does not call.
    Mask group = 0;
    int sum = 0;
    for (int other = lane % 3; other < size; other += 3) group |= Mask(1) << other, sum += first + other;
    if (lane % 3 < 2) CHECK(__reduce_add_sync(group, t) == sum);
    if (lane >= 5) return;
    CHECK(__reduce_add_sync(ALL, lane + 1) == 15);
}

KERNEL matches(int* report, int size) {
    int t = threadIdx.x, lane = t % size, are_same = -1;
    Mask every = lowest(size), quarter = lowest(4) << lane / 4 * 4;
    CHECK(__match_any_sync(ALL, t / 4) == quarter);
    CHECK(__match_any_sync(ALL, t) == Mask(1) << lane);
    CHECK(__match_any_sync(ALL, (long long)(t / 4) << 40) == quarter);
    // Bits are compared, so the zeros differ and a NaN matches itself.
    CHECK(__match_any_sync(ALL, lane < 4 ? -0.0f : 0.0f) == (lane < 4 ? 15 : every - 15));
    CHECK(__match_any_sync(ALL, __longlong_as_double(-1ll)) == every);
    CHECK(__match_any_sync(quarter, t % 2) == (quarter & Mask(0x5555555555555555ull << t % 2)));
    CHECK(__match_all_sync(ALL, t / size, &are_same) == every && are_same == 1);
    CHECK(__match_all_sync(ALL, int(lane == 7), &are_same) == 0 && are_same == 0);
    CHECK(__match_all_sync(quarter, t / 4 + 0.5, &are_same) == quarter && are_same == 1);
}

// These are above their callers, so their lines say nothing of when they are reached.
__device__ int together() { return __popcll(__activemask()); }
__device__ int warp_sum(int value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2) value += __shfl_xor(value, distance);
    return value;
}

KERNEL after_branches(int* report, int size) {
    int lane = threadIdx.x % size, value = lane;
    if (lane < 16) value = __shfl_xor(value, 1);
    CHECK(warp_sum(value) == size * (size - 1) / 2);
    if (lane < 16) value = __shfl_xor_sync(__activemask(), value, 1);
    CHECK(together() == size && value == lane);

    int inner = 0, outer = 0;
    if (lane < 12) {
        if (lane < 4) inner = together();
        outer = together();
    }
    CHECK(together() == size);
    CHECK(inner == (lane < 4 ? 4 : 0) && outer == (lane < 12 ? 12 : 0));

    int most = size;
    for (int turn = 0; turn < 3; turn++) {
        most = min(most, together());
        if (lane == turn) inner = together();
    }
    CHECK(most == size && (lane >= 3 || inner == 1));
}
