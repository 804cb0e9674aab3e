//! Device memory, which is the host's. Systems promise more memory than they have, and kill the
//! process that touches it, so an allocation is refused unless the host can really back it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};

use parking_lot::Mutex;
use simt_core::driver::Address;

use crate::machine::{self, HostMemory};

const ALIGN: usize = 256;
/// Asking the system costs some microseconds, so it is asked once for this many bytes.
const BYTES_PER_CHECK: usize = 32 << 20;

struct Allocations {
    blocks: HashMap<usize, Layout, BuildHasherDefault<DefaultHasher>>,
    allocated: usize,
    /// The bytes allocated since the system was last asked.
    unchecked: usize,
}

static ALLOCATIONS: Mutex<Allocations> = Mutex::new(Allocations {
    blocks: HashMap::with_hasher(BuildHasherDefault::new()),
    allocated: 0,
    unchecked: 0,
});

/// Returns how much more may be allocated, given that the process has touched at most `resident` of
/// the `allocated` bytes. A sixteenth of the host's memory is left for everything else.
fn headroom(host: HostMemory, allocated: usize, resident: usize) -> usize {
    let untouched = allocated.saturating_sub(resident);
    let room = host.available.saturating_sub(untouched).min(host.total.saturating_sub(allocated));
    room.saturating_sub(host.total / 16)
}

fn info_with(allocated: usize) -> (usize, usize) {
    let host = HostMemory::now();
    (headroom(host, allocated, machine::resident_bytes().unwrap_or(allocated)), host.total)
}

/// Returns the free and the total bytes.
pub fn info() -> (usize, usize) {
    let allocated = ALLOCATIONS.lock().allocated;
    info_with(allocated)
}

pub fn allocate(bytes: usize) -> Option<Address> {
    let layout = Layout::from_size_align(bytes.max(1), ALIGN).ok()?;
    let mut allocations = ALLOCATIONS.lock();
    if allocations.unchecked + bytes < BYTES_PER_CHECK {
        allocations.unchecked += bytes;
    } else if bytes <= info_with(allocations.allocated).0 {
        allocations.unchecked = 0;
    } else {
        return None;
    }
    // SAFETY: the layout is not empty.
    let start = unsafe { System.alloc(layout) };
    let address = (!start.is_null()).then(|| Address::from_ptr(start.cast()))?;
    allocations.blocks.insert(address.0, layout);
    allocations.allocated += layout.size();
    Some(address)
}

/// Frees an allocation, and tells whether there was one at `address`.
///
/// # Safety
///
/// Nothing may use the memory any more.
pub unsafe fn free(address: Address) -> bool {
    let mut allocations = ALLOCATIONS.lock();
    let Some(layout) = allocations.blocks.remove(&address.0) else { return false };
    allocations.allocated -= layout.size();
    drop(allocations);
    crate::check::unwritten::note_written(address.0, layout.size());
    // SAFETY: the table shows that `allocate` made it with this layout.
    unsafe { System.dealloc(address.as_ptr().cast(), layout) };
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_is_allocated_but_untouched_is_not_free() {
        let host = HostMemory { total: 1600, available: 1000 };
        assert_eq!(headroom(host, 0, 50), 900);
        assert_eq!(headroom(host, 400, 400), 900);
        assert_eq!(headroom(host, 400, 100), 600);
        assert_eq!(headroom(host, 1200, 1200), 300);
        assert_eq!(headroom(host, 1200, 0), 0);
    }
}
