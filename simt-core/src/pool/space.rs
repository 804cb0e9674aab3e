//! The addresses that a pool has reserved, and mapping memory into them. A mapping extends the idle
//! memory beside it, so a buffer that outgrows another needs only the difference.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::context::Context;
use crate::driver::{Address, Driver, DriverResult, Failure, FailureKind, VirtualMemory};

/// A mapping costs the same whatever its size, but the smallest live buffer keeps all of it.
const MAX_SEGMENT_BYTES: usize = 64 << 20;
/// For the same reason, a segment is at most one part in this many of a card's memory.
const MIN_SEGMENTS_IN_A_CARD: usize = 512;
/// Before more segments than this are mapped, the driver is asked whether they will all fit.
const MAX_UNCHECKED_SEGMENTS: usize = 8;

/// Where a new buffer will be, and the part of a gap that must be mapped for it.
pub(super) struct Growth {
    pub buffer: Range<usize>,
    pub mapping: Range<usize>,
}

/// A device's reservations. They end when the last of their segments has gone.
pub(super) struct AddressSpace {
    context: Arc<Context>,
    memory_bytes: usize,
    granule: usize,
    segment_bytes: usize,
    /// Every device that could reach a plain allocation, since simt cannot know which of them
    /// another library will use.
    peers: Vec<i32>,
    reservations: Mutex<Vec<Range<usize>>>,
    /// The start and end of each stretch with nothing mapped. Every other lock comes before this.
    gaps: Mutex<BTreeMap<usize, usize>>,
}

fn calls(driver: &dyn Driver) -> DriverResult<&dyn VirtualMemory> {
    driver.virtual_memory().ok_or_else(|| Failure::unsupported("map", "it has no virtual memory"))
}

impl AddressSpace {
    /// Returns an empty space, if the device can map memory.
    pub fn new(context: &Arc<Context>, memory_bytes: usize) -> Result<Option<Arc<Self>>> {
        let Some(virtual_memory) = context.driver().virtual_memory() else { return Ok(None) };
        let index = context.physical.index();
        context.call(&"ask about virtual memory", |driver| {
            let granule = virtual_memory.granule(index)?.filter(|bytes| bytes.is_power_of_two());
            let Some(granule) = granule else { return Ok(None) };
            let mut peers = Vec::new();
            for other in (0..driver.device_count()?).filter(|&other| other != index) {
                peers.extend(driver.can_access_peer(other, index)?.then_some(other));
            }
            let largest = (memory_bytes / MIN_SEGMENTS_IN_A_CARD).clamp(1, MAX_SEGMENT_BYTES);
            Ok(Some(Arc::new(Self {
                context: Arc::clone(context),
                memory_bytes,
                granule,
                segment_bytes: largest.next_multiple_of(granule),
                peers,
                reservations: Mutex::default(),
                gaps: Mutex::default(),
            })))
        })
    }

    /// Reserves a range that is large enough for any buffer, and for the gaps between buffers.
    pub fn reserve(&self) -> Result<()> {
        let usable = (2 * self.memory_bytes).next_multiple_of(self.granule);
        // The last granule stays empty, so that no buffer runs on into another reservation.
        let bytes = usable + self.granule;
        let Address(start) = self.context.call(&"reserve addresses", |driver| {
            // SAFETY: `call` makes the device current, and the size is a multiple of the granule.
            unsafe { calls(driver)?.reserve(bytes, self.granule) }
        })?;
        self.reservations.lock().push(start..start + bytes);
        self.give_back(start..start + usable);
        Ok(())
    }

    /// Claims the place where a buffer needs the least new memory, given what is idle just before
    /// and after each gap. Up to a segment, it claims at least `step` bytes.
    pub fn claim(
        &self,
        bytes: usize,
        step: usize,
        idle_around: impl Fn(&Range<usize>) -> [usize; 2],
    ) -> Option<Growth> {
        let mut gaps = self.gaps.lock();
        let places = gaps.iter().filter_map(|(&start, &end)| {
            let [before, after] = idle_around(&(start..end));
            let lack = bytes.saturating_sub(before).max(1);
            (lack <= end - start + after).then_some((lack.min(end - start), start..end, before))
        });
        let (lack, gap, before) = places.min_by_key(|place| place.0)?;
        let length = lack.max(step.min(self.segment_bytes)).next_multiple_of(self.granule);
        let mapping = gap.start..gap.end.min(gap.start + length);
        gaps.remove(&gap.start);
        gaps.extend((mapping.end < gap.end).then_some((mapping.end, gap.end)));
        let start = gap.start - before;
        Some(Growth { buffer: start..start + bytes, mapping })
    }

    /// Maps a claimed range, and returns its segments; or gives the range back, and returns `None`
    /// if the device has too little free.
    pub fn map(&self, range: Range<usize>) -> Result<Option<Vec<Range<usize>>>> {
        let starts = range.clone().step_by(self.segment_bytes);
        let segments = Vec::from_iter(starts.map(|at| at..range.end.min(at + self.segment_bytes)));
        let (index, mut done) = (self.context.physical.index(), 0);
        // SAFETY: `call` makes the device current, and the claim keeps others out of the range.
        let fits = self.context.call(&"allocate memory", |driver| unsafe {
            if segments.len() > MAX_UNCHECKED_SEGMENTS && driver.memory_info()?.0 < range.len() {
                return Ok(false);
            }
            for segment in &segments {
                match calls(driver)?.map(Address(segment.start), segment.len(), index, &self.peers)
                {
                    Ok(()) => done += 1,
                    Err(failure) if failure.kind == FailureKind::OutOfMemory => return Ok(false),
                    Err(failure) => return Err(failure),
                }
            }
            Ok(true)
        });
        if let Ok(true) = fits {
            return Ok(Some(segments));
        }
        segments[done..].iter().for_each(|segment| self.give_back(segment.clone()));
        // SAFETY: these were mapped just now, and nothing else knows of them.
        self.context.clean_up(|driver| unsafe { self.unmap(driver, &segments[..done]) });
        fits.map(|_| None)
    }

    /// Frees segments, and lets their addresses be used again.
    ///
    /// # Safety
    ///
    /// They must have come from `map`, no work may use them, and the device must be current.
    pub unsafe fn unmap(&self, driver: &dyn Driver, segments: &[Range<usize>]) -> DriverResult {
        let unmap = |segment: &Range<usize>| {
            // SAFETY: the caller's promise.
            unsafe { calls(driver)?.unmap(Address(segment.start), segment.len()) }
                .map(|()| self.give_back(segment.clone()))
        };
        // One failure must not leak the others.
        segments.iter().map(unmap).fold(Ok(()), Result::and)
    }

    fn give_back(&self, Range { start, end }: Range<usize>) {
        let mut gaps = self.gaps.lock();
        let end = gaps.remove(&end).unwrap_or(end);
        let before = gaps.range(..start).next_back().filter(|gap| *gap.1 == start);
        let start = before.map_or(start, |gap| *gap.0);
        gaps.insert(start, end);
    }
}

impl Drop for AddressSpace {
    fn drop(&mut self) {
        for range in self.reservations.get_mut().drain(..) {
            // SAFETY: whatever frees a segment keeps the space until it has done so.
            self.context.clean_up_later(move |driver| unsafe {
                calls(driver)?.unreserve(Address(range.start), range.len())
            });
        }
    }
}
