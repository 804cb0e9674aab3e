// What cooperative groups, CUB and wmma share: sets of lanes, and shuffles of any type.
#ifndef SIMT_LANES_H
#define SIMT_LANES_H

#define SIMT_CALL __device__ __forceinline__

namespace simt_warp {
#ifdef SIMT_WARP_SIZE
typedef unsigned Mask;
constexpr unsigned most = SIMT_WARP_SIZE;
SIMT_CALL unsigned count() { return SIMT_WARP_SIZE; }
#else
typedef unsigned long long Mask;
constexpr unsigned most = 64;
SIMT_CALL unsigned count() { return warpSize; }
#endif

SIMT_CALL unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
SIMT_CALL unsigned size_of(Mask lanes) { return sizeof(Mask) == 4 ? __popc((unsigned)lanes) : __popcll(lanes); }
SIMT_CALL Mask first(unsigned lanes) { return lanes >= most ? ~(Mask)0 : ((Mask)1 << lanes) - 1; }

// The aligned run of `size` lanes that holds the caller.
SIMT_CALL Mask tile(unsigned size) { return size >= most ? ~(Mask)0 : first(size) << (simt_lane() & -size); }

// The lane that has `rank` of `lanes` below it.
SIMT_CALL unsigned of_rank(Mask lanes, unsigned rank) {
    unsigned lane = 0;
    for (unsigned step = most / 2; step; step /= 2) {
        if (size_of(lanes & first(lane + step)) <= rank) lane += step;
    }
    return lane;
}

// A shuffle on the CPU costs a switch of threads, so it moves as much as it can.
#if SIMT_CPU
typedef unsigned long long Word;
#else
typedef unsigned Word;
#endif

template <class Value, class Move> SIMT_CALL Value by_words(Value value, Move move) {
    constexpr unsigned length = (sizeof(Value) + sizeof(Word) - 1) / sizeof(Word);
    Word words[length] = {};
    memcpy(words, (const void*)&value, sizeof(Value));
#pragma unroll
    for (unsigned i = 0; i < length; i++) words[i] = move(words[i]);
    memcpy((void*)&value, words, sizeof(Value));
    return value;
}

#define SIMT_ANY_TYPE(name, shuffle) \
    template <class Value> SIMT_CALL Value name(Mask lanes, Value value, int operand, int width = count()) { \
        return by_words(value, [=](Word word) { return shuffle(lanes, word, operand, width); }); \
    }
SIMT_ANY_TYPE(from, __shfl_sync)
SIMT_ANY_TYPE(up, __shfl_up_sync)
SIMT_ANY_TYPE(down, __shfl_down_sync)
SIMT_ANY_TYPE(across, __shfl_xor_sync)
#undef SIMT_ANY_TYPE
}

#endif
