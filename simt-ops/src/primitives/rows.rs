//! A tensor as a list of rows, which is how every primitive sees its operands.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use simt::KernelParam;

use crate::plan::{Outer, Tensor};

/// The elements that the CPU moves between memory and its arrays at a time.
pub(super) const BATCH: usize = 256;

/// `primitives.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Rows {
    /// The address of the first row's first element, or 0 for an operand that the call lacks.
    pub base: usize,
    /// The bytes of an element.
    pub size: usize,
    pub outer: Outer<1>,
    /// The dimensions of one row. Only a whole tensor has several.
    pub inner: Outer<1>,
}

impl Rows {
    const POINT: Outer<1> = Outer { rank: 0, extents: [1; _], strides: [[0]; _] };
    pub const NONE: Self = Self { base: 0, size: 0, outer: Self::POINT, inner: Self::POINT };

    /// Returns the rows along an axis, or with none the whole tensor as one row.
    pub fn of(tensor: &Tensor<'_>, axis: Option<usize>) -> Result<Self, String> {
        let group = |is_inner: bool| {
            let is_own = |&dim: &usize| axis.is_none_or(|axis| axis == dim) == is_inner;
            let rank = if tensor.is_empty() { 0 } else { tensor.shape.len() };
            let dims = (0..rank).filter(is_own);
            Outer::new(dims.map(|dim| (tensor.shape[dim], [tensor.strides[dim]])))
                .map_err(|_| format!("{} has over 8 dimensions that cannot be merged", tensor.name))
        };
        let (base, size) = (tensor.address, tensor.dtype.size());
        Ok(Self { base, size, outer: group(false)?, inner: group(true)? })
    }

    /// Returns rows that lie one after another.
    pub fn contiguous(base: usize, size: usize, rows: usize, len: usize) -> Self {
        let line = |extent, stride| {
            let mut line = Outer { rank: 1, ..Self::POINT };
            (line.extents[0], line.strides[0]) = (extent, [stride]);
            line
        };
        Self { base, size, outer: line(rows, len as isize), inner: line(len, 1) }
    }

    pub fn is_none(&self) -> bool {
        self.base == 0
    }

    /// Returns whether neighbouring rows are closer together than the elements of one, as the
    /// columns of a matrix are.
    pub fn is_interleaved(&self) -> bool {
        self.outer.rank > 0 && self.outer.strides[0][0].abs() < self.inner.strides[0][0].abs()
    }

    /// Returns an element's address, and the bytes from it to the next in its dimension.
    #[inline]
    pub fn locate(&self, row: usize, index: usize) -> (*mut u8, isize) {
        let offset = self.outer.offsets(row)[0] + self.inner.offsets(index)[0];
        let bytes = |elements: isize| elements.wrapping_mul(self.size as isize);
        let address = self.base.wrapping_add_signed(bytes(offset));
        (with_exposed_provenance_mut(address), bytes(self.inner.strides[0][0]))
    }

    /// Calls `visit` for each straight run of the `len` elements from `first` on, with its range
    /// among them, its address and its step.
    #[inline(always)]
    fn runs(
        &self,
        row: usize,
        first: usize,
        len: usize,
        mut visit: impl FnMut(Range<usize>, *mut u8, isize),
    ) {
        let (extent, mut done) = (self.inner.extents[0], 0);
        while done < len {
            let (start, step) = self.locate(row, first + done);
            let end = len.min(done + extent - (first + done) % extent);
            visit(done..end, start, step);
            done = end;
        }
    }

