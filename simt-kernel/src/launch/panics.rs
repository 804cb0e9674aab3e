//! Reports a thread's panic in its launch's word, and reads such words.
//!
//! A GPU leaves a status word, whose file is found again among the strings of the kernel's image.
//! On the CPU the panic is caught, a hook has noted where it began, and the word points to both.

use core::any::Any;
use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering};
use std::borrow::{Cow, ToOwned};
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::string::String;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::vec::Vec;

use simt::BlockThread;
use simt_abi::report::{self, Report, Reporting};

use super::Descriptor;
use crate::{platform, status};

/// The kernels that were loaded on a GPU. A status word counts them from 1.
static NUMBERED: Mutex<Vec<&'static Descriptor>> = Mutex::new(Vec::new());

/// What a word points to on the CPU.
struct Caught {
    kernel: &'static str,
    file: String,
    line: u32,
    message: Option<String>,
}

std::thread_local! {
    /// Where the panic began that this host thread is unwinding from.
    static PLACE: Cell<Option<(String, u32)>> = const { Cell::new(None) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns how the kernel that `number` numbers reports its panics.
pub const fn reporting(pointers: usize, number: fn() -> u64) -> Reporting {
    Reporting { pointers, watch_gpu: number, read_gpu, watch_cpu, read_cpu }
}

/// Returns the kernel's number in status words.
pub fn number(kernel: &'static Descriptor) -> u64 {
    let mut numbered = lock(&NUMBERED);
    let index =
        numbered.iter().position(|&known| core::ptr::eq(known, kernel)).unwrap_or_else(|| {
            numbered.push(kernel);
            numbered.len() - 1
        });
    index as u64 + 1
}

fn read_gpu(word: u64, found: &mut dyn FnMut(Report<'_>)) {
    const UNKNOWN: &str = "<unknown>";
    let index = (word >> status::KERNEL_SHIFT).wrapping_sub(1);
    let kernel = lock(&NUMBERED).get(index as usize).copied();
    if let Some(&Descriptor { title, file, line, .. }) = kernel
        && word & ((1 << status::KERNEL_SHIFT) - 1) == status::STACK_OVERFLOW
    {
        let message = "its calls overflowed the stack; recurse less, or give it more with \
                       `RustKernels::stack_bytes`";
        return found(Report { kernel: title, file, line, message: Some(message) });
    }
    let images = kernel.map_or(&[][..], |kernel| (kernel.bundle)().images());
    let file =
        images.iter().find_map(|image| find_file(image.bytes(), word as u32 & status::HASH_MASK));
    found(Report {
        kernel: kernel.map_or(UNKNOWN, |kernel| kernel.title),
        file: file.as_deref().unwrap_or(UNKNOWN),
        line: (word >> status::LINE_SHIFT) as u32 & status::MAX_LINE,
        message: None,
    });
}

/// Returns the string of the image that has this hash. The compiler ends the name of a file with a
/// NUL.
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

/// Returns the bytes of each array that PTX initialises, as in `= {115, 114, 99};`, with a NUL
/// after each.
fn ptx_data(ptx: &[u8]) -> Vec<u8> {
    let ptx = String::from_utf8_lossy(ptx);
    let lists = ptx.split("= {").skip(1).filter_map(|rest| rest.split('}').next());
    let bytes = lists
        .flat_map(|list| list.split(',').map(|byte| byte.trim().parse().unwrap_or(0)).chain([0]));
    bytes.collect()
}

/// Adds a hook that notes where a launched thread panics, and keeps it from being printed once for
/// each thread. Other panics go to the hook that was there.
fn watch_cpu() {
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
///
/// # Safety
///
/// `launch` must be the launch's last argument.
#[inline(always)]
pub unsafe fn run_thread(
    thread: &BlockThread<'_>,
    (kernel, launch): (&Descriptor, u64),
    body: impl FnOnce(),
) {
    if let Err(payload) = platform::enter(thread, || panic::catch_unwind(AssertUnwindSafe(body))) {
        // SAFETY: the launch is running.
        unsafe { note_panic(kernel, launch, payload) };
    }
}

/// # Safety
///
/// `launch` must be the last argument of a launch that is running.
#[cold]
unsafe fn note_panic(kernel: &Descriptor, launch: u64, payload: Box<dyn Any + Send>) {
    if payload.is::<simt_abi::host::Cancelled>() {
        // The launch has a fault already, and this thread only had to end.
        return;
    }
    // If the program has replaced the hook, the kernel's own place is the best there is.
    let (file, line) = PLACE.take().unwrap_or_else(|| (kernel.file.into(), kernel.line));
    // SAFETY: the caller's promise. A word is aligned, and lent until its launch has ended.
    let word = unsafe { report::word_of(launch).cast::<AtomicU64>().as_ref() };
    let Some(word) = word.filter(|word| word.load(Ordering::Relaxed) == 0) else { return };
    let literal = payload.downcast_ref::<&str>().map(|&text| text.into());
    let message = literal.or_else(|| payload.downcast_ref::<String>().cloned());
    let caught = Box::into_raw(Box::new(Caught { kernel: kernel.title, file, line, message }));
    let address = caught.expose_provenance() as u64;
    if word.compare_exchange(0, address, Ordering::Release, Ordering::Relaxed).is_err() {
        // SAFETY: another thread was first, so nothing else knows of the box.
        drop(unsafe { Box::from_raw(caught) });
    }
}

/// # Safety
///
/// `note_panic` must have stored the word, and it must be read only once.
unsafe fn read_cpu(word: u64, found: &mut dyn FnMut(Report<'_>)) {
    // SAFETY: the caller's promise.
    let caught =
        unsafe { Box::<Caught>::from_raw(core::ptr::with_exposed_provenance_mut(word as usize)) };
    let Caught { kernel, file, line, message } = &*caught;
    found(Report { kernel, file, line: *line, message: message.as_deref() });
}
