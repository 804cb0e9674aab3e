//! Gives `f16` and `bf16` a GPU's instructions.
//!
//! They are the `half` crate's types, which hosts and other libraries use too. That crate knows no
//! GPU, and computes with integers there. So the kernels are compiled with an edited copy of it.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::library::run_cargo;
use super::manifest::{Dependencies, Manifest};
use super::system::{lock, read, short_hash};
use super::toolchain::Vendor;
use crate::cargo::{self, Cargo, write_if_changed};
use crate::error::{Error, Result};

const BINARY16: &str = include_str!("binary16.rs");
const BFLOAT: &str = include_str!("bfloat.rs");

/// The bodies of `bf16`'s functions, and what takes their place.
const BFLOAT_BODIES: [(&str, &str); 5] = [
    ("Self::from_f32_const(value)", "gpu::from_f32(value)"),
    ("self.to_f32_const()", "f32::from_bits(u32::from(self.0) << 16)"),
    ("Self::from_f32(Self::to_f32(self) + Self::to_f32(rhs))", "gpu::add(self, rhs)"),
    ("Self::from_f32(Self::to_f32(self) - Self::to_f32(rhs))", "gpu::sub(self, rhs)"),
    ("Self::from_f32(Self::to_f32(self) * Self::to_f32(rhs))", "gpu::mul(self, rhs)"),
];

/// It returns `None` for a file that it does not know.
type Edit = fn(String) -> Option<String>;

/// Makes the copy in `work`, and returns its folder. `scratch` is a folder that no other build uses.
pub(super) fn edited_copy(
    cargo: &Cargo,
    user: &Manifest,
    (work, scratch): (&Path, &Path),
) -> Result<Option<PathBuf>> {
    let original = find(cargo, user, scratch)?;
    let text =
        |file| read(&original.join(file)).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let edits: [(_, Edit); 3] = [
        ("src/lib.rs", |root| Some(format!("#![feature(f16)] {root}"))),
        ("src/binary16/arch.rs", edit_binary16),
        ("src/bfloat.rs", edit_bfloat),
    ];
    let edited = edits.into_iter().map(|(file, edit)| Some((Path::new(file), edit(text(file)?)?)));
    let Some(edited) = edited.collect::<Option<Vec<_>>>() else {
        cargo::warn(&format!(
            "simt does not know the `half` in {}, so its arithmetic will be slow on GPUs; version \
             2.7.1 is known",
            original.display()
        ));
        return Ok(None);
    };
    let copy = work.join(format!("half-{}", short_hash(&original)));
    let _lock = lock(&copy)?;
    let mut files = vec![PathBuf::from("Cargo.toml"), "src".into()];
    while let Some(file) = files.pop() {
        if let Ok(folder) = fs::read_dir(original.join(&file)) {
            files.extend(folder.flatten().map(|entry| file.join(entry.file_name())));
        } else if let Some((_, text)) = edited.iter().find(|(name, _)| *name == file) {
            write_if_changed(&copy.join(&file), text.as_bytes())?;
        } else {
            write_if_changed(&copy.join(&file), &read(&original.join(&file))?)?;
        }
    }
    Ok(Some(copy))
}

/// Renames each function that [`BINARY16`] defines anew.
fn edit_binary16(mut text: String) -> Option<String> {
    for head in BINARY16.lines().filter_map(|line| line.strip_prefix("pub(crate) fn ")) {
        let name = head.split('(').next()?;
        text = replace(&text, &format!("fn {name}("), &format!("fn unused_{name}("))?;
    }
    Some(text + BINARY16)
}

fn edit_bfloat(text: String) -> Option<String> {
    Some(BFLOAT_BODIES.iter().try_fold(text, |text, (old, new)| replace(&text, old, new))? + BFLOAT)
}

/// `None` unless `old` is there exactly once.
fn replace(text: &str, old: &str, new: &str) -> Option<String> {
    (text.matches(old).count() == 1).then(|| text.replace(old, new))
}

/// Returns the folder of the `half` that `simt-kernel` has in the user's build.
fn find(cargo: &Cargo, user: &Manifest, scratch: &Path) -> Result<PathBuf> {
    let manifest = user.for_device("simt-half", &user.library(), &Dependencies::Named(&[]))?;
    let path = scratch.join("Cargo.toml");
    write_if_changed(&path, manifest.to_string().as_bytes())?;
    user.copy_lock_file(&cargo.out_dir, scratch)?;
    let json = run_cargo(&cargo.manifest_dir, |command| {
        command
            .env("CARGO_ENCODED_RUSTFLAGS", "")
            .args(["metadata", "--quiet", "--format-version=1", "--no-default-features"])
            .args(["--filter-platform", Vendor::Nvidia.triple(), "--manifest-path"])
            .arg(&path);
    });
    let found = json.and_then(|json| manifest_of_half(&json).ok_or("it is not listed".into()));
    let mut folder = found.map_err(|log| {
        Error::new(format!("cargo cannot find the `half` of the kernels:\n\n{log}"))
    })?;
    folder.pop();
    Ok(folder)
}

/// A string of cargo's JSON is one of TOML too, which spares the build a second parser.
fn manifest_of_half(json: &str) -> Option<PathBuf> {
    let (_, package) = json.split_once(r#"{"name":"half","version":"#)?;
    let (path, _) = package.split_once(r#""manifest_path":"#)?.1.split_once("Cargo.toml\"")?;
    let table: Table = format!("path = {path}Cargo.toml\"").parse().ok()?;
    table.get("path").and_then(Value::as_str).map(PathBuf::from)
}
