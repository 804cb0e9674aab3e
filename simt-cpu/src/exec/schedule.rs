//! Decides which thread of a block runs next. It knows nothing of stacks or kernels.
//!
//! Every thread's start, wait and end passes through here, in an order that is the same on every run.
//! Lanes are ordered with each other only where [`Warp::meet`] returns them, and the whole block in
//! `pass_barrier`.
//!
//! A warp runs for as long as its own lanes can meet, which keeps few stacks in use. Then the next has
//! its turn, and a barrier is looked at only when no warp can go on.

use std::{mem, ptr};

use simt_abi::host::{Exchange, MAX_WARP_SIZE, Site, Votes, WarpValues};

use super::MAX_THREADS;
use super::warp::{Wait, Warp, is_same};

/// How often in a row a warp's lanes may meet. They may be spinning for another warp.
const MEETINGS_IN_A_TURN: u32 = 64;
const MAX_WARPS: usize = MAX_THREADS as usize / 32;

pub enum Next {
    /// The thread of this rank goes on, and after it each that [`Schedule::ready_after`] gives.
    Resume(u32),
    /// The threads from [`Schedule::started`] on run, until one of them waits.
    Start,
    /// The block has ended, and the schedule is ready for the next.
    Done,
    /// No thread can go on.
    Stuck,
}

/// The threads that have come to a barrier since the last was passed.
struct Arrivals {
    /// Where the first is. Until it comes, the file is null.
    site: Site,
    /// Those that are anywhere else, by rank.
    elsewhere: Vec<(u32, Site)>,
    yes_votes: u32,
}

impl Arrivals {
    const NONE: Self =
        Self { site: Site { file: ptr::null(), line: 0 }, elsewhere: Vec::new(), yes_votes: 0 };
}

pub struct Schedule<'a> {
    threads: u32,
    /// The power of two that a warp's size is.
    warp_bits: u32,
    /// The rank of the first thread that is not known to have started. It is 0 until one waits.
    pub started: u32,
    /// The threads that have waited, and have not ended.
    live: u32,
    /// The rank at which the warp whose turn it is starts.
    turn: u32,
    /// Its threads that are being resumed. Each has the bit of its rank modulo 64.
    ready: u64,
    /// The last of those that follow the first with no gap. No thread that is yet to start lies below it.
    row_end: u32,
    meetings_left: u32,
    arrivals: Arrivals,
    /// The outcome of the last barrier.
    pub votes: Votes,
    warps: Box<[Warp<'a>; MAX_WARPS]>,
}

impl<'a> Schedule<'a> {
    pub fn new() -> Self {
        Self {
            threads: 0,
            warp_bits: 5,
            started: 0,
            live: 0,
            turn: 0,
            ready: 0,
            row_end: 0,
            meetings_left: 0,
            arrivals: Arrivals::NONE,
            votes: Votes::default(),
            warps: Box::new([Warp::EMPTY; _]),
        }
    }

    /// Forgets all threads, and prepares for blocks of this shape.
    pub fn reset(&mut self, threads: u32, warp_size: u32) {
        if self.live > 0 {
            *self = Self::new();
        }
        (self.threads, self.warp_bits) = (threads, warp_size.ilog2());
        (self.started, self.row_end) = (0, 0);
    }

    /// Makes [`ready_after`](Self::ready_after) find nothing, after a failure.
    pub fn stop(&mut self) {
        (self.ready, self.row_end) = (0, 0);
    }

    #[inline(always)]
    fn lane(&self, rank: u32) -> usize {
        (rank & ((1 << self.warp_bits) - 1)) as usize % MAX_WARP_SIZE
    }

    /// As [`lane`](Self::lane), but quicker, for a thread that was resumed.
    #[inline(always)]
    fn lane_in_turn(&self, rank: u32) -> usize {
        rank.wrapping_sub(self.turn) as usize % MAX_WARP_SIZE
    }

