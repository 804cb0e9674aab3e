//! Captured work, with the dependencies that it was given and no others.

use std::collections::BTreeSet;

use crate::misuse;
use crate::work::Work;

/// A node's handle has the stream that captured it above these bits, and its index in them.
pub const INDEX_BITS: u32 = 32;

#[derive(Clone, Default)]
pub struct Graph {
    pub stream: usize,
    pub is_executable: bool,
    pub nodes: Vec<Node>,
    /// The nodes that the next one will depend on.
    pub tails: Vec<usize>,
    /// Those of them that it will not wait for.
    pub programmatic: Vec<usize>,
}

#[derive(Clone)]
pub struct Node {
    pub work: Work,
    pub dependencies: Vec<usize>,
}

impl Graph {
    fn index(&self, handle: usize) -> usize {
        let index = handle.wrapping_sub(self.stream << INDEX_BITS);
        if index < self.nodes.len() {
            index
        } else {
            misuse!("{handle:#x} is no node of this graph")
        }
    }

    pub fn node(&mut self, handle: usize) -> &mut Node {
        let index = self.index(handle);
        &mut self.nodes[index]
    }

    pub fn push(&mut self, work: Work) {
        for tail in std::mem::take(&mut self.programmatic) {
            if !(work.is_kernel() && self.node(tail).work.is_kernel()) {
                misuse!("a programmatic dependency must be between two kernels");
            }
        }
        let handle = self.stream << INDEX_BITS | self.nodes.len();
        self.nodes.push(Node { work, dependencies: Vec::new() });
        for tail in std::mem::replace(&mut self.tails, vec![handle]) {
            self.add_dependency(tail, handle);
        }
    }

    pub fn add_dependency(&mut self, earlier: usize, later: usize) {
        if self.index(earlier) >= self.index(later)
            || self.node(later).dependencies.contains(&earlier)
        {
            misuse!("the dependency of {later:#x} on {earlier:#x} is backwards or repeated");
        }
        self.node(later).dependencies.push(earlier);
    }

    pub fn check_joined(&self) {
        let followed = self.nodes.iter().flat_map(|node| &node.dependencies).chain(&self.tails);
        if BTreeSet::from_iter(followed).len() < self.nodes.len() {
            misuse!("the capture ends with a branch that is not joined");
        }
    }

    /// Aborts if two nodes conflict, and neither follows the other.
    pub fn check_races(&self) {
        let mut ancestors: Vec<BTreeSet<usize>> = Vec::new();
        for (index, Node { work, dependencies }) in self.nodes.iter().enumerate() {
            let parents = dependencies.iter().map(|&handle| self.index(handle));
            let own: BTreeSet<_> = parents
                .flat_map(|parent| ancestors[parent].iter().copied().chain([parent]))
                .collect();
            let mut beside = (0..index).filter(|other| !own.contains(other));
            if let Some(other) = beside.find(|&other| self.nodes[other].work.conflicts_with(work)) {
                misuse!("in a graph, {work:?} races with {:?}", self.nodes[other].work);
            }
            ancestors.push(own);
        }
    }
}
