//! Failures that libraries report for work that they have abandoned. These do not fault the device.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::Device;
use crate::{Error, Result};

/// A library's failure on a device, which every wait returns.
#[derive(Default)]
pub(crate) struct Status {
    failure: Mutex<Option<Error>>,
    /// Whether `failure` is set, so that a wait takes no lock.
    has_failure: AtomicBool,
}

impl Status {
    /// Returns the failure, if there is one.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_failure.load(Ordering::SeqCst) {
            self.failure.lock().clone().map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

impl Device {
    /// Makes every wait return `error`, unless an earlier one has not been taken yet.
    pub fn report_failure(&self, error: Error) {
        let mut failure = self.status.failure.lock();
        failure.get_or_insert(error);
        self.status.has_failure.store(true, Ordering::SeqCst);
    }

    /// Waits for the device, and removes the reported failure.
    pub fn take_failure(&self) -> Result<Option<Error>> {
        self.context.check()?;
        super::capturing::refuse_on_this_thread(self, "wait for the device")?;
        self.streams.sync()?;
        let mut failure = self.status.failure.lock();
        self.status.has_failure.store(false, Ordering::SeqCst);
        Ok(failure.take())
    }
}
