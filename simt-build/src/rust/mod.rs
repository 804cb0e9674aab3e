//! Kernels written in Rust: their builder, and the steps from source to images.
//!
//! A second cargo compiles them to bitcode, once for each vendor, over a `core` that is built for
//! the purpose. For each target, that is linked with the glue and optimised. `#[kernel]` finds the result through a
//! listing whose path is in the environment.

mod amd;
mod bitcode;
mod bitreader;
mod bitstream;
mod calls;
mod casts;
mod compile;
mod dependencies;
mod dependent_launch;
mod glue;
mod half;
mod hoist;
mod ir;
mod library;
mod link;
mod manifest;
mod nvidia;
mod ptx;
mod remainder;
mod stack;
mod statics;
mod system;
mod toolchain;
mod wrapper;

use std::path::{Path, PathBuf};
use std::{env, fs};

use simt_image::{Target, checksum};
use simt_types::ComputeApi;

pub(crate) use self::dependencies::Dependency;
use self::manifest::{Dependencies, Manifest};
use crate::cargo::{self, Cargo, write_if_changed};
use crate::error::{Error, Result};
use crate::images::Images;
use crate::store::Store;
use crate::targets::{self, AMD_TARGETS};

/// The version of what a handle and an image agree on: how `#[kernel]` passes parameters and lays
/// out shared memory, the signature's hash, and the status word. Users have committed images of
/// every earlier version, so simt must go on running those.
///
/// Version 2 adds the last parameter of `simt_abi::report`, the checks of the stack, and
/// `simt_abi::print`.
const KERNEL_ABI: u32 = 2;

