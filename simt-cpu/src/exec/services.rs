//! The back end's side of [`HostServices`]: what runs on a fiber when its kernel calls back.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::{panic, ptr, thread};

use corosensei::Yielder;
use simt_abi::host::{Cancelled, Claim, HostServices, MAX_WARP_SIZE, Site, Votes, WarpValues};

use super::shared::SharedMemory;
use super::waiting::{Wait, Waiter};
use super::{MAX_SHARED_BYTES, MAX_THREADS};

pub static SERVICES: HostServices = HostServices { barrier, exchange, pause, shared, fail };

const MAX_WARPS: usize = MAX_THREADS as usize / 32;

/// What a block's fibers share with the loop that resumes them. All are on one host thread.
pub struct Context {
    /// The yielder of the fiber that is running.
    pub yielder: Cell<*const Yielder<(), ()>>,
    /// What the fiber that ran last is waiting for.
    pub request: Cell<Waiter>,
    /// Why the fiber that ran last must not resume, with its thread's rank if that is known.
    pub failure: Cell<Option<(Option<u32>, String)>>,
    /// Whether any thread of the block has waited.
    pub has_waited: Cell<bool>,
    /// Whether any thread has yielded since the spin detector's last sample.
    pub has_switched: Cell<bool>,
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
            has_switched: Cell::new(false),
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
        self.has_switched.set(true);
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
