//! The kernels that the conformance suite and the documentation's examples launch.

mod twins;

use simt::KernelParam;

mod generated {
    use crate::{Affine, Indirect, Quad};

    include!(concat!(env!("OUT_DIR"), "/conformance.rs"));
}

pub use generated::BUNDLE as KERNELS;

/// A struct with padding at its end.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
#[expect(missing_docs, reason = "only the layout matters")]
pub struct Affine {
    pub scale: f64,
    pub offsets: [f32; 7],
    pub count: u8,
}

/// A struct that is more aligned than its field.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C, align(16))]
#[expect(missing_docs, reason = "only the layout matters")]
pub struct Quad {
    pub values: [f32; 4],
}

/// A copy whose pointers are inside a struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub struct Indirect {
    /// The source.
    pub src: *const u32,
    /// The destination.
    pub dst: *mut u32,
    /// The number of elements.
    pub len: u32,
}

simt::kernels! {
    /// The kernels that most tests need.
    pub struct Kernels {
        /// Does nothing.
        fn nothing();
        /// `y += a * x`.
        fn saxpy(n: u32, a: f32, x: *const f32, y: *mut f32);
        /// `dst = src + amount`, after a delay of about 5 ns for each round.
        fn slow_add(n: u32, rounds: u32, amount: u32, src: *const u32, dst: *mut u32);
    }
}
