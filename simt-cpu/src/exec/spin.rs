//! Tells a thread that spins from one that only takes long.
//!
//! A thread that computes has new values in its registers or on its stack whenever it is looked at.
//! One that waits for memory to change goes through the same few states again and again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;
use std::{fmt, ptr};

use simt_abi::Dim3;

use super::stack::STACK_BYTES;

/// The processor time between two samples.
pub const PERIOD: Duration = Duration::from_millis(100);
/// The number of samples behind one verdict. The window is long, since the wait may be for the
/// host.
const WINDOW: usize = 100;
/// The samples that a new one is compared with.
const REMEMBERED: usize = 512;
/// A function may keep its variables this far below the stack pointer.
const RED_ZONE: usize = 128;

/// The samples since the running thread last let another run.
pub struct Detector {
    hashes: [u64; REMEMBERED],
    samples: usize,
    /// How many samples of this window were like an earlier one.
    repeats: usize,
}

impl Default for Detector {
    fn default() -> Self {
        Self { hashes: [0; REMEMBERED], samples: 0, repeats: 0 }
    }
}

impl Detector {
    pub fn restart(&mut self) {
        (self.samples, self.repeats) = (0, 0);
    }

    /// Takes one more sample, and returns whether it ends a window in which most were repeats.
    pub fn is_stuck_after(&mut self, hash: u64) -> bool {
        self.repeats += usize::from(self.hashes[..self.samples.min(REMEMBERED)].contains(&hash));
        self.hashes[self.samples % REMEMBERED] = hash;
        self.samples += 1;
        self.samples.is_multiple_of(WINDOW) && std::mem::take(&mut self.repeats) > WINDOW / 2
    }
}

/// Hashes a stopped thread's registers and stack, if it is on the fiber whose stack ends at `top`.
///
/// # Safety
///
/// `state` must be what a signal handler on this thread was given.
pub unsafe fn hash(state: &libc::ucontext_t, top: usize, block: Dim3) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    [block.x, block.y, block.z].hash(&mut hasher);
    // SAFETY: the caller vouches for the state.
    let bottom =
        unsafe { hash_registers(&state.uc_mcontext, &mut hasher) }?.checked_sub(RED_ZONE)?;
    top.checked_sub(bottom).filter(|&bytes| bytes < STACK_BYTES - 4096)?;
    for address in (bottom & !7..top).step_by(8) {
        // SAFETY: the range lies within the fiber's stack, all of which is mapped.
        hasher.write_u64(unsafe { ptr::with_exposed_provenance::<u64>(address).read_volatile() });
    }
    Some(hasher.finish())
}

/// Returns the stack pointer.
#[cfg(target_arch = "x86_64")]
unsafe fn hash_registers(state: &libc::mcontext_t, hasher: &mut DefaultHasher) -> Option<usize> {
    state.gregs[..=libc::REG_RIP as usize].hash(hasher);
    let next_field = ptr::from_ref(state).wrapping_byte_add(size_of_val(&state.gregs));
    // SAFETY: that field, which musl keeps private, is null or points to an `fxsave` area.
    let area = unsafe { *next_field.cast::<Option<&[u8; 416]>>() }?;
    // The vector registers.
    area[160..].hash(hasher);
    Some(state.gregs[libc::REG_RSP as usize] as usize)
}

/// Returns the stack pointer.
#[cfg(target_arch = "aarch64")]
unsafe fn hash_registers(state: &libc::mcontext_t, hasher: &mut DefaultHasher) -> Option<usize> {
    (state.regs, state.pc).hash(hasher);
    // SAFETY: the struct goes on with records, of which the first has the vector registers.
    let bytes = unsafe { &*ptr::from_ref(state).cast::<[u8; 816]>() };
    bytes[304..].hash(hasher);
    Some(state.sp as usize)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn hash_registers(_: &libc::mcontext_t, _: &mut DefaultHasher) -> Option<usize> {
    None
}

/// Prints what is wrong, and what to do.
pub struct Stuck;

impl fmt::Display for Stuck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a thread has been spinning for {} s, and on the CPU the rest of its block cannot run \
             meanwhile; if it waits for one of them, call `pause()` or `__nanosleep` in its loop",
            (PERIOD * WINDOW as u32).as_secs()
        )
    }
}

#[test]
fn only_a_whole_window_of_few_states_is_a_spin() {
    let first_verdict = |state: fn(u64) -> u64| {
        let mut detector = Detector::default();
        (1..2000).find(|&sample| detector.is_stuck_after(state(sample)))
    };
    assert_eq!(first_verdict(|sample| sample % 5), Some(100));
    assert_eq!(first_verdict(|sample| sample % 120), Some(200));
    assert_eq!(first_verdict(|sample| sample), None);
    assert_eq!(first_verdict(|sample| if sample % 3 == 0 { 0 } else { sample }), None);
}
