//! The kernels that a matrix product has, and the tile that each is compiled for.

use crate::algorithm::{Algorithm, Entry, Header};
use crate::{DType, UnaryOp};

const HEADERS: [Header; 7] = [
    ("ops/matmul/product.h", include_str!("product.h")),
    ("ops/matmul/pack.h", include_str!("pack.h")),
    ("ops/matmul/ptx.h", include_str!("ptx.h")),
    ("ops/matmul/core.h", include_str!("core.h")),
    ("ops/matmul/tiled.h", include_str!("tiled.h")),
    ("ops/matmul/skinny.h", include_str!("skinny.h")),
    ("ops/matmul/hopper.h", include_str!("hopper.h")),
];

/// The most rows that the skinny kernel takes.
pub(super) const SKINNY_ROWS: usize = 16;
/// The threads in a block of each skinny kernel, and how many such blocks a multiprocessor holds.
pub(super) const SKINNY_BLOCKS: [(usize, usize); 2] = [(512, 2), (128, 7)];
/// The sides of the tiled kernels' squares.
pub(super) const TILES: [usize; 2] = [128, 64];
pub(super) const HOPPER_ROWS: usize = 128;
/// The columns of Hopper's tiles, each with as many stages as there is shared memory for.
pub(super) const HOPPER_TILES: [(usize, usize); 4] = [(256, 4), (192, 4), (128, 6), (64, 8)];

/// What tells one operation from another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Types {
    pub operands: DType,
    pub output: DType,
    pub tf32: bool,
    pub activation: UnaryOp,
}

/// For `a` and `b`, whether 16 bytes in a row run across its lines, and not along k.
pub(super) type Across = [bool; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kernel {
    Pack,
    Join,
    Vector,
    VectorAcross,
    /// With an index in [`SKINNY_BLOCKS`].
    Skinny(usize),
    /// With an index in [`TILES`].
    Tiled(usize, Across),
    /// With an index in [`HOPPER_TILES`].
    Hopper(usize, Across),
}

const SINGLE: [Kernel; 4] = [Kernel::Pack, Kernel::Join, Kernel::Vector, Kernel::VectorAcross];
const LAYOUTS: [Across; 4] = [[false, false], [false, true], [true, false], [true, true]];

impl Types {
    /// Returns the elements of an operand in 16 bytes.
    pub fn run(self) -> usize {
        16 / self.operands.size()
    }

    /// Returns the layouts that tiles take. Only elements of 16 bits can be loaded into tensor
    /// cores transposed.
    pub fn layouts(self) -> &'static [Across] {
        &LAYOUTS[..if self.tf32 { 1 } else { LAYOUTS.len() }]
    }

    fn kernels(self) -> impl Iterator<Item = Kernel> {
        let each = move |tiles: usize, kernel: fn(usize, Across) -> Kernel| {
            (0..tiles).flat_map(move |tile| {
                self.layouts().iter().map(move |&across| kernel(tile, across))
            })
        };
        let hopper_tiles = if self.operands.is_half() { HOPPER_TILES.len() } else { 0 };
        SINGLE
            .into_iter()
            .chain((0..SKINNY_BLOCKS.len()).map(Kernel::Skinny))
            .chain(each(TILES.len(), Kernel::Tiled))
            .chain(each(hopper_tiles, Kernel::Hopper))
    }

    /// Returns a kernel's index in the algorithm, if that has it.
    pub fn index(self, kernel: Kernel) -> Option<usize> {
        self.kernels().position(|other| other == kernel)
    }

    pub fn algorithm(self) -> Algorithm {
        let Self { operands, output, tf32, activation } = self;
        let mut name = "matmul_".to_owned();
        name.extend((activation != UnaryOp::Copy).then(|| format!("{activation}_")));
        name.extend((output != operands).then(|| format!("{operands}_to_")));
        name += &if tf32 { "tf32".to_owned() } else { output.to_string() };
        let entries = self.kernels().map(|kernel| kernel.entry(self)).collect();
        Algorithm::new(name, (&[operands; 2], output), &HEADERS, entries)
    }

    /// Returns the C++ class that the kernels are templates of.
    fn class(self) -> String {
        use UnaryOp::{GeluErf, GeluTanh, NormCdf, Sigmoid, Silu};
        let Self { operands, output, tf32, activation } = self;
        let is_rough =
            output.is_half() && matches!(activation, GeluErf | GeluTanh | NormCdf | Sigmoid | Silu);
        let space = if is_rough { "rough" } else { "fn" };
        format!("matmul::Of<{operands}, {output}, {tf32}, {space}::{activation}>")
    }
}

impl Kernel {
    /// Returns the rows and columns of a block's tile.
    pub fn tile(self, types: Types) -> [usize; 2] {
        match self {
            Self::Pack => [64, 64],
            Self::Join => [8, 32],
            Self::Vector => [1, 8],
            Self::VectorAcross => [1, 16 * types.run()],
            Self::Skinny(_) => [SKINNY_ROWS; 2],
            Self::Tiled(tile, _) => [TILES[tile]; 2],
            Self::Hopper(tile, _) => [HOPPER_ROWS, HOPPER_TILES[tile].0],
        }
    }

    fn entry(self, types: Types) -> Entry {
        let ([rows, columns], class) = (self.tile(types), types.class());
        let entry = |name: &str, threads, args, rest: &str| {
            Entry::new(name, threads, args, format!("matmul::{name}<{class}{rest}>"))
        };
        // A tile's name ends as in BLAS, where `t` is an operand that is transposed from row-major.
        let tile = |entry: Entry, [a, b]: Across| Entry {
            name: format!(
                "{}_{rows}x{columns}_{}{}",
                entry.name,
                if a { 't' } else { 'n' },
                if b { 'n' } else { 't' }
            ),
            is_optional: a || b,
            ..entry
        };
        let job = "matmul::Job";
        match self {
            Self::Pack => entry("pack", 256, "matmul::Packing", &format!(", {rows}, 256")),
            Self::Join => entry("join", rows * columns, job, &format!(", {rows}, {columns}")),
            Self::Vector => Entry {
                waits_itself: true,
                ..entry("vector", 16 * columns, job, &format!(", {columns}"))
            },
            Self::VectorAcross => {
                Entry { is_optional: true, ..entry("vector_across", 256, job, ", 256") }
            }
            Self::Skinny(index) => {
                let (threads, resident) = SKINNY_BLOCKS[index];
                // Plain code keeps more in registers than matrix instructions do.
                let resident = if types.operands.is_half() { resident } else { resident / 2 };
                let (name, rest) = (format!("skinny_{threads}"), format!(", {threads}"));
                Entry { name, resident, waits_itself: true, ..entry("skinny", threads, job, &rest) }
            }
            Self::Tiled(_, across @ [a, b]) => {
                // This leaves a thread 128 registers, and twice that for f64.
                let resident = (if types.operands == DType::F64 { 128 } else { 256 }) / rows;
                tile(
                    Entry {
                        resident,
                        ..entry("tiled", 2 * rows, job, &format!(", {rows}, {a}, {b}"))
                    },
                    across,
                )
            }
            Self::Hopper(index, across @ [a, b]) => {
                let rest = format!(", {columns}, {}, {a}, {b}", HOPPER_TILES[index].1);
                // Each 16 rows have a warp, and one more feeds them.
                let entry = entry("hopper", 2 * rows + 32, "matmul::HopperJob", &rest);
                tile(Entry { waits_itself: true, ..entry }, across)
            }
        }
    }
}
