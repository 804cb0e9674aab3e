// The prelude supplies what hiprtc lacks of the dialect, and replaces what means something else there.

// Defines a function that is called in place of hiprtc's own, in any version that has one. Clang
// takes a function with this attribute for another overload, and prefers it.
#define SIMT_OVERRIDE __device__ __forceinline__ __attribute__((enable_if(true, "")))
// Makes a source's own function win over both.
#define SIMT_PREFERRED __attribute__((enable_if(true, ""), enable_if(true, "")))

// hiprtc's header leaves these behind, and sources have their own uses for the names.
#undef ADDRESS_SPACE_CONSTANT
#undef ICMP_NE
#undef MASK1
#undef MASK2

#define __grid_constant__

#define __trap() __builtin_trap()
#undef assert
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __PRETTY_FUNCTION__))
