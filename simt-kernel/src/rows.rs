//! Outputs whose rows or values belong to a warp, a block or the grid.
//!
//! As in `out`, each element has one thread that may touch it, which follows from the launch alone.

use core::marker::PhantomData;
use core::ops::Range;

use crate::group::Place;
use crate::out::Stride;
use crate::{Owner, unroll};

/// An output cut into rows of one length, each of which belongs to a warp or a block. The last row
/// may be shorter, so they also serve as chunks. A launch passes it as `(&mut buffer, row_len)`.
///
/// Owners take the rows in turn, so any grid covers the output. The threads of an owner take the
/// elements of its [`Row`] in turn.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// /// Divides each row by its sum.
/// #[kernel]
/// fn normalise(x: &[f32], mut y: OutRows<f32, ByWarp>) {
///     for (_, mut row) in y.iter_mut() {
///         let (x, own) = (&x[row.range()], row.read(x).sum());
///         let sum: f32 = warp::reduce(own, |a, b| a + b);
///         row.fill(|column| x[column] / sum);
///     }
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (x, mut y) = (gpu.buffer_from_slice(&[1.0, 3.0, 2.0, 2.0, 7.0])?, gpu.zeroed(5)?);
/// normalise::load_on(&gpu)?.launch(simt::LaunchParams::new(1, 64), (&x, (&mut y, 2)))?;
/// assert_eq!(y.to_vec()?, [0.25, 0.75, 0.5, 0.5, 1.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct OutRows<'a, T, O> {
    start: *mut T,
    len: usize,
    row_len: usize,
    rows: usize,
    borrow: PhantomData<(&'a mut [T], O)>,
}

impl<'a, T, O: Owner> OutRows<'a, T, O> {
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    ///
    /// # Panics
    ///
    /// If there are elements, and `row_len` is 0.
    #[inline]
    #[track_caller]
    pub fn new(elements: &'a mut [T], row_len: usize) -> Self {
        let Some(rows) = count_rows(elements.len(), row_len) else { panic!("the rows are empty") };
        // SAFETY: the borrow is exclusive.
        unsafe { Self::from_raw_parts(elements.as_mut_ptr(), elements.len(), row_len, rows) }
    }

    /// # Safety
    ///
    /// As for `Out::from_raw_parts`, and `rows` must be what [`count_rows`] gives.
    #[inline]
    pub(crate) unsafe fn from_raw_parts(
        start: *mut T,
        len: usize,
        row_len: usize,
        rows: usize,
    ) -> Self {
        const { assert!(size_of::<T>() > 0, "the elements of a row cannot be empty") };
        Self { start, len, row_len, rows, borrow: PhantomData }
    }

    /// Returns the number of elements in a whole row.
    #[inline]
    pub fn row_len(&self) -> usize {
        self.row_len
    }

    /// Returns the number of rows, those of all owners together.
    #[inline]
    pub fn row_count(&self) -> usize {
        self.rows
    }

    /// Returns each row of this thread's warp or block, with its index among the rows. All threads
    /// of an owner get the same rows, so they may reduce inside the loop.
    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, Row<'_, T>)> {
        let (&mut Self { start, len, row_len, rows, .. }, place) = (self, O::place());
        place.parts(rows, move |index| {
            let offset = index.wrapping_mul(row_len);
            let (start, len) = (start.wrapping_add(offset), row_len.min(len.wrapping_sub(offset)));
            (index, Row { start, offset, len, place, borrow: PhantomData })
        })
    }
}

/// Counts the rows of `row_len` that hold `len` elements, unless none can.
#[inline]
pub(crate) fn count_rows(len: usize, row_len: usize) -> Option<usize> {
    (row_len > 0 || len == 0).then(|| len.div_ceil(row_len.max(1)))
}

/// One thread's view of a row of [`OutRows`]. Of the `n` threads that share the row, thread `t` owns
/// the columns `t`, `t + n`, and so on.
#[derive(Debug)]
pub struct Row<'a, T> {
    start: *mut T,
    offset: usize,
    len: usize,
    place: Place,
    borrow: PhantomData<&'a mut [T]>,
}

