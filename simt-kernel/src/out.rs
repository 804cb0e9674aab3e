//! Outputs that give each thread only its own elements.
//!
//! Every thread of a launch holds a view of the same memory. That is sound because who owns an
//! element follows from the launch alone: nothing that a kernel computes can change it, and a view
//! cannot be turned into one that shares the elements out differently.

use core::marker::PhantomData;
use core::ops::{Index, IndexMut};

use crate::{block_dim, global_index, global_position, grid_dim, grid_threads, platform};

/// `next`, `next + step` and so on, below `end`. Launches have at most `isize::MAX` threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stride {
    next: usize,
    step: usize,
    end: usize,
    /// Whether to count in 32 bits, which hold the sum of a `step` and an `end` of 31.
    is_short: bool,
}

impl Stride {
    #[inline]
    pub(crate) fn new(first: usize, step: usize, end: usize) -> Self {
        Self { next: first, step, end: end.min(isize::MAX as usize), is_short: false }
    }

    /// As [`new`](Self::new), for a `step` and an `end` that count elements in memory. Those are far
    /// too few for [`ahead`](Self::ahead) to overflow.
    #[inline]
    pub(crate) fn in_memory(first: usize, step: usize, end: usize) -> Self {
        Self { next: first, step, end, is_short: false }
    }

    /// Returns the index that follows `count` others, up to 64. It may lie beyond the end.
    #[inline]
    pub(crate) fn ahead(self, count: usize) -> usize {
        self.next + self.step * count
    }

    /// Returns the stride without its first `count` indices.
    #[inline]
    pub(crate) fn without(self, count: usize) -> Self {
        Self { next: self.ahead(count), ..self }
    }

    #[inline]
    pub(crate) fn over_grid(len: usize) -> Self {
        let is_short = platform::is_compact() && len >> 31 == 0;
        Self { next: global_index(), step: grid_threads(), end: len, is_short }
    }

    #[inline]
    fn advance(&mut self) -> usize {
        let (index, next) = (self.next, self.next + self.step);
        self.next = if self.is_short { platform::low_half(next) as usize } else { next };
        index
    }

    /// The first test is the usual case, and spares it a division.
    #[inline]
    fn contains(self, index: usize) -> bool {
        index < self.end && (index == self.next || index.checked_rem(self.step) == Some(self.next))
    }
}

impl Iterator for Stride {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        (self.next < self.end).then(|| self.advance())
    }

    /// LLVM threads no jumps for a GPU, so a loop over `next` keeps its `Option` in registers.
    #[inline]
    fn fold<B, F: FnMut(B, usize) -> B>(mut self, mut total: B, mut each: F) -> B {
        while self.next < self.end {
            total = each(total, self.advance());
        }
        total
    }
}

/// Panics as a slice's index does.
#[inline]
#[track_caller]
pub(crate) fn check_bounds(index: usize, len: usize) {
    assert!(index < len, "index out of bounds: the len is {len} but the index is {index}");
}

