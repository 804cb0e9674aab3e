//! What an operation reads and writes: buffers with layouts, and scalars.

use std::ops::Range;
use std::{fmt, slice};

use simt::{
    BufferUse, Error, GpuBuffer, GpuSlice, GpuSliceMut, ManagedBuffer, PinnedBuffer, Result,
};

use crate::dtype::Scalar;
use crate::{DType, Element, Layout};

/// Elements of a buffer that is borrowed for `'a`, aligned for their type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View<'a> {
    pub used: BufferUse<'a>,
    pub dtype: DType,
    /// The buffer's length, which the layout has not been checked against.
    pub buffer_len: usize,
    /// `None` stands for the whole buffer.
    pub layout: Option<&'a Layout>,
}

impl<'a> View<'a> {
    fn of_bytes(
        used: BufferUse<'a>,
        bytes: usize,
        dtype: DType,
        layout: &'a Layout,
    ) -> Result<Self> {
        if !used.as_ptr().addr().is_multiple_of(dtype.size()) {
            let reason = format!("their address is not a multiple of {}", dtype.size());
            return Err(Error::invalid_argument(format!("take bytes as {dtype}"), reason));
        }
        Ok(Self { used, dtype, buffer_len: bytes / dtype.size(), layout: Some(layout) })
    }

