//! A switch from one fiber straight to the next, on x86-64.
//!
//! Going by way of a scheduler's stack makes the processor mispredict two returns for each switch.
//! Here a thread returns from the same call that the one before it has just made. A seat holds a stack
//! pointer, which points to a [`Stopped`].

use std::arch::naked_asm;
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::mem::{self, MaybeUninit};
use std::ptr;

use corosensei::stack::Stack;

use super::{Body, FiberStack, Interrupt, Seat};

/// What [`switch`] leaves on a stack.
#[repr(C)]
struct Stopped {
    /// Where the word lies that the switch is to return, or null.
    outcome: *const (),
    /// Those that a call must preserve.
    registers: [MaybeUninit<usize>; 6],
    goes_on_at: *const (),
}

/// The words that a new stack starts with. After the jump to `start`, that function finds the stack as
/// a call leaves it, and its return address of 0 ends a backtrace.
#[repr(C)]
struct FirstWords {
    stopped: Stopped,
    return_address: usize,
    body: Body,
    argument: *const (),
}

/// A fiber's own part of the processor.
pub struct Machine(Option<FiberStack>);

impl Machine {
    pub fn host() -> Self {
        Self(None)
    }

    /// Makes one that calls `body` when `seat` is switched to.
    pub fn new(stack: FiberStack, body: Body, argument: *const (), seat: &Seat) -> Self {
        seat.saved.set(stack.base().get() - mem::size_of::<FirstWords>());
        let words = ptr::with_exposed_provenance_mut::<FirstWords>(seat.saved.get());
        let registers = [MaybeUninit::new(0); _];
        let stopped = Stopped { outcome: ptr::null(), registers, goes_on_at: start as *const () };
        // SAFETY: the words are the first of a stack that nothing uses, whose base is aligned.
        unsafe { words.write(FirstWords { stopped, return_address: 0, body, argument }) };
        Self(Some(stack))
    }

    #[cfg(target_os = "linux")]
    pub fn top(&self) -> usize {
        self.0.as_ref().map_or(0, |stack| stack.base().get())
    }

    /// # Safety
    ///
    /// The fiber must be stopped, and nothing may rely on its frames being dropped.
    pub unsafe fn into_stack(self) -> Option<FiberStack> {
        self.0
    }
}

/// Stops at `own`, and goes on from `next`. It reads the outcome itself, so that a caller can end with
/// this call and needs no frame.
///
/// The processor predicts that a return goes to the latest call. That is right only from one waiting
/// thread to another, so any other switch ends with a jump.
///
/// # Safety
///
/// As for [`Fibers::wait`](super::Fibers::wait), but `outcome` is null unless a thread is waiting.
#[unsafe(naked)]
pub unsafe extern "sysv64-unwind" fn switch<Word>(
    own: &Seat,
    next: &Seat,
    outcome: *const Word,
) -> Word {
    naked_asm!(
        "push rbp",
        "push rbx",
        "push r12",
        "push r13",
        "push r14",
        "push r15",
        "push rdx",
        "mov [rdi + {saved}], rsp",
        "mov rsp, [rsi + {saved}]",
        "pop rax",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbx",
        "pop rbp",
        "test rax, rax",
        "jz 2f",
        "mov rax, [rax]",
        "test rdx, rdx",
        "jz 2f",
        "ret",
        "2:",
        "pop rcx",
        "jmp rcx",
        saved = const mem::offset_of!(Seat, saved),
    )
}

/// Makes it as if `switch` had ended by jumping to `interrupt`, which then has the same caller.
///
/// # Safety
///
/// A fiber must have stopped at the seat.
pub unsafe fn interrupt(seat: &Seat, interrupt: Interrupt) {
    let stopped = ptr::with_exposed_provenance_mut::<Stopped>(seat.saved.get());
    seat.saved.update(|saved| saved - size_of::<usize>());
    // SAFETY: the words move down by one, into the free part of the stack. The old address stays.
    unsafe {
        let lower = Stopped { goes_on_at: interrupt as *const (), ..stopped.read() };
        stopped.byte_sub(size_of::<usize>()).write(lower);
    }
}

/// Starts to fetch the frames that the fiber at this seat will go on with, if there is one.
#[inline(always)]
pub fn prefetch(seat: &Seat) {
    for line in 0..4 {
        let address = ptr::without_provenance(seat.saved.get() + line * 64);
        // SAFETY: a prefetch may be of any address, and every x86-64 has the instruction.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
}

/// Its arguments are still in their registers from the switch.
unsafe extern "sysv64" fn start(_: *const Seat, seat: &Seat) -> ! {
    let words = ptr::with_exposed_provenance::<FirstWords>(seat.saved.get());
    // SAFETY: the last two words lie above this frame, and whoever switched here vouches for them.
    unsafe { ((*words).body)((*words).argument) }
}
