// The built-in functions of Clang and GCC that sources for hipcc and nvcc call, and some compiler here lacks.
#if !defined(SIMT_COMPILER_H) && !SIMT_HIP
#define SIMT_COMPILER_H

#if SIMT_CUDA
#define __builtin_memcpy memcpy
#define __builtin_memset memset
#define __builtin_trap __trap
#define __builtin_clz __clz
#define __builtin_clzll __clzll
#define __builtin_ctz(...) __clz(__brev(__VA_ARGS__))
#define __builtin_ctzll(...) __clzll(__brevll(__VA_ARGS__))
#define __builtin_ffs __ffs
#define __builtin_ffsll __ffsll
#define __builtin_popcount __popc
#define __builtin_popcountll __popcll
#define __builtin_bswap32(...) __byte_perm(__VA_ARGS__, 0, 0x0123)
#define __builtin_inff() SIMT_INFINITY
#define __builtin_inf() ((double)SIMT_INFINITY)
#define __builtin_huge_valf() SIMT_INFINITY
#define __builtin_huge_val() ((double)SIMT_INFINITY)
#define __builtin_nanf(payload) SIMT_NAN
#define __builtin_nan(payload) ((double)SIMT_NAN)
#define __builtin_fabsf fabsf
#define __builtin_fmaf fmaf
#define __builtin_fmaxf fmaxf
#define __builtin_fminf fminf
#define __builtin_sqrtf sqrtf
#define __builtin_copysignf copysignf
#elif !__has_builtin(__builtin_assume)
#define __builtin_assume(...) ((void)sizeof(__VA_ARGS__))
#endif

#if SIMT_CUDA || !defined(__clang__)
#define __builtin_nontemporal_load(...) (*(__VA_ARGS__))
#define __builtin_nontemporal_store(value, ...) ((void)(*(__VA_ARGS__) = (value)))
// These compilers would ignore the attribute, and make one number of the vector.
#define ext_vector_type(count) aligned(simt_is_only_for_clang)
#endif

#endif
