//! One host thread's share of a checked launch. It stands between the kernel and the scheduler: its
//! entry calls the kernel's, and gives that a block whose services are those of `waits`.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use simt_abi::Dim3;
use simt_abi::host::{HostBlock, Site};
use simt_types::KernelBug;

use super::events::{self, Doubt};
use super::memory::{Area, Areas, GlobalMemory, Name};
use super::order::{Order, Point};
use super::trial::Trial;
use super::turns::Run;
use super::unwritten::{self, Unwritten};
use super::waits::{self, Waits};
use super::watch::{Access, GENERATION, MAX_TIME, Reach, Stamp, Thread, Time, Watch, Window};
use super::{CheckedCall, CheckedCode};
use crate::fault::Fault;

thread_local! {
    /// The worker that this host thread is.
    static WORKER: Cell<*mut Worker> = const { Cell::new(ptr::null_mut()) };
}

/// What all workers of a launch share.
pub struct Progress {
    pub memory: GlobalMemory,
    pub order: Order,
    pub time: Time,
    /// The blocks that are still to start. In a trial it takes more as these run out.
    pub blocks_left: Range<u64>,
    pub has_fences: bool,
    /// The lines at which a thread has spun on a volatile variable.
    pub spin_lines: HashSet<usize>,
    pub fault: Option<Fault>,
}

impl Progress {
    pub fn new(launch: &CheckedCall, code: &CheckedCode, trial: Option<&Trial>) -> Self {
        Self {
            memory: GlobalMemory::new(launch, code, trial),
            order: Order::new(launch.call.grid().warp_size),
            time: 0,
            blocks_left: 0..if trial.is_some() { 0 } else { launch.call.blocks() },
            has_fences: false,
            spin_lines: HashSet::new(),
            fault: None,
        }
    }

    pub fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }
}

/// The hooks get a pointer to the watch, which is also one to the worker.
#[repr(C)]
pub struct Worker {
    pub watch: Watch,
    pub run: Arc<Run>,
    /// The rank of the running block.
    pub block: u64,
    /// The block as the scheduler made it, and as the kernel sees it.
    pub blocks: Option<(HostBlock, HostBlock)>,
    /// Shared memory, and the built-ins.
    pub local: Areas,
    /// The shared memory that blocks have used.
    pub used: HashSet<usize>,
    pub windows: Vec<Window>,
    pub doubts: Vec<Doubt>,
    /// The watch points to them.
    _reaches: Vec<Reach>,
    /// The last element that a subscript named beyond the reach of its parameter, and that parameter.
    pub stray: Option<(Access, usize)>,
    pub waits: Waits,
}

impl Worker {
    /// Runs blocks until none is left to start, or the launch has failed.
    ///
    /// # Safety
    ///
    /// The launch must be fit to run, and it must be this worker's turn.
    pub unsafe fn run_blocks(run: &Arc<Run>) {
        let worker = Box::into_raw(Box::new(Self::new(run)));
        WORKER.set(worker);
        // SAFETY: the worker stays until the end, and no reference to it lasts while the kernel runs.
        // The library's thread-local storage is this host thread's own.
        unsafe {
            (*worker).add_local_memory((*worker).watch.storage);
            let call = run.launch.call.with_entry(enter);
            let outcome = call.run_alone(std::iter::from_fn(|| (*worker).next_block()));
            let mut worker = Box::from_raw(worker);
            if let Err(message) = outcome {
                let bug = worker.settle(None).err().or_else(|| worker.deadlock(&message));
                worker.progress().fail(bug.map_or(Fault::Other(message), Fault::Bug));
            }
        }
    }

