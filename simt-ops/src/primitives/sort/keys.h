// The order of keys, and what both ways of sorting take. `sort/cpu.rs` has the same order.

namespace ops {
namespace primitives {

// `sort/steps.rs` has the same struct.
struct Sorting {
    // With no `values`, each key's index is its value. With no `sorted_keys`, they are dropped.
    Rows keys, values, sorted_keys, sorted_values;
    u64 rows, len, keep, is_descending;
};

template <class T> constexpr u64 INFINITY_BITS = 0;
template <> constexpr u64 INFINITY_BITS<f16> = 0x7c00;
template <> constexpr u64 INFINITY_BITS<bf16> = 0x7f80;
template <> constexpr u64 INFINITY_BITS<f32> = 0x7f800000;
template <> constexpr u64 INFINITY_BITS<f64> = 0x7ff0000000000000;

template <class T> constexpr bool IS_SIGNED = true;
template <> constexpr bool IS_SIGNED<u8> = false;
template <> constexpr bool IS_SIGNED<u32> = false;

// Keys of type `T`, each with a value of `VALUE_SIZE` bytes, which may be 0.
template <class T, int VALUE_SIZE> struct Pairs {
    typedef typename Unit<sizeof(T)>::Type Key;
    typedef typename Unit<VALUE_SIZE ? VALUE_SIZE : 1>::Type Payload;
    typedef Bits<sizeof(T)> Word;
    static constexpr bool HAS_VALUES = VALUE_SIZE > 0;
    static constexpr Word ALL = (Key)~0ull, SIGN = IS_SIGNED<T> ? ALL / 2 + 1 : 0, INFINITE = (Word)INFINITY_BITS<T>;

    // An unsigned number that ascends as keys do, from 0 for the least to `ALL` for the greatest.
    static OPS_FN Word ordinal(Word key) {
        if constexpr (INFINITE == 0) {
            return key ^ SIGN;
        } else {
            Word size = key & (SIGN - 1);
            return size > INFINITE ? ALL : key & SIGN ? INFINITE - size : INFINITE + 1 + size;
        }
    }

    // A key that no other comes after.
    static OPS_FN Word last(bool is_descending) { return is_descending ? SIGN | INFINITE : ALL ^ SIGN; }
};

}  // namespace primitives
}  // namespace ops
