//! Gather, scatter and scatter-add along an axis.
//!
//! Each moves elements between a *table*, in which indices choose the places, and a *packed* tensor,
//! which is walked in order.

mod gather;
mod lookup;
mod scatter;
mod scatter_cpu;

use simt::{GpuStream, Result};

use crate::call::Call;
use crate::{DType, Input, OpLauncher, Operation, Output};

/// Places along one axis of a tensor, as `u32`, `i32` or `i64`.
///
/// An index that is negative, or not below the axis's extent, touches nothing and fails its launch:
/// the output is poisoned with an [`Error::KernelPanic`](simt::Error::KernelPanic) that names it.
#[derive(Clone, Copy, Debug)]
pub struct Indices<'a> {
    axis: usize,
    indices: Input<'a>,
    are_slices: bool,
}

impl<'a> Indices<'a> {
    /// Each index chooses a whole slice across the axis, such as a row of an embedding. The chosen
    /// elements have the tensor's shape, with that of the indices in place of the axis.
    #[doc(alias("index_select", "take", "embedding"))]
    pub fn slices(axis: usize, indices: impl Into<Input<'a>>) -> Self {
        Self { axis, indices: indices.into(), are_slices: true }
    }

    /// Each index chooses one element, as in `torch.gather`. The indices have the tensor's shape, with
    /// any extent along the axis, and the chosen elements have theirs.
    #[doc(alias("take_along_axis", "put_along_axis"))]
    pub fn elements(axis: usize, indices: impl Into<Input<'a>>) -> Self {
        Self { axis, indices: indices.into(), are_slices: false }
    }
}

impl OpLauncher {
    /// Copies the chosen elements of `x` to the output. An index out of range gives zeros, and [an
    /// error](Indices) at a later wait.
    ///
    /// ```
    /// # use simt_ops::{Indices, Input, Layout, OpLauncher};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (table, rows) = (gpu.buffer_from_slice(&[0u8, 1, 10, 11, 20, 21])?, Layout::contiguous(&[3, 2])?);
    /// let (tokens, mut y) = (gpu.buffer_from_slice(&[2u32, 0])?, gpu.zeroed::<u8>(4)?);
    /// ops.launch_gather(&stream, &mut y, Input::new(&table, &rows), Indices::slices(0, &tokens))?;
    /// assert_eq!(y.to_vec()?, [20, 21, 0, 1]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if `x` lacks the axis, the shapes do not fit, or the output overlaps an input at all.
    #[track_caller]
    pub fn launch_gather<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        indices: Indices<'a>,
    ) -> Result<()> {
        let call = Call { ops: self, stream, algorithm: gather::algorithm() };
        gather::launch(call, &output.into(), &x.into(), indices)
    }

    /// Copies `x` to the chosen elements of the output, and leaves its others. Where indices repeat, the
    /// last in row-major order wins. One out of range is skipped, and is [an error](Indices) at a later
    /// wait.
    ///
    /// `x` is broadcast to the shape of the chosen elements. A plain buffer of as many takes that shape.
    ///
    /// # Errors
    ///
    /// Also if the output lacks the axis, the shapes do not fit, or the output overlaps an input at all.
    #[doc(alias("index_copy", "index_put"))]
    #[track_caller]
    pub fn launch_scatter<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        indices: Indices<'a>,
    ) -> Result<()> {
        let call = Call { ops: self, stream, algorithm: scatter::copying() };
        scatter::launch(call, false, &output.into(), &x.into(), indices)
    }

    /// As [`launch_scatter`](Self::launch_scatter), but adds to the chosen elements. The order of each
    /// sum depends only on the indices and their layout, so every run on every back end gives the same bits.
    ///
    /// ```
    /// # use simt_ops::{Indices, OpLauncher};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (bins, one) = (gpu.buffer_from_slice(&[2u32, 0, 2, 2])?, gpu.buffer_from_slice(&[1f32])?);
    /// let mut counts = gpu.zeroed::<f32>(3)?;
    /// ops.launch_scatter_add(&stream, &mut counts, &one, Indices::slices(0, &bins))?;
    /// assert_eq!(counts.to_vec()?, [1.0, 0.0, 3.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[doc(alias("index_add", "segment_sum"))]
    #[track_caller]
    pub fn launch_scatter_add<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        indices: Indices<'a>,
    ) -> Result<()> {
        let output = output.into();
        let call = Call { ops: self, stream, algorithm: scatter::adding(output.0.dtype) };
        scatter::launch(call, true, &output, &x.into(), indices)
    }
}

impl Operation {
    /// Returns what [`launch_gather`](OpLauncher::launch_gather) runs. It moves bytes, and so serves
    /// every type.
    pub fn gather() -> Self {
        gather::algorithm().into()
    }

    /// The same for [`launch_scatter`](OpLauncher::launch_scatter). It brings the sort that it needs,
    /// except that 2³² indices in a line, or an axis that long, take a [sort of
    /// pairs](Self::sort_pairs) of `i64`.
    pub fn scatter() -> Self {
        scatter::copying().into()
    }

    /// Returns what [`launch_scatter_add`](OpLauncher::launch_scatter_add) runs, with the same sort.
    pub fn scatter_add(dtype: DType) -> Result<Self> {
        Ok(scatter::adding(dtype).into())
    }
}
