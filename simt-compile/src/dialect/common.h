// The types that C's headers would declare, for every compiler. It is parsed before each source, so it stays
// small. The types are those of nvcc and hipcc on the same system.

#if SIMT_HIP
// hiprtc 6 declares these two as `long long`.
#define int64_t simt_int64_t
#define uint64_t simt_uint64_t
#endif
typedef signed char int8_t;
typedef unsigned char uint8_t, uchar;
typedef short int16_t;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned uint32_t, uint;
typedef unsigned long ulong;
#ifdef __INT64_TYPE__
typedef __INT64_TYPE__ int64_t;
typedef __UINT64_TYPE__ uint64_t;
#elif defined(__LP64__)
typedef long int64_t;
typedef unsigned long uint64_t;
#else
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
typedef decltype((char*)0 - (char*)0) ptrdiff_t, intptr_t;
typedef decltype(sizeof 0) size_t, uintptr_t;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
using ::size_t; using ::ptrdiff_t;
// A source that declares one of these has it renamed by a macro, which also renames std's.
typedef int8_t simt_own_int8_t; typedef uint8_t simt_own_uint8_t;
typedef int16_t simt_own_int16_t; typedef uint16_t simt_own_uint16_t;
typedef int32_t simt_own_int32_t; typedef uint32_t simt_own_uint32_t;
typedef int64_t simt_own_int64_t; typedef uint64_t simt_own_uint64_t;
typedef intptr_t simt_own_intptr_t; typedef uintptr_t simt_own_uintptr_t;
typedef size_t simt_own_size_t; typedef ptrdiff_t simt_own_ptrdiff_t;
}

#ifndef hipThreadIdx_x
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#endif
