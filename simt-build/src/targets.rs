//! The architectures that kernels are built for unless the build script says otherwise.

use simt_core::image::Target;

use crate::error::{Error, Result};

/// The default NVIDIA targets: machine code for the cards from Turing to Blackwell, and PTX, which
/// the driver finishes for any other card from Turing on. The list may change in any release.
pub const NVIDIA_TARGETS: &[&str] = &["compute_75", "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];

/// The default AMD targets: Instinct MI50 to MI300, and Radeon RX 6800, 6900, 7000 and 9000. The
/// list may change in any release.
pub const AMD_TARGETS: &[&str] = &[
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1200",
    "gfx1201",
];

/// Reads the names that a build script gave, dropping repeats.
pub(crate) fn parse<S: AsRef<str>>(names: &[S]) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for name in names {
        let target = name.as_ref().parse::<Target>().map_err(|e| Error::new(e.to_string()))?;
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    if targets.is_empty() {
        return Err(Error::new(
            "the list of targets is empty; name one, such as sm_90, gfx1100 or cpu",
        ));
    }
    Ok(targets)
}

pub(crate) fn join<'a>(targets: impl IntoIterator<Item = &'a Target>) -> String {
    Vec::from_iter(targets.into_iter().map(Target::to_string)).join(", ")
}