    /// Reads the bits of a row's elements from `first` on.
    ///
    /// # Safety
    ///
    /// They must exist in the host's memory, and nothing may be writing them.
    pub unsafe fn read(&self, row: usize, first: usize, bits: &mut [u64]) {
        // SAFETY: the caller's promise.
        self.runs(row, first, bits.len(), |run, start, step| unsafe {
            match self.size {
                1 => {
                    walk::<1, _>(bits[run].iter_mut(), start, step, |bits, at| *bits = load(at, 1))
                }
                2 => {
                    walk::<2, _>(bits[run].iter_mut(), start, step, |bits, at| *bits = load(at, 2))
                }
                4 => {
                    walk::<4, _>(bits[run].iter_mut(), start, step, |bits, at| *bits = load(at, 4))
                }
                _ => {
                    walk::<8, _>(bits[run].iter_mut(), start, step, |bits, at| *bits = load(at, 8))
                }
            }
        });
    }

    /// As [`read`](Self::read), except that an operand which the call lacks gives the indices.
    ///
    /// # Safety
    ///
    /// As for `read`.
    pub unsafe fn read_or_count(&self, row: usize, first: usize, bits: &mut [u64]) {
        if self.is_none() {
            bits.iter_mut().zip(first as u64..).for_each(|(bits, index)| *bits = index);
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.read(row, first, bits) }
        }
    }

    /// Writes these low bits to a row's elements from `first` on.
    ///
    /// # Safety
    ///
    /// They must exist in the host's memory, and nothing else may be using them.
    pub unsafe fn write(&self, row: usize, first: usize, bits: &[u64]) {
        // SAFETY: the caller's promise.
        self.runs(row, first, bits.len(), |run, start, step| unsafe {
            match self.size {
                1 => walk::<1, _>(bits[run].iter(), start, step, |bits, at| store(at, 1, *bits)),
                2 => walk::<2, _>(bits[run].iter(), start, step, |bits, at| store(at, 2, *bits)),
                4 => walk::<4, _>(bits[run].iter(), start, step, |bits, at| store(at, 4, *bits)),
                _ => walk::<8, _>(bits[run].iter(), start, step, |bits, at| store(at, 8, *bits)),
            }
        });
    }
}

/// Calls `visit` with each item and the address of its element, which has `SIZE` bytes.
#[inline(always)]
fn walk<const SIZE: isize, T>(
    items: impl Iterator<Item = T>,
    start: *mut u8,
    step: isize,
    visit: impl Fn(T, *mut u8),
) {
    // With a constant step, the loop is compiled to vector instructions.
    if step == SIZE {
        items
            .enumerate()
            .for_each(|(i, item)| visit(item, start.wrapping_offset(i as isize * SIZE)));
    } else {
        items
            .enumerate()
            .for_each(|(i, item)| visit(item, start.wrapping_offset(i as isize * step)));
    }
}

/// # Safety
///
/// `at` must be an element of `size` bytes that may be read.
#[inline(always)]
unsafe fn load(at: *const u8, size: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => at.read().into(),
            2 => at.cast::<u16>().read().into(),
            4 => at.cast::<u32>().read().into(),
            _ => at.cast::<u64>().read(),
        }
    }
}

/// # Safety
///
/// `at` must be an element of `size` bytes that may be written.
#[inline(always)]
pub(super) unsafe fn store(at: *mut u8, size: usize, bits: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => at.write(bits as u8),
            2 => at.cast::<u16>().write(bits as u16),
            4 => at.cast::<u32>().write(bits as u32),
            _ => at.cast::<u64>().write(bits),
        }
    }
}

/// How the CPU cuts a row into parts for its threads. It is the same on every machine, and so is
/// the order of a sum.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    len: usize,
    span: usize,
    /// At least 1, and few enough that each part can add up the totals of all those before it.
    pub count: usize,
}

impl Parts {
    pub fn of(len: usize) -> Self {
        let span = len.div_ceil(256).max(1 << 16);
        Self { len, span, count: len.div_ceil(span).max(1) }
    }

    /// Returns the first index and the length of each batch of a part.
    pub fn batches(self, part: usize) -> impl Iterator<Item = (usize, usize)> {
        let end = self.len.min((part + 1) * self.span);
        (part * self.span..end).step_by(BATCH).map(move |first| (first, BATCH.min(end - first)))
    }
}
