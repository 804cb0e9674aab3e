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

// `scatter.rs` says how a scatter works, and what each field is.
struct Scatter {
    Lookup lookup;
    Outer<3> entries, slice;
    u64 count, line_len, slice_len, unit_bytes;
    void *keys, *places;
    u64 key_bytes;
    void* sums;
    u64 largest, group, is_across;

    OPS_FN u64 read(const void* list, u64 sorted) const {
        return !list ? 0 : key_bytes == 4 ? ((const u32*)list)[sorted] : ((const u64*)list)[sorted];
    }
    OPS_FN void write(void* list, u64 entry, u64 value) const {
        if (key_bytes == 4) ((u32*)list)[entry] = (u32)value;
        else ((u64*)list)[entry] = value;
    }
};

template <int THREADS> OPS_FN void list(const Scatter& pass) {
    const u64 entry = (u64)block_index() * THREADS + threadIdx.x;
    if (entry >= pass.count) return;
    i64 offsets[3];
    pass.entries.offsets(entry, offsets);
    const u64 index = pass.lookup.index(offsets[INDICES]);
    pass.write(pass.keys, entry, index < pass.lookup.extent ? index : pass.lookup.extent);
    pass.write(pass.places, entry, entry % pass.line_len);
}

// A thread's unit, and its entry in the sorted order, which is the first of a group.
struct Seat {
    const Scatter& pass;
    u64 unit, sorted, line, key;
    i64 in_slice[3];

    // Returns whether the thread has any.
    OPS_FN bool take(u64 thread, u64 groups) {
        if (thread >= groups * pass.slice_len) return false;
        const u64 width = pass.is_across ? groups : pass.slice_len, y = thread / width, x = thread - y * width;
        unit = pass.is_across ? y : x, sorted = (pass.is_across ? x : y) * pass.group;
        line = sorted - sorted % pass.line_len, key = pass.read(pass.keys, sorted);
        pass.slice.offsets(unit, in_slice);
        return true;
    }

    // Whether the entry at `other`, which may be outside the line, is in the same run.
    OPS_FN bool is_with(u64 other) const { return other - line < pass.line_len && pass.read(pass.keys, other) == key; }

    OPS_FN const char* source(u64 entry) const {
        i64 offsets[3];
        pass.entries.offsets(line + pass.read(pass.places, entry), offsets);
        return pass.lookup.at(PACKED, offsets[PACKED] + in_slice[PACKED]);
    }

    // Returns null if the index is out of range. The key decides, since the index may have changed
    // since the sort, and two runs must not meet.
    OPS_FN char* target(simt::Status status) const {
        i64 offsets[3];
        pass.entries.offsets(line + pass.read(pass.places, sorted), offsets);
        const u64 index = pass.keys ? key : pass.lookup.index(offsets[INDICES]);
        if (index < pass.lookup.extent) return pass.lookup.in_table(index, offsets[TABLE] + in_slice[TABLE]);
        if (unit == 0) {
            const u64 given = pass.lookup.index(offsets[INDICES]);
            report(status, given < index ? index : given);
        }
        return nullptr;
    }
};

template <int THREADS> OPS_FN void scatter(const Scatter& pass, simt::Status status) {
    Seat seat{pass};
    if (!seat.take((u64)block_index() * THREADS + threadIdx.x, pass.count) || seat.is_with(seat.sorted + 1)) return;
    const char* from = seat.source(seat.sorted);
    if (char* to = seat.target(status)) {
        with_unit(pass.unit_bytes, [&](auto zero) OPS_INLINE { *(decltype(zero)*)to = *(const decltype(zero)*)from; });
    }
}

template <class T, int RUN, int THREADS, int FAN_IN> OPS_FN void scatter_add(const Scatter& pass, simt::Status status) {
    struct alignas(RUN > 1 ? 16 : sizeof(Value<T>)) Sums { Value<T> of[RUN]; };
    auto load = [](const char* from) OPS_INLINE {
        Pack<sizeof(T), RUN> run;
        run.load_aligned(from);
        Sums terms;
        OPS_UNROLL for (int e = 0; e < RUN; e++) terms.of[e] = from_bits<T>(run.get(e));
        return terms;
    };
    auto groups_of = [&](u64 size) OPS_INLINE { return (pass.count + size - 1) >> (63 - __clzll(size)); };
    const bool is_partial = pass.group > 1;
    Seat seat{pass};
    if (!seat.take((u64)block_index() * THREADS + threadIdx.x, groups_of(pass.group))) return;
    if (seat.is_with(seat.sorted - 1) != is_partial) return;

    // The walk is at entry `next`, in steps of `size`. The sums of groups of that size start at `level`.
    u64 next = seat.sorted, size = 1, level = 0;
    auto climb = [&]() OPS_INLINE { level += size > 1 ? groups_of(size) : 0, size *= FAN_IN; };
    auto sums_at = [&](u64 entry) OPS_INLINE {
        return (Sums*)pass.sums + (level + (entry >> (63 - __clzll(size)))) * pass.slice_len + seat.unit;
    };
    Sums sums;
    OPS_KEEP_LOOP do {
        const bool is_first = next == seat.sorted;
        OPS_KEEP_LOOP while ((is_partial || !is_first) && size < pass.largest && !(next & (size * FAN_IN - 1))) climb();
        const Sums terms = size == 1 ? load(seat.source(next)) : *sums_at(next);
        OPS_UNROLL for (int e = 0; e < RUN; e++) sums.of[e] = is_first ? terms.of[e] : fn::add(sums.of[e], terms.of[e]);
        next += size;
    } while ((!is_partial || next < seat.sorted + pass.group) && seat.is_with(next));

    if (is_partial) {
        climb();
        *sums_at(seat.sorted) = sums;
    } else if (char* to = seat.target(status)) {
        const Sums old = load(to);
        Pack<sizeof(T), RUN> run;
        OPS_UNROLL for (int e = 0; e < RUN; e++) run.put(e, to_bits<T>(fn::add(old.of[e], sums.of[e])));
        run.store_aligned(to);
    }
}

}  // namespace indexing
}  // namespace ops
