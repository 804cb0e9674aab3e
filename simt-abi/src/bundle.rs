//! A set of kernels, compiled for several targets and embedded in a program.

use core::fmt;

use crate::report::Reporting;
use crate::{HostGlobal, HostKernel};

/// The same kernels as PTX, cubins, AMD code objects and host code. `GpuModule::load` takes the
/// one that suits the device.
///
/// `simt-build` generates bundles; [`Bundle::new`] makes one by hand.
#[derive(Clone, Copy, Debug)]
pub struct Bundle {
    images: &'static [BundleImage],
    host_kernels: &'static [HostKernel],
    host_globals: &'static [HostGlobal],
    aliases: &'static [(&'static str, &'static str)],
    written_params: &'static [(&'static str, u64)],
    reporting: Option<&'static Reporting>,
    checked_library: &'static [u8],
}

impl Bundle {
    /// Makes a bundle of GPU images, and of the host kernels that the CPU back end runs in their
    /// place. Either list may be empty.
    ///
    /// # Safety
    ///
    /// Each image must be a compiler's output, and a name must mean the same kernel, with the same
    /// parameters and the same demands on them, in every image and among the host kernels.
    pub const unsafe fn new(
        images: &'static [BundleImage],
        host_kernels: &'static [HostKernel],
    ) -> Self {
        Self {
            images,
            host_kernels,
            host_globals: &[],
            aliases: &[],
            written_params: &[],
            reporting: None,
            checked_library: &[],
        }
    }

    /// Adds the host's copies of the images' global variables. Each exists once, so on the CPU a
    /// bundle's modules share them, and a load restores their initial values only if every earlier
    /// module has been dropped, and its work has ended.
    #[must_use]
    pub const fn with_host_globals(self, host_globals: &'static [HostGlobal]) -> Self {
        Self { host_globals, ..self }
    }

    /// Adds other names for kernels, as pairs such as `("fill<float>", "_Z4fillIfEvPT_S0_")`.
    ///
    /// # Safety
    ///
    /// As for [`new`](Self::new): each name must mean the kernel that its users take it for.
    #[must_use]
    pub const unsafe fn with_aliases(
        self,
        aliases: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self { aliases, ..self }
    }

    /// Adds kernels' symbols, each with a bit for each parameter that it may write through.
    #[doc(hidden)]
    #[must_use]
    pub const fn with_written_params(self, written_params: &'static [(&'static str, u64)]) -> Self {
        Self { written_params, ..self }
    }

    /// Declares that the bundle's kernels are written in Rust, and report their panics.
    ///
    /// # Safety
    ///
    /// They must keep to [`report`](crate::report), with words that these functions read.
    #[doc(hidden)]
    #[must_use]
    pub const unsafe fn with_reporting(self, reporting: &'static Reporting) -> Self {
        Self { reporting: Some(reporting), ..self }
    }

    /// Adds the host kernels as a checked device runs them.
    ///
    /// # Safety
    ///
    /// The bytes must be what simt's checking compiler made of their source.
    #[doc(hidden)]
    #[must_use]
    pub const unsafe fn with_checked_library(self, checked_library: &'static [u8]) -> Self {
        Self { checked_library, ..self }
    }

    /// Returns the GPU images.
    pub const fn images(&self) -> &'static [BundleImage] {
        self.images
    }

    /// Returns the kernels for the CPU back end.
    pub const fn host_kernels(&self) -> &'static [HostKernel] {
        self.host_kernels
    }

    /// Returns the global variables for the CPU back end.
    pub const fn host_globals(&self) -> &'static [HostGlobal] {
        self.host_globals
    }

    /// Returns each other name of a kernel, with the symbol that it stands for.
    pub const fn aliases(&self) -> &'static [(&'static str, &'static str)] {
        self.aliases
    }
}

/// One GPU image of a [`Bundle`].
#[derive(Clone, Copy)]
pub struct BundleImage {
    target: &'static str,
    bytes: &'static [u8],
    checksum: Option<u64>,
}

impl BundleImage {
    /// Makes the image for a target such as `sm_90`, `compute_75` or `gfx1100`.
    pub const fn new(target: &'static str, bytes: &'static [u8]) -> Self {
        Self { target, bytes, checksum: None }
    }

    /// Makes loading check the bytes against their XXH64 hash with seed 0, which finds damage
    /// that leaves the image's structure whole.
    #[must_use]
    pub const fn with_checksum(self, checksum: u64) -> Self {
        Self { checksum: Some(checksum), ..self }
    }

    /// Returns the name of the target that the image was compiled for.
    pub const fn target(&self) -> &'static str {
        self.target
    }

    /// Returns the image's bytes.
    pub const fn bytes(&self) -> &'static [u8] {
        self.bytes
    }

    /// Returns the hash that the bytes must have, if one was given.
    pub const fn checksum(&self) -> Option<u64> {
        self.checksum
    }
}

impl fmt::Debug for BundleImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes)", self.target, self.bytes.len())
    }
}

/// Returns a bundle's kernels, each with a bit for each parameter that it may write through.
pub const fn written_params(bundle: &Bundle) -> &'static [(&'static str, u64)] {
    bundle.written_params
}

/// Returns a bundle's library for a checked device, which is empty if it has none.
pub const fn checked_library(bundle: &Bundle) -> &'static [u8] {
    bundle.checked_library
}

/// Returns how a bundle's kernels report panics, if they do.
pub const fn reporting(bundle: &Bundle) -> Option<&'static Reporting> {
    bundle.reporting
}
