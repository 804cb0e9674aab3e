// What the hand-written kernels share.

// HIP's second bound counts waves for each SIMD, and its registers are laid out otherwise.
#if SIMT_CUDA
#define OPS_BOUNDS(threads, resident) __launch_bounds__(threads, resident)
#else
#define OPS_BOUNDS(threads, resident) __launch_bounds__(threads)
#endif

namespace ops {

// Where each of `N` tensors has its row or matrix of a given number. `plan/outer.rs` has the same struct.
template <int N> struct Outer {
    u64 rank;
    u64 extents[SLOTS];
    i64 strides[SLOTS][N];

    OPS_FN void offsets(u64 index, i64 (&found)[N]) const {
        OPS_UNROLL for (int t = 0; t < N; t++) found[t] = 0;
        OPS_KEEP_LOOP for (int d = 0; d < (int)rank; d++) {
            u64 rest = d + 1 == (int)rank ? 0 : index / extents[d];
            OPS_UNROLL for (int t = 0; t < N; t++) found[t] += (i64)(index - rest * extents[d]) * strides[d][t];
            index = rest;
        }
    }
};

// Waits for the launches that this one depends on. If `is_early`, the next one's blocks may then start, to wait in turn.
OPS_FN void wait_for_inputs(bool is_early = true) {
    cudaGridDependencySynchronize();
    if (is_early) cudaTriggerProgrammaticLaunchCompletion();
}

template <class T> OPS_FN Value<T> load_one(const T* from) {
    return from_bits<T>(*(const typename Unit<sizeof(T)>::Type*)from);
}
template <class T> OPS_FN void store_one(T* to, Value<T> value) {
    *(typename Unit<sizeof(T)>::Type*)to = to_bits<T>(value);
}

}  // namespace ops
