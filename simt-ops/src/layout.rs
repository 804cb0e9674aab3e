//! Where a tensor's elements lie in a buffer.

use std::fmt;
use std::ops::Range;

use simt::{Error, Result};
use smallvec::SmallVec;

/// A shape or strides. Up to 8 dimensions need no heap.
pub(crate) type Dims<T> = SmallVec<[T; 8]>;

/// A shape, with strides and an offset that are counted in elements.
///
/// Strides may be zero or negative. Any number of dimensions will do, including none, as long as an
/// operation has at most 8 left after merging those that are contiguous in all its operands.
///
/// ```
/// # use simt_ops::Layout;
/// let image = Layout::contiguous(&[480, 640, 3])?;
/// let planes = image.narrow(1, 100..200)?.permute(&[2, 0, 1])?;
/// assert_eq!(planes, Layout::new(&[3, 480, 100], &[1, 1920, 3], 300)?);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Dims<usize>,
    strides: Dims<isize>,
    offset: usize,
    len: usize,
    /// From the lowest element to just past the highest; `0..0` if there are none.
    reach: Range<usize>,
    is_contiguous: bool,
}

fn refuse(reason: String) -> Error {
    Error::invalid_argument("make a layout", reason)
}

/// Returns the number of elements, if that of the extents that are not 0 fits in an `isize`.
pub(crate) fn volume(shape: &[usize]) -> Option<usize> {
    let product = shape.iter().try_fold(1, |len: usize, &extent| len.checked_mul(extent.max(1)));
    let product = product.filter(|&len| isize::try_from(len).is_ok())?;
    Some(if shape.contains(&0) { 0 } else { product })
}

impl Layout {
    /// Makes a row-major layout that starts at the start of the buffer. An empty shape has one
    /// element.
    ///
    /// # Errors
    ///
    /// If it has more than `isize::MAX` elements.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let mut strides: Dims<isize> = shape.iter().map(|_| 1).collect();
        for axis in (1..shape.len()).rev() {
            // A product that wraps is refused below.
            strides[axis - 1] = strides[axis].wrapping_mul(shape[axis].max(1) as isize);
        }
        Self::new(shape, &strides, 0)
    }

    /// Makes a layout whose element `[i, j, ..]` lies at
    /// `offset + i * strides[0] + j * strides[1] + ..`.
    ///
    /// # Errors
    ///
    /// If the two lists differ in length, or an element would lie below 0 or beyond `isize::MAX`.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        if shape.len() != strides.len() {
            return Err(refuse(format!("the shape {shape:?} cannot have the strides {strides:?}")));
        }
        let len = volume(shape)
            .ok_or_else(|| refuse(format!("the shape {shape:?} has too many elements")))?;
        // The extents add up to less than 2^64, so these cannot overflow.
        let (mut lowest, mut highest) = (offset as i128, offset as i128);
        let (mut is_contiguous, mut dense_stride) = (true, 1);
        for (&extent, &stride) in shape.iter().zip(strides).rev().filter(|(extent, _)| **extent > 1)
        {
            *(if stride < 0 { &mut lowest } else { &mut highest }) +=
                (extent - 1) as i128 * stride as i128;
            is_contiguous &= stride == dense_stride;
            dense_stride *= extent as isize;
        }
        if len > 0 && (lowest < 0 || highest >= isize::MAX as i128) {
            return Err(refuse(format!(
                "the shape {shape:?} with strides {strides:?} and offset {offset} reaches elements \
                 {lowest} to {highest}, which no buffer has"
            )));
        }
        let reach = if len == 0 { 0..0 } else { lowest as usize..highest as usize + 1 };
        let (shape, strides) = (Dims::from_slice(shape), Dims::from_slice(strides));
        Ok(Self { shape, strides, offset, len, reach, is_contiguous: is_contiguous || len == 0 })
    }

    /// Returns the extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Returns the distance between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Returns where the first element lies.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Returns the number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether some extent is 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns whether the elements follow each other in row-major order, from the offset on.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_contiguous
    }

    /// Returns the same elements, where axis `i` is this layout's `axes[i]`.
    ///
    /// # Errors
    ///
    /// Unless `axes` names each axis once.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || (0..rank).any(|axis| !axes.contains(&axis)) {
            return Err(refuse(format!("{axes:?} is not an order of the axes of {self}")));
        }
        let shape: Dims<_> = axes.iter().map(|&axis| self.shape[axis]).collect();
        let strides: Dims<_> = axes.iter().map(|&axis| self.strides[axis]).collect();
        Self::new(&shape, &strides, self.offset)
    }

    /// Returns the same elements, with two axes swapped.
    ///
    /// # Errors
    ///
    /// If it lacks either.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.extent(a.max(b))?;
        let mut axes: Dims<_> = (0..self.shape.len()).collect();
        axes.swap(a, b);
        self.permute(&axes)
    }

    /// Returns the elements within a range along one axis.
    ///
    /// # Errors
    ///
    /// If it lacks the axis, or some of the range.
    pub fn narrow(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        if range.end > self.extent(axis)? || range.start > range.end {
            return Err(refuse(format!("{range:?} is not within axis {axis} of {self}")));
        }
        let mut shape = self.shape.clone();
        shape[axis] = range.len();
        let skipped =
            if shape.contains(&0) { 0 } else { range.start as isize * self.strides[axis] };
        Self::new(&shape, &self.strides, self.offset.wrapping_add_signed(skipped))
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        self.shape.get(axis).copied().ok_or_else(|| refuse(format!("{self} has no axis {axis}")))
    }

    #[inline]
    pub(crate) fn reach(&self) -> Range<usize> {
        self.reach.clone()
    }
}

/// Prints as `shape [2, 3] with strides [3, 1] and offset 0`.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape, strides, offset, .. } = self;
        write!(f, "shape {shape:?} with strides {strides:?} and offset {offset}")
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({self})")
    }
}
