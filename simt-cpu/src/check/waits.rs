//! The services of a checked block. Each passes a wait on to the scheduler, and notes what it orders.

use std::ffi::c_void;
use std::rc::Rc;

use simt_abi::host::{
    Exchange, HostBlock, HostServices, Level, MAX_WARP_SIZE, Site, Votes, WarpValues,
};
use simt_types::{BugKind, KernelBug};

use super::events::Outcome;
use super::watch::{Stamp, Time};
use super::worker::Worker;
use crate::exec::Grid;
use crate::fault::Fault;

pub static SERVICES: HostServices =
    HostServices { barrier, exchange, converge, pause, shared, fail };

type LaneTimes = Option<Rc<[Time; MAX_WARP_SIZE]>>;

#[derive(Clone, Copy, Debug, Default)]
struct Warp {
    /// When all its lanes last met.
    met: Time,
    /// The lanes whose meeting is noted, and that have not run since.
    resuming: u64,
}

/// How far the threads of a block have waited for each other.
#[derive(Debug)]
pub struct Waits {
    warp_size: u32,
    barriers: u64,
    warps: Vec<Warp>,
    /// When each thread last heard from each lane. It is empty until only some lanes meet.
    heard: Vec<LaneTimes>,
    /// Where each thread is waiting, and whether that is in an exchange.
    waiting: Vec<Option<(Site, bool)>>,
    /// The last thread that paused.
    paused: Option<u32>,
    has_failed: bool,
}

impl Waits {
    pub fn new(Grid { threads, warp_size, .. }: Grid) -> Self {
        let threads = (threads.x * threads.y * threads.z) as usize;
        Self {
            warp_size,
            barriers: 0,
            warps: vec![Warp::default(); threads.div_ceil(warp_size as usize)],
            heard: Vec::new(),
            waiting: vec![None; threads],
            paused: None,
            has_failed: false,
        }
    }

    pub fn start_block(&mut self) {
        self.warps.fill(Warp::default());
        self.heard.clear();
        self.paused = None;
    }

    pub fn lanes_heard_by(&self, rank: u32) -> LaneTimes {
        self.heard.get(rank as usize)?.clone()
    }

    /// Returns the ranks of these lanes of a thread's warp.
    fn ranks(&self, rank: u32, lanes: u64) -> impl Iterator<Item = usize> + use<> {
        let first = (rank / self.warp_size * self.warp_size) as usize;
        let end = self.waiting.len().min(first + self.warp_size as usize);
        (first..end).filter(move |rank| lanes >> (rank - first) & 1 == 1)
    }

    /// Notes that these lanes of a thread's warp have met.
    fn meet(&mut self, rank: u32, lanes: u64, time: Time) {
        let warp = (rank / self.warp_size) as usize;
        self.warps[warp].resuming |= lanes;
        let all = self.waiting.len() - warp * self.warp_size as usize;
        if lanes.count_ones() as usize == all.min(self.warp_size as usize) {
            self.warps[warp].met = time;
            return;
        }
        self.heard.resize(self.waiting.len(), None);
        let (mut times, mut merged) = ([0; MAX_WARP_SIZE], None);
        for rank in self.ranks(rank, lanes) {
            // Lanes that met before have the same times.
            if let Some(heard) = &self.heard[rank]
                && merged.replace(Rc::as_ptr(heard)) != Some(Rc::as_ptr(heard))
            {
                times.iter_mut().zip(&**heard).for_each(|(own, &theirs)| *own = theirs.max(*own));
            }
            times[rank % self.warp_size as usize] = time;
        }
        let times = Rc::new(times);
        self.ranks(rank, lanes).for_each(|rank| self.heard[rank] = Some(Rc::clone(&times)));
    }
}

impl Worker {
    /// Returns the first of these threads that ran off the end of the kernel. One that leaves by a
    /// `return` is meant not to take part, and a card does not wait for it.
    fn first_to_skip(&self, mut ranks: impl Iterator<Item = usize>) -> Option<usize> {
        let threads = &self.watch.threads;
        (self.watch.ended > 0)
            .then(|| ranks.find(|&at| threads[at].has_ended && !threads[at].has_returned))?
    }

    fn pass_barrier(&mut self, site: Site, rank: u32) -> Outcome {
        self.waits.barriers += 1;
        self.waits.paused = None;
        self.watch.barrier = Stamp::new(self.tick(), 0);
        let Some(absent) = self.first_to_skip(0..self.waits.waiting.len()) else { return Ok(()) };
        let deed = format!("waits at a barrier that thread {absent} never reaches");
        Err(self.bug_waiting(BugKind::DivergentBarrier, site, rank, deed))
    }

    fn pass_exchange(&mut self, exchange: &Exchange, rank: u32, met: u64) -> Outcome {
        let (warp, lane) = ((rank / self.waits.warp_size) as usize, rank % self.waits.warp_size);
        let Exchange { site, mask, .. } = *exchange;
        if self.waits.warps[warp].resuming >> lane & 1 == 0 {
            let time = self.tick();
            self.waits.meet(rank, met & mask, time);
            if let Some(absent) = self.first_to_skip(self.waits.ranks(rank, mask)) {
                let lane = absent % self.waits.warp_size as usize;
                let deed =
                    format!("passes the mask {mask:#x}, whose lane {lane} never makes that call");
                return Err(self.bug_waiting(BugKind::InvalidMask, site, rank, deed));
            }
        }
        self.waits.warps[warp].resuming &= !(1 << lane);
        self.watch.warp = Stamp::new(self.waits.warps[warp].met, 0);
        Ok(())
    }

