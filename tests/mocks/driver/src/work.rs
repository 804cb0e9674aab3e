//! What streams are given to do, and the waits for it.

use std::ffi::c_void;
use std::{ptr, slice};

use crate::call::{self, Vendor};
use crate::machine::{Fault, Machine, Memory, Object};
use crate::misuse;
use crate::order::{Access, Clock};
use crate::status::*;

/// The dynamic shared memory that a CUDA kernel may have without asking.
pub const SHARED_BYTES: u32 = 48 << 10;

/// HIP learns of a fault on a thread of its own. Here that takes this many calls from when a
/// callback is stranded, so that asking once is not enough.
const CALLS_UNTIL_FAULT: usize = 4;

pub type Callback = unsafe extern "C" fn(usize, i32, usize);

#[derive(Clone, Debug)]
pub enum Work {
    Copy {
        dst: usize,
        src: usize,
        bytes: usize,
    },
    /// Writes a pattern `count` times.
    Write {
        dst: usize,
        pattern: Vec<u8>,
        count: usize,
    },
    /// Reads into memory that the driver does not know.
    Download {
        dst: usize,
        src: usize,
        bytes: usize,
    },
    Saxpy {
        n: usize,
        a: f32,
        x: usize,
        y: usize,
    },
    OtherKernel,
}

impl Work {
    /// The address and length of what it touches, and whether it writes there.
    fn ranges(&self) -> Vec<(usize, usize, bool)> {
        match *self {
            Self::Copy { dst, src, bytes } => vec![(src, bytes, false), (dst, bytes, true)],
            Self::Write { dst, ref pattern, count } => vec![(dst, pattern.len() * count, true)],
            Self::Download { src, bytes, .. } => vec![(src, bytes, false)],
            Self::Saxpy { n: 0, .. } | Self::OtherKernel => Vec::new(),
            Self::Saxpy { n, x, y, .. } => vec![(x, 4 * n, false), (y, 4 * n, true)],
        }
    }

    pub fn is_kernel(&self) -> bool {
        matches!(self, Self::Saxpy { .. } | Self::OtherKernel)
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        let clashes = |(a, a_bytes, a_writes): (usize, usize, bool)| {
            let mut others = other.ranges().into_iter();
            others
                .any(|(b, bytes, writes)| (a_writes || writes) && a < b + bytes && b < a + a_bytes)
        };
        self.ranges().into_iter().any(clashes)
    }

    /// # Safety
    ///
    /// Its ranges are mapped.
    unsafe fn run(self) {
        // SAFETY: the caller's.
        unsafe {
            match self {
                Self::Copy { dst, src, bytes } | Self::Download { dst, src, bytes } => {
                    ptr::copy(src as *const u8, dst as *mut u8, bytes);
                }
                Self::Write { dst, pattern, count } => {
                    let all = pattern.repeat(count);
                    ptr::copy(all.as_ptr(), dst as *mut u8, all.len());
                }
                Self::Saxpy { n, a, x, y } => {
                    let (x, y) = (x as *const f32, y as *mut f32);
                    (0..n).for_each(|i| *y.add(i) = a.mul_add(*x.add(i), *y.add(i)));
                }
                Self::OtherKernel => {}
            }
        }
    }
}

impl Machine {
    pub fn submit(&mut self, handle: usize, work: Work) -> Status {
        let (device, host) = (self.working()?, self.host.clone());
        let (stream, state) = self.stream(handle);
        if let Some(recording) = &mut state.capture {
            recording.push(work);
            return Ok(());
        }
        state.clock.join(&host);
        let step = state.clock.advance(stream);
        let clock = state.clock.clone();
        let is_kernel = matches!(work, Work::Saxpy { .. });
        for (address, bytes, writes) in work.ranges() {
            let Some(allocation) = self.holding(address, bytes) else {
                if !is_kernel {
                    misuse!("{bytes} bytes at {address:#x} are not within one allocation");
                }
                self.devices[device].fault = Fault::Unseen;
                break;
            };
            let range = address..address + bytes;
            let access = Access { call: call::name(), range, writes, stream, step };
            let pending = &mut allocation.pending;
            if let Some(earlier) = pending.iter().find(|other| other.races_with(&access, &clock)) {
                misuse!("{access} races with {earlier}");
            }
            let replaced = |old: &Access| {
                (old.stream, old.writes, &old.range) == (stream, writes, &access.range)
            };
            pending.retain(|old| !replaced(old) && !host.has_passed(old.stream, old.step));
            pending.push(access);
        }
        if self.devices[device].fault == Fault::None {
            // SAFETY: the ranges are allocated, and a later free is queued behind this.
            self.vendor.queue().run(|| unsafe { work.run() });
        }
        Ok(())
    }

    /// A copy whose `host` end, if it has one, must be pinned to be asynchronous.
    pub fn copy(
        &mut self,
        stream: usize,
        dst: usize,
        src: usize,
        bytes: usize,
        host: Option<usize>,
    ) -> Status {
        for end in [dst, src] {
            let current = self.current();
            let fits = self.holding(end, bytes).is_some_and(|allocation| match host {
                Some(host) if host == end => {
                    matches!(allocation.kind, Memory::Pinned | Memory::Registered)
                }
                _ => {
                    allocation.device == current
                        || matches!(allocation.kind, Memory::Pinned | Memory::Registered)
                }
            });
            if !fits {
                misuse!("{end:#x} is not pinned memory, or not the current device's");
            }
        }
        self.submit(stream, Work::Copy { dst, src, bytes })
    }

