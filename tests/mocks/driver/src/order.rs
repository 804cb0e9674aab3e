//! Vector clocks, which tell whether a caller's waits order two pieces of work. So a missing wait
//! is found on every run, however the work happens to be timed.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

/// For each stream, how much of its work is known to be done.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<usize, u64>);

impl Clock {
    pub fn advance(&mut self, stream: usize) -> u64 {
        let step = self.0.entry(stream).or_default();
        *step += 1;
        *step
    }

    pub fn join(&mut self, other: &Self) {
        for (&stream, &step) in &other.0 {
            let known = self.0.entry(stream).or_default();
            *known = step.max(*known);
        }
    }

    pub fn has_passed(&self, stream: usize, step: u64) -> bool {
        self.0.get(&stream).is_some_and(|&known| known >= step)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(&stream, &step)| self.has_passed(stream, step))
    }
}

/// One piece of work's use of some memory.
pub struct Access {
    pub call: &'static str,
    pub range: Range<usize>,
    pub writes: bool,
    pub stream: usize,
    pub step: u64,
}

impl Access {
    /// Whether this may still be running when `later` starts, at `clock`, and they conflict.
    pub fn races_with(&self, later: &Self, clock: &Clock) -> bool {
        (self.writes || later.writes)
            && self.range.start < later.range.end
            && later.range.start < self.range.end
            && !clock.has_passed(self.stream, self.step)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, range, writes, stream, .. } = self;
        let what = if *writes { "write" } else { "read" };
        write!(f, "{call}'s {what} of {range:#x?} on stream {stream:#x}")
    }
}
