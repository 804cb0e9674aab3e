//! Giving idle memory back when an allocation fails, in the pool or outside it, and trying again.

use std::sync::Arc;
use std::time::Duration;

use simt_types::errors;

use super::{Device, OPEN};
use crate::driver::{FailureKind, MemoryKind};
use crate::process::{self, REAPER};
use crate::{Error, Result};

/// How long a kernel's own thread waits for the reaper, which may be waiting for that kernel.
const KERNEL_PATIENCE: Duration = Duration::from_secs(2);

fn open_devices() -> Vec<Arc<Device>> {
    OPEN.lock().iter().filter_map(|(device, _)| device.upgrade()).collect()
}

/// Frees the idle host memory of every device, except what work still uses. It waits for no work, so
/// a thread that runs a kernel may call it.
pub fn release_finished_host_memory() {
    if process::is_running() {
        crate::note!("out of host memory: emptying the pools and trying again");
        open_devices().iter().for_each(|device| device.release_idle_on_host());
        REAPER.let_finish_due(KERNEL_PATIENCE);
    }
}

impl Device {
    /// Runs `attempt`, and once more with the pool emptied if the driver had no memory for it. The
    /// caller holds no stream's lock, since emptying waits for work.
    #[inline(always)]
    pub(crate) fn with_room<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut is_first = true;
        loop {
            match attempt() {
                Err(error) if is_first && self.make_room_after(&error) => is_first = false,
                result => return result,
            }
        }
    }

    /// Makes room and returns true, if that is what the driver lacked.
    #[cold]
    pub(crate) fn make_room_after(&self, error: &Error) -> bool {
        let lacks_room = errors::is_refusal(error, FailureKind::OutOfMemory);
        if lacks_room {
            self.make_room(MemoryKind::Device);
        }
        lacks_room
    }

    /// Returns an empty vector with room for `len` elements, whose size is that of a buffer.
    pub fn host_vec<T>(&self, len: usize) -> Result<Vec<T>> {
        let mut vec = Vec::new();
        if vec.try_reserve_exact(len).is_err() {
            self.context.check()?;
            self.make_room(MemoryKind::Pinned);
            let bytes = len * size_of::<T>();
            vec.try_reserve_exact(len).map_err(|_| self.out_of_memory("host", bytes))?;
        }
        Ok(vec)
    }

    /// Frees all idle memory that takes room from this kind, and waits for the work that still uses
    /// it. Every device may hold some of the host's.
    #[cold]
    pub(super) fn make_room(&self, kind: MemoryKind) {
        crate::note!("out of memory on {self}: emptying the pool and trying again");
        let is_on_host = kind != MemoryKind::Device || self.properties.integrated;
        let mut rivals = open_devices();
        rivals.retain(|other| is_on_host || other.physical() == self.physical());
        for rival in &rivals {
            match rival.physical() == self.physical() {
                true => rival.release_idle(),
                false => rival.release_idle_on_host(),
            }
        }
        rivals.iter().for_each(|rival| REAPER.flush(rival.streams.id()));
    }

    /// Hands all idle memory to the reaper.
    pub(super) fn release_idle(&self) {
        self.pools.of(MemoryKind::Device).release_idle();
        self.release_idle_on_host();
    }

    fn release_idle_on_host(&self) {
        self.staging.release_idle();
        self.pools.of(MemoryKind::Pinned).release_idle();
        if self.properties.integrated {
            self.pools.of(MemoryKind::Device).release_idle();
        }
    }
}
