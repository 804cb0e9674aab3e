// Stands in for hip/hip_complex.h, which hiprtc has built in.
#if !defined(SIMT_HIP_COMPLEX_H) && !SIMT_HIP
#define SIMT_HIP_COMPLEX_H
#include "simt_complex.h"
#include "simt_hip/runtime.h"

SIMT_COMPLEX_TYPES(hip)
SIMT_EXTRA float hipCsqabsf(float2 __a) { return __a.x * __a.x + __a.y * __a.y; }
SIMT_EXTRA double hipCsqabs(double2 __a) { return __a.x * __a.x + __a.y * __a.y; }

#endif
