//! Matrix products that a warp computes together, from 16-bit floats into sums of `f32`.
//!
//! They run on NVIDIA's tensor cores from `sm_80`, and on AMD's MFMA and WMMA. Elsewhere plain code
//! computes the same. Every lane of a whole warp must make each call, with the same arguments, or
//! it panics.
//!
//! ```
//! use simt_kernel::mma::{Fragment, Sums};
//! use simt_kernel::prelude::*;
//!
//! #[kernel]
//! fn product(a: InMatrix<f16>, b: InMatrix<f16>, c: OutTiles<f32, ByWarp, 32, 16>) {
//!     for tile in c.iter() {
//!         let mut sums = Sums::<2, 1>::zero();
//!         for k in (0..a.width()).step_by(16) {
//!             let rows = Fragment::from_rows(a, tile.top(), k);
//!             sums.add_product(&rows, &Fragment::from_columns(b, k, tile.left()));
//!         }
//!         sums.store(&tile, 0, 0);
//!     }
//! }
//!
//! # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
//! let a = gpu.buffer_from_slice(&[1.0, 2.0, 3.0, 4.0].map(f16::from_f32))?;
//! let (mut c, params) = (gpu.zeroed(4)?, simt::LaunchParams::new(1, 64));
//! product::load_on(&gpu)?.launch(params, ((&a, 2), (&a, 2), (&mut c, 2)))?;
//! assert_eq!(c.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), simt::Error>(())
//! ```

#[cfg(target_arch = "amdgpu")]
#[path = "amdgpu.rs"]
mod native;
#[cfg(target_arch = "nvptx64")]
#[path = "nvptx.rs"]
mod native;
#[cfg(any(unix, windows))]
#[path = "host.rs"]
mod native;

mod layout;
mod plain;

use core::marker::PhantomData;

use self::layout::Layout;
use crate::meeting::Tag;
use crate::{InMatrix, Pod, Tile, bf16, f16, platform, unroll};

/// The rows and the columns of one instruction's matrices.
const SIDE: usize = 16;

/// A lane's share of one such input, with two elements in a word. Most devices use fewer words.
type Input = [u32; 8];

/// A lane's share of one such matrix of sums. A warp of 64 uses half of it.
type Output = [f32; 8];

/// What a [`Fragment`] holds: `f16` or `bf16`. It is sealed.
#[diagnostic::on_unimplemented(message = "a matrix fragment holds `f16` or `bf16`, not `{Self}`")]
pub trait Element: sealed::Sealed {}

impl Element for f16 {}
impl Element for bf16 {}

/// Which side of a product a [`Fragment`] is: [`Left`] or [`Right`]. It is sealed.
pub trait Side: sealed::Side {}

/// The lines are the rows of `a` in `a * b`.
#[doc(alias = "matrix_a")]
#[derive(Clone, Copy, Debug)]
pub enum Left {}

/// The lines are the columns of `b` in `a * b`.
#[doc(alias = "matrix_b")]
#[derive(Clone, Copy, Debug)]
pub enum Right {}

impl Side for Left {}
impl Side for Right {}

mod sealed {
    pub trait Side {
        const IS_RIGHT: bool;
    }

    impl Side for super::Left {
        const IS_RIGHT: bool = false;
    }

    impl Side for super::Right {
        const IS_RIGHT: bool = true;
    }

    pub trait Sealed: super::Pod {
        const IS_BF16: bool;
    }

    impl Sealed for super::f16 {
        const IS_BF16: bool = false;
    }

    impl Sealed for super::bf16 {
        const IS_BF16: bool = true;
    }
}

/// One side of a product, spread over a warp: `16 * N` lines of 16 elements.
///
/// For `a * b`, the lines are rows of `a` and columns of `b`. Take the other kind from a matrix that
/// is stored transposed. [`Sums::add_product`] tells the compiler the side and `N`.
#[doc(alias = "wmma", alias = "load_matrix_sync", alias = "ldmatrix")]
#[derive(Clone, Copy, Debug)]
pub struct Fragment<T, S, const N: usize> {
    parts: [Input; N],
    /// The low half of its corner's address, which tells apart all places in shared memory.
    origin: u32,
    kind: PhantomData<(T, S)>,
}

