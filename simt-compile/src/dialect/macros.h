// What a CUDA compiler says of itself. Away from NVIDIA's cards these are the capability and the version
// whose functions the dialect has, and a source takes the paths that it would under NVRTC.
#if !SIMT_CUDA
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 800
#define __CUDA_ARCH_LIST__ 800
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 6
#define __CUDACC_VER_BUILD__ 0
#define CUDART_VERSION 12060
#endif
#define CUDA_VERSION CUDART_VERSION

// NVRTC refuses a function that is only for the host, even if nothing calls it.
#if SIMT_CUDA
#undef __host__
#define __host__
#endif

// A function that a source may also define for itself, as those written for older cards do. As a
// template it loses to the source's, and costs little unless it is called.
#if SIMT_HIP
#define SIMT_EXTRA SIMT_OVERRIDE
#else
#define SIMT_EXTRA template <int = 0> __device__ __forceinline__
#endif

// Takes the place of another vendor's assembly. For AMD it is an error only in code that a kernel runs.
// The code generator knows no lines, so each use declares a function whose message has the place.
#if SIMT_HIP
#define SIMT_ASSEMBLY(...) SIMT_REFUSE(__COUNTER__, __LINE__)
#define SIMT_REFUSE(serial, line) SIMT_REFUSE_AT(serial, line)
#define SIMT_REFUSE_AT(serial, line) ({ \
    __device__ void simt_refused_##serial() __attribute__((error("simt_assembly at " __FILE__ ":" #line))); \
    simt_refused_##serial(); \
})
#else
#define SIMT_ASSEMBLY(...) static_assert(false, "simt_assembly")
#endif

