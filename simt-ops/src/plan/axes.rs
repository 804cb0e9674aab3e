//! Sorts a nest's dimensions into the two axes of a launch.
//!
//! Each axis is a group of dimensions that counts as one long one. A kernel moves runs of
//! neighbours along x, so that axis begins with the dimension that is closest in memory.

use smallvec::SmallVec;

use super::nest::Nest;
use super::space::SLOTS;

pub(crate) const X: usize = 0;
pub(crate) const Y: usize = 1;

/// With fewer neighbours than this on either side, tiles would be mostly empty.
const MIN_TILE_SIDE: usize = 16;
/// An axis of this length fills its tiles well, so more dimensions would only cost divisions.
const LONG_AXIS: usize = 512;
/// The bytes of a sector. One that two distant blocks each write a part of is slow, so x goes on
/// while it would end within one.
const SECTOR: usize = 32;

/// The order in which a kernel visits the positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Walk {
    /// Along x, in the output's order.
    Strided,
    /// In tiles, because some inputs are contiguous along y.
    Tiled,
    /// Folding x, and keeping y.
    FoldX,
    /// Folding y, and keeping x.
    FoldY,
}

#[derive(Debug)]
pub(crate) struct Axes {
    pub walk: Walk,
    /// Each axis's dimensions in the nest, innermost first.
    pub dims: [SmallVec<[usize; SLOTS]>; 2],
    /// The positions along each axis.
    pub count: [usize; 2],
    /// In a tiled walk, how many elements stay together in both orders, as a pixel's channels do;
    /// or 1.
    pixel: usize,
}

impl Axes {
    fn new(walk: Walk) -> Self {
        Self { walk, dims: Default::default(), count: [1; 2], pixel: 1 }
    }

    fn push(&mut self, nest: &Nest<'_>, axis: usize, dim: usize) {
        self.dims[axis].push(dim);
        self.count[axis] *= nest.dims[dim].extent;
    }

    /// Chooses the axes of an elementwise operation.
    pub fn for_map(nest: &Nest<'_>) -> Self {
        let tiled = nest.inputs().find_map(|(input, _)| Self::tiled_for(nest, input));
        tiled.unwrap_or_else(|| Self::strided(nest))
    }

    /// Puts every dimension along x, which will do for any elementwise operation.
    pub fn strided(nest: &Nest<'_>) -> Self {
        Self::split_at(nest, SLOTS)
    }

    /// Gives x the first `rank` dimensions, and y the others.
    pub fn split_at(nest: &Nest<'_>, rank: usize) -> Self {
        let mut axes = Self::new(Walk::Strided);
        (0..nest.dims.len()).for_each(|dim| axes.push(nest, if dim < rank { X } else { Y }, dim));
        axes
    }

    /// Grows x in the output's order and y in this input's, if the two orders differ.
    fn tiled_for(nest: &Nest<'_>, input: usize) -> Option<Self> {
        let first = nest.dims.first()?;
        let pixel = match (first.strides[0], first.strides[input]) {
            (1, 1) if first.extent < MIN_TILE_SIDE => first.extent,
            (1, stride) if stride.unsigned_abs() > 1 => 1,
            _ => return None,
        };
        let mut axes = Self { pixel, ..Self::new(Walk::Tiled) };
        let mut rest: SmallVec<[usize; SLOTS]> = (0..nest.dims.len()).collect();
        // How many neighbours each axis has in the operand that it follows.
        let mut dense = [1_usize; 2];
        while !rest.is_empty() {
            let goes_on = |axis: usize, operand: usize| {
                let wanted = (dense[axis] * [1, pixel][axis]) as isize;
                let next = rest.iter().position(|&dim| nest.dims[dim].strides[operand] == wanted);
                let is_ragged = axis == X && !dense[X].is_multiple_of(SECTOR);
                next.filter(|_| {
                    dense[axis] == axes.count[axis] && (dense[axis] < LONG_AXIS || is_ragged)
                })
            };
            let (axis, next) = match (goes_on(X, 0), goes_on(Y, input)) {
                (Some(_), Some(next)) if dense[Y] < dense[X] => (Y, Some(next)),
                (Some(next), _) => (X, Some(next)),
                (None, Some(next)) => (Y, Some(next)),
                (None, None) if axes.count[X] < axes.count[Y].min(LONG_AXIS) => (X, None),
                (None, None) => (Y, None),
            };
            let stride = |&at: &usize| nest.dims[rest[at]].strides[[0, input][axis]].unsigned_abs();
            let closest = (0..rest.len()).min_by_key(stride);
            axes.push(nest, axis, rest.remove(next.or(closest)?));
            if next.is_some() {
                dense[axis] = axes.count[axis];
            }
        }
        let is_worthwhile = dense[X].min(dense[Y]) >= MIN_TILE_SIDE;
        (is_worthwhile && axes.of_operand(nest, input) == Y).then_some(axes)
    }

    /// Chooses the axes of a reduction, for a kernel that wants at least `run` positions along x.
    pub fn for_reduction(nest: &Nest<'_>, run: usize) -> Self {
        let mut axes = Self::new(Walk::FoldX);
        for (index, dim) in nest.dims.iter().enumerate() {
            axes.push(nest, if dim.is_folded() { X } else { Y }, index);
        }
        let closest = if nest.dims.first().is_none_or(|dim| dim.is_folded()) { X } else { Y };
        let is_short = axes.count[closest] < run.min(axes.count[1 - closest]);
        if (closest == Y) != is_short {
            axes.walk = Walk::FoldY;
            axes.dims.reverse();
            axes.count.reverse();
        }
        axes
    }

    /// Returns an operand's stride in the innermost dimension of an axis.
    pub fn inner_stride(&self, nest: &Nest<'_>, axis: usize, operand: usize) -> isize {
        self.dims[axis].first().map_or(0, |&dim| nest.dims[dim].strides[operand])
    }

    /// Returns the extent of the innermost dimension of an axis.
    pub fn inner(&self, nest: &Nest<'_>, axis: usize) -> usize {
        self.dims[axis].first().map_or(1, |&dim| nest.dims[dim].extent)
    }

    /// Returns the axis along which an operand is loaded.
    pub fn of_operand(&self, nest: &Nest<'_>, operand: usize) -> usize {
        let between_pixels = self.dims[X].get(usize::from(self.pixel > 1));
        let is_transposed = self.walk == Walk::Tiled
            && self.inner_stride(nest, Y, operand) == self.pixel as isize
            && between_pixels
                .is_some_and(|&dim| nest.dims[dim].strides[operand].unsigned_abs() > self.pixel);
        if is_transposed { Y } else { X }
    }
}
