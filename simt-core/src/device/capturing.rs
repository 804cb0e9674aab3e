//! Which device this thread is capturing a graph on. Its work there is recorded, and cannot be waited
//! for.

use std::cell::Cell;

use simt_types::errors;

use super::Device;
use crate::{Error, Result};

thread_local! {
    /// The device that this thread is capturing on. Every launch reads it, so it needs no drop.
    static CAPTURING_ON: Cell<*const Device> = const { Cell::new(std::ptr::null()) };
}

/// Sets the device that this thread captures on, if any.
pub(crate) fn set(device: Option<&Device>) {
    CAPTURING_ON.set(device.map_or(std::ptr::null(), std::ptr::from_ref));
}

/// Fails if this thread is capturing on any device.
pub(crate) fn refuse_on_any_device(action: &'static str) -> Result<()> {
    if CAPTURING_ON.get().is_null() { Ok(()) } else { Err(refusal(action)) }
}

#[inline]
pub(crate) fn is_on_this_thread(device: &Device) -> bool {
    std::ptr::eq(CAPTURING_ON.get(), device)
}

/// Runs work of simt's own at once, even if this thread is capturing.
pub(crate) fn suspended(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let device = CAPTURING_ON.replace(std::ptr::null());
    let result = work();
    CAPTURING_ON.set(device);
    result
}

#[inline]
pub(crate) fn refuse_on_this_thread(device: &Device, action: &'static str) -> Result<()> {
    if is_on_this_thread(device) { Err(refusal(action)) } else { Ok(()) }
}

#[cold]
pub(crate) fn refusal(action: &'static str) -> Error {
    let reason = "in a capture, where work is recorded and not run; do it before or after";
    errors::not_allowed(action, reason)
}
