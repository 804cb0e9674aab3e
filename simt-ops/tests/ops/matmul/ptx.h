// Takes the place of the product's `ptx.h` on the host, with each instruction as NVIDIA's manual of PTX defines it.
//
// What is asynchronous ends as late as it may, and its destination holds NaNs until then, so that a missing wait shows.

#define OPS_PTX_ARCH 900

namespace ops {
namespace ptx {

OPS_FN u32 lane() { return threadIdx.x % 32; }

// Returns what each lane of the warp has given.
template <class T> OPS_FN const T* from_each_lane(T own) {
    __shared__ T all[288];
    __syncwarp();
    all[threadIdx.x] = own;
    __syncwarp();
    return all + threadIdx.x - lane();
}

template <class In> OPS_FN f32 element(u32 word, int index) {
    if constexpr (sizeof(In) == 4) return __uint_as_float(word & ~0x1fffu);
    else return from_bits<In>(word >> 16 * index & 0xffff);
}

template <class In> OPS_FN void mma(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
    struct Words { u32 a[4], b[2]; };
    constexpr int EACH = 4 / sizeof(In);
    const Words* lanes = from_each_lane(Words{{a[0], a[1], a[2], a[3]}, {b0, b1}});
    for (int s = 0; s < 4; s++) {
        const int row = lane() / 4 + s / 2 * 8, column = lane() % 4 * 2 + s % 2;
        for (int k = 0; k < 8 * EACH; k++) {
            const int holder = k / EACH % 4, half = k / EACH / 4;
            sums[s] += element<In>(lanes[row % 8 * 4 + holder].a[row / 8 + 2 * half], k % EACH)
                     * element<In>(lanes[column * 4 + holder].b[half], k % EACH);
        }
    }
}

OPS_FN u32 round_to_tf32(u32 bits) { return (bits + 0x1000) & ~0x1fffu; }

template <bool TRANSPOSED> OPS_FN void load_matrices(u32 (&words)[4], const void* row) {
    const u16* const* rows = from_each_lane((const u16*)row);
    for (int matrix = 0; matrix < 4; matrix++) {
        auto at = [&](u32 i, u32 j) -> u32 { return TRANSPOSED ? rows[8 * matrix + j][i] : rows[8 * matrix + i][j]; };
        words[matrix] = at(lane() / 4, lane() % 4 * 2) | at(lane() / 4, lane() % 4 * 2 + 1) << 16;
    }
    __syncwarp();
}

// A thread's unfinished work, in groups.
template <class Item> struct Groups {
    Item items[64];
    u32 groups[64], first, end, committed;

    static OPS_FN Groups& own() {
        // A block's threads share one thread of the host. These are too large for shared memory.
        static thread_local Groups* all;
        if (!all) all = (Groups*)__builtin_calloc(288, sizeof(Groups));
        return all[threadIdx.x];
    }
    OPS_FN void start(Item item) { items[end % 64] = item, groups[end++ % 64] = committed; }
    OPS_FN void wait(u32 pending) {
        for (; first != end && committed - groups[first % 64] > pending; first++) items[first % 64].finish();
    }
};

OPS_FN void load_once(u32 (&words)[4], const void* from) { memcpy(words, from, 16); }
OPS_FN void prefetch(const void*) {}

struct Copy {
    void* to;
    const void* from;
    OPS_FN void finish() const { *(uint4*)to = from ? *(const uint4*)from : uint4{}; }
};

OPS_FN void copy_async(void* to, const void* from, bool is_inside) {
    memset(to, 0xff, 16);
    Groups<Copy>::own().start({to, is_inside ? from : nullptr});
}
OPS_FN void commit_copies() { Groups<Copy>::own().committed++; }
template <int PENDING> OPS_FN void wait_for_copies() { Groups<Copy>::own().wait(PENDING); }

#if OPS_HAS_WGMMA
extern __shared__ char dynamic_shared[];

// Dynamic shared memory is given an address that is aligned no more than a card promises.
constexpr u32 DYNAMIC_START = 1040;
OPS_FN u32 shared_address(const void* pointer) { return (const char*)pointer - dynamic_shared + DYNAMIC_START; }
OPS_FN u16& swizzled(u32 address) { return *(u16*)(dynamic_shared + (address ^ (address >> 7 & 7) << 4) - DYNAMIC_START); }

struct Barrier {
    unsigned char arrivals, pending, parity;
    i32 bytes;

