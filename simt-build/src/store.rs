//! Images that are committed beside the source, so that building needs no kernel compiler.
//!
//! A manifest says what they were made from. It is lines of tab-separated fields: the format's
//! version first, and a checksum of the rest last.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use simt_compile::file_name;
use simt_image::{Target, checksum};

use crate::cargo::{self, Cargo, write_if_changed};
use crate::error::{Error, Result};
use crate::images::{Image, Images};
use crate::rust::{Dependency, targets_to_commit};
use crate::targets;

const FORMAT: &str = "simt-images\t1";
/// Keeps git from changing line endings, which would break the checksums.
const GIT_ATTRIBUTES: &str = "*.ptx binary\n*.cubin binary\n*.hsaco binary\n";

/// One bundle's files in a folder of committed images.
pub(crate) struct Store<'a> {
    pub cargo: &'a Cargo,
    pub dir: &'a Path,
    pub name: &'a str,
    /// The version of what simt's host code expects of the images, if it expects anything. It runs
    /// those of earlier versions too.
    pub abi: Option<u32>,
    /// How wide a C++ source's warps are. Images whose manifest does not say have native warps, and
    /// suit either setting, since each image tells the host its own width.
    pub warps: Option<&'a str>,
    /// A hash of the user's inputs, and of nothing that differs between machines or versions.
    pub fingerprint: u128,
    /// The hash that a manifest has if it leaves out the headers that a macro or an option names.
    pub partial_fingerprint: Option<u128>,
    /// The GPU targets.
    pub targets: &'a [Target],
}

