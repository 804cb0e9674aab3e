//! The manifest of the package that is compiled for the device, derived from the user's.
//!
//! It is a workspace of its own, so that no feature that only the host wants reaches the device.
//!
//! `cargo metadata` cannot stand in for reading the user's: it refuses a package that is vendored
//! below a workspace, and it leaves out `[patch]`.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::system::{read, write};
use crate::{Error, cargo};

pub(super) const PROFILE: &str = "device";
const KERNEL_CRATE: &str = "simt-kernel";

/// The user's package, with whatever it inherits from its workspace filled in.
pub(super) struct Manifest {
    package: Table,
    workspace: Table,
    folder: PathBuf,
    workspace_folder: PathBuf,
}

/// Which of the package's dependencies the device gets, besides `simt-kernel`.
pub(super) enum Dependencies<'a> {
    Named(&'a [String]),
    All,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let package = parse(folder)?;
        let declared = lookup(&package, &["package", "workspace"]).and_then(Value::as_str);
        let start = folder.join(declared.unwrap_or_default());
        let mut candidates =
            start.ancestors().filter_map(|folder| Some((folder, parse(folder).ok()?)));
        let (workspace_folder, workspace) = candidates
            .find(|(candidate, manifest)| {
                manifest.contains_key("workspace") && !excludes(candidate, manifest, folder)
            })
            .unwrap_or_else(|| (folder, package.clone()));
        let (folder, workspace_folder) = (folder.to_owned(), workspace_folder.to_owned());
        Ok(Self { package, workspace, folder, workspace_folder })
    }

    /// Reruns the script when the package or what it inherits changes.
    pub fn watch(&self) {
        for folder in [&self.folder, &self.workspace_folder] {
            cargo::watch(&folder.join("Cargo.toml"));
        }
    }

    /// Gives the package in `folder` the host's version of each dependency.
    pub fn copy_lock_file(&self, out_dir: &Path, folder: &Path) -> Result<(), Error> {
        let lock_file = self.lock_file(out_dir);
        let Ok(versions) = fs::read(&lock_file) else { return Ok(()) };
        cargo::watch(&lock_file);
        write(&folder.join("Cargo.lock"), versions)
    }

    /// Returns the lock file of the build that is under way. If the package is a dependency from
    /// outside that build's workspace, the way to it leads up from `out_dir`, or from where cargo
    /// was run.
    fn lock_file(&self, out_dir: &Path) -> PathBuf {
        let name = lookup(&self.package, &["package", "name"]).and_then(Value::as_str);
        let entry = format!("name = \"{}\"", name.unwrap_or_default());
        let started_in = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
        let folders = out_dir.ancestors().chain(started_in.ancestors());
        let mut candidates =
            folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join("Cargo.lock"));
        let found = candidates
            .find(|file| fs::read_to_string(file).is_ok_and(|text| text.contains(&entry)));
        found.unwrap_or_else(|| self.workspace_folder.join("Cargo.lock"))
    }

    /// Returns the root file of the package's library.
    pub fn library(&self) -> PathBuf {
        let declared = lookup(&self.package, &["lib", "path"]).and_then(Value::as_str);
        self.folder.join(declared.unwrap_or("src/lib.rs"))
    }

    /// Returns the manifest of a library called `name` whose root file is `root`.
    pub fn for_device(
        &self,
        name: &str,
        root: &Path,
        wanted: &Dependencies<'_>,
    ) -> Result<Table, Error> {
        let (root, edition) = (root.to_string_lossy().into_owned(), self.edition());
        let version = std::env::var("CARGO_PKG_VERSION").unwrap_or_else(|_| "0.0.0".into());
        let mut device = toml::toml! {
            [package]
            name = name
            version = version
            edition = edition
            [lib]
            path = root
            [workspace]
            resolver = "3"
            [profile.device]
            inherits = "release"
            debug = false
            debug-assertions = false
            overflow-checks = false
            incremental = false
            panic = "abort"
            lto = "fat"
        };

        let dependencies = self.dependencies(wanted)?;
        let mut kept: Vec<_> = dependencies.keys().cloned().collect();
        device.insert("dependencies".into(), dependencies.into());
        if let Dependencies::All = wanted {
            let platforms = entries(&self.package, &["target"]).map(|(platform, _)| {
                let list = self.listed(&["target", platform, "dependencies"]);
                kept.extend(list.keys().cloned());
                (platform.clone(), Value::from(toml::toml!(dependencies = list)))
            });
            device.insert("target".into(), Table::from_iter(platforms).into());
        }
        device.insert("features".into(), self.features(&kept).into());
        let patches = entries(&self.workspace, &["patch"]).map(|(source, _)| {
            let list = entries(&self.workspace, &["patch", source]);
            let list = list
                .map(|(name, patch)| (name.clone(), anchor(patch, &self.workspace_folder).into()));
            (source.clone(), Value::from(Table::from_iter(list)))
        });
        device.insert("patch".into(), Table::from_iter(patches).into());
        Ok(device)
    }

    fn edition(&self) -> String {
        let edition = match lookup(&self.package, &["package", "edition"]) {
            Some(Value::Table(_)) => lookup(&self.workspace, &["workspace", "package", "edition"]),
            own => own,
        };
        edition.and_then(Value::as_str).unwrap_or("2015").to_owned()
    }

    fn dependencies(&self, wanted: &Dependencies<'_>) -> Result<Table, Error> {
        let normal = self.listed(&["dependencies"]);
        // The kernels of a test or an example may use a development dependency.
        let development = self.listed(&["dev-dependencies"]);
        let (mut kept, named) = match wanted {
            Dependencies::Named(names) => (Table::new(), *names),
            Dependencies::All => (normal.clone(), &[][..]),
        };
        for name in named.iter().map(String::as_str).chain([KERNEL_CRATE]) {
            let Some(entry) = normal.get(name).or_else(|| development.get(name)) else {
                return Err(Error::new(format!(
                    "the kernels need `{name}`; add it under that name to the [dependencies] of {}",
                    self.folder.join("Cargo.toml").display()
                )));
            };
            kept.insert(name.to_owned(), entry.clone());
        }
        Ok(kept)
    }

    /// Returns one table of dependencies, without `simt`, and in a form that holds in any folder.
    fn listed(&self, keys: &[&str]) -> Table {
        let resolve = |(name, entry): (&String, &Value)| {
            let mut entry = anchor(entry, &self.folder);
            if entry.remove("workspace").is_some() {
                let shared = lookup(&self.workspace, &["workspace", "dependencies", name])?;
                let own = std::mem::replace(&mut entry, anchor(shared, &self.workspace_folder));
                for (key, value) in own {
                    match (entry.get_mut(&key), value) {
                        (Some(Value::Array(features)), Value::Array(more)) => features.extend(more),
                        (_, value) => drop(entry.insert(key, value)),
                    }
                }
            }
            let package = entry.get("package").and_then(Value::as_str).unwrap_or(name);
            (package != "simt").then(|| (name.clone(), entry.into()))
        };
        entries(&self.package, keys).filter_map(resolve).collect()
    }

    /// Returns the package's features, less what they ask of dependencies that the device does not
    /// get.
    fn features(&self, kept: &[String]) -> Table {
        let declared = Table::from_iter(
            entries(&self.package, &["features"]).map(|(name, list)| (name.clone(), list.clone())),
        );
        let is_known = |item: &&Value| {
            let item = item.as_str().unwrap_or_default();
            let dependency = item.trim_start_matches("dep:").split(['?', '/']).next();
            item != "std"
                && (declared.contains_key(item)
                    || kept.iter().any(|name| Some(&**name) == dependency))
        };
        let trim = |list: &Value| {
            Vec::from_iter(list.as_array().into_iter().flatten().filter(is_known).cloned())
        };
        declared.iter().map(|(name, list)| (name.clone(), trim(list).into())).collect()
    }
}

