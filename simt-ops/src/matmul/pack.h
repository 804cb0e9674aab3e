// Copies an operand of any layout into lines of whole, aligned chunks, which the other kernels need.

namespace ops {
namespace matmul {

// `gpu.rs` has the same struct.
struct Packing {
    Outer<1> batch;
    Matrix from;
    char* to;
    u64 lines, k, pitch;
    u32 tiles_k, tiles, blocks;
};

template <class K, int TILE, int THREADS> OPS_FN void pack(const Packing& job) {
    typedef typename Unit<sizeof(typename K::In)>::Type Element;
    constexpr int EACH = TILE * TILE / THREADS, CHUNKS = TILE / K::RUN;
    __shared__ __align__(16) Element tile[TILE][TILE + K::RUN];
    if (block_index() >= job.blocks) return;
    const u32 matrix = block_index() / job.tiles, place = block_index() % job.tiles;
    const u64 line = (u64)(place / job.tiles_k) * TILE, k = (u64)(place % job.tiles_k) * TILE;
    i64 offset[1];
    job.batch.offsets(matrix, offset);

    // Neighbouring threads read whichever way memory is denser.
    const bool is_along_k = fn::abs(job.from.step) <= fn::abs(job.from.line_step) || job.lines == 1;
    const u32 fast = threadIdx.x % TILE, slow = threadIdx.x / TILE;
    const u32 own_line = is_along_k ? slow : fast, own_k = is_along_k ? fast : slow;
    const u32 down = is_along_k ? THREADS / TILE : 0, along = THREADS / TILE - down;
    const u32 lines = (u32)min(job.lines - line, (u64)TILE), length = (u32)min(job.k - k, (u64)TILE);
    const Element* from = (const Element*)job.from.start + offset[0] + (i64)(line + own_line) * job.from.line_step
                        + (i64)(k + own_k) * job.from.step;
    const i64 step = down * job.from.line_step + along * job.from.step;
    Element elements[EACH];
    OPS_UNROLL for (int e = 0; e < EACH; e++) {
        elements[e] = own_line + e * down < lines && own_k + e * along < length ? from[e * step] : 0;
    }
    OPS_UNROLL for (int e = 0; e < EACH; e++) tile[own_line + e * down][own_k + e * along] = elements[e];
    __syncthreads();

    Element* to = (Element*)job.to + (matrix * job.lines + line) * job.pitch + k;
    OPS_UNROLL for (int turn = 0; turn < TILE * CHUNKS / THREADS; turn++) {
        const u32 chunk = threadIdx.x + turn * THREADS, row = chunk / CHUNKS, first = chunk % CHUNKS * K::RUN;
        if (row < lines && first < length) *(uint4*)(to + row * job.pitch + first) = *(const uint4*)&tile[row][first];
    }
}

}  // namespace matmul
}  // namespace ops
