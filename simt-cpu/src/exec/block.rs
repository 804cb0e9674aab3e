//! Runs blocks on one host thread.
//!
//! One fiber runs block after block as plain loops. When a thread waits, it keeps that fiber, and a
//! new one takes up the loop at the next thread. So only threads that wait have a stack each, and
//! those stacks serve every later block.

use std::any::Any;
use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU32;
use std::{ptr, thread};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use parking_lot::Mutex;
use simt_abi::Dim3;
use simt_abi::host::HostBlock;

use super::services::{Context, SERVICES};
use super::shared::Overrun;
#[cfg(target_os = "linux")]
use super::signals::Watch;
use super::stack::{FiberStack, check_unguarded, new_stack};
use super::waiting::{self, Wait, Waiter};
use super::{Call, Grid, GridRun, position, volume};
use crate::machine;
use crate::room::with_room;

type Fiber = Coroutine<(), (), (), FiberStack>;

/// The memory that running blocks takes, kept from one launch to the next.
struct Scratch {
    context: Box<Context>,
    stacks: Vec<FiberStack>,
}

// SAFETY: a stack that no fiber is on is plain memory.
unsafe impl Send for Scratch {}

static SPARE: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());

/// What fibers read to run the kernel. It is boxed, since they point to it.
struct Program<'a> {
    grid_run: &'a GridRun,
    block: Cell<HostBlock>,
    /// The blocks to run after this one.
    blocks_left: Cell<u64>,
}

impl Program<'_> {
    /// Moves on to the next block, if there is one to run.
    fn advance(&self) -> bool {
        let Some(left) = self.blocks_left.get().checked_sub(1) else { return false };
        self.blocks_left.set(left);
        // SAFETY: between blocks no thread is running, so nothing else points to the block.
        let HostBlock { block_idx: at, grid_dim, .. } = unsafe { &mut *self.block.as_ptr() };
        at.x += 1;
        if at.x == grid_dim.x {
            let is_last_row = at.y + 1 == grid_dim.y;
            *at =
                if is_last_row { Dim3::new(0, 0, at.z + 1) } else { Dim3::new(0, at.y + 1, at.z) };
        }
        self.grid_run.fault.get().is_none()
    }

    /// Runs a fiber from thread `first` on, until a thread that has waited ends.
    unsafe fn run_fiber(&self, context: &Context, first: Dim3) {
        let call = &*self.grid_run.call;
        let (entry, args) = (call.function.entry, call.args.as_ptr().cast());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            // `first` is thread 0 unless some thread has waited, and then the loop runs only once.
            loop {
                // SAFETY: the block and its services keep the ABI; the caller vouches for the rest.
                unsafe { entry(self.block.as_ptr(), args, first) };
                if context.has_waited.get() || !self.advance() {
                    break;
                }
            }
        }));
        if let Err(panic) = outcome {
            context.failure.set(Some((None, format!("it panicked: {}", panic_text(&*panic)))));
        }
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("the payload is not text")
}

/// One host thread's share of a launch.
pub struct Runner<'a> {
    #[cfg(target_os = "linux")]
    watch: Option<Watch>,
    program: Box<Program<'a>>,
    scratch: ManuallyDrop<Scratch>,
    /// Each thread of the block by rank. Both are empty until a thread waits.
    waiters: Vec<Waiter>,
    fibers: Vec<Option<Fiber>>,
    /// The threads that have a fiber, and how many of them are not at a barrier.
    live: usize,
    off_barrier: usize,
}

impl<'a> Runner<'a> {
    pub fn new(grid_run: &'a GridRun) -> Self {
        let spare = SPARE.lock().pop();
        let scratch =
            spare.unwrap_or_else(|| Scratch { context: Context::new().into(), stacks: Vec::new() });
        let scratch = ManuallyDrop::new(scratch);
        let Grid { blocks, threads, shared_bytes, warp_size } = grid_run.call.grid;
        scratch.context.warp_size.set(warp_size);
        let block = HostBlock {
            block_idx: Dim3::new(0, 0, 0),
            block_dim: threads,
            grid_dim: blocks,
            warp_size,
            has_avx2: machine::has_avx2(),
            has_fast_masks: machine::has_fast_masks(),
            shared_bytes,
            shared: scratch.context.shared.reset(shared_bytes),
            services: &SERVICES,
            context: ptr::null_mut(),
            grid_word: grid_run.grid_word.as_ref().map_or(ptr::null_mut(), AtomicU32::as_ptr),
        };
        if grid_run.call.function.has_extern_shared {
            scratch.context.shared.set_traps();
        }
        let program = Box::new(Program { grid_run, block: block.into(), blocks_left: 0.into() });
        // SAFETY: the call outlives the runner, whose drop ends the watch before either box.
        #[cfg(target_os = "linux")]
        let watch = Some(unsafe { Watch::start(&grid_run.call, &program.block, &scratch.context) });
        Self {
            #[cfg(target_os = "linux")]
            watch,
            program,
            scratch,
            waiters: Vec::new(),
            fibers: Vec::new(),
            live: 0,
            off_barrier: 0,
        }
    }

