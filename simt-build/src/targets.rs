//! The architectures that kernels are built for unless the build script says otherwise.

use simt_image::Target;

use crate::error::{Error, Result};

/// The default NVIDIA targets: machine code for the cards from Turing to Blackwell, and PTX, which
/// the driver finishes for any other card from Turing on. The list may change in any release.
pub const NVIDIA_TARGETS: &[&str] = &["compute_75", "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];

/// The default AMD targets: Instinct MI50 to MI355, and the Radeon cards and integrated GPUs from
/// RDNA 2 to RDNA 4. The list may change in any release.
///
/// A build for the whole list goes on with a warning if it cannot have `gfx950` or a generic target,
/// which older compilers do not know.
#[rustfmt::skip]
pub const AMD_TARGETS: &[&str] = &[
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1200",
    "gfx1201", "gfx950", "gfx10-3-generic", "gfx11-generic",
];

/// The default targets that older compilers and older folders of committed images lack.
const EXTRA: [&str; 3] = ["gfx950", "gfx10-3-generic", "gfx11-generic"];

/// Returns whether `target` is one of the [`EXTRA`] ones, in a list that has all the other
/// defaults.
pub(crate) fn is_extra(target: &Target, list: &[Target]) -> bool {
    EXTRA.contains(&&*target.to_string())
        && AMD_TARGETS.iter().all(|name| EXTRA.contains(name) || has(list, name))
}

/// Returns whether a build for `wanted` may go on without `target`.
pub(crate) fn is_optional(target: &Target, wanted: &[Target]) -> bool {
    is_extra(target, wanted) && EXTRA.iter().all(|name| has(wanted, name))
}

fn has(list: &[Target], name: &str) -> bool {
    list.iter().any(|target| target.to_string() == name)
}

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
