//! The idle parts of a pool's memory, by address and by length. It calls no driver.
//!
//! A *segment* is what the driver gave at once, and takes back only whole. A *run* is a stretch of
//! idle memory that is as long as it can be. It ends with a plain segment, but goes on across mapped
//! ones. Merging forgets nothing: each byte keeps its last owner until it is taken, so that a new
//! buffer inherits the pending work of its own bytes and of no others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

/// A buffer gets at least one part in this many of a plain segment, all of which it keeps from the
/// driver.
const MAX_PARTS: usize = 4;

/// How the driver gave a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Backing {
    /// As an allocation of its own.
    Plain,
    /// As a mapping in a reserved range.
    Mapped,
}

/// What two stretches must share to be merged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Home {
    Plain { bytes: usize, start: usize },
    Mapped,
}

impl Home {
    /// No home sorts before this one.
    const FIRST: Self = Self::Plain { bytes: 0, start: 0 };

    fn backing(self) -> Backing {
        if self == Self::Mapped { Backing::Mapped } else { Backing::Plain }
    }
}

#[derive(Clone, Copy)]
struct Run {
    start: usize,
    end: usize,
    home: Home,
    /// When its latest part became idle.
    since: u64,
}

impl Run {
    fn is_whole_plain_segment(self) -> bool {
        self.home == Home::Plain { bytes: self.end - self.start, start: self.start }
    }

    fn length_key(self) -> (Backing, usize, Home, usize) {
        (self.home.backing(), self.end - self.start, self.home, self.start)
    }
}

/// The last owners of some memory. What has had none since the driver gave it adds none.
pub(super) type Owners<T> = SmallVec<[T; 2]>;

/// Adjacent segments that have left the heap, for the driver to take back.
pub(super) struct Released<T> {
    pub backing: Backing,
    pub segments: Vec<Range<usize>>,
    pub owners: Owners<T>,
}

impl<T> Released<T> {
    pub fn bytes(&self) -> usize {
        self.segments.iter().map(Range::len).sum()
    }
}

/// Idle memory, whose last owners are of type `T`. Each map's key is a start.
pub(super) struct Heap<T> {
    /// The end and the home of every segment, idle or not.
    segments: BTreeMap<usize, (usize, Home)>,
    /// The end and the last owner of each idle piece that has had one.
    pieces: BTreeMap<usize, (usize, T)>,
    runs: BTreeMap<usize, Run>,
    by_length: BTreeSet<(Backing, usize, Home, usize)>,
    /// The age and the start of each run that holds a whole segment.
    releasable: BTreeSet<(u64, usize)>,
    clock: u64,
}

impl<T> Default for Heap<T> {
    fn default() -> Self {
        let (segments, pieces, runs, by_length, releasable) = Default::default();
        Self { segments, pieces, runs, by_length, releasable, clock: 0 }
    }
}

impl<T: Clone> Heap<T> {
    /// Adds a new segment, which is idle.
    pub fn add(&mut self, range: Range<usize>, backing: Backing) {
        let home = match backing {
            Backing::Plain => Home::Plain { bytes: range.len(), start: range.start },
            Backing::Mapped => Home::Mapped,
        };
        self.segments.insert(range.start, (range.end, home));
        self.merge(range, self.clock);
    }

    /// Takes a range back. One that `goes_first` counts as having been idle for longest.
    pub fn put(&mut self, range: Range<usize>, owner: T, goes_first: bool) {
        self.clock += 1;
        self.pieces.insert(range.start, (range.end, owner));
        self.merge(range, if goes_first { 0 } else { self.clock });
    }

    /// Returns the start of the shortest run that may serve a buffer of this size. A mapped one that
    /// can grow comes last, since it can serve any buffer.
    pub fn best_fit(&self, bytes: usize, backing: Backing) -> Option<usize> {
        let run = match backing {
            Backing::Plain => {
                let longest = bytes.saturating_mul(MAX_PARTS);
                self.runs_of(backing, bytes..longest.saturating_add(1))
                    .find(|run| matches!(run.1, Home::Plain { bytes, .. } if bytes <= longest))
            }
            Backing::Mapped => {
                let runs = || self.runs_of(backing, bytes..usize::MAX);
                let is_hemmed_in = |&(bytes, _, start): &_| self.home_at(start + bytes).is_some();
                runs().find(is_hemmed_in).or_else(|| runs().next())
            }
        };
        run.map(|(.., start)| start)
    }

