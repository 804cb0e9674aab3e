// Stands in for the headers of CUB and hipCUB that kernels use. This file has the operators and the
// small helpers, and includes the rest.
#ifndef SIMT_CUB_H
#define SIMT_CUB_H
#include "simt_lanes.h"

// The last release whose names these are. Sources choose between `cub::Sum` and `cuda::std::plus` by it.
#define CUB_VERSION 200800
#define CUB_MAJOR_VERSION 2
#define CUB_MINOR_VERSION 8
#define CUB_PTX_WARP_THREADS 32
#define CUB_MAX(a, b) ((b) > (a) ? (b) : (a))
#define CUB_MIN(a, b) ((b) < (a) ? (b) : (a))

namespace cub {

struct NullType {};

template <class KeyType, class ValueType> struct KeyValuePair {
    typedef KeyType Key;
    typedef ValueType Value;
    Key key;
    Value value;
    KeyValuePair() = default;
    SIMT_CALL KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
    SIMT_CALL bool operator!=(const KeyValuePair& other) const { return key != other.key || value != other.value; }
};

// Room for a value whose constructor must not run, as in shared memory.
template <class Value> struct Uninitialized {
    alignas(Value) unsigned char bytes[sizeof(Value)];
    SIMT_CALL Value& Alias() { return *reinterpret_cast<Value*>(bytes); }
};

#define SIMT_OPERATOR(name, ...) \
    struct name { \
        template <class Left, class Right> SIMT_CALL auto operator()(const Left& a, const Right& b) const { return __VA_ARGS__; } \
    };
SIMT_OPERATOR(Sum, a + b)
SIMT_OPERATOR(Difference, a - b)
SIMT_OPERATOR(Division, a / b)
SIMT_OPERATOR(Max, b > a ? b : a)
SIMT_OPERATOR(Min, b < a ? b : a)
SIMT_OPERATOR(Equality, a == b)
SIMT_OPERATOR(Inequality, a != b)
// Of equal values, the one with the lower key wins.
SIMT_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
SIMT_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef SIMT_OPERATOR

template <int Number> struct Log2 { static constexpr int VALUE = Number > 1 ? 1 + Log2<(Number + 1) / 2>::VALUE : 0; };
template <> struct Log2<1> { static constexpr int VALUE = 0; };
template <int Number> struct PowerOfTwo { static constexpr bool VALUE = !(Number & (Number - 1)); };

SIMT_CALL unsigned LaneId() { return simt_lane(); }

template <int Lanes, class Value> SIMT_CALL Value ShuffleIndex(Value value, int lane, simt_warp::Mask members) {
    return simt_warp::from(members, value, lane, Lanes);
}
template <int Lanes, class Value> SIMT_CALL Value ShuffleUp(Value value, int by, int first, simt_warp::Mask members) {
    Value other = simt_warp::up(members, value, by, Lanes);
    return (int)(simt_lane() % Lanes) - by >= first ? other : value;
}
template <int Lanes, class Value> SIMT_CALL Value ShuffleDown(Value value, int by, int last, simt_warp::Mask members) {
    Value other = simt_warp::down(members, value, by, Lanes);
    return (int)(simt_lane() % Lanes) + by <= last ? other : value;
}
}

#include "simt_cub/warp.h"
#include "simt_cub/block.h"
#include "simt_cub/items.h"

namespace hipcub = cub;

#endif
