// The kernels of `warps.rs`. Each check says how many lanes are together.

#define KERNEL extern "C" __global__ void
#define LANE int(threadIdx.x % warpSize)

__device__ int together() { return __popcll(__activemask()); }
__device__ void expect(int lanes) { assert(together() == lanes); }
__device__ int add(int a, int b) { return a + b; }

KERNEL branches() {
    if (LANE < 4) assert(together() == 4);
    else if (LANE < 12) assert(together() == 8);
    else assert(together() == warpSize - 12);
    // Lanes that skip the first of these must wait in the second for those that take both.
    if (LANE < 8) assert(together() == 8);
    if (LANE < 20) { if (LANE >= 4) assert(together() == 16); }
    switch (LANE % 4) {
    case 0: assert(together() == warpSize / 4); break;
    case 1: case true ? 2 : 0: { assert(together() == warpSize / 2); } break;
    default: assert(together() == warpSize / 4);
    }
    assert(together() == warpSize);
}

KERNEL loops() {
    for (int turn = 0; turn < LANE; turn++) assert(together() == warpSize - 1 - turn);
    assert(together() == warpSize);
    for (int turn = 0; turn < 4; turn++) {
        assert(together() == warpSize);
        if (LANE % 4 == turn) continue;
        for (int inner = LANE % 2; inner < 2; inner++) together();
        assert(together() == warpSize / 4 * 3);
    }
    int left = LANE % 2 + 1, turns = 0;
    while (together() > 0 && left-- > 0) assert(together() == warpSize >> turns++);
    turns = 0;
    do {
        if (LANE == turns) break;
        assert(together() == warpSize - 1 - turns);
    } while (++turns < 5);
    int counts[] = {3, 7};
#pragma GCC unroll 2
    for (int count : counts) if (LANE < count) assert(together() == count);
    assert(together() == warpSize);
}

__device__ int leaves_early() {
    if (LANE >= 10) return 0;
    return together();
}
__device__ __attribute__((noinline)) int descends(int depth) {
    if (LANE > depth && depth < 5) descends(depth + 1);
    assert(together() == warpSize - depth);
    return depth;
}

KERNEL functions() {
    assert(leaves_early() + together() == warpSize + (LANE < 10 ? 10 : 0));
    descends(0);
    if (LANE >= 6) return;
    assert(together() == 6);
}

KERNEL conditionals() {
    assert((LANE < 3 ? together() : 0) + together() == warpSize + (LANE < 3 ? 3 : 0));
    assert((LANE < 3 ? together() : together()) == (LANE < 3 ? 3 : warpSize - 3));
    // A compiler may work out the arguments in either order.
    assert(add(LANE < 8 ? together() : 8, LANE >= 4 ? together() : warpSize - 4) == warpSize + 4);
    assert(add(LANE < 5 && together() != 5, together()) == warpSize);
    assert(add(together(), LANE < 5 || together() == warpSize - 5) == warpSize + 1);
    LANE < 7 ? expect(7) : void();
    int seen = 0;
    if (LANE < 9 ? seen = together(), true : false) assert(seen == 9 && together() == 9);
    assert(together() == warpSize);
}

KERNEL jumps() {
    int turn = 0;
    if (LANE >= 8) goto skipped;
    assert(together() == 8);
skipped:
    assert(together() == warpSize);
again:
    assert(together() == warpSize - turn);
    if (LANE % 2) together();
    if (turn++ < LANE) goto again;
    assert(together() == warpSize);
}

// A lane that spins holds up the lanes that are ahead of it, and not those behind.
KERNEL spins() {
    __shared__ int flags[2];
    flags[0] = flags[1] = 0;
    __syncthreads();
    if (threadIdx.x >= warpSize + 0u) return (void)atomicExch(&flags[0], 1);
    if (LANE == 3) while (atomicAdd(&flags[0], 0) == 0) {}
    assert(together() == warpSize);
    if (LANE < 2) atomicExch(&flags[1], together());
    while (atomicAdd(&flags[1], 0) == 0) {}
    assert(flags[1] == 2);
}

// The lane that holds the lock cannot wait for those that spin for it.
KERNEL locks() {
    __shared__ int lock, total;
    lock = total = 0;
    __syncthreads();
    if (threadIdx.x < 4) {
        while (atomicCAS(&lock, 0, 1)) __nanosleep(1);
        total += together();
        atomicExch(&lock, 0);
    }
    __syncthreads();
    assert(total == 4);
}

// These only look like other things.
template <class T> T offset(T);
template <class... T> __device__ int if_none(T... rest) { return sizeof...(rest) == 0 ? together() : together() + 1; }

KERNEL spellings() {
    typedef int Int;
    int&& first{together()};
    Int&& second{together()};
    int&& third(together());
    int offset = 1, y = 1;
    assert(add(offset < 2, y > 0 && together()) == 2 && add(offset < 2, y > first || together()) == 2);
    assert(if_none() == first && if_none(1) == second + 1 && third == warpSize);
}

// Code for warps of 32 passes the full mask with part of a wider warp.
KERNEL full_masks() {
    if (LANE < 32) assert(__shfl_sync(0xffffffff, LANE, 31) == 31 && __ballot_sync(0xffffffff, 1) == 0xffffffff);
    assert(together() == warpSize && __popcll(__ballot_sync(0xffffffff, 1)) == warpSize);
}

#if INDIRECT
template <class F> __device__ void in_each_half(F f) {
    for (int half = 0; half < 2; half++) if (LANE % 2 == half) f(warpSize / 2);
    f(warpSize);
}
struct Count {
    int lanes;
    __device__ Count() : lanes{0} { if (LANE < 2) lanes = together(); }
    __device__ auto operator+=(int) -> Count& { return lanes = together(), *this; }
};

// None of this may be taken for something else.
template <bool B> constexpr int one() { return B; }
template <class... T> constexpr bool all(T... x) { return (bool(x) && ...) && (... && bool(x)); }
constexpr int halvings(int n) { int count = 0; while (all(n) && all(true)) n /= 2, count++; return count; }
__device__ int& pick(int& value) { return value; }

KERNEL indirect() {
    in_each_half([](int lanes) { assert(together() == lanes); });
    in_each_half(expect);
    Count count;
    assert(together() == warpSize && count.lanes == (LANE < 2 ? 2 : 0));
    for (int turn = 0; turn < LANE % 3; turn++) count += 1;
    if (LANE % 3 == 2) assert(count.lanes == warpSize / 3);

    static_assert(halvings(5) == 3 && one<all(1) && all(2)>() == 1, "");
    constexpr auto twice = [](int n) { for (int i = 0; i < 1; i++) n += all(n) ? n : 0; return n; };
    int a = 0, b[twice(1)] = {}, &either = all(LANE) ? pick(a) : pick(b[1]);
    auto&& same{pick(either)};
    struct Local { int n = all(1) ? 1 : 0; int get() const { return n && all(n); } };
    same = __extension__({ int n = Local().get(); n + together(); });
    if constexpr (all(1) && all(2)) assert((LANE ? a : b[1]) == warpSize + 1);
}
#endif
