//! Profilers' entry points. Each prints the ranges that it is told of.

use std::ffi::{CStr, c_char};

const NAMES: [&str; 2] = ["nvtx", "roctx"];

unsafe extern "C" fn push<const PROFILER: usize>(name: *const c_char) -> i32 {
    // SAFETY: the caller passes a C string.
    eprintln!("{} push {:?}", NAMES[PROFILER], unsafe { CStr::from_ptr(name) });
    0
}

extern "C" fn pop<const PROFILER: usize>() -> i32 {
    eprintln!("{} pop", NAMES[PROFILER]);
    0
}

#[repr(C)]
struct Callbacks {
    bytes: usize,
    module_table: extern "C" fn(u32, &mut *const *mut *const (), &mut u32) -> i32,
}

#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(
    export_table: extern "C" fn(u32) -> &'static Callbacks,
) -> i32 {
    let (callbacks, mut table, mut length) = (export_table(1), std::ptr::null(), 0);
    assert_eq!(callbacks.bytes, size_of::<Callbacks>());
    assert_eq!(((callbacks.module_table)(1, &mut table, &mut length), length), (1, 16));
    // SAFETY: the table has that many slots.
    unsafe {
        **table.add(9) = push::<0> as _;
        **table.add(11) = pop::<0> as _;
    }
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(name: *const c_char) -> i32 {
    // SAFETY: the caller's.
    unsafe { push::<1>(name) }
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> i32 {
    pop::<1>()
}
