//! Which steps of a graph must wait for which.
//!
//! A step follows each earlier one that it conflicts with: they share a byte, and one writes it. A
//! *barrier* is a step whose memory is not known. It follows all earlier steps, and all later ones
//! follow it.
//!
//! Each step joins one of a few *branches*, whose steps run in order. So all that a step follows
//! is one number for each branch, and placing a step takes a time that does not grow with the graph.
//!
//! This module knows nothing of drivers, so that it can be tested against a model as it stands.

mod ranges;
#[cfg(test)]
mod tests;

use std::ops::Range;

use smallvec::SmallVec;

use ranges::Ranges;

/// NVIDIA's cards take work through at most this many queues.
const MAX_BRANCHES: usize = 32;

/// The addresses that a step touches, and whether it may write them.
pub(crate) type Extent = (Range<usize>, bool);

/// Steps are numbered from 0, in program order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StepId {
    pub index: u32,
    branch: u8,
}

/// At most one step of each branch, which stands for the branch's earlier steps too.
#[derive(Clone, Debug, Default)]
pub(crate) struct Latest(SmallVec<[StepId; 2]>);

impl Latest {
    fn add(&mut self, step: StepId) {
        match self.0.iter_mut().find(|known| known.branch == step.branch) {
            Some(known) => known.index = known.index.max(step.index),
            None => self.0.push(step),
        }
    }

    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|step| self.add(step));
    }

    pub fn iter(&self) -> impl Iterator<Item = StepId> + Clone {
        self.0.iter().copied()
    }
}

struct Step {
    id: StepId,
    /// For each branch, one more than the index of the last step there that this one is or follows.
    clock: [u32; MAX_BRANCHES],
    /// The steps on the longest path that ends here.
    depth: u32,
    follows_previous: bool,
}

impl Step {
    fn reaches(&self, other: StepId) -> bool {
        self.clock[usize::from(other.branch)] > other.index
    }
}

/// Where the next step would go.
pub(crate) struct Place {
    /// The steps that it waits for. None of them follows another.
    pub after: Latest,
    branch: u8,
    is_barrier: bool,
}

pub(crate) struct Schedule {
    max_branches: usize,
    steps: Vec<Step>,
    /// The last step of each branch.
    ends: Vec<StepId>,
    /// The steps that nothing follows yet.
    frontier: Latest,
    last_barrier: Option<StepId>,
    ranges: Ranges,
}

impl Schedule {
    pub fn new(max_branches: usize) -> Self {
        let (steps, ends, frontier, last_barrier, ranges) = Default::default();
        let max_branches = max_branches.clamp(1, MAX_BRANCHES);
        Self { max_branches, steps, ends, frontier, last_barrier, ranges }
    }

    pub fn branches(&self) -> usize {
        self.ends.len()
    }

    /// Returns the steps that nothing follows yet.
    pub fn frontier(&self) -> &Latest {
        &self.frontier
    }

    fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index as usize]
    }

    /// Returns the one of these steps that is likely to end last.
    pub fn deepest(&self, steps: impl Iterator<Item = StepId>) -> Option<StepId> {
        steps.max_by_key(|&id| self.step(id).depth)
    }

    pub fn place_barrier(&self) -> Place {
        Place { after: self.frontier.clone(), branch: 0, is_barrier: true }
    }

    /// Places a step that touches only these extents.
    pub fn place(&self, extents: impl Iterator<Item = Extent>) -> Place {
        let mut needed = self.ranges.conflicts(extents);
        self.last_barrier.into_iter().for_each(|barrier| needed.add(barrier));
        let ends = || self.ends.iter().copied();
        let is_followed = |&end: &StepId| needed.iter().any(|id| self.step(id).reaches(end));
        // Only when every branch is busy with other work does the step wait more than it must.
        let end = self.deepest(ends().filter(is_followed)).or_else(|| {
            let is_full = self.ends.len() == self.max_branches;
            is_full.then(|| ends().min_by_key(|&end| self.step(end).depth))?
        });
        end.into_iter().for_each(|end| needed.add(end));
        let is_implied =
            |id| needed.iter().any(|other| other != id && self.step(other).reaches(id));
        let after = Latest(needed.iter().filter(|&id| !is_implied(id)).collect());
        let branch = end.map_or(self.ends.len() as u8, |end| end.branch);
        Place { after, branch, is_barrier: false }
    }

    /// Adds the step that has just been placed.
    pub fn push(&mut self, place: Place, extents: impl Iterator<Item = Extent>) {
        let id = StepId { index: self.steps.len() as u32, branch: place.branch };
        let mut step = Step { id, clock: [0; MAX_BRANCHES], depth: 1, follows_previous: false };
        for earlier in place.after.iter().map(|id| self.step(id)) {
            for (own, &theirs) in step.clock.iter_mut().zip(&earlier.clock[..self.ends.len()]) {
                *own = theirs.max(*own);
            }
            step.depth = step.depth.max(earlier.depth + 1);
        }
        step.clock[usize::from(id.branch)] = id.index + 1;
        step.follows_previous = self.steps.last().is_some_and(|last| step.reaches(last.id));
        self.frontier.0.retain(|open| !step.reaches(*open));
        self.frontier.add(id);
        match self.ends.get_mut(usize::from(id.branch)) {
            Some(end) => *end = id,
            None => self.ends.push(id),
        }
        self.steps.push(step);
        if place.is_barrier {
            (self.last_barrier, self.ranges) = (Some(id), Ranges::default());
        } else {
            self.ranges.note(id, extents);
        }
    }

    /// Orders the steps for other extents than they were placed with. Where two now conflict and
    /// neither follows the other, all from one to the other are put in a line.
    ///
    /// Returns each step that must newly wait for the one before it.
    pub fn reorder<E>(&mut self, extents: impl Fn(usize) -> E) -> Vec<usize>
    where
        E: Iterator<Item = Extent>,
    {
        let (mut ranges, mut line_starts, mut linked) = (Ranges::default(), vec![], vec![]);
        for index in 0..self.steps.len() {
            let step = &self.steps[index];
            if !step.follows_previous {
                line_starts.push(index);
            }
            let needed = ranges.conflicts(extents(index));
            ranges.note(step.id, extents(index));
            let missed = needed.iter().filter(|&id| !step.reaches(id));
            let first = missed.map(|id| id.index as usize).min().unwrap_or(index);
            while let Some(start) = line_starts.pop_if(|start| *start > first) {
                self.steps[start].follows_previous = true;
                linked.push(start);
            }
        }
        linked
    }
}
