//! The user's own Rust compiler, and the `core` library that it needs built for each vendor.
//!
//! A sysroot is keyed by the compiler and the flags, built under a lock, and marked whole last. So
//! any number of builds may share one, and a build that was killed leaves nothing that is trusted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use simt_image::Target;

use super::system::{lock, run, short_hash, write};
use crate::{Error, cargo};

/// Names `rust-src`'s `library` folder, where that is not part of the toolchain.
const RUST_SRC: &str = "SIMT_RUST_SRC";

/// How every crate is compiled: to bitcode, which is optimised again once it is all linked.
const FLAGS: &[&str] = &[
    "-Copt-level=3",
    "-Ccodegen-units=1",
    "-Cpanic=abort",
    "-Cembed-bitcode=yes",
    "-Clinker-plugin-lto",
    // Without either of these, a barrier between two branches on one condition is duplicated.
    "-Zmir-enable-passes=-JumpThreading",
    "-Cllvm-args=-force-attribute=convergent",
    // These are in nearly every block, where being convergent would only hold the optimiser up.
    "-Cllvm-args=-force-remove-attribute=llvm.assume:convergent",
    "-Cllvm-args=-force-remove-attribute=llvm.lifetime.start.p0:convergent",
    "-Cllvm-args=-force-remove-attribute=llvm.lifetime.end.p0:convergent",
    // Calls are slow on a GPU, and hide from it what memory a pointer is in.
    "-Cllvm-args=-force-attribute=alwaysinline",
    "-Cllvm-args=-force-remove-attribute=noinline",
    "-Cllvm-args=-force-remove-attribute=__simt_report:alwaysinline",
];

/// Kernels use little of `core`'s own code, and it is optimised where they do. Most of it formats
/// text, and would be huge if it were inlined and unrolled.
const CORE_FLAGS: [&str; 4] = [
    "-Cno-prepopulate-passes",
    "-Cpasses=forceattrs",
    "-Cllvm-args=-force-attribute=minsize -force-attribute=optsize",
    "-Cllvm-args=-force-remove-attribute=alwaysinline",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    pub fn triple(self) -> &'static str {
        match self {
            Self::Nvidia => "nvptx64-nvidia-cuda",
            Self::Amd => "amdgcn-amd-amdhsa",
        }
    }

    /// Returns the flag for the oldest supported processor. The real one is named only when
    /// linking.
    fn processor_flag(self) -> &'static str {
        match self {
            Self::Nvidia => "-Ctarget-cpu=sm_70",
            Self::Amd => "-Ctarget-cpu=gfx900",
        }
    }
}

pub(super) struct Toolchain {
    rustc: OsString,
    /// What `rustc -vV` prints.
    version: String,
    root: PathBuf,
    /// The folder that [`RUST_SRC`] names.
    library: Option<PathBuf>,
}

/// A vendor's `core`, ready for use.
pub(super) struct Sysroot {
    pub vendor: Vendor,
    folder: PathBuf,
}

impl Sysroot {
    /// Returns what rustc needs to find it, besides the triple.
    pub fn flags(&self) -> [OsString; 3] {
        ["--sysroot".into(), self.folder.clone().into(), self.vendor.processor_flag().into()]
    }

    /// Returns the flags for a crate that will be linked into an image.
    pub fn library_flags(&self) -> impl Iterator<Item = OsString> {
        self.flags().into_iter().chain(FLAGS.iter().map(OsString::from))
    }

    fn libraries(&self) -> PathBuf {
        self.folder.join("lib/rustlib").join(self.vendor.triple()).join("lib")
    }

    /// Returns the lengths of its libraries, which it keeps in a file once they are whole.
    fn stamp(&self) -> Option<String> {
        let len = |name| fs::metadata(self.libraries().join(name)).ok().map(|file| file.len());
        Some(format!("{} {}", len("libcore.rlib")?, len("libcompiler_builtins.rlib")?))
    }

    fn is_whole(&self) -> bool {
        fs::read_to_string(self.folder.join("stamp")).is_ok_and(|kept| Some(kept) == self.stamp())
    }
}

