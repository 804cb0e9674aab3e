//! Picks the kernels for a product by rule, and launches them.

use simt::{BufferUse, GpuBuffer, KernelParam, Result};
use smallvec::SmallVec;

use super::hopper;
use super::kernels::{Across, Kernel, SKINNY_BLOCKS, SKINNY_ROWS, TILES, Types};
use super::plan::{A, B, BIAS, Matrix, OPERANDS, OUT, Product, RESIDUAL};
use crate::call::Call;
use crate::plan::Outer;

/// Tiles are numbered down this many rows first.
const GROUP: usize = 16;
/// Up to this many rows go one at a time where `b` is row-major.
const VECTOR_ROWS: usize = 4;
/// A split of k is a multiple of this, and so of every kernel's step.
const SPLIT_UNIT: usize = 256;
/// Kernels count their steps in 32 bits.
const MAX_SPLIT: usize = 1 << 30;

/// A product, and how blocks share it. `product.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Job {
    pub product: Product,
    /// Where each split leaves its sums, if k has several.
    partials: usize,
    split_len: usize,
    tiles_m: u32,
    tiles_n: u32,
    group: u32,
    splits: u32,
    pub blocks: u32,
    /// The splits that the joining kernel adds up.
    joined: u32,
    /// A bit for the output, the bias and the residual, if it is absent or its rows are aligned and
    /// contiguous.
    aligned: u32,
}

impl Job {
    /// Returns whether each even tile lies above the next one.
    pub fn has_pairs(&self) -> bool {
        self.tiles_m.is_multiple_of(2)
    }

    /// Returns whether its sums are whole, and go to rows of whole, aligned chunks.
    pub fn is_plain(&self) -> bool {
        let all = 1 << OUT | 1 << BIAS | 1 << RESIDUAL;
        self.splits == 1 && self.aligned == all && self.product.n.is_multiple_of(8)
    }
}

/// A copy of an operand's distinct matrices into lines of `pitch`. `pack.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
struct Packing {
    batch: Outer<1>,
    from: Matrix,
    to: usize,
    lines: usize,
    k: usize,
    pitch: usize,
    tiles_k: u32,
    tiles: u32,
    blocks: u32,
}

