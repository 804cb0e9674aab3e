//! simt on AMD's real runtime, over the mock of its kernel driver in `tests/mocks/kfd`.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;
use std::time::Duration;

use simt_test_support::{Finished, Rocm, run};

/// Makes a test of `$check` for each runtime and each wave size.
macro_rules! on_each_machine {
    ($check:ident) => {
        on_each_machine!($check:
            rocm_5_wave_32 V5 "gfx1030", rocm_5_wave_64 V5 "gfx90a",
            rocm_6_wave_32 V6 "gfx1100", rocm_6_wave_64 V6 "gfx90a"
        );
    };
    ($check:ident: $($test:ident $rocm:ident $gpu:literal),*) => {
        mod $check {$(
            #[test]
            fn $test() {
                super::$check(crate::Machine { rocm: simt_test_support::Rocm::$rocm, gpus: $gpu });
            }
        )*}
    };
}

mod memory;
mod programs;

#[derive(Clone, Copy, Debug)]
struct Machine {
    rocm: Rocm,
    gpus: &'static str,
}

impl Machine {
    /// Runs a program here. `None` is a skip.
    fn run(self, command: Command) -> Option<Finished> {
        Some(run(&mut self.rocm.command(command, self.gpus)?, Duration::from_secs(300)))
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
