//! Has a second cargo compile the kernels and their dependencies to bitcode.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use toml::{Table, Value};

use super::manifest::PROFILE;
use super::system::{read, run};
use super::toolchain::Sysroot;
use crate::Error;

/// What the compiler cannot know: why a name that the host has is missing.
const NOTE: &str = "note: a GPU has `core`, but neither `std` nor allocation, so a package of kernels \
                    and its dependencies must be `#![no_std]`. A module of kernels sees only what \
                    build.rs names with `and_module` and `dependency`.";

/// The feature that lets kernels use `asm!` for NVIDIA.
const ASM: &str = "asm_experimental_arch";

/// The generated package.
pub(super) struct Package<'a> {
    pub name: &'a str,
    pub manifest: &'a Table,
    /// Where its manifest is.
    pub folder: &'a Path,
    /// The root file of its library.
    pub root: &'a Path,
    /// The user's package, whose cargo configuration applies.
    pub origin: &'a Path,
    /// The folder of this cargo's own output, which cannot be the one that the first has locked.
    pub target_dir: &'a Path,
    pub features: &'a [String],
    /// The copy of `half` that takes its place.
    pub half: Option<&'a Path>,
    /// The program that cargo starts rustc through.
    pub wrapper: &'a Path,
}

/// A package, compiled for one vendor.
pub(super) struct Library {
    pub rlib: PathBuf,
    /// The folders of its dependencies.
    pub search: [PathBuf; 2],
    /// Each file of a local package that went into it.
    pub sources: Vec<PathBuf>,
}

impl Package<'_> {
    pub fn compile(&self, sysroot: &Sysroot) -> Result<Library, Error> {
        let result = run_cargo(self.origin, |cargo| self.configure(cargo, sysroot));
        let triple = sysroot.vendor.triple();
        result.map_err(|log| {
            Error::new(format!("the kernels do not compile for {triple}:\n\n{log}\n\n{NOTE}"))
        })?;

        let output = self.target_dir.join(triple).join(PROFILE);
        let rlib = output.join(format!("lib{}.rlib", self.name));
        let sources = prerequisites(&String::from_utf8_lossy(&read(&rlib.with_extension("d"))?));
        let search = [output.join("deps"), self.target_dir.join(PROFILE).join("deps")];
        Ok(Library { rlib, search, sources })
    }

    fn configure(&self, cargo: &mut Command, sysroot: &Sysroot) {
        let flags = Vec::from_iter(sysroot.library_flags()).join(OsStr::new("\x1f"));
        let features = self.features.iter().filter(|feature| self.has_feature(feature));
        let mut remap = OsString::from("--remap-path-prefix=");
        remap.extend([self.origin.as_os_str(), "=".as_ref()]);
        cargo
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTC_WRAPPER", self.wrapper)
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_BUILD_BUILD_DIR", self.target_dir)
            .args(["rustc", "--lib", "--quiet", "--color=never", "--profile", PROFILE])
            // Images, and so the places of panics, then hold no path of this machine.
            .args(["-Ztrim-paths", "--config", &format!("profile.{PROFILE}.trim-paths='object'")])
            .args(self.half.map(|half| format!("--config=paths=[{}]", toml_string(half))))
            .args(["--target", sysroot.vendor.triple(), "--no-default-features"])
            .args(features.map(|feature| format!("--features={feature}")))
            .arg("--target-dir")
            .arg(self.target_dir)
            .arg("--manifest-path")
            .arg(self.folder.join("Cargo.toml"))
            // The host's build of the same source gives the warnings.
            .args(["--", "--cap-lints=allow"])
            // It has the panic handler, which is needed even if no kernel names the crate.
            .args(["-Zunstable-options", "--extern=force:simt_kernel"])
            .arg(remap);
        // A feature may be turned on only once.
        if !fs::read_to_string(self.root).is_ok_and(|root| root.contains(ASM)) {
            cargo.arg(format!("-Zcrate-attr=feature({ASM})"));
        }
    }

    /// An optional dependency is a feature too.
    fn has_feature(&self, feature: &str) -> bool {
        let find = |table| self.manifest.get(table)?.get(feature);
        find("features").is_some()
            || find("dependencies").is_some_and(|entry| entry.get("optional").is_some())
    }
}

fn toml_string(path: &Path) -> Value {
    path.to_string_lossy().into_owned().into()
}

/// Runs a second cargo, with the configuration of the user's package in `origin`.
pub(super) fn run_cargo(origin: &Path, configure: impl Fn(&mut Command)) -> Result<String, String> {
    let attempt = |offline: bool| {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        // These describe the host's build, to the build script that is running.
        for (name, _) in env::vars_os() {
            let is_hosts = |prefix| name.to_string_lossy().starts_with(prefix);
            if ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_BUILD_DEP_INFO"].into_iter().any(is_hosts) {
                cargo.env_remove(name);
            }
        }
        cargo
            .current_dir(origin)
            .envs([("RUSTC_WRAPPER", ""), ("RUSTC_WORKSPACE_WRAPPER", "")])
            .args(offline.then_some("--offline"));
        configure(&mut cargo);
        run(&mut cargo)
    };
    // The first cargo has nearly always fetched all that is needed. If the kernels are at fault,
    // the lock file is complete by now, and the second attempt needs no network either.
    attempt(true).or_else(|_| attempt(false))
}

/// The files after the colon of a makefile rule, in which a space of a name is escaped.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let list = rule.lines().next().and_then(|line| line.split_once(": ")).unwrap_or_default().1;
    let list = list.replace("\\ ", "\0");
    list.split_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}
