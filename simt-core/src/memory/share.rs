//! The counted reference to an allocation.
//!
//! With `std::sync::Arc`, a third of the time to make and drop a buffer would go to its `malloc` and
//! its two counts. Here an only holder writes no count, and leaves its box for the thread's next.

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;

use triomphe::{Arc, UniqueArc};

use super::Allocation;

thread_local! {
    static SPARE: Cell<Option<UniqueArc<MaybeUninit<Allocation>>>> = const { Cell::new(None) };
}

/// Keeps an allocation alive. The box holds one for as long as there is a share of it.
#[derive(Clone)]
pub(crate) struct Share(ManuallyDrop<Arc<MaybeUninit<Allocation>>>);

impl Share {
    #[inline]
    pub fn new(allocation: Allocation) -> Self {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut place = spare.unwrap_or_else(UniqueArc::new_uninit);
        place.write(allocation);
        Self(ManuallyDrop::new(place.shareable()))
    }

    /// What tells its allocation from the others that are alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Deref for Share {
    type Target = Allocation;

    #[inline]
    fn deref(&self) -> &Allocation {
        // SAFETY: `new` filled the box, and only the drop of its last share empties it.
        unsafe { self.0.assume_init_ref() }
    }
}

impl Drop for Share {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not touched again.
        let shared = unsafe { ManuallyDrop::take(&mut self.0) };
        // Of shares that are dropped at once, `into_unique` gives the box to exactly one.
        if let Some(mut place) = Arc::try_unique(shared).map_or_else(Arc::into_unique, Some) {
            // SAFETY: the box is full, and this was its last share.
            unsafe { place.assume_init_drop() };
            // A thread that is ending frees the box instead.
            let _ = SPARE.try_with(|spare| spare.set(Some(place)));
        }
    }
}
