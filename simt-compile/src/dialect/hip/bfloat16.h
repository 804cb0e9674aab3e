// Stands in for hip/hip_bfloat16.h: AMD's older bfloat16, which hiprtc has built in.
#ifndef SIMT_HIP_BFLOAT16_H
#define SIMT_HIP_BFLOAT16_H
#include "simt_hip/runtime.h"

#if !SIMT_HIP
struct hip_bfloat16 {
    unsigned short data;
    enum truncate_t { truncate };
    hip_bfloat16() = default;
    // A NaN whose payload is all in the lower half must stay one.
    __device__ explicit hip_bfloat16(float __f, truncate_t) : data(__float_as_uint(__f) >> 16 | (__f != __f) << 6) {}
    __device__ explicit hip_bfloat16(float __f) : hip_bfloat16(__f, truncate) {
        if (__f == __f) data = (__float_as_uint(__f) + 0x7fff + (data & 1)) >> 16;
    }
    __device__ operator float() const { return __uint_as_float((unsigned)data << 16); }
    __device__ hip_bfloat16& operator=(float __f) { return *this = hip_bfloat16(__f); }
    __device__ static hip_bfloat16 round_to_bfloat16(float __f) { return hip_bfloat16(__f); }
    __device__ static hip_bfloat16 round_to_bfloat16(float __f, truncate_t) { return hip_bfloat16(__f, truncate); }
};

#define SIMT_BFLOAT16_OPERATOR(op) \
    SIMT_EXTRA hip_bfloat16 operator op(hip_bfloat16 __a, hip_bfloat16 __b) { return hip_bfloat16((float)__a op (float)__b); } \
    SIMT_EXTRA hip_bfloat16& operator op##=(hip_bfloat16& __a, hip_bfloat16 __b) { return __a = __a op __b; }
SIMT_BFLOAT16_OPERATOR(+) SIMT_BFLOAT16_OPERATOR(-) SIMT_BFLOAT16_OPERATOR(*) SIMT_BFLOAT16_OPERATOR(/)
SIMT_EXTRA hip_bfloat16 operator-(hip_bfloat16 __a) { return __a.data ^= 0x8000, __a; }
#endif

#endif
