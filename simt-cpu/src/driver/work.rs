//! The copies, fills and launches that streams run and graphs hold.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{ptr, slice};

use simt_core::driver::{Address, EscapedBuffers, Launch, Pattern, RowCopy};

use super::recording::Recording;
use crate::check::{CheckedCall, unwritten};
use crate::exec::Call;
use crate::fault::Fault;

#[derive(Debug)]
pub enum Work {
    Copy {
        dst: Address,
        src: Address,
        bytes: usize,
    },
    CopyRows(RowCopy),
    Write {
        dst: Address,
        bytes: Box<[MaybeUninit<u8>]>,
    },
    Fill {
        dst: Address,
        pattern: Pattern,
        count: usize,
    },
    Forget {
        dst: Address,
        bytes: usize,
    },
    Launch(Arc<Call>),
    LaunchResident(Arc<Call>),
    LaunchChecked(Arc<CheckedCall>),
    /// It has the escaped buffers of the moment when it was enqueued, if any launch is checked.
    Graph(Arc<Recording>, Option<EscapedBuffers>),
}

impl Work {
    /// Makes the work of a launch, which `call` was prepared from.
    ///
    /// # Safety
    ///
    /// The launch's bounds must still be there.
    pub unsafe fn launch(launch: &Launch, call: Arc<Call>, is_cooperative: bool) -> Self {
        // SAFETY: the caller's promise.
        match launch.bounds.map(|bounds| unsafe { bounds.as_ref() }.clone()) {
            Some(bounds) => {
                let escaped = EscapedBuffers::now();
                Self::LaunchChecked(Arc::new(CheckedCall { call, bounds, escaped, is_cooperative }))
            }
            None if is_cooperative => Self::LaunchResident(call),
            None => Self::Launch(call),
        }
    }

    pub fn is_cooperative(&self) -> bool {
        match self {
            Self::LaunchChecked(launch) => launch.is_cooperative,
            other => matches!(other, Self::LaunchResident(_)),
        }
    }

    /// Makes the work of a graph's replay.
    pub fn replay(recording: Arc<Recording>) -> Self {
        let escaped = recording.is_checked.then(EscapedBuffers::now);
        Self::Graph(recording, escaped)
    }

    /// As [`run`](Self::run), for a step of the replay that has these escaped buffers.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn run_as_step(&self, escaped: Option<&EscapedBuffers>) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, escaped.cloned()) {
                (Self::LaunchChecked(launch), Some(escaped)) => {
                    Arc::new(CheckedCall { escaped, ..CheckedCall::clone(launch) }).run()
                }
                _ => self.run(),
            }
        }
    }

    /// Does the work, or says what fault stopped it.
    ///
    /// # Safety
    ///
    /// Its memory and kernels must still be as the driver's contract demands.
    pub unsafe fn run(&self) -> Result<(), Fault> {
        // SAFETY: each range lies within an allocation that is still there, apart from the other
        // range of its copy, and a pattern's address is aligned for it.
        unsafe {
            match *self {
                Self::Copy { dst, src, bytes } => copy(dst, src, bytes),
                Self::CopyRows(RowCopy {
                    dst, dst_pitch, src, src_pitch, row_bytes, rows, ..
                }) => {
                    for row in 0..rows {
                        copy(dst.offset(row * dst_pitch), src.offset(row * src_pitch), row_bytes);
                    }
                }
                Self::Write { dst, ref bytes } => {
                    copy(dst, Address::from_ptr(bytes.as_ptr().cast()), bytes.len());
                }
                Self::Fill { dst, pattern, count } => match pattern {
                    Pattern::U8(value) => {
                        unwritten::note_written(dst.0, count);
                        dst.as_ptr().cast::<u8>().write_bytes(value, count);
                    }
                    Pattern::U16(value) => fill(dst, value, count),
                    Pattern::U32(value) => fill(dst, value, count),
                },
                Self::Forget { dst, bytes } => unwritten::forget_contents(dst.0..dst.0 + bytes)?,
                Self::Launch(ref call) => Arc::clone(call).run()?,
                Self::LaunchResident(ref call) => Arc::clone(call).run_resident()?,
                Self::LaunchChecked(ref launch) => launch.run()?,
                Self::Graph(ref recording, ref escaped) => recording.run(escaped.clone())?,
            }
        }
        Ok(())
    }
}

unsafe fn copy(dst: Address, src: Address, bytes: usize) {
    unwritten::note_written(dst.0, bytes);
    // SAFETY: the caller vouches for both ranges.
    unsafe { ptr::copy_nonoverlapping(src.as_ptr().cast::<u8>(), dst.as_ptr().cast(), bytes) }
}

/// Fills by doubling, which is fast in unoptimised builds too.
unsafe fn fill<T: Copy>(dst: Address, value: T, count: usize) {
    /// What is copied stays within the first-level cache.
    const MAX_STEP: usize = 4096;
    unwritten::note_written(dst.0, count * size_of::<T>());
    // SAFETY: the caller vouches for the range and its alignment.
    let all = unsafe { slice::from_raw_parts_mut(dst.as_ptr().cast::<MaybeUninit<T>>(), count) };
    let mut done = count.min(1);
    all[..done].fill(MaybeUninit::new(value));
    while done < count {
        let step = done.min(count - done).min(MAX_STEP);
        all.copy_within(..step, done);
        done += step;
    }
}