impl Toolchain {
    pub fn find() -> Result<Self, Error> {
        let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
        let ask = |args: &[&str]| run(Command::new(&rustc).args(args)).map_err(Error::new);
        let (version, root) = (ask(&["-vV"])?, ask(&["--print", "sysroot"])?.trim().into());
        Ok(Self { rustc, version, root, library: cargo::variable(RUST_SRC).map(PathBuf::from) })
    }

    /// rustc for a program that runs during the build.
    pub fn host_rustc(&self) -> Command {
        let mut rustc = Command::new(&self.rustc);
        let is_native = env::var_os("TARGET") == env::var_os("HOST");
        if let Some(linker) = env::var_os("RUSTC_LINKER").filter(|_| is_native) {
            rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
        }
        rustc
    }

    /// rustc for this vendor, with the unstable features that GPU targets still need.
    pub fn rustc(&self, vendor: Vendor) -> Command {
        let mut rustc = Command::new(&self.rustc);
        rustc.env("RUSTC_BOOTSTRAP", "1").args(["--target", vendor.triple()]);
        rustc
    }

    /// LLVM only warns of a processor that it does not know, and then makes code for none.
    pub fn check_targets(&self, vendor: Vendor, targets: &[&Target]) -> Result<(), Error> {
        let list = run(self.rustc(vendor).args([vendor.processor_flag(), "--print=target-cpus"]));
        let list = list.map_err(Error::new)?;
        let is_processor = |word: &&str| word.starts_with("gfx") || word.starts_with("sm_");
        let known = Vec::from_iter(list.split_whitespace().filter(is_processor));
        let is_known = |target: &Target| {
            let name = target.to_string().replace("compute_", "sm_");
            known.contains(&name.split(':').next().unwrap_or_default())
        };
        match targets.iter().find(|target| !is_known(target)) {
            None => Ok(()),
            Some(target) => Err(Error::new(format!(
                "rustc {} cannot compile for {target}; it knows {}",
                self.field("release"),
                known.join(", ")
            ))),
        }
    }

    /// Returns the toolchain's own lld, or else the system's, as distributions package Rust.
    pub fn lld(&self) -> Command {
        let folder = self.root.join("lib/rustlib").join(self.field("host")).join("bin");
        let own = folder.join(format!("rust-lld{}", env::consts::EXE_SUFFIX));
        if !own.exists() {
            return Command::new("ld.lld");
        }
        let mut lld = Command::new(own);
        lld.args(["-flavor", "gnu"]);
        lld
    }

