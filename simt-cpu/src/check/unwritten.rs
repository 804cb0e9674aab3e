//! Memory that nothing has written.
//!
//! Each byte has a flag, which copies, fills and checked kernels set. Rust kernels, the C library and
//! the host write unseen, so the bytes also hold a pattern, and count as written once that is gone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use parking_lot::Mutex;

use super::zeroed::Table;

/// It repeats from address 0. As floats of 32 or 64 bits, it is NaNs.
const PATTERN: [u8; 16] = [
    0xD3, 0x9B, 0xE7, 0xFF, 0xB5, 0xC9, 0xFD, 0x7F, 0x8D, 0xE1, 0xCB, 0x7F, 0xA7, 0x95, 0xFB, 0xFF,
];

/// The buffers that were not wholly written at once, by address. It changes in the order of the streams.
static BUFFERS: Mutex<BTreeMap<usize, Arc<Unwritten>>> = Mutex::new(BTreeMap::new());
/// Whether there ever was one, which keeps unchecked copies away from the lock.
static HAS_BUFFERS: AtomicBool = AtomicBool::new(false);

/// Fills memory with the pattern.
///
/// # Safety
///
/// The range must be writable, and have no other user.
pub unsafe fn poison(range: Range<usize>) {
    let start = ptr::with_exposed_provenance_mut::<u8>(range.start);
    let mut done = range.len().min(PATTERN.len());
    // SAFETY: each write is within the range, and each copy is from its filled start to the rest.
    unsafe {
        (0..done).for_each(|at| start.add(at).write(PATTERN[(range.start + at) % PATTERN.len()]));
        while done < range.len() {
            let step = done.min(range.len() - done);
            start.add(done).copy_from_nonoverlapping(start, step);
            done += step;
        }
    }
}

/// A range of memory, with a flag for each byte that is 1 once it is written.
#[derive(Debug)]
pub struct Unwritten {
    pub range: Range<usize>,
    flags: Table<AtomicU8>,
}

impl Unwritten {
    /// Makes the flags, and leaves the memory as it is.
    pub fn new(range: Range<usize>) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self { flags: Table::new(range.len())?, range }))
    }

    /// Returns the flag of this address, and those after it.
    pub fn flags_from(&self, address: usize) -> *mut u8 {
        self.flags[address - self.range.start..].as_ptr().cast::<u8>().cast_mut()
    }

    /// Sets the flags of a part of the range.
    pub fn set(&self, part: Range<usize>, is_written: bool) {
        let flags = &self.flags[part.start - self.range.start..][..part.len()];
        // SAFETY: the flags are cells, and are used only by whoever may use their bytes.
        unsafe {
            flags.as_ptr().cast::<u8>().cast_mut().write_bytes(is_written.into(), flags.len())
        }
    }

    /// Returns how many bytes nothing has written in this part of the range.
    ///
    /// # Safety
    ///
    /// The range must be readable.
    pub unsafe fn count_in(&self, read: Range<usize>) -> usize {
        let is_unset = |&at: &usize| self.flags[at - self.range.start].load(Relaxed) == 0;
        // SAFETY: the caller vouches for the range.
        let has_pattern = |at: usize| unsafe {
            ptr::with_exposed_provenance::<u8>(at).read() == PATTERN[at % PATTERN.len()]
        };
        // One byte that was written unseen may match by chance, so its neighbours count too.
        let start = self.range.start.max(read.start / 4 * 4);
        let words = start..self.range.end.min(read.end.next_multiple_of(4));
        if !words.clone().filter(is_unset).all(has_pattern) {
            self.set(words, true);
        }
        read.filter(is_unset).count()
    }
}

/// Makes a buffer count as unwritten.
///
/// # Safety
///
/// As for [`poison`].
pub unsafe fn forget_contents(range: Range<usize>) -> Result<(), String> {
    let flags = Unwritten::new(range.clone())?;
    // SAFETY: the caller's promise.
    unsafe { poison(range.clone()) };
    HAS_BUFFERS.store(true, Relaxed);
    let mut buffers = BUFFERS.lock();
    for other in overlapping(&buffers, &range) {
        buffers.remove(&other.range.start);
    }
    buffers.insert(range.start, flags);
    Ok(())
}

/// Notes a copy or a fill, or that the memory is no longer the device's.
#[inline]
pub fn note_written(start: usize, bytes: usize) {
    #[cold]
    fn note(range: Range<usize>) {
        let mut buffers = BUFFERS.lock();
        for buffer in overlapping(&buffers, &range) {
            match range.start.max(buffer.range.start)..range.end.min(buffer.range.end) {
                part if part == buffer.range => drop(buffers.remove(&part.start)),
                part => buffer.set(part, true),
            }
        }
    }
    if HAS_BUFFERS.load(Relaxed) {
        note(start..start + bytes);
    }
}

/// Returns the flags of the buffer that holds this range, unless it is all written.
pub fn of_buffer(range: &Range<usize>) -> Option<Arc<Unwritten>> {
    let buffers = BUFFERS.lock();
    let (_, buffer) = buffers.range(..=range.start).next_back()?;
    (range.end <= buffer.range.end).then(|| Arc::clone(buffer))
}

fn overlapping(all: &BTreeMap<usize, Arc<Unwritten>>, range: &Range<usize>) -> Vec<Arc<Unwritten>> {
    let earlier = all.range(..range.end).rev().map(|(_, buffer)| buffer);
    earlier.take_while(|buffer| buffer.range.end > range.start).cloned().collect()
}