    /// Checks that the view has this type, and lies within its buffer.
    #[inline]
    pub fn check(&self, name: impl fmt::Display, dtype: DType) -> Result<(), String> {
        if self.dtype != dtype {
            return Err(format!("{name} is {} and must be {dtype}", self.dtype));
        }
        if let Some(layout) = self.layout.filter(|layout| layout.reach().end > self.buffer_len) {
            let (needed, len) = (layout.reach().end, self.buffer_len);
            return Err(format!(
                "{name} has {layout}, which needs a buffer of {needed} elements, and its own has {len}"
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.map_or(slice::from_ref(&self.buffer_len), Layout::shape)
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.layout.map_or(&[1], Layout::strides)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.layout.map_or(self.buffer_len, Layout::len)
    }

    /// Returns the range of the buffer that the view spans, from its lowest element to just past
    /// its highest.
    #[inline]
    pub fn reach(&self) -> Range<usize> {
        self.layout.map_or(0..self.buffer_len, Layout::reach)
    }

    /// Returns the address of the buffer's element at this index.
    #[inline]
    pub fn address(&self, index: usize) -> usize {
        self.used.as_ptr().expose_provenance().wrapping_add(index.wrapping_mul(self.dtype.size()))
    }

    /// Returns the address of the element at `[0, 0, ..]`.
    #[inline]
    pub fn first(&self) -> usize {
        self.address(self.layout.map_or(0, Layout::offset))
    }
}

/// What an operation reads: a tensor, a scalar, or [its own output](Self::IN_PLACE).
///
/// ```
/// use simt_ops::{BinaryOp, Input, OpLauncher};
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let mut x = gpu.buffer_from_slice(&[1f32, 2.0])?;
/// ops.launch_binary(&stream, BinaryOp::Mul, &mut x, Input::IN_PLACE, 10f32)?;
/// assert_eq!(x.to_vec()?, [10.0, 20.0]);
/// # Ok::<(), simt::Error>(())
/// ```
///
/// | From | It is |
/// |---|---|
/// | A `&` of any buffer, or a view | One dimension, of all its elements |
/// | [`Input::new`] | A tensor with any layout |
/// | A number | A scalar. It is rounded to a float type, and an integer type must hold it exactly |
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(pub(crate) Source<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Tensor(View<'a>),
    Scalar(Scalar, DType),
    Output,
}

impl<'a> Input<'a> {
    /// The output's own elements, as they are before the operation.
    pub const IN_PLACE: Self = Self(Source::Output);

    /// Makes a tensor within a buffer. The launch checks that it fits.
    #[inline]
    pub fn new<T: Element>(buffer: impl Into<GpuSlice<'a, T>>, layout: &'a Layout) -> Self {
        Self::of(buffer.into(), Some(layout))
    }

    /// As [`new`](Self::new), where the type is known only at run time.
    ///
    /// # Errors
    ///
    /// If the bytes are not aligned for it.
    pub fn from_bytes(
        bytes: impl Into<GpuSlice<'a, u8>>,
        dtype: DType,
        layout: &'a Layout,
    ) -> Result<Self> {
        let bytes = bytes.into();
        let view = View::of_bytes(BufferUse::read(bytes), bytes.len(), dtype, layout)?;
        Ok(Self(Source::Tensor(view)))
    }

    #[inline]
    fn of<T: Element>(slice: GpuSlice<'a, T>, layout: Option<&'a Layout>) -> Self {
        let (buffer_len, used) = (slice.len(), BufferUse::read(slice));
        Self(Source::Tensor(View { used, dtype: T::DTYPE, buffer_len, layout }))
    }

    #[inline]
    pub(crate) fn dtype(&self, output: &Output<'_>) -> DType {
        match self.0 {
            Source::Tensor(View { dtype, .. }) | Source::Scalar(_, dtype) => dtype,
            Source::Output => output.0.dtype,
        }
    }
}

impl<T: Element> From<T> for Input<'_> {
    #[inline]
    fn from(value: T) -> Self {
        Self(Source::Scalar(value.to_scalar(), T::DTYPE))
    }
}

/// Where an operation writes: a `&mut` of any buffer, a view, or a tensor from [`Output::new`].
///
/// The inputs are broadcast to its shape. A buffer with no layout is contiguous: it takes the shape
/// of the inputs if that has as many elements, and is otherwise one-dimensional. For a [fused
/// reduction](crate::Operation::fused_reduce) it is always one-dimensional.
///
/// ```
/// use simt_ops::{Layout, OpLauncher, Output, UnaryOp};
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let mut matrix = gpu.zeroed::<f32>(4)?;
/// let diagonal = Layout::new(&[2], &[3], 0)?;
/// ops.launch_unary(&stream, UnaryOp::Copy, Output::new(&mut matrix, &diagonal), 1f32)?;
/// assert_eq!(matrix.to_vec()?, [1.0, 0.0, 0.0, 1.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct Output<'a>(pub(crate) View<'a>);

impl<'a> Output<'a> {
    /// Makes a tensor within a buffer. The launch checks that it fits, and that no two of its
    /// elements share an address.
    #[inline]
    pub fn new<T: Element>(buffer: impl Into<GpuSliceMut<'a, T>>, layout: &'a Layout) -> Self {
        Self::of(buffer.into(), Some(layout))
    }

    /// As [`new`](Self::new), where the type is known only at run time.
    ///
    /// # Errors
    ///
    /// If the bytes are not aligned for it.
    pub fn from_bytes(
        bytes: impl Into<GpuSliceMut<'a, u8>>,
        dtype: DType,
        layout: &'a Layout,
    ) -> Result<Self> {
        let bytes = bytes.into();
        let len = bytes.len();
        View::of_bytes(BufferUse::write(bytes), len, dtype, layout).map(Self)
    }

    #[inline]
    fn of<T: Element>(slice: GpuSliceMut<'a, T>, layout: Option<&'a Layout>) -> Self {
        let (buffer_len, used) = (slice.len(), BufferUse::write(slice));
        Self(View { used, dtype: T::DTYPE, buffer_len, layout })
    }
}

macro_rules! whole_buffers {
    ($($buffer:ty),*) => {
        $(whole_buffers!(Input: &'a $buffer); whole_buffers!(Output: &'a mut $buffer);)*
    };
    ($operand:ident: $source:ty) => {
        impl<'a, T: Element> From<$source> for $operand<'a> {
            #[inline]
            fn from(source: $source) -> Self {
                Self::of(source.into(), None)
            }
        }
    };
}

whole_buffers!(GpuBuffer<T>, PinnedBuffer<T>, ManagedBuffer<T>, GpuSliceMut<'_, T>);
whole_buffers!(Input: GpuSlice<'a, T>);
whole_buffers!(Input: &'a GpuSlice<'_, T>);
whole_buffers!(Output: GpuSliceMut<'a, T>);
