//! The grid, block, shared memory and stream of a launch.

use simt_core::kernel::Shape;

use crate::{Dim3, GpuStream};

/// Whole warps on every device, and small enough for nearly every kernel.
const DEFAULT_BLOCK: u32 = 256;

/// How to launch a kernel. The default has no threads, so it is only a base for the other fields.
///
/// ```
/// # use simt::LaunchParams;
/// # let stream = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?.stream()?;
/// let tiles = LaunchParams::new((40, 30), (16, 16)).with_shared_mem(2048).on(&stream);
/// assert_eq!((tiles.blocks, tiles.threads), ((40, 30, 1), (16, 16, 1)));
/// assert_eq!(LaunchParams::for_elements(1000).blocks, (4, 1, 1));
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchParams<'a> {
    /// The blocks in the grid.
    pub blocks: (u32, u32, u32),
    /// The threads in a block.
    pub threads: (u32, u32, u32),
    /// Each block's dynamic shared memory, in bytes.
    pub shared_mem: u32,
    /// The stream to launch on, or `None` for the default stream.
    pub stream: Option<&'a GpuStream>,
}

impl<'a> LaunchParams<'a> {
    /// Makes a grid of `blocks` blocks of `threads` threads, each a number, a pair or a triple. A
    /// `usize` needs no cast, and never wraps: where a number does not fit, the launch is refused.
    #[inline]
    pub fn new(blocks: impl Into<Dim3>, threads: impl Into<Dim3>) -> Self {
        Self { blocks: blocks.into().into(), threads: threads.into().into(), ..Self::default() }
    }

    /// Makes a grid of at least `len` threads along x, in blocks of 256. It never wraps: where no
    /// grid is that large, the launch is refused.
    #[inline]
    pub fn for_elements(len: usize) -> Self {
        Self::covering(len, DEFAULT_BLOCK)
    }

    #[inline]
    pub(crate) fn covering(len: usize, threads: u32) -> Self {
        Self::new(len.div_ceil(threads as usize), threads)
    }

    /// Sets the stream to launch on.
    #[inline]
    #[must_use]
    pub fn on(self, stream: &'a GpuStream) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Sets each block's dynamic shared memory, in bytes.
    #[inline]
    #[must_use]
    pub fn with_shared_mem(self, shared_mem: u32) -> Self {
        Self { shared_mem, ..self }
    }

    #[inline]
    pub(crate) fn shape(self) -> Shape<'a> {
        Shape {
            blocks: self.blocks.into(),
            threads: self.threads.into(),
            shared_bytes: self.shared_mem,
            stream: self.stream.map(|stream| &**stream.core()),
        }
    }
}