    /// Runs the blocks with these ranks. After an error it must not be called again.
    ///
    /// # Safety
    ///
    /// The run's kernel must be loaded, and its arguments what it expects.
    pub unsafe fn run(&mut self, blocks: Range<u64>) -> Result<(), String> {
        let block = self.program.block.get();
        self.program.block.set(HostBlock {
            block_idx: position(blocks.start, block.grid_dim),
            context: ptr::from_ref(&*self.scratch.context).cast_mut().cast(),
            ..block
        });
        self.program.blocks_left.set(blocks.end - blocks.start - 1);
        loop {
            self.start_threads()?;
            self.finish_threads()?;
            if self.live > 0 || !self.program.advance() {
                return Ok(());
            }
        }
    }

    /// Fails if the blocks that ran used more dynamic shared memory than the launch gave them.
    pub fn check_shared(&self) -> Result<(), String> {
        let Call { function, grid, .. } = &*self.program.grid_run.call;
        let overrun = function.has_extern_shared.then(|| self.scratch.context.shared.overrun());
        let deed = match overrun.flatten() {
            None => return Ok(()),
            Some(Overrun::Write(last)) => format!("wrote {} bytes into", last + 1),
            Some(Overrun::Read(offset)) => format!("read byte {offset} of"),
        };
        Err(format!(
            "kernel `{}` {deed} its `extern __shared__` array, and the launch gave it {}; ask for \
             more with `LaunchParams::with_shared_mem`",
            function.name, grid.shared_bytes
        ))
    }

    /// Runs each thread until it waits or ends. Blocks in which none waits go by in one fiber.
    fn start_threads(&mut self) -> Result<(), String> {
        let extent = self.program.grid_run.call.grid.threads;
        let threads = volume(extent) as usize;
        self.scratch.context.has_waited.set(false);
        let mut rank = 0;
        while rank < threads {
            let mut fiber = self.new_fiber(position(rank as u64, extent))?;
            if fiber.resume(()) == CoroutineResult::Return(()) {
                self.retire(fiber);
                return self.check();
            } else if self.has_failed() {
                // The runner's drop ends it, with those that are waiting.
                self.fibers.push(Some(fiber));
                return self.check();
            }
            if !self.scratch.context.has_waited.replace(true) {
                self.waiters.resize(threads, Waiter::ENDED);
                self.fibers.resize_with(threads, || None);
            }
            rank = self.scratch.context.request.get().rank as usize;
            self.fibers[rank] = Some(fiber);
            self.live += 1;
            self.note_wait(rank);
            rank += 1;
        }
        Ok(())
    }

    /// Resumes the waiting threads until all have ended, or another block has faulted.
    fn finish_threads(&mut self) -> Result<(), String> {
        while self.live > 0 && self.program.grid_run.fault.get().is_none() {
            if self.off_barrier > 0 && (self.resume_exchanges()? | self.resume_paused()?) {
                continue;
            }
            let Some(votes) = waiting::complete_barrier(&self.waiters) else {
                return Err(self.fault(None, &waiting::describe_deadlock(&self.waiters)));
            };
            self.scratch.context.votes.set(votes);
            (0..self.fibers.len()).try_for_each(|rank| self.resume(rank))?;
        }
        Ok(())
    }

    /// Completes at most one exchange in each warp, so that none starves the others.
    fn resume_exchanges(&mut self) -> Result<bool, String> {
        let (threads, warp_size) = (self.waiters.len(), self.scratch.context.warp_size.get());
        let mut any = false;
        for (warp, first) in (0..threads).step_by(warp_size as usize).enumerate() {
            let lanes = &self.waiters[first..threads.min(first + warp_size as usize)];
            let values = &self.scratch.context.warps[warp];
            let group = waiting::complete_exchange(lanes, &mut values.borrow_mut()).unwrap_or(0);
            self.off_barrier -= group.count_ones() as usize;
            waiting::bits(group).try_for_each(|lane| self.resume(first + lane))?;
            any |= group != 0;
        }
        Ok(any)
    }

