// CUB's loads and stores of several items for each thread of a block. They use no shared memory: the
// algorithms that transpose end with each thread holding a run of items, so it reads that run itself.

namespace cub {

enum BlockLoadAlgorithm {
    BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE,
    BLOCK_LOAD_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};
enum BlockStoreAlgorithm {
    BLOCK_STORE_DIRECT, BLOCK_STORE_STRIPED, BLOCK_STORE_VECTORIZE,
    BLOCK_STORE_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

namespace detail {
// `is_exchanged` keeps the barrier that CUB has within a transpose, which sources may rely on.
template <int Width, int Height, int Depth, int Items, bool is_striped, bool is_exchanged> struct Layout {
    static constexpr int length = Width * Height * Depth * Items;
    SIMT_CALL static int place(int item) {
        int rank = Block<char, Width, Height, Depth>::rank();
        return is_striped ? item * (length / Items) + rank : rank * Items + item;
    }
    SIMT_CALL static void exchange() {
        if (is_exchanged) __syncthreads();
    }
};
}

template <class Value, int Width, int Items, BlockLoadAlgorithm algorithm = BLOCK_LOAD_DIRECT, int Height = 1, int Depth = 1, int Arch = 0>
class BlockLoad {
    typedef detail::Layout<Width, Height, Depth, Items, algorithm == BLOCK_LOAD_STRIPED, algorithm == BLOCK_LOAD_TRANSPOSE> Layout;

public:
    struct TempStorage {};
    SIMT_CALL BlockLoad() {}
    SIMT_CALL BlockLoad(TempStorage&) {}

    template <class Iterator> SIMT_CALL void Load(Iterator from, Value (&items)[Items]) {
#pragma unroll
        for (int i = 0; i < Items; i++) items[i] = from[Layout::place(i)];
        Layout::exchange();
    }
    template <class Iterator> SIMT_CALL void Load(Iterator from, Value (&items)[Items], int valid) {
#pragma unroll
        for (int i = 0; i < Items; i++) {
            if (Layout::place(i) < valid) items[i] = from[Layout::place(i)];
        }
        Layout::exchange();
    }
    template <class Iterator, class Default> SIMT_CALL void Load(Iterator from, Value (&items)[Items], int valid, Default otherwise) {
#pragma unroll
        for (int i = 0; i < Items; i++) items[i] = otherwise;
        Load(from, items, valid);
    }
};

template <class Value, int Width, int Items, BlockStoreAlgorithm algorithm = BLOCK_STORE_DIRECT, int Height = 1, int Depth = 1, int Arch = 0>
class BlockStore {
    typedef detail::Layout<Width, Height, Depth, Items, algorithm == BLOCK_STORE_STRIPED, algorithm == BLOCK_STORE_TRANSPOSE> Layout;

public:
    struct TempStorage {};
    SIMT_CALL BlockStore() {}
    SIMT_CALL BlockStore(TempStorage&) {}

    template <class Iterator> SIMT_CALL void Store(Iterator to, Value (&items)[Items]) {
        Layout::exchange();
#pragma unroll
        for (int i = 0; i < Items; i++) to[Layout::place(i)] = items[i];
    }
    template <class Iterator> SIMT_CALL void Store(Iterator to, Value (&items)[Items], int valid) {
        Layout::exchange();
#pragma unroll
        for (int i = 0; i < Items; i++) {
            if (Layout::place(i) < valid) to[Layout::place(i)] = items[i];
        }
    }
};
}
