//! Work that another library enqueues on one of simt's streams.

use std::ffi::c_void;

use libloading::Library;
use simt::{BufferUse, ComputeApi, GpuSliceMut, GpuStream, PhysicalGpu};

/// Fills `view` by calling the vendor's driver. The CPU has none.
///
/// # Safety
///
/// The memory must outlive the work.
pub unsafe fn fill(api: ComputeApi, stream: &GpuStream, view: GpuSliceMut<'_, u32>, value: u32) {
    type Fill = unsafe extern "C" fn(*mut c_void, u32, usize, *mut c_void) -> i32;
    let name = if api == ComputeApi::Cuda { "cuMemsetD32Async" } else { "hipMemsetD32Async" };
    let (path, len) = (PhysicalGpu::driver_report(api).library.as_ref().unwrap(), view.len());
    // SAFETY: simt has loaded the library, and the caller keeps the memory.
    let status = unsafe {
        let fill = *Library::new(path).unwrap().get::<Fill>(name.as_bytes()).unwrap();
        fill(BufferUse::write(view).as_ptr(), value, len, stream.as_raw())
    };
    assert_eq!(status, 0);
}
