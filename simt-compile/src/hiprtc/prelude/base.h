// The prelude supplies what hiprtc lacks of the dialect, and replaces what means something else there.

// Defines a function that is called in place of hiprtc's own, in any version that has one. Clang
// takes a function with this attribute for another overload, and prefers it.
#define SIMT_OVERRIDE __device__ __forceinline__ __attribute__((enable_if(true, "")))

#undef __half
#undef __half2
#undef half
#undef half2

#define __trap() __builtin_trap()
#undef assert
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __PRETTY_FUNCTION__))
