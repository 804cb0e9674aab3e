// Stands in for hip/hip_runtime.h. Away from AMD's cards it has the macros that hipcc has for NVIDIA's.
#ifndef SIMT_HIP_RUNTIME_H
#define SIMT_HIP_RUNTIME_H
#include "simt_built_in/host_types.h"
#include "simt_hip/functions.h"
#include "simt_hip/vectors.h"

#if !SIMT_HIP
#if !defined(__HIP_PLATFORM_NVIDIA__) && !defined(__HIP_PLATFORM_AMD__)
#define __HIP_PLATFORM_NVIDIA__
#endif
#ifndef __HIPCC__
#define __HIPCC__
#endif
#ifndef __HIPCC_RTC__
#define __HIPCC_RTC__
#endif
#define __HIP_DEVICE_COMPILE__ 1
#endif

// HIP sources use it as a constant.
#if SIMT_CUDA
constexpr int simt_warp_size = 32;
#define warpSize simt_warp_size
#endif

#ifndef HIP_VERSION_MAJOR
#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 3
#define HIP_VERSION_PATCH 0
#endif
#ifndef HIP_VERSION
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)
#endif

#endif