    /// Removes a range and returns its last owners, if all of it is idle.
    pub fn take(&mut self, range: Range<usize>) -> Option<Owners<T>> {
        let run = self.runs.get(&range.start).copied().or_else(|| self.run_at(range.start));
        let run = run.filter(|run| range.end <= run.end)?;
        self.remove_run(run);
        self.insert_run(Run { end: range.start, ..run });
        self.insert_run(Run { start: range.end, ..run });

        let mut owners = Owners::new();
        while let Some((&start, &(end, _))) = self.pieces.range(..range.end).next_back()
            && end > range.start
            && let Some((_, owner)) = self.pieces.remove(&start)
        {
            for rest in [start..range.start, range.end..end] {
                if !rest.is_empty() {
                    self.pieces.insert(rest.start, (rest.end, owner.clone()));
                }
            }
            owners.push(owner);
            if start <= range.start {
                break;
            }
        }
        Some(owners)
    }

    /// Returns how much mapped memory is idle just before and just after a range that has none.
    pub fn idle_around(&self, gap: &Range<usize>) -> [usize; 2] {
        [gap.start.wrapping_sub(1), gap.end].map(|address| {
            let run = self.run_at(address).filter(|run| run.home == Home::Mapped);
            run.map_or(0, |run| run.end - run.start)
        })
    }

    /// Removes segments from the end of the run that has been idle longest, until they make up
    /// `bytes` or it has no more.
    pub fn release_oldest(&mut self, bytes: usize) -> Option<Released<T>> {
        let &(_, start) = self.releasable.first()?;
        self.release(self.runs[&start], bytes)
    }

    /// Removes the largest idle plain segment that a new one of this size can stand in for.
    pub fn release_outgrown(&mut self, bytes: usize) -> Option<Released<T>> {
        let mut runs = self.runs_of(Backing::Plain, bytes / MAX_PARTS..bytes).rev();
        let (.., start) =
            runs.find(|&(bytes, home, start)| home == Home::Plain { bytes, start })?;
        drop(runs);
        self.release(self.runs[&start], bytes)
    }

    fn release(&mut self, run: Run, bytes: usize) -> Option<Released<T>> {
        let (mut segments, mut total) = (Vec::new(), 0);
        for segment in self.segments_within(run).rev() {
            total += segment.len();
            segments.push(segment);
            if total >= bytes {
                break;
            }
        }
        let owners = self.take(segments.last()?.start..segments.first()?.end)?;
        for segment in &segments {
            self.segments.remove(&segment.start);
        }
        Some(Released { backing: run.home.backing(), segments, owners })
    }

    /// Makes a run of a range that has become idle, and of the runs beside it.
    fn merge(&mut self, Range { start, end }: Range<usize>, since: u64) {
        let home = self.home_at(start).expect("only the heap's own memory is put in it");
        let mut run = Run { start, end, home, since };
        if !run.is_whole_plain_segment() {
            let mut nearest = self.runs.range(..=end).rev().map(|(_, &run)| run);
            for beside in [nearest.next(), nearest.next()].into_iter().flatten() {
                if beside.home == home && (beside.start == end || beside.end == start) {
                    self.remove_run(beside);
                    (run.start, run.end) = (run.start.min(beside.start), run.end.max(beside.end));
                    run.since = run.since.max(beside.since);
                }
            }
        }
        self.insert_run(run);
    }

    fn home_at(&self, address: usize) -> Option<Home> {
        let (_, &(end, home)) = self.segments.range(..=address).next_back()?;
        (address < end).then_some(home)
    }

    fn run_at(&self, address: usize) -> Option<Run> {
        let (_, &run) = self.runs.range(..=address).next_back()?;
        (address < run.end).then_some(run)
    }

    /// Returns the length, home and start of the runs with these lengths, shortest first.
    fn runs_of(
        &self,
        backing: Backing,
        lengths: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, Home, usize)> {
        let key = |bytes| (backing, bytes, Home::FIRST, 0);
        let runs = self.by_length.range(key(lengths.start)..key(lengths.end));
        runs.map(|&(_, bytes, home, start)| (bytes, home, start))
    }

    fn segments_within(&self, run: Run) -> impl DoubleEndedIterator<Item = Range<usize>> {
        let segments = self.segments.range(run.start..run.end);
        segments.map(|(&start, &(end, _))| start..end).filter(move |range| range.end <= run.end)
    }

    fn insert_run(&mut self, run: Run) {
        if run.start < run.end {
            self.runs.insert(run.start, run);
            self.by_length.insert(run.length_key());
            let holds_a_segment = match run.home {
                Home::Plain { .. } => run.is_whole_plain_segment(),
                Home::Mapped => self.segments_within(run).next().is_some(),
            };
            if holds_a_segment {
                self.releasable.insert((run.since, run.start));
            }
        }
    }

    fn remove_run(&mut self, run: Run) {
        self.runs.remove(&run.start);
        self.by_length.remove(&run.length_key());
        self.releasable.remove(&(run.since, run.start));
    }
}

#[cfg(test)]
mod tests;
