//! The launches of a scatter on the CPU. They add in the order of `indexing.h`, and so give its bits.

use std::ptr;

use simt::{bf16, f16};

use super::lookup::{INDICES, PACKED, TABLE};
use super::scatter::{FAN_IN, Scatter};
use crate::DType;

/// About how many units a block takes.
pub(super) const BLOCK: usize = 1 << 14;
/// The most units of a slice that it takes.
const WIDTH: usize = 1 << 10;

/// Returns how many entries or groups a block takes, and how many blocks share a slice.
fn tiling(pass: &Scatter) -> (usize, usize) {
    (
        (BLOCK / pass.slice_len.min(WIDTH) / pass.group.min(FAN_IN)).max(1),
        pass.slice_len.div_ceil(WIDTH),
    )
}

pub(super) fn blocks(pass: &Scatter) -> usize {
    let (height, across) = tiling(pass);
    pass.count.div_ceil(pass.group).div_ceil(height) * across
}

/// Lists some entries' keys and places.
///
/// # Safety
///
/// The pass must be a running launch's, and each block be run once.
pub(super) unsafe fn list(pass: &Scatter, block: usize) {
    for entry in block * BLOCK..pass.count.min((block + 1) * BLOCK) {
        // SAFETY: each entry has an index, and an element of that size in each list.
        unsafe {
            let key = pass
                .lookup
                .index(pass.entries.offsets(entry)[INDICES])
                .unwrap_or(pass.lookup.extent);
            for (list, value) in [(pass.keys, key), (pass.places, entry % pass.line_len)] {
                match pass.key_bytes {
                    4 => {
                        ptr::with_exposed_provenance_mut::<u32>(list).add(entry).write(value as u32)
                    }
                    _ => ptr::with_exposed_provenance_mut::<usize>(list).add(entry).write(value),
                }
            }
        }
    }
}

/// Runs a block, which adds elements of a type or else copies units. It returns the code of a bad index.
///
/// # Safety
///
/// As for `list`, and the type must be the tensors'.
pub(super) unsafe fn run(pass: &Scatter, added: Option<DType>, block: usize) -> Option<u64> {
    let (height, across) = tiling(pass);
    let (top, left) = (block / across * height, block % across * WIDTH);
    let units = (left..pass.slice_len.min(left + WIDTH)).map(|unit| pass.slice.offsets(unit));
    let tile = Tile { pass, left, units: units.collect() };
    let work = |sorted: usize, sums: &mut Vec<u64>| match added {
        None => tile.copy(sorted),
        Some(DType::F16) => tile.add::<f16>(sorted, sums),
        Some(DType::BF16) => tile.add::<bf16>(sorted, sums),
        Some(DType::F32) => tile.add::<f32>(sorted, sums),
        Some(DType::F64) => tile.add::<f64>(sorted, sums),
        Some(DType::U8) => tile.add::<u8>(sorted, sums),
        Some(DType::I32 | DType::U32) => tile.add::<u32>(sorted, sums),
        Some(DType::I64) => tile.add::<i64>(sorted, sums),
    };
    let (mut sums, end) =
        (vec![0; tile.units.len()], pass.count.div_ceil(pass.group).min(top + height));
    (top..end).fold(None, |failure, group| failure.or(work(group * pass.group, &mut sums).err()))
}

trait Summand: Copy {
    type Sum: simt::Pod;
    fn widen(self) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self;
    fn add(a: Self::Sum, b: Self::Sum) -> Self::Sum;
}

macro_rules! summands {
    ($($element:ty: $sum:ty, $narrow:expr, $add:expr;)*) => {$(
        impl Summand for $element {
            type Sum = $sum;

            fn widen(self) -> $sum {
                self.into()
            }

            fn narrow(sum: $sum) -> Self {
                $narrow(sum)
            }

            fn add(a: $sum, b: $sum) -> $sum {
                $add(a, b)
            }
        }
    )*};
}

summands! {
    f16: f32, f16::from_f32, std::ops::Add::add;
    bf16: f32, bf16::from_f32, std::ops::Add::add;
    f32: f32, f32::from, std::ops::Add::add;
    f64: f64, f64::from, std::ops::Add::add;
    u8: u8, u8::from, u8::wrapping_add;
    u32: u32, u32::from, u32::wrapping_add;
    i64: i64, i64::from, i64::wrapping_add;
}

/// Some units of each slice. Only `run` makes one, and gives it entries that are its own.
struct Tile<'a> {
    pass: &'a Scatter,
    left: usize,
    units: Vec<[isize; 3]>,
}

