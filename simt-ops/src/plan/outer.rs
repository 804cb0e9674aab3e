//! The dimensions that an algorithm only repeats its work along, such as those of a batch.

use simt::KernelParam;

use super::space::SLOTS;

/// Where each of `N` tensors has its row or matrix of a given number. Numbers count in row-major
/// order. `algorithm.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(crate) struct Outer<const N: usize> {
    pub rank: usize,
    /// Innermost first, and none is 1.
    pub extents: [usize; SLOTS],
    pub strides: [[isize; N]; SLOTS],
}

impl<const N: usize> Outer<N> {
    /// Takes each dimension's extent and strides, outermost first, and merges what is contiguous.
    /// No extent may be 0.
    pub fn new(dims: impl DoubleEndedIterator<Item = (usize, [isize; N])>) -> Result<Self, String> {
        let mut outer = Self { rank: 0, extents: [1; SLOTS], strides: [[0; N]; SLOTS] };
        for (extent, strides) in dims.rev().filter(|(extent, _)| *extent != 1) {
            let continues = |&inner: &usize| {
                let next = |step: isize| step.checked_mul(outer.extents[inner] as isize);
                outer.strides[inner].map(next) == strides.map(Some)
            };
            if let Some(inner) = outer.rank.checked_sub(1).filter(continues) {
                outer.extents[inner] *= extent;
            } else if outer.rank == SLOTS {
                return Err(format!(
                    "its operands have over {SLOTS} outer dimensions that cannot be merged"
                ));
            } else {
                (outer.extents[outer.rank], outer.strides[outer.rank]) = (extent, strides);
                outer.rank += 1;
            }
        }
        Ok(outer)
    }

    /// Returns how many rows or matrices there are.
    pub fn count(&self) -> usize {
        self.extents.iter().product()
    }

    /// Returns how many elements after each tensor's first the one with this number starts.
    pub fn offsets(&self, mut index: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for (extent, strides) in self.extents[..self.rank].iter().zip(&self.strides) {
            let place = (index % extent) as isize;
            offsets.iter_mut().zip(strides).for_each(|(offset, stride)| *offset += place * stride);
            index /= extent;
        }
        offsets
    }
}
