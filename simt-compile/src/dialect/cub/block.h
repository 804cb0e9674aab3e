// CUB's reduce and scan over a block. Each warp works alone, and then leaves its total in shared memory.
// The choice of algorithm is accepted and ignored, since it changes only the speed and how floats round.

namespace cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

namespace detail {
// What a collective over `Width` x `Height` x `Depth` threads knows of the caller. Its warps are 32 lanes
// on every device, so that floats round alike.
template <class Value, int Width, int Height, int Depth> struct Block {
    static constexpr int threads = Width * Height * Depth, warps = (threads + 31) / 32;
    typedef Part<(threads < 32 ? threads : 32)> Warp;

    struct TempStorage { Uninitialized<Value> totals[warps], prefix; };
    TempStorage& storage;

    SIMT_CALL Block(TempStorage& storage) : storage(storage) {}
    // Each kind of collective has its own, so that one may follow another with no barrier.
    template <class Owner> SIMT_CALL static TempStorage& own_storage() {
        __shared__ TempStorage storage;
        return storage;
    }
    SIMT_CALL static int rank() { return ((Depth > 1 ? threadIdx.z * Height : 0) + (Height > 1 ? threadIdx.y : 0)) * Width + threadIdx.x; }
    SIMT_CALL Value& total_of(int warp) { return storage.totals[warp].Alias(); }
};

template <class Value, int Items, class Op> SIMT_CALL Value fold(const Value (&values)[Items], Op op) {
    Value total = values[0];
#pragma unroll
    for (int i = 1; i < Items; i++) total = op(total, values[i]);
    return total;
}
}

template <class Value, int Width, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Height = 1, int Depth = 1, int Arch = 0>
class BlockReduce : detail::Block<Value, Width, Height, Depth> {
    typedef detail::Block<Value, Width, Height, Depth> Block;

    template <class Op> SIMT_CALL Value join_warps(Value value, Op op, int valid) {
        if (Block::rank() % 32 == 0) this->total_of(Block::rank() / 32) = value;
        __syncthreads();
        if (Block::rank() != 0) return value;
#pragma unroll
        for (int warp = 1; warp < Block::warps; warp++) {
            if (warp * 32 < valid) value = op(value, this->total_of(warp));
        }
        return value;
    }

public:
    typedef typename Block::TempStorage TempStorage;
    SIMT_CALL BlockReduce() : Block(Block::template own_storage<BlockReduce>()) {}
    SIMT_CALL BlockReduce(TempStorage& storage) : Block(storage) {}

    template <class Op> SIMT_CALL Value Reduce(Value value, Op op, int valid) {
        valid = min(valid, Block::threads);
        return join_warps(Block::Warp::reduce(value, op, min(valid - Block::rank() / 32 * 32, 32)), op, valid);
    }
    template <class Op> SIMT_CALL Value Reduce(Value value, Op op) {
        if (Block::threads % 32) return Reduce(value, op, Block::threads);
        return join_warps(Block::Warp::reduce(value, op), op, Block::threads);
    }
    template <int Items, class Op> SIMT_CALL Value Reduce(const Value (&values)[Items], Op op) { return Reduce(detail::fold(values, op), op); }

    SIMT_CALL Value Sum(Value value) { return Reduce(value, cub::Sum()); }
    SIMT_CALL Value Sum(Value value, int valid) { return Reduce(value, cub::Sum(), valid); }
    template <int Items> SIMT_CALL Value Sum(const Value (&values)[Items]) { return Reduce(values, cub::Sum()); }
};

template <class Value, int Width, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Height = 1, int Depth = 1, int Arch = 0>
class BlockScan : detail::Block<Value, Width, Height, Depth> {
    typedef detail::Block<Value, Width, Height, Depth> Block;

    // What comes before a thread's first item. The block's first thread may have nothing there.
    struct Before {
        Value value, total;
        bool exists;
    };

