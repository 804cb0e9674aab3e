//! simt's CPU back end, which runs kernels on host threads. Use it through `simt`.
//!
//! It is one device with the limits of a recent NVIDIA card. Its streams are asynchronous, so a
//! missing wait shows without a GPU. A launch spreads its blocks over the processor's cores, and a
//! block's threads run as a plain loop until a barrier or a shuffle turns them into fibers.
//!
//! A warp has 32 threads, or 64 where `SIMT_CPU_WARP_SIZE=64`, as on AMD's data-centre cards.
//! A kernel from a CUDA source has 32 either way.
//!
//! A failed `assert` in C++, an overrun of `extern __shared__` memory, a panic in a `host_kernel!`,
//! and threads that wait for each other at different places are faults of the device, which the
//! next wait returns. A fault unwinds the Rust threads that were waiting. A panic in a `#[kernel]`
//! is not a fault: it ends its own thread, and the device stays usable. Some things are beyond its
//! reach:
//!
//! - A wild pointer is a real one, unless the device is checked.
//! - Under `panic = "abort"`, a panic in a kernel aborts.
//! - The overflow of a thread's 640 KiB of stack stops the process, and a spin that it cannot see
//!   keeps the rest of its block from running. On Linux a message names the kernel and the cause.
//! - It cannot see where a warp's branches join, so the order of shuffles and votes that name no
//!   exact lanes is a guess. The repository's `docs/testing.md` says when it is wrong.
//!
//! | Module | What it holds |
//! |---|---|
//! | `driver` | The `Driver`: contexts, streams, events, memory and modules |
//! | `exec` | One launch: its blocks, fibers, barriers, shared memory and signal handlers |
//! | `check`, `fault` | The checker, and what it or a kernel fails with |
//! | `machine`, `room`, `threads` | The host's cores and memory, making room in that, and the pool of host threads |

mod check;
mod driver;
mod exec;
mod fault;
mod machine;
mod room;
mod threads;

use std::sync::OnceLock;

use simt_core::driver::{Driver, Runtime};
use simt_types::ComputeApi;

/// Returns the back end, which starts on first use.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| {
        let mut report = simt_types::report::new(ComputeApi::Cpu);
        let setting = std::env::var_os("SIMT_CPU_WARP_SIZE").unwrap_or_default();
        let driver = driver::CpuDriver::with_warp_size(&setting.to_string_lossy())
            .map_err(|problem| report.problem = Some(problem));
        Runtime { driver: driver.ok().map(|driver| Box::new(driver) as Box<dyn Driver>), report }
    })
}

simt_core::payloads! {
    "CPU": CpuPhysicalDevice, CpuDevice, ScopedCpuDevice, CpuBuffer, CpuModule, CpuStream, CpuKernel
}
