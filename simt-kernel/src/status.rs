//! The status word, by which a thread on a GPU tells the host that it has panicked.
//!
//! It is one 64-bit store to pinned host memory. So threads that panic together need no lock and no
//! atomics across the bus, and the host never sees half a report. From the top, it holds the
//! kernel's number, the line, and a hash of the file's name; it is never 0.
//!
//! Users' committed images depend on this layout; see `KERNEL_ABI` in `simt-build`.

pub(crate) use simt_abi::report::KERNEL_SHIFT;

pub(crate) const LINE_SHIFT: u32 = 28;
pub(crate) const MAX_LINE: u32 = (1 << (KERNEL_SHIFT - LINE_SHIFT)) - 1;
pub(crate) const HASH_MASK: u32 = (1 << LINE_SHIFT) - 1;
/// All that is below the kernel's number if its stack was too small. No place has line 0.
pub(crate) const STACK_OVERFLOW: u64 = 1;

/// Takes one more byte into a hash that starts at 0. Names are hashed from their end, so that the
/// host can try every start in one pass when it looks for the name in an image.
#[inline]
pub(crate) fn hash_byte(hash: u32, byte: u8) -> u32 {
    (hash.rotate_left(5) ^ u32::from(byte)).wrapping_mul(0x9E37_79B1)
}
