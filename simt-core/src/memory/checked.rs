//! What the safe layer tells the checker: the exact bounds of buffers and views.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::{Allocation, Use};
use crate::driver::{Bounds, Escaped, Extent, RED_ZONE_BYTES};

/// The escaped buffers of all checked devices, since a kernel may reach a peer's. A freed one stays
/// until another takes its place.
static ESCAPED: LazyLock<Mutex<Arc<BTreeMap<usize, Escaped>>>> = LazyLock::new(Mutex::default);

impl Allocation {
    /// Lets any checked kernel use the allocation.
    #[cold]
    pub(super) fn note_escaped(&self) {
        let (start, end) = (self.entry.address.0, self.entry.address.0 + self.bytes);
        let mut escaped = ESCAPED.lock();
        let overlapping = escaped.range(..end).rev().take_while(|(_, other)| other.end > start);
        let overlapping = Vec::from_iter(overlapping.map(|(&start, &other)| (start, other)));
        let holds_it = |&(from, other): &(usize, Escaped)| {
            !other.is_freed && from <= start && end <= other.end
        };
        if start < end && !overlapping.iter().any(holds_it) {
            let escaped = Arc::make_mut(&mut escaped);
            for (start, _) in overlapping {
                escaped.remove(&start);
            }
            escaped.insert(start, Escaped { end, is_freed: false });
        }
    }
}

/// Makes later launches report a use of the buffer that started here.
#[cold]
pub(super) fn note_freed(start: usize) {
    let mut escaped = ESCAPED.lock();
    if let Some(&live) = escaped.get(&start).filter(|buffer| !buffer.is_freed) {
        Arc::make_mut(&mut escaped).insert(start, Escaped { is_freed: true, ..live });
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
        Self { kernel, extents: uses.iter().map(extent).collect(), escaped: ESCAPED.lock().clone() }
    }
}
