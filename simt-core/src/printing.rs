//! Writes out what Rust kernels print on a GPU, from the rings of `simt_abi::print`.
//!
//! Each wait empties them, so that a kernel's text comes before whatever the host prints next. So
//! does a thread for each ring, or else a kernel that filled it would wait for good, and one that
//! hung would show nothing.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use simt_abi::print::{Piece, Ring, SLOTS};

use crate::driver::Address;
use crate::process;

const POLL_EVERY: Duration = Duration::from_millis(2);

static OPEN: Mutex<Vec<Weak<Mutex<Option<Reader>>>>> = Mutex::new(Vec::new());
static OPEN_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Reads a ring until it is dropped.
pub(crate) struct Printer(Arc<Mutex<Option<Reader>>>);

struct Reader {
    ring: &'static Ring,
    /// The text so far of each call whose last piece is yet to come.
    calls: HashMap<u32, Vec<u8>>,
}

impl Printer {
    /// # Safety
    ///
    /// `ring` must be zeroed memory of the host's for a [`Ring`], which outlives the printer.
    pub unsafe fn new(ring: Address) -> io::Result<Self> {
        // SAFETY: the caller's promise, and dropping the printer takes the reference away.
        let ring = unsafe { &*ring.as_ptr().cast::<Ring>() };
        let printer = Self(Arc::new(Mutex::new(Some(Reader { ring, calls: HashMap::new() }))));
        let (mut open, reader) = (OPEN.lock(), Arc::downgrade(&printer.0));
        open.retain(|reader| reader.strong_count() > 0);
        open.push(reader.clone());
        OPEN_COUNT.fetch_add(1, Relaxed);
        drop(open);
        std::thread::Builder::new().name("simt-print".to_owned()).spawn(move || {
            while let Some(was_busy) = reader.upgrade().map(|reader| empty(&reader)) {
                if !was_busy {
                    std::thread::sleep(POLL_EVERY);
                }
            }
        })?;
        Ok(printer)
    }
}

impl Drop for Printer {
    fn drop(&mut self) {
        if process::is_running() {
            empty(&self.0);
            *self.0.lock() = None;
            OPEN_COUNT.fetch_sub(1, Relaxed);
        }
    }
}

/// Writes out all that kernels have printed so far.
#[inline]
pub(crate) fn flush() {
    #[cold]
    fn empty_all() {
        let open = Vec::from_iter(OPEN.lock().iter().filter_map(Weak::upgrade));
        open.iter().for_each(|reader| _ = empty(reader));
    }
    if OPEN_COUNT.load(Relaxed) > 0 {
        empty_all();
    }
}

/// Returns whether there was anything to write.
fn empty(reader: &Mutex<Option<Reader>>) -> bool {
    if reader.lock().as_ref().and_then(Reader::next).is_none() {
        return false;
    }
    // These come first, since a thread that waits for the device may be holding them already.
    let (mut stdout, mut stderr) = (io::stdout().lock(), io::stderr().lock());
    if let Some(reader) = &mut *reader.lock() {
        // Whatever had been printed when this began is within one round of the ring.
        for _ in 0..SLOTS {
            let Some(piece) = reader.next() else { break };
            let text = reader.calls.entry(piece.call).or_default();
            text.extend(piece.text.iter().take(piece.len.into()));
            if piece.is_last != 0 {
                let stream: &mut dyn Write =
                    if piece.is_error != 0 { &mut stderr } else { &mut stdout };
                // A closed stream must not stop the kernel.
                _ = stream.write_all(text);
                reader.calls.remove(&piece.call);
            }
            reader.ring.emptied.fetch_add(1, Release);
        }
    }
    true
}

impl Reader {
    fn next(&self) -> Option<Piece> {
        let ticket = self.ring.emptied.load(Relaxed);
        let slot = &self.ring.slots[(ticket % SLOTS) as usize];
        let words = || slot.words.each_ref().map(|word| word.load(Relaxed));
        (slot.filled.load(Acquire) == ticket + 1).then(|| Piece::from_words(words()))
    }
}
