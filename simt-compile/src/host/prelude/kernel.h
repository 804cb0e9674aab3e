// The qualifiers, the thread indices, and C++'s side of the host-kernel ABI in `simt_abi::host`.

// These three outlive the preprocessor, for `rewrite.rs` to find.
#define __global__ __global__
#define __shared__ __shared__
#define __launch_bounds__(...) __launch_bounds__(__VA_ARGS__)

#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(n) __attribute__((aligned(n)))

#define SIMT_INLINE inline __attribute__((always_inline))
// A last parameter that holds where the function was called from.
#define SIMT_SITE ::simt_host::Site site = ::simt_host::here()

namespace simt_host {
typedef unsigned long long u64;
typedef decltype(sizeof 0) usize;

struct Site { const char* file; unsigned line; };
struct Votes { unsigned yes, no; };
struct WarpValues { u64 lanes, ballot, values[64]; };
struct Exchange { Site site; u64 mask, value; unsigned kind; };
struct Level { unsigned place, steps; };

struct Services {
    Votes (*barrier)(void* context, unsigned rank, Site site, bool vote);
    const WarpValues* (*exchange)(void* context, unsigned rank, const Exchange* exchange);
    u64 (*converge)(void* context, unsigned rank, const Level* progress, usize len, bool may_part);
    void (*pause)(void* context, unsigned rank, const Level* progress, usize len);
    void* (*shared)(void* context, usize key, usize bytes, usize align);
    void (*fail)(void* context, unsigned rank, Site site, const char* message, usize len);
};

struct Block {
    uint3 block_idx, block_dim, grid_dim;
    unsigned warp_size;
    bool has_avx2, has_fast_masks;
    unsigned shared_bytes;
    char* shared;
    const Services* services;
    void* context;
    unsigned* grid_word;
};

// The running thread. Each is static and nothing takes its address, so the compiler knows that a
// kernel's stores cannot change it, and keeps it in a register.
static __thread uint3 threadIdx, blockIdx;
static __thread dim3 blockDim, gridDim;
static __thread const Block* block;
static __thread void* context;
static __thread bool has_waited;
static __thread unsigned rank, steps_alone;
static __thread struct Frame* frame;

#ifdef SIMT_WARP_SIZE
constexpr int FIXED_WARP_SIZE = SIMT_WARP_SIZE, warpSize = SIMT_WARP_SIZE;
SIMT_INLINE void set_warp_size(int) {}
#else
constexpr int FIXED_WARP_SIZE = 0;
static __thread int warpSize;
SIMT_INLINE void set_warp_size(int lanes) { warpSize = lanes; }
#endif

constexpr Site here(const char* file = __builtin_FILE(), unsigned line = __builtin_LINE()) {
    return {file, line};
}

// Lives across a wait, during which the block's other threads run on this host thread. The context stays
// the same; setting it again lets the compiler keep it at hand for the next wait.
struct Waiting {
    uint3 own_index = threadIdx;
    unsigned own_rank = rank;
    Frame* own_frame = frame;
    void* own_context = context;
    SIMT_INLINE ~Waiting() {
        threadIdx = own_index, rank = own_rank, frame = own_frame, context = own_context;
        has_waited = true, steps_alone = 0;
    }
};

SIMT_INLINE Votes barrier(Site site, bool vote) {
    Waiting waiting;
    return block->services->barrier(context, rank, site, vote);
}

[[noreturn]] __attribute__((noinline, cold)) inline void fail(const char* message, Site site) {
    block->services->fail(context, rank, site, message, __builtin_strlen(message));
    __builtin_unreachable();
}

// In a block below this one, a thread's index in the grid fits an `int`.
constexpr unsigned SMALL_GRID_MASK = (1u << 21) - 1;

// To vectorise the loop, the compiler must prove that `blockIdx.x * blockDim.x + threadIdx.x` does
// not wrap. GCC can if `is_small` spells the bounds out, and if the loop counts that very sum where
// the kernel works it out in 32 bits, but `threadIdx.x` where the kernel widens it first.
template <class Kernel, bool is_small, class... Params>
SIMT_INLINE void run_threads(const Block* running, uint3 first, Params... args) {
    uint3 extent = running->block_dim, at = running->block_idx;
    if (is_small) at.x &= SMALL_GRID_MASK, extent.x = ((extent.x - 1) & 1023) + 1;
    block = running, context = running->context, blockIdx = at, set_warp_size(running->warp_size), has_waited = false;
    blockDim = dim3(extent.x, extent.y, extent.z), gridDim = running->grid_dim, frame = nullptr;
    unsigned base = is_small && !Kernel::simt_widens_index() ? at.x * extent.x : 0;
    for (unsigned y = first.y, z = first.z; z < extent.z; first.x = 0) {
        for (int x = base + (first.x & 1023), end = base + extent.x; x < end; x++) {
            threadIdx.x = x - base, threadIdx.y = y, threadIdx.z = z, steps_alone = 0;
            rank = (z * extent.y + y) * extent.x + (x - base);
#ifdef SIMT_CHECKED
            simt_check_start(rank, Kernel::simt_names()), Kernel::simt_thread(args...), simt_check_end();
#else
            Kernel::simt_thread(args...);
#endif
            if (has_waited) return;
        }
        if (++y == extent.y) y = 0, z++;
    }
}

#if defined(__x86_64__)
#define SIMT_WIDE __attribute__((target("avx2,fma")))
constexpr bool NEEDS_AVX2 = true;
#else
#define SIMT_WIDE
constexpr bool NEEDS_AVX2 = false;
#endif

template <usize... I> struct Indices {};
template <usize N, usize... I> struct CountTo : CountTo<N - 1, N - 1, I...> {};
template <usize... I> struct CountTo<0, I...> { typedef Indices<I...> type; };

struct ParamLayout { u64 offset, size; };

// What `object.rs` reads from the compiler's output. The last of `params` only pads an empty list.
template <usize N> struct Descriptor {
    void (*entry)(const Block* block, const char* args, uint3 first);
    u64 max_threads, warp_size;
    ParamLayout params[N + 1];
};

template <class... Params> constexpr Descriptor<sizeof...(Params)> lay_out() {
    Descriptor<sizeof...(Params)> list = {};
    u64 end = 0, index = 0;
    ((end = (end + alignof(Params) - 1) / alignof(Params) * alignof(Params),
      list.params[index++] = {end, sizeof(Params)}, end += sizeof(Params)), ...);
    return (void)end, (void)index, list;
}

// Holds an argument whose type may have no default constructor.
template <class T> union Argument {
    T value;
    SIMT_INLINE Argument(const char* bytes) { __builtin_memcpy((void*)this, bytes, sizeof(T)); }
    SIMT_INLINE ~Argument() {}
};

template <class Kernel, class Order, class... Params> struct Entry;
template <class Kernel, usize... I, class... Params>
struct Entry<Kernel, Indices<I...>, Params...> {
    template <bool is_small>
    static SIMT_INLINE void run(const Block* block, const char* args, uint3 first) {
        [[maybe_unused]] constexpr auto list = lay_out<Params...>();
        run_threads<Kernel, is_small, Params...>(
            block, first, Argument<Params>(args + list.params[I].offset).value...);
    }
    SIMT_WIDE static void run_wide(const Block* block, const char* args, uint3 first) {
        run<true>(block, args, first);
    }
    static void enter(const Block* block, const char* args, uint3 first) {
        if ((block->has_avx2 || !NEEDS_AVX2) && block->block_idx.x < SMALL_GRID_MASK) {
            return run_wide(block, args, first);
        }
        run<false>(block, args, first);
    }
};

// The arguments after the first are those of `__launch_bounds__`.
template <class Kernel, class... Params>
constexpr auto describe(void (*)(Params...), u64 max_threads = 0, u64 = 0, u64 = 0) {
    auto descriptor = lay_out<Params...>();
    descriptor.entry = Entry<Kernel, typename CountTo<sizeof...(Params)>::type, Params...>::enter;
    descriptor.max_threads = max_threads, descriptor.warp_size = FIXED_WARP_SIZE;
    return descriptor;
}

// Not the C library's `printf`, whose buffer would hold the text back until the process ends.
extern "C" int vdprintf(int file, const char* format, __builtin_va_list args);
}

