//! What an image says about itself and its kernels.

use std::fmt;

use simt_abi::{Dim3, ParamLayout};

/// The kind of code in an image. Fatbins and offload bundles are containers of such images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageFormat {
    /// NVIDIA's portable assembly text. It prints as `ptx`.
    Ptx,
    /// NVIDIA's machine code. It prints as `cubin`.
    Cubin,
    /// An AMD code object. It prints as `hsaco`.
    Hsaco,
    /// A fatbin too new for simt to unpack, which the driver got whole. Only the log shows it.
    Fatbin,
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
            Self::Hsaco => "hsaco",
            Self::Fatbin => "fatbin",
        })
    }
}

/// The code for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageInfo {
    /// Returns the kind of code.
    pub format: ImageFormat,
    /// What the image was compiled for, spelled as a [`Target`](super::Target) is. PTX has a
    /// `compute_` name.
    pub target: String,
    /// The image's kernels, sorted by name.
    pub kernels: Vec<KernelInfo>,
}

/// One kernel of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// The kernel's symbol, which C++ mangles unless the kernel is `extern "C"`.
    pub name: String,
    /// Where each parameter lies. Those that AMD's runtime fills in are left out.
    pub params: Vec<ParamLayout>,
    /// The most threads that a block may have, if the image sets a limit.
    pub max_threads_per_block: Option<u32>,
    /// The one shape that a block must have, if the image demands one.
    pub required_block: Option<Dim3>,
    /// The threads in one of the kernel's warps, unless the device decides.
    pub warp_size: Option<u32>,
    /// The read-only variables of a code object. HIP's own figure is of the writable ones, less 1.
    pub(crate) constant_bytes: Option<u32>,
    /// Where the parameter list starts in the memory that its alignments are counted from.
    pub(super) base: usize,
}

impl KernelInfo {
    /// Notes that a block may have as many threads as this one.
    pub(super) fn limit_block(&mut self, block: Dim3) {
        let threads = block.x.saturating_mul(block.y).saturating_mul(block.z);
        self.max_threads_per_block =
            self.max_threads_per_block.into_iter().chain((threads > 0).then_some(threads)).min();
    }

    pub(super) fn require_block(&mut self, block: Dim3) {
        self.limit_block(block);
        self.required_block = Some(block);
    }
}

/// Returns the bytes of read-only variables that the kernel's image has, where its reader counts
/// them.
pub fn constant_bytes(kernel: &KernelInfo) -> Option<u32> {
    kernel.constant_bytes
}

/// Makes a kernel with no limits on its blocks.
pub fn kernel_info(name: String, params: Vec<ParamLayout>) -> KernelInfo {
    KernelInfo {
        name,
        params,
        max_threads_per_block: None,
        required_block: None,
        warp_size: None,
        constant_bytes: None,
        base: 0,
    }
}

/// Returns the index of the first parameter whose size or offset is not the kernel's, or that only
/// one of the two lists has. `None` if they agree.
///
/// `given` is laid out from offset 0, as a C struct would be. A cubin's list starts at an
/// address that is only 16-aligned, so a parameter with a greater alignment lies elsewhere on
/// each GPU. That is no difference: the driver puts each argument in its place.
pub fn first_difference(kernel: &KernelInfo, given: &[ParamLayout]) -> Option<usize> {
    let end = |param: &ParamLayout| param.offset.saturating_add(param.size);
    let (mut real_end, mut given_end) = (0, 0);
    for (index, (real, given)) in kernel.params.iter().zip(given).enumerate() {
        let same_padding =
            real.offset.wrapping_sub(real_end) == given.offset.wrapping_sub(given_end);
        let both_aligned_to = |align: usize| {
            let address = |offset: usize| kernel.base.saturating_add(offset);
            given_end.checked_next_multiple_of(align) == Some(given.offset)
                && address(real_end).checked_next_multiple_of(align) == Some(address(real.offset))
        };
        let mut large_aligns = (5..=real.size.trailing_zeros().min(15)).map(|bits| 1 << bits);
        if real.size != given.size || !(same_padding || large_aligns.any(both_aligned_to)) {
            return Some(index);
        }
        (real_end, given_end) = (end(real), end(given));
    }
    (kernel.params.len() != given.len()).then(|| kernel.params.len().min(given.len()))
}
