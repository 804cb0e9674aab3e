//! Shapes and strides in the form that kernels take by value. `gpu/access.h` has the same structs.
//!
//! With `q[0]` a position along an axis and `q[d] = q[d - 1] / extent[d - 1]`, its offset is
//! `Σ q[d] * step[d]`, where `step[d] = stride[d] - extent[d - 1] * stride[d - 1]`. That needs no
//! remainders, and no division at all where an operand is contiguous, since its steps are then 0.

use simt::KernelParam;

use super::axes::{Axes, X, Y};
use super::nest::Nest;

/// The dimensions of both axes together: x's from the first slot up, and y's from the last down.
pub(crate) const SLOTS: usize = 8;

/// Values of [`Operand::access`], beside 0 for a tensor that is loaded along x.
pub(crate) const ALONG_Y: u32 = 1;
pub(crate) const SCALAR: u32 = 2;

const fn slot(axis: usize, depth: usize) -> usize {
    if axis == X { depth } else { SLOTS - 1 - depth }
}

#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
pub(crate) struct Space {
    /// Dividing by a slot's extent is taking the high half of a product with this, and shifting.
    magic: [u64; SLOTS],
    shift: [u32; SLOTS],
    pub count: [u64; 2],
    /// The extent of each axis's innermost dimension.
    pub inner: [u64; 2],
}

#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
pub(crate) struct Operand {
    /// A tensor's address at the first position, or a scalar's bits.
    pub base: usize,
    step: [i64; SLOTS],
    /// A run may be read in the aligned pairs of words that hold it if it starts at one of
    /// `roomy` offsets, from this one on.
    first_roomy: i64,
    roomy: u64,
    /// For each axis, how many of its steps count; at least 1.
    pub rank: [u16; 2],
    pub access: u32,
}

/// Returns the magic number and shift that divide any position below `2^(bits - 1)` by `extent`,
/// from 2 up.
fn reciprocal(extent: u64, bits: u32) -> (u64, u32) {
    let shift = (extent - 1).ilog2();
    let magic = match bits {
        32 => (1_u64 << (32 + shift)).div_ceil(extent),
        _ => (1_u128 << (64 + shift)).div_ceil(extent.into()) as u64,
    };
    (magic, shift)
}

impl Space {
    /// Describes a nest for a kernel whose positions have 32 or 64 bits.
    pub fn new(nest: &Nest<'_>, axes: &Axes, bits: u32) -> Self {
        let mut space = Self::default();
        for axis in [X, Y] {
            space.count[axis] = axes.count[axis] as u64;
            space.inner[axis] = axes.inner(nest, axis) as u64;
            // Nothing divides by the outermost extent.
            for (depth, pair) in axes.dims[axis].windows(2).enumerate() {
                let slot = slot(axis, depth);
                (space.magic[slot], space.shift[slot]) =
                    reciprocal(nest.dims[pair[0]].extent as u64, bits);
            }
        }
        space
    }

    /// Returns in a space of 64 bits, what a position along an axis adds to an operand's offset.
    #[inline]
    pub fn offset(&self, operand: &Operand, axis: usize, mut position: u64) -> i64 {
        let mut offset = operand.step(axis).wrapping_mul(position as i64);
        for depth in 1..operand.rank[axis].into() {
            let inner = slot(axis, depth - 1);
            let product = u128::from(position) * u128::from(self.magic[inner]);
            position = (product >> 64) as u64 >> self.shift[inner];
            offset =
                offset.wrapping_add(operand.step[slot(axis, depth)].wrapping_mul(position as i64));
        }
        offset
    }
}

impl Operand {
    pub fn new(nest: &Nest<'_>, axes: &Axes, index: usize) -> Self {
        let mut operand = Self { base: nest.bases[index], rank: [1; 2], ..Self::default() };
        if nest.views[index].is_none() {
            return Self { access: SCALAR, ..operand };
        }
        for axis in [X, Y] {
            let mut row = 0_i64;
            for (depth, &dim) in axes.dims[axis].iter().enumerate() {
                let (extent, stride) =
                    (nest.dims[dim].extent, nest.dims[dim].strides[index] as i64);
                operand.step[slot(axis, depth)] = stride.wrapping_sub(row);
                if stride != row {
                    operand.rank[axis] = depth as u16 + 1;
                }
                row = stride.wrapping_mul(extent as i64);
            }
        }
        Self { access: if axes.of_operand(nest, index) == Y { ALONG_Y } else { 0 }, ..operand }
    }

    /// Says where an input's runs of so many elements have only its own bytes beside them in their
    /// pairs of words. It has no such place if it shares memory with the output, which other threads
    /// write.
    pub fn with_room(self, nest: &Nest<'_>, index: usize, run: usize) -> Self {
        let (Some(view), Some(output)) = (nest.views[index], nest.views[0]) else { return self };
        let [own, written] = [view, output]
            .map(|view| view.address(view.reach().start)..view.address(view.reach().end));
        let (start, end, size) = (own.start.next_multiple_of(8), own.end & !7, view.dtype.size());
        if start + run * size > end || (own.start < written.end && written.start < own.end) {
            return self;
        }
        let first_roomy = start.wrapping_sub(self.base) as i64 >> size.ilog2();
        Self { first_roomy, roomy: (((end - start) >> size.ilog2()) - run + 1) as u64, ..self }
    }

    /// Returns the distance between neighbours along an axis.
    #[inline]
    pub fn step(&self, axis: usize) -> i64 {
        self.step[slot(axis, 0)]
    }

    /// Returns whether it is one contiguous row all along an axis.
    pub fn is_dense(&self, axis: usize) -> bool {
        self.rank[axis] == 1 && self.step(axis) == 1
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn multiplying_divides_exactly_up_to_the_last_position() {
        for bits in [32, 64] {
            let limit = 1_u128 << (bits - 1);
            let powers =
                (1..bits - 1).flat_map(|power| [-1, 0, 1].map(|by| (1_i128 << power) + by));
            for extent in (2..2000).chain(powers).filter(|&extent| extent > 1) {
                let (magic, shift) = reciprocal(extent as u64, bits);
                assert_eq!(u128::from(magic) >> bits, 0);
                let (extent, last_row) =
                    (extent as u128, (limit - 1) / extent as u128 * extent as u128);
                for position in [0, extent - 1, extent, last_row - 1, last_row, limit - 1] {
                    let quotient = (position * u128::from(magic)) >> (bits + shift);
                    assert_eq!(quotient, position / extent, "{position} / {extent}");
                }
            }
        }
    }
}
