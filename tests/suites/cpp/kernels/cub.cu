// CUB. Each check holds with NVIDIA's own headers too.
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "check.h"

// The numbers from `from` up to `to`. Joining two that are out of order or apart spoils the result.
struct Range { int from, to; };
struct Join {
    __device__ Range operator()(Range a, Range b) const { return {a.to == b.from ? a.from : -1000, b.to}; }
};
__device__ bool is(Range range, int from, int to) { return range.from == from && range.to == to; }

struct Running {
    int so_far;
    __device__ int operator()(int total) { return (so_far += total) - total; }
};

template <int lanes> __device__ void check_warp(int* report, int t) {
    __shared__ typename cub::WarpReduce<Range, lanes>::TempStorage reduce_room[96];
    __shared__ typename cub::WarpScan<Range, lanes>::TempStorage scan_room[96];
    __shared__ typename cub::WarpScan<int, lanes>::TempStorage sum_room[96];
    int rank = lanes == 7 ? t % 32 : t % lanes, start = t - rank, sum, total;
    if (rank >= lanes) return;
    Range own = {t, t + 1}, inclusive, exclusive;

    cub::WarpReduce<Range, lanes> reduce(reduce_room[start]);
    Range all = reduce.Reduce(own, Join());
    __syncwarp(__activemask());
    Range three = reduce.Reduce(own, Join(), 3);
    __syncwarp(__activemask());
    Range pair = reduce.HeadSegmentedReduce(own, rank % 2 == 0, Join());
    CHECK(rank || (is(all, t, t + lanes) && is(three, t, t + 3)));
    CHECK(rank % 2 || is(pair, t, rank + 1 < lanes ? t + 2 : t + 1));

    cub::WarpScan<Range, lanes>(scan_room[start]).Scan(own, inclusive, exclusive, Range{-5, start}, Join());
    CHECK(is(inclusive, -5, t + 1) && is(exclusive, -5, t));
    cub::WarpScan<int, lanes>(sum_room[start]).ExclusiveSum(2, sum, total);
    CHECK(sum == 2 * rank && total == 2 * lanes);
}

// 96 threads.
extern "C" __global__ void warps(int* report, int one) {
    __shared__ cub::WarpReduce<int>::TempStorage room[3];
    int t = threadIdx.x * one, sum = cub::WarpReduce<int>(room[t / 32]).Sum(t);
    CHECK(t % 32 || sum == 32 * t + 496);
    check_warp<32>(report, t);
    check_warp<8>(report, t);
    check_warp<7>(report, t);
}

template <int threads> __global__ void blocks(int* report, int one) {
    typedef cub::BlockReduce<Range, threads> Reduce;
    typedef cub::BlockScan<Range, threads> Scan;
    typedef cub::BlockScan<int, threads, cub::BLOCK_SCAN_WARP_SCANS> Sums;
    typedef cub::BlockReduce<cub::KeyValuePair<int, float>, threads> Best;
    typedef cub::BlockLoad<int, threads, 2, cub::BLOCK_LOAD_TRANSPOSE> Load;
    typedef cub::BlockStore<int, threads, 2, cub::BLOCK_STORE_STRIPED> Store;
    __shared__ union {
        typename Reduce::TempStorage reduce;
        typename Scan::TempStorage scan;
        typename Sums::TempStorage sums;
        typename Best::TempStorage best;
        typename Load::TempStorage load;
        typename Store::TempStorage store;
    } room;
    __shared__ int memory[2 * threads];
    int t = threadIdx.x * one, sum, total;
    Range own = {t, t + 1}, out, all, two[2] = {{2 * t, 2 * t + 1}, {2 * t + 1, 2 * t + 2}};
#define STEP(...) __VA_ARGS__, __syncthreads()

    STEP(out = Reduce(room.reduce).Reduce(two, Join()));
    CHECK(t || is(out, 0, 2 * threads));
    STEP(out = Reduce(room.reduce).Reduce(own, Join(), threads / 2 + 1));
    CHECK(t || is(out, 0, threads / 2 + 1));
    STEP(sum = Best(room.best).Reduce({t, t % 7 * 1.0f}, cub::ArgMax()).key);
    CHECK(t || sum == 6);
    cub::BlockScan<int, threads>().InclusiveSum(1, total);
    STEP(sum = cub::BlockReduce<int, threads>().Sum(t));
    CHECK(total == t + 1 && (t || sum == threads * (threads - 1) / 2));

    STEP(Scan(room.scan).InclusiveScan(own, out, Join(), all));
    CHECK(is(out, 0, t + 1) && is(all, 0, threads));
    STEP(Scan(room.scan).ExclusiveScan(two, two, Range{-5, 0}, Join()));
    CHECK(is(two[0], -5, 2 * t) && is(two[1], -5, 2 * t + 1));
    STEP(Sums(room.sums).ExclusiveSum(3, sum, total));
    CHECK(sum == 3 * t && total == 3 * threads);
    Running running = {100};
    int items[2] = {1, 1};
    STEP(Sums(room.sums).ExclusiveSum(1, sum, running));
    STEP(Sums(room.sums).InclusiveSum(items, items, running));
    CHECK(sum == 100 + t && items[0] == 101 + threads + 2 * t && items[1] == items[0] + 1);

    items[0] = t, items[1] = threads + t;
    STEP(Store(room.store).Store(memory, items));
    STEP(Load(room.load).Load(memory, items, 2 * threads - 1, -1));
    CHECK(items[0] == 2 * t && items[1] == (t + 1 < threads ? 2 * t + 1 : -1));
}