#[expect(clippy::len_without_is_empty, reason = "no row is empty")]
impl<T> Row<'_, T> {
    /// Returns the number of elements, those of all threads together.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns where the row lies in the output, and so in an input of the same shape.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.len()
    }

    /// Returns the columns that this thread owns.
    #[inline]
    pub fn columns(&self) -> impl Iterator<Item = usize> + Clone + use<T> {
        self.own()
    }

    /// Returns this thread's elements of the same row of `input`, which has the output's shape. In a
    /// `sum` or a `fold`, several loads are in flight at once.
    ///
    /// # Panics
    ///
    /// If `input` ends before the row does.
    #[inline]
    #[track_caller]
    pub fn read<'b, U: Copy>(
        &self,
        input: &'b [U],
    ) -> impl Iterator<Item = U> + Clone + use<'b, T, U> {
        Elements { row: &input[self.range()], own: self.own() }
    }

    /// As [`read`](Self::read), into an array that stays in registers. `N` is 64 at most, and
    /// where the thread has fewer elements, the rest are `filler`.
    ///
    /// # Panics
    ///
    /// If `input` ends before the row does, or any thread has more than `N` elements.
    #[inline]
    #[track_caller]
    pub fn read_array<U: Copy, const N: usize>(&self, input: &[U], filler: U) -> [U; N] {
        let (row, own) = (&input[self.range()], self.own_at_most::<N>());
        let mut array = [filler; N];
        unroll::<N>(|index| {
            if own.ahead(index) < row.len() {
                array[index] = row[own.ahead(index)];
            }
        });
        array
    }

    /// Sets each element that this thread owns to what `value` gives for its column, and for its
    /// element of an array such as [`read_array`](Self::read_array) returns.
    ///
    /// # Panics
    ///
    /// If any thread has more than `N` elements.
    #[inline]
    #[track_caller]
    pub fn fill_from<U: Copy, const N: usize>(
        &mut self,
        array: [U; N],
        mut value: impl FnMut(usize, U) -> T,
    ) {
        let own = self.own_at_most::<N>();
        unroll::<N>(|index| {
            let column = own.ahead(index);
            if column < self.len {
                // SAFETY: it is one of this thread's columns, and in bounds.
                unsafe { *self.start.add(column) = value(column, array[index]) };
            }
        });
    }

    /// Returns each element that this thread owns, with its column.
    #[inline]
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        let start = self.start;
        // SAFETY: the stride yields this thread's columns in bounds, and each of them once.
        self.own().map(move |column| (column, unsafe { &mut *start.add(column) }))
    }

    /// Sets each element that this thread owns to what `value` gives for its column.
    #[inline]
    pub fn fill(&mut self, mut value: impl FnMut(usize) -> T) {
        self.iter_mut().for_each(|(column, element)| *element = value(column));
    }

    #[inline]
    fn own(&self) -> Stride {
        self.place.elements(self.len)
    }

    #[inline]
    #[track_caller]
    fn own_at_most<const N: usize>(&self) -> Stride {
        let (len, threads) = (self.len, self.place.threads.min(self.len));
        assert!(len <= N * threads, "{threads} threads cannot hold a row of {len} with {N} each");
        self.own()
    }
}

/// The elements of `row` at the indices of `own`, which ends where `row` does.
#[derive(Clone)]
struct Elements<'a, T> {
    row: &'a [T],
    own: Stride,
}

impl<T: Copy> Iterator for Elements<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        // SAFETY: the stride stays below the row's length.
        self.own.next().map(|index| unsafe { *self.row.get_unchecked(index) })
    }

    /// A GPU's thread stalls at the first use of a load, so four are made before any is used.
    #[inline]
    fn fold<B, F: FnMut(B, T) -> B>(self, mut total: B, mut step: F) -> B {
        let Self { row, mut own } = self;
        // SAFETY: each index is below the row's length.
        let at = |index| unsafe { *row.get_unchecked(index) };
        while own.ahead(3) < row.len() {
            let (a, b, c, d) =
                (at(own.ahead(0)), at(own.ahead(1)), at(own.ahead(2)), at(own.ahead(3)));
            total = step(total, a);
            total = step(total, b);
            total = step(total, c);
            total = step(total, d);
            own = own.without(4);
        }
        own.map(at).fold(total, step)
    }
}

/// An output with one value for each warp, for each block, or for the whole launch. The first thread
/// of an owner writes it. A launch passes it as `&mut buffer`.
///
/// [`ThreadBlock`](crate::ThreadBlock) has an example.
#[derive(Debug)]
pub struct OutValue<'a, T, O> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<(&'a mut [T], O)>,
}

impl<'a, T, O: Owner> OutValue<'a, T, O> {
    /// Returns a view of `values`, for calling a kernel as a plain function.
    #[inline]
    pub fn new(values: &'a mut [T]) -> Self {
        // SAFETY: the borrow is exclusive.
        unsafe { Self::from_raw_parts(values.as_mut_ptr(), values.len()) }
    }

    /// # Safety
    ///
    /// As for `Out::from_raw_parts`.
    #[inline]
    pub(crate) unsafe fn from_raw_parts(start: *mut T, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Returns the number of values, those of all owners together.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the output has no values.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the index of the value of this thread's owner.
    #[inline]
    pub fn index(&self) -> usize {
        O::place().group
    }

    /// Returns the value to the first thread of its owner, and `None` to the others.
    ///
    /// # Panics
    ///
    /// If the output has no value for this owner.
    #[inline]
    #[track_caller]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        let (index, len) = (self.index(), self.len);
        assert!(index < len, "the output has {len} values, and none for owner {index}");
        // SAFETY: it is in bounds, and no other thread is the first of this owner.
        (O::place().rank == 0).then(|| unsafe { &mut *self.start.add(index) })
    }

    /// Sets the value to that of the owner's first thread, which must be among those that call.
    ///
    /// # Panics
    ///
    /// As for [`get_mut`](Self::get_mut).
    #[inline]
    #[track_caller]
    pub fn set(&mut self, value: T) {
        if let Some(own) = self.get_mut() {
            *own = value;
        }
    }
}
