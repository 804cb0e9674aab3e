//! The steps that last wrote each address, and those that have read it since.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Extent, Latest, StepId};

/// A read of more pieces than this merges them, or many reads of a buffer that was written in many
/// parts would take quadratic time. A later use of one part then waits for the users of all.
const MAX_PIECES: usize = 64;

/// Each piece by its first address. It ends where the next begins, and the first begins at 0.
pub(super) struct Ranges(BTreeMap<usize, Piece>);

#[derive(Clone, Default)]
struct Piece {
    /// There are several only after a merge.
    writers: Latest,
    readers: Latest,
}

impl Default for Ranges {
    fn default() -> Self {
        Self(BTreeMap::from([(0, Piece::default())]))
    }
}

impl Ranges {
    /// Returns the steps that one with these extents must follow.
    pub fn conflicts(&self, extents: impl Iterator<Item = Extent>) -> Latest {
        let mut found = Latest::default();
        for (range, writes) in extents.filter(|(range, _)| !range.is_empty()) {
            for (_, piece) in self.0.range(self.holding(range.start).0..range.end) {
                found.merge(&piece.writers);
                if writes {
                    found.merge(&piece.readers);
                }
            }
        }
        found
    }

    /// Notes a step that follows its conflicts.
    pub fn note(&mut self, step: StepId, extents: impl Iterator<Item = Extent>) {
        for (range, writes) in extents.filter(|(range, _)| !range.is_empty()) {
            self.split_at(range.start);
            self.split_at(range.end);
            if writes {
                let piece = self.merge(range);
                *piece = Piece::default();
                piece.writers.add(step);
            } else if self.0.range(range.clone()).nth(MAX_PIECES).is_some() {
                self.merge(range).readers.add(step);
            } else {
                self.0.range_mut(range).for_each(|(_, piece)| piece.readers.add(step));
            }
        }
    }

    fn holding(&self, address: usize) -> (usize, &Piece) {
        let (&start, piece) = self.0.range(..=address).next_back().expect("a piece begins at 0");
        (start, piece)
    }

    fn split_at(&mut self, address: usize) {
        let (start, piece) = self.holding(address);
        if start != address {
            self.0.insert(address, piece.clone());
        }
    }

    /// Makes one piece of those that make up `range`.
    fn merge(&mut self, range: Range<usize>) -> &mut Piece {
        let mut all = Piece::default();
        for (_, piece) in self.0.extract_if(range.clone(), |_, _| true) {
            all.writers.merge(&piece.writers);
            all.readers.merge(&piece.readers);
        }
        self.0.entry(range.start).or_insert(all)
    }
}
