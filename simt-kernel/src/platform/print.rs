//! `println!` and its kin on a GPU, which pass their text to the host as `simt_abi::print` says.

use core::fmt::{self, Write};
use core::sync::atomic::AtomicU64;

use simt_abi::print::{Piece, Ring, SLOTS, WORDS};

use super::{fence_system, update_64};
use crate::Zeroable;
use crate::atomic::Update;

/// `simt-build` drops this from a set that never prints.
#[unsafe(export_name = "__simt_output")]
static mut OUTPUT: [u64; 2] = [0; 2];

struct Printer {
    piece: Piece,
    is_first: bool,
}

impl Printer {
    fn send(&mut self) {
        let variable = (&raw mut OUTPUT).cast::<u64>();
        // SAFETY: the host has stored null, or a ring that lasts as long as the module.
        let Some(ring) = (unsafe { variable.cast::<*const Ring>().read_volatile().as_ref() })
        else {
            return;
        };
        // SAFETY: the second word is only used atomically.
        let ticket = unsafe { update_64(variable.add(1), Update::Add, 1) };
        if core::mem::take(&mut self.is_first) {
            self.piece.call = ticket as u32;
        }
        // SAFETY: it is a reference. Unlike an atomic's, this read may cross any bus.
        while unsafe { ring.emptied.as_ptr().read_volatile() } + SLOTS <= ticket {}
        // SAFETY: as for the read, and the slot is this ticket's until it is marked as filled.
        let store = |word: &AtomicU64, value| unsafe { word.as_ptr().write_volatile(value) };
        let slot = &ring.slots[(ticket % SLOTS) as usize];
        let words: &[u64; WORDS] = bytemuck::cast_ref(&self.piece);
        slot.words.iter().zip(words).for_each(|(word, &value)| store(word, value));
        fence_system();
        store(&slot.filled, ticket + 1);
    }
}

impl Write for Printer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if usize::from(self.piece.len) >= self.piece.text.len() {
                self.send();
                self.piece.len = 0;
            }
            self.piece.text[usize::from(self.piece.len)] = byte;
            self.piece.len += 1;
        }
        Ok(())
    }
}

/// Prints the text whole, to standard error or to standard output.
#[inline]
pub fn print(is_error: bool, text: fmt::Arguments<'_>) {
    fn run(is_error: bool, text: fmt::Arguments<'_>) {
        let piece = Piece { is_error: is_error.into(), ..Piece::zeroed() };
        let mut printer = Printer { piece, is_first: true };
        let result = fmt::write(&mut printer, text);
        printer.piece.is_last = 1;
        printer.send();
        assert!(result.is_ok(), "a formatting trait returned an error");
    }
    // Every direct call is inlined, and this is too long to repeat.
    core::hint::black_box(run as fn(bool, fmt::Arguments<'_>))(is_error, text);
}

/// As `std::print!`.
#[macro_export]
macro_rules! print {
    ($($format:tt)*) => { $crate::__private::print(false, ::core::format_args!($($format)*)) };
}

/// As `std::eprint!`.
#[macro_export]
macro_rules! eprint {
    ($($format:tt)*) => { $crate::__private::print(true, ::core::format_args!($($format)*)) };
}

/// As `std::println!`.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($format:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($format)*)) };
}

/// As `std::eprintln!`.
#[macro_export]
macro_rules! eprintln {
    () => { $crate::eprint!("\n") };
    ($($format:tt)*) => { $crate::eprint!("{}\n", ::core::format_args!($($format)*)) };
}

/// As `std::dbg!`.
#[macro_export]
macro_rules! dbg {
    () => { $crate::eprintln!("[{}:{}:{}]", ::core::file!(), ::core::line!(), ::core::column!()) };
    ($value:expr $(,)?) => {
        // A `match` keeps the expression's temporaries alive.
        match $value {
            value => {
                let (file, line, column) = (::core::file!(), ::core::line!(), ::core::column!());
                let text = ::core::stringify!($value);
                $crate::eprintln!("[{}:{}:{}] {} = {:#?}", file, line, column, text, &value);
                value
            }
        }
    };
    ($($value:expr),+ $(,)?) => { ($($crate::dbg!($value)),+,) };
}
