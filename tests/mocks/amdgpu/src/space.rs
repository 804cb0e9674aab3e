//! The three kinds of memory, and the check that an access stays inside one of them.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::Result;
use crate::wave::Wave;

/// The flat address of a block's shared memory.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// The flat address of a thread's scratch memory.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// What a kernel can reach outside its block.
///
/// # Safety
///
/// The host may read and write each [`Region`] for as long as `generation` stays the same.
pub unsafe trait Card {
    /// The allocation that holds an address.
    fn region(&self, address: u64) -> Option<Region>;

    /// A number that changes whenever the card loses an allocation.
    fn generation(&self) -> u64;

    /// Tells the host that a signal has changed.
    fn interrupt(&self);
}

/// An allocation that a card may touch.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its addresses on the card.
    pub addresses: Range<u64>,
    /// The host's pointer to its first byte.
    pub host: *mut u8,
    /// Whether it is the host's memory, which the card reaches over PCIe.
    pub is_remote: bool,
}

/// The card's memory, with the allocations that a dispatch has used so far.
pub(crate) struct Global<'a> {
    pub card: &'a dyn Card,
    generation: u64,
    recent: Vec<Region>,
}

impl<'a> Global<'a> {
    pub fn new(card: &'a dyn Card) -> Self {
        Self { card, generation: card.generation(), recent: Vec::new() }
    }

    /// Forgets allocations that may have been freed.
    pub fn refresh(&mut self) {
        if self.generation != self.card.generation() {
            *self = Self::new(self.card);
        }
    }

    pub fn reach(&mut self, address: u64, len: usize) -> Result<Bytes> {
        let window = self.window(address);
        window.bytes(address, len, 0).ok_or_else(|| window.miss(address, len))
    }

    fn window(&mut self, address: u64) -> Window {
        let known = self.recent.iter().position(|region| region.addresses.contains(&address));
        let region = match known {
            Some(index) => Some(&self.recent[index]),
            None => self.card.region(address).map(|region| &*self.recent.push_mut(region)),
        };
        region.map_or(Window::NONE, |Region { addresses, host, is_remote }| Window {
            start: addresses.start,
            len: addresses.end - addresses.start,
            host: *host,
            lane_stride: 0,
            is_remote: *is_remote,
        })
    }
}

/// A range of flat addresses that one instruction may touch. Its lanes mostly share one.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub start: u64,
    len: u64,
    host: *mut u8,
    /// In scratch memory, how far apart the lanes' copies of the range are.
    lane_stride: usize,
    is_remote: bool,
}

impl Window {
    pub const NONE: Self =
        Self { start: 0, len: 0, host: std::ptr::null_mut(), lane_stride: 0, is_remote: false };

    pub fn around(wave: &mut Wave, shared: &mut [u8], global: &mut Global, address: u64) -> Self {
        let start = address >> 32 << 32;
        let (len, host, lane_stride) = match start {
            SHARED_APERTURE => (shared.len(), shared.as_mut_ptr(), 0),
            PRIVATE_APERTURE => {
                let each = wave.scratch.len() / wave.size;
                (each, wave.scratch.as_mut_ptr(), each)
            }
            _ => return global.window(address),
        };
        Self { start, len: len as u64, host, lane_stride, is_remote: false }
    }

    #[inline]
    pub fn bytes(&self, address: u64, len: usize, lane: usize) -> Option<Bytes> {
        let offset = address.wrapping_sub(self.start);
        let start = self.host.wrapping_add((offset as usize).wrapping_add(lane * self.lane_stride));
        let fits = offset < self.len && len as u64 <= self.len - offset;
        fits.then_some(Bytes { start, len, is_remote: self.is_remote })
    }

    /// What to say of an access that does not fit.
    pub fn miss(&self, address: u64, len: usize) -> String {
        let (offset, total) = (address - self.start, self.len);
        let memory = match self.start {
            0 => return format!("{len} bytes at {address:#x} are outside every allocation"),
            SHARED_APERTURE => "the block's shared memory",
            PRIVATE_APERTURE => "the thread's scratch memory",
            _ => "an allocation",
        };
        format!("{len} bytes at offset {offset} are outside {memory}, which has {total} bytes")
    }
}

/// Bytes that one instruction may touch. The host and other queues may touch them too, so every
/// access is atomic, and an aligned word or pair of words is never torn.
pub(crate) struct Bytes {
    start: *mut u8,
    len: usize,
    pub is_remote: bool,
}

impl Bytes {
    /// The bytes as atomic integers, if their address and number allow it.
    #[inline(always)]
    fn as_units<Atomic>(&self) -> Option<&[Atomic]> {
        let unit = size_of::<Atomic>();
        (self.start.addr() | self.len).is_multiple_of(unit).then(|| {
            // SAFETY: a `Window` found the bytes in live memory, and they are aligned. Every caller
            // names an atomic integer, which any bytes are.
            unsafe { std::slice::from_raw_parts(self.start.cast(), self.len / unit) }
        })
    }

    #[inline(always)]
    pub fn load(&self, words: &mut [u32]) {
        if let Some(units) = self.as_units::<AtomicU64>() {
            for (unit, pair) in units.iter().zip(words.as_chunks_mut().0) {
                let value = unit.load(Acquire);
                *pair = [value as u32, (value >> 32) as u32];
            }
        } else if let Some(units) = self.as_units::<AtomicU32>() {
            units.iter().zip(words).for_each(|(unit, word)| *word = unit.load(Acquire));
        } else {
            for (bytes, word) in self.as_units::<AtomicU8>().unwrap_or(&[]).chunks(4).zip(words) {
                *word = bytes
                    .iter()
                    .rev()
                    .fold(0, |sum, byte| sum << 8 | u32::from(byte.load(Acquire)));
            }
        }
    }

    #[inline(always)]
    pub fn store(&self, words: &[u32]) {
        if let Some(units) = self.as_units::<AtomicU64>() {
            for (unit, [low, high]) in units.iter().zip(words.as_chunks().0) {
                unit.store(u64::from(*low) | u64::from(*high) << 32, Release);
            }
        } else if let Some(units) = self.as_units::<AtomicU32>() {
            units.iter().zip(words).for_each(|(unit, word)| unit.store(*word, Release));
        } else {
            for (index, byte) in self.as_units::<AtomicU8>().unwrap_or(&[]).iter().enumerate() {
                byte.store((words[index / 4] >> (index % 4 * 8)) as u8, Release);
            }
        }
    }

    /// Replaces one word or one pair atomically, and returns the old value.
    pub fn update(&self, function: impl Fn(u64) -> u64) -> Result<u64> {
        match (self.as_units::<AtomicU32>(), self.as_units::<AtomicU64>()) {
            (Some([word]), _) => {
                Ok(word.update(SeqCst, SeqCst, |old| function(old.into()) as u32).into())
            }
            (_, Some([pair])) => Ok(pair.update(SeqCst, SeqCst, function)),
            _ => Err(format!("an atomic operation on {} bytes is misaligned", self.len)),
        }
    }
}
