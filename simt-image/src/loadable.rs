//! An image in the form that drivers want.

use std::collections::HashMap;
use std::fmt;

use super::elf::Elf;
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

    /// Returns the initial values of the variables of 8 bytes whose names begin with `prefix`, by the
    /// rest of their names. In PTX it finds only arrays of bytes, as LLVM writes them.
    pub fn initial_words(&self, prefix: &str) -> HashMap<String, u64> {
        if self.format == ImageFormat::Ptx {
            return ptx::initial_words(self.bytes(), prefix).collect();
        }
        let Ok(elf) = Elf::parse(self.bytes()) else { return HashMap::new() };
        let words = elf.symbols.iter().filter_map(|symbol| {
            let name = symbol.name.strip_prefix(prefix)?.to_str()?;
            Some((name.to_owned(), u64::from_le_bytes(elf.contents(symbol)?.try_into().ok()?)))
        });
        words.collect()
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