/// Returns the device's manifest with only these features, and the dependencies that they leave in
/// use. An optional one that is off may never have been fetched. `None` if nothing is left but
/// `simt-kernel`.
pub(super) fn only_in_use(device: &Table, features: &[String]) -> Option<Table> {
    let mut manifest = device.clone();
    let mut table = |name| manifest.remove(name).and_then(|value| value.try_into::<Table>().ok());
    let (mut on, mut normal, mut platforms) =
        (table("features")?, table("dependencies")?, table("target").unwrap_or_default());
    on.retain(|name, _| features.iter().any(|feature| feature == name));
    // An item is `NAME`, `dep:NAME`, `NAME/FEATURE` or `NAME?/FEATURE`. The last turns nothing on.
    let subject = |item: &Value| {
        let item = item.as_str().unwrap_or_default().trim_start_matches("dep:");
        item.split('/').next().unwrap_or_default().to_owned()
    };
    let items = on.values().filter_map(Value::as_array).flatten().map(subject);
    let named = Vec::from_iter(items.chain(features.iter().cloned()));

    let of_platforms = platforms
        .iter_mut()
        .filter_map(|(_, platform)| platform.get_mut("dependencies")?.as_table_mut());
    let mut kept = Vec::new();
    for list in of_platforms.chain([&mut normal]) {
        list.retain(|name, entry| {
            let is_optional = entry.get("optional").and_then(Value::as_bool) == Some(true);
            name != KERNEL_CRATE && (!is_optional || named.iter().any(|named| named == name))
        });
        kept.extend(list.keys().cloned());
    }
    for list in on.iter_mut().filter_map(|(_, list)| list.as_array_mut()) {
        list.retain(|item| kept.iter().any(|name| name == subject(item).trim_end_matches('?')));
        // Every feature that is left is on, so one need not name another.
        list.retain(|item| item.as_str().is_some_and(|item| item.contains([':', '/'])));
    }
    let tables = [("features", on), ("dependencies", normal), ("target", platforms)];
    manifest.extend(tables.map(|(name, table)| (name.to_owned(), table.into())));
    (!kept.is_empty()).then_some(manifest)
}