/// A call on its way to the device, with what it declares so far.
struct Launches<'a, 'b> {
    call: Call<'a>,
    types: Types,
    product: Product,
    uses: SmallVec<[BufferUse<'b>; OPERANDS + 3]>,
}

/// # Safety
///
/// `product` must be a plan's, for these types and uses.
pub(super) unsafe fn launch(
    call: Call<'_>,
    types: Types,
    product: Product,
    uses: &[BufferUse<'_>],
    wgmma: bool,
) -> Result<()> {
    let (mut copies, mut partials) = ([None, None], None);
    let mut launches = Launches { call, types, product, uses: uses.into() };
    if product.k == 0 {
        // SAFETY: the caller's promise. With no splits to join, only the epilogue is left.
        return unsafe { launches.run(Kernel::Join, launches.job(Kernel::Join, 1)?) };
    }

    let (kernel, packed) = launches.choose(wgmma)?;
    for ((operand, copy), is_packed) in [A, B].into_iter().zip(&mut copies).zip(packed) {
        if is_packed {
            // SAFETY: the caller's promise.
            unsafe { launches.pack(operand, copy) }?;
        }
    }
    let mut job = launches.job(kernel, launches.splits(kernel))?;
    if job.splits == 1 {
        // SAFETY: the caller's promise, and the operands are now as the kernel needs them.
        return unsafe { launches.run(kernel, job) };
    }

    let sums = [product.batch.count(), product.m, product.n, job.splits as usize];
    let bytes = sums.into_iter().fold(types.operands.widened().size(), usize::saturating_mul);
    // SAFETY: the first kernel writes every partial sum.
    let used = BufferUse::write(partials.insert(unsafe { call.scratch::<u8>(bytes) }?));
    launches.uses.push(used);
    job.partials = used.as_ptr().addr();
    let join = Job { partials: job.partials, joined: job.splits, ..launches.job(Kernel::Join, 1)? };
    // SAFETY: as above, with room for each split's sums.
    unsafe { launches.run(kernel, job).and_then(|()| launches.run(Kernel::Join, join)) }
}

impl<'b> Launches<'_, 'b> {
    /// Returns whether all of an operand's matrices start at a multiple of 16 bytes, and `pitch`
    /// is one too.
    fn is_aligned(&self, operand: usize, pitch: isize) -> bool {
        let dtype =
            if operand == A || operand == B { self.types.operands } else { self.types.output };
        let strides = self.product.batch.strides.iter().map(|strides| strides[operand]);
        self.product.operands[operand].start.is_multiple_of(16)
            && strides.chain([pitch]).all(|stride| stride % (16 / dtype.size() as isize) == 0)
    }

    /// Returns whether `a` or `b` is whole, aligned chunks across its lines, or along k. With
    /// `None` it is neither.
    fn is_across(&self, operand: usize) -> Option<bool> {
        let Matrix { line_step, step, .. } = self.product.operands[operand];
        let is_chunks = |step, len: usize, pitch| {
            step == 1 && len.is_multiple_of(self.types.run()) && self.is_aligned(operand, pitch)
        };
        if is_chunks(step, self.product.k, line_step) {
            Some(false)
        } else {
            is_chunks(line_step, self.product.lines(operand), step).then_some(true)
        }
    }

    fn has(&self, kernel: Kernel) -> bool {
        self.types.index(kernel).is_some_and(|index| self.call.has(index))
    }

    /// Returns the kernel, and whether `a` and `b` must be packed for it.
    fn choose(&self, wgmma: bool) -> Result<(Kernel, [bool; 2])> {
        let Product { m, n, batch, .. } = self.product;
        let found = [A, B].map(|operand| self.is_across(operand));
        let packed_for = |across: Across| [0, 1].map(|side| found[side] != Some(across[side]));
        if found[1] == Some(true) && m <= VECTOR_ROWS && self.has(Kernel::VectorAcross) {
            return Ok((Kernel::VectorAcross, [false; 2]));
        }
        let across = found.map(|found| found == Some(true));
        let across = if self.has(Kernel::Tiled(0, across)) { across } else { [false; 2] };
        if m <= SKINNY_ROWS && !across[1] {
            // Large blocks keep more loads in flight, as long as all of them run at once.
            let held = SKINNY_BLOCKS[0].1 * self.call.multiprocessors();
            let skinny =
                Kernel::Skinny(usize::from(batch.count() * n.div_ceil(SKINNY_ROWS) > held));
            return Ok((if m == 1 { Kernel::Vector } else { skinny }, packed_for([false; 2])));
        }
        let packed = packed_for(across);
        if wgmma
            && let Some(kernel) =
                hopper::choose(self.call, self.types, &self.product, across, packed)?
        {
            return Ok((kernel, packed));
        }
        // Large tiles read half as much, if there are enough of them and they are not mostly empty.
        let large = batch.count() * m.div_ceil(TILES[0]) * n.div_ceil(TILES[0]);
        let is_large = m.min(n) > TILES[1] && large >= self.call.multiprocessors();
        Ok((Kernel::Tiled(usize::from(!is_large), across), packed))
    }

    /// Returns into how many parts k should be cut, so that few tiles still fill the device.
    fn splits(&self, kernel: Kernel) -> usize {
        // These are the blocks that keep a multiprocessor busy, and the least k that pays for a join.
        let (resident, least) = match kernel {
            Kernel::Vector => (2, 8192),
            Kernel::Skinny(_) => (2, 2048),
            Kernel::VectorAcross => (4, 256),
            Kernel::Hopper(..) => (1, 1024),
            _ => (2, 512),
        };
        let (Product { m, n, k, batch, .. }, [rows, columns]) =
            (self.product, kernel.tile(self.types));
        let tiles = batch.count() * m.div_ceil(rows) * n.div_ceil(columns);
        (resident * self.call.multiprocessors() / tiles).min(k / least).max(k.div_ceil(MAX_SPLIT))
    }

    fn count_blocks(&self, factors: &[usize]) -> Result<u32> {
        let blocks = factors.iter().copied().fold(1, usize::saturating_mul);
        let too_many =
            || format!("it needs {blocks} blocks, and the limit is {}; split the output", i32::MAX);
        i32::try_from(blocks).map(i32::cast_unsigned).map_err(|_| self.call.refuse(too_many()))
    }

    fn job(&self, kernel: Kernel, splits: usize) -> Result<Job> {
        let (product, [rows, columns]) = (self.product, kernel.tile(self.types));
        let split_len = product.k.div_ceil(splits).max(1).next_multiple_of(SPLIT_UNIT);
        let splits = product.k.div_ceil(split_len).max(1);
        let (tiles_m, tiles_n) = (product.m.div_ceil(rows), product.n.div_ceil(columns));
        let aligned = [OUT, BIAS, RESIDUAL].map(|operand| {
            let Matrix { start, line_step, step } = product.operands[operand];
            u32::from(start == 0 || step == 1 && self.is_aligned(operand, line_step)) << operand
        });
        Ok(Job {
            product,
            partials: 0,
            split_len,
            blocks: self.count_blocks(&[product.batch.count(), splits, tiles_m, tiles_n])?,
            tiles_m: tiles_m as u32,
            tiles_n: tiles_n as u32,
            group: tiles_m.min(GROUP) as u32,
            splits: splits as u32,
            joined: 0,
            aligned: aligned.iter().sum(),
        })
    }

    fn index(&self, kernel: Kernel) -> usize {
        self.types.index(kernel).expect("only the algorithm's own kernels are chosen")
    }

    /// Copies `a` or `b` into `copy`, which takes its place in the product.
    ///
    /// # Safety
    ///
    /// As for [`launch`].
    unsafe fn pack(&mut self, operand: usize, copy: &'b mut Option<GpuBuffer<u8>>) -> Result<()> {
        let Product { batch, k, .. } = self.product;
        let (lines, [side, _]) = (self.product.lines(operand), Kernel::Pack.tile(self.types));
        // Lines of whole cache lines are the quickest to read. The last chunk is filled with zeros.
        let pitch = k.next_multiple_of(if k < 512 { self.types.run() } else { side });
        let varying = (0..batch.rank).filter(|&dim| batch.strides[dim][operand] != 0);
        let distinct =
            varying.clone().rev().map(|dim| (batch.extents[dim], [batch.strides[dim][operand]]));
        let distinct = Outer::new(distinct).map_err(|why| self.call.refuse(why))?;
        let (tiles_k, tiles_down) = (k.div_ceil(side), lines.div_ceil(side));
        let blocks = self.count_blocks(&[distinct.count(), tiles_k, tiles_down])?;

        let bytes = distinct.count() * lines * pitch * self.types.operands.size();
        // SAFETY: the kernel writes every chunk that has some of k, and no other is read.
        let used = BufferUse::write(copy.insert(unsafe { self.call.scratch::<u8>(bytes) }?));
        let (from, to) = (self.product.operands[operand], used.as_ptr().addr());
        let (tiles_k, tiles) = (tiles_k as u32, (tiles_k * tiles_down) as u32);
        let packing =
            Packing { batch: distinct, from, to, lines, k, pitch, tiles_k, tiles, blocks };
        // The plan may have swapped `a` and `b`, so both are declared.
        let uses = [self.uses[A], self.uses[B], used];
        // SAFETY: the kernel reads the operand, and writes within the copy.
        unsafe { self.call.launch(self.index(Kernel::Pack), blocks as usize, packing, &uses) }?;

        self.uses.push(used);
        self.product.operands[operand] = Matrix { start: to, line_step: pitch as isize, step: 1 };
        let mut stride = lines * pitch;
        for dim in varying {
            self.product.batch.strides[dim][operand] = stride as isize;
            stride *= batch.extents[dim];
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`launch`], and the job must be made for this kernel.
    unsafe fn run(&self, kernel: Kernel, job: Job) -> Result<()> {
        let index = self.index(kernel);
        // SAFETY: the caller's promise.
        unsafe {
            match kernel {
                Kernel::Hopper(tile, across) => {
                    hopper::launch(self.call, (self.types, index), (tile, across), job, &self.uses)
                }
                _ => self.call.launch(index, job.blocks as usize, job, &self.uses),
            }
        }
    }
}
