//! The baseline: NVIDIA's driver through bare function pointers, with no layer in between.

use std::ffi::c_void;

use libloading::Library;
use simt::{ComputeApi, PhysicalGpu};

use crate::harness::BenchResult;

pub type Handle = *mut c_void;

macro_rules! driver {
    ($table:ident: $($name:ident($($param:ty),*);)*) => {
        #[expect(non_snake_case, reason = "the fields have the driver's names")]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($param),*) -> i32,)*
        }

        impl $table {
            /// Opens the very library that simt uses.
            pub fn load() -> BenchResult<Self> {
                let path = PhysicalGpu::driver_report(ComputeApi::Cuda).library.as_ref();
                // SAFETY: the library is loaded already and stays so, and these are its signatures.
                unsafe {
                    let library = Library::new(path.ok_or("NVIDIA's driver is not loaded")?)?;
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }
        }
    };
}

driver! {
    Raw:
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut Handle, *mut Handle);
    cuMemsetD32Async(Handle, u32, usize, Handle);
    cuMemcpyHtoD_v2(Handle, *const c_void, usize);
    cuMemcpyDtoH_v2(*mut c_void, Handle, usize);
    cuMemcpyHtoDAsync_v2(Handle, *const c_void, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut c_void, Handle, usize, Handle);
    cuMemcpyDtoDAsync_v2(Handle, Handle, usize, Handle);
    cuStreamSynchronize(Handle);
    cuStreamBeginCapture_v2(Handle, i32);
    cuStreamEndCapture(Handle, *mut Handle);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphLaunch(Handle, Handle);
    cuGraphExecDestroy(Handle);
    cuGraphDestroy(Handle);
}

// The driver that does nothing has no pools.
driver! {
    RawPool:
    cuDeviceGetDefaultMemPool(*mut Handle, i32);
    cuMemPoolSetAttribute(Handle, i32, *mut c_void);
    cuMemPoolTrimTo(Handle, usize);
    cuMemAllocAsync(*mut Handle, usize, Handle);
    cuMemFreeAsync(Handle, Handle);
    cuMemsetD32Async(Handle, u32, usize, Handle);
}

#[inline]
pub fn check(status: i32) -> BenchResult {
    if status == 0 { Ok(()) } else { Err(format!("the driver returned {status}").into()) }
}
