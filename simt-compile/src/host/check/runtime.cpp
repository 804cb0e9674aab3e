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
struct Window {
    usize start, end, base;
    Cell* cells;
    u64* claims;
    unsigned char* written;
    unsigned shift, claim_shift;
    bool is_writable, is_shared;
};
struct Shortcut { usize call, start, last, base; u64* claims; unsigned char* written; u64 claim_shift, padding; };
struct Reach { usize base, start, end; };
struct Number { usize address, bytes; };
struct Thread { Stamp volatile_write; bool has_returned, has_ended; };

enum Event : unsigned {
    UNKNOWN_MEMORY, UNWRITTEN, CONFLICT, SETTLE, SYNCHRONIZE, BLOCK_FENCE, DEVICE_FENCE, MISALIGNED, DIVISION_BY_ZERO, ALLOCATED, FREED,
    GIVE_UP, STRAY
};

struct Watch {
    usize storage;
    Stamp now, turn, barrier, warp, warp_mask, volatile_read, open_sum;
    u64 core;
    const bool* is_given_up;
    usize stack_top, generation, library, call_count;
    const unsigned* calls;
    const Window* windows;
    usize window_count;
    const char* parameters;
    const Reach* reaches;
    usize reach_count, stray;
    Number number;
    void (*tell)(Watch* watch, Event event, const Access* access, u64 detail);
    unsigned ended;
    bool has_doubts, has_fences;
    unsigned char hint, hints[1024];
    Thread threads[1024];
    Shortcut shortcuts[256];
};

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(...) __builtin_expect(!!(__VA_ARGS__), 0)

// A library's thread-local variables cost a call for each use. So kernels are compiled to leave this register alone.
#ifdef __x86_64__
register Watch* watch asm("r15");
#else
register Watch* watch asm("x28");
#endif

struct Index { unsigned x, y, z; };
typedef void Entry(const void* block, const void* args, Index first);

extern "C" {
__thread char simt_check_anchor;
__attribute__((visibility("default"))) void* simt_check_locate() { return &simt_check_anchor; }

__attribute__((visibility("default"))) void simt_check_enter(Watch* own, Entry* entry, const void* block, const void* args, Index first) {
    Watch* callers = watch;
    watch = own, entry(block, args, first), watch = callers;
}
}

// x86-64 and AArch64 both start a frame so.
struct Frame { const Frame* caller; usize return_address; };
#define HERE ((const Frame*)__builtin_frame_address(0))

INLINE Thread& running() { return watch->threads[(watch->now & RANK) >> 24]; }

// Returns the innermost of the user's lines that is on the stack, or 0 outside the kernel.
INLINE Stamp line_of(const Frame* frame) {
    for (; (usize)frame < watch->stack_top; frame = frame->caller) {
        usize call = (frame->return_address - watch->library) / 4;
        if (call < watch->call_count && watch->calls[call]) return watch->calls[call];
        if (frame->caller <= frame) break;
    }
    return 0;
}

__attribute__((noinline, cold)) static void tell_of(Event event, usize address, usize bytes, Stamp stamp, u64 detail) {
    Access access = {address, bytes, stamp};
    watch->tell(watch, event, &access, detail);
}
INLINE void tell(Event event, Access access, u64 detail = 0) {
    tell_of(event, access.address, access.bytes, access.stamp, detail);
}

[[noreturn]] __attribute__((noinline, cold)) static void give_up(const char* why) {
    tell(GIVE_UP, {}, (u64)why);
    __builtin_unreachable();
}

// Comes before what a trial could not undo, or could not order.
static void leave_trial(const char* why) {
    if (watch->core) give_up(why);
}

INLINE void tell_here(const Frame* frame, Event event, const void* address, usize bytes, Stamp kind = READ) {
    tell(event, {(usize)address, bytes, watch->now | kind | line_of(frame)});
}

// Whether the access comes before the running thread's next for a reason that takes no search.
INLINE bool is_plainly_ordered(Stamp earlier) {
    Stamp difference = earlier ^ watch->now;
    return !earlier || (earlier >= watch->turn && (earlier < watch->barrier || !(difference & RANK) ||
                                                   (earlier < watch->warp && !(difference & watch->warp_mask))));
}

// Returns whether the earlier access is plainly ordered, after telling of it if the two may race.
INLINE bool compare(const Window& window, Access access, Stamp kind, Stamp earlier) {
    if (is_plainly_ordered(earlier)) return true;
    bool are_strong = kind & STRONG && earlier & STRONG && ((kind | earlier) & ATOMIC || !window.is_shared);
    if ((kind | earlier) & WRITE && !are_strong) tell(CONFLICT, access, earlier);
    return false;
}