    #[inline(always)]
    fn warp(&mut self, rank: u32) -> &mut Warp<'a> {
        &mut self.warps[(rank >> self.warp_bits) as usize % MAX_WARPS]
    }

    /// Returns the outcome for the lanes that are being resumed.
    pub fn values(&mut self) -> &WarpValues {
        &self.warp(self.turn).values
    }

    /// Notes that a thread is about to wait for the first time. Any that started before it without
    /// waiting have ended.
    #[inline(always)]
    pub fn admit(&mut self, rank: u32) {
        (self.started, self.live) = (rank + 1, self.live + 1);
        self.warp(rank).live |= 1 << self.lane(rank);
    }

    #[inline(always)]
    pub fn wait_in_warp(&mut self, rank: u32, wait: Wait<'a>) {
        let lane = self.lane(rank);
        self.warp(rank).wait(lane, wait);
    }

    #[inline(always)]
    pub fn wait_at_barrier(&mut self, rank: u32, site: Site, vote: bool) {
        #[cold]
        fn note_site(arrivals: &mut Arrivals, rank: u32, site: Site) {
            if arrivals.site.file.is_null() {
                arrivals.site = site;
            } else if !is_same(site, arrivals.site) {
                arrivals.elsewhere.push((rank, site));
            }
        }
        self.arrivals.yes_votes += u32::from(vote);
        if site.file != self.arrivals.site.file || site.line != self.arrivals.site.line {
            note_site(&mut self.arrivals, rank, site);
        }
    }

    /// Notes a wait at the barrier that others have come to, or else returns false.
    #[inline(always)]
    pub fn joins_barrier(&mut self, site: Site, vote: bool) -> bool {
        let is_known = site.file == self.arrivals.site.file && site.line == self.arrivals.site.line;
        if is_known {
            self.arrivals.yes_votes += u32::from(vote);
        }
        is_known
    }

    /// As [`wait_in_warp`](Self::wait_in_warp), for a thread that was resumed.
    #[inline(always)]
    pub fn wait_in_turn(&mut self, rank: u32, wait: Wait<'a>) {
        let lane = self.lane_in_turn(rank);
        self.warp(rank).wait(lane, wait);
    }

    /// Notes that a thread that has waited has ended.
    #[inline(always)]
    pub fn end(&mut self, rank: u32) {
        let lane = self.lane_in_turn(rank);
        self.warp(rank).live &= !(1 << lane);
        self.live -= 1;
    }

    /// Notes that all threads that had not started have run to their ends without waiting.
    pub fn end_the_rest(&mut self) {
        self.started = self.threads;
    }

    #[inline(always)]
    pub fn have_all_started(&self) -> bool {
        self.started == self.threads
    }

    /// Returns whether a warp has started only in part. The rest must start before its lanes can meet.
    #[inline(always)]
    pub fn is_starting_warp(&self) -> bool {
        !self.have_all_started() && self.lane(self.started) != 0
    }

    /// Returns whether the running thread is being resumed, and so is the one after it.
    #[inline(always)]
    pub fn is_in_a_row(&self, rank: u32) -> bool {
        rank < self.row_end
    }

    /// Returns the thread to resume after one that was resumed has waited or ended.
    #[inline(always)]
    pub fn ready_after(&self, rank: u32) -> Option<u32> {
        let later = self.ready >> (rank % 64) >> 1;
        (later != 0).then(|| rank + 1 + later.trailing_zeros())
    }

    /// Chooses what to run, once all that was chosen last has waited or ended.
    pub fn next(&mut self) -> Next {
        if self.is_starting_warp() {
            return Next::Start;
        } else if self.live == 0 && self.have_all_started() {
            (self.started, self.row_end) = (0, 0);
            return Next::Done;
        } else if self.live == 0 {
            return self.start_warp();
        }
        if self.meetings_left > 0
            && let lanes @ 1.. = self.warp(self.turn).meet()
        {
            self.meetings_left -= 1;
            return self.resume(lanes);
        }
        loop {
            if let Some(next) = self.next_turn() {
                return next;
            } else if !self.pass_barrier() {
                return Next::Stuck;
            }
        }
    }

    /// Goes round the warps, until one can go on or has not started.
    fn next_turn(&mut self) -> Option<Next> {
        for _ in 0..self.threads.div_ceil(1 << self.warp_bits) {
            let following = self.turn + (1 << self.warp_bits);
            self.turn = if following < self.threads { following } else { 0 };
            if self.turn >= self.started {
                return Some(self.start_warp());
            } else if let lanes @ 1.. = self.warp(self.turn).wake() {
                self.meetings_left = MEETINGS_IN_A_TURN;
                return Some(self.resume(lanes));
            }
        }
        None
    }

    fn resume(&mut self, lanes: u64) -> Next {
        self.ready = lanes << (self.turn % 64);
        let first = self.turn + lanes.trailing_zeros();
        self.row_end = first + (lanes >> lanes.trailing_zeros()).trailing_ones() - 1;
        Next::Resume(first)
    }

    fn start_warp(&mut self) -> Next {
        (self.turn, self.meetings_left) = (self.started, MEETINGS_IN_A_TURN);
        Next::Start
    }

    /// Lets all live threads go, from the first on, if they are at one barrier.
    fn pass_barrier(&mut self) -> bool {
        let warps = &mut self.warps[..self.threads.div_ceil(1 << self.warp_bits) as usize];
        if warps.iter().any(Warp::is_exchanging) || !self.arrivals.elsewhere.is_empty() {
            return false;
        }
        warps.iter_mut().for_each(Warp::release_barrier);
        self.turn = (warps.len() as u32 - 1) << self.warp_bits;
        let yes = mem::replace(&mut self.arrivals, Arrivals::NONE).yes_votes;
        self.votes = Votes { yes, no: self.live - yes };
        true
    }

    /// Returns each live thread, once the block is [stuck](Next::Stuck).
    pub fn stuck_threads(&self) -> impl Iterator<Item = Stuck<'a>> {
        self.warps.iter().zip(0..).flat_map(move |(warp, index)| {
            warp.stuck_lanes().map(move |(lane, exchange)| {
                let rank = (index << self.warp_bits) + lane as u32;
                let elsewhere = self.arrivals.elsewhere.iter().find(|(other, _)| *other == rank);
                let barrier = elsewhere.map_or(self.arrivals.site, |&(_, site)| site);
                let site = exchange.map_or(barrier, |exchange| exchange.site);
                Stuck { rank, lane, site, exchange }
            })
        })
    }
}

/// A thread that cannot go on.
pub struct Stuck<'a> {
    pub rank: u32,
    pub lane: usize,
    pub site: Site,
    /// `None` at a barrier.
    pub exchange: Option<&'a Exchange>,
}
