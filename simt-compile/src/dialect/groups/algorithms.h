// Stands in for reduce.h, scan.h and memcpy_async.h of cooperative_groups/. Values are combined in the
// order that NVIDIA's headers use, so floats round alike.
#ifndef SIMT_GROUPS_ALGORITHMS_H
#define SIMT_GROUPS_ALGORITHMS_H
#include "simt_groups/block.h"

namespace cooperative_groups {

#define SIMT_OPERATOR(name, ...) \
    template <class Value> struct name { \
        SIMT_CALL Value operator()(Value a, Value b) const { return __VA_ARGS__; } \
    };
SIMT_OPERATOR(plus, a + b)
SIMT_OPERATOR(less, b < a ? b : a)
SIMT_OPERATOR(greater, a < b ? b : a)
SIMT_OPERATOR(bit_and, a & b)
SIMT_OPERATOR(bit_or, a | b)
SIMT_OPERATOR(bit_xor, a ^ b)
#undef SIMT_OPERATOR

template <class Group, class Value, class Op = plus<Value>>
SIMT_CALL Value inclusive_scan(const Group& group, Value value, Op op = {}) {
    for (unsigned by = 1; by < group.size(); by *= 2) {
        Value earlier = group.shfl_up(value, by);
        if (by <= group.thread_rank()) value = op(value, earlier);
    }
    return value;
}

template <class Group, class Value, class Op = plus<Value>>
SIMT_CALL Value exclusive_scan(const Group& group, Value value, Op op = {}) {
    Value earlier = group.shfl_up(inclusive_scan(group, value, op), 1);
    return group.thread_rank() ? earlier : Value{};
}

namespace details {
template <unsigned Size, class Parent, class Value, class Op>
SIMT_CALL Value reduce_by_shuffles(const thread_block_tile<Size, Parent>& tile, Value value, Op op) {
#pragma unroll
    for (unsigned bits = Size / 2; bits; bits /= 2) value = op(value, tile.shfl_xor(value, bits));
    return value;
}

template <class Value, class Op> SIMT_CALL Value reduce_by_shuffles(const coalesced_group& group, Value value, Op op) {
    if (group.simt_mask == ~(Mask)0) return reduce_by_shuffles(thread_block_tile<simt_warp::most>(0, 1), value, op);
    return group.shfl(inclusive_scan(group, value, op), group.size() - 1);
}
}

template <class Group, class Value, class Op> SIMT_CALL Value reduce(const Group& group, Value value, Op op) {
    return details::reduce_by_shuffles(group, value, op);
}

#if SIMT_CUDA && __CUDA_ARCH__ >= 800
#define SIMT_ONE_INSTRUCTION(Op, Value, name) \
    template <class Group> SIMT_CALL Value reduce(const Group& group, Value value, Op<Value>) { \
        return __reduce_##name##_sync(group.simt_mask, value); \
    }
SIMT_ONE_INSTRUCTION(plus, int, add) SIMT_ONE_INSTRUCTION(plus, unsigned, add)
SIMT_ONE_INSTRUCTION(less, int, min) SIMT_ONE_INSTRUCTION(less, unsigned, min)
SIMT_ONE_INSTRUCTION(greater, int, max) SIMT_ONE_INSTRUCTION(greater, unsigned, max)
#undef SIMT_ONE_INSTRUCTION
#endif

// A copy is done by the time that each thread returns, so waiting for it is a barrier.
template <class Group, class Element>
SIMT_CALL void memcpy_async(const Group& group, Element* to, size_t room, const Element* from, size_t length) {
    for (size_t i = group.thread_rank(); i < length && i < room; i += group.size()) to[i] = from[i];
}

template <class Group, class Element> SIMT_CALL void memcpy_async(const Group& group, Element* to, const Element* from, size_t bytes) {
    size_t whole = bytes / sizeof(Element), rest = bytes % sizeof(Element);
    memcpy_async(group, to, whole, from, whole);
    memcpy_async(group, (char*)(to + whole), rest, (const char*)(from + whole), rest);
}

template <class Group> SIMT_CALL void memcpy_async(const Group& group, void* to, const void* from, size_t bytes) {
    memcpy_async(group, (char*)to, bytes, (const char*)from, bytes);
}

template <class Group> SIMT_CALL void wait(const Group& group) { group.sync(); }
template <unsigned Stages, class Group> SIMT_CALL void wait_prior(const Group& group) { group.sync(); }
}

#endif
