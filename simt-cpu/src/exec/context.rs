//! Runs a block's threads on fibers, in the order that its [`Schedule`] gives.
//!
//! One fiber runs block after block as plain loops. When a thread waits, it keeps that fiber, and
//! hands over to the next thread itself. So only threads that wait have a stack each, and the host's
//! own stack runs again only when the blocks are done or one has failed.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::{ptr, thread};

use simt_abi::Dim3;
use simt_abi::host::{Cancelled, HostBlock, Site, Votes, WarpValues};

use super::fiber::{Fibers, Seat, prefetch};
use super::schedule::{Next, Schedule};
use super::shared::SharedMemory;
use super::warp::Wait;
use super::{GridRun, deadlock, position};

/// What a destructor gets from an exchange, once the launch has failed.
static NO_VALUES: WarpValues = WarpValues { lanes: 0, ballot: 0, values: [0; _] };

/// The blocks that a context runs.
pub struct Blocks<'a> {
    pub grid_run: &'a GridRun,
    pub current: Cell<HostBlock>,
    /// How many follow the current one.
    pub left: Cell<u64>,
}

impl Blocks<'_> {
    /// Moves on to the next block, if there is one to run.
    fn advance(&self) -> bool {
        let Some(left) = self.left.get().checked_sub(1) else { return false };
        self.left.set(left);
        // SAFETY: between blocks no thread is running, so nothing else points to the block.
        let HostBlock { block_idx: at, grid_dim, .. } = unsafe { &mut *self.current.as_ptr() };
        at.x += 1;
        if at.x == grid_dim.x {
            let is_last_row = at.y + 1 == grid_dim.y;
            *at =
                if is_last_row { Dim3::new(0, 0, at.z + 1) } else { Dim3::new(0, at.y + 1, at.z) };
        }
        self.grid_run.fault.get().is_none()
    }
}

/// What the fibers of one host thread share. It is kept from one launch to the next.
pub struct Context {
    /// Set for as long as there are fibers.
    blocks: Cell<*const Blocks<'static>>,
    /// A wait's lifetime is really that of the call which is waiting.
    schedule: UnsafeCell<Schedule<'static>>,
    pub fibers: Fibers,
    /// The thread that is to be resumed once the one that has just been started waits.
    deferred: Cell<Option<u32>>,
    /// The outcome for the lanes that are being resumed.
    values: Cell<*const WarpValues>,
    /// Why the block must not go on, with the thread's rank if that is known.
    pub failure: Cell<Option<(Option<u32>, String)>>,
    /// Whether any thread has waited since the spin detector's last sample.
    pub has_switched: Cell<bool>,
    /// Whether the launch has failed, so that a fiber is resumed only to unwind.
    is_cancelled: Cell<bool>,
    pub shared: SharedMemory,
}

// SAFETY: its pointers mean something only while a runner holds it, and a runner stays on a thread.
unsafe impl Send for Context {}

impl Context {
    pub fn new() -> Self {
        Self {
            blocks: Cell::new(ptr::null()),
            schedule: Schedule::new().into(),
            fibers: Fibers::new(),
            deferred: Cell::new(None),
            values: Cell::new(ptr::null()),
            failure: Cell::new(None),
            has_switched: Cell::new(false),
            is_cancelled: Cell::new(false),
            shared: SharedMemory::default(),
        }
    }

    /// Lends the schedule out, to code that neither switches fibers nor comes back here.
    #[inline(always)]
    pub fn schedule<R>(&self, act: impl FnOnce(&mut Schedule<'static>) -> R) -> R {
        // SAFETY: one fiber runs at a time, and no caller's closure borrows the schedule again.
        act(unsafe { &mut *self.schedule.get() })
    }

    fn blocks(&self) -> &Blocks<'_> {
        // SAFETY: only `run` and the fibers call this, and the caller of `run` keeps the blocks.
        unsafe { &*self.blocks.get() }
    }

    /// Runs the blocks until all have ended, or one of any host thread has failed.
    ///
    /// # Safety
    ///
    /// The kernel must be loaded, and its arguments what it expects. Both `self` and `blocks` must stay
    /// where they are until [`end`](Self::end), which must follow any failure at once.
    pub unsafe fn run(&self, blocks: &Blocks<'_>) {
        let HostBlock { block_dim: Dim3 { x, y, z }, warp_size, .. } = blocks.current.get();
        self.blocks.set(ptr::from_ref(blocks).cast());
        self.schedule(|schedule| schedule.reset(x * y * z, warp_size));
        self.fibers.start();
        // SAFETY: the host is running.
        unsafe { self.fibers.hand_over(self.fibers.host(), self.choose(self.fibers.host())) }
    }