impl Store<'_> {
    /// Reads the images, or has `compile` make them if `SIMT_REBUILD_KERNELS` says so.
    pub fn obtain(&self, compile: impl FnOnce() -> Result<Images>) -> Result<Images> {
        let mode = cargo::variable("SIMT_REBUILD_KERNELS").filter(|_| !self.cargo.is_download());
        let images = match mode.as_ref().map(|mode| mode.to_string_lossy()).as_deref() {
            None | Some("0") => self.read(),
            Some("1") => compile().and_then(|images| self.write(&images).map(|()| images)),
            Some("check") => self.read().and_then(|images| self.compare(images, &compile()?)),
            Some(other) => Err(Error::new(format!(
                "SIMT_REBUILD_KERNELS is {other:?}; set it to 1, check or 0"
            ))),
        }?;
        cargo::watch(&self.manifest_path());
        images.images.iter().for_each(|image| cargo::watch(&self.image_path(&image.target)));
        images.sources.iter().for_each(|source| cargo::watch(source));
        Ok(images)
    }

    fn read(&self) -> Result<Images> {
        let path = self.manifest_path();
        let manifest = match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).replace("\r\n", "\n"),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(self.refuse("are missing"));
            }
            Err(error) => return Err(Error::io("read", &path, error)),
        };
        let damaged = |file: &Path| {
            self.refuse(&format!("are damaged: {} has changed or is gone", file.display()))
        };
        if manifest
            .lines()
            .next()
            .is_some_and(|first| first.starts_with("simt-images\t") && first != FORMAT)
        {
            return Err(self.refuse("were written by another version of simt-build"));
        }
        let body = &manifest[..manifest.rfind("checksum\t").unwrap_or(0)];
        if manifest.trim_end() != with_checksum(body).trim_end() {
            return Err(damaged(&path));
        }

        let mut images = Images::default();
        for line in body.lines().skip(1) {
            match Vec::from_iter(line.splitn(3, '\t'))[..] {
                ["abi", version] => {
                    let abi = self.abi.ok_or_else(|| damaged(&path))?;
                    if !version.parse().is_ok_and(|version| (1..=abi).contains(&version)) {
                        return Err(self.refuse(&format!(
                            "need a simt with version {version} of the kernel ABI, and this one \
                             has version {abi}"
                        )));
                    }
                    images.dependencies = (version != "1").then(Vec::new);
                }
                ["inputs", hash] if hash == format!("{:032x}", self.fingerprint) => {}
                ["inputs", hash]
                    if self
                        .partial_fingerprint
                        .is_some_and(|old| hash == format!("{old:032x}")) =>
                {
                    let problem = "have no record of the headers that a macro or an option names, \
                                   and may be stale";
                    cargo::warn(&self.refuse(problem).to_string());
                }
                ["warps", width] if Some(width) == self.warps => {}
                ["inputs" | "warps", _] => {
                    return Err(
                        self.refuse("are stale: the source, a header or a setting has changed")
                    );
                }
                // A path dependency's sources stay behind when a package is published.
                ["source", _, file] if file.starts_with("../") && self.cargo.is_packaged() => {}
                ["source", hash, file] => {
                    if !source_hash(&self.cargo.manifest_dir.join(file))
                        .is_ok_and(|now| now == hash)
                    {
                        return Err(self.refuse(&format!("are stale: {file} has changed")));
                    }
                    images.sources.push(file.into());
                }
                ["dependency", name, rest] => {
                    let dependency = Dependency::from_line(&format!("{name}\t{rest}"));
                    images.dependencies.get_or_insert_default().push(dependency);
                }
                ["feature", name] => images.features.push(name.into()),
                ["no-statics", symbol] => images.without_statics.push(symbol.into()),
                ["image", target, hash] => {
                    let target = target.parse().map_err(|_| damaged(&path))?;
                    let file = self.image_path(&target);
                    let bytes = fs::read(&file).ok().filter(|bytes| hex(bytes) == hash);
                    images
                        .images
                        .push(Image { target, bytes: bytes.ok_or_else(|| damaged(&file))? });
                }
                ["alias", name, symbol] => images.aliases.push((name.into(), symbol.into())),
                ["kernel", name, params] => images.signatures.push((name.into(), params.into())),
                ["kernel", name] => images.signatures.push((name.into(), String::new())),
                _ => return Err(damaged(&path)),
            }
        }
        self.check_targets(&images)?;
        Ok(images)
    }

    fn check_targets(&self, images: &Images) -> Result<()> {
        let stored = images.targets();
        let wanted = match self.abi {
            Some(_) => &targets_to_commit(self.targets, images),
            None => self.targets,
        };
        let missing = Vec::from_iter(wanted.iter().filter(|target| !stored.contains(target)));
        if stored.len() + missing.len() != wanted.len()
            || !missing.iter().all(|target| targets::is_optional(target, wanted))
        {
            let (stored, wanted) = (targets::join(&stored), targets::join(wanted));
            return Err(self.refuse(&format!("are stale: they are for {stored}, not {wanted}")));
        }
        if !missing.is_empty() {
            let problem = format!("have nothing for {}", targets::join(missing));
            cargo::warn(&self.refuse(&problem).to_string());
        }
        Ok(())
    }

    fn write(&self, images: &Images) -> Result<()> {
        let old = fs::read_to_string(self.manifest_path()).unwrap_or_default();
        let old = old
            .lines()
            .filter_map(|line| line.strip_prefix("image\t")?.split('\t').next()?.parse().ok());
        for dropped in old.filter(|target| !images.targets().contains(target)) {
            // It may be gone already.
            let _ = fs::remove_file(self.image_path(&dropped));
        }

        let mut lines = vec![FORMAT.to_owned()];
        lines.extend(self.abi.map(|version| format!("abi\t{version}")));
        lines.push(format!("inputs\t{:032x}", self.fingerprint));
        lines.extend(self.warps.map(|width| format!("warps\t{width}")));
        for source in &images.sources {
            let hash = source_hash(&self.cargo.manifest_dir.join(source))?;
            lines.push(format!(
                "source\t{hash}\t{}",
                source.display().to_string().replace('\\', "/")
            ));
        }
        lines.extend(images.features.iter().map(|name| format!("feature\t{name}")));
        let dependencies = images.dependencies.iter().flatten();
        lines.extend(dependencies.map(|package| format!("dependency\t{}", package.to_line())));
        lines.extend(images.without_statics.iter().map(|symbol| format!("no-statics\t{symbol}")));
        for Image { target, bytes } in &images.images {
            write_if_changed(&self.image_path(target), bytes)?;
            lines.push(format!("image\t{target}\t{}", hex(bytes)));
        }
        lines
            .extend(images.aliases.iter().map(|(name, symbol)| format!("alias\t{name}\t{symbol}")));
        let kernel = |(name, params): &(String, String)| {
            format!("kernel\t{name}\t{params}").trim_end().to_owned()
        };
        lines.extend(images.signatures.iter().map(kernel));
        if !self.dir.join(".gitattributes").exists() {
            write_if_changed(&self.dir.join(".gitattributes"), GIT_ATTRIBUTES.as_bytes())?;
        }
        write_if_changed(
            &self.manifest_path(),
            with_checksum(&(lines.join("\n") + "\n")).as_bytes(),
        )
    }

    fn compare(&self, committed: Images, compiled: &Images) -> Result<Images> {
        // Either side may lack an optional target.
        let stored = committed.targets();
        let in_both = compiled.images.iter().filter(|image| stored.contains(&image.target));
        let differing = in_both.filter(|image| !committed.images.contains(image));
        match targets::join(differing.map(|image| &image.target)).as_str() {
            "" if committed.signatures == compiled.signatures => Ok(committed),
            "" => Err(self.refuse("have other signatures than this machine's compilers give")),
            targets => Err(self.refuse(&format!("differ from this machine's for {targets}"))),
        }
    }

    /// Makes the error that says why the images cannot be used, and what to do about it.
    pub fn refuse(&self, problem: &str) -> Error {
        let advice = if self.cargo.is_download() {
            "Cargo downloaded this package, so they cannot be rebuilt here: use another release of \
             it, or name a copy under `[patch]` and build that once with SIMT_REBUILD_KERNELS=1"
        } else {
            "build once with SIMT_REBUILD_KERNELS=1 on a machine that has the kernel compilers, \
             and commit that folder"
        };
        let (name, dir) = (self.name, self.dir.display());
        Error::new(format!("the committed images of `{name}` in {dir} {problem}; {advice}"))
    }

    fn manifest_path(&self) -> PathBuf {
        self.dir.join(format!("{}.manifest", self.name))
    }

    fn image_path(&self, target: &Target) -> PathBuf {
        self.dir.join(file_name(self.name, target))
    }
}

fn hex(bytes: &[u8]) -> String {
    format!("{:016x}", checksum(bytes))
}

fn with_checksum(body: &str) -> String {
    format!("{body}checksum\t{}\n", hex(body.as_bytes()))
}

/// Hashes a source in the same way whichever line endings git checks it out with.
fn source_hash(path: &Path) -> Result<String> {
    let mut bytes = fs::read(path).map_err(|error| Error::io("read", path, error))?;
    bytes.retain(|&byte| byte != b'\r');
    Ok(hex(&bytes))
}
