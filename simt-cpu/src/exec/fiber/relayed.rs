//! A switch between fibers on any system: each yields to the host's stack, which resumes the next.

use std::cell::{Cell, UnsafeCell};
use std::ptr;

use corosensei::{Coroutine, Yielder};

use super::{Body, FiberStack, Seat};

type Link = *const Machine;

/// A fiber's own part of the processor.
pub struct Machine {
    /// It is resumed with its own machine, and yields the one to resume next.
    coroutine: Option<UnsafeCell<Coroutine<Link, Link, (), FiberStack>>>,
    yielder: Cell<*const Yielder<Link, Link>>,
}

impl Machine {
    pub fn host() -> Self {
        Self { coroutine: None, yielder: Cell::new(ptr::null()) }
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
/// As for [`Fibers::hand_over`](super::Fibers::hand_over).
#[inline(always)]
pub unsafe fn switch(own: &Seat, next: &Seat) {
    // SAFETY: the fibers are alive. A yielder is used only on its own stack, and a coroutine only on
    // the host's, while it is stopped.
    unsafe {
        let mut next: Link = &(*next.fiber.get()).machine;
        if let Some(yielder) = (*own.fiber.get()).machine.yielder.get().as_ref() {
            yielder.suspend(next);
            return;
        }
        while let Some(coroutine) = &(*next).coroutine {
            next = (*coroutine.get()).resume(next).as_yield().expect("a body never returns");
        }
    }
}

/// A coroutine does not say where its frames are.
pub fn prefetch(_: &Seat) {}
