// The runtimes' handles, for headers that declare a launcher beside its kernel. NVRTC has some.
#ifndef SIMT_HOST_TYPES_H
#define SIMT_HOST_TYPES_H

#if !SIMT_CUDA
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef enum cudaError { cudaSuccess } cudaError_t;
#else
typedef unsigned long long CUtexObject, CUsurfObject;
#endif
typedef struct CUstream_st* CUstream;
typedef unsigned long long CUdeviceptr;
typedef struct ihipStream_t* hipStream_t;
typedef struct ihipEvent_t* hipEvent_t;

#endif
