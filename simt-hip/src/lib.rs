//! simt's back end for AMD GPUs. It loads HIP at run time, so building needs no SDK.
//!
//! Use this crate through `simt`.
//!
//! `sys` declares what simt uses of `hip_runtime_api.h`, and `driver` and `graph` implement the
//! contract with it. `printf` makes a kernel's output appear by the time that the kernel has ended.

mod driver;
mod graph;
#[cfg(target_os = "linux")]
mod printf;
mod sys;

use std::sync::OnceLock;

use simt_core::driver::Runtime;
use simt_core::vendor;
use simt_types::ComputeApi;

pub use sys::DECLARATIONS;

/// The variables by which a user hides devices. Only the driver interprets them.
const VISIBILITY: &[&str] =
    &["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

/// Returns the driver, which is looked for once.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| {
        vendor::start(ComputeApi::Hip, &simt_loader::HIP, VISIBILITY, driver::load, driver::advice)
    })
}

simt_core::payloads! {
    "HIP": HipPhysicalDevice, HipDevice, ScopedHipDevice, HipBuffer, HipModule, HipStream, HipKernel
}
