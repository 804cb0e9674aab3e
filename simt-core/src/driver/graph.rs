//! The part of the contract that records work, and launches the record.
//!
//! A capture makes a *recording*, with a node for each copy, fill and launch. A new node depends on
//! the stream's *tails*, and then is the only tail. A *graph* is a copy of a recording that is ready
//! to launch.

use simt_types::{DriverResult, GraphHandle, NodeHandle, RecordingHandle, StreamHandle};

use super::Launch;

/// What a driver's graphs can be trusted with.
#[derive(Clone, Copy, Debug)]
pub struct GraphLimits {
    /// The most lines of work that should run side by side. With 1, the tails are never set.
    pub branches: usize,
    /// How many steps of a capture may branch, where setting the tails gets slower with each node.
    pub branching_steps: usize,
    /// How many calls of [`GraphDriver::update_launch`] one graph takes.
    pub updates: usize,
    /// The calling thread's stack that each node may take, as a graph is made or launched.
    pub stack_bytes_per_node: usize,
    /// Whether a dependency may be programmatic, on a device that has such launches.
    pub has_dependent_launch: bool,
}

impl GraphLimits {
    /// The limits of a driver that has none, and no programmatic dependencies.
    pub const NONE: Self = Self {
        branches: usize::MAX,
        branching_steps: usize::MAX,
        updates: usize::MAX,
        stack_bytes_per_node: 0,
        has_dependent_launch: false,
    };
}

/// The graphs of a [`Driver`](super::Driver).
///
/// # Safety
///
/// An implementation must start no node before those that it depends on have ended, and must run a
/// graph as one piece of its stream's work. It and its callers keep the contract of `Driver` too.
#[expect(clippy::missing_safety_doc, reason = "the methods share the contract above")]
pub unsafe trait GraphDriver {
    /// Returns what this driver's graphs can be trusted with.
    fn graph_limits(&self) -> GraphLimits;

    /// Starts recording the stream's copies, fills and launches instead of running them, in the
    /// mode that forbids no other call. Nothing else is done with the stream until `end_capture`.
    unsafe fn begin_capture(&self, stream: StreamHandle) -> DriverResult;
    /// Returns the tails of a capturing stream, in any order.
    unsafe fn tails(&self, stream: StreamHandle) -> DriverResult<Vec<NodeHandle>>;
    /// Replaces the tails with other nodes of the capture.
    ///
    /// `programmatic` is one of them that is a launch. The next node must then be a launch too. It
    /// may start before that one ends, and its kernel does the waiting.
    unsafe fn set_tails(
        &self,
        stream: StreamHandle,
        tails: &[NodeHandle],
        programmatic: Option<NodeHandle>,
    ) -> DriverResult;
    /// Ends the capture, whose tails must follow all its other nodes. It may be empty.
    unsafe fn end_capture(&self, stream: StreamHandle) -> DriverResult<RecordingHandle>;

    /// Returns how many nodes a recording has.
    unsafe fn node_count(&self, recording: RecordingHandle) -> DriverResult<usize>;
    /// Returns the node that a copy or a fill depends on, if there is exactly one.
    unsafe fn only_dependency(
        &self,
        recording: RecordingHandle,
        node: NodeHandle,
    ) -> DriverResult<Option<NodeHandle>>;
    /// Makes `later` depend on an earlier node that it does not follow yet.
    unsafe fn add_dependency(
        &self,
        recording: RecordingHandle,
        earlier: NodeHandle,
        later: NodeHandle,
    ) -> DriverResult;
    /// Gives a recorded launch another shape and other arguments, for the same kernel.
    unsafe fn set_launch(
        &self,
        recording: RecordingHandle,
        node: NodeHandle,
        launch: &Launch,
    ) -> DriverResult;
    /// Makes a graph of the recording as it is now.
    unsafe fn instantiate(&self, recording: RecordingHandle) -> DriverResult<GraphHandle>;
    /// Destroys a recording. Its graphs can still be launched.
    unsafe fn destroy_recording(&self, recording: RecordingHandle) -> DriverResult;

    /// As `set_launch`, for the later launches of a graph whose recording is alive.
    unsafe fn update_launch(
        &self,
        graph: GraphHandle,
        node: NodeHandle,
        launch: &Launch,
    ) -> DriverResult;
    /// Enqueues a graph.
    unsafe fn launch_graph(&self, graph: GraphHandle, stream: StreamHandle) -> DriverResult;
    /// Destroys a graph that is not running.
    unsafe fn destroy_graph(&self, graph: GraphHandle) -> DriverResult;
}
