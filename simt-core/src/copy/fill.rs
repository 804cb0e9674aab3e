//! Filling memory with copies of one value, and making zeroed buffers.

use std::sync::Arc;

use crate::Result;
use crate::context::{Ownership, RawStream, Timeline};
use crate::device::{Device, capturing};
use crate::driver::{Address, Direction, Driver, DriverResult, MemoryKind, Pattern, StreamHandle};
use crate::enqueue::{Priority, Stream, Work, temporary};
use crate::memory::{Allocation, Region, Span};
use crate::order::Access;

/// The most that one call fills, so that no driver's 32-bit count can wrap.
const MAX_FILL_BYTES: usize = 1 << 30;
const FILL: &str = "fill a buffer";

impl Region {
    /// Allocates device memory that the user is to write. A checked device reports an earlier read.
    #[inline]
    pub fn unwritten(device: &Arc<Device>, bytes: usize) -> Result<Self> {
        Self::uninit(device, MemoryKind::Device, bytes)?.checked_as_unwritten(device)
    }

    /// The same, for memory that each replay of a graph starts afresh.
    pub fn scratch(device: &Arc<Device>, bytes: usize) -> Result<Self> {
        let allocate = || {
            let mut allocation = Allocation::new(device, MemoryKind::Device, bytes)?;
            allocation.is_scratch = true;
            Ok(Self::whole(allocation))
        };
        temporary(device, bytes, true, &allocate)?.checked_as_unwritten(device)
    }

    #[inline]
    fn checked_as_unwritten(self, device: &Device) -> Result<Self> {
        if device.is_checked && self.span().bytes > 0 && !capturing::is_on_this_thread(device) {
            self.span().forget_contents()?;
        }
        Ok(self)
    }

    /// Allocates zeroed memory.
    pub fn zeroed(device: &Arc<Device>, kind: MemoryKind, bytes: usize) -> Result<Self> {
        if kind != MemoryKind::Pinned && bytes > 0 && capturing::is_on_this_thread(device) {
            return Self::zeroed_in_capture(device, kind, bytes);
        }
        let region = Self::uninit(device, kind, bytes)?;
        let span = region.span();
        if bytes == 0 {
            return Ok(region);
        }
        if kind == MemoryKind::Pinned {
            // The host is faster at this than the device is across the bus.
            span.hold(Access::Write).wait()?;
            // SAFETY: pinned memory is the host's, the region is new, and its past uses are over.
            unsafe { span.address.as_ptr().cast::<u8>().write_bytes(0, bytes) };
            return Ok(region);
        }
        span.zero().map(|()| region)
    }

    #[cold]
    fn zeroed_in_capture(device: &Arc<Device>, kind: MemoryKind, bytes: usize) -> Result<Self> {
        let allocate = || Self::uninit(device, kind, bytes);
        let region = match kind {
            MemoryKind::Device => temporary(device, bytes, false, &allocate)?,
            _ => allocate()?,
        };
        let span = region.span();
        // Safe code may read the buffer before any replay, so it is zeroed now too. Newer HIP
        // runtimes refuse the default stream during a capture.
        let aside = Stream::new(device, Priority::Normal)?;
        capturing::suspended(|| span.enqueue_fill(&[0], Access::Initialize, Some(&aside)))?;
        span.enqueue_fill(&[0], Access::Write, None)?;
        Ok(region)
    }
}

