// Gathers and scatters. The structs are those of the Rust files beside this one, and offsets count bytes.

namespace ops {
namespace indexing {

constexpr int TABLE = 0, PACKED = 1, INDICES = 2;

struct Lookup {
    char* bases[3];
    u64 extent;
    i64 step;
    u32 index_bytes, is_signed;

    OPS_FN char* at(int tensor, i64 offset) const {
        char* address = bases[tensor] + offset;
        OPS_ASSUME_GLOBAL(address);
        return address;
    }

    // A negative index comes out beyond every extent.
    OPS_FN u64 index(i64 offset) const {
        if (index_bytes == 8) return *(const u64*)at(INDICES, offset);
        const u32 bits = *(const u32*)at(INDICES, offset);
        return is_signed ? (u64)(i64)(i32)bits : bits;
    }

    OPS_FN char* in_table(u64 index, i64 offset) const { return at(TABLE, offset + (i64)index * step); }
};

OPS_FN void report(simt::Status status, u64 index) {
    constexpr i64 GREATEST = (1ll << 47) - 1;
    status.panic((i64)index > GREATEST ? GREATEST : (i64)index < -GREATEST ? -GREATEST : (i64)index);
}

// Calls `visit` with zeros of the type that has so many bytes.
template <class F> OPS_FN void with_unit(u64 bytes, F visit) {
    if (bytes == 16) visit(make_uint4(0, 0, 0, 0));
    else if (bytes == 8) visit((u64)0);
    else if (bytes == 4) visit((u32)0);
    else if (bytes == 2) visit((u16)0);
    else visit((u8)0);
}

struct Gather {
    Lookup lookup;
    Outer<3> units;
    u64 count, unit_bytes;
};

// Each kind of access has a loop of its own, so that a thread's loads are in flight together. Those past
// the end repeat its first.
template <int THREADS, int UNITS> OPS_FN void gather(const Gather& call, simt::Status status) {
    const Lookup& lookup = call.lookup;
    const u64 first = (u64)block_index() * (THREADS * UNITS) + threadIdx.x;
    if (first >= call.count) return;
    i64 offsets[UNITS][3];
    u64 indices[UNITS];
    auto is_live = [&](int u) OPS_INLINE { return first + u * THREADS < call.count; };
    OPS_UNROLL for (int u = 0; u < UNITS; u++) call.units.offsets(is_live(u) ? first + u * THREADS : first, offsets[u]);
    OPS_UNROLL for (int u = 0; u < UNITS; u++) indices[u] = lookup.index(offsets[u][INDICES]);
    with_unit(call.unit_bytes, [&](auto zero) OPS_INLINE {
        typedef decltype(zero) Unit;
        Unit held[UNITS];
        OPS_UNROLL for (int u = 0; u < UNITS; u++) {
            held[u] = zero;
            if (indices[u] < lookup.extent) held[u] = *(const Unit*)lookup.in_table(indices[u], offsets[u][TABLE]);
        }
        OPS_UNROLL for (int u = 0; u < UNITS; u++) if (is_live(u)) *(Unit*)lookup.at(PACKED, offsets[u][PACKED]) = held[u];
    });
    u64 worst = indices[0];
    OPS_UNROLL for (u64 index : indices) worst = index > worst ? index : worst;
    if (worst >= lookup.extent) report(status, worst);
}

}  // namespace indexing
}  // namespace ops
