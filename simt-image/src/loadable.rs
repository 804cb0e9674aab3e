//! An image in the form that drivers want.

use std::fmt;

use super::plain::Parsed;
use super::{ImageFormat, KernelInfo, ptx};

/// A copy of one image that is ready for a driver to load.
#[derive(Clone)]
pub struct Loadable {
    /// The image, then at least one zero byte.
    words: Vec<u64>,
    len: usize,
    format: ImageFormat,
    target: String,
    kernels: Option<Vec<KernelInfo>>,
    mismatch: Option<String>,
}

impl Loadable {
    pub(super) fn checked(bytes: &[u8], parsed: Parsed, mismatch: Option<String>) -> Self {
        Self {
            target: parsed.target.to_string(),
            kernels: Some(parsed.kernels),
            mismatch,
            ..Self::unchecked(bytes, parsed.format)
        }
    }

    pub(super) fn unchecked(bytes: &[u8], format: ImageFormat) -> Self {
        let bytes = if format == ImageFormat::Ptx { ptx::trim(bytes) } else { bytes };
        let len = bytes.len();
        let mut words = vec![0; len / 8 + 1];
        bytemuck::cast_slice_mut::<u64, u8>(&mut words)[..len].copy_from_slice(bytes);
        let target = "unknown".into();
        Self { words, len, format, target, kernels: None, mismatch: None }
    }

    /// Returns the image. It is 8-aligned, a NUL follows it, and it stays in place when `self`
    /// moves.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }

    /// Returns the name of what the image was compiled for, or `unknown` if it could not be
    /// checked.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Returns the kind of code.
    pub fn format(&self) -> ImageFormat {
        self.format
    }

    /// Returns the image's kernels, sorted by name. `None` for a well-formed image of an unknown
    /// version.
    pub fn kernels(&self) -> Option<&[KernelInfo]> {
        self.kernels.as_deref()
    }

    /// Returns why the driver is expected to refuse the image, to add to the driver's own answer.
    pub fn mismatch(&self) -> Option<&str> {
        self.mismatch.as_deref()
    }
}

impl fmt::Debug for Loadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {} ({} bytes)", self.format, self.target, self.len)
    }
}
