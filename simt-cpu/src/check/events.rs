//! What a worker does when a hook tells it of an access that is not plainly right.

use std::ffi::CStr;
use std::ptr;

use simt_types::{BugKind, KernelBug};

use super::heap;
use super::memory::{Area, Name};
use super::watch::{Access, Event, Stamp, Watch};
use super::worker::Worker;

/// The hooks look through the windows one by one, and number them in a byte.
const MAX_WINDOWS: usize = 64;
/// The widest write that can count as repeating another.
const MAX_VALUE_BYTES: usize = 16;

pub type Outcome = Result<(), Box<KernelBug>>;

/// Two accesses that nothing orders, and that the next step may yet show to be harmless: a write of the
/// value that is there already, or a read that is only the first guess of a loop of `atomicCAS`.
#[derive(Clone, Copy, Debug)]
pub struct Doubt {
    access: Access,
    earlier: Stamp,
    /// For a write, what it replaces.
    value: [u8; MAX_VALUE_BYTES],
}

/// The function that the hooks call.
pub unsafe extern "C-unwind" fn tell(
    watch: *mut Watch,
    event: Event,
    access: *const Access,
    detail: u64,
) {
    let worker = watch.cast::<Worker>();
    // SAFETY: a worker starts with its watch, and a hook runs on a thread of its block.
    unsafe {
        let outcome = (*worker).handle(event, *access, detail);
        Worker::stop_on(worker, outcome);
    }
}

/// Returns the bytes that a short access, which is within its bounds, would read.
fn value_at(access: &Access) -> [u8; MAX_VALUE_BYTES] {
    let mut value = [0; _];
    let (from, len) = (ptr::with_exposed_provenance(access.address), access.bytes.min(value.len()));
    // SAFETY: the access has a window, whose memory stays at least until the thread's next step.
    unsafe { value.as_mut_ptr().copy_from_nonoverlapping(from, len) };
    value
}

impl Worker {
    fn handle(&mut self, event: Event, access: Access, detail: u64) -> Outcome {
        let Access { address, bytes, stamp } = access;
        match event {
            Event::UnknownMemory => return self.open_window(&access),
            Event::Unwritten => return self.check_written(&access),
            Event::Conflict => return self.conflict(access, Stamp(detail)),
            Event::Settle => return self.settle(Some(&access)),
            Event::Misaligned => return Err(self.misaligned(&access)),
            Event::DivisionByZero => {
                return Err(self.bug_at(
                    BugKind::DivisionByZero,
                    stamp,
                    "divides an integer by zero",
                ));
            }
            Event::Synchronize => {
                let (block, point, uses) = (
                    self.block,
                    self.point(),
                    (detail != 0 || stamp.is_atomic(), stamp.is_write()),
                );
                if self.progress().order.synchronize(block, point, address, uses) {
                    self.tick();
                }
            }
            Event::BlockFence | Event::DeviceFence => {
                let (block, point) = (self.block, self.point());
                self.progress().order.fence(block, point, matches!(event, Event::DeviceFence));
                (self.progress().has_fences, self.watch.has_fences) = (true, true);
                self.tick();
            }
            Event::GiveUp => {
                // SAFETY: the hook passes a literal.
                let why = unsafe { CStr::from_ptr(ptr::with_exposed_provenance(detail as usize)) };
                self.give_up(&why.to_string_lossy());
            }
            Event::Stray => {
                (self.stray, self.watch.stray) = (Some((access, detail as usize)), address);
                // Then the hooks ask about the access, if it comes.
                self.close_windows();
            }
            Event::Allocated => {
                // SAFETY: the hook has just allocated it.
                let added = unsafe { heap::add(address..address + bytes) };
                added.unwrap_or_else(|why| self.progress().fail(why.into()));
            }
            Event::Freed => {
                self.settle(None)?;
                self.close_windows();
                self.progress().memory.others.0.remove(&address);
                if !heap::remove(address) {
                    let deed = "frees memory that is freed already, or that `malloc` did not give";
                    return Err(self.bug_at(BugKind::UseAfterFree, stamp, deed));
                }
            }
        }
        Ok(())
    }

    /// Returns the areas that an address may have been meant for.
    pub fn areas_around(&self, address: usize) -> impl Iterator<Item = &Area> {
        let memory = &self.so_far().memory;
        memory
            .arguments
            .iter()
            .chain(self.local.around(address))
            .chain(memory.others.around(address))
    }

    /// Returns the area that holds an access. One that is not freed comes first.
    pub fn area_of(&self, access: &Access) -> Option<&Area> {
        let holding = self.areas_around(access.address).filter(|area| area.holds(access));
        holding.min_by_key(|area| area.is_freed)
    }

    /// Returns the parameter that the access has overrun, if a subscript of it led here.
    fn strayed_from(&self, access: &Access) -> Option<&Area> {
        let (element, parameter) = self.stray.filter(|_| self.watch.stray != 0)?;
        let source = |stamp: Stamp| (stamp.time(), stamp.rank(), stamp.line());
        let arguments = &self.so_far().memory.arguments;
        // The host may declare what lies beside a view, so that the kernel can use it.
        let is_declared = |area: &Area| area.name == Name::Declared && area.holds(access);
        let is_its_use = source(element.stamp) == source(access.stamp)
            && access.address.wrapping_sub(element.address) < element.bytes;
        let own = arguments.iter().find(|area| area.name == Name::Parameter(parameter));
        own.filter(|_| is_its_use && !arguments.iter().any(is_declared))
    }