    /// Stops the running thread until all have come to the barrier, and returns their votes.
    ///
    /// # Safety
    ///
    /// The caller must be the thread of that rank.
    #[inline(always)]
    pub unsafe fn wait_at_barrier(&self, rank: u32, site: Site, vote: bool) -> Votes {
        if self
            .schedule(|schedule| schedule.is_in_a_row(rank) && schedule.joins_barrier(site, vote))
        {
            let [own, next, following] = self.fibers.seats_from(rank);
            // The stacks of a large block do not all fit in the nearest cache.
            prefetch(following);
            // SAFETY: the thread has had this seat since its first wait, and the next is stopped.
            return unsafe { self.fibers.wait(own, next, self.votes()) };
        }
        // SAFETY: the caller says so.
        unsafe { self.wait_at_barrier_out_of_turn(rank, site, vote) }
    }

    /// It is apart, so that the usual case needs no frame.
    ///
    /// # Safety
    ///
    /// As for [`wait_at_barrier`](Self::wait_at_barrier).
    #[inline(never)]
    unsafe extern "C-unwind" fn wait_at_barrier_out_of_turn(
        &self,
        rank: u32,
        site: Site,
        vote: bool,
    ) -> Votes {
        let is_first = self.admit(rank);
        self.schedule(|schedule| schedule.wait_at_barrier(rank, site, vote));
        let next = self.next_after(rank, is_first);
        // SAFETY: the thread has had this seat since its first wait, and the next is stopped or the same.
        unsafe { self.fibers.wait(self.fibers.seat_of(rank), next, self.votes()) }
    }

    fn votes(&self) -> *const Votes {
        // SAFETY: the schedule is alive, and only its address is used.
        unsafe { &raw const (*self.schedule.get()).votes }
    }

    /// Stops the running thread until its wait for other lanes is over, and returns their values.
    ///
    /// # Safety
    ///
    /// The caller must be the thread of that rank, and keep what its wait refers to until this returns.
    #[inline(always)]
    pub unsafe fn wait_in_warp(&self, rank: u32, wait: Wait<'static>) -> *const WarpValues {
        if self.schedule(|schedule| schedule.is_in_a_row(rank)) {
            let [own, next, _] = self.fibers.seats_from(rank);
            self.schedule(|schedule| schedule.wait_in_turn(rank, wait));
            // SAFETY: as in `wait_at_barrier`.
            return unsafe { self.fibers.wait(own, next, self.values.as_ptr()) };
        }
        let is_first = self.admit(rank);
        self.schedule(|schedule| schedule.wait_in_warp(rank, wait));
        // SAFETY: the caller says so.
        unsafe { self.wait_in_warp_out_of_turn(rank, is_first) }
    }

    /// It is apart, so that the usual case needs no frame.
    ///
    /// # Safety
    ///
    /// As for [`wait_in_warp`](Self::wait_in_warp), and the schedule must have the wait.
    #[inline(never)]
    unsafe fn wait_in_warp_out_of_turn(&self, rank: u32, is_first: bool) -> *const WarpValues {
        let next = self.next_after(rank, is_first);
        // SAFETY: as in `wait_at_barrier_out_of_turn`.
        unsafe { self.fibers.wait(self.fibers.seat_of(rank), next, self.values.as_ptr()) }
    }

    /// Notes that a thread is about to wait, and returns whether that is for the first time.
    #[inline(always)]
    fn admit(&self, rank: u32) -> bool {
        let is_first = rank >= self.schedule(|schedule| schedule.started);
        if is_first {
            self.fibers.assign(rank);
            self.schedule(|schedule| schedule.admit(rank));
        }
        is_first
    }

    /// Returns the seat to go on from after a thread's wait. The caller switches, since the processor
    /// predicts a return only if every thread waits at the same depth.
    #[inline(always)]
    fn next_after(&self, rank: u32, is_first: bool) -> &Seat {
        let next = match is_first {
            true => self.after_first_wait(),
            false => self
                .schedule(|schedule| schedule.ready_after(rank))
                .map(|next| self.fibers.seat_of(next)),
        };
        next.unwrap_or_else(|| self.choose(self.fibers.seat_of(rank)))
    }

    /// Ends the launch with a fault. It must be called on a fiber.
    pub fn fail(&self, rank: Option<u32>, message: String) -> ! {
        self.failure.set(Some((rank, message)));
        self.fibers.unassign();
        // SAFETY: that is the running fiber's seat, and the host is stopped.
        unsafe { self.fibers.hand_over(self.fibers.own_seat(), self.fibers.host()) };
        unreachable!("a thread that has failed is resumed only to unwind")
    }

    #[inline(always)]
    fn ready_after(&self, rank: u32) -> Option<u32> {
        if self.schedule(|schedule| schedule.is_in_a_row(rank)) {
            return Some(rank + 1);
        }
        self.schedule(|schedule| schedule.ready_after(rank))
    }

