//! The packages that go into the kernels, with their versions and features, as cargo resolves them.
//! Committed images are stale once any of that differs.

use std::fmt;
use std::path::{Path, PathBuf};

use toml::Table;

use super::library::run_cargo;
use super::manifest::Manifest;
use super::system::relative;
use super::toolchain::Vendor;
use crate::cargo::{self, Cargo, write_if_changed};
use crate::error::{Error, Result};

/// Upgrading simt makes no image stale, and nor do the parsers that macros are written with.
const IGNORED: [&str; 7] =
    ["simt", "simt-abi", "simt-kernel", "simt-macros", "proc-macro2", "quote", "syn"];

/// One package, as a manifest of committed images lists it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dependency {
    name: String,
    version: String,
    /// A path from the package, a git URL with its commit, or a registry. It is empty for crates.io.
    source: String,
    /// The features that are on, with commas between.
    features: String,
}

impl Dependency {
    /// Returns the dependency's fields, with tabs between.
    pub fn to_line(&self) -> String {
        let Self { name, version, source, features } = self;
        format!("{name}\t{version}\t{features}\t{source}").trim_end().to_owned()
    }

    pub fn from_line(line: &str) -> Self {
        let mut fields = line.split('\t').map(str::to_owned);
        let [name, version, features, source] = [(); 4].map(|()| fields.next().unwrap_or_default());
        Self { name, version, source, features }
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, version, source, features } = self;
        write!(f, "`{name}` {version}")?;
        if !source.is_empty() {
            write!(f, " from {source}")?;
        }
        write!(f, " with the features [{}]", features.replace(',', ", "))
    }
}

/// Asks cargo what the device's package depends on, and reruns the script if that may have changed.
///
/// `device` is that package's manifest, and `features` are those of its own that are on.
pub(super) fn resolve(
    cargo: &Cargo,
    user: &Manifest,
    (device, features): (&Table, &[String]),
    folder: &Path,
) -> Result<Vec<Dependency>> {
    user.watch();
    let Some(manifest) = super::manifest::only_in_use(device, features) else {
        return Ok(Vec::new());
    };
    let manifest_path = folder.join("Cargo.toml");
    write_if_changed(&manifest_path, manifest.to_string().as_bytes())?;
    user.copy_lock_file(&cargo.out_dir, folder)?;
    // Unlike `cargo metadata`, this leaves out the optional packages that a weak feature only names.
    let tree = run_cargo(&cargo.manifest_dir, |command| {
        command
            .env("CARGO_ENCODED_RUSTFLAGS", "")
            .args(["tree", "--quiet", "--color=never", "--all-features", "--edges=no-dev"])
            .args(["--no-dedupe", "--prefix=depth", "--format=\t{f}\t{p}"])
            .args([Vendor::Nvidia, Vendor::Amd].map(|gpu| format!("--target={}", gpu.triple())))
            .arg("--manifest-path")
            .arg(&manifest_path);
    });
    let tree = tree.map_err(|log| {
        Error::new(format!("cargo cannot list the dependencies of the kernels:\n\n{log}"))
    })?;
    let mut found = parse_tree(&tree);
    for Dependency { source, .. } in &mut found {
        let path = PathBuf::from(&*source);
        if path.is_absolute() {
            cargo::watch(&path.join("Cargo.toml"));
            let path = relative(&cargo.manifest_dir, &path).unwrap_or(path);
            *source = path.display().to_string().replace('\\', "/");
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

/// Each line is a depth, the features, and `NAME vVERSION (proc-macro) (SOURCE)`.
fn parse_tree(tree: &str) -> Vec<Dependency> {
    let mut ignored_at = usize::MAX;
    let parse = |line: &str| {
        let [depth, features, package] = *Vec::from_iter(line.splitn(3, '\t')) else { return None };
        let (depth, (name, rest)) = (depth.parse().ok()?, package.split_once(" v")?);
        if depth > ignored_at {
            return None;
        }
        ignored_at = if IGNORED.contains(&name) { depth } else { usize::MAX };
        let rest = rest.replacen(" (proc-macro)", "", 1);
        let (version, source) = rest.split_once(" (").unwrap_or((&rest, ""));
        let source = source.strip_suffix(')').unwrap_or(source);
        let [name, version, source, features] = [name, version, source, features].map(String::from);
        (depth > 0 && depth != ignored_at).then_some(Dependency { name, version, source, features })
    };
    tree.lines().filter_map(parse).collect()
}

/// Returns the first difference, as the end of a sentence about the images.
pub(super) fn difference(
    stored: &[Dependency],
    now: &[Dependency],
    cargo: &Cargo,
) -> Option<String> {
    // Publishing turns paths and git URLs into versions from a registry.
    let is_same = |a: &Dependency, b: &Dependency| {
        (&a.name, &a.version, &a.features) == (&b.name, &b.version, &b.features)
            && (a.source == b.source || cargo.is_packaged())
    };
    let only_in = |list: &[Dependency], other: &[Dependency]| {
        let unmatched = list.iter().filter(|one| !other.iter().any(|two| is_same(one, two)));
        Vec::from_iter(unmatched.cloned())
    };
    let (gone, added) = (only_in(stored, now), only_in(now, stored));
    let changed =
        gone.iter().find_map(|old| Some((old, added.iter().find(|new| new.name == old.name)?)));
    Some(match (changed, gone.first()) {
        (Some((old, new)), _) if old.version != new.version && new.source.is_empty() => format!(
            "were made from {old}, and this build has {new} (`cargo update {}@{} --precise {}` \
             goes back)",
            new.name, new.version, old.version
        ),
        (Some((old, new)), _) => format!("were made from {old}, and this build has {new}"),
        (None, Some(old)) => format!("were made from {old}, which this build does not have"),
        (None, None) => format!("were made without {}", added.first()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_gives_each_kind_of_source_and_leaves_simt_and_parsers_out() {
        let tree = "0\tbig\tkernels v0.1.0 (/here)\n\
                    1\ta,b\tshapes v1.0.0-rc.1 (/a folder (copy)/shapes)\n\
                    2\t\tsimt-kernel v0.3.0 (/simt)\n\
                    3\t\tlibm v0.2.16\n\
                    2\t\tshapes-derive v1.0.0 (proc-macro) (https://example.com/shapes#0123abcd)\n\
                    3\tfull\tsyn v2.0.0\n\
                    4\t\tunicode-ident v1.0.0\n\
                    \n\
                    1\t\tglam v0.30.1\n";
        let found = parse_tree(tree);
        let lines = Vec::from_iter(found.iter().map(Dependency::to_line));
        let expected = [
            "shapes\t1.0.0-rc.1\ta,b\t/a folder (copy)/shapes",
            "shapes-derive\t1.0.0\t\thttps://example.com/shapes#0123abcd",
            "glam\t0.30.1",
        ];
        assert_eq!(lines, expected);
        assert_eq!(expected.map(Dependency::from_line), *found);
    }
}
