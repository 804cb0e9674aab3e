// NVIDIA's instructions for matrix products, a function each. The tests have a header that does the same on the host.

#if SIMT_CUDA && __CUDA_ARCH__ >= 750
#define OPS_PTX_ARCH __CUDA_ARCH__

namespace ops {
namespace ptx {

OPS_FN u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// Adds the product of 16 x 32 bytes and 32 bytes x 8 to a warp's sums. An f32 is rounded to TF32 beforehand.
template <class In> OPS_FN void mma(f32* sums, const u32 (&a)[4], u32 b0, u32 b1);

#define OPS_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#if __CUDA_ARCH__ >= 800
#define OPS_MMA(In, shape, type)                                                                           \
    template <> OPS_FN void mma<In>(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {                        \
        asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                \
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                              \
            : OPS_SUMS : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                    \
    }
OPS_MMA(f16, "m16n8k16", "f16") OPS_MMA(bf16, "m16n8k16", "bf16") OPS_MMA(f32, "m16n8k8", "tf32")

OPS_FN u32 round_to_tf32(u32 bits) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
    return bits;
}

// Loads 16 bytes that are read only once, and so should not push others out of the L1 cache.
OPS_FN void load_once(u32 (&words)[4], const void* from) {
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "l"(from));
}
// Every write goes through the L2 cache, so this is safe while an earlier launch still makes the data.
OPS_FN void prefetch(const void* from) { asm volatile("prefetch.global.L2 [%0];" :: "l"(from)); }

// Starts a copy of 16 bytes from global to shared memory. What is not inside is not read, and arrives as zeros.
OPS_FN void copy_async(void* to, const void* from, bool is_inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(to)), "l"(from), "r"(is_inside ? 16 : 0) : "memory");
}
OPS_FN void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> OPS_FN void wait_for_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory"); }
#else
template <> OPS_FN void mma<f16>(f32* sums, const u32 (&a)[4], u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
        : OPS_SUMS
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

// Loads four matrices of 8 x 8 halves, with a word of each for each lane. Each eight lanes give the rows of one.
template <bool TRANSPOSED> OPS_FN void load_matrices(u32 (&words)[4], const void* row) {
#define OPS_LDMATRIX(how)                                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"                 \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(shared_address(row)) : "memory")
    if constexpr (TRANSPOSED) OPS_LDMATRIX(".trans");
    else OPS_LDMATRIX("");
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define OPS_HAS_WGMMA 1

OPS_FN void init_barrier(u64* barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
// Lets the copy engine see the barriers.
OPS_FN void fence_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;\nfence.proxy.async.shared::cta;" ::: "memory");
}
OPS_FN void sync_cluster() { asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory"); }
OPS_FN void arrive(u64* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}
// Arrives at the barrier that this block of the cluster has in the same place.
OPS_FN void arrive_in(u32 block, u64* barrier) {
    asm volatile("{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, %0, %1;\nmbarrier.arrive.shared::cluster.b64 _, [remote];\n}"
                 :: "r"(shared_address(barrier)), "r"(block) : "memory");
}
OPS_FN void arrive_and_expect(u64* barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}
// Waits for the end of the phase with this parity. A new barrier counts as having ended an odd one.
OPS_FN void wait_for_phase(u64* barrier, u32 parity) {
    asm volatile("{\n.reg .pred done;\nAGAIN:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra AGAIN;\n}"
                 :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}

// Has the copy engine fetch the box at these coordinates, and count its bytes at the barrier.
OPS_FN void copy_box(void* to, const void* map, i32 x, i32 y, int2 batch, u64* barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6];"
                 :: "r"(shared_address(to)), "l"(map), "r"(x), "r"(y), "r"(batch.x), "r"(batch.y), "r"(shared_address(barrier)) : "memory");
}

// As `copy_box`, for both blocks of a cluster, each at the same places in its own shared memory.
OPS_FN void copy_box_to_pair(void* to, const void* map, i32 x, i32 y, int2 batch, u64* barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.multicast::cluster "
                 "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;"
                 :: "r"(shared_address(to)), "l"(map), "r"(x), "r"(y), "r"(batch.x), "r"(batch.y), "r"(shared_address(barrier)), "h"((u16)3)
                 : "memory");
}
// Has it only bring the box into the L2 cache.
OPS_FN void prefetch_box(const void* map, i32 x, i32 y, int2 batch) {
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global.tile [%0, {%1, %2, %3, %4}];" :: "l"(map), "r"(x), "r"(y), "r"(batch.x), "r"(batch.y));
}
OPS_FN void prefetch_map(const void* map) { asm volatile("prefetch.tensormap [%0];" :: "l"(map)); }

// Lets the copy engine see what this thread has written to shared memory.
OPS_FN void fence_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
// Has the copy engine store a box, but for what lies outside the tensor.
OPS_FN void store_box(const void* from, const void* map, i32 x, i32 y, int2 batch) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.tile.bulk_group [%1, {%2, %3, %4, %5}], [%0];\ncp.async.bulk.commit_group;"
                 :: "r"(shared_address(from)), "l"(map), "r"(x), "r"(y), "r"(batch.x), "r"(batch.y) : "memory");
}
// Waits until it has read all of this thread's boxes but the last few.
template <int PENDING> OPS_FN void wait_for_stores() { asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory"); }

// Keeps the compiler from moving a use of the sums across what starts or ends the work on them.
template <int N> OPS_FN void pin(f32 (&sums)[N]) {
    OPS_UNROLL for (f32& sum : sums) asm volatile("" : "+f"(sum) :: "memory");
}
OPS_FN void fence_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
OPS_FN void commit_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> OPS_FN void wait_for_wgmma() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory"); }

#define OPS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define OPS_32(i) OPS_4(i), OPS_4(i + 4), OPS_4(i + 8), OPS_4(i + 12), OPS_4(i + 16), OPS_4(i + 20), OPS_4(i + 24), OPS_4(i + 28)
#define OPS_TEN(t) "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9, "
#define OPS_FIRST_32 OPS_TEN() OPS_TEN(1) OPS_TEN(2) "%30, %31"
#define OPS_SIXTY OPS_TEN() OPS_TEN(1) OPS_TEN(2) OPS_TEN(3) OPS_TEN(4) OPS_TEN(5)
#define OPS_FIRST_64 OPS_SIXTY "%60, %61, %62, %63"
#define OPS_FIRST_96 OPS_SIXTY OPS_TEN(6) OPS_TEN(7) OPS_TEN(8) "%90, %91, %92, %93, %94, %95"
#define OPS_FIRST_128                                                                                      \
    OPS_SIXTY OPS_TEN(6) OPS_TEN(7) OPS_TEN(8) OPS_TEN(9) OPS_TEN(10) OPS_TEN(11) "%120, %121, %122, %123, %124, %125, %126, %127"
#define OPS_WGMMA(In, count, shape, inputs, ...)                                                           \
    template <int A_ACROSS, int B_ACROSS> OPS_FN void wgmma(In, f32 (&sums)[count], u64 a, u64 b) {        \
        asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." #In "." #In " {" OPS_FIRST_##count "}, " inputs ";" \
                     : __VA_ARGS__ : "l"(a), "l"(b), "n"(A_ACROSS), "n"(B_ACROSS) : "memory");             \
    }
// Starts adding the product of 64 x 16 and 16 x N, which two descriptors point to, to four warps' sums.
#define OPS_WGMMAS(In)                                                                                     \
    OPS_WGMMA(In, 32, "m64n64k16", "%32, %33, 1, 1, 1, %34, %35", OPS_32(0))                               \
    OPS_WGMMA(In, 64, "m64n128k16", "%64, %65, 1, 1, 1, %66, %67", OPS_32(0), OPS_32(32))                  \
    OPS_WGMMA(In, 96, "m64n192k16", "%96, %97, 1, 1, 1, %98, %99", OPS_32(0), OPS_32(32), OPS_32(64))      \
    OPS_WGMMA(In, 128, "m64n256k16", "%128, %129, 1, 1, 1, %130, %131", OPS_32(0), OPS_32(32), OPS_32(64), OPS_32(96))
OPS_WGMMAS(f16) OPS_WGMMAS(bf16)
#endif

}  // namespace ptx
}  // namespace ops
#endif
