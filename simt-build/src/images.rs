//! Compiled GPU code, and the Rust that embeds it.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::path::PathBuf;

use simt_compile::file_name;
use simt_image::{KernelInfo, Target, checksum, inspect};
use simt_types::ComputeApi;

use crate::cargo::{Cargo, write_if_changed};
use crate::error::Result;
use crate::rust::Dependency;
use crate::targets;

/// A larger AMD image is embedded compressed, since a bundle has a dozen and a card unpacks one.
const MAX_PLAIN_BYTES: usize = 64 << 10;

/// The whole output of compiling, which is also what is committed.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Images {
    pub images: Vec<Image>,
    /// Other names of kernels, with their symbols. A name recurs if vendors mangle it differently.
    pub aliases: Vec<(String, String)>,
    /// Each kernel's name, with one line that describes its parameters.
    pub signatures: Vec<(String, String)>,
    /// Inputs that only compiling revealed, relative to the package.
    pub sources: Vec<PathBuf>,
    /// The package's features that were on and that `sources` name, sorted.
    pub features: Vec<String>,
    /// The packages that went into Rust kernels. Manifests of kernel ABI 1 do not say.
    pub dependencies: Option<Vec<Dependency>>,
    /// The Rust kernels that are known to reach no mutable `static`, sorted.
    pub without_statics: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub target: Target,
    pub bytes: Vec<u8>,
}

impl Images {
    /// Returns the kernels of every image, in which a kernel recurs for each target.
    pub fn kernels(&self) -> Vec<KernelInfo> {
        let parsed = self.images.iter().flat_map(|image| inspect(&image.bytes).unwrap_or_default());
        parsed.flat_map(|image| image.kernels).collect()
    }

    pub fn targets(&self) -> Vec<Target> {
        self.images.iter().map(|image| image.target.clone()).collect()
    }

    pub fn add_aliases(&mut self, aliases: &[(String, String)]) {
        self.aliases.extend(aliases.iter().filter(|(name, symbol)| name != symbol).cloned());
        self.aliases.sort();
        self.aliases.dedup();
    }

    pub fn add_signatures(&mut self, signatures: Vec<(String, String)>) {
        self.signatures.extend(signatures);
        self.signatures.sort();
    }

    /// Writes the images to `OUT_DIR`, and returns an array of `BundleImage`s that includes them.
    /// `krate` is a path that has that type.
    pub fn emit(&self, cargo: &Cargo, name: &str, krate: &str) -> Result<String> {
        let mut array = String::from("[\n");
        let all = self.targets();
        for Image { target, bytes } in &self.images {
            let is_large = target.api() == ComputeApi::Hip && bytes.len() > MAX_PLAIN_BYTES;
            let bytes = &match is_large || targets::is_extra(target, &all) {
                true => Cow::Owned(compressed_bundle(target, bytes)),
                false => Cow::Borrowed(&bytes[..]),
            };
            let file = format!("/{}", file_name(name, target));
            write_if_changed(&cargo.out_dir.join(&file[1..]), bytes)?;
            let _ = writeln!(
                array,
                "    {krate}::BundleImage::new(\"{target}\", include_bytes!(concat!(env!(\"OUT_DIR\"), \
                 {file:?}))).with_checksum({:#018x}),",
                checksum(bytes)
            );
        }
        Ok(array + "]")
    }
}

/// Makes a code object as the one entry of a compressed offload bundle, of version 3, with zlib.
fn compressed_bundle(target: &Target, code: &[u8]) -> Vec<u8> {
    let words = |words: &[usize]| {
        Vec::from_iter(words.iter().flat_map(|&word| (word as u64).to_le_bytes()))
    };
    let id = format!("hipv4-amdgcn-amd-amdhsa--{target}");
    let table = words(&[1, 56 + id.len(), code.len(), id.len()]);
    let bundle = [b"__CLANG_OFFLOAD_BUNDLE__", &table[..], id.as_bytes(), code].concat();
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(&bundle, 6);
    // The last word is for a hash, which no loader checks.
    [b"CCOB\x03\0\0\0", &words(&[32 + packed.len(), bundle.len(), 0])[..], &packed].concat()
}
