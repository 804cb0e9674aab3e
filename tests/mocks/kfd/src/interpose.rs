//! The functions that this library replaces when it is preloaded. Those of libc pass on whatever
//! is not about the cards.
//!
//! `open` and `ioctl` are variadic in C, which on x86-64 is called like a fixed list of integers.

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use std::{mem, ptr, slice};

use crate::{code_object, fail, memory, topology};

/// # Safety
///
/// `path` is null or a C string that outlives the result.
unsafe fn text<'a>(path: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    if path.is_null() { "" } else { unsafe { CStr::from_ptr(path) }.to_str().unwrap_or("") }
}

fn set_errno(code: c_int) {
    // SAFETY: this is the calling thread's own variable.
    unsafe { *libc::__errno_location() = code }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: as for libc's `open`.
    let name = unsafe { text(path) };
    if name == "/dev/kfd" || name.starts_with("/dev/dri/renderD") {
        return memory::open_device();
    }
    // SAFETY: libc's other name for the same call.
    unsafe { libc::open64(path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: as for libc's `fopen`.
    let Some(name) = unsafe { text(path) }.strip_prefix(topology::FOLDER) else {
        // SAFETY: libc's other name for the same call.
        return unsafe { libc::fopen64(path, mode) };
    };
    let Some(contents) = topology::file(name) else {
        set_errno(libc::ENOENT);
        return ptr::null_mut();
    };
    let mut file: File = memory::anonymous_file();
    file.write_all(contents.as_bytes()).and_then(|()| file.rewind()).unwrap_or_else(|e| fail(e));
    // SAFETY: the stream takes over a descriptor that nothing else owns.
    unsafe { libc::fdopen(file.into_raw_fd(), mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut libc::DIR {
    // SAFETY: as for libc's `opendir`.
    let stand_in = (unsafe { text(path) }.strip_prefix(topology::FOLDER) == Some("nodes"))
        .then(|| CString::new(topology::nodes_folder().into_os_string().into_vec()))
        .and_then(Result::ok);
    let path = stand_in.as_deref().map_or(path, CStr::as_ptr);
    // SAFETY: `path` is a C string, and the stream takes over the new descriptor.
    unsafe {
        match libc::open64(path, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC) {
            -1 => ptr::null_mut(),
            descriptor => libc::fdopendir(descriptor),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, args: *mut c_void) -> c_int {
    let [number, driver, ..] = request.to_le_bytes();
    if driver != b'K' || !memory::is_device(descriptor) {
        // SAFETY: the system call that libc's `ioctl` makes.
        return unsafe { libc::syscall(libc::SYS_ioctl, descriptor, request, args) } as c_int;
    }
    // SAFETY: the caller passes the struct that belongs to the request.
    match unsafe { crate::ioctl::answer(number, args) } {
        Ok(()) => 0,
        Err(code) => {
            set_errno(code);
            -1
        }
    }
}

// libdrm, of which the runtime asks only a card's name and family.

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(_minor: c_int) -> c_int {
    memory::open_device()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    descriptor: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut usize,
) -> c_int {
    (*major, *minor, *device) = (3, 57, descriptor as usize);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_device: usize) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_device: usize) -> c_int {
    memory::open_device()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: usize) -> *const c_char {
    c"Mock AMD GPU".as_ptr()
}

/// `amdgpu_gpu_info` starts with four numbers, of which the last is the family.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(_device: usize, info: &mut [u32; 4]) -> c_int {
    const AMDGPU_FAMILY_NV: u32 = 143;
    *info = [0, 0, 0, AMDGPU_FAMILY_NV];
    0
}

// The HSA runtime's functions, which HIP calls. The mock passes each call on.

/// # Safety
///
/// The HSA runtime is loaded, and `Function` is the type of its function of this name.
unsafe fn real<Function>(name: &CStr) -> Function {
    // SAFETY: the caller's promise.
    unsafe {
        let hsa =
            libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        mem::transmute_copy(&libc::dlsym(hsa, name.as_ptr()))
    }
}

/// What reaches a card has no section headers, which LLVM needs.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_code_object_reader_create_from_memory(
    file: *const u8,
    bytes: usize,
    reader: *mut c_void,
) -> c_int {
    type Create = unsafe extern "C" fn(*const u8, usize, *mut c_void) -> c_int;
    // SAFETY: the caller passes `bytes` bytes, and links to the function that has this type.
    unsafe {
        code_object::remember(slice::from_raw_parts(file, bytes));
        real::<Create>(c"hsa_code_object_reader_create_from_memory")(file, bytes, reader)
    }
}

/// The driver is asked for whole pages, which would hide a small overrun.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_memory_pool_allocate(
    pool: u64,
    bytes: usize,
    flags: u32,
    address: &mut u64,
) -> c_int {
    type Allocate = unsafe extern "C" fn(u64, usize, u32, &mut u64) -> c_int;
    // SAFETY: the caller links to the function that has this type.
    let status =
        unsafe { real::<Allocate>(c"hsa_amd_memory_pool_allocate")(pool, bytes, flags, address) };
    if status == 0 {
        memory::limit(*address, bytes as u64);
    }
    status
}

/// HIP spins while it waits, which would take a core from the interpreter.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: u64,
    condition: c_int,
    value: i64,
    timeout: u64,
    _manner: c_int,
) -> i64 {
    type Wait = unsafe extern "C" fn(u64, c_int, i64, u64, c_int) -> i64;
    const BLOCKED: c_int = 0;
    // SAFETY: the caller links to the function that has this type.
    static WAIT: LazyLock<Wait> = LazyLock::new(|| unsafe { real(c"hsa_signal_wait_scacquire") });
    // SAFETY: these are the caller's arguments, and the manner is only a hint.
    unsafe { WAIT(signal, condition, value, timeout, BLOCKED) }
}
