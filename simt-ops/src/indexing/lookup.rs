//! What gathers and scatters share: the checks of their shapes, and the reading of an index.

use std::ptr;

use simt::{KernelParam, Status};

use super::Indices;
use crate::algorithm::Header;
use crate::layout::{Dims, volume};
use crate::operand::Source;
use crate::plan::Tensor;
use crate::{DType, Output};

pub(super) const HEADERS: &[Header] =
    &[("simt/status.h", Status::HEADER), ("ops/indexing.h", include_str!("indexing.h"))];

/// The places of the three tensors in lists of strides and offsets.
pub(super) const TABLE: usize = 0;
pub(super) const PACKED: usize = 1;
pub(super) const INDICES: usize = 2;

/// An axis of the packed tensor: its extent, and each tensor's stride along it in bytes.
pub(super) type Dim = (usize, [isize; 3]);

/// A report has room for indices up to this size, which no extent of real memory reaches.
const GREATEST_REPORTED: i64 = (1 << (Status::CODE_BITS - 1)) - 1;

/// A table with indices that fit it.
pub(super) struct Selection<'a> {
    pub table: Tensor<'a>,
    pub indices: Tensor<'a>,
    /// The shape of the chosen elements.
    pub shape: Dims<usize>,
    /// Those of its axes that stand for the table's one.
    pub along: std::ops::Range<usize>,
    are_slices: bool,
}

impl<'a> Selection<'a> {
    pub fn new(table: Tensor<'a>, given: Indices<'a>, output: &Output<'a>) -> Result<Self, String> {
        let Indices { axis, indices, are_slices } = given;
        let dtype = indices.dtype(output);
        let is_tensor = !matches!(indices.0, Source::Scalar(..));
        if is_tensor && !matches!(dtype, DType::U32 | DType::I32 | DType::I64) {
            return Err(format!("the indices are {dtype} and must be u32, i32 or i64"));
        }
        let indices = Tensor::input("the tensor of indices", &indices, dtype, output)?;
        let (name, own, theirs) = (table.name, &table.shape, &indices.shape);
        if axis >= own.len() {
            return Err(format!("{name} has the shape {own:?}, and no axis {axis}"));
        }
        let fits = || (0..own.len()).all(|other| other == axis || own[other] == theirs[other]);
        if !are_slices && (own.len() != theirs.len() || !fits()) {
            return Err(format!(
                "the indices' shape {theirs:?} must be {name}'s, {own:?}, except along axis {axis}"
            ));
        }
        let middle = if are_slices { &theirs[..] } else { &theirs[axis..=axis] };
        let shape: Dims<_> =
            own[..axis].iter().chain(middle).chain(&own[axis + 1..]).copied().collect();
        volume(&shape).ok_or_else(|| format!("the shape {shape:?} has too many elements"))?;
        Ok(Self { along: axis..axis + middle.len(), table, indices, shape, are_slices })
    }

    /// Returns the axes of a packed tensor of the right shape, outermost first.
    pub fn dims(&self, packed: &Tensor<'_>) -> Dims<Dim> {
        let Self { table, indices, along, .. } = self;
        let dim = |axis: usize| {
            let is_along = along.contains(&axis);
            let in_table =
                if axis < along.start { axis } else { (axis + 1).saturating_sub(along.len()) };
            let in_indices = match self.are_slices {
                true => is_along.then(|| axis - along.start),
                false => Some(axis),
            };
            let axes = [
                (table, (!is_along).then_some(in_table)),
                (packed, Some(axis)),
                (indices, in_indices),
            ];
            (self.shape[axis], axes.map(|(tensor, axis)| axis.map_or(0, |axis| step(tensor, axis))))
        };
        (0..self.shape.len()).map(dim).collect()
    }

    pub fn lookup(&self, packed: &Tensor<'_>) -> Lookup {
        let Self { table, indices, along, .. } = self;
        Lookup {
            bases: [table.address, packed.address, indices.address],
            extent: table.shape[along.start],
            step: step(table, along.start),
            index_bytes: indices.dtype.size() as u32,
            is_signed: (indices.dtype != DType::U32).into(),
        }
    }

    /// Returns what words the code of an index that is out of range.
    pub fn message(&self, call: &'static str) -> impl Fn(u64) -> String + Copy + use<> {
        let (axis, extent) = (self.along.start, self.table.shape[self.along.start]);
        move |code| {
            let unused = u64::BITS - Status::CODE_BITS;
            let index = (code << unused) as i64 >> unused;
            let beyond = match index {
                GREATEST_REPORTED => " or more",
                _ if index == -GREATEST_REPORTED => " or less",
                _ => "",
            };
            format!(
                "index {index}{beyond} of a {call} is out of range for axis {axis}, whose extent is {extent}"
            )
        }
    }
}

/// Returns a stride in bytes. One that no element uses may be anything, and counts as 0.
fn step(tensor: &Tensor<'_>, axis: usize) -> isize {
    let is_used = tensor.shape[axis] > 1 && !tensor.is_empty();
    if is_used { tensor.strides[axis] * tensor.dtype.size() as isize } else { 0 }
}

/// How a kernel turns an index into an address. `indexing.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Lookup {
    pub bases: [usize; 3],
    /// The extent of the table's axis, and its stride in bytes.
    pub extent: usize,
    step: isize,
    index_bytes: u32,
    is_signed: u32,
}

impl Lookup {
    /// Counts the innermost contiguous axis in units of up to `widest` bytes, as far as every address
    /// allows, and returns their size. Otherwise a unit is one element, of `size` bytes.
    pub fn widen(&self, dims: &mut [Dim], size: usize, widest: impl Fn(usize) -> usize) -> usize {
        let is_dense = |dim: &Dim| dim.1 == [size as isize, size as isize, 0];
        let Some(dense) = dims.iter().position(is_dense) else { return size };
        let others = dims.iter().enumerate().filter(|&(axis, _)| axis != dense);
        let strides = others.flat_map(|(_, (_, strides))| [strides[TABLE], strides[PACKED]]);
        let bits = self.bases[TABLE] | self.bases[PACKED] | (dims[dense].0 * size) | 16;
        let bits = strides.fold(bits | self.step as usize, |bits, stride| bits | stride as usize);
        let unit = widest(1 << bits.trailing_zeros());
        dims[dense] = (dims[dense].0 * size / unit, [unit as isize, unit as isize, 0]);
        unit
    }

    pub fn at(&self, tensor: usize, offset: isize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.bases[tensor].wrapping_add_signed(offset))
    }

    /// Returns the index at this offset, or if it is out of range, the code to report.
    ///
    /// # Safety
    ///
    /// The offset must be that of an index, in a launch on the CPU that has declared them.
    #[inline]
    pub unsafe fn index(&self, offset: isize) -> Result<usize, u64> {
        let at = self.at(INDICES, offset);
        // SAFETY: the caller's promise.
        let index: i64 = unsafe {
            match (self.index_bytes, self.is_signed) {
                (8, _) => at.cast::<i64>().read(),
                (_, 1) => at.cast::<i32>().read().into(),
                _ => at.cast::<u32>().read().into(),
            }
        };
        let code = || index.clamp(-GREATEST_REPORTED, GREATEST_REPORTED) as u64;
        Some(index as usize).filter(|&index| index < self.extent).ok_or_else(code)
    }

    /// Returns the address of the table's element at this index, and this offset along the other axes.
    pub fn in_table(&self, index: usize, offset: isize) -> *mut u8 {
        self.at(TABLE, offset + index as isize * self.step)
    }
}
