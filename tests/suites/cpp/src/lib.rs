//! The C++ kernels that this suite tests, with their generated handles.
//!
//! A handle takes the types of the C++ signature:
//!
//! ```
//! fn launch(module: &simt::GpuModule, out: &mut simt::GpuBuffer<u32>) -> simt::Result<()> {
//!     let kernel = simt_test_cpp::dialect::bounded(module)?;
//!     unsafe { kernel.launch(simt::LaunchParams::new(1, 1), (out,)) }
//! }
//! ```
//!
//! It takes no other type, not even one of the same size:
//!
//! ```compile_fail,E0277
//! fn launch(module: &simt::GpuModule, out: &mut simt::GpuBuffer<f32>) -> simt::Result<()> {
//!     let kernel = simt_test_cpp::dialect::bounded(module)?;
//!     unsafe { kernel.launch(simt::LaunchParams::new(1, 1), (out,)) }
//! }
//! ```

use simt::Source;

pub mod operations;
pub mod sources;

/// The kernels of `conformance.cu`.
pub mod conformance {
    include!(concat!(env!("OUT_DIR"), "/conformance.rs"));
}

/// The kernels of `dialect.cu`.
pub mod dialect {
    include!(concat!(env!("OUT_DIR"), "/dialect.rs"));

    /// The source's struct of this name.
    #[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    #[expect(missing_docs, reason = "each field is the result of one atomic operation")]
    pub struct Totals {
        pub add: i32,
        pub sub: i32,
        pub least: i32,
        pub most: i32,
        pub all_bits: i32,
        pub any_bits: i32,
        pub odd_bits: i32,
        pub swapped: i32,
        pub up: u32,
        pub down: u32,
        pub by_cas: u32,
        pub real: f32,
        pub precise: f64,
        pub wide: u64,
        pub widest: u64,
    }
}

/// The kernels of `halves.cu`.
pub mod halves {
    include!(concat!(env!("OUT_DIR"), "/halves.rs"));
}

/// The kernels of `bare.cu`.
pub mod bare {
    include!(concat!(env!("OUT_DIR"), "/bare.rs"));
}

/// The kernels of `warps.cu`.
pub mod warps {
    include!(concat!(env!("OUT_DIR"), "/warps.rs"));
}

/// The kernel of `check/checked.cu`.
pub mod checked {
    include!(concat!(env!("OUT_DIR"), "/checked.rs"));
}
