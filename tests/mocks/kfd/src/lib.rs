//! A mock of AMD's kernel driver (KFD), over which the real `libamdhip64` runs without a card.
//!
//! Preloaded into a process, it answers for `/dev/kfd` and its sysfs folder, backs device memory
//! with host memory, and works through each hardware queue on a thread of its own. It executes no
//! AMD instruction: a dispatch runs the kernel's *twin*, the host kernel of the same name in one
//! of the program's bundles, on the arguments and the grid that the runtime wrote.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SIMT_MOCK_GPUS` | The cards, as in `gfx90a,gfx1100` |
//! | `SIMT_MOCK_TRACE` | Prints the dispatches of kernels whose names start with this, which may be empty |
//!
//! The runtime needs `HSA_ENABLE_SDMA=0` and `HSA_DISABLE_IMAGE=1`, since the cards have neither
//! copy engines nor texture units. `simt_test_support::Rocm` sets all of this.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod blit;
mod code_object;
mod dispatch;
mod event;
mod interpose;
mod ioctl;
mod memory;
mod queue;
mod topology;
mod twins;

use std::fmt::Display;

/// Ends the process over something that the mock cannot do, or that would fault a card. ROCm
/// before 7 aborts on a fault too.
fn fail(problem: impl Display) -> ! {
    eprintln!("mock kfd: {problem}");
    std::process::abort()
}
