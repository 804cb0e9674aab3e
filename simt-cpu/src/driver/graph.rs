//! The [`GraphDriver`] contract on host threads.

use std::sync::Arc;

use parking_lot::Mutex;
use simt_core::driver::*;

use super::recording::Recording;
use super::work::Work;
use super::{CpuDriver, destroy, into_handle, object, stream, submit};

/// What the handle of a recording or of a graph stands for. A change copies the nodes while they
/// are shared, so it never reaches a launch that is already enqueued.
type Nodes = Mutex<Arc<Recording>>;

/// # Safety
///
/// `handle` must be that of a recording or a graph that is alive.
unsafe fn change(handle: usize, change: impl FnOnce(&mut Recording)) -> DriverResult {
    // SAFETY: the caller says so.
    change(Arc::make_mut(&mut unsafe { object::<Nodes>(handle) }.lock()));
    Ok(())
}

/// # Safety
///
/// As for [`change`].
unsafe fn share(handle: usize) -> Arc<Recording> {
    // SAFETY: the caller says so.
    Arc::clone(&unsafe { object::<Nodes>(handle) }.lock())
}

// SAFETY: a node becomes ready only when its last dependency ends, and a graph is one step of its
// stream.
#[expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each block only passes on what the trait demands of its caller: that handles are \
              live and of their own type, and that memory stays until its work has run"
)]
unsafe impl GraphDriver for CpuDriver {
    fn graph_limits(&self) -> GraphLimits {
        GraphLimits::NONE
    }

    unsafe fn begin_capture(&self, handle: StreamHandle) -> DriverResult {
        unsafe { stream("begin_capture", handle) }?.begin_capture()
    }

    unsafe fn tails(&self, handle: StreamHandle) -> DriverResult<Vec<NodeHandle>> {
        Ok(unsafe { stream("tails", handle) }?.recording("tails")?.tails.clone())
    }

    unsafe fn set_tails(
        &self,
        handle: StreamHandle,
        tails: &[NodeHandle],
        _programmatic: Option<NodeHandle>,
    ) -> DriverResult {
        unsafe { stream("set_tails", handle) }?.recording("set_tails")?.tails = tails.to_vec();
        Ok(())
    }

    unsafe fn end_capture(&self, handle: StreamHandle) -> DriverResult<RecordingHandle> {
        let recording = unsafe { stream("end_capture", handle) }?.end_capture()?;
        Ok(RecordingHandle(into_handle(Nodes::new(Arc::new(recording)))))
    }

    unsafe fn node_count(&self, recording: RecordingHandle) -> DriverResult<usize> {
        Ok(unsafe { share(recording.0) }.node_count())
    }

    unsafe fn only_dependency(
        &self,
        recording: RecordingHandle,
        node: NodeHandle,
    ) -> DriverResult<Option<NodeHandle>> {
        Ok(unsafe { share(recording.0) }.only_dependency(node))
    }

    unsafe fn add_dependency(
        &self,
        recording: RecordingHandle,
        earlier: NodeHandle,
        later: NodeHandle,
    ) -> DriverResult {
        unsafe { change(recording.0, |nodes| nodes.add_dependency(earlier, later)) }
    }

    unsafe fn set_launch(
        &self,
        recording: RecordingHandle,
        node: NodeHandle,
        launch: &Launch,
    ) -> DriverResult {
        let (_, call) = unsafe { self.prepare(launch) }?;
        let work = |is_cooperative| unsafe { Work::launch(launch, call, is_cooperative) };
        unsafe { change(recording.0, |nodes| nodes.set_launch(node, work)) }
    }

    unsafe fn instantiate(&self, recording: RecordingHandle) -> DriverResult<GraphHandle> {
        Ok(GraphHandle(into_handle(Nodes::new(unsafe { share(recording.0) }))))
    }

    unsafe fn destroy_recording(&self, recording: RecordingHandle) -> DriverResult {
        unsafe { destroy::<Nodes>(recording.0) }
    }

    unsafe fn update_launch(
        &self,
        graph: GraphHandle,
        node: NodeHandle,
        launch: &Launch,
    ) -> DriverResult {
        let (_, call) = unsafe { self.prepare(launch) }?;
        let work = |is_cooperative| unsafe { Work::launch(launch, call, is_cooperative) };
        unsafe { change(graph.0, |nodes| nodes.set_launch(node, work)) }
    }

    unsafe fn launch_graph(&self, graph: GraphHandle, stream: StreamHandle) -> DriverResult {
        unsafe { submit("launch_graph", Work::replay(share(graph.0)), stream) }
    }

    unsafe fn destroy_graph(&self, graph: GraphHandle) -> DriverResult {
        unsafe { destroy::<Nodes>(graph.0) }
    }
}
