//! How a block writes its shared memory during a phase.

use core::ops::{Deref, Range};

use crate::group::{for_each_in_block, rank_and_threads};
use crate::{Atomic, AtomicValue, InMatrix, Pod, Scatter, block_threads, platform, scatter};

/// A [`Phased`](crate::Phased) array while the block writes it. Any thread may [`set`](Scatter::set) any element,
/// as in a [`Scatter`], and none can read.
#[derive(Clone, Copy, Debug)]
pub struct Writer<'phase, T>(pub(crate) Scatter<'phase, T>);

impl<'phase, T> Deref for Writer<'phase, T> {
    type Target = Scatter<'phase, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'phase, T: Pod> Writer<'phase, T> {
    /// Sets this thread's share of the elements to what `value` gives for their indices. When every
    /// thread of the block calls it, that fills the array.
    #[inline]
    pub fn fill(&self, mut value: impl FnMut(usize) -> T) {
        for_each_in_block(self.len(), |index| self.set(index, value(index)));
    }

    /// Returns the elements as atomics, for threads that update them at once.
    #[inline]
    pub fn atomics(&self) -> &'phase [Atomic<T>]
    where
        T: AtomicValue,
    {
        // SAFETY: during the phase, the elements are only used atomically.
        unsafe { core::slice::from_raw_parts(self.0.as_ptr().cast(), self.len()) }
    }
}

impl<'phase, T: Pod, const COLUMNS: usize> Writer<'phase, [T; COLUMNS]> {
    /// Returns one row of a tile, in which to set single elements.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    #[inline]
    #[track_caller]
    pub fn row(&self, index: usize) -> Scatter<'phase, T> {
        // SAFETY: the row is part of the array, and both are stored in units of one size.
        unsafe { Scatter::from_raw_parts(self.0.element(index).cast(), COLUMNS) }
    }

    /// Copies this thread's share of a tile of `matrix`: these `columns` of as many rows as the array
    /// has, from `top` on. What lies beyond the matrix becomes zeros. When every thread of the block
    /// calls it, that copies the whole tile.
    ///
    /// It moves 16 bytes at a time where the rows of both sides and the columns are aligned to that.
    ///
    /// # Panics
    ///
    /// If the array's rows are too short for the columns. They may be longer, as padding.
    #[doc(alias = "cp.async", alias = "memcpy_async")]
    #[inline]
    #[track_caller]
    pub fn load(&self, matrix: InMatrix<'_, T>, top: usize, columns: Range<usize>) {
        let (left, len) = (columns.start, columns.end.wrapping_sub(columns.start));
        assert!(len <= COLUMNS, "a tile's rows of {COLUMNS} cannot hold the columns {columns:?}");
        let (from, to) = (matrix.address(top, left), self.0.as_ptr());
        let copy = TileCopy { from, stride: matrix.width(), to, shape: (self.len(), len) };
        let piece = TileCopy::<T, COLUMNS>::PIECE;
        let is_aligned = piece * size_of::<T>() == 16
            && (COLUMNS | len | left | matrix.width()).is_multiple_of(piece)
            && matrix.address(0, 0).addr().is_multiple_of(16);
        let is_even = block_threads().is_multiple_of(len / piece);
        // SAFETY: the array has room, nothing reads it until the phase has waited for its copies,
        // and each case has what it needs.
        unsafe {
            if is_aligned && is_even && matrix.holds(top, left, copy.shape) {
                copy.whole();
            } else if is_aligned {
                copy.by_pieces(matrix.extent_from(top, left, copy.shape));
            } else {
                copy.by_elements(matrix.extent_from(top, left, copy.shape));
            }
        }
        // A copy may read until the phase ends, and any other matrix may be written before that.
        if !matrix.is_parameter() {
            platform::finish_copies();
        }
    }
}

/// A thread's share of the copy of a tile. An `extent` counts the rows and columns of it that lie
/// inside the matrix.
///
/// Each method needs `to` to have room for `shape`, and no thread to read it meanwhile.
struct TileCopy<T, const COLUMNS: usize> {
    from: *const T,
    stride: usize,
    to: *mut [T; COLUMNS],
    shape: (usize, usize),
}

impl<T: Pod, const COLUMNS: usize> TileCopy<T, COLUMNS> {
    /// The elements in 16 bytes.
    const PIECE: usize = if matches!(size_of::<T>(), 1..16) { 16 / size_of::<T>() } else { 1 };

    /// The usual case, in which a thread walks down one column of pieces with nothing to check.
    ///
    /// # Safety
    ///
    /// All pieces must be aligned and inside the matrix, and a row's must divide the block's threads.
    #[inline]
    unsafe fn whole(&self) {
        let (rank, threads) = rank_and_threads();
        let (rows, pieces) = (self.shape.0 as u32, (self.shape.1 / Self::PIECE) as u32);
        let (row, step) = (rank / pieces, platform::step(threads / pieces));
        let (mut from, mut to) = self.ends(row as usize, (rank % pieces) as usize * Self::PIECE);
        let mut start = 0;
        while start < rows {
            if start + row < rows {
                // SAFETY: the caller's promise.
                unsafe { platform::start_copy(from.cast(), true, to.cast()) };
            }
            from = from.wrapping_add(self.stride.wrapping_mul(step as usize));
            (to, start) = (to.wrapping_add(step as usize * COLUMNS), start + step);
        }
    }

    /// # Safety
    ///
    /// All pieces must be aligned, and so lie wholly inside the matrix or outside.
    #[inline]
    unsafe fn by_pieces(&self, extent: (usize, usize)) {
        // SAFETY: the caller's promise.
        self.for_each(Self::PIECE, extent, |from, is_inside, to| unsafe {
            platform::start_copy(from.cast(), is_inside, to.cast());
        });
    }

    #[inline]
    unsafe fn by_elements(&self, extent: (usize, usize)) {
        // SAFETY: the type's contract, and only what is inside is read.
        self.for_each(1, extent, |from, is_inside, to| unsafe {
            scatter::store(to, if is_inside { from.read() } else { T::zeroed() });
        });
    }

    /// Calls `each` with the source of each run of `len` elements, whether it is inside the matrix,
    /// and its destination. It is kept small, since the usual case pays for its registers too.
    #[inline]
    fn for_each(&self, len: usize, extent: (usize, usize), each: impl Fn(*const T, bool, *mut T)) {
        let ((rank, threads), runs) = (rank_and_threads(), (self.shape.1 / len) as u32);
        let (mut index, step) =
            (platform::pinned(rank, threads), platform::pinned(threads, u32::MAX));
        while index < self.shape.0 as u32 * runs {
            platform::keep_rolled();
            let (row, column) = ((index / runs) as usize, (index % runs) as usize * len);
            let (from, to) = self.ends(row, column);
            each(from, row < extent.0 && column < extent.1, to);
            index += step;
        }
    }

    #[inline]
    fn ends(&self, row: usize, column: usize) -> (*const T, *mut T) {
        let from = self.from.wrapping_add(row.wrapping_mul(self.stride)).wrapping_add(column);
        (from, self.to.wrapping_add(row).cast::<T>().wrapping_add(column))
    }
}
