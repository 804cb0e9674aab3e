//! A device's context: making it current around a call, and remembering its first fault.
//! `Streams` ties the context's streams to the use tracker.

mod physical;
mod relay;
mod streams;

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use simt_types::errors;

use crate::driver::{ContextHandle, Driver, DriverResult, Failure, FailureKind};
use crate::process::{self, REAPER};
use crate::{Error, Result};

pub use physical::{PhysicalDevice, Properties};
pub(crate) use streams::{Held, RawStream, Record, Streams, SyncPoint, Timeline};

/// Who destroys a raw handle that is given to simt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ownership {
    /// The caller destroys it, once simt has finished with it.
    Borrowed,
    /// simt destroys it, as if it had made it.
    Owned,
}

/// A driver context. Every handle of a device keeps it alive until that handle is destroyed.
pub(crate) struct Context {
    pub physical: PhysicalDevice,
    pub handle: ContextHandle,
    /// The device as messages name it.
    pub label: String,
    ownership: Ownership,
    fault: OnceLock<Error>,
    last_kernel: AtomicPtr<&'static str>,
}

impl Context {
    pub fn new(
        physical: PhysicalDevice,
        name: &str,
        handle: ContextHandle,
        ownership: Ownership,
    ) -> Arc<Self> {
        let label = format!("{physical} ({name})");
        let (fault, last_kernel) = Default::default();
        Arc::new(Self { physical, handle, label, ownership, fault, last_kernel })
    }

    #[inline]
    pub fn driver(&self) -> &'static dyn Driver {
        self.physical.driver()
    }

    /// Fails if the device has faulted, or cannot be used from here.
    #[inline]
    pub fn check(&self) -> Result<()> {
        process::check()?;
        if let Some(fault) = self.fault.get() {
            return Err(repeat(fault));
        }
        Ok(())
    }

    /// Checks the device, and makes it current until the result is dropped.
    #[inline(always)]
    pub fn bind(&self) -> Result<Bound> {
        self.check()?;
        self.make_current().map_err(|failure| self.error(&"make the device current", failure))
    }

    #[inline(always)]
    fn make_current(&self) -> DriverResult<Bound> {
        let driver = self.driver();
        let current = driver.current()?;
        let mut restore = None;
        if current != self.handle {
            // SAFETY: `self` keeps the context open.
            unsafe { driver.set_current(self.handle) }?;
            restore = Some((driver, current));
        }
        Ok(Bound { restore, _on_this_thread: PhantomData })
    }

    /// Calls the driver with this device current. `action` completes "cannot …" if that fails.
    #[inline]
    pub fn call<T>(
        &self,
        action: &dyn Display,
        call: impl FnOnce(&dyn Driver) -> DriverResult<T>,
    ) -> Result<T> {
        self.check()?;
        self.call_even_if_faulted(action, call)
    }

    /// As `call`, for making a handle that the reaper will have to destroy.
    pub fn create<T>(
        &self,
        action: &dyn Display,
        call: impl FnOnce(&dyn Driver) -> DriverResult<T>,
    ) -> Result<T> {
        self.check()?;
        REAPER.let_catch_up();
        self.call(action, call)
    }

    /// As `call`, for the waits before a free, since after a fault the CPU's other streams still
    /// run.
    pub fn call_even_if_faulted<T>(
        &self,
        action: &dyn Display,
        call: impl FnOnce(&dyn Driver) -> DriverResult<T>,
    ) -> Result<T> {
        process::check()?;
        let result = self.make_current().and_then(|_bound| call(self.driver()));
        result.map_err(|failure| self.error(action, failure))
    }

    /// Destroys a handle, where no caller could be told of a failure.
    pub fn clean_up(&self, destroy: impl FnOnce(&dyn Driver) -> DriverResult) {
        if process::is_running() {
            let bound = self.make_current().or_else(|_| self.make_current());
            if let Err(failure) = bound.and_then(|_bound| destroy(self.driver())) {
                crate::note!("cleaning up on {}: {failure}", self.label);
            }
        }
    }

    /// Has the reaper destroy a handle that no pending work uses.
    pub fn clean_up_later(
        self: &Arc<Self>,
        destroy: impl FnOnce(&dyn Driver) -> DriverResult + Send + 'static,
    ) {
        let context = Arc::clone(self);
        REAPER.defer(move || context.clean_up(destroy));
    }

    /// Remembers the kernel, for the message of a fault.
    #[inline]
    pub fn note_launch(&self, name: &'static &'static str) {
        let name = std::ptr::from_ref(name).cast_mut();
        // Storing only on a change keeps the cache line shared among threads that repeat one
        // kernel.
        if self.last_kernel.load(Ordering::Relaxed) != name {
            self.last_kernel.store(name, Ordering::Release);
        }
    }

    /// Turns a failure into an error. The first fault is kept, and returned for every later one.
    #[cold]
    pub fn error(&self, action: &dyn Display, failure: Box<Failure>) -> Error {
        let (action, device) = (action.to_string(), self.label.clone());
        let api = self.physical.api();
        if failure.kind != FailureKind::Fault {
            return errors::refusal(api, action, device, *failure, None);
        }
        // SAFETY: only `note_launch` stores here, and it stores a `'static` reference.
        let kernel = unsafe { self.last_kernel.load(Ordering::Acquire).as_ref() }.copied();
        // A driver that adds a detail has named the kernel itself.
        let kernel = kernel.filter(|_| failure.detail.is_empty());
        self.fault.get_or_init(|| errors::refusal(api, action, device, *failure, kernel)).clone()
    }
}

#[cold]
fn repeat(fault: &Error) -> Error {
    fault.clone()
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            let (physical, handle) = (self.physical, self.handle);
            // SAFETY: this releases the one reference that the context held, after all its handles.
            REAPER
                .defer(move || drop(unsafe { physical.driver().close(physical.index(), handle) }));
        }
    }
}

/// Keeps a device current, and restores what was current before.
pub(crate) struct Bound {
    restore: Option<(&'static dyn Driver, ContextHandle)>,
    _on_this_thread: PhantomData<*const ()>,
}

impl Drop for Bound {
    #[inline]
    fn drop(&mut self) {
        if let Some((driver, previous)) = self.restore {
            // SAFETY: the driver gave this handle as current on this thread, during this call.
            drop(unsafe { driver.set_current(previous) });
        }
    }
}
