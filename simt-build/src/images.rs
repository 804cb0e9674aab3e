//! Compiled GPU code, and the Rust that embeds it.

use std::fmt::Write as _;
use std::path::PathBuf;

use simt_core::compile::file_name;
use simt_core::image::{KernelInfo, Target, checksum, inspect};

use crate::cargo::{Cargo, write_if_changed};
use crate::error::Result;

/// All that compiling gives, and so all that is committed.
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
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub target: Target,
    pub bytes: Vec<u8>,
}

impl Images {
    /// The kernels of every image, in which a kernel recurs for each target.
    pub fn kernels(&self) -> Vec<KernelInfo> {
        let parsed = self.images.iter().flat_map(|image| inspect(&image.bytes).unwrap_or_default());
        parsed.flat_map(|image| image.kernels).collect()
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
        for Image { target, bytes } in &self.images {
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
