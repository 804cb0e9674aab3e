// CUB's reduce and scan over a warp, or over a part of one.

namespace cub {
namespace detail {

// Stands for the warp's width, which a source with native warps learns only as it runs.
constexpr int whole_warp = 0;

// As in CUB, a power of two cuts the warp into equal parts, and any other size takes its first lanes.
template <int Lanes> struct Part {
    static_assert(Lanes <= (int)simt_warp::most, "a logical warp cannot be wider than a warp");
    SIMT_CALL static int size() { return Lanes == whole_warp ? simt_warp::count() : Lanes; }
    SIMT_CALL static int width() { return Lanes & (Lanes - 1) ? simt_warp::count() : size(); }
    SIMT_CALL static int rank() { return simt_lane() & (width() - 1); }
    SIMT_CALL static simt_warp::Mask lanes() {
        return Lanes & (Lanes - 1) ? simt_warp::first(Lanes) : simt_warp::tile(size());
    }

    // Combines the values from the caller's rank up to `end`.
    template <class Value, class Op> SIMT_CALL static Value reduce(Value value, Op op, int end) {
#pragma unroll
        for (int by = 1; by < size(); by *= 2) {
            Value later = simt_warp::down(lanes(), value, by, width());
            if (rank() + by < end) value = op(value, later);
        }
        return value;
    }

    // Only the first lane's result counts, so a full part needs no test of where it ends.
    template <class Value, class Op> SIMT_CALL static Value reduce(Value value, Op op) {
        if (Lanes & (Lanes - 1)) return reduce(value, op, Lanes);
#pragma unroll
        for (int by = 1; by < size(); by *= 2) value = op(value, simt_warp::down(lanes(), value, by, width()));
        return value;
    }
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
    SIMT_CALL static int reduce(int value, Sum) { return __reduce_add_sync(lanes(), value); }
    SIMT_CALL static unsigned reduce(unsigned value, Sum) { return __reduce_add_sync(lanes(), value); }
#endif

    template <class Value, class Op> SIMT_CALL static Value scan(Value value, Op op) {
#pragma unroll
        for (int by = 1; by < size(); by *= 2) {
            Value earlier = simt_warp::up(lanes(), value, by, width());
            if (rank() >= by) value = op(earlier, value);
        }
        return value;
    }

    template <class Value> SIMT_CALL static Value previous(Value value) { return simt_warp::up(lanes(), value, 1, width()); }
    template <class Value> SIMT_CALL static Value of_rank(Value value, int rank) { return simt_warp::from(lanes(), value, rank, width()); }
};
}

template <class Value, int Lanes = detail::whole_warp, int Arch = 0> class WarpReduce {
    typedef detail::Part<Lanes> Part;

    // Where the caller's segment ends, given the ranks at which one does.
    SIMT_CALL static int segment_end(bool flag, int shift) {
        simt_warp::Mask ends = (__ballot_sync(Part::lanes(), flag) & Part::lanes()) >> shift >> simt_lane();
        return ends ? Part::rank() + __ffsll((long long)ends) : Part::size();
    }

public:
    struct TempStorage {};
    SIMT_CALL WarpReduce(TempStorage&) {}

    template <class Op> SIMT_CALL Value Reduce(Value value, Op op) { return Part::reduce(value, op); }
    template <class Op> SIMT_CALL Value Reduce(Value value, Op op, int valid) { return Part::reduce(value, op, min(valid, Part::size())); }
    template <class Op, class Flag> SIMT_CALL Value HeadSegmentedReduce(Value value, Flag is_head, Op op) {
        return Part::reduce(value, op, segment_end(is_head, 1));
    }
    template <class Op, class Flag> SIMT_CALL Value TailSegmentedReduce(Value value, Flag is_tail, Op op) {
        return Part::reduce(value, op, segment_end(is_tail, 0));
    }

    SIMT_CALL Value Sum(Value value) { return Reduce(value, cub::Sum()); }
    SIMT_CALL Value Sum(Value value, int valid) { return Reduce(value, cub::Sum(), valid); }
    template <class Flag> SIMT_CALL Value HeadSegmentedSum(Value value, Flag is_head) { return HeadSegmentedReduce(value, is_head, cub::Sum()); }
    template <class Flag> SIMT_CALL Value TailSegmentedSum(Value value, Flag is_tail) { return TailSegmentedReduce(value, is_tail, cub::Sum()); }
};

template <class Value, int Lanes = detail::whole_warp, int Arch = 0> class WarpScan {
    typedef detail::Part<Lanes> Part;

public:
    struct TempStorage {};
    SIMT_CALL WarpScan(TempStorage&) {}

    SIMT_CALL Value Broadcast(Value value, unsigned rank) { return Part::of_rank(value, rank); }

    template <class Op> SIMT_CALL void Scan(Value value, Value& inclusive, Value& exclusive, Op op) {
        inclusive = Part::scan(value, op);
        exclusive = Part::previous(inclusive);
    }
    template <class Op> SIMT_CALL void Scan(Value value, Value& inclusive, Value& exclusive, Value initial, Op op) {
        inclusive = op(initial, Part::scan(value, op));
        exclusive = Part::previous(inclusive);
        if (Part::rank() == 0) exclusive = initial;
    }

    template <class Op> SIMT_CALL void InclusiveScan(Value value, Value& out, Op op) { out = Part::scan(value, op); }
    template <class Op> SIMT_CALL void InclusiveScan(Value value, Value& out, Value initial, Op op) { out = op(initial, Part::scan(value, op)); }
    template <class Op> SIMT_CALL void InclusiveScan(Value value, Value& out, Op op, Value& total) {
        out = Part::scan(value, op);
        total = Broadcast(out, Part::size() - 1);
    }
    template <class Op> SIMT_CALL void InclusiveScan(Value value, Value& out, Value initial, Op op, Value& total) {
        InclusiveScan(value, out, op, total);
        out = op(initial, out);
    }

    template <class Op> SIMT_CALL void ExclusiveScan(Value value, Value& out, Op op) { Scan(value, value, out, op); }
    template <class Op> SIMT_CALL void ExclusiveScan(Value value, Value& out, Value initial, Op op) { Scan(value, value, out, initial, op); }
    template <class Op> SIMT_CALL void ExclusiveScan(Value value, Value& out, Op op, Value& total) {
        InclusiveScan(value, value, op, total);
        out = Part::previous(value);
    }
    template <class Op> SIMT_CALL void ExclusiveScan(Value value, Value& out, Value initial, Op op, Value& total) {
        ExclusiveScan(value, out, op, total);
        out = Part::rank() ? (Value)op(initial, out) : initial;
    }

    SIMT_CALL void InclusiveSum(Value value, Value& out) { InclusiveScan(value, out, Sum()); }
    SIMT_CALL void InclusiveSum(Value value, Value& out, Value& total) { InclusiveScan(value, out, Sum(), total); }
    SIMT_CALL void ExclusiveSum(Value value, Value& out) { ExclusiveScan(value, out, Value{}, Sum()); }
    SIMT_CALL void ExclusiveSum(Value value, Value& out, Value& total) { ExclusiveScan(value, out, Value{}, Sum(), total); }
};
}
