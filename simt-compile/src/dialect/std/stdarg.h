// Stands in for stdarg.h, which NVRTC has built in.
#if !defined(va_start) && !SIMT_CUDA
typedef __builtin_va_list va_list;
#define va_start __builtin_va_start
#define va_arg __builtin_va_arg
#define va_copy __builtin_va_copy
#define va_end __builtin_va_end
#endif