impl Span<'_> {
    #[cold]
    fn forget_contents(self) -> Result<()> {
        let (work, uses) = (Work::new(&"allocate a buffer", None), [self.used(Access::Initialize)]);
        self.device().enqueue(&work, &uses, |driver, stream| {
            // SAFETY: `enqueue` binds the device, and keeps the span allocated until this has run.
            unsafe { driver.forget_contents(self.address, self.bytes, stream) }
        })
    }

    /// Sets each element to `value`, whose length divides the span's.
    pub fn fill(self, value: &[u8], stream: Option<&Stream>) -> Result<()> {
        let fill = || self.device().with_room(|| self.enqueue_fill(value, Access::Write, stream));
        self.device().around_untracked(stream, &[self], fill)
    }

    /// Zeroes a new buffer. That must follow the last owner's work, so it goes to the same stream if
    /// it can. A chain of launches into new buffers then needs no event and no wait.
    #[inline]
    fn zero(self) -> Result<()> {
        let (device, record) = (self.device(), &self.allocation.entry.record);
        let context = &device.context;
        // Another stream that has finished with the memory may be busy with something else by now.
        let suits = |timeline: &Arc<Timeline>, has_finished: &dyn Fn() -> bool| {
            let stream = timeline.raw_stream();
            stream.ownership == Ownership::Owned
                && Arc::ptr_eq(&stream.context, context)
                && !has_finished()
        };
        // A new buffer has no poison to pass on or to lose, so the ledger need not know.
        let fill = |stream: &RawStream| {
            let (_bound, words) = (context.bind()?, self.bytes.div_ceil(4));
            // SAFETY: the device is current, and a pool's entry is aligned and has whole words.
            unsafe { context.driver().fill(self.address, Pattern::U32(0), words, stream.handle) }
                .map_err(|failure| context.error(&FILL, failure))
        };
        let write = || record.write_with_affinity(&device.streams.default, suits, fill);
        match (self.bytes <= MAX_FILL_BYTES).then(write) {
            Some(Some(Ok(()))) => Ok(()),
            Some(Some(Err(error))) if !device.make_room_after(&error) => Err(error),
            _ => self.zero_on_default_stream(),
        }
    }

    #[inline(never)]
    fn zero_on_default_stream(self) -> Result<()> {
        self.device().with_room(|| self.enqueue_fill(&[0], Access::Initialize, None))
    }

    fn enqueue_fill(self, value: &[u8], access: Access, stream: Option<&Stream>) -> Result<()> {
        let work = Work::new(&FILL, stream);
        if self.bytes == 0 {
            return self.device().check_work(&work);
        }
        self.device().enqueue(&work, &[self.overwritten(access)], |driver, stream| {
            // SAFETY: `enqueue` binds the device, and keeps the span allocated until this has run.
            unsafe { Filler { driver, stream }.fill(self.address, self.bytes, value) }
        })
    }
}

/// Returns the widest pattern that repeats to make up `bytes` bytes of `value`s at this address.
fn pattern_for(value: &[u8], address: Address, bytes: usize) -> Option<(Pattern, usize)> {
    let fits = |width: usize| {
        // What repeats with both periods repeats with their greatest common divisor.
        let period = width.min(1 << value.len().trailing_zeros());
        (address.0 | bytes).is_multiple_of(width)
            && value[period..] == value[..value.len() - period]
    };
    let mut cycle = value.iter().copied().cycle();
    let word = [(); 4].map(|()| cycle.next().unwrap_or_default());
    Some(match [4, 2, 1].into_iter().find(|&width| fits(width))? {
        4 => (Pattern::U32(u32::from_ne_bytes(word)), 4),
        2 => (Pattern::U16(u16::from_ne_bytes([word[0], word[1]])), 2),
        _ => (Pattern::U8(value[0]), 1),
    })
}

struct Filler<'a> {
    driver: &'a dyn Driver,
    stream: StreamHandle,
}

impl Filler<'_> {
    /// # Safety
    ///
    /// As for [`Driver::fill`], with `bytes` a multiple of the value's length.
    unsafe fn fill(&self, dst: Address, bytes: usize, value: &[u8]) -> DriverResult {
        if let Some((pattern, width)) = pattern_for(value, dst, bytes) {
            return (0..bytes).step_by(MAX_FILL_BYTES).try_for_each(|done| {
                let count = (bytes - done).min(MAX_FILL_BYTES) / width;
                // SAFETY: this part of the caller's range is aligned for the pattern.
                unsafe { self.driver.fill(dst.offset(done), pattern, count, self.stream) }
            });
        }
        // Drivers fill with at most four bytes. So this writes one element by fills, which unlike a
        // copy from the host can be captured, and then doubles it.
        let width = if (dst.0 | value.len()).is_multiple_of(4) { 4 } else { 1 };
        for (index, piece) in value.chunks(width).enumerate() {
            // SAFETY: the piece lies in the first element, and is a pattern itself.
            unsafe { self.fill(dst.offset(index * width), width, piece) }?;
        }
        let mut done = value.len();
        while done < bytes {
            let step = done.min(bytes - done);
            // SAFETY: `..step` and `done..done + step` are disjoint parts of the caller's range.
            unsafe {
                self.driver.copy(Direction::OnDevice, dst.offset(done), dst, step, self.stream)
            }?;
            done += step;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_as_wide_as_value_and_alignment_allow() {
        let width = |value: &[u8], at, bytes| pattern_for(value, Address(at), bytes).map(|p| p.1);
        assert_eq!(width(&[7], 256, 64), Some(4));
        assert_eq!(width(&[7], 257, 64), Some(1));
        assert_eq!(width(&[1, 2], 258, 64), Some(2));
        assert_eq!(width(&[1, 2, 3, 4, 1, 2, 3, 4], 256, 64), Some(4));
        assert_eq!(width(&[1, 2], 257, 64), None);
        assert_eq!(width(&[1, 2, 1], 256, 12), None);
    }
}