    /// Returns the bug, if the scheduler failed with this message because no thread could go on.
    pub fn deadlock(&self, message: &str) -> Option<Box<KernelBug>> {
        let waiting =
            self.waits.waiting.iter().zip(0..).filter_map(|(wait, rank)| Some(((*wait)?, rank)));
        let ((site, is_exchange), rank) =
            waiting.min_by_key(|&((_, is_exchange), _)| !is_exchange)?;
        let kind = if is_exchange { BugKind::InvalidMask } else { BugKind::DivergentBarrier };
        let (_, why) = message.split_once("): ").filter(|_| !self.waits.has_failed)?;
        let is_stuck = why.contains("never reached") || why.contains("leaves out lane");
        is_stuck.then(|| self.bug_waiting(kind, site, rank, format!("waits for ever: {why}")))
    }
}

/// Runs one of the scheduler's services, during which other threads run.
///
/// # Safety
///
/// `worker` must be the context of the running block, and `rank` the running thread's.
unsafe fn wait<R>(
    worker: *mut Worker,
    rank: u32,
    at: Option<(Site, bool)>,
    service: impl FnOnce(HostBlock) -> R,
) -> R {
    // SAFETY: the caller's promise, and no reference to the worker lasts while the service runs.
    unsafe {
        let settled = (*worker).settle(None);
        Worker::stop_on(worker, settled);
        let (before, index) = (&mut *worker, rank as usize);
        let (stack_top, block) = (before.watch.stack_top, before.scheduled());
        before.waits.waiting[index] = at;
        let result = service(block);
        let Worker { watch, waits, .. } = &mut *worker;
        waits.waiting[index] = None;
        watch.threads[index].has_returned &= at.is_none();
        (watch.now, watch.stack_top) = (Stamp::new(watch.now.time(), rank), stack_top);
        watch.warp = Stamp::new(waits.warps[(rank / waits.warp_size) as usize].met, 0);
        result
    }
}

unsafe extern "C-unwind" fn barrier(
    context: *mut c_void,
    rank: u32,
    site: Site,
    vote: bool,
) -> Votes {
    let worker = context.cast::<Worker>();
    // SAFETY: the kernel passes its block's context and its own rank.
    unsafe {
        let passed = (*worker).waits.barriers;
        let service = |block: HostBlock| (block.services.barrier)(block.context, rank, site, vote);
        let votes = wait(worker, rank, Some((site, false)), service);
        if (*worker).waits.barriers == passed {
            let outcome = (*worker).pass_barrier(site, rank);
            Worker::stop_on(worker, outcome);
        }
        votes
    }
}

unsafe extern "C-unwind" fn exchange(
    context: *mut c_void,
    rank: u32,
    exchange: *const Exchange,
) -> *const WarpValues {
    let worker = context.cast::<Worker>();
    // SAFETY: as in `barrier`, and the exchange lasts for this call.
    unsafe {
        let service = |block: HostBlock| (block.services.exchange)(block.context, rank, exchange);
        let values = wait(worker, rank, Some(((*exchange).site, true)), service);
        let outcome = (*worker).pass_exchange(&*exchange, rank, (*values).lanes);
        Worker::stop_on(worker, outcome);
        values
    }
}

unsafe extern "C-unwind" fn converge(
    context: *mut c_void,
    rank: u32,
    progress: *const Level,
    len: usize,
    may_part: bool,
) -> u64 {
    // SAFETY: as in `barrier`.
    unsafe {
        wait(context.cast(), rank, None, |block| {
            (block.services.converge)(block.context, rank, progress, len, may_part)
        })
    }
}

unsafe extern "C-unwind" fn pause(
    context: *mut c_void,
    rank: u32,
    progress: *const Level,
    len: usize,
) {
    let worker = context.cast::<Worker>();
    // SAFETY: as in `barrier`. It is this worker's turn, and no reference lasts while that is passed on.
    unsafe {
        if (*worker).watch.core != 0 {
            (*worker).give_up("a thread may be spinning");
            Worker::stop_on(worker, Ok(()));
        }
        let read = (*worker).watch.volatile_read;
        if read.rank() == rank {
            (*worker).progress().spin_lines.insert(read.line());
        }
        wait(worker, rank, None, |block| {
            (block.services.pause)(block.context, rank, progress, len)
        });
        // Once all its threads that spin have had a go, the block may be waiting for another.
        if (*worker).waits.paused.replace(rank).is_some_and(|last| last >= rank) {
            let settled = (*worker).settle(None);
            Worker::stop_on(worker, settled);
            let run = (*worker).run.clone();
            let has_more_blocks = !(*worker).so_far().blocks_left.is_empty();
            if let Err(message) = run.pass_turn(has_more_blocks) {
                (*worker).progress().fault = Some(Fault::Other(message));
            }
            drop(run);
            (*worker).close_windows();
            (*worker).start_turn();
            Worker::stop_on(worker, Ok(()));
        }
    }
}

unsafe extern "C-unwind" fn shared(
    context: *mut c_void,
    key: usize,
    bytes: usize,
    align: usize,
) -> *mut u8 {
    // SAFETY: as in `barrier`.
    unsafe {
        let block = (*context.cast::<Worker>()).scheduled();
        (block.services.shared)(block.context, key, bytes, align)
    }
}

unsafe extern "C-unwind" fn fail(
    context: *mut c_void,
    rank: u32,
    site: Site,
    message: *const u8,
    len: usize,
) -> ! {
    let worker = context.cast::<Worker>();
    // SAFETY: as in `barrier`.
    unsafe {
        (*worker).waits.has_failed = true;
        let block = (*worker).scheduled();
        (block.services.fail)(block.context, rank, site, message, len)
    }
}
