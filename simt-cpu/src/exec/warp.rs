//! What the lanes of one warp are waiting for, and the rules for when they may go on.

use std::ffi::CStr;
use std::{mem, ptr, thread};

use simt_abi::host::{Exchange, Level, MAX_WARP_SIZE, Site, WarpValues};

/// How often lanes that may part are held back for others that spin, before they go on alone.
const PATIENCE: u32 = 1024;

/// Why a lane is waiting for others of its warp. What it refers to is on that thread's stack.
#[derive(Clone, Copy, Debug)]
pub enum Wait<'a> {
    Exchange(&'a Exchange),
    Converge { progress: &'a [Level], may_part: bool },
    Pause(&'a [Level]),
}

/// Each `u64` is a set of lanes. A live lane that is in no other set is running, or at a barrier.
#[derive(Clone)]
pub struct Warp<'a> {
    /// The lanes that have waited, and have not ended. No others count, once all have started.
    pub live: u64,
    exchanging: u64,
    converging: u64,
    paused: u64,
    /// The lanes that a barrier has let go, and that have not run since.
    released: u64,
    /// How often converging lanes have been held back, since any last went on without leaving
    /// others behind.
    held_back: u32,
    /// The converging lanes that wait only so long for those that spin.
    parting: u64,
    /// The latest exchange of each lane, which means something while it is exchanging.
    exchanges: [&'a Exchange; MAX_WARP_SIZE],
    /// The same of a lane that is converging or paused.
    progress: [&'a [Level]; MAX_WARP_SIZE],
    /// The outcome for the lanes that met last.
    pub values: WarpValues,
}

impl<'a> Warp<'a> {
    pub const EMPTY: Self = Self {
        live: 0,
        exchanging: 0,
        converging: 0,
        paused: 0,
        released: 0,
        held_back: 0,
        parting: 0,
        exchanges: [&Exchange {
            site: Site { file: ptr::null(), line: 0 },
            mask: 0,
            value: 0,
            kind: 0,
        }; _],
        progress: [&[]; _],
        values: WarpValues { lanes: 0, ballot: 0, values: [0; MAX_WARP_SIZE] },
    };

    #[inline(always)]
    pub fn wait(&mut self, lane: usize, wait: Wait<'a>) {
        match wait {
            Wait::Exchange(exchange) => {
                self.exchanges[lane] = exchange;
                self.exchanging |= 1 << lane;
            }
            Wait::Converge { progress, may_part } => {
                self.progress[lane] = progress;
                self.converging |= 1 << lane;
                self.parting = self.parting & !(1 << lane) | u64::from(may_part) << lane;
            }
            Wait::Pause(progress) => {
                self.progress[lane] = progress;
                self.paused |= 1 << lane;
            }
        }
    }

    /// Returns each live lane with its exchange, or `None` at a barrier. No lane may be able to run.
    pub fn stuck_lanes(&self) -> impl Iterator<Item = (usize, Option<&'a Exchange>)> {
        let exchange =
            |lane: usize| (self.exchanging >> lane & 1 == 1).then(|| self.exchanges[lane]);
        Lanes(self.live).map(move |lane| (lane, exchange(lane)))
    }

    pub fn is_exchanging(&self) -> bool {
        self.exchanging != 0
    }

    pub fn release_barrier(&mut self) {
        self.released = self.live;
    }

    /// Takes all lanes that may go on. None may be running.
    pub fn wake(&mut self) -> u64 {
        let met = if self.exchanging | self.converging == 0 { 0 } else { self.meet() };
        if self.paused != 0 {
            // They may be spinning for another block.
            thread::yield_now();
        }
        met | mem::take(&mut self.paused) | mem::take(&mut self.released)
    }

    /// Takes the lanes that have met, and leaves their outcome in `values`. None may be running.
    pub fn meet(&mut self) -> u64 {
        let lanes = match self.take_exchanges() {
            0 => self.take_converged(),
            lanes => lanes,
        };
        self.values.lanes = lanes;
        lanes
    }

    /// An exchange is complete once each live lane of its mask has made the same. That of a lane
    /// which is not in its own mask never is.
    fn take_exchanges(&mut self) -> u64 {
        let (mut left, mut met, mut ballot) = (self.exchanging, 0, 0);
        while let Some(first) = Lanes(left).next().map(|lane| self.exchanges[lane]) {
            let group = first.mask & self.live;
            left &= left - 1;
            if group & !self.exchanging == 0
                && let Some(votes) =
                    self.collect_equal(group, first).or_else(|| self.collect(group, first))
            {
                (left, met, ballot) = (left & !group, met | group, ballot | votes);
            }
        }
        self.exchanging &= !met;
        self.values.ballot = ballot;
        met
    }

    /// As [`collect`](Self::collect), with no branch for each lane. It takes only the usual case: the
    /// lanes start at 0 with no gap, pass the very same mask and kind, and need not be at one site.
    fn collect_equal(&mut self, group: u64, first: &Exchange) -> Option<u64> {
        let count = group.trailing_ones() as usize;
        if count != group.count_ones() as usize || first.kind == Exchange::AT_ONE_SITE {
            return None;
        }
        let (mut masks, mut kinds, mut ballot) = (0, 0, 0);
        for (own, value) in
            self.exchanges[..count].iter().zip(&mut self.values.values[..count]).rev()
        {
            (masks, kinds) = (masks | own.mask ^ first.mask, kinds | own.kind ^ first.kind);
            (*value, ballot) = (own.value, 2 * ballot + u64::from(own.value != 0));
        }
        (masks == 0 && kinds == 0).then_some(ballot)
    }

    /// Copies what the lanes offer and returns their ballot, if their exchanges are all like `first`.
    fn collect(&mut self, group: u64, first: &Exchange) -> Option<u64> {
        let mut ballot = 0;
        for lane in Lanes(group) {
            let own = self.exchanges[lane];
            let is_alike = own.kind == first.kind
                && (own.kind != Exchange::AT_ONE_SITE || is_same(own.site, first.site));
            if own.mask & self.live != group || !(is_alike || self.has_tag(group)) {
                return None;
            }
            self.values.values[lane] = own.value;
            ballot |= u64::from(own.value != 0) << lane;
        }
        Some(ballot)
    }

    #[cold]
    fn has_tag(&self, group: u64) -> bool {
        Lanes(group).any(|lane| self.exchanges[lane].kind == Exchange::TAGGED)
    }

    /// As on a card, the lanes that are furthest behind go first, and the rest wait for them to catch
    /// up. That holds for lanes that spin, too. But those may be spinning for a lock that the others
    /// hold, so as on NVIDIA, `__activemask` gives up on them in the end.
    fn take_converged(&mut self) -> u64 {
        let progress = |lane: usize| self.progress[lane];
        let Some(least) = Lanes(self.converging).map(progress).min() else { return 0 };
        let together = Lanes(self.converging).filter(|&lane| progress(lane) == least);
        let lanes = together.fold(0, |lanes, lane| lanes | 1 << lane);
        let is_held_back = Lanes(self.paused).any(|lane| progress(lane) <= least);
        let goes_alone = self.held_back > PATIENCE && lanes & !self.parting == 0;
        self.held_back = if is_held_back { self.held_back.saturating_add(1) } else { 0 };
        if is_held_back && !goes_alone {
            return 0;
        }
        self.converging &= !lanes;
        lanes
    }
}

/// Counts through a set of lanes.
struct Lanes(u64);

impl Iterator for Lanes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let lowest = self.0.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(lowest)
    }
}

/// Compares the sites of two waits.
#[inline(always)]
pub fn is_same(one: Site, other: Site) -> bool {
    // SAFETY: a site's file name ends with a NUL, and a kernel is loaded while its threads wait.
    let has_same_name = || unsafe { CStr::from_ptr(one.file) == CStr::from_ptr(other.file) };
    one.line == other.line && (ptr::eq(one.file, other.file) || has_same_name())
}
