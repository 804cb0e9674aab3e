// As in <cmath>, integers and mixed arguments become doubles. NVRTC alone finds such calls ambiguous.
// SIMT_MIXED follows this header for each math function that the source names.
#if SIMT_CUDA

template <class _Type> struct simt_real {};
#define SIMT_REAL(T) template <> struct simt_real<T> { typedef double type; };
SIMT_REAL(bool) SIMT_REAL(char) SIMT_REAL(signed char) SIMT_REAL(unsigned char)
SIMT_REAL(short) SIMT_REAL(unsigned short) SIMT_REAL(int) SIMT_REAL(unsigned)
SIMT_REAL(long) SIMT_REAL(unsigned long) SIMT_REAL(long long) SIMT_REAL(unsigned long long)
SIMT_REAL(float) SIMT_REAL(double)

#define SIMT_MIXED(name) \
    template <class... _Numbers> __device__ __forceinline__ auto name(_Numbers... __numbers) \
        -> decltype(name(typename simt_real<_Numbers>::type()...)) { \
        return name((double)__numbers...); \
    }
template <class _Number> __device__ __forceinline__ typename simt_real<_Number>::type ldexp(_Number __x, int __n) {
    return ldexp((double)__x, __n);
}

#else
#define SIMT_MIXED(name)
#endif
