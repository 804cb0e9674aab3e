//! How a launch of a Rust kernel tells the host of a panic.
//!
//! Each launch is lent a *status word* of pinned memory that holds 0, and a thread that panics
//! stores a report there. The entry point's last parameter, which users never see, says where the
//! word is.
//!
//! Users' committed images depend on this; see `KERNEL_ABI` in `simt-build`.

/// A graph's arguments are fixed. So there the parameter has this bit set, and is the address of a
/// cell that holds the address of each replay's word.
pub const INDIRECT: u64 = 1;

/// On a GPU the parameter has the kernel's number from this bit up, where no address reaches. So has
/// a report.
pub const KERNEL_SHIFT: u32 = 48;

/// Images of version 1 have no such parameter, but a variable of this name, with the word's address
/// and the kernel's number.
pub const STATUS_VARIABLE: &str = "__simt_status";

/// A variable that an image has only if each of its kernels begins by waiting for the launches that
/// it depends on.
pub const WAITS_VARIABLE: &str = "__simt_waits";

/// With a kernel's name after it, a variable that holds a hash of its parameters.
pub const SIGNATURE_PREFIX: &str = "__simt_signature_";

/// With a kernel's name after it, a variable of NVIDIA's images. If it is there, the kernel makes
/// calls, and needs as many more bytes of stack as the variable has.
pub const STACK_PREFIX: &str = "__simt_stack_";

/// With a kernel's name after it, a second entry point that NVIDIA's images may have. It is quicker,
/// and takes only *compact* launches: those of one dimension, whose threads, and the bytes of each of
/// whose buffers, are fewer than [`COMPACT_LIMIT`].
pub const COMPACT_PREFIX: &str = "__simt_compact_";

/// See [`COMPACT_PREFIX`].
pub const COMPACT_LIMIT: u64 = 1 << 31;

/// Returns the word that a launch's last argument leads to, less its kernel's number. It is null if
/// simt did not start the launch.
///
/// # Safety
///
/// The launch must be running.
#[inline]
pub unsafe fn word_of(argument: u64) -> *mut u64 {
    let at = |address: u64| core::ptr::with_exposed_provenance_mut::<u64>(address as usize);
    if argument & INDIRECT == 0 {
        return at(argument);
    }
    // SAFETY: a graph keeps its cell, and sets it only between replays.
    at(unsafe { at(argument ^ INDIRECT).read_volatile() })
}

/// What a report says.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// The kernel that panicked.
    pub kernel: &'a str,
    /// The source file.
    pub file: &'a str,
    /// The line in it.
    pub line: u32,
    /// The panic's message, which a GPU has only for an overflow of its stack.
    pub message: Option<&'a str>,
}

/// Passes on what a word says. The word must be one that a kernel stored, and be read only once.
pub type ReadWord = unsafe fn(word: u64, found: &mut dyn FnMut(Report<'_>));

/// What the host needs in order to read one kernel's panic reports.
#[derive(Clone, Copy, Debug)]
pub struct Reporting {
    /// How many of its parameters can lead to memory. A launch that declares fewer buffers may
    /// write memory that is outside tracking.
    pub pointers: usize,
    /// Prepares for launches on a GPU, and returns the kernel's number.
    pub watch_gpu: fn() -> u64,
    /// Reads a GPU's word.
    pub read_gpu: ReadWord,
    /// Prepares for launches on the CPU.
    pub watch_cpu: fn(),
    /// Reads the CPU's word.
    pub read_cpu: ReadWord,
}
