//! simt's back end for NVIDIA GPUs. It loads CUDA at run time, so building needs no SDK.
//!
//! Use this crate through `simt`.
//!
//! `sys` declares what simt uses of `cuda.h`, and the other modules implement the contract with it.

mod driver;
mod graph;
mod mapping;
mod sys;

use std::sync::OnceLock;

use simt_core::driver::Runtime;
use simt_core::vendor;
use simt_types::ComputeApi;

pub use sys::DECLARATIONS;

/// The variables by which a user hides devices. Only the driver interprets them.
const VISIBILITY: &[&str] = &["CUDA_VISIBLE_DEVICES"];

/// Returns the driver, which is looked for once.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| {
        vendor::start(
            ComputeApi::Cuda,
            &simt_loader::CUDA,
            VISIBILITY,
            driver::load,
            driver::advice,
        )
    })
}

simt_core::payloads! {
    "CUDA": CudaPhysicalDevice, CudaDevice, ScopedCudaDevice, CudaBuffer, CudaModule, CudaStream, CudaKernel
}
