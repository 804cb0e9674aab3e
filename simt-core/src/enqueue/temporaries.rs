//! The buffers that a capture has made and that each replay starts afresh. Once the program has
//! dropped one, a later step can have its memory, and the schedule orders the two by their addresses.

use std::collections::{HashMap, VecDeque};

use triomphe::Arc;

use super::step::{HeldUse, Step};
use crate::memory::{Allocation, Region};

/// Reuse makes steps wait that could have run side by side, so a graph first takes this much.
const UNSHARED_BYTES: usize = 64 << 20;
/// Looking at no more candidates than this keeps a capture's time linear.
const CANDIDATES: usize = 16;

/// Allocations by their length, with the next candidate first.
type Queues = HashMap<usize, VecDeque<Arc<Allocation>>>;

#[derive(Default)]
pub(crate) struct Temporaries {
    zeroed: Queues,
    scratch: Queues,
    /// The references that the capture itself has to each, by address.
    references: HashMap<usize, usize>,
    bytes: usize,
    pub reused: Reused,
}

/// Each allocation that several buffers have had, by address, with the step from which the last has it.
#[derive(Default)]
pub(crate) struct Reused(HashMap<usize, (Arc<Allocation>, usize)>);

impl Reused {
    /// Returns whether this memory still belongs to an earlier buffer at that step.
    pub fn is_taken_at(&self, step: usize, used: &HeldUse) -> bool {
        self.0.get(&key(&used.allocation)).is_some_and(|&(_, first)| step < first)
    }

    /// Lets go of those that no step and no buffer has any more.
    pub fn release_unused(&mut self) {
        self.0.retain(|_, (allocation, _)| !allocation.is_unique());
    }
}

fn key(allocation: &Arc<Allocation>) -> usize {
    allocation.as_ptr().addr()
}

impl Temporaries {
    pub fn add(&mut self, region: &Region) {
        let allocation = Arc::clone(region.span().allocation);
        self.bytes += allocation.bytes;
        self.references.insert(key(&allocation), 1);
        let queues = if allocation.is_scratch { &mut self.scratch } else { &mut self.zeroed };
        queues.entry(allocation.bytes).or_default().push_back(allocation);
    }

    /// Counts the references of a step that the capture keeps.
    pub fn note(&mut self, step: &Step) {
        // A raw pointer may lead this step to a buffer that is made later, which must then not share
        // memory with an earlier one. The maker of scratch memory vouches that none does.
        if !step.is_tracked() {
            self.zeroed = Queues::new();
        }
        for used in &step.uses {
            self.references.entry(key(&used.allocation)).and_modify(|count| *count += 1);
        }
    }

    /// Returns one that only the capture still refers to, for use from this step on.
    pub fn reuse(&mut self, bytes: usize, is_scratch: bool, step: usize) -> Option<Region> {
        let queues = if is_scratch { &mut self.scratch } else { &mut self.zeroed };
        let queue = queues.get_mut(&bytes).filter(|_| self.bytes > UNSHARED_BYTES)?;
        for _ in 0..queue.len().min(CANDIDATES) {
            queue.rotate_left(1);
            let allocation = queue.back()?;
            let references = self.references.get_mut(&key(allocation))?;
            // A raw pointer may stand for uses that the schedule has not seen.
            if Arc::count(allocation) == *references && !allocation.entry.has_escaped() {
                let earlier = self.reused.0.insert(key(allocation), (Arc::clone(allocation), step));
                *references += usize::from(earlier.is_none());
                allocation.entry.poison_state.reset();
                return Some(Region::of(Arc::clone(allocation)));
            }
        }
        None
    }
}
