//! Calls cuBLAS on a simt buffer and stream, between two simt kernels. It needs an NVIDIA card.

use std::error::Error;
use std::ffi::c_void;

use libloading::Library;
use simt::{BufferUse, ComputeApi, Gpu, Kernel, LaunchParams, PhysicalGpu};
use simt_examples::KERNELS;

const LEN: u32 = 1 << 20;
const LIBRARIES: [&str; 4] =
    ["libcublas.so.13", "libcublas.so.12", "cublas64_13.dll", "cublas64_12.dll"];

type Handle = *mut c_void;
type Create = unsafe extern "C" fn(*mut Handle) -> i32;
type SetStream = unsafe extern "C" fn(Handle, *mut c_void) -> i32;
type Scale = unsafe extern "C" fn(Handle, i32, *const f32, *mut f32, i32) -> i32;
type Destroy = unsafe extern "C" fn(Handle) -> i32;

fn check(status: i32) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("cuBLAS returned {status}")) }
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cuda, 0)?)?;
    // cuBLAS works on whatever context is current, as it would beside CUDA's own runtime.
    let _scope = gpu.lock()?;
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&gpu.load(&KERNELS)?, "saxpy")?;
    let (kernels, blas) = (gpu.stream()?, gpu.stream()?);

    // SAFETY: loading cuBLAS runs nothing unsound.
    let library = LIBRARIES.iter().find_map(|name| unsafe { Library::new(name) }.ok());
    let library = Box::leak(Box::new(library.ok_or("cuBLAS is not on the library path")?));
    let mut handle = std::ptr::null_mut();
    // SAFETY: these are the signatures of cublas_api.h, and the stream outlives the handle.
    let (scale, destroy) = unsafe {
        check(library.get::<Create>(b"cublasCreate_v2")?(&mut handle))?;
        check(library.get::<SetStream>(b"cublasSetStream_v2")?(handle, blas.as_raw()))?;
        (library.get::<Scale>(b"cublasSscal_v2")?, library.get::<Destroy>(b"cublasDestroy_v2")?)
    };

    let x = gpu.buffer_from_slice(&vec![1.0; LEN as usize])?;
    let mut y = gpu.zeroed::<f32>(LEN as usize)?;
    let params = LaunchParams::for_elements(LEN as usize).on(&kernels);

    // SAFETY: saxpy touches the first LEN elements of x and y.
    unsafe { saxpy.launch(params, (LEN, 2.0, &x, &mut y))? };
    // Declaring the use orders cuBLAS after the first kernel, and the second kernel after cuBLAS.
    let scaled = BufferUse::write(&mut y);
    // SAFETY: the pointer is to LEN floats, and the work goes on the stream that they are lent to.
    check(blas.with_uses(&[scaled], || unsafe {
        scale(handle, LEN as i32, &10.0, scaled.as_ptr().cast(), 1)
    })?)?;
    // SAFETY: as for the first launch.
    unsafe { saxpy.launch(params, (LEN, 3.0, &x, &mut y))? };

    assert!(y.to_vec()?.iter().all(|&value| value == 2.0 * 10.0 + 3.0));
    println!("simt, cuBLAS and simt ran in order on {gpu}");
    // SAFETY: the handle's work has finished, and it is not used again.
    Ok(check(unsafe { destroy(handle) })?)
}