    template <class Op> SIMT_CALL Before scan(Value value, Op op) {
        int rank = Block::rank(), own_warp = rank / 32;
        value = Block::Warp::scan(value, op);
        if (rank % 32 == 31 || rank == Block::threads - 1) this->total_of(own_warp) = value;
        Value earlier = Block::Warp::previous(value);
        __syncthreads();
        Value total = this->total_of(0);
#pragma unroll
        for (int warp = 1; warp < Block::warps; warp++) {
            if (warp == own_warp) earlier = rank % 32 ? (Value)op(total, earlier) : total;
            total = op(total, this->total_of(warp));
        }
        return {earlier, total, rank != 0};
    }

    template <class Op> SIMT_CALL static Before after(Value initial, Before before, Op op) {
        return {before.exists ? (Value)op(initial, before.value) : initial, before.total, true};
    }

    // The last argument of a scan is a place for the total, or a function from the total to the prefix.
    // The first warp calls that, and the first thread's answer counts.
    template <class Op> SIMT_CALL Before finish(Before before, Op, Value& total) { return total = before.total, before; }
    template <class Op, class Callback> SIMT_CALL Before finish(Before before, Op op, Callback& callback) {
        if (Block::rank() < 32) {
            Value prefix = callback(before.total);
            if (Block::rank() == 0) this->storage.prefix.Alias() = prefix;
        }
        __syncthreads();
        return after(this->storage.prefix.Alias(), before, op);
    }
    template <class Op> SIMT_CALL Before finish(Before before, Op) { return before; }

    // A sum starts from zero, unless a callback says otherwise.
    SIMT_CALL static Before or_zero(Before before) { return {before.exists ? before.value : Value{}, before.total, true}; }

    // Each overload below takes a single value or an array.
    template <class Op> SIMT_CALL static Value own_total(const Value& value, Op) { return value; }
    template <int Items, class Op> SIMT_CALL static Value own_total(const Value (&values)[Items], Op op) { return detail::fold(values, op); }

    template <bool is_inclusive, class Op> SIMT_CALL static void write(Value value, Value& out, Before& before, Op op) {
        Value with_own = before.exists ? (Value)op(before.value, value) : value;
        out = is_inclusive ? with_own : before.value;
        before.value = with_own, before.exists = true;
    }
    template <bool is_inclusive, int Items, class Op>
    SIMT_CALL static void write(const Value (&values)[Items], Value (&out)[Items], Before& before, Op op) {
#pragma unroll
        for (int i = 0; i < Items; i++) write<is_inclusive>(values[i], out[i], before, op);
    }

public:
    typedef typename Block::TempStorage TempStorage;
    SIMT_CALL BlockScan() : Block(Block::template own_storage<BlockScan>()) {}
    SIMT_CALL BlockScan(TempStorage& storage) : Block(storage) {}

#define SIMT_SCAN(name, is_inclusive) \
    template <class In, class Out, class Op, class... Last> \
    SIMT_CALL auto name(const In& in, Out& out, Op op, Last&... last) -> decltype((void)op(*(Value*)0, *(Value*)0)) { \
        Before before = finish(scan(own_total(in, op), op), op, last...); \
        write<is_inclusive>(in, out, before, op); \
    } \
    template <class In, class Out, class Op, class... Last> \
    SIMT_CALL auto name(const In& in, Out& out, Value initial, Op op, Last&... last) -> decltype((void)op(initial, initial)) { \
        Before before = after(initial, finish(scan(own_total(in, op), op), op, last...), op); \
        write<is_inclusive>(in, out, before, op); \
    }
    SIMT_SCAN(InclusiveScan, true)
    SIMT_SCAN(ExclusiveScan, false)
#undef SIMT_SCAN

    template <class In, class Out, class... Last> SIMT_CALL void InclusiveSum(const In& in, Out& out, Last&... last) {
        InclusiveScan(in, out, Sum(), last...);
    }
    template <class In, class Out, class... Last> SIMT_CALL void ExclusiveSum(const In& in, Out& out, Last&... last) {
        Before before = or_zero(finish(scan(own_total(in, Sum()), Sum()), Sum(), last...));
        write<false>(in, out, before, Sum());
    }
};
}
