//! A mock of AMD's kernel driver (KFD), over which the real `libamdhip64` runs without a card.
//!
//! Preloaded into a process, it answers for `/dev/kfd` and its sysfs folder, backs device memory
//! with host memory, and works through each hardware queue on a thread of its own. A dispatch
//! goes to the interpreter of AMD's instructions, `simt_test_mock_amdgpu`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SIMT_MOCK_GPUS` | The cards, as in `gfx90a,gfx1100` |
//! | `SIMT_MOCK_OBJDUMP` | LLVM 22's `llvm-objdump`, which decodes the instructions |
//! | `SIMT_MOCK_SEED` | A number that decides the order of waves, and their garbage. The default is 0 |
//! | `SIMT_MOCK_PCIE_ATOMICS` | With `0`, the host has no PCIe atomics, like many virtual machines |
//! | `SIMT_MOCK_TRACE` | Prints the dispatches of kernels whose names start with this, which may be empty |
//!
//! `scripts/on-amd` sets the first two, and what the runtime needs to know of these cards.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod code_object;
mod copy_engine;
mod dispatch;
mod event;
mod interpose;
mod ioctl;
mod memory;
mod queue;
mod topology;

use std::fmt::Display;

/// Ends the process over something that the mock cannot do, or that would fault a card. ROCm
/// before 7 aborts on a fault too.
fn fail(problem: impl Display) -> ! {
    eprintln!("mock kfd: {problem}");
    std::process::abort()
}
