// What compiled C++ expects of the C++ library, which is not linked. A virtual destructor names
// `operator delete` even if nothing is ever deleted.

namespace std { enum class align_val_t : simt_host::usize; }
namespace simt_host { extern "C" void* aligned_alloc(usize align, usize bytes) noexcept; }

// They are weak because the language does not let them be inline.
#define SIMT_HEAP(new_, delete_) \
    __attribute__((weak)) void* operator new_(simt_host::usize bytes) { return malloc(bytes); } \
    __attribute__((weak)) void* operator new_(simt_host::usize bytes, std::align_val_t align) { \
        return simt_host::aligned_alloc(simt_host::usize(align), bytes); \
    } \
    SIMT_FREE(delete_(void* memory)) \
    SIMT_FREE(delete_(void* memory, simt_host::usize)) \
    SIMT_FREE(delete_(void* memory, std::align_val_t)) \
    SIMT_FREE(delete_(void* memory, simt_host::usize, std::align_val_t))
#define SIMT_FREE(head) __attribute__((weak)) void operator head noexcept { free(memory); }
SIMT_HEAP(new, delete)
SIMT_HEAP(new[], delete[])
#undef SIMT_HEAP
#undef SIMT_FREE

// The table of an abstract class points here.
extern "C" __attribute__((weak)) void __cxa_pure_virtual() {
    simt_host::fail("a pure virtual function was called", simt_host::here());
}
