//! Copies between buffers: on one device, to and from pinned memory, between devices of one vendor,
//! and through the host between vendors.

mod fill;
mod transfer;

use std::sync::Arc;

use crate::device::{Device, capturing};
use crate::driver::{Direction, Peer, RowCopy};
use crate::enqueue::{Stream, Work};
use crate::memory::{Span, Use};
use crate::order::Access;
use crate::{Error, Result};
use transfer::check_lengths;

/// The host memory that a copy between vendors passes through.
const BOUNCE_BYTES: usize = 64 << 20;
/// The largest pitch that every driver takes.
const MAX_PITCH: usize = i32::MAX as usize;
const COPY: &str = "copy between buffers";

/// The shape of a strided copy, in bytes. A pitch is the distance from one row to the next.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The number of rows.
    pub count: usize,
    /// The length of one.
    pub bytes: usize,
    /// The destination's pitch.
    pub dst_pitch: usize,
    /// The source's pitch.
    pub src_pitch: usize,
}

fn direction(dst: Span<'_>, src: Span<'_>) -> Direction {
    match (dst.is_pinned(), src.is_pinned()) {
        (false, true) => Direction::ToDevice,
        (true, false) => Direction::ToHost,
        _ => Direction::OnDevice,
    }
}

fn refuse_overlap(dst: Span<'_>, src: Span<'_>) -> Result<()> {
    match dst.overlaps(src) {
        true => Err(Error::invalid_argument(COPY, "the source and the destination overlap")),
        false => Ok(()),
    }
}

impl<'a> Span<'a> {
    /// Copies all of `src` into this span, on a stream of either side's device, or else on this
    /// side's default stream.
    pub fn copy_from(self, src: Span<'_>, stream: Option<&Stream>) -> Result<()> {
        let device = stream.map_or(self.device(), Stream::device);
        device.with_room(|| self.try_copy_from(src, device, stream))
    }

    fn try_copy_from(
        self,
        src: Span<'_>,
        device: &Arc<Device>,
        stream: Option<&Stream>,
    ) -> Result<()> {
        check_lengths(self.bytes, src.bytes)?;
        refuse_overlap(self, src)?;
        let other = if Arc::ptr_eq(device, src.device()) { self.device() } else { src.device() };
        if !Arc::ptr_eq(device, src.device()) {
            device.check_owns("buffer", self.device())?;
        }
        let work = Work::new(&COPY, stream);
        if self.bytes == 0 {
            return device.check_work(&work);
        }
        if Arc::ptr_eq(device, other) {
            return device.around_untracked(stream, &[self, src], || self.copy_within(src, &work));
        }
        work.refuse_in_capture(device, "copy between devices")?;
        capturing::refuse_on_this_thread(other, "copy between devices")?;
        other.context.check()?;
        if device.api() != other.api() {
            return self.copy_through_host(src);
        }
        device.around_untracked(stream, &[self, src], || self.copy_peer(src, device, other, &work))
    }

    fn copy_uses(self, src: Span<'a>) -> [Use<'a>; 2] {
        [self.overwritten(Access::Write), src.read()]
    }

    fn copy_within(self, src: Span<'_>, work: &Work<'_>) -> Result<()> {
        self.device().enqueue(work, &self.copy_uses(src), |driver, stream| {
            // SAFETY: the spans are disjoint and of one length, and `enqueue` keeps them allocated.
            unsafe {
                driver.copy(direction(self, src), self.address, src.address, self.bytes, stream)
            }
        })
    }

    fn copy_peer(
        self,
        src: Span<'_>,
        device: &Device,
        other: &Device,
        work: &Work<'_>,
    ) -> Result<()> {
        let peer = |span: Span<'_>| Peer { context: span.device().raw(), address: span.address };
        device.try_peer_access(other);
        if !self.is_pinned() && !src.is_pinned() {
            return device.enqueue_across(work, &self.copy_uses(src), |driver, stream| {
                // SAFETY: as in `copy_within`, and both devices are this driver's.
                unsafe { driver.copy_peer(peer(self), peer(src), self.bytes, stream) }
            });
        }
        // Pinned memory is mapped on every device, but the other side must be the stream's own.
        for side in [self, src].into_iter().filter(|side| !side.is_pinned()) {
            device.check_owns("buffer", side.device())?;
        }
        device.enqueue_across(work, &self.copy_uses(src), |driver, stream| {
            // SAFETY: as in `copy_within`.
            unsafe {
                driver.copy(direction(self, src), self.address, src.address, self.bytes, stream)
            }
        })
    }