    /// Finds or builds the vendor's sysroot, in the first of `caches` that has it or is writable.
    pub fn sysroot(&self, vendor: Vendor, caches: &[PathBuf]) -> Result<Sysroot, Error> {
        let key = short_hash((&self.version, FLAGS, CORE_FLAGS, vendor.processor_flag()));
        let name = format!("{}-{}-{key}", vendor.triple(), self.field("release"));
        let mut failure = Error::new("there is no folder to build `core` in");
        for cache in caches {
            let sysroot = Sysroot { vendor, folder: cache.join(&name) };
            if sysroot.is_whole() {
                return Ok(sysroot);
            }
            match lock(&sysroot.folder) {
                Ok(_lock) if sysroot.is_whole() => return Ok(sysroot),
                Ok(_lock) => return self.build(&sysroot).map(|()| sysroot),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn build(&self, sysroot: &Sysroot) -> Result<(), Error> {
        let own = self.root.join("lib/rustlib/src/rust/library");
        let library = self.library.as_ref().unwrap_or(&own);
        let core = library.join("core/src/lib.rs");
        let (release, shown) = (self.field("release"), library.display());
        if !core.exists() {
            return Err(Error::new(format!(
                "Rust kernels need the source of `core`, which is not in {shown}. {}",
                self.remedy(false)
            )));
        }

        let compile = |name: &str, source: &Path| {
            let mut remap = OsString::from("--remap-path-prefix=");
            remap.extend([library.as_os_str(), "=library".as_ref()]);
            run(self
                .rustc(sysroot.vendor)
                .args(sysroot.library_flags().chain(iter::once(remap)))
                .args(CORE_FLAGS)
                .args(["--edition=2024", "--crate-type=rlib", "--crate-name", name])
                .args(["--cap-lints=allow", "-Zforce-unstable-if-unmarked", "--out-dir"])
                .args([&sysroot.libraries(), source]))
        };
        compile("core", &core).map_err(|log| {
            let first_error = log.lines().find(|line| line.starts_with("error")).unwrap_or(&log);
            Error::new(format!(
                "rustc {release} cannot compile the `core` in {shown}, which must be of exactly \
                 that version ({first_error}). {}",
                self.remedy(true)
            ))
        })?;
        // LLVM expands every operation that other targets call this crate for.
        let builtins = sysroot.folder.join("builtins.rs");
        write(&builtins, "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]")?;
        compile("compiler_builtins", &builtins).map_err(Error::new)?;
        write(&sysroot.folder.join("stamp"), sysroot.stamp().unwrap_or_default())
    }

    /// Returns the one command that installs the right `rust-src`.
    fn remedy(&self, is_there: bool) -> String {
        let is_chosen = self.library.is_some();
        let command = if self.root.join("conda-meta").exists() {
            format!("conda install -c conda-forge rust-src={}", self.field("release"))
        } else {
            let toolchain = env::var("RUSTUP_TOOLCHAIN").map(|name| format!(" --toolchain {name}"));
            let component = format!("rust-src{}", toolchain.unwrap_or_default());
            let remove = format!("rustup component remove {component} && ");
            let remove = if is_there && !is_chosen { &*remove } else { "" };
            format!("{remove}rustup component add {component}")
        };
        let start = if is_chosen { format!("Unset {RUST_SRC} and run") } else { "Run".into() };
        format!("{start}:\n\n    {command}")
    }

    fn field(&self, name: &str) -> &str {
        let mut lines = self.version.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the real compiler, with a library that has this `core`.
    fn toolchain(folder: &Path, core: Option<&str>) -> Toolchain {
        if let Some(core) = core {
            fs::create_dir_all(folder.join("core/src")).unwrap();
            write(&folder.join("core/src/lib.rs"), core).unwrap();
        }
        Toolchain { library: Some(folder.into()), ..Toolchain::find().unwrap() }
    }

    #[test]
    fn builds_share_one_sysroot_and_replace_a_damaged_one() {
        let folder = tempfile::tempdir().unwrap();
        let core = "#![feature(no_core)] #![no_core] pub mod prelude { pub mod rust_2024 {} }";
        let toolchain = toolchain(folder.path(), Some(core));
        // Nothing can be made below a file.
        let caches = [folder.path().join("core/src/lib.rs/cache"), folder.path().join("cache")];
        let find = || {
            let core = toolchain
                .sysroot(Vendor::Nvidia, &caches)
                .unwrap()
                .libraries()
                .join("libcore.rlib");
            let file = fs::metadata(&core).unwrap();
            (core, file.len(), file.modified().unwrap())
        };
        let found = simt_compile::parallel(6, &[(); 6], |()| find());
        assert!(
            found.iter().all(|one| *one == find() && one.0.starts_with(&caches[1])),
            "{found:?}"
        );

        write(&found[0].0, "cut short").unwrap();
        assert_eq!(find().1, found[0].1);
    }

    #[test]
    fn a_missing_or_mismatched_source_gives_the_command_that_mends_it() {
        let folder = tempfile::tempdir().unwrap();
        for (core, cause) in
            [(None, "which is not in"), (Some("#![feature(gone)] fn"), "exactly that version")]
        {
            let sysroot =
                toolchain(folder.path(), core).sysroot(Vendor::Amd, &[folder.path().into()]);
            let error = sysroot.err().unwrap().to_string();
            let command = error.lines().last().unwrap().trim();
            assert!(error.contains(cause) && error.contains("Unset SIMT_RUST_SRC"), "{error}");
            assert!(
                command.starts_with("rustup component add rust-src")
                    || command.starts_with("conda install")
            );
        }
    }
}
