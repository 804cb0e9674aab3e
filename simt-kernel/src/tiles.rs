//! Matrices: one that a kernel reads, and one whose tiles belong to a warp or a block.

use core::marker::PhantomData;
use core::ops::Index;

use crate::group::Place;
use crate::{Owner, Phased, Pod, scatter};

/// A matrix that any thread may read, stored row by row. A launch passes it as `(&buffer, width)`.
///
/// It is indexed as `matrix[row][column]`. [`OutTiles`] has an example.
#[derive(Debug)]
pub struct InMatrix<'a, T> {
    start: *const T,
    width: usize,
    height: usize,
    /// Whether it is a `Phased` array, which on a card is in shared memory and aligned to 16 bytes.
    is_phased: bool,
    /// Whether it stays as it is until the kernel ends, and not only for `'a`.
    is_parameter: bool,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T> InMatrix<'a, T> {
    /// Returns a view of `elements`.
    ///
    /// # Panics
    ///
    /// If they are not a whole number of rows.
    #[inline]
    #[track_caller]
    pub fn new(elements: &'a [T], width: usize) -> Self {
        let height = whole_rows(elements.len(), width);
        // SAFETY: the slice holds this many rows.
        unsafe { Self::from_raw_parts(elements.as_ptr(), width, height) }
    }

    /// # Safety
    ///
    /// The rows must be readable, and unchanged for `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw_parts(start: *const T, width: usize, height: usize) -> Self {
        Self { start, width, height, is_phased: false, is_parameter: false, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// The rows must be readable, and unchanged until the kernel ends.
    #[inline]
    pub(crate) unsafe fn from_parameter(start: *const T, width: usize, height: usize) -> Self {
        // SAFETY: the caller promises more than this needs.
        Self { is_parameter: true, ..unsafe { Self::from_raw_parts(start, width, height) } }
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

    /// Returns an element, unless it lies outside the matrix.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Option<&'a T> {
        // SAFETY: it is inside.
        (row < self.height && column < self.width).then(|| unsafe { &*self.address(row, column) })
    }

    /// Returns whether the matrix has all of a tile of this `shape`, from this element on.
    #[inline]
    pub(crate) fn holds(&self, row: usize, column: usize, shape: (usize, usize)) -> bool {
        let fits = |start, len, end: usize| (len <= end) & (start <= end.wrapping_sub(len));
        fits(row, shape.0, self.height) & fits(column, shape.1, self.width)
    }

    /// Returns how many rows and columns the matrix has of a tile of this `shape`, from this element
    /// on.
    #[inline]
    pub(crate) fn extent_from(
        &self,
        row: usize,
        column: usize,
        shape: (usize, usize),
    ) -> (usize, usize) {
        (
            self.height.saturating_sub(row).min(shape.0),
            self.width.saturating_sub(column).min(shape.1),
        )
    }

    #[inline]
    #[allow(dead_code, reason = "only NVIDIA's fragments ask")]
    pub(crate) fn is_phased(&self) -> bool {
        self.is_phased
    }

    #[inline]
    pub(crate) fn is_parameter(&self) -> bool {
        self.is_parameter
    }

    /// Returns where an element is, or would be.
    #[inline]
    pub(crate) fn address(&self, row: usize, column: usize) -> *const T {
        self.start.wrapping_add(row.wrapping_mul(self.width).wrapping_add(column))
    }
}

impl<T> Clone for InMatrix<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for InMatrix<'_, T> {}

impl<T> Index<usize> for InMatrix<'_, T> {
    type Output = [T];

    #[inline]
    fn index(&self, row: usize) -> &[T] {
        let height = self.height;
        assert!(row < height, "a matrix of {height} rows has no row {row}");
        // SAFETY: the row is inside.
        unsafe { core::slice::from_raw_parts(self.address(row, 0), self.width) }
    }
}

impl<'a, T, const ROWS: usize, const COLUMNS: usize> From<&'a Phased<'_, [[T; COLUMNS]; ROWS]>>
    for InMatrix<'a, T>
{
    #[inline]
    #[track_caller]
    fn from(tile: &'a Phased<'_, [[T; COLUMNS]; ROWS]>) -> Self {
        // SAFETY: the array is borrowed, and so no phase can write it.
        let matrix = unsafe { Self::from_raw_parts(tile.as_ptr().cast(), COLUMNS, ROWS) };
        Self { is_phased: true, ..matrix }
    }
}

#[inline]
#[track_caller]
pub(crate) fn whole_rows(len: usize, width: usize) -> usize {
    assert!(len.is_multiple_of(width), "the elements do not fill rows of {width}");
    len.checked_div(width).unwrap_or(0)
}

/// A matrix cut into tiles of `ROWS` by `COLUMNS`, each of which belongs to a warp or a block. Those
/// at the right and at the bottom may reach beyond it. A launch passes it as `(&mut buffer, width)`.
///
/// Owners take the tiles in turn, row by row, so any grid covers the matrix.
///
/// ```
/// use simt_kernel::prelude::*;
///
/// #[kernel]
/// fn transpose(from: InMatrix<u32>, to: OutTiles<u32, ByWarp, 8, 8>) {
///     for tile in to.iter() {
///         tile.fill(|row, column| from[tile.left() + column][tile.top() + row]);
///     }
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (from, mut to) = (gpu.buffer_from_slice(&[1, 2, 3, 4, 5, 6])?, gpu.zeroed(6)?);
/// transpose::load_on(&gpu)?.launch(simt::LaunchParams::new(1, 64), ((&from, 3), (&mut to, 2)))?;
/// assert_eq!(to.to_vec()?, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug)]
pub struct OutTiles<'a, T, O, const ROWS: usize, const COLUMNS: usize> {
    start: *mut T,
    width: usize,
    height: usize,
    borrow: PhantomData<(&'a mut [T], O)>,
}

