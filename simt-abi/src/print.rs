//! How a Rust kernel on a GPU prints.
//!
//! A set of kernels that prints is given a [`Ring`] of pinned memory. A thread draws a ticket for
//! each piece of its text, waits until the host has emptied that ticket's slot, and fills it. The
//! host empties the slots in the order of their tickets.
//!
//! Users' committed images depend on this; see `KERNEL_ABI` in `simt-build`.

use core::sync::atomic::AtomicU64;

use bytemuck::{Pod, Zeroable};

/// The variable of two `u64` that an image has if it prints: the ring's address, and the next
/// ticket.
pub const VARIABLE: &str = "__simt_output";

/// The slots in a ring.
pub const SLOTS: u64 = 4096;

/// Memory that starts as zeros.
#[derive(Debug)]
#[repr(C)]
pub struct Ring {
    /// The first ticket whose slot the host has not emptied.
    pub emptied: AtomicU64,
    /// A ticket's slot is at its remainder by [`SLOTS`].
    pub slots: [Slot; SLOTS as usize],
}

/// The place of one piece.
#[derive(Debug)]
#[repr(C)]
pub struct Slot {
    /// One more than the ticket, which is stored after the piece.
    pub filled: AtomicU64,
    /// A [`Piece`].
    pub words: [AtomicU64; WORDS],
}

/// The words in a [`Piece`].
pub const WORDS: usize = size_of::<Piece>() / size_of::<u64>();

/// Part of what one call of `print!` or its kin writes.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct Piece {
    /// The low half of the ticket of the call's first piece.
    pub call: u32,
    /// The bytes of `text` that are in use.
    pub len: u16,
    /// 1 in the call's last piece.
    pub is_last: u8,
    /// 1 if it is for standard error.
    pub is_error: u8,
    /// UTF-8, which may be cut anywhere.
    pub text: [u8; 112],
}

impl Piece {
    /// Returns the piece that a slot's words hold.
    pub fn from_words(words: [u64; WORDS]) -> Self {
        bytemuck::cast(words)
    }
}

// SAFETY: it is all integers.
unsafe impl Zeroable for Piece {}
// SAFETY: it is all integers, with no padding.
unsafe impl Pod for Piece {}
