//! Runs a program on AMD's real runtime over an interpreted card, through `scripts/on-amd`.

use std::process::Command;

use crate::{Tool, cdylib, workspace_root};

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
    /// Makes `command` run as `SIMT_DEVICE=hip` on cards such as `gfx90a` or `gfx1100,gfx1100`.
    /// If a tool is not installed, this reports a skip and returns `None`.
    pub fn command(self, command: Command, gpus: &str) -> Option<Command> {
        let (runtime, release) = match self {
            Self::V5 => (Tool::Rocm5, "5"),
            Self::V6 => (Tool::Rocm6, "6"),
        };
        runtime.find().and(Tool::Llvm22.find())?;
        let mut on_amd = Command::new(workspace_root().join("scripts/on-amd"));
        on_amd.arg(gpus).arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => on_amd.env(name, value),
                None => on_amd.env_remove(name),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            on_amd.current_dir(folder);
        }
        on_amd.env("SIMT_ROCM", release).env("SIMT_MOCK_KFD", cdylib("simt-test-mock-kfd"));
        Some(on_amd)
    }
}