    fn new(run: &Arc<Run>) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let (code, warp_size) = (&run.code, run.launch.call.grid().warp_size);
        let [now, turn, barrier, warp, volatile_read, open_sum] = Default::default();
        // SAFETY: a worker is made in its turn.
        let memory = unsafe { &(*run.progress.get()).memory };
        let reaches = memory.reaches(run.launch.call.function().params.len());
        let watch = Watch {
            now,
            turn,
            barrier,
            warp,
            warp_mask: Stamp::new(0, crate::exec::MAX_THREADS - warp_size).0,
            volatile_read,
            open_sum,
            core: run.share.as_ref().map_or(0, |share| share.core),
            is_given_up: run.share.as_ref().map_or(&NEVER, |share| &share.trial.is_given_up),
            stack_top: 0,
            storage: code.storage(),
            generation: 0,
            library: code.base(),
            call_count: code.layout.calls.len(),
            calls: code.layout.calls.as_ptr(),
            windows: ptr::null(),
            window_count: 0,
            parameters: c"".as_ptr(),
            reaches: reaches.as_ptr(),
            reach_count: reaches.len(),
            stray: 0,
            number: [0; _],
            tell: events::tell,
            ended: 0,
            has_doubts: false,
            has_fences: false,
            hint: 0,
            hints: [0; _],
            threads: [Thread::default(); _],
            shortcuts: [[0; _]; _],
        };
        let (local, used, windows, doubts) = Default::default();
        let (run, waits) = (Arc::clone(run), Waits::new(run.launch.call.grid()));
        Self {
            watch,
            run,
            block: 0,
            blocks: None,
            local,
            used,
            windows,
            doubts,
            _reaches: reaches,
            stray: None,
            waits,
        }
    }

    /// # Safety
    ///
    /// `storage` must be where the library's thread-local variables are on this host thread.
    unsafe fn add_local_memory(&mut self, storage: usize) {
        let code = Arc::clone(&self.run.code);
        let placed = |range: &Range<usize>| storage + range.start..storage + range.end;
        for range in &code.layout.built_ins {
            self.local.add(Area::new(Name::BuiltIn, placed(range)));
        }
        for (index, variable) in code.layout.shared.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { self.add_shared(Name::Shared(index), placed(&variable.range)) };
        }
        let block = (&raw const self.blocks).expose_provenance();
        self.local.add(Area::new(Name::BuiltIn, block..block + size_of_val(&self.blocks)));
        let word = self.run.grid_word.as_ptr().expose_provenance();
        self.local.add(Area::new(Name::BuiltIn, word..word + size_of::<u32>()));
    }

    /// # Safety
    ///
    /// The memory must be this host thread's own, and no thread may have used it yet.
    unsafe fn add_shared(&mut self, name: Name, range: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { unwritten::poison(range.clone()) };
        let flags = Unwritten::new(range.clone()).map_err(|why| self.progress().fail(why.into()));
        self.local.add(Area::new(name, range).with_flags(flags.ok()));
    }

    pub fn progress(&mut self) -> &mut Progress {
        // SAFETY: a worker runs only in its turn, and passes that on only with no reference to itself.
        unsafe { &mut *self.run.progress.get() }
    }

    /// As [`progress`](Self::progress), to read.
    pub fn so_far(&self) -> &Progress {
        // SAFETY: as in `progress`.
        unsafe { &*self.run.progress.get() }
    }

    /// Ends the last block, and starts the next.
    fn next_block(&mut self) -> Option<u64> {
        if let Err(bug) = self.settle(None) {
            self.progress().fail(Fault::Bug(bug));
        }
        if self.watch.open_sum != Stamp::default() {
            self.give_up("it uses the result of an atomic");
        }
        if self.so_far().fault.is_some() {
            return None;
        } else if let Some(share) = &self.run.share
            && self.so_far().blocks_left.is_empty()
        {
            self.progress().blocks_left = share.trial.take_blocks();
        }
        self.block = self.progress().blocks_left.next()?;
        for start in &self.used {
            // SAFETY: it is shared memory, and no block is running on this host thread.
            unsafe { self.local.0[start].renew() };
        }
        self.start_turn();
        self.waits.start_block();
        (self.watch.barrier, self.watch.ended) = (Stamp::default(), 0);
        Some(self.block)
    }

    /// Ends a trial, so that the launch runs again one block at a time.
    pub fn give_up(&mut self, why: &str) {
        self.progress().fail(Fault::Other(why.to_owned()));
    }

    /// Goes on with the block after any other has run.
    pub fn start_turn(&mut self) {
        let (time, block) = (self.tick(), self.block);
        self.progress().order.start_turn(time, block);
        (self.watch.turn, self.watch.has_fences) = (Stamp::new(time, 0), self.so_far().has_fences);
    }

    /// Advances the clock, and returns the new time.
    pub fn tick(&mut self) -> Time {
        let progress = self.progress();
        progress.time = MAX_TIME.min(progress.time + 1);
        let time = progress.time;
        if time == MAX_TIME {
            progress.fail(Fault::Other(format!(
                "a launch is too long to check: it has over {MAX_TIME} blocks, barriers, shuffles and fences"
            )));
        }
        self.watch.now = Stamp::new(time, self.watch.now.rank());
        time
    }

    /// Returns where the running thread will be at the next tick.
    pub fn point(&self) -> Point {
        let Watch { now, barrier, warp, .. } = self.watch;
        let (rank, time, barrier, warp) = (now.rank(), now.time() + 1, barrier.time(), warp.time());
        Point { rank, time, barrier, warp, lanes: self.waits.lanes_heard_by(rank) }
    }

    pub fn close_windows(&mut self) {
        self.windows.clear();
        self.watch.window_count = 0;
        self.watch.generation = self.watch.generation.wrapping_add(GENERATION);
    }

    /// Ends the launch if `outcome` is a bug, or if it has failed in another way.
    ///
    /// # Safety
    ///
    /// It must be called by a thread of the worker's block, with no reference to the worker.
    pub unsafe fn stop_on(worker: *mut Self, outcome: Result<(), Box<KernelBug>>) {
        // SAFETY: the caller's promise; the scheduler's service never returns.
        unsafe {
            if let Err(bug) = outcome {
                // A conflict that was still in doubt came first.
                let bug = (*worker).settle(None).err().unwrap_or(bug);
                (*worker).progress().fail(Fault::Bug(bug));
            }
            if (*worker).so_far().fault.is_some() {
                let HostBlock { services, context, .. } = (*worker).scheduled();
                (services.fail)(context, 0, Site::caller(), [].as_ptr(), 0)
            }
        }
    }

    /// Returns the block as the scheduler made it.
    pub fn scheduled(&self) -> HostBlock {
        self.blocks.expect("a thread runs only after its entry").0
    }
}

