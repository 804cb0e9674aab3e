//! A copy of all that a launch may write, so that a trial can be undone.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use super::memory::Area;
use super::zeroed::Table;
use crate::threads;

/// Each core copies this much at a time, which is a large page.
const PIECE_BYTES: usize = 2 << 20;

/// Some bytes, and where their copy is.
struct Piece {
    address: usize,
    offset: usize,
    bytes: usize,
}

pub struct Snapshot {
    pieces: Vec<Piece>,
    copy: Table<AtomicU8>,
}

impl Snapshot {
    /// Copies the writable areas, and their flags of what is written.
    ///
    /// # Safety
    ///
    /// Those must be allocated, and have no other user.
    pub unsafe fn take(areas: &[Area]) -> Result<Arc<Self>, String> {
        let (mut pieces, mut offset) = (Vec::new(), 0);
        for Area { range, unwritten, .. } in areas.iter().filter(|area| area.is_writable) {
            let flags =
                unwritten.as_ref().map(|all| all.flags_from(range.start).expose_provenance());
            for start in [range.start].into_iter().chain(flags) {
                for done in (0..range.len()).step_by(PIECE_BYTES) {
                    let bytes = PIECE_BYTES.min(range.len() - done);
                    pieces.push(Piece { address: start + done, offset, bytes });
                    offset += bytes;
                }
            }
        }
        let snapshot = Arc::new(Self { pieces, copy: Table::dense(offset)? });
        let (shared, next) = (Arc::clone(&snapshot), AtomicUsize::new(0));
        let save = move |_| {
            while let Some(piece) = shared.pieces.get(next.fetch_add(1, Relaxed)) {
                let (original, copy) = shared.pointers(piece);
                // SAFETY: the caller vouches for the original, and one core takes each piece.
                unsafe { copy.copy_from_nonoverlapping(original, piece.bytes) };
            }
        };
        if offset > PIECE_BYTES {
            threads::on_free_cores(save)
        } else {
            save(0)
        }
        Ok(snapshot)
    }

    /// # Safety
    ///
    /// As for [`take`](Self::take), with the same areas.
    pub unsafe fn restore(&self) {
        for piece in &self.pieces {
            let (original, copy) = self.pointers(piece);
            // SAFETY: the caller vouches for the original.
            unsafe { original.copy_from_nonoverlapping(copy, piece.bytes) };
        }
    }

    fn pointers(&self, piece: &Piece) -> (*mut u8, *mut u8) {
        let copy = self.copy[piece.offset..].as_ptr().cast::<u8>().cast_mut();
        (ptr::with_exposed_provenance_mut(piece.address), copy)
    }
}
