//! What a test can ask of the mock while it runs. `hip` chooses the machine.

use std::ffi::{CStr, c_char};

use crate::call::Vendor;

fn vendor(hip: i32) -> Vendor {
    if hip == 0 { Vendor::Cuda } else { Vendor::Hip }
}

/// Applies more settings.
#[unsafe(no_mangle)]
unsafe extern "C" fn mockApply(hip: i32, words: *const c_char) {
    // SAFETY: the caller passes a C string.
    vendor(hip).machine().settings.apply(&unsafe { CStr::from_ptr(words) }.to_string_lossy());
}

/// How many calls have been made whose names contain `part`.
#[unsafe(no_mangle)]
unsafe extern "C" fn mockCalls(hip: i32, part: *const c_char) -> usize {
    // SAFETY: the caller passes a C string.
    let part = unsafe { CStr::from_ptr(part) }.to_string_lossy();
    let machine = vendor(hip).machine();
    machine.calls.iter().filter(|(name, _)| name.contains(&*part)).map(|(_, count)| count).sum()
}
