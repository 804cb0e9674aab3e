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
extern "C" __attribute__((visibility("hidden"))) void simt_check_aligned(const void* at, decltype(sizeof 0) bytes);
// `source.rs` puts this after an atomic sum whose result is not used.
extern "C" __attribute__((visibility("hidden"))) void simt_check_drop_result();
extern "C" __attribute__((visibility("hidden"))) void simt_check_subscript(
    unsigned parameter, const volatile void* base, const volatile void* element, decltype(sizeof 0) bytes, decltype(sizeof 0) number_bytes);

// `subscripts.rs` puts this around `parameter[index]` and `*parameter`. The second is for a variable that hides the parameter.
template <bool keeps_type, class T, decltype(sizeof 0) bytes = sizeof(T)>
inline T& simt_check_element(unsigned parameter, T* base, T& element) {
    constexpr bool is_number = keeps_type && !__is_class(T) && !__is_union(T) && bytes <= 8;
    return simt_check_subscript(parameter, base, __builtin_addressof(element), bytes, is_number ? bytes : 0), element;
}
template <bool, class Base, class T> inline T simt_check_element(unsigned, const Base&, T&& element) { return static_cast<T&&>(element); }

// `source.rs` puts this before each `return;`.
constexpr void simt_check_returning() {
    if (!__builtin_is_constant_evaluated()) simt_check_return();
}

