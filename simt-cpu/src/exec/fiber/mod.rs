//! Fibers that hand over to each other. A GPU thread that waits keeps the fiber that it is on.

#[cfg(all(target_arch = "x86_64", target_pointer_width = "64", unix))]
#[path = "direct.rs"]
mod switch;
#[cfg(not(all(target_arch = "x86_64", target_pointer_width = "64", unix)))]
#[path = "relayed.rs"]
mod switch;

use std::cell::{Cell, RefCell};
use std::{io, mem, ptr};

use super::MAX_THREADS;
use super::stack::{FiberStack, check_unguarded, new_stack};
use crate::room::with_room;
use switch::Machine;

pub use switch::prefetch;

/// What a fiber runs. It is given the argument that the fiber was made with.
pub type Body = unsafe fn(*const ()) -> !;
/// What a stopped fiber may be made to call, in place of going on.
pub type Interrupt = extern "C-unwind" fn() -> !;

/// Where a stopped fiber is kept. Those of waiting threads lie in the order of their ranks, since a
/// switch takes as long as the chain of loads that leads to the next stack.
pub struct Seat {
    fiber: Cell<*const Fiber>,
    /// What the switch needs to go on from there.
    saved: Cell<usize>,
}

impl Seat {
    const fn empty() -> Self {
        Self { fiber: Cell::new(ptr::null()), saved: Cell::new(0) }
    }
}

struct Fiber {
    machine: Machine,
    job: Cell<Job>,
    /// Where it stops, unless its thread is waiting.
    seat: Seat,
    /// While it is idle, the one that became so before it.
    next_idle: Cell<*const Fiber>,
}

