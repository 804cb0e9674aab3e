//! The kernels that one operation has, and the block that each is compiled for.

use std::fmt;

use crate::formula::Formula;
use crate::plan::Walk;

/// What a kernel may assume of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    /// Every run is whole and aligned, or one element that is broadcast.
    Regular,
    /// Positions and offsets fit in 31 bits.
    Narrow,
    /// The kernel assumes nothing.
    Wide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    /// For aligned, contiguous operands, with as few parameters as can be.
    Flat,
    General(Walk, Fit),
    /// For any layout, with one element for each thread. It is slow and very small, and stands in
    /// for the 64-bit kernels in a bundle.
    Scalar,
    /// For elements of one or two bytes that must be loaded singly, in a long row or many short ones.
    Interleaved,
}

/// The shape of a block's work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockShape {
    pub threads: usize,
    /// The runs that each thread has in flight.
    pub unroll: usize,
    /// The elements in a run.
    pub run: usize,
    /// The positions along x in a tile.
    pub tile_width: usize,
}

impl BlockShape {
    #[inline]
    pub fn positions(self) -> usize {
        self.threads * self.unroll * self.run
    }
}

impl Variant {
    /// Returns all variants of an operation, in the order of their indices.
    pub fn all(operation: Formula) -> impl Iterator<Item = Self> {
        let (flat, walks) = match operation.program().reduce {
            None => (Some(Self::Flat), [Walk::Strided, Walk::Tiled]),
            Some(_) => (None, [Walk::FoldX, Walk::FoldY]),
        };
        let fits =
            |walk| [Fit::Regular, Fit::Narrow, Fit::Wide].map(|fit| Self::General(walk, fit));
        let others = [
            flat.and(Some(Self::Scalar)),
            Self::interleaves(operation).then_some(Self::Interleaved),
        ];
        flat.into_iter().chain(walks.into_iter().flat_map(fits)).chain(others.into_iter().flatten())
    }

    /// Returns whether an operation has [`Self::Interleaved`]. Larger elements do not need it.
    pub fn interleaves(operation: Formula) -> bool {
        operation.run() >= 8 && operation.program().reduce.is_none()
    }

    /// Returns whether a bundle for any layout leaves it out. These take over two thirds of the
    /// time that an operation's kernels need to compile.
    #[inline]
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::General(Walk::Tiled, Fit::Narrow)
                | Self::General(Walk::Strided | Walk::Tiled, Fit::Wide)
                | Self::Interleaved
        )
    }

    /// Returns an index that is unique among an operation's variants.
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Self::Flat => 0,
            Self::General(Walk::Strided | Walk::FoldX, fit) => 1 + fit as usize,
            Self::General(Walk::Tiled | Walk::FoldY, fit) => 4 + fit as usize,
            Self::Scalar => 7,
            Self::Interleaved => 8,
        }
    }

    /// These are the fastest of those tried on an H100 and an H200.
    #[inline]
    pub fn block(self, operation: Formula) -> BlockShape {
        let run = operation.run();
        // The runs that it takes to have 16 bytes of the widest input in flight.
        let for_16_bytes = (operation.input_run() >> run.ilog2()).min(4);
        let (threads, unroll, tile_width) = match self {
            Self::Flat => (256, for_16_bytes, 0),
            Self::Scalar => return BlockShape { threads: 256, unroll: 1, run: 1, tile_width: 0 },
            Self::Interleaved => {
                return BlockShape { threads: 128, unroll: 8, run: run / 2, tile_width: 0 };
            }
            Self::General(Walk::Strided, Fit::Regular) => (128, for_16_bytes.max(2), 0),
            Self::General(Walk::Strided, _) => (256, for_16_bytes.max(2), 0),
            Self::General(Walk::Tiled, fit) => match (run, fit) {
                (16, Fit::Regular) => (256, 2, 64),
                (8, Fit::Regular) => (512, 4, 128),
                (4, Fit::Regular) => (512, 2, 64),
                (16 | 8, _) => (256, 4, 128),
                (4, _) => (256, 4, 64),
                _ => (256, 2, 32),
            },
            Self::General(Walk::FoldX, Fit::Narrow | Fit::Wide) => (256, 2, 0),
            Self::General(Walk::FoldX | Walk::FoldY, _) => (256, 4, 0),
        };
        BlockShape { threads, unroll, run, tile_width }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (walk, fit) = match self {
            Self::Flat => return f.write_str("flat"),
            Self::Scalar => return f.write_str("scalar"),
            Self::Interleaved => return f.write_str("interleaved"),
            Self::General(walk, fit) => (walk, fit),
        };
        let walk = ["strided", "tiled", "rows", "columns"][*walk as usize];
        write!(f, "{walk}{}", ["", "_unaligned", "_64bit"][*fit as usize])
    }
}
