// The named conversions of SIMT_H and SIMT_H2, in each rounding mode.

SIMT_FN float SIMT_NAME(__, 2float)(SIMT_H __a) { return __a; }
SIMT_FN SIMT_H SIMT_NAME(__float2, )(float __f) { return __f; }
SIMT_FN SIMT_H SIMT_NAME(__float2, _rn)(float __f) { return __f; }
SIMT_EXTRA SIMT_H SIMT_NAME(__double2, )(double __d) { return SIMT_H(__d); }

// `start` is at most one step from the result, and `step` is added to its bits.
#define SIMT_DIRECTED(suffix, ptx_mode, bfloat_arch, start, step) \
    SIMT_EXTRA SIMT_H SIMT_NAME(__float2, suffix)(float __f) { \
        SIMT_H __r; \
        SIMT_PTX(0, bfloat_arch, __r, asm("cvt" ptx_mode SIMT_PTX_TYPE ".f32 %0, %1;" : "=h"(__r.__x) : "f"(__f))) \
        return __r = start, SIMT_FROM_BITS(__r.__x + (step)); \
    }
SIMT_DIRECTED(_rz, ".rz", 800, SIMT_H(__f), -(fabsf(__r) > fabsf(__f)))
SIMT_DIRECTED(_ru, ".rp", 900, SIMT_NAME(__float2, _rz)(__f), (float)__r < __f)
SIMT_DIRECTED(_rd, ".rm", 900, SIMT_NAME(__float2, _rz)(__f), (float)__r > __f)

#define SIMT_INTEGER_MODE(from, to, Int, ptx_type, constraint, suffix, ptx_mode, round) \
    SIMT_EXTRA SIMT_H SIMT_NAME(from, suffix)(Int __i) { \
        SIMT_H __r; \
        SIMT_PTX(0, 900, __r, asm("cvt" ptx_mode SIMT_PTX_TYPE ptx_type " %0, %1;" : "=h"(__r.__x) : constraint(__i))) \
        return __r = SIMT_NAME(__float2, suffix)(simt_round_to_odd(+__i)); \
    } \
    SIMT_EXTRA Int SIMT_NAME(__, to##suffix)(SIMT_H __a) { \
        Int __r; \
        SIMT_PTX(0, 900, __r, asm("cvt" ptx_mode "i" ptx_type SIMT_PTX_TYPE " %0, %1;" : "=" constraint(__r) : "h"(__a.__x))) \
        return __r = simt_truncate<Int>(round((float)__a)); \
    }
#define SIMT_INTEGER(...) \
    SIMT_INTEGER_MODE(__VA_ARGS__, _rn, ".rn", rintf) SIMT_INTEGER_MODE(__VA_ARGS__, _rz, ".rz", float) \
    SIMT_INTEGER_MODE(__VA_ARGS__, _ru, ".rp", ceilf) SIMT_INTEGER_MODE(__VA_ARGS__, _rd, ".rm", floorf)
SIMT_INTEGER(__short2, 2short, short, ".s16", "h") SIMT_INTEGER(__ushort2, 2ushort, unsigned short, ".u16", "h")
SIMT_INTEGER(__int2, 2int, int, ".s32", "r") SIMT_INTEGER(__uint2, 2uint, unsigned, ".u32", "r")
SIMT_INTEGER(__ll2, 2ll, long long, ".s64", "l") SIMT_INTEGER(__ull2, 2ull, unsigned long long, ".u64", "l")
SIMT_EXTRA signed char SIMT_NAME(__, 2char_rz)(SIMT_H __a) { return (signed char)__a; }
SIMT_EXTRA unsigned char SIMT_NAME(__, 2uchar_rz)(SIMT_H __a) { return (unsigned char)__a; }

SIMT_FN SIMT_H2 SIMT_NAME(__floats2, 2_rn)(float __a, float __b) {
    SIMT_PTX(800, 800, SIMT_UNPACK(__r),
             unsigned __r; asm("cvt.rn" SIMT_PTX_TYPE "x2.f32 %0, %2, %1;" : "=r"(__r) : "f"(__a), "f"(__b)))
    return {__a, __b};
}
SIMT_FN SIMT_H2 SIMT_NAME(__float2, 2_rn)(float __f) { return SIMT_NAME(__floats2, 2_rn)(__f, __f); }
SIMT_EXTRA SIMT_H2 SIMT_NAME(__float22, 2_rn)(float2 __f) { return SIMT_NAME(__floats2, 2_rn)(__f.x, __f.y); }
SIMT_EXTRA float2 SIMT_NAME(__, 22float2)(SIMT_H2 __a) { return make_float2(__a.x, __a.y); }
SIMT_FN float __low2float(SIMT_H2 __a) { return __a.x; }
SIMT_FN float __high2float(SIMT_H2 __a) { return __a.y; }