#ifdef SIMT_CHECKED
// A read of a constant calls no hook. `check/assembly.rs` makes these other names of the variables above.
namespace simt_host::built_in {
extern const __thread uint3 threadIdx, blockIdx;
extern const __thread dim3 blockDim, gridDim;
// GCC takes no class with constructors for constant, so `check/source.rs` has `blockDim.x` read these.
extern const __thread uint3 blockDim_fields, gridDim_fields;
__attribute__((used)) static void keep() {
    asm("" : : "r"(&simt_host::threadIdx), "r"(&simt_host::blockIdx), "r"(&simt_host::blockDim), "r"(&simt_host::gridDim));
}
}
#else
namespace simt_host { namespace built_in = ::simt_host; }
#endif
using simt_host::built_in::blockDim;
using simt_host::built_in::blockIdx;
using simt_host::built_in::gridDim;
using simt_host::built_in::threadIdx;
using simt_host::warpSize;

extern "C" {
void* memcpy(void* dst, const void* src, simt_host::usize bytes) noexcept;
void* memset(void* dst, int byte, simt_host::usize bytes) noexcept;
void* malloc(simt_host::usize bytes) noexcept;
void free(void* memory) noexcept;
}

#define printf simt_printf
inline int printf(const char* format, ...) {
    __builtin_va_list args;
    __builtin_va_start(args, format);
    int written = simt_host::vdprintf(1, format, args);
    __builtin_va_end(args);
    return written;
}

#define assert(...) \
    ((__VA_ARGS__) ? (void)0 \
                   : ::simt_host::fail("assertion failed: " #__VA_ARGS__, {__FILE__, __LINE__}))

[[noreturn]] SIMT_INLINE void __trap(SIMT_SITE) { simt_host::fail("__trap was called", site); }