/// The entry that the scheduler calls.
unsafe extern "C-unwind" fn enter(block: *const HostBlock, args: *const u8, first: Dim3) {
    let (worker, top) = (WORKER.get(), 0_u8);
    // SAFETY: `run_blocks` set the worker, and the scheduler keeps the contract of an entry. What the
    // kernel gets in place of its block changes only before the block's first thread.
    unsafe {
        if first == Dim3::new(0, 0, 0) {
            let HostBlock { shared, shared_bytes, .. } = *block;
            if (*worker).blocks.is_none() {
                let start = shared.expose_provenance();
                (*worker).add_shared(Name::DynamicShared, start..start + shared_bytes as usize);
            }
            let run = &(*worker).run;
            let word =
                if run.launch.is_cooperative { run.grid_word.as_ptr() } else { ptr::null_mut() };
            let (services, context) = (&waits::SERVICES, worker.cast::<c_void>());
            (*worker).blocks =
                Some((*block, HostBlock { services, context, grid_word: word, ..*block }));
        }
        (*worker).watch.stack_top = std::hint::black_box(&raw const top).addr();
        let (run, blocks) = (&(*worker).run, &(*worker).blocks);
        let (entry, seen) =
            (run.launch.call.function().entry, blocks.as_ref().map(|(_, seen)| seen));
        let enter = run.code.enter;
        enter(worker.cast(), entry, seen.map_or(block, ptr::from_ref), args, first);
    }
}
