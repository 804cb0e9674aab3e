//! Describes a tensor to NVIDIA's tensor copy engine.

use std::array;

use simt_abi::KernelParam;

use super::Device;
use crate::driver::{Address, TensorTiling};
use crate::{Error, Result};

/// A `CUtensorMap`: what a kernel's `cp.async.bulk.tensor` needs to know of a tensor. The kernel
/// takes it as a `const __grid_constant__` parameter, or as a field of one.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
#[doc(alias("CUtensorMap", "TMA"))]
pub struct TensorMap([u64; 16]);

// SAFETY: it is plain words, with the size and the alignment that the driver asks for.
unsafe impl KernelParam for TensorMap {}

/// The span within which the copy engine swaps chunks of 16 bytes in shared memory, to spread a
/// column over the banks. A tile's rows may not be longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is its span")]
pub enum Swizzle {
    None,
    Bytes32,
    Bytes64,
    Bytes128,
}

/// A tensor of up to five dimensions, and the tile that one copy moves. Each list starts with the
/// outermost dimension, and counts elements.
#[derive(Clone, Copy, Debug)]
pub struct TensorTiles<const RANK: usize> {
    /// The extents, from 1 to 2³². What a tile has beyond them arrives as zeros.
    pub shape: [usize; RANK],
    /// The last is 1, and the others are multiples of 16 bytes.
    pub strides: [usize; RANK],
    /// The tile's extents, from 1 to 256. The last is a multiple of 16 bytes.
    pub tile: [usize; RANK],
    /// How a tile lies in shared memory.
    pub swizzle: Swizzle,
}

impl<const RANK: usize> TensorTiles<RANK> {
    /// Returns which of the driver's rules is broken, which the driver itself would not say.
    fn problem(&self, start: usize, size: usize) -> Option<&'static str> {
        let (Some((&step, strides)), Some(&row)) = (self.strides.split_last(), self.tile.last())
        else {
            return Some("it has no dimensions");
        };
        let (row, longest) =
            (row.saturating_mul(size), [usize::MAX, 32, 64, 128][self.swizzle as usize]);
        let is_stride = |&stride: &usize| {
            let bytes = stride.saturating_mul(size) as u64;
            bytes.is_multiple_of(16) && bytes < 1 << 40
        };
        let are_within = |extents: [usize; RANK], most| {
            extents.iter().all(|&n| (1..=most).contains(&(n as u64)))
        };
        let rules = [
            (RANK <= 5, "it has over five dimensions"),
            ([1, 2, 4, 8].contains(&size), "its elements are not of 1, 2, 4 or 8 bytes"),
            (start.is_multiple_of(16), "its address is not a multiple of 16"),
            (are_within(self.shape, 1 << 32), "an extent is 0, or over 2^32"),
            (step == 1, "its last stride is not 1"),
            (strides.iter().all(is_stride), "a stride is not a multiple of 16 bytes, below 2^40"),
            (are_within(self.tile, 256), "an extent of the tile is 0, or over 256"),
            (row.is_multiple_of(16), "the tile's rows are not a multiple of 16 bytes"),
            (row <= longest, "the tile's rows are longer than the swizzle"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, problem)| problem)
    }
}

impl Device {
    /// Describes the tensor at `start`, whose elements have this size. It reads no memory.
    pub fn tensor_map<const RANK: usize>(
        &self,
        start: usize,
        size: usize,
        tiles: &TensorTiles<RANK>,
    ) -> Result<TensorMap> {
        const ACTION: &str = "make a tensor map";
        if let Some(problem) = tiles.problem(start, size) {
            return Err(Error::invalid_argument(format!("{ACTION} of {tiles:?}"), problem));
        }
        let inside_out =
            |list: [usize; RANK]| array::from_fn::<_, RANK, _>(|index| list[RANK - 1 - index]);
        let tiling = TensorTiling {
            start: Address(start as _),
            element_bytes: size,
            extents: &inside_out(tiles.shape).map(|extent| extent as u64),
            stride_bytes: &inside_out(tiles.strides).map(|stride| stride as u64 * size as u64)[1..],
            tile: &inside_out(tiles.tile).map(|extent| extent as u32),
            swizzle: tiles.swizzle as u32,
        };
        let mut map = TensorMap([0; 16]);
        // SAFETY: `call` makes the device current, and the map is aligned.
        self.context.call(&ACTION, |d| unsafe { d.encode_tensor_map(&raw mut map.0, &tiling) })?;
        Ok(map)
    }
}