impl<'a, T: Pod, O: Owner, const ROWS: usize, const COLUMNS: usize>
    OutTiles<'a, T, O, ROWS, COLUMNS>
{
    /// Returns a view of `elements`, for calling a kernel as a plain function.
    ///
    /// # Panics
    ///
    /// If they are not a whole number of rows.
    #[inline]
    #[track_caller]
    pub fn new(elements: &'a mut [T], width: usize) -> Self {
        let height = whole_rows(elements.len(), width);
        // SAFETY: the borrow is exclusive, and holds this many rows.
        unsafe { Self::from_raw_parts(elements.as_mut_ptr(), width, height) }
    }

    /// # Safety
    ///
    /// The rows must be writable for `'a`, and used only through such views meanwhile.
    #[inline]
    pub(crate) unsafe fn from_raw_parts(start: *mut T, width: usize, height: usize) -> Self {
        const { assert!(size_of::<T>() > 0, "the elements of a tile cannot be empty") };
        const { assert!(matches!(ROWS * COLUMNS, 1..0xFFFF_FFFF), "a tile is empty or too large") };
        Self { start, width, height, borrow: PhantomData }
    }

    /// Returns the number of elements in a row of the matrix.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Returns the number of rows of the matrix.
    #[inline]
    pub fn height(&self) -> usize {
        self.height
    }

    /// Returns each tile of this thread's warp or block. All threads of an owner get the same tiles.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Tile<'_, T, ROWS, COLUMNS>> {
        let (&Self { start, width, height, .. }, place) = (self, O::place());
        let across = width.div_ceil(COLUMNS);
        place.parts(across * height.div_ceil(ROWS), move |index| {
            let (top, left) = (index / across.max(1) * ROWS, index % across.max(1) * COLUMNS);
            let start = start.wrapping_add(top.wrapping_mul(width)).wrapping_add(left);
            let inside =
                (ROWS.min(height.wrapping_sub(top)) as u32, COLUMNS.min(width - left) as u32);
            Tile { start, width, corner: (top, left), inside, place, borrow: PhantomData }
        })
    }
}

/// A tile of [`OutTiles`], whose rows and columns count from its own corner. Any thread of its owner
/// may set any element, as in a [`Scatter`](crate::Scatter).
#[derive(Clone, Copy, Debug)]
pub struct Tile<'a, T, const ROWS: usize, const COLUMNS: usize> {
    start: *mut T,
    /// The matrix's width.
    width: usize,
    corner: (usize, usize),
    /// How many of the tile's rows and columns the matrix has.
    inside: (u32, u32),
    place: Place,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Pod, const ROWS: usize, const COLUMNS: usize> Tile<'_, T, ROWS, COLUMNS> {
    /// Returns the row of the matrix at which the tile starts.
    #[inline]
    pub fn top(&self) -> usize {
        self.corner.0
    }

    /// Returns the column of the matrix at which the tile starts.
    #[inline]
    pub fn left(&self) -> usize {
        self.corner.1
    }

    /// Returns an element, unless it lies beyond the edge of the matrix.
    ///
    /// # Panics
    ///
    /// If it lies outside the tile.
    #[inline]
    #[track_caller]
    pub fn get(&self, row: usize, column: usize) -> Option<T> {
        Self::check_bounds(row, column);
        // SAFETY: the matrix is used only atomically.
        self.inside(row, column).map(|element| unsafe { scatter::load(element) })
    }

    /// Sets an element, unless it lies beyond the edge of the matrix.
    ///
    /// # Panics
    ///
    /// If it lies outside the tile.
    #[inline]
    #[track_caller]
    pub fn set(&self, row: usize, column: usize, value: T) {
        Self::check_bounds(row, column);
        self.set_inside(row, column, || value);
    }

    /// Sets this thread's share of the elements inside the matrix to what `value` gives for their row
    /// and column. When every thread of the owner calls it, that fills the tile.
    #[inline]
    pub fn fill(&self, mut value: impl FnMut(usize, usize) -> T) {
        self.place.elements(ROWS * COLUMNS).for_each(|index| {
            let (row, column) = (index / COLUMNS, index % COLUMNS);
            self.set_inside(row, column, || value(row, column));
        });
    }

    #[inline]
    #[track_caller]
    fn check_bounds(row: usize, column: usize) {
        let is_in_tile = row < ROWS && column < COLUMNS;
        assert!(is_in_tile, "a {ROWS}x{COLUMNS} tile has no row {row}, column {column}");
    }

    /// Sets an element if it is in both the tile and the matrix.
    #[inline]
    pub(crate) fn set_inside(&self, row: usize, column: usize, value: impl FnOnce() -> T) {
        if let Some(element) = self.inside(row, column) {
            // SAFETY: the matrix is used only atomically.
            unsafe { scatter::store(element, value()) };
        }
    }

    /// Returns the address of an element that is in both the tile and the matrix.
    #[inline]
    fn inside(&self, row: usize, column: usize) -> Option<*mut T> {
        let is_inside = row < self.inside.0 as usize && column < self.inside.1 as usize;
        is_inside.then(|| self.address(row, column))
    }

    #[inline]
    pub(crate) fn address(&self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_add(row.wrapping_mul(self.width)).wrapping_add(column)
    }

    /// Returns whether the whole tile is inside the matrix, with each row aligned to two elements.
    #[inline]
    pub(crate) fn takes_pairs(&self) -> bool {
        self.inside == (ROWS as u32, COLUMNS as u32)
            && self.width.is_multiple_of(2)
            && self.start.addr().is_multiple_of(2 * size_of::<T>())
    }
}
