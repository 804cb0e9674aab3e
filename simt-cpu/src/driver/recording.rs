//! Captured work, and running it with independent nodes on threads of their own.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use simt_core::driver::{EscapedBuffers, NodeHandle};

use super::work::Work;
use crate::fault::Fault;
use crate::{machine, threads};

/// A node's handle is its index.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    nodes: Vec<Node>,
    pub tails: Vec<NodeHandle>,
    /// Whether any of its launches is checked.
    pub is_checked: bool,
}

#[derive(Clone, Debug)]
struct Node {
    work: Arc<Work>,
    dependencies: Vec<usize>,
    dependents: Vec<usize>,
}

impl Recording {
    pub fn push(&mut self, work: Work) {
        let node = NodeHandle(self.nodes.len());
        self.is_checked |= matches!(work, Work::LaunchChecked(_));
        let (work, dependencies, dependents) = (Arc::new(work), Vec::new(), Vec::new());
        self.nodes.push(Node { work, dependencies, dependents });
        for tail in std::mem::replace(&mut self.tails, vec![node]) {
            self.add_dependency(tail, node);
        }
    }

    pub fn add_dependency(&mut self, earlier: NodeHandle, later: NodeHandle) {
        self.nodes[earlier.0].dependents.push(later.0);
        self.nodes[later.0].dependencies.push(earlier.0);
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn only_dependency(&self, node: NodeHandle) -> Option<NodeHandle> {
        let [only] = self.nodes[node.0].dependencies[..] else { return None };
        Some(NodeHandle(only))
    }

    /// Replaces a launch. `launch` is told whether that was cooperative.
    pub fn set_launch(&mut self, node: NodeHandle, launch: impl FnOnce(bool) -> Work) {
        let work = &mut self.nodes[node.0].work;
        *work = Arc::new(launch(work.is_cooperative()));
    }

    /// Runs every node, or stops at the first fault. Either way, none is running when it returns.
    ///
    /// # Safety
    ///
    /// As for [`Work::run`], for each node.
    pub unsafe fn run(self: &Arc<Self>, escaped: Option<EscapedBuffers>) -> Result<(), Fault> {
        let waiting: Vec<_> = self.nodes.iter().map(|node| node.dependencies.len()).collect();
        let ready = (0..waiting.len()).rev().filter(|&index| waiting[index] == 0).collect();
        let progress = Progress { waiting, ready, running: 0, idle: 0, threads: 1, fault: None };
        let (progress, changed) = (Mutex::new(progress), Condvar::new());
        let replay = Arc::new(Replay { recording: Arc::clone(self), escaped, progress, changed });
        replay.work();
        replay.progress.lock().fault.clone().map_or(Ok(()), Err)
    }
}

/// One run of a recording. Only [`Recording::run`] makes one.
struct Replay {
    recording: Arc<Recording>,
    escaped: Option<EscapedBuffers>,
    progress: Mutex<Progress>,
    changed: Condvar,
}

struct Progress {
    /// For each node, how many of its dependencies have not ended.
    waiting: Vec<usize>,
    /// The nodes that may start. The last goes first, so a thread keeps to its branch.
    ready: Vec<usize>,
    running: usize,
    /// The threads that wait for a node to be ready.
    idle: usize,
    threads: usize,
    fault: Option<Fault>,
}

impl Replay {
    /// Runs nodes until none is ready or running.
    fn work(self: &Arc<Self>) {
        let mut progress = self.progress.lock();
        loop {
            let Some(index) = progress.ready.pop() else {
                if progress.running == 0 {
                    self.changed.notify_all();
                    return;
                }
                progress.idle += 1;
                self.changed.wait(&mut progress);
                progress.idle -= 1;
                continue;
            };
            if !progress.ready.is_empty() {
                self.call_for_help(&mut progress);
            }
            let node = &self.recording.nodes[index];
            progress.running += 1;
            // SAFETY: whoever started the replay vouched for its nodes, and waits for this one.
            let result = MutexGuard::unlocked(&mut progress, || unsafe {
                node.work.run_as_step(self.escaped.as_ref())
            });
            progress.running -= 1;
            progress.finish(node, result);
        }
    }

    /// Gets one more thread to look for a node. That thread gets the next.
    fn call_for_help(self: &Arc<Self>, progress: &mut Progress) {
        if progress.idle > 0 {
            self.changed.notify_one();
        } else if progress.threads < machine::cores() {
            let replay = Arc::clone(self);
            // If the system has no thread left, those that there are run every node.
            drop(threads::spawn(move || replay.work()));
            progress.threads += 1;
        }
    }
}

impl Progress {
    fn finish(&mut self, node: &Node, result: Result<(), Fault>) {
        self.fault = self.fault.take().or(result.err());
        if self.fault.is_some() {
            return self.ready.clear();
        }
        for &dependent in node.dependents.iter().rev() {
            self.waiting[dependent] -= 1;
            if self.waiting[dependent] == 0 {
                self.ready.push(dependent);
            }
        }
    }
}
