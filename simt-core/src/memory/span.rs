//! A borrowed [`Span`], which lies within its allocation, and a [`Use`] of one.

use std::alloc::Layout;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use simt_types::{KernelPanic, errors};

use super::Allocation;
use crate::context::{Held, Record};
use crate::device::Device;
use crate::driver::{Address, MemoryKind};
use crate::order::Access;
use crate::panics::{Flow, PoisonState};
use crate::{Error, Result};

/// The drivers align every allocation to at least this.
const MAX_ALIGN: usize = 256;

/// Returns the size of `len` elements, if a buffer can hold them.
#[inline]
pub fn byte_len(len: usize, element: Layout) -> Result<usize> {
    let element_bytes = element.size();
    if element_bytes == 0 || element.align() > MAX_ALIGN {
        let reason = "an element must not be empty, nor aligned to more than 256 bytes";
        return Err(Error::invalid_argument("make a buffer", reason));
    }
    match len.checked_mul(element_bytes) {
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(bytes),
        _ => Err(errors::size_overflow(len, element_bytes)),
    }
}

/// A borrowed range.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(crate) allocation: &'a triomphe::Arc<Allocation>,
    pub(crate) address: Address,
    pub(crate) bytes: usize,
}

impl<'a> Span<'a> {
    /// Returns the device that the span belongs to.
    #[inline]
    pub fn device(self) -> &'a Arc<Device> {
        &self.allocation.device
    }

    /// Returns the span's first byte, for work that declares its use of the span.
    #[inline]
    pub fn address(self) -> Address {
        self.address
    }

    /// Returns the span's length.
    #[inline]
    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// Returns a part of it, counted in elements of a size that is not zero.
    pub fn slice(self, range: (Bound<usize>, Bound<usize>), element_bytes: usize) -> Result<Self> {
        let len = self.bytes / element_bytes;
        let start = match range.0 {
            Bound::Included(start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.1 {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(errors::out_of_bounds(start, end, len));
        }
        let address = self.address.offset(start * element_bytes);
        Ok(Self { address, bytes: (end - start) * element_bytes, ..self })
    }

    /// Fails unless the span can be seen as elements of this layout.
    pub fn check_holds(self, element: Layout) -> Result<()> {
        byte_len(0, element)?;
        let (size, align) = (element.size(), element.align());
        let reason = if !self.bytes.is_multiple_of(size) {
            format!("{} bytes are not a whole number of them", self.bytes)
        } else if !self.address.0.is_multiple_of(align) {
            format!("the address {:#x} is not a multiple of {align}", self.address.0)
        } else {
            return Ok(());
        };
        Err(Error::invalid_argument(format!("view memory as elements of {size} bytes"), reason))
    }

    /// Returns whether the two share a byte.
    #[inline]
    pub fn overlaps(self, other: Span<'_>) -> bool {
        let end = |span: Span<'_>| span.address.0 + span.bytes;
        self.address.0.max(other.address.0) < end(self).min(end(other))
            && self.device().api() == other.device().api()
    }

    /// Returns the span's address, for work that simt does not track. The allocation leaves
    /// tracking for good. Such work cannot be made to wait for the pending uses, so this call waits
    /// for them.
    pub fn escape(self) -> Address {
        self.allocation.entry.set_escaped(true);
        let device = self.device();
        if device.is_checked {
            self.allocation.note_escaped();
        }
        if device.context.check().is_ok() && self.hold(Access::Write).release_and_wait().is_err() {
            // This needs no event. If it fails too, the device has faulted, and says so next time.
            drop(device.streams.sync());
        }
        self.address
    }

    /// Returns a use that only reads it.
    #[inline]
    pub fn read(self) -> Use<'a> {
        self.used(Access::Read)
    }

    /// Returns a use that may write it.
    #[inline]
    pub fn write(self) -> Use<'a> {
        self.used(Access::Write)
    }

    #[inline]
    pub(crate) fn used(self, access: Access) -> Use<'a> {
        let range = (self.address.0, self.bytes);
        let is_const = access == Access::Read;
        Use { allocation: self.allocation.borrow_arc(), access, replaces: false, is_const, range }
    }

    /// Returns a use that writes every byte of it, and reads none.
    #[inline]
    pub(crate) fn overwritten(self, access: Access) -> Use<'a> {
        Use { replaces: self.is_whole(), ..self.used(access) }
    }

    #[inline]
    pub(crate) fn is_whole(self) -> bool {
        self.bytes == self.allocation.bytes
    }

    /// Waits for the allocation's uses, and removes any panic that poisoned it.
    pub fn take_panic(self) -> Result<Option<KernelPanic>> {
        let held = self.device().wait("wait for a buffer", || {
            self.allocation.wait_for_untracked()?;
            let held = self.hold(Access::Write);
            held.wait().map(|()| held)
        })?;
        let poisoned = self.allocation.check_unpoisoned();
        self.allocation.entry.poison_state.reset();
        drop(held);
        match poisoned {
            Err(Error::KernelPanic(panic)) => Ok(Some(*panic)),
            other => other.map(|()| None),
        }
    }

    pub(crate) fn hold(self, access: Access) -> Held<'a> {
        Held::one(&self.allocation.entry.record, access)
    }

    #[inline]
    pub(crate) fn is_pinned(self) -> bool {
        self.allocation.kind == MemoryKind::Pinned
    }
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x} on {}", self.bytes, self.address.0, self.device())
    }
}

/// What a piece of work does with an allocation.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub(crate) allocation: triomphe::ArcBorrow<'a, Allocation>,
    pub(crate) access: Access,
    /// Whether nothing is left of the allocation's contents afterwards.
    pub(crate) replaces: bool,
    /// Whether the host meant it to be read only, whatever the kernel may do.
    pub(crate) is_const: bool,
    /// The address and the length of the part that it touches. Only a capture and the checker tell
    /// parts apart.
    pub(crate) range: (usize, usize),
}

impl<'a> Use<'a> {
    /// Makes it a write if the kernel's own signature allows one.
    #[inline]
    #[must_use]
    pub fn written_if(self, is_written: bool) -> Self {
        if is_written { Self { access: Access::Write, ..self } } else { self }
    }

    /// Says that a write makes nothing of what the allocation held, and so takes no poison from it.
    #[inline]
    #[must_use]
    pub fn replacing(self) -> Self {
        Self { replaces: true, ..self }
    }

    /// Returns the first byte that it touches.
    #[inline]
    pub fn address(self) -> Address {
        Address(self.range.0)
    }

    #[inline]
    pub(crate) fn tracked(self) -> (&'a Record, Access) {
        (&self.allocation.get().entry.record, self.access)
    }

    #[inline]
    pub(crate) fn flow(self) -> (&'a PoisonState, Flow) {
        let flow = match self.access {
            Access::Read => Flow::Read,
            _ if self.replaces => Flow::Replace,
            _ => Flow::Update,
        };
        (&self.allocation.get().entry.poison_state, flow)
    }
}

impl fmt::Debug for Use<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {:#x}", self.access, self.allocation.entry.address.0)
    }
}
