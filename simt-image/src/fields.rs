//! The bounds-checked view of a header that the readers of the vendors' own formats share.

use super::error::{Read, span};

/// A little-endian header of `N` bytes. Each field's place is a constant, checked against `N` at
/// compile time.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a, const N: usize>(pub &'a [u8; N]);

impl<'a, const N: usize> Fields<'a, N> {
    /// Returns the header at `offset`.
    pub fn at(bytes: &'a [u8], offset: u64, what: &str) -> Read<Self> {
        Ok(Self(&span(bytes, offset, N as u64, what)?.as_chunks().0[0]))
    }

    pub fn u16<const AT: usize>(self) -> u16 {
        const { assert!(AT + 2 <= N) };
        u16::from_le_bytes(field(self.0, AT))
    }

    pub fn u32<const AT: usize>(self) -> u32 {
        const { assert!(AT + 4 <= N) };
        u32::from_le_bytes(field(self.0, AT))
    }

    pub fn u64<const AT: usize>(self) -> u64 {
        const { assert!(AT + 8 <= N) };
        u64::from_le_bytes(field(self.0, AT))
    }
}

#[inline]
fn field<const SIZE: usize>(header: &[u8], at: usize) -> [u8; SIZE] {
    header[at..].as_chunks().0[0]
}