/// The oldest of NVIDIA's targets, and the only one that images of version 1 have.
const OLDEST_PTX: &str = "compute_70";
const NVIDIA_DEFAULTS: &[&str] = &[OLDEST_PTX, "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];

/// Compiles the `#[kernel]` functions of a module, or of the whole package, for GPUs. Their handles
/// find the images by themselves.
///
/// ```no_run
/// // build.rs
/// simt_build::RustKernels::module("src/kernels.rs").build();
/// ```
///
/// It needs the toolchain's `rust-src`, and no GPU, SDK or nightly compiler: it runs the package's
/// own rustc with `RUSTC_BOOTSTRAP=1`.
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `build` is called"]
pub struct RustKernels {
    is_package: bool,
    modules: Vec<PathBuf>,
    dependencies: Vec<String>,
    targets: Option<Vec<String>>,
    stack_bytes: Option<u32>,
    committed: Option<PathBuf>,
}

impl RustKernels {
    /// Starts a build of the kernels in one module and its submodules, by the path of its file in
    /// the package. The module may use `core` and `simt_kernel`.
    pub fn module(path: impl Into<PathBuf>) -> Self {
        Self { is_package: false, ..Self::package() }.and_module(path)
    }

    /// Starts a build of the kernels in the package's library, which must be `no_std`. It may use
    /// all of the package's dependencies but `simt`, and they must be `no_std` too.
    pub fn package() -> Self {
        Self {
            is_package: true,
            modules: Vec::new(),
            dependencies: Vec::new(),
            targets: None,
            stack_bytes: None,
            committed: None,
        }
    }

    /// Adds a module, such as one of types that the host uses too. The modules see each other as
    /// `super::NAME` and `crate::NAME`. After [`package`](Self::package) it is an error.
    pub fn and_module(mut self, path: impl Into<PathBuf>) -> Self {
        self.modules.push(path.into());
        self
    }

    /// Lets the modules use one of the package's dependencies, which must be `no_std`. After
    /// [`package`](Self::package) it is an error.
    pub fn dependency(mut self, name: impl Into<String>) -> Self {
        self.dependencies.push(name.into());
        self
    }

    /// Builds for these targets alone; the CPU needs none. Each of NVIDIA's, from `sm_70` on, gives
    /// PTX for that card and later ones. An `sm_` also gives a cubin, if `ptxas` is installed.
    ///
    /// The default is `compute_70`, `sm_75`, `sm_80`, `sm_90`, `sm_100`, `sm_120` and
    /// [`AMD_TARGETS`].
    pub fn targets(self, targets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            targets: Some(targets.into_iter().map(|name| name.as_ref().into()).collect()),
            ..self
        }
    }

    /// Sets how much of a GPU thread's stack its recursive and indirect calls may take, from 1 KiB
    /// to 96 KiB. A thread that needs more panics. The default is 8 KiB.
    ///
    /// A device that loads a kernel with such calls sets this aside for each thread that it can hold.
    pub fn stack_bytes(self, bytes: u32) -> Self {
        Self { stack_bytes: Some(bytes), ..self }
    }

    /// Takes the images from this folder of the package, so that `rust-src` is not needed. Images
    /// that are missing, stale or damaged are an error.
    ///
    /// Building with `SIMT_REBUILD_KERNELS=1` writes the folder. With `SIMT_REBUILD_KERNELS=check`
    /// the build fails unless the compiler gives the same bytes again.
    pub fn committed(self, dir: impl Into<PathBuf>) -> Self {
        Self { committed: Some(dir.into()), ..self }
    }

    /// Builds the images. On failure it prints the reason and ends the build script.
    pub fn build(self) {
        self.try_build().unwrap_or_else(|error| error.exit());
    }

    /// Builds the images.
    ///
    /// # Errors
    ///
    /// If the kernels do not compile for a target, `rust-src` is missing, committed images will not
    /// do, calls contradict each other, or the build script has already built a module of this name.
    pub fn try_build(self) -> Result<(), Error> {
        // The package is itself a dependency of kernels that are being compiled.
        if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "nvptx64" || arch == "amdgpu")
        {
            return Ok(());
        }
        self.check_calls()?;
        let (cargo, name) = (Cargo::from_env()?, self.name()?);
        cargo.claiming(&name, || self.write_images(&cargo, &name))
    }

    /// Refuses calls that are out of range, would be ignored, or would leave the package's own kernels out.
    fn check_calls(&self) -> Result<()> {
        if let Some(bytes) = self.stack_bytes.filter(|bytes| !stack::LIMITS.contains(bytes)) {
            let (least, most) = stack::LIMITS.into_inner();
            return Err(Error::new(format!("`stack_bytes` takes {least} to {most}, not {bytes}")));
        }
        let call = match (&*self.modules, &*self.dependencies) {
            ([_, ..], _) if self.is_package => "and_module",
            (_, [_, ..]) if self.is_package => "dependency",
            _ => return Ok(()),
        };
        Err(Error::new(format!(
            "`{call}` cannot follow `RustKernels::package()`, which compiles the whole library with \
             its dependencies; drop the call, or start with `RustKernels::module`"
        )))
    }

    fn write_images(&self, cargo: &Cargo, name: &str) -> Result<()> {
        let targets = self.gpu_targets()?;
        let compile = || {
            let mut images = compile::images(self, cargo, name, &targets)?;
            images.features = features_in_use(cargo, &images.sources);
            images.dependencies = Some(self.resolve_dependencies(cargo, name)?);
            Ok(images)
        };
        let images = match &self.committed {
            Some(dir) => {
                let (dir, fingerprint) = (cargo.manifest_dir.join(dir), self.fingerprint());
                let store = Store {
                    cargo,
                    dir: &dir,
                    name,
                    abi: Some(KERNEL_ABI),
                    warps: None,
                    fingerprint,
                    partial_fingerprint: None,
                    targets: &targets,
                };
                let images = store.obtain(compile)?;
                let (stored, now) = (&images.features, &features_in_use(cargo, &images.sources));
                if stored != now {
                    let problem = format!("need the features {stored:?}, and {now:?} are on");
                    return Err(store.refuse(&problem));
                }
                self.check_dependencies(&store, images.dependencies.as_deref())?;
                images
            }
            None if cargo.docs_host => Images::default(),
            None => compile()?,
        };
        announce(cargo, name, &images)
    }

    fn wanted(&self) -> Dependencies<'_> {
        if self.is_package { Dependencies::All } else { Dependencies::Named(&self.dependencies) }
    }

    fn resolve_dependencies(&self, cargo: &Cargo, name: &str) -> Result<Vec<Dependency>> {
        let user = Manifest::read(&cargo.manifest_dir)?;
        let device = user.for_device("simt-device", &user.library(), &self.wanted())?;
        let folder = cargo.out_dir.join(format!("{name}-dependencies"));
        dependencies::resolve(cargo, &user, (&device, &features(cargo)), &folder)
    }

    /// Refuses committed images that were made from other versions or features of a dependency.
    fn check_dependencies(&self, store: &Store<'_>, stored: Option<&[Dependency]>) -> Result<()> {
        let Some(stored) = stored else {
            if self.is_package || !self.dependencies.is_empty() {
                let problem = "do not say which dependencies they were made from, so an update of \
                               one cannot be noticed";
                cargo::warn(&store.refuse(problem).to_string());
            }
            return Ok(());
        };
        // Documentation runs no kernel, and its host has no network.
        if store.cargo.docs_host {
            return Ok(());
        }
        let now = self.resolve_dependencies(store.cargo, store.name)?;
        match dependencies::difference(stored, &now, store.cargo) {
            Some(difference) => Err(store.refuse(&format!("are stale: they {difference}"))),
            None => Ok(()),
        }
    }

    /// Returns the target of each image, with the PTX of an `sm_` before it.
    fn gpu_targets(&self) -> Result<Vec<Target>> {
        let wanted = match &self.targets {
            Some(names) => targets::parse(names)?,
            None => targets::parse(&[NVIDIA_DEFAULTS, AMD_TARGETS].concat())?,
        };
        let of = |api| wanted.iter().filter(move |target| target.api() == api);
        if let Some(old) = of(ComputeApi::Cuda).find(|target| target.capability() < 70) {
            return Err(Error::new(format!(
                "Rust kernels need sm_70 or later, and {old} is a target"
            )));
        }
        let nvidia = of(ComputeApi::Cuda).flat_map(|card| [nvidia::ptx_target(card), card.clone()]);
        let mut all = Vec::new();
        for target in nvidia.chain(of(ComputeApi::Hip).cloned()) {
            if !all.contains(&target) {
                all.push(target);
            }
        }
        Ok(all)
    }

    /// Returns the start of the images' file names.
    fn name(&self) -> Result<String> {
        let stem = self.modules.first().map_or(Ok("lib"), |path| module_name(path))?;
        Ok(format!("{stem}-rs"))
    }

    /// Returns what images depend on besides their sources, features, dependencies and
    /// [`KERNEL_ABI`].
    fn fingerprint(&self) -> u128 {
        let modules = self.modules.iter().map(|path| path.to_string_lossy().replace('\\', "/"));
        let mut settings = vec![Vec::from_iter(modules).join("\t"), self.dependencies.join("\t")];
        settings.extend(self.stack_bytes.map(|bytes| bytes.to_string()));
        checksum(settings.join("\n").as_bytes()).into()
    }
}

