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
    /// Each lane's latest wait, other than at a barrier.
    waits: [Wait<'a>; MAX_WARP_SIZE],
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
        waits: [Wait::Pause(&[]); MAX_WARP_SIZE],
        values: WarpValues { lanes: 0, ballot: 0, values: [0; MAX_WARP_SIZE] },
    };

    #[inline(always)]
    pub fn wait(&mut self, lane: usize, wait: Wait<'a>) {
        self.waits[lane] = wait;
        match wait {
            Wait::Exchange(_) => self.exchanging |= 1 << lane,
            Wait::Converge { .. } => self.converging |= 1 << lane,
            Wait::Pause(_) => self.paused |= 1 << lane,
        }
    }

    /// Returns each live lane with its exchange, or `None` at a barrier. No lane may be able to run.
    pub fn stuck_lanes(&self) -> impl Iterator<Item = (usize, Option<&'a Exchange>)> {
        Lanes(self.live).map(|lane| match self.waits[lane] {
            Wait::Exchange(exchange) if self.exchanging >> lane & 1 == 1 => (lane, Some(exchange)),
            _ => (lane, None),
        })
    }

    pub fn is_exchanging(&self) -> bool {
        self.exchanging != 0
    }

    pub fn release_barrier(&mut self) {
        self.released = self.live;
    }

    /// Takes all lanes that may go on. None may be running.
    pub fn wake(&mut self) -> u64 {
        let met = self.meet();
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
        while let Some(Wait::Exchange(first)) = Lanes(left).next().map(|lane| self.waits[lane]) {
            let group = first.mask & self.live;
            left &= left - 1;
            if group & !self.exchanging == 0
                && let Some(votes) = self.collect(group, first)
            {
                (left, met, ballot) = (left & !group, met | group, ballot | votes);
            }
        }
        self.exchanging &= !met;
        self.values.ballot = ballot;
        met
    }

    /// Copies what the lanes offer and returns their ballot, if their exchanges are all like `first`.
    fn collect(&mut self, group: u64, first: &Exchange) -> Option<u64> {
        let mut ballot = 0;
        for lane in Lanes(group) {
            let Wait::Exchange(own) = self.waits[lane] else { return None };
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
        let is_tag = |wait| matches!(wait, Wait::Exchange(own) if own.kind == Exchange::TAGGED);
        Lanes(group).any(|lane| is_tag(self.waits[lane]))
    }

    /// As on a card, the lanes that are furthest behind go first, and the rest wait for them to catch
    /// up. That holds for lanes that spin, too. But those may be spinning for a lock that the others
    /// hold, so as on NVIDIA, `__activemask` gives up on them in the end.
    fn take_converged(&mut self) -> u64 {
        let progress = |lane: usize| match self.waits[lane] {
            Wait::Converge { progress, .. } | Wait::Pause(progress) => progress,
            Wait::Exchange(_) => &[],
        };
        let Some(least) = Lanes(self.converging).map(progress).min() else { return 0 };
        let together = Lanes(self.converging).filter(|&lane| progress(lane) == least);
        let lanes = together.fold(0, |lanes, lane| lanes | 1 << lane);
        let is_held_back = Lanes(self.paused).any(|lane| progress(lane) <= least);
        let may_part =
            |lane: usize| matches!(self.waits[lane], Wait::Converge { may_part: true, .. });
        let goes_alone = self.held_back > PATIENCE && Lanes(lanes).all(may_part);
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
