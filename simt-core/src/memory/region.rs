//! The range of an allocation that a buffer owns.
//!
//! With `std::sync::Arc`, its `malloc` and its two counts would be a third of the time to make and
//! drop a buffer. Here a sole owner writes no count, and leaves its box for the thread's next
//! buffer.

use std::cell::Cell;
use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use triomphe::UniqueArc;

use super::{Allocation, Span};
use crate::Result;
use crate::context::Ownership;
use crate::device::Device;
use crate::driver::{Address, MemoryKind};

thread_local! {
    static SPARE: Cell<Option<UniqueArc<MaybeUninit<Allocation>>>> = const { Cell::new(None) };
}

/// A range that keeps its allocation alive.
#[derive(Clone)]
pub struct Region {
    allocation: ManuallyDrop<triomphe::Arc<Allocation>>,
    address: Address,
    bytes: usize,
}

impl Region {
    /// Allocates at most `isize::MAX` bytes, which hold anything until they are written.
    #[inline]
    pub fn uninit(device: &Arc<Device>, kind: MemoryKind, bytes: usize) -> Result<Self> {
        Ok(Self::whole(Allocation::new(device, kind, bytes)?))
    }

    /// Device memory that another library allocated.
    ///
    /// # Safety
    ///
    /// The range must be initialised memory of this device. If borrowed it must stay allocated until
    /// the region's work has finished; if owned it must be one whole allocation of the driver's.
    pub unsafe fn from_raw(
        device: &Arc<Device>,
        address: Address,
        bytes: usize,
        ownership: Ownership,
    ) -> Self {
        Self::whole(Allocation::foreign(device, address, bytes, ownership))
    }

    #[inline]
    pub(crate) fn whole(allocation: Allocation) -> Self {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut place = spare.unwrap_or_else(UniqueArc::new_uninit);
        place.write(allocation);
        // SAFETY: the box has just been filled.
        Self::of(unsafe { UniqueArc::assume_init(place) }.shareable())
    }

    #[inline]
    pub(crate) fn of(allocation: triomphe::Arc<Allocation>) -> Self {
        let (address, bytes) = (allocation.entry.address, allocation.bytes);
        Self { allocation: ManuallyDrop::new(allocation), address, bytes }
    }

    /// Returns the same range, borrowed.
    #[inline]
    pub fn span(&self) -> Span<'_> {
        Span { allocation: &self.allocation, address: self.address, bytes: self.bytes }
    }
}

impl Span<'_> {
    /// Returns the same range, owned.
    pub fn to_region(self) -> Region {
        let Self { allocation, address, bytes } = self;
        Region { allocation: ManuallyDrop::new(allocation.clone()), address, bytes }
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        use triomphe::Arc;
        // SAFETY: the field is not touched again, and `MaybeUninit` keeps the layout of its value.
        let shared: Arc<MaybeUninit<Allocation>> = unsafe {
            Arc::from_raw(Arc::into_raw(ManuallyDrop::take(&mut self.allocation)).cast())
        };
        // Of references that are dropped at once, `into_unique` gives the box to one at most.
        if let Some(mut place) = Arc::try_unique(shared).map_or_else(Arc::into_unique, Some) {
            // SAFETY: the box is full, and this was its last reference.
            unsafe { place.assume_init_drop() };
            // A thread that is ending frees the box instead.
            let _ = SPARE.try_with(|spare| spare.set(Some(place)));
        }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.span().fmt(f)
    }
}
