//! The steps of a sort on the CPU.

use std::ops::Range;

use simt::{BufferUse, Result};

use super::steps::{DIGITS, Sorting};
use crate::DType;
use crate::call::Call;
use crate::cpu::Interpreter;
use crate::dtype::Scalar;
use crate::primitives::rows::{BATCH, Parts, Rows, store};

/// The keys that one thread sorts by itself.
pub(super) const CHUNK: usize = 1 << 14;

/// The order of a type's keys. `keys.h` has the same.
#[derive(Clone, Copy)]
struct Order {
    all: u64,
    /// Each is 0 for a type that has none.
    sign: u64,
    infinity: u64,
    flip: u64,
}

impl Order {
    fn new(call: Call<'_>, sorting: &Sorting) -> Self {
        let dtype = call.algorithm.inputs[0].dtype;
        let all = u64::MAX >> (64 - 8 * dtype.size());
        Self {
            all,
            sign: if matches!(dtype, DType::U8 | DType::U32) { 0 } else { all / 2 + 1 },
            infinity: if dtype.is_float() { Scalar::Float(f64::INFINITY).cast(dtype) } else { 0 },
            flip: if sorting.is_descending == 0 { 0 } else { all },
        }
    }

    /// Returns a number that is less for a key that comes earlier.
    #[inline]
    fn ordinal(self, key: u64) -> u64 {
        let size = key & !self.sign;
        let ascending = match self.infinity {
            0 => key ^ self.sign,
            infinity if size > infinity => self.all,
            infinity if size != key => infinity - size,
            infinity => infinity + 1 + size,
        };
        ascending ^ self.flip
    }

    #[inline]
    fn digit(self, key: u64, byte: usize) -> usize {
        usize::from((self.ordinal(key) >> (8 * byte)) as u8)
    }
}

/// # Safety
///
/// As for [`Sorting::launch`].
pub(super) unsafe fn sort_chunks(
    call: Call<'_>,
    host: &Interpreter,
    sorting: Sorting,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let order = Order::new(call, &sorting);
    let (chunks, block_rows) = (sorting.len.div_ceil(CHUNK), (CHUNK / sorting.len).max(1));
    let body = move |block: usize| {
        let (first_row, chunk) = (block / chunks * block_rows, block % chunks);
        let len = CHUNK.min(sorting.len - chunk * CHUNK);
        let keep = sorting.keep.min(len);
        let (mut read, mut sorted) = (vec![0; len], vec![0; keep]);
        let mut items = Vec::with_capacity(len);
        for row in first_row..sorting.rows.min(first_row + block_rows) {
            for (side, (from, to)) in sorting.from.iter().zip(&sorting.to).enumerate() {
                if side == 0 || !to.is_none() {
                    // SAFETY: the chunk is this block's.
                    unsafe { from.read_or_count(row, chunk * CHUNK, &mut read) };
                }
                if side == 0 {
                    // A key's position is part of its item, so no two are equal.
                    let item = |(&key, at): (&u64, u128)| u128::from(order.ordinal(key)) << 64 | at;
                    items.clear();
                    items.extend(read.iter().zip(0..).map(item));
                    if keep < len {
                        items.select_nth_unstable(keep);
                    }
                    items[..keep].sort_unstable();
                }
                if !to.is_none() {
                    sorted.iter_mut().zip(&items).for_each(|(to, &item)| *to = read[item as usize]);
                    // SAFETY: so are these places.
                    unsafe { to.write(row, chunk * sorting.keep, &sorted) };
                }
            }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { host.run(call.stream, sorting.rows.div_ceil(block_rows) * chunks, uses, body) }
}

/// Each pass counts the digits of each part of a row, and then moves the parts' keys.
///
/// # Safety
///
/// As for [`Sorting::launch`], for each step.
pub(super) unsafe fn run_passes(
    call: Call<'_>,
    host: &Interpreter,
    whole: Sorting,
    mut steps: impl Iterator<Item = (Sorting, usize)>,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let (order, parts) = (Order::new(call, &whole), Parts::of(whole.len));
    let (rows, blocks) = (whole.rows, whole.rows * parts.count);
    // SAFETY: each block writes its own counts before any are read. They give each part places of
    // its own in its row, and it writes just those, even if the keys have changed since.
    unsafe {
        let mut counts = call.scratch::<u64>(blocks * DIGITS)?;
        let counts = BufferUse::write(&mut counts);
        let (uses, base) = ([uses, &[counts]].concat(), counts.as_ptr().expose_provenance());
        let table = move || Rows::contiguous(base, 8, rows, parts.count * DIGITS);
        steps.try_for_each(|(step, byte)| {
            host.run(call.stream, blocks, &uses, move |block| {
                let (row, part) = (block / parts.count, block % parts.count);
                let (mut keys, mut counts) = ([0; BATCH], [0; DIGITS]);
                for (first, len) in parts.batches(part) {
                    step.from[0].read(row, first, &mut keys[..len]);
                    keys[..len].iter().for_each(|&key| counts[order.digit(key, byte)] += 1);
                }
                table().write(row, part * DIGITS, &counts);
            })?;
            host.run(call.stream, blocks, &uses, move |block| {
                let (row, part) = (block / parts.count, block % parts.count);
                let mut counts = vec![0; parts.count * DIGITS];
                table().read(row, 0, &mut counts);
                let digit = |key| order.digit(key, byte);
                scatter(&step, row, parts.batches(part), places_of(&counts, part), digit);
            })
        })
    }
}

/// Returns where a part's keys with each digit go, from every part's counts.
fn places_of(counts: &[u64], part: usize) -> [Range<usize>; DIGITS] {
    let mut before = 0;
    std::array::from_fn(|digit| {
        let of_parts = || counts[digit..].iter().step_by(DIGITS);
        let place = before + of_parts().take(part).sum::<u64>();
        before += of_parts().sum::<u64>();
        place as usize..(place + counts[part * DIGITS + digit]) as usize
    })
}

/// Keys that have changed since they were counted may find no place, and are dropped. Places that
/// are left over get zeros.
///
/// # Safety
///
/// The batches must be within the row, and the places must be this part's alone.
unsafe fn scatter(
    step: &Sorting,
    row: usize,
    batches: impl Iterator<Item = (usize, usize)>,
    mut free: [Range<usize>; DIGITS],
    digit: impl Fn(u64) -> usize,
) {
    let (mut bits, mut places) = ([0; BATCH], [0; BATCH]);
    for (first, len) in batches {
        for (side, (from, to)) in step.from.iter().zip(&step.to).enumerate() {
            if side == 0 || !to.is_none() {
                // SAFETY: the caller's promise.
                unsafe { from.read_or_count(row, first, &mut bits[..len]) };
            }
            if side == 0 {
                for (place, &key) in places.iter_mut().zip(&bits[..len]) {
                    *place = free[digit(key)].next().unwrap_or(usize::MAX);
                }
            }
            if !to.is_none() {
                let (start, stride) = to.locate(row, 0);
                for (&place, &bits) in places[..len].iter().zip(&bits) {
                    if place < step.keep {
                        // SAFETY: the caller's promise, and the output has `keep` elements.
                        unsafe { store(start.offset(place as isize * stride), to.size, bits) };
                    }
                }
            }
        }
    }
    for place in free.into_iter().flatten().filter(|&place| place < step.keep) {
        for to in step.to.iter().filter(|to| !to.is_none()) {
            // SAFETY: as above.
            unsafe { to.write(row, place, &[0]) };
        }
    }
}
