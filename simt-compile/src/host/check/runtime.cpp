// The hooks that instrumented code calls. They record each access, and ask the CPU back end about any that is not
// plainly right. They are C++ so that they are optimised in a debug build too.
//
// `check/watch.rs` in simt-cpu has the same types, and says what each field means.

typedef unsigned long long u64, Stamp;
typedef decltype(sizeof 0) usize;

enum : Stamp { READ = 0, WRITE = 1 << 21, VOLATILE = 2 << 21, ATOMIC = 4 << 21, STRONG = VOLATILE | ATOMIC };
constexpr Stamp LINE = WRITE - 1, RANK = 1023ull << 24, TIME = ~0ull << 34;

struct Access { usize address, bytes; Stamp stamp; };
struct Cell { Stamp write, read, other; };
struct Window { usize start, end, base; Cell* cells; unsigned char* written; unsigned shift; bool is_writable, is_shared; };
struct Thread { Stamp volatile_write; bool has_returned, has_ended; };

enum Event : unsigned {
    UNKNOWN_MEMORY, UNWRITTEN, CONFLICT, SETTLE, SYNCHRONIZE, BLOCK_FENCE, DEVICE_FENCE, MISALIGNED, DIVISION_BY_ZERO, ALLOCATED, FREED
};

struct Watch {
    Stamp now, turn, barrier, warp, warp_mask, volatile_read;
    usize stack_top, library, call_count;
    const unsigned* calls;
    const Window* windows;
    usize window_count;
    const char* parameters;
    void (*tell)(Watch* watch, Event event, const Access* access, u64 detail);
    unsigned ended;
    bool has_doubts, has_fences;
    unsigned char hint, hints[1024];
    Thread threads[1024];
};

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(...) __builtin_expect(!!(__VA_ARGS__), 0)

extern "C" {
__thread Watch* simt_check_watch;
__attribute__((visibility("default"))) void* simt_check_attach(Watch* watch) { return &(simt_check_watch = watch); }
}

// x86-64 and AArch64 both start a frame so.
struct Frame { const Frame* caller; usize return_address; };
#define HERE ((const Frame*)__builtin_frame_address(0))

INLINE Thread& running(Watch* watch) { return watch->threads[(watch->now & RANK) >> 24]; }

// Returns the innermost of the user's lines that is on the stack, or 0 outside the kernel.
INLINE Stamp line_of(const Watch* watch, const Frame* frame) {
    for (; (usize)frame < watch->stack_top; frame = frame->caller) {
        usize call = (frame->return_address - watch->library) / 4;
        if (call < watch->call_count && watch->calls[call]) return watch->calls[call];
        if (frame->caller <= frame) break;
    }
    return 0;
}

INLINE void tell(Watch* watch, Event event, Access access, u64 detail = 0) { watch->tell(watch, event, &access, detail); }

INLINE void tell_here(const Frame* frame, Event event, const void* address, usize bytes, Stamp kind = READ) {
    Watch* watch = simt_check_watch;
    tell(watch, event, {(usize)address, bytes, watch->now | kind | line_of(watch, frame)});
}

// Whether the access comes before the running thread's next for a reason that takes no search.
INLINE bool is_plainly_ordered(const Watch* watch, Stamp earlier) {
    Stamp difference = earlier ^ watch->now;
    return !earlier || (earlier >= watch->turn && (earlier < watch->barrier || !(difference & RANK) ||
                                                   (earlier < watch->warp && !(difference & watch->warp_mask))));
}

// Returns whether the earlier access is plainly ordered, after telling of it if the two may race.
INLINE bool compare(Watch* watch, const Window& window, Access access, Stamp kind, Stamp earlier) {
    if (is_plainly_ordered(watch, earlier)) return true;
    bool are_strong = kind & STRONG && earlier & STRONG && ((kind | earlier) & ATOMIC || !window.is_shared);
    if ((kind | earlier) & WRITE && !are_strong) tell(watch, CONFLICT, access, earlier);
    return false;
}