/// An output of which each thread owns the element at [`global_index`], and every
/// [`grid_threads`]th after it. A launch passes it as `&mut buffer`.
///
/// Indexing an element of another thread panics.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// fn double(mut values: Out<f32>) {
///     for (_, value) in values.iter_mut() {
///         *value *= 2.0;
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Out<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Out<'a, T> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    #[inline]
    pub fn new(elements: &'a mut [T]) -> Self {
        // SAFETY: the borrow is exclusive.
        unsafe { Self::from_raw_parts(elements.as_mut_ptr(), elements.len()) }
    }

    /// Returns a view of the `len` elements at `start`.
    ///
    /// # Safety
    ///
    /// `start` must not be null, the elements must be initialised and writable for `'a`, and nothing
    /// else may touch those that this thread owns.
    #[inline]
    pub unsafe fn from_raw_parts(start: *mut T, len: usize) -> Self {
        // SAFETY: the caller's promise. An `Option` of an element would otherwise test this.
        unsafe { core::hint::assert_unchecked(!start.is_null()) };
        Self { start, len, borrow: PhantomData }
    }

    /// Returns the number of elements, those of all threads together.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the output has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the element at [`global_index`], unless this thread lies beyond the end.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        let index = global_index();
        // SAFETY: it is in bounds, and no other thread has this index.
        (index < self.len).then(|| unsafe { &mut *self.start.add(index) })
    }

    /// Returns each element that this thread owns, with its index. A kernel that writes them all
    /// fills the output, however small the grid.
    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        let start = self.start;
        // SAFETY: the stride yields this thread's indices in bounds, and each of them once.
        Stride::over_grid(self.len).map(move |index| (index, unsafe { &mut *start.add(index) }))
    }

    #[inline]
    #[track_caller]
    fn own(&self, index: usize) -> *mut T {
        check_bounds(index, self.len);
        let owned = Stride::over_grid(self.len).contains(index);
        assert!(owned, "element {index} of the output belongs to another thread");
        // SAFETY: it is in bounds.
        unsafe { self.start.add(index) }
    }
}

impl<T> Index<usize> for Out<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        // SAFETY: no other thread touches an element that this one owns.
        unsafe { &*self.own(index) }
    }
}

impl<T> IndexMut<usize> for Out<'_, T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        // SAFETY: as in `index`, and `self` is borrowed exclusively.
        unsafe { &mut *self.own(index) }
    }
}

/// An output of rows, of which each thread owns the element at its [`global_position`]. A grid
/// that is smaller than the output is repeated over it, and threads with a z above 0 own nothing.
/// A launch passes it as `(&mut buffer, width)`.
///
/// It is indexed by `(x, y)`. Indexing an element of another thread panics.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// pub fn ramp(mut image: Out2d<u32>) {
///     for ((x, y), pixel) in image.iter_mut() {
///         *pixel = (10 * y + x) as u32;
///     }
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let mut image = gpu.zeroed::<u32>(4)?;
/// ramp::load_on(&gpu)?.launch(simt::LaunchParams::new(1, (2, 2)), ((&mut image, 2),))?;
/// assert_eq!(image.to_vec()?, [0, 1, 10, 11]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct Out2d<'a, T> {
    start: *mut T,
    width: usize,
    height: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Out2d<'a, T> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    ///
    /// # Panics
    ///
    /// If they are not a whole number of rows.
    #[inline]
    #[track_caller]
    pub fn new(elements: &'a mut [T], width: usize) -> Self {
        let height = crate::tiles::whole_rows(elements.len(), width);
        // SAFETY: the borrow is exclusive, and holds this many rows.
        unsafe { Self::from_raw_parts(elements.as_mut_ptr(), width, height) }
    }

    /// Returns a view of the `height` rows of `width` elements at `start`.
    ///
    /// # Safety
    ///
    /// As for [`Out::from_raw_parts`].
    #[inline]
    pub unsafe fn from_raw_parts(start: *mut T, width: usize, height: usize) -> Self {
        // SAFETY: as in `Out::from_raw_parts`.
        unsafe { core::hint::assert_unchecked(!start.is_null()) };
        Self { start, width, height, borrow: PhantomData }
    }

    /// Returns the number of elements in a row.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Returns the number of rows.
    #[inline]
    pub fn height(&self) -> usize {
        self.height
    }

    /// Returns the element at [`global_position`], unless this thread lies outside the output.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        let (x, y, z) = global_position();
        let inside = x < self.width && y < self.height && z == 0;
        // SAFETY: it is in bounds, and no other thread has this position.
        inside.then(|| unsafe { &mut *self.start.add(y * self.width + x) })
    }

    /// Returns each element that this thread owns, with its `(x, y)`.
    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = ((usize, usize), &mut T)> {
        let (start, width) = (self.start, self.width);
        let (columns, rows) = self.strides();
        rows.flat_map(move |y| {
            // SAFETY: the strides yield this thread's positions in bounds, and each of them once.
            columns.map(move |x| ((x, y), unsafe { &mut *start.add(y * width + x) }))
        })
    }

    /// This thread's columns and rows.
    #[inline]
    fn strides(&self) -> (Stride, Stride) {
        let ((x, y, z), grid, block) = (global_position(), grid_dim(), block_dim());
        let height = if z == 0 { self.height } else { 0 };
        (
            Stride::new(x, grid.x as usize * block.x as usize, self.width),
            Stride::new(y, grid.y as usize * block.y as usize, height),
        )
    }

    #[inline]
    #[track_caller]
    fn own(&self, (x, y): (usize, usize)) -> *mut T {
        let (width, height) = (self.width, self.height);
        assert!(x < width && y < height, "({x}, {y}) is outside the {width}x{height} output");
        let (columns, rows) = self.strides();
        let owned = columns.contains(x) && rows.contains(y);
        assert!(owned, "element ({x}, {y}) of the output belongs to another thread");
        // SAFETY: it is in bounds.
        unsafe { self.start.add(y * width + x) }
    }
}

