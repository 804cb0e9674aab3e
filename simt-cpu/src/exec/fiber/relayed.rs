//! A switch between fibers on any system: each yields to the host's stack, which resumes the next.

use std::cell::{Cell, UnsafeCell};
use std::ptr;

use corosensei::{Coroutine, Yielder};

use super::{Body, FiberStack, Interrupt, Seat};

type Link = *const Machine;

/// A fiber's own part of the processor.
pub struct Machine {
    /// It is resumed with its own machine, and yields the one to resume next.
    coroutine: Option<UnsafeCell<Coroutine<Link, Link, (), FiberStack>>>,
    yielder: Cell<*const Yielder<Link, Link>>,
    interrupt: Cell<Option<Interrupt>>,
}

impl Machine {
    pub fn host() -> Self {
        Self { coroutine: None, yielder: Cell::new(ptr::null()), interrupt: Cell::new(None) }
    }

    /// Makes one that calls `body` when it is first switched to. Its seat need hold nothing.
    pub fn new(stack: FiberStack, body: Body, argument: *const (), seat: &Seat) -> Self {
        seat.saved.set(0);
        let life = move |yielder: &Yielder<Link, Link>, own: Link| {
            // SAFETY: the machine is alive while it runs, and whoever switched to it vouches for the
            // argument.
            unsafe {
                (*own).yielder.set(yielder);
                body(argument);
            }
        };
        Self { coroutine: Some(Coroutine::with_stack(stack, life).into()), ..Self::host() }
    }

    /// The yielder is the first thing on a coroutine's stack.
    #[cfg(target_os = "linux")]
    pub fn top(&self) -> usize {
        self.yielder.get().addr()
    }

    /// # Safety
    ///
    /// The fiber must be stopped, and nothing may rely on its frames being dropped.
    pub unsafe fn into_stack(self) -> Option<FiberStack> {
        let mut coroutine = self.coroutine?.into_inner();
        // SAFETY: the caller says so.
        unsafe { coroutine.force_reset() };
        Some(coroutine.into_stack())
    }
}

/// # Safety
///
/// As for [`Fibers::wait`](super::Fibers::wait), but `outcome` may be null if `Word` is `()`.
#[inline(always)]
pub unsafe fn switch<Word>(own: &Seat, next: &Seat, outcome: *const Word) -> Word {
    // SAFETY: the fibers are alive. A yielder is used only on its own stack, and a coroutine only on
    // the host's, while it is stopped.
    unsafe {
        let (own, mut next): (_, Link) =
            (&(*own.fiber.get()).machine, &(*next.fiber.get()).machine);
        if let Some(yielder) = own.yielder.get().as_ref() {
            yielder.suspend(next);
            own.interrupt.take().inspect(|interrupt| interrupt());
        } else {
            while let Some(coroutine) = &(*next).coroutine {
                next = (*coroutine.get()).resume(next).as_yield().expect("a body never returns");
            }
        }
        outcome.read()
    }
}

/// # Safety
///
/// A fiber must have stopped at the seat.
pub unsafe fn interrupt(seat: &Seat, interrupt: Interrupt) {
    // SAFETY: a stopped fiber is alive.
    unsafe { &*seat.fiber.get() }.machine.interrupt.set(Some(interrupt));
}

/// A coroutine does not say where its frames are.
pub fn prefetch(_: &Seat) {}
