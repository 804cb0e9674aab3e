//! The kernel that the examples and benchmarks share, for every back end.

use simt::{HostKernel, host_kernel};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/saxpy.rs"));
}

pub use generated::BUNDLE as KERNELS;

/// `saxpy` is fastest with a thread for every this many elements.
pub const SAXPY_ELEMENTS_PER_THREAD: usize = 4;

/// `kernels/saxpy.cu` by hand, so that building needs no C++ compiler.
static HOST_KERNELS: [HostKernel; 1] =
    [host_kernel!("saxpy", |thread, n: u32, a: f32, x: *const f32, y: *mut f32| {
        let (n, width) = (n as usize, SAXPY_ELEMENTS_PER_THREAD);
        let step = width * thread.grid_dim.x as usize * thread.block_dim.x as usize;
        let mut first = width * thread.global_x();
        while first < n {
            for i in first..n.min(first + width) {
                // SAFETY: whoever launches the kernel promises `n` elements in `x` and `y`.
                unsafe { *y.add(i) += a * *x.add(i) };
            }
            first += step;
        }
    })];
