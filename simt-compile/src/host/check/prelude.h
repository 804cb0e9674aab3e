// What checked code calls in `runtime.cpp`, other than through the compiler's instrumentation.
#define SIMT_CHECKED 1
#if defined(__clang__) || __GNUC__ < 11 || !(defined(__x86_64__) || defined(__aarch64__))
#error "checking a kernel needs GCC 11 or later, for x86-64 or AArch64; name one in CXX"
#elif defined(__x86_64__)
// By this `mod.rs` knows which register the hooks need.
typedef void simt_check_on_x86_64;
#endif
extern "C" __attribute__((visibility("hidden"))) void simt_check_start(unsigned rank, const char* parameters);
extern "C" __attribute__((visibility("hidden"))) void simt_check_return();
extern "C" __attribute__((visibility("hidden"))) void simt_check_end();
// `source.rs` puts this after an atomic sum whose result is not used.
extern "C" __attribute__((visibility("hidden"))) void simt_check_drop_result();

// `source.rs` puts this before each `return;`.
constexpr void simt_check_returning() {
    if (!__builtin_is_constant_evaluated()) simt_check_return();
}

