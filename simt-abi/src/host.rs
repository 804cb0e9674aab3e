//! How the CPU back end calls a kernel that was compiled for the host.

use core::ffi::c_void;

use crate::{Dim3, ParamLayout};

/// Where one thread of a host kernel stands in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct HostThread {
    /// The thread's position in its block.
    pub thread_idx: Dim3,
    /// The block's position in the grid.
    pub block_idx: Dim3,
    /// The threads in a block.
    pub block_dim: Dim3,
    /// The blocks in the grid.
    pub grid_dim: Dim3,
}

impl HostThread {
    /// The thread's position in the whole grid, along x.
    #[inline]
    pub const fn global_x(&self) -> usize {
        self.block_idx.x as usize * self.block_dim.x as usize + self.thread_idx.x as usize
    }
}

/// Runs one block. `args` holds a pointer to each argument.
pub type HostEntry = unsafe extern "C-unwind" fn(block: *mut c_void, args: *const *const c_void);

/// A kernel that the CPU back end can run.
#[derive(Clone, Copy, Debug)]
pub struct HostKernel {
    name: &'static str,
    params: &'static [ParamLayout],
    max_threads: Option<u32>,
}

impl HostKernel {
    /// The name that `Kernel::new` finds it by.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Its parameters.
    pub const fn params(&self) -> &'static [ParamLayout] {
        self.params
    }

    /// The largest block that it was written for, if it says.
    pub const fn max_threads(&self) -> Option<u32> {
        self.max_threads
    }
}

/// A global variable of host kernels.
#[derive(Clone, Copy, Debug)]
pub struct HostGlobal {
    name: &'static str,
}

impl HostGlobal {
    /// The name that `GpuModule::global` finds it by.
    pub const fn name(&self) -> &'static str {
        self.name
    }
}
