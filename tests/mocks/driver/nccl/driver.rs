//! The few calls that the mock makes to the driver underneath.

use std::env;
use std::sync::LazyLock;

use libloading::Library;

pub type Callback = extern "C" fn(stream: usize, status: i32, data: usize);

static IS_HIP: LazyLock<bool> =
    LazyLock::new(|| env::var("SIMT_DEVICE").is_ok_and(|device| device.starts_with("hip")));

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let file = env::var_os(if *IS_HIP { "SIMT_HIP_LIBRARY" } else { "SIMT_CUDA_LIBRARY" });
    // SAFETY: simt has loaded it already.
    unsafe { Library::new(file.expect("a variable that names the driver")) }.expect("the driver")
});

/// Calls a function whose arguments are all integers or pointers, and so travel in registers.
fn call(cuda: &str, hip: &str, [a, b, c, d]: [usize; 4]) {
    let name = if *IS_HIP { hip } else { cuda };
    // SAFETY: each caller below passes what its function takes; the rest are ignored.
    let status = unsafe {
        type DriverFn = unsafe extern "C" fn(usize, usize, usize, usize) -> i32;
        LIBRARY.get::<DriverFn>(name.as_bytes()).expect("a function of the driver")(a, b, c, d)
    };
    assert_eq!(status, 0, "{name} failed");
}

fn out(value: &mut usize) -> usize {
    std::ptr::from_mut(value).expose_provenance()
}

/// The current context, or HIP's device.
pub fn current() -> usize {
    let mut device = 0;
    call("cuCtxGetCurrent", "hipGetDevice", [out(&mut device), 0, 0, 0]);
    device
}

pub fn with_device(device: usize, calls: impl FnOnce()) {
    let before = current();
    call("cuCtxSetCurrent", "hipSetDevice", [device, 0, 0, 0]);
    calls();
    call("cuCtxSetCurrent", "hipSetDevice", [before, 0, 0, 0]);
}

/// Pinned memory, which is never freed.
pub fn pinned(bytes: usize) -> usize {
    const PORTABLE_AND_MAPPED: usize = 3;
    let mut address = 0;
    call("cuMemHostAlloc", "hipHostMalloc", [out(&mut address), bytes, PORTABLE_AND_MAPPED, 0]);
    address
}

pub fn download(dst: usize, src: usize, bytes: usize, stream: usize) {
    call("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", [dst, src, bytes, stream]);
}

pub fn upload(dst: usize, src: usize, bytes: usize, stream: usize) {
    call("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", [dst, src, bytes, stream]);
}

pub fn then(stream: usize, step: impl FnOnce() + Send + 'static) {
    type Step = Box<dyn FnOnce() + Send>;
    extern "C" fn run(_stream: usize, _status: i32, data: usize) {
        // SAFETY: it is the box from below, and the driver calls this once.
        unsafe { Box::from_raw(data as *mut Step)() }
    }
    let data = Box::into_raw(Box::new(Box::new(step) as Step)) as usize;
    call(
        "cuStreamAddCallback",
        "hipStreamAddCallback",
        [stream, run as Callback as usize, data, 0],
    );
}