impl Tile<'_> {
    fn read(&self, list: usize, sorted: usize) -> usize {
        // SAFETY: a list has an element of that size for each entry.
        unsafe {
            match self.pass.key_bytes {
                _ if list == 0 => 0,
                4 => ptr::with_exposed_provenance::<u32>(list).add(sorted).read() as usize,
                _ => ptr::with_exposed_provenance::<usize>(list).add(sorted).read(),
            }
        }
    }

    /// Returns whether the entry at `other`, which may be outside the line, is in the same run.
    fn is_with(&self, sorted: usize, other: usize) -> bool {
        let Scatter { keys, line_len, .. } = *self.pass;
        other / line_len == sorted / line_len && self.read(keys, other) == self.read(keys, sorted)
    }

    fn offsets(&self, sorted: usize) -> [isize; 3] {
        let line = sorted - sorted % self.pass.line_len;
        self.pass.entries.offsets(line + self.read(self.pass.places, sorted))
    }

    /// Returns an entry's index, or if it is out of range, the code to report. The key decides, since
    /// the index may have changed since the sort, and two runs must not meet.
    fn index(&self, sorted: usize) -> Result<usize, u64> {
        let Scatter { lookup, keys, .. } = self.pass;
        // SAFETY: the offset is an entry's.
        let given = || unsafe { lookup.index(self.offsets(sorted)[INDICES]) };
        match self.read(*keys, sorted) {
            _ if *keys == 0 => given(),
            key if key < lookup.extent => Ok(key),
            key => Err(given().err().unwrap_or(key as u64)),
        }
    }

    fn copy(&self, sorted: usize) -> Result<(), u64> {
        let Scatter { lookup, unit_bytes, .. } = self.pass;
        if self.is_with(sorted, sorted + 1) {
            return Ok(());
        }
        let entry = self.offsets(sorted);
        // SAFETY: the offsets are an entry's and a unit's, and the index has been held to the extent.
        unsafe {
            let index = self.index(sorted)?;
            for unit in &self.units {
                let from = lookup.at(PACKED, entry[PACKED] + unit[PACKED]);
                from.copy_to_nonoverlapping(
                    lookup.in_table(index, entry[TABLE] + unit[TABLE]),
                    *unit_bytes,
                );
            }
        }
        Ok(())
    }

    /// Returns where the tile has its sums of the group of `size` entries that starts at `sorted`.
    fn sums_of<S>(&self, size: usize, sorted: usize) -> *mut S {
        let smaller = std::iter::successors(Some(FAN_IN), |size| size.checked_mul(FAN_IN));
        let before: usize =
            smaller.take_while(|&own| own < size).map(|own| self.pass.count.div_ceil(own)).sum();
        let first = (before + sorted / size) * self.pass.slice_len + self.left;
        ptr::with_exposed_provenance_mut::<S>(self.pass.sums).wrapping_add(first)
    }

    fn add<T: Summand>(&self, sorted: usize, room: &mut [u64]) -> Result<(), u64> {
        let &Scatter { ref lookup, group, largest, .. } = self.pass;
        if self.is_with(sorted, sorted.wrapping_sub(1)) != (group > 1) {
            return Ok(());
        }
        let sums: &mut [T::Sum] = &mut bytemuck::cast_slice_mut(room)[..self.units.len()];
        let (mut next, mut size) = (sorted, if group > 1 { largest } else { 1 });
        // SAFETY: the offsets are an entry's and a unit's, the index has been held to the extent, and
        // the earlier passes have added up each group that the run reaches into.
        unsafe {
            loop {
                let mut absorb = |unit: usize, term| {
                    sums[unit] = if next == sorted { term } else { T::add(sums[unit], term) }
                };
                if size == 1 {
                    let entry = self.offsets(next)[PACKED];
                    for (unit, offsets) in self.units.iter().enumerate() {
                        absorb(
                            unit,
                            lookup.at(PACKED, entry + offsets[PACKED]).cast::<T>().read().widen(),
                        );
                    }
                } else {
                    let terms = self.sums_of::<T::Sum>(size, next);
                    (0..self.units.len()).for_each(|unit| absorb(unit, terms.add(unit).read()));
                }
                next += size;
                if (group > 1 && next == sorted + group) || !self.is_with(sorted, next) {
                    break;
                }
                while size < largest && next.is_multiple_of(size * FAN_IN) {
                    size *= FAN_IN;
                }
            }
            if group > 1 {
                self.sums_of::<T::Sum>(group, sorted)
                    .copy_from_nonoverlapping(sums.as_ptr(), sums.len());
                return Ok(());
            }
            let entry = self.offsets(sorted);
            let index = self.index(sorted)?;
            for (unit, &sum) in self.units.iter().zip(&*sums) {
                let element = lookup.in_table(index, entry[TABLE] + unit[TABLE]).cast::<T>();
                element.write(T::narrow(T::add(element.read().widen(), sum)));
            }
        }
        Ok(())
    }
}
