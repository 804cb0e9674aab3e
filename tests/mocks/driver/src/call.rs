//! What every call goes through: the process's checks, counting, injected failures and the lock.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::machine::Machine;
use crate::queue::WorkQueue;
use crate::status::*;
use crate::{misuse, queue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Cuda,
    Hip,
}

/// What lies behind one vendor's names.
struct Driver {
    machine: OnceLock<Mutex<Machine>>,
    queue: WorkQueue,
    process: AtomicU32,
    idle: AtomicBool,
}

static DRIVERS: [Driver; 2] = [const {
    Driver {
        machine: OnceLock::new(),
        queue: WorkQueue::new(),
        process: AtomicU32::new(0),
        idle: AtomicBool::new(false),
    }
}; 2];

thread_local! {
    static NAME: Cell<&'static str> = const { Cell::new("") };
    /// The current CUDA context.
    pub static CONTEXT: Cell<usize> = const { Cell::new(0) };
    /// The current HIP device.
    pub static DEVICE: Cell<usize> = const { Cell::new(0) };
    /// HIP's last failure, which stays until it is asked for, as it does from HIP 7.
    pub static LAST_ERROR: Cell<i32> = const { Cell::new(0) };
}

/// The call that this thread is in.
pub fn name() -> &'static str {
    NAME.get()
}

impl Vendor {
    pub fn pick<T>(self, cuda: T, hip: T) -> T {
        if self == Self::Cuda { cuda } else { hip }
    }

    fn driver(self) -> &'static Driver {
        &DRIVERS[self as usize]
    }

    pub fn queue(self) -> &'static WorkQueue {
        &self.driver().queue
    }

    #[inline]
    pub fn is_idle(self) -> bool {
        self.driver().idle.load(Relaxed)
    }

    pub fn machine(self) -> MutexGuard<'static, Machine> {
        let driver = self.driver();
        let start = || {
            let machine = Machine::new(self);
            driver.process.store(std::process::id(), Relaxed);
            driver.idle.store(machine.settings.idle, Relaxed);
            // Like a real driver's, this runs after the handlers of whoever uses it.
            // SAFETY: the library is never unloaded.
            unsafe { libc::atexit(self.pick(end::<false> as extern "C" fn(), end::<true>)) };
            Mutex::new(machine)
        };
        driver.machine.get_or_init(start).lock().expect("a panic in the mock aborts")
    }

    fn is_forked(self) -> bool {
        ![0, std::process::id()].contains(&self.driver().process.load(Relaxed))
    }

    /// Makes one call.
    pub fn call(self, name: &'static str, body: &mut dyn FnMut(&mut Machine) -> Status) -> i32 {
        NAME.set(name);
        if self.is_forked() {
            misuse!("the process has forked since the driver started");
        }
        // That one only reads a flag and a thread's own variable.
        if queue::is_this_thread() && name != "hipGetDevice" {
            misuse!("a callback may not call the driver");
        }
        let mut machine = self.machine();
        if machine.ended {
            return self
                .pick(Some(DEINITIALIZED), None)
                .unwrap_or_else(|| misuse!("HIP has ended"));
        }
        let injected = machine.count(name);
        if machine.is_lost() {
            let status = injected.unwrap_or(machine.settings.fault_status);
            drop(machine);
            // Work that is queued may still use the caller's memory.
            if name.contains("Synchronize") {
                self.queue().wait();
            }
            LAST_ERROR.set(status);
            return status;
        }
        // A caller can do nothing about a release or a wait that fails, so these still happen.
        let happens_anyway =
            ["Free", "Destroy", "Unload", "Unmap", "Release", "Synchronize", "EndCapture"];
        machine.failing = injected.is_some();
        let result = match injected {
            None => body(&mut machine),
            Some(status) if happens_anyway.iter().any(|part| name.contains(part)) => {
                let _ = body(&mut machine);
                Err(status)
            }
            Some(status) => Err(status),
        };
        let must_wait = std::mem::take(&mut machine.must_wait);
        drop(machine);
        if must_wait {
            self.queue().wait();
        }
        if let (Self::Hip, Err(status)) = (self, result) {
            LAST_ERROR.set(status);
        }
        result.err().unwrap_or(0)
    }
}

extern "C" fn end<const HIP: bool>() {
    let vendor = if HIP { Vendor::Hip } else { Vendor::Cuda };
    if vendor.is_forked() {
        return;
    }
    let mut machine = vendor.machine();
    machine.ended = true;
    let leaked = machine.alive();
    // A runtime that is lost refuses every release.
    if !leaked.is_empty() && !vendor.is_idle() && !machine.is_lost() {
        eprintln!("mock {} leaked: {}", vendor.pick("cuda", "hip"), leaked.join(", "));
    }
}
