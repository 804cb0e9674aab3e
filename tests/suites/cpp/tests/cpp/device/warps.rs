//! Warps of 32 lanes on every device, and native ones.

use std::sync::LazyLock;

use simt::{GpuModule, Kernel, Result, Source};
use simt_test_cpp::{sources, warps};

use super::{GPU, self_check};

/// Each build of `warps.cu`, with the width of its warps.
static MODULES: LazyLock<Vec<(GpuModule, u32)>> = LazyLock::new(|| {
    let native = GPU.compile(&sources::warps().native_warps(true));
    let native = (native.unwrap_or_else(|error| panic!("{error}")), GPU.properties().warp_size);
    let of_32 = super::modules(sources::warps(), &warps::BUNDLE);
    of_32.into_iter().map(|module| (module, 32)).chain([native]).collect()
});

fn passes(name: &str, checks: i32) -> Result<()> {
    for (module, size) in &*MODULES {
        let kernel = Kernel::new(module, name)?;
        assert_eq!(kernel.warp_size(), *size);
        self_check(kernel, 128, *size as i32, checks)?;
    }
    Ok(())
}

#[test]
fn shuffles_and_ballots_stay_in_their_warp() -> Result<()> {
    passes("whole_warps", 11)
}

#[test]
fn tiles_that_have_diverged_exchange_apart() -> Result<()> {
    passes("tiles", 9)
}

#[test]
fn reductions() -> Result<()> {
    passes("reductions", 9)
}

#[test]
fn matches() -> Result<()> {
    passes("matches", 9)
}

#[test]
fn lanes_meet_again_after_a_branch() -> Result<()> {
    passes("after_branches", 5)
}

#[test]
fn only_a_hip_file_has_native_warps_by_default() {
    let names = ["k.hip", "src/k.hip", "k.cu", "k.hip.cu", "hip", "k.cpp"];
    let are_native = names.map(|name| Source::new(name, "").has_native_warps());
    assert_eq!(are_native, [true, true, false, false, false, false]);
}
