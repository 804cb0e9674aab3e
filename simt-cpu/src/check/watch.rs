//! What the hooks of a checked library share with the checker. `check/runtime.cpp` in simt-compile has
//! the same types.

use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::exec::MAX_THREADS;

/// A launch's clock ticks at each block, barrier, exchange and fence, and at each atomic after a fence.
pub type Time = u32;
pub const MAX_TIME: Time = (1 << 30) - 1;

/// The step from one generation of windows to the next. It is more than any library's size.
pub const GENERATION: usize = (usize::MAX >> (usize::BITS / 2)) + 1;

/// From the top: a time, a thread's rank, the kind of an access, and the index of its line. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Stamp(pub u64);

impl Stamp {
    pub fn new(time: Time, rank: u32) -> Self {
        Self(u64::from(time) << 34 | u64::from(rank) << 24)
    }

    pub fn time(self) -> Time {
        (self.0 >> 34) as Time
    }

    pub fn rank(self) -> u32 {
        (self.0 >> 24) as u32 % MAX_THREADS
    }

    pub fn line(self) -> usize {
        self.0 as usize % (1 << 21)
    }

    pub fn is_write(self) -> bool {
        self.0 >> 21 & 1 == 1
    }

    pub fn is_volatile(self) -> bool {
        self.0 >> 22 & 1 == 1
    }

    pub fn is_atomic(self) -> bool {
        self.0 >> 23 & 1 == 1
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Access {
    pub address: usize,
    pub bytes: usize,
    pub stamp: Stamp,
}

/// The last write of a few bytes, their last read, and an earlier access that those may not follow.
pub type Cell = [u64; 3];

/// Memory that the hooks check without asking.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Window {
    pub start: usize,
    pub end: usize,
    /// The address that the first cell or claim is for.
    pub base: usize,
    /// Null where there can be no race.
    pub cells: *mut Cell,
    /// What a trial has in place of cells, in global memory.
    pub claims: *const AtomicU64,
    /// A flag for each byte from `start`. Null if all are written.
    pub written: *mut u8,
    /// The power of two of the bytes that a cell is for.
    pub shift: u32,
    /// The same for a claim, which an access need not cover.
    pub claim_shift: u32,
    pub is_writable: bool,
    pub is_shared: bool,
}

/// What a subscript of a parameter may name, for as long as that has the value `base`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Reach {
    pub base: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Thread {
    /// Its last volatile write to shared memory.
    pub volatile_write: Stamp,
    /// Whether it has run a `return;` since it last waited.
    pub has_returned: bool,
    pub has_ended: bool,
}

/// What a hook tells of.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
#[expect(dead_code, reason = "the hooks make them")]
pub enum Event {
    /// No window has the access.
    UnknownMemory,
    /// The access reads a byte whose flag is not set.
    Unwritten,
    /// The access may race with the stamp in the detail.
    Conflict,
    /// The access comes next, while there are doubts.
    Settle,
    /// The access is atomic or volatile. The detail says whether it uses the old value.
    Synchronize,
    BlockFence,
    DeviceFence,
    /// The address is not a multiple of the access's bytes.
    Misaligned,
    DivisionByZero,
    Allocated,
    Freed,
    /// The trial cannot go on. The detail points to the reason, which ends with a NUL.
    GiveUp,
    /// A subscript of the parameter in the detail names an element beyond its reach, which may be used next.
    Stray,
}

/// The state of one host thread's hooks.
#[repr(C)]
pub struct Watch {
    /// Where the library's thread-local variables are. Kernels read it themselves, so it comes first.
    pub storage: usize,
    /// The time, and the running thread.
    pub now: Stamp,
    /// Since when no other block has run.
    pub turn: Stamp,
    /// When the block passed its last barrier.
    pub barrier: Stamp,
    /// When all lanes of the running thread's warp last met.
    pub warp: Stamp,
    /// The bits of a stamp that number the warp.
    pub warp_mask: u64,
    pub volatile_read: Stamp,
    /// In a trial, the last atomic sum in global memory, until the thread has dropped its result.
    pub open_sum: Stamp,
    /// The number of this core in a trial, or else 0.
    pub core: u64,
    /// Whether another core has given the trial up.
    pub is_given_up: *const AtomicBool,
    /// Between this and the stack pointer is the running thread's own memory.
    pub stack_top: usize,
    /// It changes when the windows are closed, which ends the shortcuts.
    pub generation: usize,
    /// Where the library is loaded, and its table of calls.
    pub library: usize,
    pub call_count: usize,
    pub calls: *const u32,
    pub windows: *const Window,
    pub window_count: usize,
    /// The names of the kernel's parameters, with commas between them.
    pub parameters: *const c_char,
    /// One for each parameter.
    pub reaches: *const Reach,
    pub reach_count: usize,
    /// The address of the last stray element, until a subscript names it rightly.
    pub stray: usize,
    /// The address and the bytes of the last element that is known to be a number, with no padding.
    pub number: [usize; 2],
    pub tell: unsafe extern "C-unwind" fn(*mut Watch, Event, *const Access, u64),
    /// How many of the block's threads have run off the end of the kernel.
    pub ended: u32,
    /// Whether a conflict is waiting for what comes next to show if it is a race.
    pub has_doubts: bool,
    /// Whether the launch has had a fence, without which atomics order nothing.
    pub has_fences: bool,
    /// The hint that did not fit an access to unknown memory.
    pub hint: u8,
    /// The window that each of some calls used last, counted from 1.
    pub hints: [u8; 1024],
    pub threads: [Thread; MAX_THREADS as usize],
    /// The hooks' own copies of the windows that some calls used last.
    pub shortcuts: [[usize; 8]; 256],
}
