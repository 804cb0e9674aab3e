// What scans, compaction and sorts share. Warps have 32 lanes.

namespace ops {
namespace primitives {

constexpr u32 WARP = 0xffffffff;

OPS_FN u32 lane_index() { return threadIdx.x % 32; }
OPS_FN u32 warp_index() { return threadIdx.x / 32; }
OPS_FN u32 lanes_before() { return (1u << lane_index()) - 1; }

// How many of the `span` elements from `first` on lie within a row.
OPS_FN u32 within(u64 len, u64 first, u32 span) {
    return first >= len ? 0 : len - first < span ? (u32)(len - first) : span;
}

// `rows.rs` has the same struct.
struct Rows {
    char* base;
    u64 size;
    Outer<1> outer, inner;

    template <class T> OPS_FN T* start(u64 row) const {
        i64 offset[1];
        outer.offsets(row, offset);
        T* first = (T*)base + offset[0];
        OPS_ASSUME_GLOBAL(first);
        return first;
    }

    OPS_FN i64 step() const { return inner.strides[0][0]; }
    OPS_FN bool is_straight() const { return inner.rank <= 1; }
    OPS_FN bool is_dense() const { return is_straight() && step() == 1; }

    OPS_FN i64 offset(u64 index) const {
        i64 found[1];
        inner.offsets(index, found);
        return found[0];
    }

    // Reads every 32nd element from `first` on, and leaves alone those past the row's end.
    template <class T, int N> OPS_FN void read(const T* row, u64 first, u64 len, T (&found)[N]) const {
        if (is_straight()) {
            u32 count = within(len, first, 32 * N);
            OPS_UNROLL for (int i = 0; i < N; i++) if (32 * i < count) found[i] = row[(i64)(first + 32 * i) * step()];
        } else {
            OPS_UNROLL for (int i = 0; i < N; i++) if (first + 32 * i < len) found[i] = row[offset(first + 32 * i)];
        }
    }
};

// A word that one block writes while others read it. It carries all that they need, so no fence
// goes with it.
OPS_FN u64 peek(const u64* word) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 700
    u64 value;
    asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
#elif SIMT_HIP
    return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
    return *(const volatile u64*)word;
#endif
}

OPS_FN void post(u64* word, u64 value) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 700
    asm volatile("st.relaxed.gpu.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
#elif SIMT_HIP
    __hip_atomic_store(word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
    *(volatile u64*)word = value;
#endif
}

// `chain.rs` has the same struct.
struct ZeroArgs {
    u64* words;
    u64 len;
};

template <int THREADS, int WORDS> OPS_FN void zero(const ZeroArgs& args) {
    u64 first = (u64)block_index() * (THREADS * WORDS) + threadIdx.x;
    OPS_UNROLL for (int at = 0; at < THREADS * WORDS; at += THREADS) if (first + at < args.len) args.words[first + at] = 0;
}

struct Tile { u32 row, index; };

// `chain.rs` has the same struct.
struct Chain {
    u32* ticket;
    u64* totals;
    u64 rows, tiles;

    OPS_FN bool is_spare_block() const { return block_index() >= rows * tiles; }

    // Tiles go to blocks in the order in which those start, so a block waits only for others that
    // are already running. This is a barrier.
    OPS_FN Tile take() const {
        __shared__ Tile taken;
        if (threadIdx.x == 0) {
            u32 number = tiles == 1 ? block_index() : atomicAdd(ticket, 1u);
            taken = rows == 1 ? Tile{0, number} : Tile{number % (u32)rows, number / (u32)rows};
        }
        __syncthreads();
        return taken;
    }
};

template <class V> struct Sum {
    static OPS_FN V identity() { return 0; }
    static OPS_FN V combine(V a, V b) { return fn::add(a, b); }
};
template <class V> struct Min {
    static OPS_FN V identity() { return highest<V>(); }
    static OPS_FN V combine(V a, V b) { return fn::minimum(a, b); }
};
template <class V> struct Max {
    static OPS_FN V identity() { return lowest<V>(); }
    static OPS_FN V combine(V a, V b) { return fn::maximum(a, b); }
};

// An inclusive scan within each group of `width` lanes, which is a power of two.
template <class Op, class V> OPS_FN V scan_lanes(V value, u32 width = 32) {
    OPS_UNROLL for (u32 distance = 1; distance < 32; distance *= 2) {
        if (distance >= width) continue;
        V earlier = __shfl_up_sync(WARP, value, distance);
        if ((threadIdx.x & (width - 1)) >= distance) value = Op::combine(earlier, value);
    }
    return value;
}

// Makes such a scan exclusive.
template <class Op, class V> OPS_FN V shift_lanes(V value, u32 width = 32) {
    V earlier = __shfl_up_sync(WARP, value, 1);
    return threadIdx.x & (width - 1) ? earlier : Op::identity();
}

}  // namespace primitives
}  // namespace ops
