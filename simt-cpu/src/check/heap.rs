//! The memory that checked kernels get from `malloc`, which lasts from one launch to another.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;
use simt_core::driver::RED_ZONE_BYTES;

use super::unwritten::{self, Unwritten};

/// This much freed memory is kept from reuse, so that a stale pointer still leads to it.
const MAX_FREED_BYTES: usize = 16 << 20;

unsafe extern "C" {
    fn free(memory: *mut c_void);
}

struct Heap {
    /// Each allocation by its address, and whether it is freed.
    allocations: BTreeMap<usize, (Arc<Unwritten>, bool)>,
    freed: VecDeque<Range<usize>>,
    freed_bytes: usize,
}

static HEAP: Mutex<Heap> =
    Mutex::new(Heap { allocations: BTreeMap::new(), freed: VecDeque::new(), freed_bytes: 0 });

/// Takes charge of an allocation.
///
/// # Safety
///
/// The C library must have just allocated it.
pub unsafe fn add(range: Range<usize>) -> Result<(), String> {
    // SAFETY: nothing has used the memory yet.
    unsafe { unwritten::poison(range.clone()) };
    HEAP.lock().allocations.insert(range.start, (Unwritten::new(range)?, false));
    Ok(())
}

/// Frees the allocation that starts here, and returns whether there was one.
pub fn remove(start: usize) -> bool {
    let heap = &mut *HEAP.lock();
    let Some((memory, is_freed @ false)) = heap.allocations.get_mut(&start) else { return false };
    *is_freed = true;
    heap.freed_bytes += memory.range.len() + RED_ZONE_BYTES;
    heap.freed.push_back(memory.range.clone());
    while heap.freed_bytes > MAX_FREED_BYTES
        && let Some(oldest) = heap.freed.pop_front()
    {
        heap.freed_bytes -= oldest.len() + RED_ZONE_BYTES;
        heap.allocations.remove(&oldest.start);
        // SAFETY: the C library allocated it, and it has just left the table.
        unsafe { free(ptr::with_exposed_provenance_mut(oldest.start)) };
    }
    true
}

/// Returns the allocation that has this address in it or in its red zone, and whether it is freed.
pub fn near(address: usize) -> Option<(Arc<Unwritten>, bool)> {
    let heap = HEAP.lock();
    let (_, allocation) = heap.allocations.range(..=address).next_back()?;
    (address < allocation.0.range.end + RED_ZONE_BYTES / 2).then(|| allocation.clone())
}