INLINE void record(Watch* watch, const Window& window, Access access, Stamp kind, Cell& cell) {
    bool follows_write = compare(watch, window, access, kind, cell.write);
    bool follows_read = compare(watch, window, access, kind, cell.read);
    bool follows_other = compare(watch, window, access, kind, cell.other);
    if (kind == WRITE) return void(cell = {access.stamp, 0, 0});
    Stamp& slot = kind & WRITE ? cell.write : cell.read;
    // What is replaced can still matter if it is unordered, or if it is a plain write before an atomic one.
    // Atomic updates of one address are in a single order, so each stands for those before it.
    bool is_covered = kind & WRITE ? (follows_write && slot & STRONG) || kind & slot & ATOMIC : follows_read;
    if (follows_other && !is_covered) cell.other = slot;
    slot = access.stamp;
    // A loop of `atomicCAS` starts with a plain read, which is only a guess.
    if (kind & ATOMIC && !(cell.read & STRONG) && cell.read >= watch->turn && !((cell.read ^ watch->now) & RANK)) cell.read = 0;
}

INLINE bool fits(const Window& window, Access access, Stamp kind) {
    return access.address >= window.start && access.address < window.end && access.bytes <= window.end - access.address &&
           !((access.address | access.bytes) & ((1u << window.shift) - 1)) && (window.is_writable || !(kind & WRITE));
}

__attribute__((noinline)) static unsigned char find_window(Watch* watch, usize address, usize bytes, Stamp stamp) {
    for (Access access = {address, bytes, stamp};; tell(watch, UNKNOWN_MEMORY, access)) {
        for (usize at = 0; at < watch->window_count; at++) {
            if (fits(watch->windows[at], access, stamp)) return at + 1;
        }
    }
}

// `reads` says whether the old value is used, which an atomic update does although its kind is a write.
INLINE void check(const Frame* frame, const volatile void* pointer, usize bytes, Stamp kind, bool reads) {
    Watch* watch = simt_check_watch;
    usize address = (usize)pointer;
    if (address - (usize)frame < watch->stack_top - (usize)frame) return;
    Stamp line = line_of(watch, frame);
    if (UNLIKELY(!line)) return;
    Access access = {address, bytes, watch->now | kind | line};
    if (kind & (WRITE | ATOMIC) && UNLIKELY(watch->has_doubts)) tell(watch, SETTLE, access);

    unsigned char& hint = watch->hints[(frame->return_address / 4 + line) % sizeof watch->hints];
    if (UNLIKELY(hint - 1u >= watch->window_count || !fits(watch->windows[hint - 1], access, kind))) {
        watch->hint = hint;
        hint = find_window(watch, address, bytes, access.stamp);
    }
    const Window& window = watch->windows[hint - 1];
    if (window.cells) {
        Cell* cell = window.cells + ((address - window.base) >> window.shift);
        for (Cell* end = cell + (bytes >> window.shift); cell < end; cell++) record(watch, window, access, kind, *cell);
    }
    if (window.written) {
        unsigned char *flags = window.written + (address - window.start), all = 1;
        for (usize at = 0; reads && at < bytes; at++) all &= flags[at];
        if (UNLIKELY(!all)) tell(watch, UNWRITTEN, access);
        for (usize at = 0; kind & WRITE && at < bytes; at++) flags[at] = 1;
    }
    if (kind == VOLATILE) watch->volatile_read = access.stamp;
    if (kind == (VOLATILE | WRITE) && window.is_shared) running(watch).volatile_write = access.stamp;
    if (kind & STRONG && watch->has_fences) tell(watch, SYNCHRONIZE, access, reads);
}

__attribute__((noinline)) static void check_any(const Frame* frame, const volatile void* pointer, usize bytes, Stamp kind, bool reads) {
    if (bytes) check(frame, pointer, bytes, kind, reads);
}

static void check_atomic(const Frame* frame, const volatile void* pointer, usize bytes, Stamp kind, bool reads, int order) {
    if ((usize)pointer % bytes) tell_here(frame, MISALIGNED, (const void*)pointer, bytes, kind);
    if (kind & WRITE && (order & 7) >= __ATOMIC_RELEASE) tell_here(frame, DEVICE_FENCE, nullptr, 0);
    check_any(frame, pointer, bytes, kind | ATOMIC, reads);
}

