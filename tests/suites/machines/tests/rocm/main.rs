//! simt on AMD's real runtime, over a mock of its kernel driver and an interpreted card.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use simt_test_support::{Finished, Rocm, Tool, run};

/// The targets that run every suite.
const TARGETS: [&str; 4] = ["gfx1100", "gfx1201", "gfx90a", "gfx942"];

const LIMIT: Duration = Duration::from_secs(1200);

/// Makes a test of `$check` for each of these runtimes and cards.
macro_rules! on_machines {
    ($check:ident: $($test:ident $rocm:ident $gpu:literal),*) => {
        mod $check {$(
            #[test]
            fn $test() {
                super::$check(crate::Machine { rocm: simt_test_support::Rocm::$rocm, gpus: $gpu });
            }
        )*}
    };
}

/// Makes a test of each `$check` for each of the [`TARGETS`].
macro_rules! on_each_target {
    ($($check:ident),*) => {$(
        on_machines!($check:
            gfx1100 V6 "gfx1100", gfx1201 V6 "gfx1201", gfx90a V6 "gfx90a", gfx942 V6 "gfx942"
        );
    )*};
}

mod interpreter;
mod memory;
mod programs;
mod suites;

#[derive(Clone, Copy, Debug)]
struct Machine {
    rocm: Rocm,
    gpus: &'static str,
}

impl Machine {
    fn newest(gpus: &'static str) -> Self {
        Self { rocm: Rocm::V6, gpus }
    }

    /// Runs a program here. `None` is a skip.
    fn run(self, mut command: Command) -> Option<Finished> {
        // Compiling takes longer than running, so the kernels are kept between runs.
        command.env("SIMT_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("amd-kernels"));
        command.env("SIMT_HIPRTC_LIBRARY", Tool::Rocm6.find()?.join("lib/libhiprtc.so.6"));
        Some(run(&mut self.rocm.command(command, self.gpus)?, LIMIT))
    }

    /// Runs a program that must succeed, and checks that a kernel whose name starts with `kernel`
    /// ran on the card, so that it cannot have passed on another device.
    fn passes(self, mut command: Command, kernel: &str) -> Option<Finished> {
        command.env("SIMT_MOCK_TRACE", kernel);
        let mut finished = self.run(command)?;
        let card = self.gpus.split(',').next().unwrap();
        let is_launch = |line: &&str| line.contains("mock kfd: ") && line.contains(" threads in ");
        let (launches, others): (Vec<_>, Vec<_>) = finished.stderr.lines().partition(is_launch);
        let has_run = launches.iter().any(|it| it.ends_with(card) && !it.contains("__amd_rocclr"));
        finished.stderr = others.join("\n");
        let finished = finished.success();
        assert!(has_run, "no kernel `{kernel}…` ran: {finished}");
        Some(finished)
    }

    /// Runs the calling test again here, and in that process calls `body` with HIP's driver.
    fn rerun(self, body: impl FnOnce(&dyn simt_core::driver::Driver)) -> Option<Finished> {
        if !simt_test_support::is_child() {
            return self.run(simt_test_support::this_test());
        }
        let runtime = simt_hip::runtime();
        body(runtime.driver.as_deref().unwrap_or_else(|| panic!("{:?}", runtime.report)));
        None
    }
}
