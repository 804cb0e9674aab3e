// Counters of time, and sleep.
#ifndef SIMT_CLOCK_H
#define SIMT_CLOCK_H

#if SIMT_CUDA
#if __CUDA_ARCH__ < 700
// CUDA lets a sleep end at once.
SIMT_EXTRA void __nanosleep(unsigned) {}
#endif
SIMT_EXTRA long long wall_clock64() {
    long long __nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(__nanoseconds));
    return __nanoseconds;
}
#elif SIMT_HIP
#if !__has_builtin(__builtin_amdgcn_s_memtime) && !defined(__GFX12__)
// The counter of cycles has only 20 bits on these cards, so a wait for more would never end.
SIMT_OVERRIDE long long clock64() { return wall_clock64(); }
#endif
SIMT_OVERRIDE clock_t clock() { return clock64(); }
// One step is 64 cycles. CUDA sleeps for up to twice the time, and for a millisecond at most.
SIMT_OVERRIDE void __nanosleep(unsigned __nanoseconds) {
    for (unsigned __left = min(__nanoseconds, 1000000u) / 32; __left > 0; __left--) __builtin_amdgcn_s_sleep(1);
}
#else
typedef long clock_t;
namespace simt_host { extern "C" int clock_gettime(int __clock, long* __time) noexcept; }
// It counts nanoseconds of the monotonic clock.
inline long long clock64() {
    long __time[2];
    simt_host::clock_gettime(1, __time);
    return __time[0] * 1000000000ll + __time[1];
}
SIMT_EXTRA long long wall_clock64() { return clock64(); }
SIMT_EXTRA clock_t clock() { return clock64(); }
#endif

#endif