fn parse(folder: &Path) -> Result<Table, Error> {
    let path = folder.join("Cargo.toml");
    let table = String::from_utf8_lossy(&read(&path)?).parse();
    table.map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))
}

fn excludes(workspace_folder: &Path, workspace: &Table, package: &Path) -> bool {
    let covers = |key| {
        let list = lookup(workspace, &["workspace", key]).and_then(Value::as_array);
        let mut paths = list.into_iter().flatten().filter_map(Value::as_str);
        paths.any(|path| package.starts_with(workspace_folder.join(path)))
    };
    covers("exclude") && !covers("members")
}

fn lookup<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
}

fn entries<'a>(
    table: &'a Table,
    keys: &[&str],
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    lookup(table, keys).and_then(Value::as_table).into_iter().flatten()
}

/// Returns a dependency as a table, with any path in it made absolute.
fn anchor(entry: &Value, folder: &Path) -> Table {
    let Value::Table(table) = entry else {
        return Table::from_iter([("version".to_owned(), entry.clone())]);
    };
    let mut table = table.clone();
    if let Some(Value::String(path)) = table.get_mut("path") {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_device_gets_what_the_package_inherits_and_nothing_of_the_hosts() {
        let root = tempfile::tempdir().unwrap();
        let (root, member) = (root.path(), root.path().join("member"));
        let workspace = toml::toml! {
            [workspace.package]
            edition = "2021"
            [workspace.dependencies]
            simt-kernel = { path = "vendor/kernel" }
            glam = { version = "0.30", features = ["libm"] }
            [patch.crates-io]
            glam = { path = "vendor/glam" }
        };
        let package = toml::toml! {
            package = { name = "member", edition = { workspace = true } }
            features = { default = ["std", "fast", "host/log"], std = [], fast = ["glam?/fast-math"] }
            [dependencies]
            simt-kernel = { workspace = true }
            glam = { workspace = true, optional = true, features = ["bytemuck"] }
            host = { package = "simt", version = "0.3" }
        };
        fs::create_dir(&member).unwrap();
        fs::write(root.join("Cargo.toml"), workspace.to_string()).unwrap();
        fs::write(member.join("Cargo.toml"), package.to_string()).unwrap();

        let manifest = Manifest::read(&member).unwrap();
        let device = manifest.for_device("k", &manifest.library(), &Dependencies::All).unwrap();
        let [kernel, glam] =
            ["vendor/kernel", "vendor/glam"].map(|path| root.join(path).display().to_string());
        let expected = toml::toml! {
            features = { default = ["fast"], std = [], fast = ["glam?/fast-math"] }
            patch = { crates-io = { glam = { path = glam } } }
            [dependencies]
            simt-kernel = { path = kernel }
            glam = { version = "0.30", optional = true, features = ["libm", "bytemuck"] }
        };
        expected.iter().for_each(|(key, value)| assert_eq!(&device[key], value));
        assert_eq!(device["package"]["edition"].as_str(), Some("2021"));

        assert_eq!(only_in_use(&device, &["fast".into()]), None);
        let in_use = only_in_use(&device, &["fast".into(), "glam".into()]).unwrap();
        assert_eq!(in_use["features"].to_string(), r#"{ fast = ["glam?/fast-math"] }"#);
        assert!(in_use["dependencies"].as_table().unwrap().keys().eq(["glam"]));

        let named = ["serde".to_owned()];
        let error = manifest.for_device("k", &member, &Dependencies::Named(&named)).unwrap_err();
        assert!(error.to_string().starts_with("the kernels need `serde`"), "{error}");
    }
}
