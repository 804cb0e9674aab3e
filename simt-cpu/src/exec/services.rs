//! The back end's side of [`HostServices`]: what runs on a fiber when its kernel calls back.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::{panic, ptr, thread};

use corosensei::Yielder;
use simt_abi::host::{Cancelled, Claim, HostServices, MAX_WARP_SIZE, Site, Votes, WarpValues};

use super::waiting::{Wait, Waiter};
use super::{MAX_SHARED_BYTES, MAX_THREADS};

pub static SERVICES: HostServices = HostServices { barrier, exchange, pause, shared, fail };

const MAX_WARPS: usize = MAX_THREADS as usize / 32;

/// What a block's fibers share with the loop that resumes them. All are on one host thread.
pub struct Context {
    /// The way out of the fiber that is running.
    pub yielder: Cell<*const Yielder<(), ()>>,
    /// What the fiber that ran last is waiting for.
    pub request: Cell<Waiter>,
    /// Why the fiber that ran last must not resume, with its thread's rank if that is known.
    pub failure: Cell<Option<(Option<u32>, String)>>,
    /// Whether any thread of the block has waited.
    pub has_waited: Cell<bool>,
    /// Whether the launch has failed, so that a fiber is resumed only to unwind.
    pub is_cancelled: Cell<bool>,
    pub votes: Cell<Votes>,
    pub warp_size: Cell<u32>,
    pub warps: Box<[RefCell<WarpValues>]>,
    pub shared: SharedMemory,
}

impl Context {
    pub fn new() -> Self {
        let values = WarpValues { lanes: 0, ballot: 0, values: [0; MAX_WARP_SIZE] };
        Self {
            yielder: Cell::new(ptr::null()),
            request: Cell::new(Waiter::ENDED),
            failure: Cell::new(None),
            has_waited: Cell::new(false),
            is_cancelled: Cell::new(false),
            votes: Cell::default(),
            warp_size: Cell::new(32),
            warps: vec![RefCell::new(values); MAX_WARPS].into(),
            shared: SharedMemory::default(),
        }
    }

    #[inline(always)]
    fn suspend(&self) {
        let yielder = self.yielder.get();
        // SAFETY: services run on a fiber, which stored its own yielder when it last got control.
        unsafe { (*yielder).suspend(()) };
        self.yielder.set(yielder);
        if self.is_cancelled.get() {
            unwind();
        }
    }

    #[inline(always)]
    fn wait(&self, rank: u32, site: Site, wait: Wait) {
        self.request.set(Waiter { rank, site, wait });
        self.suspend();
    }

    fn fail(&self, rank: Option<u32>, message: String) -> ! {
        self.failure.set(Some((rank, message)));
        loop {
            self.suspend();
        }
    }
}

/// Unwinds the running fiber. If it is unwinding already, then a destructor is waiting, and goes on.
#[cold]
fn unwind() {
    if !thread::panicking() {
        panic::resume_unwind(Box::new(Cancelled));
    }
}

// SAFETY: its pointers mean something only while a runner holds it, and a runner stays on a thread.
unsafe impl Send for Context {}

/// A block's shared memory: the dynamic part first, then each static variable as it is asked for.
#[derive(Default)]
pub struct SharedMemory {
    memory: Cell<*mut u8>,
    used: Cell<usize>,
    /// The key, size and address of each static variable.
    variables: RefCell<Vec<(usize, usize, *mut u8)>>,
}

/// Fills shared memory that a kernel must not touch. Kernels seldom write this byte.
const UNUSED: u8 = 0xA5;

#[repr(C, align(256))]
struct SharedBytes([u8; MAX_SHARED_BYTES as usize]);

thread_local! {
    /// The ABI promises that a host thread's shared memory never moves.
    static SHARED_BYTES: Box<UnsafeCell<MaybeUninit<SharedBytes>>> = {
        // SAFETY: the contents are a `MaybeUninit`, which needs no initialising. They are zeroed
        // all the same, since a Rust kernel may read an element before it writes one.
        unsafe { Box::new_zeroed().assume_init() }
    };
}

impl SharedMemory {
    /// Lays it out anew for a launch on this host thread, and returns the dynamic part.
    pub fn reset(&self, dynamic_bytes: u32) -> *mut u8 {
        self.used.set(dynamic_bytes as usize);
        self.variables.borrow_mut().clear();
        self.memory.set(SHARED_BYTES.with(|bytes| bytes.get().cast()));
        self.memory.get()
    }