extern "C" {
void simt_check_start(unsigned rank, const char* parameters) {
    Watch* watch = simt_check_watch;
    watch->now = (watch->now & TIME) | Stamp(rank) << 24, watch->warp = 0, watch->parameters = parameters;
    watch->threads[rank] = {};
}
void simt_check_return() { running(simt_check_watch).has_returned = true; }
void simt_check_end() {
    Watch* watch = simt_check_watch;
    running(watch).has_ended = true;
    watch->ended += !running(watch).has_returned;
}

void __tsan_init() {}
#define ACCESSES(bytes) \
    void __tsan_read##bytes(void* at) { check(HERE, at, bytes, READ, true); } \
    void __tsan_write##bytes(void* at) { check(HERE, at, bytes, WRITE, false); } \
    void __tsan_volatile_read##bytes(void* at) { check_any(HERE, at, bytes, VOLATILE, true); } \
    void __tsan_volatile_write##bytes(void* at) { check_any(HERE, at, bytes, VOLATILE | WRITE, false); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __tsan_read_range(void* at, usize bytes) { check_any(HERE, at, bytes, READ, true); }
void __tsan_write_range(void* at, usize bytes) { check_any(HERE, at, bytes, WRITE, false); }
void __tsan_vptr_update(void* at, void*) { check_any(HERE, at, sizeof at, WRITE, false); }

#define UPDATE(bits, T, name, builtin, reads) \
    T __tsan_atomic##bits##_##name(T* at, T value, int order) { \
        return check_atomic(HERE, at, sizeof(T), WRITE, reads, order), __atomic_##builtin(at, value, __ATOMIC_SEQ_CST); \
    }
#define FETCH(bits, T, name) UPDATE(bits, T, name, name, true)
#define COMPARE_EXCHANGE(bits, T, strength) \
    bool __tsan_atomic##bits##_compare_exchange_##strength(T* at, T* expected, T value, int order, int) { \
        check_atomic(HERE, at, sizeof(T), WRITE, true, order); \
        return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }
#define ATOMICS(bits, T) \
    T __tsan_atomic##bits##_load(const T* at, int order) { \
        return check_atomic(HERE, at, sizeof(T), READ, true, order), __atomic_load_n(at, __ATOMIC_SEQ_CST); \
    } \
    void __tsan_atomic##bits##_store(T* at, T value, int order) { \
        check_atomic(HERE, at, sizeof(T), WRITE, false, order), __atomic_store_n(at, value, __ATOMIC_SEQ_CST); \
    } \
    UPDATE(bits, T, exchange, exchange_n, false) \
    FETCH(bits, T, fetch_add) FETCH(bits, T, fetch_sub) FETCH(bits, T, fetch_and) \
    FETCH(bits, T, fetch_or) FETCH(bits, T, fetch_xor) FETCH(bits, T, fetch_nand) \
    COMPARE_EXCHANGE(bits, T, strong) COMPARE_EXCHANGE(bits, T, weak)
ATOMICS(8, unsigned char) ATOMICS(16, unsigned short) ATOMICS(32, unsigned) ATOMICS(64, u64)
void __tsan_atomic_thread_fence(int) { tell_here(HERE, DEVICE_FENCE, nullptr, 0), __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) { tell_here(HERE, BLOCK_FENCE, nullptr, 0); }

struct TypeMismatch { const char* file; unsigned line, column; const void* type; unsigned char log_align, kind; };
void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, void* at) {
    tell_here(HERE, MISALIGNED, at, usize(1) << mismatch->log_align);
}
void __ubsan_handle_divrem_overflow(void*, void*, void*) { tell_here(HERE, DIVISION_BY_ZERO, nullptr, 0); }

// The linker leads the kernel's calls of the C library here.
void* __real_memmove(void* to, const void* from, usize bytes);
void* __real_memset(void* to, int byte, usize bytes);
void* __real_aligned_alloc(usize align, usize bytes);

#define COPY(name) \
    void* __wrap_##name(void* to, const void* from, usize bytes) { \
        check_any(HERE, from, bytes, READ, true), check_any(HERE, to, bytes, WRITE, false); \
        return __real_memmove(to, from, bytes); \
    }
COPY(memcpy) COPY(memmove)
void* __wrap_memset(void* to, int byte, usize bytes) { return check_any(HERE, to, bytes, WRITE, false), __real_memset(to, byte, bytes); }

// A red zone follows the memory. The back end frees it, some time after the kernel has.
void* __wrap_aligned_alloc(usize align, usize bytes) {
    void* memory = bytes >> 62 ? nullptr : __real_aligned_alloc(align < 16 ? 16 : align, (bytes + 256 + align) & -align);
    if (memory) tell_here(HERE, ALLOCATED, memory, bytes);
    return memory;
}
void* __wrap_malloc(usize bytes) { return __wrap_aligned_alloc(16, bytes); }
void __wrap_free(void* memory) {
    if (memory) tell_here(HERE, FREED, memory, 0);
}
}
