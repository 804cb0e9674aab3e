//! Extents and positions in a grid or a block.

use core::fmt;

/// An extent or a position in three dimensions, laid out like CUDA's and HIP's `dim3`.
///
/// It is made from a `u32`, a `usize` or an `i32`, or from a pair or a triple of integers. A number
/// that is negative or too large becomes `u32::MAX`, with which every launch is refused.
///
/// ```
/// # use simt_abi::Dim3;
/// assert_eq!(Dim3::from((16, 8)), Dim3::new(16, 8, 1));
/// assert_eq!(Dim3::from(256), Dim3::single(256));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Dim3 {
    /// The dimension that varies fastest.
    pub x: u32,
    /// The middle dimension.
    pub y: u32,
    /// The dimension that varies slowest.
    pub z: u32,
}

impl Dim3 {
    /// Makes an extent of `x` by `y` by `z`.
    #[inline]
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    /// Makes an extent in a single dimension: `x` by 1 by 1.
    #[inline]
    pub const fn single(x: u32) -> Self {
        Self::new(x, 1, 1)
    }
}

/// No device takes this extent, so one that does not fit is refused and never wraps.
#[inline]
fn extent(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Dim3 {
            #[inline]
            fn from(x: $integer) -> Self {
                Self::single(extent(x))
            }
        }
    )*};
}

// A bare literal is an `i32`.
from_integers!(u32, usize, i32);

impl<X: TryInto<u32>, Y: TryInto<u32>> From<(X, Y)> for Dim3 {
    #[inline]
    fn from((x, y): (X, Y)) -> Self {
        Self::new(extent(x), extent(y), 1)
    }
}

impl<X: TryInto<u32>, Y: TryInto<u32>, Z: TryInto<u32>> From<(X, Y, Z)> for Dim3 {
    #[inline]
    fn from((x, y, z): (X, Y, Z)) -> Self {
        Self::new(extent(x), extent(y), extent(z))
    }
}

impl From<Dim3> for (u32, u32, u32) {
    #[inline]
    fn from(dim: Dim3) -> Self {
        (dim.x, dim.y, dim.z)
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.x, self.y, self.z)
    }
}
