// Stands in for hip/hip_bf16.h: HIP's names for CUDA's bfloat16. They are macros, since from ROCm 7.13
// on hiprtc has types of these names built in, which lack a part of the dialect.
#ifndef SIMT_HIP_BF16_H
#define SIMT_HIP_BF16_H
#include "simt_bf16.h"

#define __hip_bfloat16 __nv_bfloat16
#define __hip_bfloat162 __nv_bfloat162
#define __hip_bfloat16_raw __nv_bfloat16_raw
#define __hip_bfloat162_raw __nv_bfloat162_raw

#endif
