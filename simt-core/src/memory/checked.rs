//! What the safe layer tells the checker: the exact bounds of buffers and views.

use super::{Allocation, Use};
use crate::driver::{Bounds, EscapedBuffers, Extent, RED_ZONE_BYTES};

impl Allocation {
    /// Lets any checked kernel use the allocation.
    pub(super) fn note_escaped(&self) {
        EscapedBuffers::add(self.entry.address.0..self.entry.address.0 + self.bytes);
    }
}

impl Bounds {
    /// Returns the bounds of a launch with these uses.
    #[cold]
    pub(crate) fn of(kernel: &'static str, uses: &[Use<'_>], is_captured: bool) -> Self {
        let extent = |used: &Use<'_>| {
            let (entry, (start, bytes)) = (&used.allocation.entry, used.range);
            let (first, end) = (entry.address.0, start + bytes);
            let red_zone = first + used.allocation.bytes;
            // A graph may run the work on other parts of the buffer at the same time.
            let margin = if is_captured { 0 } else { RED_ZONE_BYTES };
            let after = if end == red_zone { RED_ZONE_BYTES } else { margin };
            let is_quiet = bytes > 0 && !entry.has_escaped();
            let quiet = is_quiet.then(|| first.max(start - margin)..end + after);
            Extent { range: start..end, is_const: used.is_const, quiet, red_zone }
        };
        Self { kernel, extents: uses.iter().map(extent).collect() }
    }
}
