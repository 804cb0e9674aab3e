// Rare spellings around calls with no mask, for `warps.rs`. Each kernel is compiled by itself as `ONLY`, since one
// kind of call that has no name makes the whole source keep track.

#define KERNEL extern "C" __global__ void k
#define LANE int(threadIdx.x % warpSize)

__device__ int together() { return __popcll(__activemask()); }
__device__ void expect(int lanes) { assert(together() == lanes); }
// It must get two arguments, and counts the lanes after the first of them.
__device__ int after(int, int = -1) { return together(); }
__device__ int second(int, int value = -1) { return value; }

#if ONLY == 0
template <class T> T offset(T);
template <class T> T bound(T);
template <int A, int B> constexpr int sum = A + B;
template <int A, int B> struct Pair { static constexpr int first = A; };
template <bool B> struct Flag { int lanes; __device__ Flag(int lanes) : lanes(lanes) {} };
template <bool B> constexpr int one() { return 1; }
template <template <int, int> class Both> __device__ int first_of() { return Both<1, 2>::first ? together() : 0; }
template <class... T> __device__ int stops_early(T... limits) { return after(((LANE < limits && together()) && ...)); }
template <class... T> __device__ int folds(T... limits) { return after((... && (LANE < limits ? together() : 0))); }
__device__ int compares(int bound, int y) { return second(bound < 2, y > (0) && together()); }
struct Count { int lanes; };
typedef int Int;

KERNEL() {
    int offset(1), y = 1, *at = &y;
    assert(second(offset < 2, y > (0) && together()) == 1 && second(offset < 2, y > *at || together()) == 1);
    assert(after(offset < 2 && LANE < 3 && together() > (0)) == warpSize && compares(1, 1) == 1);
    assert((sum<1, 2> - 2 ? together() : 0) == warpSize && first_of<Pair>() == warpSize);
    assert(after(one<1 < 2>() && LANE < 3 ? together() : 0) == warpSize);
    Flag<true && true> flag(together());
    Int&& first(together());
    Flag<true>&& other{together()};
    decltype(y)&& third{together()};
    assert(flag.lanes + first + other.lanes + third == 4 * warpSize);

    assert(after(LANE < 3 && Count{together()}.lanes) == warpSize && after(LANE < 3 && bool{together() > 0}) == warpSize);
    assert(after(LANE % 2 ?: together()) == warpSize);
    assert(stops_early(9, 5, 2) == warpSize && folds(9, 5, 2) == warpSize);
    int seen[65] = {};
    LANE < 3 ? seen[together()] = 1 : seen[together()] += 1;
    assert(seen[LANE < 3 ? 3 : warpSize - 3] == 1);
    LANE < 7 ? expect(7) : void(), expect(warpSize);
    (LANE < 7 ? expect(7) : void()), y++, expect(warpSize);
    for (int turn = 0; expect(warpSize), turn < 2; turn++, LANE < 7 ? expect(7) : void()) {}
}

#elif ONLY == 1
__device__ void starts_with_a_block() {
    {}
    if (LANE < 3) { expect(3); }
    if (true) { expect(warpSize); }
}
__device__ void has_digraphs() <% int limits<:1:> = <% 3 %>; if (LANE < limits<:0:>) expect(3); expect(warpSize); %>
struct Holder {
    __device__ void restricted() __restrict__ { if (LANE < 3) expect(3); expect(warpSize); }
};
#define TWICE(...) for (int turn = 0; turn < 2; turn++) __VA_ARGS__

KERNEL() {
    starts_with_a_block(), has_digraphs(), Holder().restricted();
    TWICE(if (LANE % 2 == turn) assert(R"x(; } ) ? "
# 1 "other.cu"
)x"[0] == ';' && together() == warpSize / 2));
    switch (LANE % 2) {
    [[maybe_unused]] unused: case 0: expect(warpSize / 2); break;
    [[likely]] case 1: if (LANE < 4) { expect(2); } expect(warpSize / 2);
    }
    int turn = 0;
[[maybe_unused]] again:
    if (LANE % 2 == turn) expect(warpSize / 2);
    if (++turn < 2) goto again;
    expect(warpSize);
}

#elif ONLY == 2
struct Guard { __device__ ~Guard() { expect(warpSize); } };
using Alias = Guard;
__device__ void guarded(int* value) {
    Alias guard;
    if (LANE < 3) *value += 1;
}
KERNEL() {
    int value = 0, *none = LANE < 0 ? &value : 0;
    guarded(&value), assert(!none);
}

#elif ONLY == 3
struct Lanes { __device__ operator int() const { return together(); } };
__device__ int twice(Lanes lanes) {
    int some = 3;
    if (LANE < 3) some = lanes;
    int all = lanes;
    return some + all;
}
KERNEL() { assert(twice({}) == 3 + warpSize); }

#elif ONLY == 4
struct Turn {
    int turn;
    __device__ int operator*() const { return turn; }
    __device__ bool operator!=(Turn end) const { return turn != end.turn; }
    __device__ void operator++() { expect(warpSize - turn++ - 1); }
};
struct Turns { int count; __device__ Turn begin() { return {0}; } __device__ Turn end() { return {count}; } };
__device__ int add_up(Turns turns) {
    int sum = 0;
    for (int turn : turns) sum += turn;
    return sum;
}
KERNEL() { add_up({LANE}), expect(warpSize); }

#elif ONLY >= 5 && ONLY <= 7
#if ONLY == 5
struct Count { int lanes = together(); };
#elif ONLY == 6
struct Count { int lanes; __device__ Count() : lanes(together()) {} };
#else
struct Count { int lanes; __device__ Count() : lanes{0} { lanes = together(); } };
#endif
using Alias = Count;
__device__ int twice() {
    int some = 3;
    if (LANE < 3) { Alias count; some = count.lanes; }
    Alias all;
    return some + all.lanes;
}
KERNEL() { assert(twice() == 3 + warpSize); }

#elif ONLY == 8
__device__ int given(int lanes = together());
__device__ int given(int lanes) { return lanes; }
__device__ int twice() { return after(LANE < 3 ? given() : 0); }
KERNEL() { assert(twice() == warpSize); }

#elif ONLY == 9
struct Functor { __device__ int operator()() const { return together(); } };
KERNEL() {
    assert(after(LANE < 3 ? Functor{}() : 0) == warpSize);
    int y;
    assert(after(LANE < 3 ? [&]() -> int&& { return static_cast<int&&>(y = together()); }() : 0) == warpSize);
    for (int turn = 0; expect(warpSize), turn < 2; turn++, LANE < 7 ? expect(7) : void()) {}
    auto __count = [] { return together(); };
    assert(after(LANE < 3 ? __count() : 0) == warpSize);
}

#elif ONLY == 10
#include "system.h"
KERNEL() {
    if (LANE < 3) assert(SYSTEM_LANES == 3);
    assert(SYSTEM_LANES == warpSize && system_lanes() == 3 + warpSize);
}
#endif
