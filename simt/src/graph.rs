//! Graphs: work that is recorded once and replayed with one call.

use std::ffi::c_void;
use std::sync::Arc;

use simt_core::graph::Graph;

use crate::{Error, Gpu, GpuStream, Result};

/// Launches, copies and fills, recorded in order. A replay costs about as much as one launch.
///
/// The graph keeps its buffers and modules alive, and each replay is ordered with their other uses.
/// Values, such as a kernel's scalar arguments, are those of the capture.
///
/// ```
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// let (mut input, mut output) = (gpu.zeroed::<u32>(2)?, gpu.zeroed::<u32>(2)?);
/// let graph = gpu.capture(|stream| stream.copy(&mut output, &input))?;
///
/// input.upload(&[4, 5])?;
/// graph.replay()?;
/// assert_eq!(output.to_vec()?, [4, 5]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct GpuGraph(Graph);

impl Gpu {
    /// As [`GpuGraph::capture`], on this device.
    pub fn capture(&self, body: impl FnOnce(&GpuStream) -> Result<()>) -> Result<GpuGraph> {
        self.try_capture(body)
    }

    /// As [`capture`](Self::capture), for a body with an error type of its own.
    pub fn try_capture<E: From<Error>>(
        &self,
        body: impl FnOnce(&GpuStream) -> Result<(), E>,
    ) -> Result<GpuGraph, E> {
        Graph::capture(self.core(), |stream| body(&GpuStream::of(stream))).map(GpuGraph)
    }
}

impl GpuGraph {
    /// Records, without running it, all the work that `body` gives the current device from this
    /// thread, whichever stream it names. Other libraries must use the stream that `body` is passed.
    ///
    /// `body` may allocate and drop buffers; device memory that it makes zeroed is zeroed again by each
    /// replay. A device has one capture at a time, and a second thread's waits its turn.
    ///
    /// # Errors
    ///
    /// What `body` returns. Inside it, anything that waits is [`Error::NotAllowed`]: `sync`, copies
    /// from and to slices, events, callbacks, replays and other captures.
    #[doc(alias("cuStreamBeginCapture", "hipStreamBeginCapture"))]
    pub fn capture(body: impl FnOnce(&GpuStream) -> Result<()>) -> Result<Self> {
        Gpu::current()?.capture(body)
    }

    /// Enqueues the recorded work on the default stream.
    ///
    /// # Errors
    ///
    /// [`Error::NotAllowed`] while the host has one of its pinned or managed buffers open in a way
    /// that would race.
    #[doc(alias("cuGraphLaunch", "hipGraphLaunch"))]
    pub fn replay(&self) -> Result<()> {
        self.0.replay(None)
    }

    /// As [`replay`](Self::replay), on this stream.
    pub fn replay_on(&self, stream: &GpuStream) -> Result<()> {
        self.0.replay(Some(stream.core()))
    }

    /// Returns the device that the graph belongs to.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(Arc::clone(self.0.device()))
    }

    /// Returns the `CUgraphExec` or `hipGraphExec_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw().as_ptr()
    }
}
