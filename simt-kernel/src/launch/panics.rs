//! Turns a thread's panic into the `KernelPanic` that the next wait returns.
//!
//! A GPU leaves a status word, whose file is found again among the strings of the kernel's image.
//! On the CPU the panic is caught, and a hook has noted where it began.

use core::any::Any;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::borrow::{Cow, ToOwned};
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::string::String;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::vec::Vec;

use simt::{BlockThread, KernelPanic};

use super::Descriptor;
use crate::{platform, status};

/// The kernels that were loaded on a GPU. A status word counts them from 1.
static NUMBERED: Mutex<Vec<&'static Descriptor>> = Mutex::new(Vec::new());

/// The CPU's first panic since the last wait, and whether there is one.
static ON_HOST: Mutex<Option<KernelPanic>> = Mutex::new(None);
static IS_ON_HOST: AtomicBool = AtomicBool::new(false);

std::thread_local! {
    /// Where the panic began that this host thread is unwinding from.
    static PLACE: Cell<Option<(String, u32)>> = const { Cell::new(None) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn number(kernel: &'static Descriptor) -> u64 {
    let mut numbered = lock(&NUMBERED);
    let index =
        numbered.iter().position(|&known| core::ptr::eq(known, kernel)).unwrap_or_else(|| {
            numbered.push(kernel);
            numbered.len() - 1
        });
    index as u64 + 1
}

pub(super) fn take_from_word(word: &AtomicU64) -> Option<KernelPanic> {
    if word.load(Ordering::Relaxed) == 0 {
        return None;
    }
    let report = word.swap(0, Ordering::Relaxed);
    let index = (report >> status::KERNEL_SHIFT).checked_sub(1)?;
    let kernel = lock(&NUMBERED).get(index as usize).copied();
    let images = kernel.map_or(&[][..], |kernel| kernel.bundle.images());
    let file =
        images.iter().find_map(|image| find_file(image.bytes(), report as u32 & status::HASH_MASK));
    let (title, line) = (kernel.map(|kernel| kernel.title), (report >> status::LINE_SHIFT) as u32);
    let unknown = || "<unknown>".to_owned();
    let (title, file) = (title.map_or_else(unknown, str::to_owned), file.unwrap_or_else(unknown));
    Some(KernelPanic::new(title, file, line & status::MAX_LINE, None))
}

/// The string of the image that has this hash. The compiler ends the name of a file with a NUL.
fn find_file(image: &[u8], hash: u32) -> Option<String> {
    let data =
        if image.starts_with(b"\x7fELF") { Cow::Borrowed(image) } else { ptx_data(image).into() };
    data.split(|&byte| byte == 0).find_map(|text| {
        let mut running = 0;
        let mut tail = text.iter().rev().take_while(|byte| !byte.is_ascii_control());
        let len = 1 + tail.position(|&byte| {
            running = status::hash_byte(running, byte);
            running & status::HASH_MASK == hash
        })?;
        Some(str::from_utf8(&text[text.len() - len..]).ok()?.to_owned())
    })
}

/// The bytes of each array that PTX initialises, as in `= {115, 114, 99};`, with a NUL after each.
fn ptx_data(ptx: &[u8]) -> Vec<u8> {
    let ptx = String::from_utf8_lossy(ptx);
    let lists = ptx.split("= {").skip(1).filter_map(|rest| rest.split('}').next());
    let bytes = lists
        .flat_map(|list| list.split(',').map(|byte| byte.trim().parse().unwrap_or(0)).chain([0]));
    bytes.collect()
}

/// Adds a hook that notes where a launched thread panics, and keeps it from being printed once for
/// each thread. Other panics go to the hook that was there.
pub(super) fn watch_host() {
    static HOOK: Once = Once::new();
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| match info.location() {
                Some(at) if platform::is_launched() => {
                    PLACE.set(Some((at.file().into(), at.line())))
                }
                _ => earlier(info),
            }));
        });
    }
}

/// Runs one thread of a launch on the CPU. A panic ends that thread alone.
#[inline(always)]
pub fn run_thread(thread: &BlockThread<'_>, kernel: &Descriptor, body: impl FnOnce()) {
    if let Err(payload) = platform::enter(thread, || panic::catch_unwind(AssertUnwindSafe(body))) {
        note_panic(kernel, payload);
    }
}

#[cold]
fn note_panic(kernel: &Descriptor, payload: Box<dyn Any + Send>) {
    if payload.is::<simt_abi::host::Cancelled>() {
        // The launch has a fault already, and this thread only had to end.
        return;
    }
    // If the program has replaced the hook, the kernel's own place is the best there is.
    let (file, line) = PLACE.take().unwrap_or_else(|| (kernel.file.into(), kernel.line));
    let mut first = lock(&ON_HOST);
    first.get_or_insert_with(|| {
        let literal = payload.downcast_ref::<&str>().map(|&text| text.into());
        let message = literal.or_else(|| payload.downcast_ref::<String>().cloned());
        KernelPanic::new(kernel.title.into(), file, line, message)
    });
    IS_ON_HOST.store(true, Ordering::Relaxed);
}

pub(super) fn take_from_host(_: &AtomicU64) -> Option<KernelPanic> {
    // A wait has ordered this after the threads that it waited for.
    IS_ON_HOST.load(Ordering::Relaxed).then(|| {
        let mut first = lock(&ON_HOST);
        IS_ON_HOST.store(false, Ordering::Relaxed);
        first.take()
    })?
}