    /// Marks the bytes that the launch did not ask for, so that a write to them shows.
    pub fn mark_unused(&self) {
        // SAFETY: the range is this host thread's own, and no kernel is running on it.
        unsafe { &mut *self.unused() }.fill(UNUSED);
    }

    /// The offset of the last marked byte that a kernel has changed since.
    pub fn last_overrun(&self) -> Option<usize> {
        // SAFETY: as in `mark_unused`.
        let unused = unsafe { &*self.unused() };
        // Comparing slices is fast even in an unoptimised build.
        let is_intact =
            unused.first() == Some(&UNUSED) && unused[1..] == unused[..unused.len() - 1];
        let last = (!is_intact).then(|| unused.iter().rposition(|&byte| byte != UNUSED))??;
        Some(self.used.get() + last)
    }

    fn unused(&self) -> *mut [u8] {
        let (start, used) = (self.memory.get(), self.used.get());
        ptr::slice_from_raw_parts_mut(start.wrapping_add(used), size_of::<SharedBytes>() - used)
    }

    fn variable(&self, key: usize, bytes: usize, align: usize) -> Option<*mut u8> {
        let mut variables = self.variables.borrow_mut();
        let known = variables.iter().find(|&&(other, size, address)| {
            (other, size) == (key, bytes) && address.addr() & (align - 1) == 0
        });
        if let Some(&(.., address)) = known {
            return Some(address);
        }
        let start = self.memory.get().addr();
        let offset = (start + self.used.get()).checked_next_multiple_of(align)? - start;
        self.used.set(offset.checked_add(bytes).filter(|&end| end <= size_of::<SharedBytes>())?);
        let address = self.memory.get().wrapping_add(offset);
        variables.push((key, bytes, address));
        Some(address)
    }
}

/// # Safety
///
/// `context` must be that of the block that is running on this thread, as the ABI demands.
unsafe fn running<'a>(context: *mut c_void) -> &'a Context {
    // SAFETY: the runner put a `Context` there, and keeps it for as long as its fibers.
    unsafe { &*context.cast() }
}

unsafe extern "C-unwind" fn barrier(
    context: *mut c_void,
    rank: u32,
    site: Site,
    vote: bool,
) -> Votes {
    // SAFETY: the kernel passes its block's context.
    let context = unsafe { running(context) };
    context.wait(rank, site, Wait::Barrier { vote });
    context.votes.get()
}

unsafe extern "C-unwind" fn exchange(
    context: *mut c_void,
    rank: u32,
    site: Site,
    mask: u64,
    value: u64,
    claim: Claim,
) -> *const WarpValues {
    // SAFETY: the kernel passes its block's context.
    let context = unsafe { running(context) };
    context.wait(rank, site, Wait::Exchange { mask, value, claim });
    context.warps[(rank >> context.warp_size.get().trailing_zeros()) as usize].as_ptr()
}

unsafe extern "C-unwind" fn pause(context: *mut c_void, rank: u32) {
    // SAFETY: the kernel passes its block's context.
    unsafe { running(context) }.wait(rank, Site::caller(), Wait::Pause);
}

unsafe extern "C-unwind" fn shared(
    context: *mut c_void,
    key: usize,
    bytes: usize,
    align: usize,
) -> *mut u8 {
    // SAFETY: the kernel passes its block's context.
    let context = unsafe { running(context) };
    context.shared.variable(key, bytes, align).unwrap_or_else(|| {
        let message = format!(
            "a shared variable of {bytes} bytes takes the block past its {MAX_SHARED_BYTES} bytes \
             of shared memory"
        );
        context.fail(None, message)
    })
}

unsafe extern "C-unwind" fn fail(
    context: *mut c_void,
    rank: u32,
    site: Site,
    message: *const u8,
    len: usize,
) -> ! {
    // SAFETY: the kernel passes its block's context, a site, and a message of that length.
    unsafe {
        let (place, text) = (super::waiting::place(site), std::slice::from_raw_parts(message, len));
        let message = format!("{place}: {}", String::from_utf8_lossy(text));
        drop(place);
        running(context).fail(Some(rank), message)
    }
}