impl<T: Element, S: Side, const N: usize> Fragment<T, S, N> {
    /// Loads `16 * N` rows of 16 elements, from an [`InMatrix`] or from `&tile` of a
    /// [`Phased`](crate::Phased) array of rows. What lies beyond its edges counts as zeros.
    ///
    /// Loads from shared memory are quickest where its rows and `left` are aligned to 16 bytes.
    #[inline]
    #[track_caller]
    pub fn from_rows<'a>(matrix: impl Into<InMatrix<'a, T>>, top: usize, left: usize) -> Self {
        Self::load::<false>(matrix.into(), top, left)
    }

    /// As [`from_rows`](Self::from_rows), for `16 * N` columns of 16 elements.
    #[inline]
    #[track_caller]
    pub fn from_columns<'a>(matrix: impl Into<InMatrix<'a, T>>, top: usize, left: usize) -> Self {
        Self::load::<true>(matrix.into(), top, left)
    }

    #[inline]
    #[track_caller]
    fn load<const COLUMNS: bool>(matrix: InMatrix<'_, T>, top: usize, left: usize) -> Self {
        let orient = |line: usize, k: usize| if COLUMNS { (k, line) } else { (line, k) };
        let (rows, columns) = orient(SIDE * N, SIDE);
        let corner = matrix.address(top, left).cast::<u16>();
        let at = |(row, column): (usize, usize)| {
            corner.wrapping_add(row.wrapping_mul(matrix.width())).wrapping_add(column)
        };

        let (mut parts, origin) = ([Input::default(); N], corner.addr() as u32);
        let is_inside = matrix.holds(top, left, (rows, columns));
        #[cfg(target_arch = "nvptx64")]
        if is_inside && native::can_load(matrix, left) {
            // Lanes with other arguments may take another branch, so the check is inside this one.
            // Their places are compared in the product, which has to wait for these loads anyway.
            require_whole_warp(platform::lanes_here());
            unroll::<N>(|part| {
                // SAFETY: the whole warp is here, and these rows are aligned and inside the array.
                parts[part] = unsafe {
                    native::load::<S, COLUMNS>(at(orient(SIDE * part, 0)), matrix.width())
                };
            });
            return Self { parts, origin: platform::in_shared(corner.cast()), kind: PhantomData };
        }
        let (height, width) = if is_inside {
            (rows, columns)
        } else {
            matrix.extent_from(top, left, (rows, columns))
        };
        if is_inside {
            // SAFETY: each element is inside the matrix.
            gather::<S, N>(&mut parts, |line, k| unsafe { at(orient(line, k)).read() });
        } else {
            gather::<S, N>(&mut parts, |line, k| match orient(line, k) {
                // SAFETY: this one is inside.
                (row, column) if row < height && column < width => unsafe {
                    at((row, column)).read()
                },
                _ => 0,
            });
        }
        let (extents, extent) = ((rows + 1) * (columns + 1), height * (columns + 1) + width);
        require_same_place(corner, matrix.width().wrapping_mul(extents).wrapping_add(extent));
        Self { parts, origin, kind: PhantomData }
    }
}

/// Fills a lane's share with the bits that `element` gives for a line and a place in it.
#[inline]
fn gather<S: Side, const N: usize>(parts: &mut [Input; N], element: impl Fn(usize, usize) -> u16) {
    let (layout, lane) = (native::layout(), layout::pinned_lane());
    unroll::<N>(|part| {
        unroll::<8>(|word| {
            if word < layout.words() {
                let (line, k) = layout.place_of_word::<S>(lane, word);
                let bits = |k| u32::from(element(SIDE * part + line, k));
                parts[part][word] = bits(k) | bits(k + 1) << 16;
            }
        });
    });
}

/// A matrix of `16 * M` rows and `16 * N` columns of `f32`, spread over a warp.
/// Which lane holds which sum differs between devices.
#[doc(alias = "accumulator", alias = "mma_sync", alias = "store_matrix_sync")]
#[derive(Clone, Copy, Debug)]
pub struct Sums<const M: usize, const N: usize>([[Output; N]; M]);

