// How far a thread has got in its kernel. `progress/mod.rs` puts the calls into the functions that need them.
//
// A thread's progress is a list of levels: one for each function that it is in, and one more for each
// loop and conditional expression. Lists compare as words do in a dictionary. Lanes with equal lists
// are together, and those with the least are the furthest behind.

namespace simt_host {
// These must also compile in functions that are evaluated as constants.
#define SIMT_AT_RUN_TIME(...) if (!__builtin_is_constant_evaluated()) __VA_ARGS__

// A running function that keeps track.
struct Frame {
    Frame* caller = nullptr;
    Level* levels;
    unsigned depth = 0;
    SIMT_INLINE constexpr explicit Frame(Level* levels) : levels(levels) { SIMT_AT_RUN_TIME(caller = frame, frame = this); }
};

// Starts a statement, or an operand of a conditional.
SIMT_INLINE constexpr void at(unsigned depth, unsigned place) {
    SIMT_AT_RUN_TIME(frame->depth = depth, frame->levels[depth] = {place, 0});
}

// Ends a call, a conditional or a loop's turn, in the statement at this depth.
SIMT_INLINE constexpr void end_step(unsigned depth) { SIMT_AT_RUN_TIME(frame->depth = depth, frame->levels[depth].steps++); }
SIMT_INLINE void end_call() {
    if (frame) end_step(frame->depth);
}

// Starts a turn of the loop that a `goto` makes.
SIMT_INLINE void at_label(unsigned depth, unsigned place) { frame->levels[depth].place = place, end_step(depth); }

// `(Conditional(depth), a ? b : c)` has the value of that expression.
struct Conditional {
    unsigned depth;
    SIMT_INLINE constexpr explicit Conditional(unsigned depth) : depth(depth) { at(depth + 1, 0); }
    template <class T> SIMT_INLINE constexpr T operator,(T&& value) const {
        end_step(depth);
        return static_cast<T&&>(value);
    }
};

template <class Service, class... Args> __attribute__((noinline)) auto wait_with_progress(Service service, Args... args) {
    usize len = 0;
    for (Frame* in = frame; in; in = in->caller) len += in->depth + 1;
    Level* first = (Level*)__builtin_alloca((len + 1) * sizeof(Level)) + len;
    for (Frame* in = frame; in; in = in->caller) {
        for (unsigned depth = in->depth + 1; depth-- > 0;) *--first = in->levels[depth];
    }
    Waiting waiting;
    return service(context, rank, first, len, args...);
}

__attribute__((noinline, cold)) inline void pause() { wait_with_progress(block->services->pause); }

// Notes an atomic operation or a fence. After many that changed nothing, the thread is likely to be
// spinning for another. The rest count for less, since a pause costs the thread a stack of its own.
SIMT_INLINE void note_step(bool is_idle) {
    if ((steps_alone += is_idle ? 256 : 1) > 256 * 256) pause();
}

// `loops.rs` puts this in the loops that may spin on a volatile variable.
SIMT_INLINE constexpr void note_turn() { SIMT_AT_RUN_TIME(note_step(false)); }
}

// These two run at the end of a scope. GCC takes only a plain name for that.
SIMT_INLINE constexpr void simt_end_turn(unsigned* depth) { simt_host::end_step(*depth); }
SIMT_INLINE constexpr void simt_leave(simt_host::Frame* left) {
    SIMT_AT_RUN_TIME(simt_host::frame = left->caller, simt_host::end_call());
}
#undef SIMT_AT_RUN_TIME

// Returns the lanes that come here together. With `may_part`, those that spin for long are left behind.
SIMT_INLINE simt_host::u64 simt_converged_lanes(bool may_part = false) {
    simt_host::u64 lanes = simt_host::wait_with_progress(simt_host::block->services->converge, may_part);
    simt_host::end_call();
    return lanes;
}