    #[inline(always)]
    fn after_first_wait(&self) -> Option<&Seat> {
        if let Some(next) = self.deferred.take() {
            Some(self.fibers.seat_of(next))
        } else if self.schedule(|schedule| schedule.is_starting_warp()) && !self.is_cancelled.get()
        {
            self.fibers.take_idle()
        } else {
            None
        }
    }

    /// Returns the seat to go on from: that of a waiting thread, an idle fiber or the host.
    #[inline(never)]
    fn choose<'a>(&'a self, own: &'a Seat) -> &'a Seat {
        if self.is_cancelled.get() {
            // A destructor that waits has nothing to wait for, and must not unwind again.
            return if thread::panicking() { own } else { cancel() };
        }
        let blocks = self.blocks();
        self.has_switched.set(true);
        while blocks.grid_run.fault.get().is_none() {
            let failure = match self.schedule(Schedule::next) {
                Next::Resume(rank) => {
                    self.values.set(self.schedule(|schedule| ptr::from_ref(schedule.values())));
                    return self.fibers.seat_of(rank);
                }
                Next::Start => match self.fibers.take(Self::work, ptr::from_ref(self).cast()) {
                    Ok(seat) => return seat,
                    Err(error) => {
                        (None, format!("there is no memory for a thread's stack: {error}"))
                    }
                },
                Next::Done if blocks.advance() => continue,
                Next::Done => break,
                Next::Stuck => self.schedule(|stuck| deadlock::describe(stuck.stuck_threads())),
            };
            self.failure.set(Some(failure));
            break;
        }
        self.fibers.host()
    }

    /// The life of a fiber.
    unsafe fn work(context: *const ()) -> ! {
        // SAFETY: `choose` passes its own context, which ends its fibers before it moves.
        let context = unsafe { &*context.cast::<Self>() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| context.run_threads())) {
            context.failure.set(Some((None, format!("it panicked: {}", panic_text(&*panic)))));
        }
        // SAFETY: that is the running fiber's seat, and the host is stopped.
        unsafe { context.fibers.hand_over(context.fibers.release(), context.fibers.host()) };
        unreachable!("no thread starts after a failure")
    }

    /// Starts the next threads, and once one that has waited has ended, idles until there are more to
    /// start. It returns only if the launch is cancelled.
    fn run_threads(&self) {
        let blocks = self.blocks();
        let call = &*blocks.grid_run.call;
        let (entry, args, extent) =
            (call.function.entry, call.args.as_ptr().cast(), call.grid.threads);
        let started = || self.schedule(|schedule| schedule.started);
        loop {
            // SAFETY: the block and its services keep the ABI; `run`'s caller vouches for the rest.
            unsafe { entry(blocks.current.as_ptr(), args, position(started().into(), extent)) };
            if self.is_cancelled.get() {
                return;
            }
            // Blocks in which no thread waits go by without the schedule.
            if started() == 0 && blocks.advance() {
                continue;
            }
            let next = if let Some(rank) = self.fibers.unassign() {
                self.schedule(|schedule| schedule.end(rank));
                prefetch(self.fibers.seat_of(rank + 2));
                self.ready_after(rank)
            } else {
                self.schedule(Schedule::end_the_rest);
                self.deferred.take()
            };
            // The next thread to start can have this fiber, which saves a switch.
            if next.is_some() && !self.schedule(|schedule| schedule.have_all_started()) {
                self.deferred.set(next);
                continue;
            }
            let (own, next) = (self.fibers.release(), next.map(|next| self.fibers.seat_of(next)));
            // SAFETY: that is the running fiber's seat, and the next is stopped or the same.
            unsafe { self.fibers.hand_over(own, next.unwrap_or_else(|| self.choose(own))) };
        }
    }

    /// Ends the fibers, and with them any threads that were still waiting when the launch failed.
    ///
    /// # Safety
    ///
    /// It must be called on the host's own stack, with what was passed to [`run`](Self::run).
    pub unsafe fn end(&self, blocks: &Blocks<'_>) {
        let function = &blocks.grid_run.call.function;
        self.deferred.take();
        if !function.is_cpp && cfg!(panic = "unwind") {
            self.is_cancelled.set(true);
            self.values.set(&NO_VALUES);
            self.schedule(Schedule::stop);
            // If some fiber has stopped in the middle of a panic, a second one could abort.
            for seat in self.fibers.busy().into_iter().take_while(|_| !thread::panicking()) {
                // SAFETY: a thread has stopped there, and the blocks are still set.
                unsafe { self.fibers.interrupt(seat, cancel) };
            }
            self.failure.take();
            self.is_cancelled.set(false);
        }
        // SAFETY: a fault on a GPU runs no destructors either, so C++ kernels rely on none.
        unsafe { self.fibers.end(function.is_cpp, &function.name) };
    }
}

/// Unwinds a Rust thread of a launch that has failed, so that its destructors run.
extern "C-unwind" fn cancel() -> ! {
    panic::resume_unwind(Box::new(Cancelled))
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("the payload is not text")
}
