// Cooperative groups. Each check holds with NVIDIA's own headers too.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "check.h"

namespace cg = cooperative_groups;

struct Three { int a; short b; double c; };

__device__ int sum_through_memory(cg::thread_group group, int* room, int value) {
    room[group.thread_rank()] = value;
    group.sync();
    int sum = 0;
    for (int i = 0; i < group.size(); i++) sum += room[i];
    cg::sync(group);
    return sum;
}

template <unsigned size> __device__ void check_tile(int* report, int t) {
    cg::thread_block_tile<size> tile = cg::tiled_partition<size>(cg::this_thread_block());
    int rank = t % size, start = t - rank, same;
    unsigned all = ~0u >> (32 - size);
    CHECK(tile.thread_rank() == rank && tile.meta_group_rank() == t / size && tile.meta_group_size() == 96 / size);
    Three three = tile.shfl(Three{t, (short)-t, t * 0.5}, 1);
    CHECK(three.a == start + 1 && three.b == -start - 1 && three.c == (start + 1) * 0.5);
    CHECK(tile.shfl_up(t, 1) == (rank ? t - 1 : t));
    CHECK(tile.shfl_down(t, 1) == (rank + 1 < size ? t + 1 : t));
    CHECK(tile.ballot(t % 2) == (0xaaaaaaaa & all));
    CHECK(tile.any(t == 33) == (start == 32));
    CHECK(tile.all(t != 33) == (start != 32));
    CHECK(tile.match_any(t / 2) == 3u << (rank & ~1));
    CHECK(tile.match_all(start, same) == all && same);
    // Every other tile goes on alone.
    if (tile.meta_group_rank() % 2) return;
    CHECK(cg::reduce(tile, t, cg::plus<int>()) == size * start + size * (size - 1) / 2);
    CHECK(cg::reduce(tile, -t * 1.0f, cg::greater<float>()) == -start);
    CHECK(cg::reduce(tile, 1u << rank, cg::bit_or<unsigned>()) == all);
    CHECK(cg::inclusive_scan(tile, rank) == rank * (rank + 1) / 2);
    CHECK(cg::exclusive_scan(tile, t + 1.0, cg::greater<double>()) == (rank ? t : 0));
}

// 96 threads.
extern "C" __global__ void tiles(int* report, int one) {
    __shared__ int room[96], copy[96];
    cg::thread_block block = cg::this_thread_block();
    int t = block.thread_rank() * one;
    CHECK(t == threadIdx.x && block.size() == 96 && block.group_index().x == blockIdx.x);
    CHECK(cg::this_grid().thread_rank() == blockIdx.x * 96 + t && !cg::this_grid().is_valid());
    CHECK(sum_through_memory(block, room, t) == 96 * 95 / 2);
    CHECK(sum_through_memory(cg::tiled_partition(block, 4), room + t / 4 * 4, t) == t / 4 * 16 + 6);
    block.sync();
    cg::memcpy_async(block, copy, room, sizeof room);
    cg::wait(block);
    CHECK(copy[95 - t] == 95 - t);

    auto quarter = cg::tiled_partition<8>(cg::tiled_partition<32>(block));
    CHECK(quarter.meta_group_rank() == t % 32 / 8 && quarter.meta_group_size() == 4);
    CHECK(cg::invoke_one_broadcast(quarter, [=] { return t / 8; }) == t / 8);
    check_tile<32>(report, t);
    check_tile<8>(report, t);
    check_tile<2>(report, t);
}

// 96 threads.
extern "C" __global__ void coalesced(int* report, int one) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int lane = warp.thread_rank() * one;

    auto thirds = cg::labeled_partition(warp, lane % 3);
    int size = lane % 3 == 2 ? 10 : 11, rank = lane / 3;
    CHECK(thirds.size() == size && thirds.thread_rank() == rank);
    CHECK(thirds.meta_group_rank() == lane % 3 && thirds.meta_group_size() == 3);
    CHECK(thirds.shfl(lane, 2) == 6 + lane % 3);
    int later = thirds.shfl_down(lane, 2);
    CHECK(rank + 2 >= size || later == lane + 6);
    CHECK(thirds.ballot(rank % 2 == 0) == (0x555 & ~(~0u << size)));
    CHECK(cg::reduce(thirds, rank * 1.0f, cg::plus<float>()) == size * (size - 1) / 2);
    CHECK(cg::exclusive_scan(thirds, 2) == 2 * rank);
    auto fours = cg::tiled_partition(thirds, 4);
    CHECK(fours.thread_rank() == rank % 4 && fours.shfl(rank, 0) == rank / 4 * 4);

    auto side = cg::binary_partition(warp, lane >= 5);
    CHECK(cg::reduce(side, lane, cg::less<int>()) == (lane >= 5 ? 5 : 0));
    warp.sync();
    if (lane % 4 == 1) {
        cg::coalesced_group active = cg::coalesced_threads();
        CHECK(active.size() == 8 && active.thread_rank() == lane / 4);
        CHECK(cg::inclusive_scan(active, 1) == lane / 4 + 1);
    }
}

// In each round every block reads what the next one wrote.
extern "C" __global__ void whole_grid(int* report, int* slots) {
    cg::grid_group grid = cg::this_grid();
    CHECK(grid.is_valid() && grid.size() == gridDim.x * blockDim.x);
    unsigned own = grid.thread_rank(), next = (own + blockDim.x) % grid.size();
    for (int round = 0; round < 3; round++) {
        slots[own] = own + round;
        grid.sync();
        CHECK(slots[next] == next + round);
        cg::sync(grid);
    }
}