impl<T> Index<(usize, usize)> for Out2d<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, position: (usize, usize)) -> &T {
        // SAFETY: no other thread touches an element that this one owns.
        unsafe { &*self.own(position) }
    }
}

impl<T> IndexMut<(usize, usize)> for Out2d<'_, T> {
    #[inline]
    fn index_mut(&mut self, position: (usize, usize)) -> &mut T {
        // SAFETY: as in `index`, and `self` is borrowed exclusively.
        unsafe { &mut *self.own(position) }
    }
}

/// An output cut into chunks of one length, which threads own as they own an [`Out`]'s elements. A
/// launch passes it as `(&mut buffer, chunk_len)`.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// pub fn number_rows(mut rows: OutChunks<u32>) {
///     for (index, row) in rows.iter_mut() {
///         row.fill(index as u32);
///     }
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let mut rows = gpu.zeroed::<u32>(6)?;
/// number_rows::load_on(&gpu)?.launch(simt::LaunchParams::for_elements(2), ((&mut rows, 3),))?;
/// assert_eq!(rows.to_vec()?, [0, 0, 0, 1, 1, 1]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct OutChunks<'a, T>(Out2d<'a, T>);

impl<'a, T> OutChunks<'a, T> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    ///
    /// # Panics
    ///
    /// If they are not a whole number of chunks.
    #[inline]
    #[track_caller]
    pub fn new(elements: &'a mut [T], chunk_len: usize) -> Self {
        Self(Out2d::new(elements, chunk_len))
    }

    /// Returns a view of the `count` chunks of `chunk_len` elements at `start`.
    ///
    /// # Safety
    ///
    /// As for [`Out::from_raw_parts`].
    #[inline]
    pub unsafe fn from_raw_parts(start: *mut T, chunk_len: usize, count: usize) -> Self {
        // SAFETY: the caller's promise; the inner view only keeps the numbers.
        Self(unsafe { Out2d::from_raw_parts(start, chunk_len, count) })
    }

    /// Returns the number of elements in a chunk.
    #[inline]
    pub fn chunk_len(&self) -> usize {
        self.0.width
    }

    /// Returns the number of chunks, those of all threads together.
    #[inline]
    pub fn chunk_count(&self) -> usize {
        self.0.height
    }

    /// Returns the chunk at [`global_index`], unless this thread lies beyond the last.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut [T]> {
        self.iter_mut().next().map(|(_, chunk)| chunk)
    }

    /// Returns each chunk that this thread owns, with its index among the chunks.
    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut [T])> {
        let (start, len) = (self.0.start, self.0.width);
        Stride::over_grid(self.0.height).map(move |index| {
            // SAFETY: the stride yields this thread's chunks in bounds, and each of them once.
            (index, unsafe { core::slice::from_raw_parts_mut(start.add(index * len), len) })
        })
    }
}