impl<const M: usize, const N: usize> Sums<M, N> {
    /// Returns sums that are all zero.
    #[inline]
    pub fn zero() -> Self {
        Self([[Output::default(); N]; M])
    }

    /// Adds to each sum the dot product of its line of `rows` and its line of `columns`. The order
    /// of the additions, and so their rounding, differs between devices.
    #[inline]
    #[track_caller]
    pub fn add_product<T: Element>(
        &mut self,
        rows: &Fragment<T, Left, M>,
        columns: &Fragment<T, Right, N>,
    ) {
        require_whole_warp(platform::converge(Tag::of_places(rows.origin, columns.origin).0));
        if !native::can_multiply::<T>() {
            return plain::add_product::<T, M, N>(&mut self.0, &rows.parts, &columns.parts);
        }
        unroll::<M>(|m| {
            unroll::<N>(|n| {
                // SAFETY: the device has the instruction, and the whole warp is here.
                self.0[m][n] =
                    unsafe { native::multiply::<T>(rows.parts[m], columns.parts[n], self.0[m][n]) };
            });
        });
    }

    /// Calls `each` with the row and the column of each sum that this lane holds. Unlike the other
    /// calls, it needs no other lane.
    #[inline]
    pub fn for_each(&mut self, mut each: impl FnMut(usize, usize, &mut f32)) {
        let (layout, lane) = (native::layout(), layout::pinned_lane());
        unroll::<M>(|m| {
            unroll::<N>(|n| {
                unroll::<8>(|index| {
                    if index < layout.sums() {
                        let (row, column) = layout.place_of_sum(lane, index);
                        each(SIDE * m + row, SIDE * n + column, &mut self.0[m][n][index]);
                    }
                });
            });
        });
    }

    /// Stores the sums in a tile, from its row `top` and its column `left` on. For other elements
    /// than `f32`, call [`Tile::set`] from [`for_each`](Self::for_each).
    ///
    /// # Panics
    ///
    /// If they do not fit in the tile. They may reach beyond the edge of its matrix.
    #[inline]
    #[track_caller]
    pub fn store<const ROWS: usize, const COLUMNS: usize>(
        mut self,
        tile: &Tile<'_, f32, ROWS, COLUMNS>,
        top: usize,
        left: usize,
    ) {
        const { assert!(SIDE * M <= ROWS && SIDE * N <= COLUMNS, "the sums are larger than the tile") };
        let fits = top <= ROWS - SIDE * M && left <= COLUMNS - SIDE * N;
        assert!(fits, "from row {top}, column {left}, the sums do not fit in the tile");
        if native::layout() == Layout::Quarters && tile.takes_pairs() && left.is_multiple_of(2) {
            // A lane's sums are pairs of neighbours, and one store takes both.
            let mut first = 0.0;
            self.for_each(|row, column, sum| match column % 2 {
                0 => first = *sum,
                // SAFETY: the pair is aligned and inside, and on a card a volatile store is relaxed.
                _ => unsafe {
                    let pair = u64::from(first.to_bits()) | u64::from(sum.to_bits()) << 32;
                    tile.address(top + row, left + column - 1).cast::<u64>().write_volatile(pair);
                },
            });
        } else {
            self.for_each(|row, column, sum| tile.set_inside(top + row, left + column, || *sum));
        }
        // Coming last, it also shows NVIDIA's assembler that the lanes meet again.
        require_same_place(tile.address(0, 0), top * COLUMNS + left);
    }
}

/// Panics unless the whole warp has come with this address, and one number for the rest of the place.
#[inline]
#[track_caller]
fn require_same_place<T>(corner: *const T, rest: usize) {
    require_whole_warp(platform::converge(Tag::about((corner.addr() / size_of::<T>()) as u64).0));
    require_whole_warp(platform::meet(Tag::about(rest as u64).0));
}

#[inline]
#[track_caller]
fn require_whole_warp(lanes: u64) {
    if lanes != u64::MAX >> (64 - crate::warp::size()) {
        platform::panic_for_missing_threads(
            "a whole warp must make this call, with the same arguments",
        );
    }
}
