// Lets a kernel fail its launch as a Rust kernel's panic does. `simt::Status` has the host's side.

#pragma once

#if SIMT_CPU
// The status word is no buffer, and threads do race for it, so the checker must not see it.
#define SIMT_STATUS_FN __attribute__((noinline, no_sanitize("thread")))
#else
#define SIMT_STATUS_FN __forceinline__
#endif

namespace simt {

struct Status {
    unsigned long long launch;

    // Reports the low 48 bits of `code`, unless the launch has a report already. The thread goes on.
    __device__ __forceinline__ void panic(unsigned long long code) const;
};

namespace status_detail {

// `launch` has the launch's number in its top 16 bits. The rest is the address of the status word, or
// with bit 0 set, that of a cell which holds it.
static __device__ SIMT_STATUS_FN void report(unsigned long long launch, unsigned long long code) {
    const unsigned long long low = ~0ull >> 16, report = (launch & ~low) | (code & low);
    volatile unsigned long long* word = (volatile unsigned long long*)(launch & low & ~1ull);
    if (launch & 1) word = (volatile unsigned long long*)*word;
#if SIMT_CPU
    __sync_val_compare_and_swap(word, 0ull, report);
#else
    // One store needs no atomics across the bus, and the host never sees half of it.
    if (*word != 0) return;
    *word = report;
    __threadfence_system();
#endif
}

}  // namespace status_detail

__device__ __forceinline__ void Status::panic(unsigned long long code) const { status_detail::report(launch, code); }

}  // namespace simt

#undef SIMT_STATUS_FN
