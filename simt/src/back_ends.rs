//! The table of back ends. No other file of this crate names one of their crates.

use simt_core::driver::Runtime;

use crate::ComputeApi;

/// Calls the macro `$then` with its own arguments and then a row for each back end.
///
/// A row has the name of the variant, in [`ComputeApi`] and in each enum of this crate; the crate
/// that has its `runtime()`; and the types that `payloads!` declared there, in the same order.
macro_rules! back_ends {
    ($then:ident $($arguments:tt)*) => {
        $then! {
            $($arguments)*
            /// On NVIDIA's driver.
            Cuda in simt_cuda [
                CudaPhysicalDevice CudaDevice ScopedCudaDevice CudaBuffer CudaModule CudaStream CudaKernel
            ]
            /// On AMD's runtime.
            Hip in simt_hip [
                HipPhysicalDevice HipDevice ScopedHipDevice HipBuffer HipModule HipStream HipKernel
            ]
            /// On the host.
            Cpu in simt_cpu [
                CpuPhysicalDevice CpuDevice ScopedCpuDevice CpuBuffer CpuModule CpuStream CpuKernel
            ]
        }
    };
}
pub(crate) use back_ends;

macro_rules! define_runtime {
    ($($(#[$doc:meta])* $variant:ident in $krate:ident $payloads:tt)*) => {
        const _: () = assert!(
            [$(ComputeApi::$variant),*].len() == ComputeApi::ALL.len(),
            "each `ComputeApi` needs a row in the table of back ends"
        );

        /// A back end's driver, which is started on first use.
        pub(crate) fn runtime(api: ComputeApi) -> &'static Runtime {
            match api {
                $(ComputeApi::$variant => $krate::runtime(),)*
                _ => unreachable!("the table has every back end"),
            }
        }
    };
}
back_ends!(define_runtime);