/// Returns which of `wanted` a committed folder must have, given what it holds. It may have been
/// written without `ptxas`, and one of version 1 has the same PTX for any of NVIDIA's targets.
pub(crate) fn targets_to_commit(wanted: &[Target], stored: &Images) -> Vec<Target> {
    let (mut nvidia, amd): (Vec<_>, Vec<_>) =
        wanted.iter().cloned().partition(|target| target.api() == ComputeApi::Cuda);
    nvidia.retain(|target| target.is_ptx() || stored.targets().contains(target));
    if stored.dependencies.is_none() && !nvidia.is_empty() {
        nvidia = Vec::from_iter(OLDEST_PTX.parse());
    }
    [nvidia, amd].concat()
}

/// Returns the name of the module that a file holds.
fn module_name(path: &Path) -> Result<&str> {
    let named = if path.ends_with("mod.rs") { path.parent() } else { Some(path) };
    let is_name = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    named
        .and_then(|path| path.file_stem()?.to_str())
        .filter(is_name)
        .ok_or_else(|| Error::new(format!("{} is not named as a module's file is", path.display())))
}

/// Returns the package's features that are on, but for `std`.
fn features(cargo: &Cargo) -> Vec<String> {
    cargo.features.iter().filter(|name| *name != "std").cloned().collect()
}

/// Returns the enabled features that the sources name. Others cannot make images stale.
fn features_in_use(cargo: &Cargo, sources: &[PathBuf]) -> Vec<String> {
    let read = |source| fs::read_to_string(cargo.manifest_dir.join(source)).ok();
    let text = String::from_iter(sources.iter().filter_map(read));
    let mut named = features(cargo);
    named.retain(|feature| text.contains(&format!("\"{feature}\"")));
    named.sort();
    named
}

/// Writes the images and their listing, for `#[kernel]` to find.
fn announce(cargo: &Cargo, name: &str, images: &Images) -> Result<()> {
    let (array, listing) =
        (cargo.out_dir.join(format!("{name}.rs")), cargo.out_dir.join(format!("{name}.txt")));
    write_if_changed(
        &array,
        images.emit(cargo, name, "::simt_kernel::__private::simt")?.as_bytes(),
    )?;
    let mut lines = format!("{}\n", array.display());
    for source in &images.sources {
        cargo::watch(source);
        let path = cargo.manifest_dir.join(source);
        lines += &format!("{}\n", path.canonicalize().unwrap_or(path).display());
    }
    lines.extend(images.without_statics.iter().map(|symbol| format!("no-statics\t{symbol}\n")));
    write_if_changed(&listing, lines.as_bytes())?;
    println!(
        "cargo::rustc-env=SIMT_RUST_KERNELS_{}={}",
        system::short_hash(&listing),
        listing.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests;
