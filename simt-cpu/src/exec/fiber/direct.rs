//! A switch from one fiber straight to the next, on x86-64.
//!
//! Going by way of a scheduler's stack makes the processor mispredict two returns for each switch.
//! Here a thread returns from the same call that the one before it has just made. A seat holds a stack
//! pointer, which points to the address at which its fiber goes on.

use std::arch::asm;
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::{mem, ptr};

use corosensei::stack::Stack;

use super::{Body, FiberStack, Seat};

/// The words that a new stack starts with. After the jump to `start`, that function finds the stack as
/// a call leaves it, and its return address of 0 ends a backtrace.
#[repr(C)]
struct FirstWords {
    start: unsafe extern "sysv64" fn(*const usize, *const *const FirstWords) -> !,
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
        // SAFETY: the words are the first of a stack that nothing uses, whose base is aligned.
        unsafe { words.write(FirstWords { start, return_address: 0, body, argument }) };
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

/// # Safety
///
/// As for [`Fibers::hand_over`](super::Fibers::hand_over).
#[inline(always)]
pub unsafe fn switch(own: &Seat, next: &Seat) {
    // SAFETY: the next fiber stopped in this same code, or has its first words. So when this one goes
    // on, its stack is as it was, and so is every register that is not declared as lost.
    unsafe {
        asm!(
            "push rbp",
            "push rbx",
            "lea rax, [rip + 2f]",
            "push rax",
            "mov [rdi], rsp",
            "mov rsp, [rsi]",
            "pop rax",
            "jmp rax",
            "2:",
            "pop rbx",
            "pop rbp",
            in("rdi") own.saved.as_ptr(),
            in("rsi") next.saved.as_ptr(),
            lateout("r12") _,
            lateout("r13") _,
            lateout("r14") _,
            lateout("r15") _,
            clobber_abi("sysv64"),
        );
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
unsafe extern "sysv64" fn start(_: *const usize, saved: *const *const FirstWords) -> ! {
    // SAFETY: the last two words lie above this frame, and whoever switched here vouches for them.
    unsafe { ((**saved).body)((**saved).argument) }
}