    fn open_window(&mut self, access: &Access) -> Outcome {
        if let Some(area) = self.strayed_from(access) {
            return Err(self.outside(access, area));
        }
        // A trial cannot put back what the launch does not have to itself.
        let is_foreign =
            |area: &Area| matches!(area.name, Name::Global(_)) && access.stamp.is_write();
        if self.run.share.is_some() && self.area_of(access).is_none_or(is_foreign) {
            self.give_up("it uses more than its arguments");
            return Ok(());
        } else if self.area_of(access).is_none() {
            let launch = self.run.launch.clone();
            let is_near_other = self.area_near(access.address).is_some();
            self.progress().memory.reach(&launch.escaped, access.address, is_near_other);
        }
        let area = self.area_of(access).ok_or_else(|| self.out_of_bounds(access))?;
        if area.is_freed {
            return Err(self.bug_in(BugKind::UseAfterFree, access, area, ", which has been freed"));
        } else if access.stamp.is_write() && !area.is_writable {
            let why = if area.name == Name::Constants {
                ""
            } else {
                ", which the host passed as `*const`"
            };
            return Err(self.bug_in(BugKind::WriteToConst, access, area, why));
        }
        let (window, has_moved) = match area.window(access) {
            Ok(window) => window,
            Err(why) => {
                self.progress().fail(why.into());
                return Ok(());
            }
        };
        self.used.extend(window.is_shared.then_some(window.start));
        if has_moved || self.windows.len() == MAX_WINDOWS {
            self.close_windows();
        }
        self.windows.push(window);
        (self.watch.windows, self.watch.window_count) = (self.windows.as_ptr(), self.windows.len());
        Ok(())
    }

    fn check_written(&self, access: &Access) -> Outcome {
        let Some(area @ Area { unwritten: Some(flags), .. }) = self.area_of(access) else {
            return Ok(());
        };
        let Access { address, bytes, .. } = *access;
        // SAFETY: the flags are those of the buffer or variable that the kernel is about to read.
        let why = match unsafe { flags.count_in(address..address + bytes) } {
            count if count == bytes => ", where nothing has written".to_owned(),
            // A struct's padding is seldom written, and the hooks hear of a small one as of a number.
            count @ 1.. if self.watch.number == [address, bytes] => {
                format!(", and nothing has written {count} of them")
            }
            _ => return Ok(()),
        };
        Err(self.bug_in(BugKind::UninitializedRead, access, area, &why))
    }

    fn conflict(&mut self, access: Access, earlier: Stamp) -> Outcome {
        let stamp = access.stamp;
        let is_same =
            |doubt: &Doubt| (doubt.access.address, doubt.access.stamp) == (access.address, stamp);
        if stamp.is_volatile() && earlier.is_volatile() && !self.runs_in_step(stamp, earlier)
            || self.doubts.last().is_some_and(is_same)
            || self.so_far().order.is_before(earlier, self.block, &self.point())
        {
            return Ok(());
        }
        let may_repeat =
            stamp.is_write() && earlier.is_write() && !stamp.is_atomic() && !earlier.is_atomic();
        let may_guess = !stamp.is_write() && earlier.is_atomic();
        if !(may_repeat || may_guess) || access.bytes > MAX_VALUE_BYTES {
            return Err(self.race(&access, earlier));
        }
        self.doubts.push(Doubt { access, earlier, value: value_at(&access) });
        self.watch.has_doubts = true;
        Ok(())
    }

    /// Volatile variables may be flags that threads signal through. Returns whether these two accesses
    /// to shared memory are data instead, which the lanes of a warp pass as if they ran in step.
    fn runs_in_step(&self, stamp: Stamp, earlier: Stamp) -> bool {
        let is_spin = |read: Stamp| self.so_far().spin_lines.contains(&read.line());
        let last_write = self.watch.threads[stamp.rank() as usize].volatile_write;
        let has_written = last_write.0 > self.watch.barrier.0.max(self.watch.warp.0);
        (stamp.0 ^ earlier.0) & self.watch.warp_mask == 0
            && match (earlier.is_write(), stamp.is_write()) {
                (false, _) => !is_spin(earlier),
                (true, false) => has_written && !is_spin(stamp),
                (true, true) => false,
            }
    }

    /// Decides the doubts, before `next` or a wait changes anything more.
    pub fn settle(&mut self, next: Option<&Access>) -> Outcome {
        if !std::mem::take(&mut self.watch.has_doubts) {
            return Ok(());
        }
        for Doubt { access, earlier, value } in std::mem::take(&mut self.doubts) {
            let is_retried = |next: &Access| {
                let (own, theirs) = (access.stamp, next.stamp);
                theirs.is_atomic()
                    && theirs.rank() == own.rank()
                    && next.address / 8 == access.address / 8
            };
            let is_harmless = match access.stamp.is_write() {
                true => value_at(&access) == value,
                false => next.is_some_and(is_retried),
            };
            if !is_harmless {
                return Err(self.race(&access, earlier));
            }
        }
        Ok(())
    }
}