    OPS_FN void change(int arrived, i32 expected) {
        assert(pending >= arrived);
        pending -= arrived, bytes += expected;
        if (pending == 0 && bytes == 0) pending = arrivals, parity ^= 1;
    }
};

OPS_FN void init_barrier(u64* barrier, u32 arrivals) { *(Barrier*)barrier = {(u8)arrivals, (u8)arrivals, 0, 0}; }
OPS_FN void fence_barriers() {}
OPS_FN void arrive(u64* barrier) { ((Barrier*)barrier)->change(1, 0); }
OPS_FN void arrive_and_expect(u64* barrier, u32 bytes) { ((Barrier*)barrier)->change(1, bytes); }
OPS_FN void wait_for_phase(u64* barrier, u32 parity) {
    while (((Barrier*)barrier)->parity == parity) __nanosleep(0);
}

// A map of 16-bit elements in four dimensions, the innermost first, with a swizzle of 128 bytes.
struct Map {
    const u16* start;
    i64 extents[4], strides[4], box[2];
};

// This one ends at once, which is the worst case for a stage that is still being read.
OPS_FN void copy_box(void* to, const void* opaque, i32 x, i32 y, int2 batch, u64* barrier) {
    const Map& map = *(const Map*)opaque;
    assert(shared_address(to) % 1024 == 0 && map.box[0] == 64 && batch.x < map.extents[2] && batch.y < map.extents[3]);
    const u16* matrix = map.start + batch.x * map.strides[2] + batch.y * map.strides[3];
    for (i64 e = 0; e < map.box[0] * map.box[1]; e++) {
        const i64 along = x + e % map.box[0], down = y + e / map.box[0];
        const bool is_inside = along < map.extents[0] && down < map.extents[1];
        swizzled(shared_address(to) + 2 * e) = is_inside ? matrix[along + down * map.strides[1]] : 0;
    }
    ((Barrier*)barrier)->change(0, -2 * map.box[0] * map.box[1]);
}

// Only a card has clusters.
OPS_FN void sync_cluster() { __builtin_trap(); }
OPS_FN void arrive_in(u32, u64*) { __builtin_trap(); }
OPS_FN void copy_box_to_pair(void*, const void*, i32, i32, int2, u64*) { __builtin_trap(); }

OPS_FN void prefetch_box(const void*, i32, i32, int2) {}
OPS_FN void prefetch_map(const void*) {}

struct Store {
    u32 from;
    const Map* map;
    i32 x, y;
    int2 batch;

    OPS_FN void finish() const {
        assert(from % 1024 == 0 && map->box[0] == 64 && batch.x < map->extents[2] && batch.y < map->extents[3]);
        u16* matrix = (u16*)map->start + batch.x * map->strides[2] + batch.y * map->strides[3];
        for (i64 e = 0; e < map->box[0] * map->box[1]; e++) {
            const i64 along = x + e % map->box[0], down = y + e / map->box[0];
            if (along < map->extents[0] && down < map->extents[1]) matrix[along + down * map->strides[1]] = swizzled(from + 2 * e);
        }
    }
};

OPS_FN void fence_shared() {}
OPS_FN void store_box(const void* from, const void* map, i32 x, i32 y, int2 batch) {
    Groups<Store>::own().start({shared_address(from), (const Map*)map, x, y, batch});
    Groups<Store>::own().committed++;
}
template <int PENDING> OPS_FN void wait_for_stores() { Groups<Store>::own().wait(PENDING); }

struct Multiplication {
    f32 (*decode)(u32);
    f32* sums;
    int count;
    u64 descriptors[2];
    bool is_across[2];

    // These are the manual's canonical layouts for a swizzle of 128 bytes.
    OPS_FN f32 element(int side, u32 line, u32 k) const {
        const u64 descriptor = descriptors[side];
        const u32 start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4, stride = (descriptor >> 32 & 0x3fff) << 4;
        return decode(swizzled(is_across[side] ? start + line / 64 * leading + line % 64 * 2 + k / 8 * stride + k % 8 * 128
                                               : start + line / 8 * stride + line % 8 * 128 + k * 2));
    }

    OPS_FN void finish() const {
        assert(descriptors[0] >> 62 == 1 && descriptors[1] >> 62 == 1);
        for (int s = 0; s < count; s++) {
            const u32 row = threadIdx.x / 32 % 4 * 16 + lane() / 4 + s / 2 % 2 * 8, column = s / 4 * 8 + lane() % 4 * 2 + s % 2;
            for (u32 k = 0; k < 16; k++) sums[s] += element(0, row, k) * element(1, column, k);
        }
    }
};

template <int N> OPS_FN void pin(f32 (&)[N]) {}
OPS_FN void fence_wgmma() {}
template <int A_ACROSS, int B_ACROSS, class In, int N> OPS_FN void wgmma(In, f32 (&sums)[N], u64 a, u64 b) {
    Groups<Multiplication>::own().start({from_bits<In>, sums, N, {a, b}, {A_ACROSS, B_ACROSS}});
}
OPS_FN void commit_wgmma() { Groups<Multiplication>::own().committed++; }
template <int PENDING> OPS_FN void wait_for_wgmma() {
    Groups<Multiplication>::own().wait(PENDING);
    __syncwarp();
}
#endif

}  // namespace ptx
}  // namespace ops
