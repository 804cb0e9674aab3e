//! Graphs: work that is recorded once and replayed with one call.

use std::ffi::c_void;
use std::sync::Arc;

use simt_core::graph::Graph;

use crate::{Error, Gpu, GpuStream, Result};

/// Launches, copies and fills, recorded once. A replay costs about as much as one launch.
///
/// A replay gives the result of program order, but work that shares no memory runs side by side.
/// That holds for copies, fills, operations, safe Rust kernels, and kernels that are
/// [assumed to be tracked](crate::Kernel::assume_tracked). All other work waits for what came before
/// it, and is waited for by what comes after.
///
/// The graph keeps its buffers and modules alive, and each replay is ordered with their other uses.
/// Values, such as a kernel's scalar arguments, are those of the capture until an
/// [`update`](Self::update).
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

    /// Puts the launches that `body` makes in the place of those that were captured with this
    /// [label](GpuStream::label), one for one and in order. They are checked as any launch is, and do
    /// not run. Their scalars, buffers and grids may differ from the captured ones, but not their
    /// kernels, nor which of them have no blocks. Replays that are already enqueued stay as they were.
    ///
    /// ```
    /// # use simt::{Kernel, LaunchParams};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let module = gpu.load(&simt_test_conformance::KERNELS)?;
    /// let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    /// let (x, y) = (gpu.buffer_from_slice(&[1.0])?, gpu.zeroed(1)?);
    /// // SAFETY: saxpy touches the first element of x and y.
    /// let add = |a: f32| unsafe { saxpy.launch(LaunchParams::new(1, 1), (1, a, &x, &y)) };
    ///
    /// let mut graph = gpu.capture(|stream| stream.label("add", || add(1.0)))?;
    /// graph.replay()?;
    /// graph.update("add", || add(10.0))?;
    /// graph.replay()?;
    /// assert_eq!(y.to_vec()?, [11.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// What `body` returns, in which fills, copies and anything that waits are [`Error::NotAllowed`].
    /// [`Error::InvalidArgument`] for an unknown label, another kernel, another number of launches, or
    /// a buffer that the capture made after that launch, in reused memory. The graph is then as it was.
    /// If the driver itself fails, every later replay returns that error.
    #[doc(alias("cuGraphExecKernelNodeSetParams", "hipGraphExecKernelNodeSetParams"))]
    pub fn update(&mut self, label: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.try_update(label, body)
    }

    /// As [`update`](Self::update), for a body with an error type of its own.
    pub fn try_update<E: From<Error>>(
        &mut self,
        label: &str,
        body: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        self.0.update(label, body)
    }

    /// Returns how many branches, which run side by side, the capture shared its work out among.
    /// With 1, it is all in one line.
    pub fn branches(&self) -> usize {
        self.0.branches()
    }

    /// Returns the device that the graph belongs to.
    pub fn gpu(&self) -> Gpu {
        Gpu::of(Arc::clone(self.0.device()))
    }

    /// Returns the `CUgraphExec` or `hipGraphExec_t`. An update may replace it.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw().as_ptr()
    }
}