    /// Each end is an address and a pitch.
    pub fn copy_rows(
        &mut self,
        stream: usize,
        dst: (usize, usize),
        src: (usize, usize),
        bytes: usize,
        rows: usize,
    ) -> Status {
        if bytes > dst.1.min(src.1) {
            return Err(INVALID_VALUE);
        }
        (0..rows)
            .try_for_each(|i| self.copy(stream, dst.0 + i * dst.1, src.0 + i * src.1, bytes, None))
    }

    /// Each end is an address and its device.
    pub fn copy_peer(
        &mut self,
        stream: usize,
        dst: (usize, usize),
        src: (usize, usize),
        bytes: usize,
    ) -> Status {
        for (address, device) in [dst, src] {
            if self.holding(address, bytes).is_none_or(|allocation| allocation.device != device) {
                misuse!("{address:#x} is not memory of device {device}");
            }
        }
        self.submit(stream, Work::Copy { dst: dst.0, src: src.0, bytes })
    }

    /// # Safety
    ///
    /// `args` points to a pointer to each of the kernel's arguments.
    pub unsafe fn launch(
        &mut self,
        function: usize,
        shape: [[u32; 3]; 2],
        shared: u32,
        stream: usize,
        args: *const *const c_void,
    ) -> Status {
        // SAFETY: the caller's.
        let work = unsafe { self.kernel(function, shape, shared, args) }?;
        self.submit(stream, work)
    }

    /// # Safety
    ///
    /// As for `launch`.
    pub unsafe fn kernel(
        &mut self,
        function: usize,
        [blocks, threads]: [[u32; 3]; 2],
        shared: u32,
        args: *const *const c_void,
    ) -> Status<Work> {
        let vendor = self.vendor;
        let Object::Function { module, name, shared_bytes } = self.object(function) else {
            misuse!("{function:#x} is not a function")
        };
        let along = |axis: usize| u64::from(blocks[axis]) * u64::from(threads[axis]);
        if vendor == Vendor::Hip && (0..3).any(|axis| along(axis) >> 32 != 0) {
            misuse!("a grid of {blocks:?} x {threads:?} threads would wrap, and run in part");
        }
        if threads.iter().product::<u32>() > max_threads(name) {
            return Err(vendor.pick(INVALID_VALUE, 719));
        }
        if (0..3).any(|axis| along(axis) == 0) || shared > *shared_bytes {
            return Err(INVALID_VALUE);
        }
        let work = if name == "saxpy" {
            // SAFETY: the caller's, and these are saxpy's parameters.
            unsafe {
                let [n, a, x, y] = *args.cast::<[*const c_void; 4]>();
                // A driver copies arguments from any alignment.
                let n = u64::from(n.cast::<u32>().read_unaligned()).min(along(0)) as usize;
                let [x, y] = [x, y].map(|pointer| pointer.cast::<usize>().read_unaligned());
                Work::Saxpy { n, a: a.cast::<f32>().read_unaligned(), x, y }
            }
        } else {
            Work::OtherKernel
        };
        let module = *module;
        self.object(module);
        Ok(work)
    }

    /// # Safety
    ///
    /// `src` is that long.
    pub unsafe fn upload(&mut self, dst: usize, src: *const u8, bytes: usize) -> Status {
        // As with pageable memory on a real card, the host learns nothing from this returning.
        // SAFETY: the caller's.
        let pattern = unsafe { slice::from_raw_parts(src, bytes) }.to_vec();
        self.submit(0, Work::Write { dst, pattern, count: 1 })
    }

    pub fn add_callback(&mut self, stream: usize, callback: Callback, data: usize) -> Status {
        let (device, vendor, clock) = (self.working()?, self.vendor, self.clock(stream).clone());
        let faulted = self.devices[device].fault != Fault::None;
        let status = vendor.pick(if faulted { self.settings.fault_status } else { 0 }, 0);
        if faulted && vendor == Vendor::Hip {
            if !self.settings.flushes_callbacks {
                self.calls_until_fault.get_or_insert(CALLS_UNTIL_FAULT);
                return Ok(());
            }
            self.see_fault(device);
        }
        vendor.queue().run_on_thread(move || {
            vendor.machine().host.join(&clock);
            // SAFETY: whoever added the callback vouched for it.
            unsafe { callback(stream, status, data) };
        });
        Ok(())
    }

    /// Lets the host wait until `clock`.
    pub fn wait(&mut self, clock: &Clock) -> Status {
        self.host.join(clock);
        self.must_wait = true;
        let device = self.current();
        if self.devices[device].fault == Fault::Unseen {
            self.see_fault(device);
        }
        self.working().map(drop)
    }

    /// Work that nothing waits for looks unfinished to two queries in three.
    pub fn query(&mut self, clock: &Clock) -> Status {
        self.working()?;
        if !self.host.covers(clock) {
            self.polls += 1;
            if !self.polls.is_multiple_of(3) {
                return Err(NOT_READY);
            }
        }
        if self.vendor.queue().is_empty() { self.wait(clock) } else { Err(NOT_READY) }
    }
}

/// A kernel named `bounded` has launch bounds.
pub fn max_threads(kernel: &str) -> u32 {
    if kernel == "bounded" { 128 } else { 1024 }
}