INLINE void record(const Window& window, Access access, Stamp kind, Cell& cell) {
    bool follows_write = compare(window, access, kind, cell.write);
    bool follows_read = compare(window, access, kind, cell.read);
    bool follows_other = compare(window, access, kind, cell.other);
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

// A claim has the time and the rank of a stamp, and below them a use, these flags and the number of a core. Uses that are
// alike may come in any order: reads, and sums of one size whose results are dropped. No two writes are alike.
enum : u64 { READS = 0, SUMS_4 = 1 << 22, SUMS_8 = 2 << 22, WRITES = 3 << 22, USE = WRITES };
// The block has had other uses too. Threads have had this one with no order between them. So have blocks.
constexpr u64 MIXED = 1 << 21, MANY_THREADS = 1 << 20, MANY_BLOCKS = 1 << 19, CORE = MANY_BLOCKS - 1;

// Returns what a claim becomes by another use.
INLINE u64 joined(u64 old, u64 use) {
    u64 own = watch->now | watch->core | use;
    if (!old) return own;
    bool is_alike = (old & USE) == use && use != WRITES;
    if ((old & (CORE | MANY_BLOCKS)) != watch->core || old < watch->turn) {
        if (!is_alike || old & MIXED) give_up("its blocks share what they write");
        return old | MANY_BLOCKS;
    }
    own |= is_alike ? old & MIXED : MIXED;
    if (old < watch->barrier) return own;
    // The barrier does not hide the earlier use, so the claim must stand for both.
    if (!(old & MANY_THREADS) && is_plainly_ordered(old)) return is_alike ? own : own | WRITES;
    if (!is_alike) give_up("its threads share what they write");
    return old | MANY_THREADS;
}

INLINE void claim(u64* claim, u64 use) {
    for (u64 old = __atomic_load_n(claim, __ATOMIC_RELAXED), next; (next = joined(old, use)) != old;) {
        if (__atomic_compare_exchange_n(claim, &old, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
    }
}

INLINE bool fits(const Window& window, Access access, Stamp kind) {
    return access.address >= window.start && access.address < window.end && access.bytes <= window.end - access.address &&
           !((access.address | access.bytes) & ((1u << window.shift) - 1)) && (window.is_writable || !(kind & WRITE));
}

__attribute__((noinline)) static unsigned char find_window(usize address, usize bytes, Stamp stamp) {
    for (Access access = {address, bytes, stamp};; tell(UNKNOWN_MEMORY, access)) {
        for (usize at = 0; at < watch->window_count; at++) {
            if (fits(watch->windows[at], access, stamp)) return at + 1;
        }
    }
}

INLINE Shortcut& shortcut_of(const Frame* frame) { return watch->shortcuts[frame->return_address % 256]; }
INLINE usize call_of(const Frame* frame) { return frame->return_address + watch->generation; }

// `reads` says whether the old value is used, which an atomic update does although its kind is a write.
INLINE void check(const Frame* frame, const volatile void* pointer, usize bytes, Stamp kind, bool reads, bool is_sum = false) {
    usize address = (usize)pointer;
    if (address - (usize)frame < watch->stack_top - (usize)frame) return;
    Stamp line = line_of(frame);
    if (UNLIKELY(!line)) return;
    if (UNLIKELY(__atomic_load_n(watch->is_given_up, __ATOMIC_RELAXED))) give_up("another core has given up");
    Access access = {address, bytes, watch->now | kind | line};
    if (kind & (WRITE | ATOMIC) && UNLIKELY(watch->has_doubts)) tell(SETTLE, access);

    unsigned char& hint = watch->hints[(frame->return_address / 4 + line) % sizeof watch->hints];
    if (UNLIKELY(hint - 1u >= watch->window_count || !fits(watch->windows[hint - 1], access, kind))) {
        watch->hint = hint;
        hint = find_window(address, bytes, access.stamp);
    }
    const Window& window = watch->windows[hint - 1];
    if (window.claims) {
        u64 use = is_sum && bytes >= 4 ? (bytes == 4 ? SUMS_4 : SUMS_8) : kind & WRITE ? WRITES : READS;
        usize offset = address - window.base, last = (offset + bytes - 1) >> window.claim_shift;
        for (usize at = offset >> window.claim_shift; at <= last; at++) claim(window.claims + at, use);
        if (is_sum) watch->open_sum = access.stamp;
    } else if (window.cells) {
        Cell* cell = window.cells + ((address - window.base) >> window.shift);
        for (Cell* end = cell + (bytes >> window.shift); cell < end; cell++) record(window, access, kind, *cell);
    }
    if (window.written) {
        unsigned char *flags = window.written + (address - window.start), all = 1;
        for (usize at = 0; reads && at < bytes; at++) all &= flags[at];
        if (UNLIKELY(!all)) {
            // The rest of the word counts too, and may be another block's.
            if (window.claims && (address | bytes) % 4) give_up("it may read what nothing has written");
            tell(UNWRITTEN, access);
        }
        for (usize at = 0; kind & WRITE && at < bytes; at++) flags[at] = 1;
    }
    if (!(kind & STRONG) && !window.cells) {
        shortcut_of(frame) = {call_of(frame), window.start, window.end - window.start - bytes, window.base,
                              window.claims, window.written, window.claim_shift, 0};
    }
    if (kind == VOLATILE) watch->volatile_read = access.stamp;
    if (kind == (VOLATILE | WRITE) && window.is_shared) running().volatile_write = access.stamp;
    if (kind & STRONG && watch->has_fences) tell(SYNCHRONIZE, access, reads);
}

template <usize bytes, Stamp kind> __attribute__((noinline)) static void check_plain(const Frame* frame, void* pointer) {
    check(frame, pointer, bytes, kind, kind == READ);
}

// Does all that `check` would, or returns false, in the commonest cases: the call goes where it went last, which has no cells,
// and nobody else has claimed the bytes. What it has done by then may be done again.
template <usize bytes, Stamp kind> INLINE bool take_shortcut(const Frame* frame, usize address) {
    const Shortcut& shortcut = shortcut_of(frame);
    if (shortcut.call != call_of(frame) || address - shortcut.start > shortcut.last) return false;
    if ((kind == WRITE && watch->has_doubts) || __atomic_load_n(watch->is_given_up, __ATOMIC_RELAXED)) return false;
    if (shortcut.claims) {
        usize offset = address - shortcut.base;
        u64 *claim = shortcut.claims + (offset >> shortcut.claim_shift), own = watch->now | watch->core;
        for (u64* last = shortcut.claims + ((offset + bytes - 1) >> shortcut.claim_shift); claim <= last; claim++) {
            u64 old = __atomic_load_n(claim, __ATOMIC_RELAXED), next = kind == WRITE ? own | WRITES : own;
            if (old == next) continue;
            if ((old && old != own) || !__atomic_compare_exchange_n(claim, &old, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return false;
        }
    }
    if (!shortcut.written) return true;
    unsigned char* flags = shortcut.written + (address - shortcut.start);
    static constexpr unsigned char ONES[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return kind == WRITE ? __builtin_memcpy(flags, ONES, bytes), true : !__builtin_memcmp(flags, ONES, bytes);
}

__attribute__((noinline)) static void check_any(const Frame* frame, const volatile void* pointer, usize bytes, Stamp kind, bool reads,
                                                bool is_sum = false) {
    if (bytes) check(frame, pointer, bytes, kind, reads, is_sum);
}

static void fence(const Frame* frame, Event event) { leave_trial("it has a fence"), tell_here(frame, event, nullptr, 0); }

static void check_atomic(const Frame* frame, const volatile void* pointer, usize bytes, Stamp kind, bool reads, int order,
                         bool is_sum = false) {
    if (watch->open_sum) leave_trial("it uses the result of an atomic");
    if ((usize)pointer % bytes) tell_here(frame, MISALIGNED, (const void*)pointer, bytes, kind);
    if (kind & WRITE && (order & 7) >= __ATOMIC_RELEASE) fence(frame, DEVICE_FENCE);
    if (is_sum) watch->number = {(usize)pointer, bytes};
    check_any(frame, pointer, bytes, kind | ATOMIC, reads, is_sum);
}

extern "C" {
void simt_check_start(unsigned rank, const char* parameters) {
    watch->now = (watch->now & TIME) | Stamp(rank) << 24, watch->warp = 0, watch->parameters = parameters;
    watch->threads[rank] = {};
}
void simt_check_return() { running().has_returned = true; }
void simt_check_end() {
    running().has_ended = true;
    watch->ended += !running().has_returned;
}
void simt_check_subscript(unsigned parameter, const void* base, const void* element, usize bytes, usize number_bytes) {
    watch->number = {(usize)element, number_bytes};
    if (parameter >= watch->reach_count) return;
    const Reach& reach = watch->reaches[parameter];
    if (UNLIKELY((usize)element - reach.start >= reach.end - reach.start) && (usize)base == reach.base) {
        tell(STRAY, {(usize)element, bytes, watch->now | line_of(HERE)}, parameter);
    } else if (UNLIKELY((usize)element == watch->stray)) {
        watch->stray = 0;
    }
}
void simt_check_aligned(const void* at, usize bytes) {
    if ((usize)at % bytes) tell_here(HERE, MISALIGNED, at, bytes);
}
void simt_check_drop_result() {
    // A source's own overload may use the result of the sum that it makes, on another line.
    if ((watch->open_sum & LINE) == line_of(HERE)) watch->open_sum = 0;
}

void __tsan_init() {}
#define ACCESSES(bytes) \
    void __tsan_read##bytes(void* at) { if (!take_shortcut<bytes, READ>(HERE, (usize)at)) check_plain<bytes, READ>(HERE, at); } \
    void __tsan_write##bytes(void* at) { if (!take_shortcut<bytes, WRITE>(HERE, (usize)at)) check_plain<bytes, WRITE>(HERE, at); } \
    void __tsan_volatile_read##bytes(void* at) { check_any(HERE, at, bytes, VOLATILE, true); } \
    void __tsan_volatile_write##bytes(void* at) { check_any(HERE, at, bytes, VOLATILE | WRITE, false); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __tsan_read_range(void* at, usize bytes) { check_any(HERE, at, bytes, READ, true); }
void __tsan_write_range(void* at, usize bytes) { check_any(HERE, at, bytes, WRITE, false); }
void __tsan_vptr_update(void* at, void*) { check_any(HERE, at, sizeof at, WRITE, false); }

#define UPDATE(bits, T, name, builtin, reads, is_sum) \
    T __tsan_atomic##bits##_##name(T* at, T value, int order) { \
        return check_atomic(HERE, at, sizeof(T), WRITE, reads, order, is_sum), __atomic_##builtin(at, value, __ATOMIC_SEQ_CST); \
    }
#define SUM(bits, T, name) UPDATE(bits, T, name, name, true, true)
#define FETCH(bits, T, name) UPDATE(bits, T, name, name, true, false)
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
    UPDATE(bits, T, exchange, exchange_n, false, false) \
    SUM(bits, T, fetch_add) SUM(bits, T, fetch_sub) FETCH(bits, T, fetch_and) \
    FETCH(bits, T, fetch_or) FETCH(bits, T, fetch_xor) FETCH(bits, T, fetch_nand) \
    COMPARE_EXCHANGE(bits, T, strong) COMPARE_EXCHANGE(bits, T, weak)
ATOMICS(8, unsigned char) ATOMICS(16, unsigned short) ATOMICS(32, unsigned) ATOMICS(64, u64)
void __tsan_atomic_thread_fence(int) { fence(HERE, DEVICE_FENCE), __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) { fence(HERE, BLOCK_FENCE); }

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

int __real_vdprintf(int file, const char* format, __builtin_va_list args);
int __wrap_vdprintf(int file, const char* format, __builtin_va_list args) {
    return leave_trial("it prints"), __real_vdprintf(file, format, args);
}

#define RESULT(at) check_any(HERE, at, sizeof *at, WRITE, false)
#define MATH(T, f) \
    T __real_frexp##f(T, int*), __real_modf##f(T, T*), __real_remquo##f(T, T, int*); \
    void __real_sincos##f(T, T*, T*); \
    T __wrap_frexp##f(T x, int* power) { return RESULT(power), __real_frexp##f(x, power); } \
    T __wrap_modf##f(T x, T* whole) { return RESULT(whole), __real_modf##f(x, whole); } \
    T __wrap_remquo##f(T x, T y, int* quotient) { return RESULT(quotient), __real_remquo##f(x, y, quotient); } \
    void __wrap_sincos##f(T x, T* sine, T* cosine) { RESULT(sine), RESULT(cosine), __real_sincos##f(x, sine, cosine); }
MATH(double, ) MATH(float, f)

// A red zone follows the memory. The back end frees it, some time after the kernel has.
void* __wrap_aligned_alloc(usize align, usize bytes) {
    leave_trial("it allocates");
    void* memory = bytes >> 62 ? nullptr : __real_aligned_alloc(align < 16 ? 16 : align, (bytes + 256 + align) & -align);
    if (memory) tell_here(HERE, ALLOCATED, memory, bytes);
    return memory;
}
void* __wrap_malloc(usize bytes) { return __wrap_aligned_alloc(16, bytes); }
void __wrap_free(void* memory) {
    if (memory) leave_trial("it frees"), tell_here(HERE, FREED, memory, 0);
}
}