    fn resume_paused(&mut self) -> Result<bool, String> {
        let mut any = false;
        for rank in 0..self.waiters.len() {
            if self.waiters[rank].wait == Wait::Pause {
                if !mem::replace(&mut any, true) {
                    // The thread may be spinning for another block.
                    thread::yield_now();
                }
                self.off_barrier -= 1;
                self.resume(rank)?;
            }
        }
        Ok(any)
    }

    #[inline(always)]
    fn resume(&mut self, rank: usize) -> Result<(), String> {
        let Some(fiber) = &mut self.fibers[rank] else { return Ok(()) };
        if fiber.resume(()) == CoroutineResult::Yield(()) {
            self.note_wait(rank);
        } else if let Some(fiber) = self.fibers[rank].take() {
            self.waiters[rank].wait = Wait::Ended;
            self.live -= 1;
            self.retire(fiber);
        }
        self.check()
    }

    #[inline(always)]
    fn note_wait(&mut self, rank: usize) {
        let request = self.scratch.context.request.get();
        self.off_barrier += usize::from(!matches!(request.wait, Wait::Barrier { .. }));
        self.waiters[rank] = request;
    }

    fn new_fiber(&mut self, first: Dim3) -> Result<Fiber, String> {
        let stack =
            self.scratch.stacks.pop().map_or_else(|| with_room(|| new_stack(self.live)), Ok);
        let stack = stack.map_err(|error| {
            self.fault(None, &format!("there is no memory for a thread's stack: {error}"))
        })?;
        let (program, context) = (&*self.program, &*self.scratch.context);
        let life = move |yielder: &Yielder<(), ()>, ()| {
            context.yielder.set(yielder);
            // SAFETY: fibers are made only within `run`, whose caller vouches for the call.
            unsafe { program.run_fiber(context, first) }
        };
        // SAFETY: the fiber borrows two boxes of this runner, whose drop ends it first.
        Ok(unsafe { Coroutine::with_stack_unchecked(stack, life) })
    }

    /// Takes back the stack of a fiber that has ended.
    #[inline]
    fn retire(&mut self, fiber: Fiber) {
        self.scratch.stacks.push(fiber.into_stack());
    }

    /// Ends a thread that was still waiting when the launch failed.
    #[cold]
    fn cancel(&mut self, mut fiber: Fiber) {
        if self.program.grid_run.call.function.is_cpp {
            // SAFETY: a fault on a GPU runs no destructors either, so C++ kernels rely on none.
            unsafe { fiber.force_reset() };
        } else if cfg!(panic = "unwind") && !thread::panicking() {
            // If some fiber had stopped in the middle of a panic, a second one could abort.
            self.scratch.context.is_cancelled.set(true);
            // It yields again only if a destructor waits or fails.
            while fiber.resume(()) == CoroutineResult::Yield(()) && !self.has_failed() {}
            self.scratch.context.is_cancelled.set(false);
            self.scratch.context.failure.take();
        }
        // What could not be dropped may still be borrowed, so its stack must not be used again.
        if fiber.done() { self.retire(fiber) } else { mem::forget(fiber) }
    }

    #[inline(always)]
    fn has_failed(&self) -> bool {
        // SAFETY: no fiber is running, so nothing writes to the cell during this read.
        unsafe { (*self.scratch.context.failure.as_ptr()).is_some() }
    }

    /// Returns the fault of the fiber that ran last, if it had one.
    #[inline(always)]
    fn check(&self) -> Result<(), String> {
        let failure = if self.has_failed() { self.scratch.context.failure.take() } else { None };
        failure.map_or(Ok(()), |(rank, message)| Err(self.fault(rank, &message)))
    }

    #[cold]
    fn fault(&self, rank: Option<u32>, message: &str) -> String {
        let triple = |Dim3 { x, y, z }| format!("({x}, {y}, {z})");
        let HostBlock { block_idx, block_dim, .. } = self.program.block.get();
        let thread =
            rank.map(|rank| format!(", thread {}", triple(position(rank.into(), block_dim))));
        let (name, block) = (&self.program.grid_run.call.function.name, triple(block_idx));
        format!("kernel `{name}` failed in block {block}{}: {message}", thread.unwrap_or_default())
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        for fiber in mem::take(&mut self.fibers).into_iter().flatten() {
            self.cancel(fiber);
        }
        self.scratch.context.shared.unprotect();
        #[cfg(target_os = "linux")]
        drop(self.watch.take());
        check_unguarded(&self.scratch.stacks, &self.program.grid_run.call.function.name);
        // SAFETY: this is the field's last use.
        let scratch = unsafe { ManuallyDrop::take(&mut self.scratch) };
        let mut spare = SPARE.lock();
        if spare.len() <= machine::cores() {
            spare.push(scratch);
        }
    }
}