    fn copy_through_host(self, src: Span<'_>) -> Result<()> {
        let mut bounce = self.device().host_vec::<u8>(self.bytes.min(BOUNCE_BYTES))?;
        (0..self.bytes).step_by(BOUNCE_BYTES).try_for_each(|done| {
            let bytes = (self.bytes - done).min(BOUNCE_BYTES);
            let from = Span { address: src.address.offset(done), bytes, ..src };
            let to = Span { address: self.address.offset(done), bytes, ..self };
            // SAFETY: `bounce` has room for `bytes`, which the download writes and the upload reads.
            unsafe {
                from.download(bounce.as_mut_ptr(), bytes)?;
                to.upload(bounce.as_ptr(), bytes)
            }
        })?;
        self.note_overwritten();
        Ok(())
    }

    /// Copies rows from the start of `src` to the start of this span, within one device.
    pub fn copy_rows_from(self, src: Span<'_>, rows: Rows, stream: &Stream) -> Result<()> {
        stream.device().with_room(|| self.try_copy_rows_from(src, rows, stream))
    }

    fn try_copy_rows_from(self, src: Span<'_>, rows: Rows, stream: &Stream) -> Result<()> {
        let (device, work) = (stream.device(), Work::new(&"copy rows", Some(stream)));
        device.check_owns("buffer", self.device())?;
        device.check_owns("buffer", src.device())?;
        if rows.count == 0 || rows.bytes == 0 {
            return device.check_work(&work);
        }
        let dst = self.cover_rows("destination", rows, rows.dst_pitch)?;
        let src = src.cover_rows("source", rows, rows.src_pitch)?;
        refuse_overlap(dst, src)?;
        let copy = RowCopy {
            direction: direction(dst, src),
            dst: dst.address,
            dst_pitch: rows.dst_pitch,
            src: src.address,
            src_pitch: rows.src_pitch,
            row_bytes: rows.bytes,
            rows: rows.count,
        };
        let has_gaps = dst.bytes > rows.count * rows.bytes;
        let written = if has_gaps { dst.write() } else { dst.overwritten(Access::Write) };
        device.enqueue(&work, &[written, src.read()], |driver, stream| {
            if rows.dst_pitch.max(rows.src_pitch) <= MAX_PITCH {
                // SAFETY: `cover_rows` showed that every row lies in its span.
                return unsafe { driver.copy_rows(&copy, stream) };
            }
            (0..rows.count).try_for_each(|row| {
                let to = copy.dst.offset(row * copy.dst_pitch);
                let from = copy.src.offset(row * copy.src_pitch);
                // SAFETY: as above.
                unsafe { driver.copy(copy.direction, to, from, rows.bytes, stream) }
            })
        })
    }

    /// Returns the part from the first row's start to the last row's end.
    fn cover_rows(self, side: &str, rows: Rows, pitch: usize) -> Result<Self> {
        let Rows { count, bytes, .. } = rows;
        let reach = (count - 1).checked_mul(pitch).and_then(|start| start.checked_add(bytes));
        let reason = match reach {
            _ if pitch < bytes => format!("the {side}'s rows are only {pitch} bytes apart"),
            Some(reach) if reach <= self.bytes => return Ok(Self { bytes: reach, ..self }),
            _ => format!("at {pitch} bytes apart they overrun the {side}'s {} bytes", self.bytes),
        };
        Err(Error::invalid_argument(format!("copy {count} rows of {bytes} bytes"), reason))
    }
}

impl Device {
    /// Lets copies with `other` go directly, if they can. Otherwise the driver stages them.
    fn try_peer_access(&self, other: &Self) {
        let mut tried = self.peers.lock();
        if tried.iter().any(|peer| peer.as_ptr() == Arc::as_ptr(&other.context)) {
            return;
        }
        tried.retain(|peer| peer.strong_count() > 0);
        tried.push(Arc::downgrade(&other.context));
        let enabled = self.context.call(&"reach a peer", |driver| {
            let can = driver.can_access_peer(self.physical().index(), other.physical().index())?;
            // SAFETY: `call` makes this device current, and `other` is open on the same driver.
            can.then(|| unsafe { driver.enable_peer_access(other.raw()) }).transpose()
        });
        crate::note!("direct access from {self} to {other}: {}", matches!(enabled, Ok(Some(()))));
    }
}
