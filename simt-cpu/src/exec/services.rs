//! The back end's side of [`HostServices`]: what runs on a fiber when its kernel calls back.

use std::ffi::c_void;
use std::slice;

use simt_abi::host::{Exchange, HostServices, Level, Site, Votes, WarpValues};

use super::MAX_SHARED_BYTES;
use super::context::Context;
use super::deadlock::place;
use super::warp::Wait;

pub static SERVICES: HostServices =
    HostServices { barrier, exchange, converge, pause, shared, fail };

/// # Safety
///
/// `context` must be that of the block that is running on this thread, as the ABI demands.
#[inline(always)]
unsafe fn running<'a>(context: *mut c_void) -> &'a Context {
    // SAFETY: the runner put a `Context` there, and keeps it for as long as its fibers.
    unsafe { &*context.cast() }
}

unsafe extern "C-unwind" fn barrier(
    context: *mut c_void,
    rank: u32,
    site: Site,
    vote: bool,
) -> Votes {
    // SAFETY: the kernel passes its block's context and its own rank.
    unsafe { running(context).wait_at_barrier(rank, site, vote) }
}

unsafe extern "C-unwind" fn exchange(
    context: *mut c_void,
    rank: u32,
    exchange: *const Exchange,
) -> *const WarpValues {
    // SAFETY: as in `barrier`, and the exchange lasts for this call.
    unsafe { running(context).wait_in_warp(rank, Wait::Exchange(&*exchange)) }
}

unsafe extern "C-unwind" fn converge(
    context: *mut c_void,
    rank: u32,
    progress: *const Level,
    len: usize,
    may_part: bool,
) -> u64 {
    // SAFETY: as in `barrier`, and the levels last for this call.
    unsafe {
        let progress = slice::from_raw_parts(progress, len);
        (*running(context).wait_in_warp(rank, Wait::Converge { progress, may_part })).lanes
    }
}

unsafe extern "C-unwind" fn pause(
    context: *mut c_void,
    rank: u32,
    progress: *const Level,
    len: usize,
) {
    // SAFETY: as in `converge`.
    unsafe {
        running(context).wait_in_warp(rank, Wait::Pause(slice::from_raw_parts(progress, len)));
    }
}

unsafe extern "C-unwind" fn shared(
    context: *mut c_void,
    key: usize,
    bytes: usize,
    align: usize,
) -> *mut u8 {
    // SAFETY: the kernel passes its block's context.
    let context = unsafe { running(context) };
    context.shared.variable(key, bytes, align).unwrap_or_else(|| {
        let message = format!(
            "a shared variable of {bytes} bytes takes the block past its {MAX_SHARED_BYTES} bytes \
             of shared memory"
        );
        context.fail(None, message)
    })
}

unsafe extern "C-unwind" fn fail(
    context: *mut c_void,
    rank: u32,
    site: Site,
    message: *const u8,
    len: usize,
) -> ! {
    // SAFETY: the kernel passes its block's context, a site, and a message of that length.
    unsafe {
        let (place, text) = (place(site), slice::from_raw_parts(message, len));
        let message = format!("{place}: {}", String::from_utf8_lossy(text));
        drop(place);
        running(context).fail(Some(rank), message)
    }
}
