//! Runs a program on AMD's real runtime, over the mock of its kernel driver.

use std::process::Command;

use crate::{Tool, cdylib};

/// A release of AMD's runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rocm {
    /// 5.2.3, which knows `gfx90a` and `gfx1030`, loads code objects of version 4, and has no
    /// working compiler.
    V5,
    /// 6.3.3.
    V6,
}

impl Rocm {
    /// Makes `command` run as `SIMT_DEVICE=hip` on mock cards such as `gfx90a` or
    /// `gfx1100,gfx1100`. If the runtime is not installed, this reports a skip and returns `None`.
    ///
    /// A launch runs the host kernel of the same name from a `static` bundle in the program, and
    /// aborts the program if there is none.
    pub fn command(self, mut command: Command, gpus: &str) -> Option<Command> {
        let (tool, file) = match self {
            Self::V5 => (Tool::Rocm5, "libamdhip64.so.5"),
            Self::V6 => (Tool::Rocm6, "libamdhip64.so.6"),
        };
        let libraries = tool.find()?.join("lib");
        if self == Self::V5 {
            // Debian's libraries do not look for each other in their own folder.
            command.env("LD_LIBRARY_PATH", &libraries);
        }
        for variable in ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"] {
            command.env_remove(variable);
        }
        command
            .env("LD_PRELOAD", cdylib("simt-mock-kfd"))
            .env("SIMT_MOCK_GPUS", gpus)
            .env("SIMT_HIP_LIBRARY", libraries.join(file))
            .env("SIMT_DEVICE", "hip")
            // Streams that share one of the usual four queues are ordered by accident, which hides
            // a missing wait, and stalls a test that holds one of them back.
            .env("GPU_MAX_HW_QUEUES", "24")
            .envs([("HSA_ENABLE_SDMA", "0"), ("HSA_DISABLE_IMAGE", "1")]);
        Some(command)
    }
}