impl Fiber {
    fn new(machine: Machine, job: Job, seat: Seat) -> Self {
        Self { machine, job: job.into(), seat, next_idle: Cell::new(ptr::null()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Idle,
    /// It runs threads that have not waited, or one that has failed.
    Threads,
    /// It runs the thread of this rank, which has waited.
    Waiter(u32),
}

/// The fibers of one host thread. They last for a launch, since their frames may hold the addresses
/// of that thread's own variables; their stacks serve later launches too.
pub struct Fibers {
    /// Stands for the host thread's own stack.
    host: Fiber,
    running: Cell<*const Fiber>,
    /// The last two stay empty, so that every thread has two after it.
    by_rank: [Seat; MAX_THREADS as usize + 2],
    /// It has room for a block's threads from the start, since a fiber must not move.
    all: RefCell<Vec<Fiber>>,
    /// The one that became idle last, or null.
    idle: Cell<*const Fiber>,
    spare_stacks: RefCell<Vec<FiberStack>>,
}

impl Fibers {
    pub fn new() -> Self {
        Self {
            host: Fiber::new(Machine::host(), Job::Idle, Seat::empty()),
            running: Cell::new(ptr::null()),
            by_rank: [const { Seat::empty() }; _],
            all: Vec::with_capacity(MAX_THREADS as usize).into(),
            idle: Cell::new(ptr::null()),
            spare_stacks: RefCell::default(),
        }
    }

    /// Notes that the host thread is on its own stack. `self` must not move from here on, and only
    /// then may the other methods be called.
    pub fn start(&self) {
        self.host.seat.fiber.set(&self.host);
        self.running.set(&self.host);
    }

    #[inline(always)]
    fn running(&self) -> &Fiber {
        // SAFETY: it is the host, or in `all`, which only the host empties.
        unsafe { &*self.running.get() }
    }

    /// Returns where the stack of the running fiber starts, or 0. A signal handler may call this.
    #[cfg(target_os = "linux")]
    pub fn stack_top(&self) -> usize {
        if self.running.get().is_null() { 0 } else { self.running().machine.top() }
    }

    /// Returns whether an address is in the guard of a fiber's stack. A signal handler may call this.
    #[cfg(target_os = "linux")]
    pub fn is_guard(&self, address: usize) -> bool {
        let guards = |top| super::stack::is_guard(top, address);
        // A switch pushes to the old stack when the next fiber already counts as running.
        guards(self.stack_top())
            || self.all.try_borrow().is_ok_and(|all| all.iter().any(|f| guards(f.machine.top())))
    }

    pub fn host(&self) -> &Seat {
        &self.host.seat
    }

    #[inline(always)]
    pub fn seat_of(&self, rank: u32) -> &Seat {
        &self.by_rank[(rank % MAX_THREADS) as usize]
    }

    /// Returns the seat of a thread, and those of the two after it.
    #[inline(always)]
    pub fn seats_from(&self, rank: u32) -> [&Seat; 3] {
        let first = (rank % MAX_THREADS) as usize;
        [&self.by_rank[first], &self.by_rank[first + 1], &self.by_rank[first + 2]]
    }

    /// Gives the running fiber to the thread of this rank, which is about to wait for the first time.
    #[inline(always)]
    pub fn assign(&self, rank: u32) {
        self.running().job.set(Job::Waiter(rank));
        self.seat_of(rank).fiber.set(self.running.get());
    }

    /// Takes the running fiber back, and returns the rank of its thread if that has waited.
    #[inline(always)]
    pub fn unassign(&self) -> Option<u32> {
        match self.running().job.replace(Job::Threads) {
            Job::Waiter(rank) => Some(rank),
            _ => None,
        }
    }

    /// Returns the running fiber's seat, for when it is not assigned.
    #[inline(always)]
    pub fn own_seat(&self) -> &Seat {
        &self.running().seat
    }

    /// Makes the running fiber idle, and returns its seat. It must have nothing left to drop.
    #[inline(always)]
    pub fn release(&self) -> &Seat {
        self.running().job.set(Job::Idle);
        self.running().next_idle.set(self.idle.replace(self.running.get()));
        self.own_seat()
    }

    /// Stops the running fiber at `own`, and goes on with the one at `next`, which may be the same.
    ///
    /// # Safety
    ///
    /// `own` must be the running fiber's seat. Unless `next` is the same, a fiber must have stopped
    /// there, or be new, and not have run since. Its body's argument must still be valid.
    #[inline(always)]
    pub unsafe fn hand_over(&self, own: &Seat, next: &Seat) {
        self.running.set(next.fiber.get());
        // SAFETY: the caller says so.
        unsafe { switch::switch(own, next, ptr::null()) }
    }

    /// As [`hand_over`](Self::hand_over), for a thread that waits. Returns the outcome as it is then.
    ///
    /// # Safety
    ///
    /// As for that. The outcome must stay readable, and be what C returns in an integer register.
    #[inline(always)]
    pub unsafe fn wait<Word: Copy>(&self, own: &Seat, next: &Seat, outcome: *const Word) -> Word {
        // The direct switch, which only 64-bit hosts have, reads 8 bytes.
        const { assert!(size_of::<Word>() == 8 || usize::BITS < 64) };
        self.running.set(next.fiber.get());
        // SAFETY: the caller says so.
        unsafe { switch::switch(own, next, outcome) }
    }

    /// Hands over from the host to a fiber, which calls `interrupt` from where it has stopped.
    ///
    /// # Safety
    ///
    /// As for [`hand_over`](Self::hand_over), and the fiber must not be new.
    pub unsafe fn interrupt(&self, seat: &Seat, interrupt: Interrupt) {
        // SAFETY: the caller says so.
        unsafe {
            switch::interrupt(seat, interrupt);
            self.hand_over(self.host(), seat);
        }
    }

    #[inline(always)]
    pub fn take_idle(&self) -> Option<&Seat> {
        // SAFETY: an idle fiber is in `all`.
        let idle = || unsafe { self.idle.get().as_ref() };
        let fiber = idle()?;
        self.idle.set(fiber.next_idle.get());
        if let Some(following) = idle() {
            prefetch(&following.seat);
        }
        fiber.job.set(Job::Threads);
        Some(&fiber.seat)
    }

    /// Takes an idle fiber, or else makes one that will call `body`.
    pub fn take(&self, body: Body, argument: *const ()) -> io::Result<&Seat> {
        if let Some(idle) = self.take_idle() {
            return Ok(idle);
        }
        let mut all = self.all.borrow_mut();
        let index = all.len();
        assert!(index < all.capacity(), "a block needs no more fibers than it has threads");
        let stack = self
            .spare_stacks
            .borrow_mut()
            .pop()
            .map_or_else(|| with_room(|| new_stack(index)), Ok)?;
        let seat = Seat::empty();
        let machine = Machine::new(stack, body, argument, &seat);
        all.push(Fiber::new(machine, Job::Threads, seat));
        // SAFETY: it was pushed just now, and stays there until `end`.
        let fiber = unsafe { &*all.as_ptr().add(index) };
        fiber.seat.fiber.set(fiber);
        Ok(&fiber.seat)
    }

    /// Returns the seat of each fiber that has a thread on it. The host must be running.
    pub fn busy(&self) -> Vec<&Seat> {
        // SAFETY: a fiber stays in `all` until `end`.
        let own_seat = |fiber: &Fiber| unsafe { &(*fiber.seat.fiber.get()).seat };
        let seat = |fiber: &Fiber| match fiber.job.get() {
            Job::Idle => None,
            Job::Threads => Some(own_seat(fiber)),
            Job::Waiter(rank) => Some(self.seat_of(rank)),
        };
        self.all.borrow().iter().filter_map(seat).collect()
    }

    /// Ends all fibers. The process stops if `kernel` has overflowed a stack that nothing protects.
    ///
    /// # Safety
    ///
    /// The host must be running, and no seat be in use. With `can_abandon`, no thread may rely on its
    /// destructors.
    pub unsafe fn end(&self, can_abandon: bool, kernel: &str) {
        let mut stacks = self.spare_stacks.borrow_mut();
        for Fiber { machine, job, .. } in self.all.borrow_mut().drain(..).rev() {
            if can_abandon || job.get() == Job::Idle {
                // SAFETY: an idle fiber has nothing to drop, and the caller vouches for the rest.
                stacks.extend(unsafe { machine.into_stack() });
            } else {
                // What could not be dropped may still be borrowed, so its stack must stay as it is.
                mem::forget(machine);
            }
        }
        self.idle.set(ptr::null());
        check_unguarded(&stacks, kernel);
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_guard_of_a_fiber_that_is_not_running_is_known() {
    let fibers = Fibers::new();
    fibers.start();
    fibers.take(|_| unreachable!("nothing switches to it"), ptr::null()).unwrap();
    let top = fibers.all.borrow()[0].machine.top();
    assert!(fibers.is_guard(top - super::stack::STACK_BYTES - 8192));
    assert!(!fibers.is_guard(top - 8));
}
