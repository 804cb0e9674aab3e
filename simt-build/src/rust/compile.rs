//! Takes one set of kernels through the compiler, for each of its targets.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use simt_compile::{cache_root, parallel};
use simt_image::Target;
use simt_types::ComputeApi;

use super::amd::Amd;
use super::library::Package;
use super::link::Linker;
use super::manifest::Manifest;
use super::nvidia::Nvidia;
use super::system::{lock, relative, short_hash};
use super::toolchain::{Toolchain, Vendor};
use super::{RustKernels, features, half, module_name, stack, statics, wrapper};
use crate::cargo::{self, Cargo, write_if_changed};
use crate::error::{Error, Result};
use crate::images::Images;

pub(super) fn images(
    kernels: &RustKernels,
    cargo: &Cargo,
    name: &str,
    targets: &[Target],
) -> Result<Images> {
    let targets_of = |vendor| {
        let api = if vendor == Vendor::Amd { ComputeApi::Hip } else { ComputeApi::Cuda };
        Vec::from_iter(targets.iter().filter(|target| target.api() == api))
    };
    let mut vendors = vec![Vendor::Nvidia, Vendor::Amd];
    vendors.retain(|&vendor| !targets_of(vendor).is_empty());
    let toolchain = Toolchain::find()?;
    for &vendor in &vendors {
        toolchain.check_targets(vendor, &targets_of(vendor))?;
    }

    let work = work_folder(cargo);
    let origin = &cargo.manifest_dir;
    // The name reaches the images, so it says nothing of where the package is.
    let crate_name = format!("kernels_{}", short_hash((env::var("CARGO_PKG_NAME").ok(), name)));
    let folder = work.join(&crate_name);
    let user_manifest = Manifest::read(origin)?;
    let root =
        if kernels.modules.is_empty() { user_manifest.library() } else { folder.join("lib.rs") };
    let manifest = user_manifest.for_device(&crate_name, &root, &kernels.wanted())?;
    let root_text = root_of_modules(origin, &kernels.modules)?;

    let caches = Vec::from_iter(
        cache_root().map(|root| root.join("rust")).into_iter().chain([work.clone()]),
    );
    let sysroots = parallel(cargo.jobs(), &vendors, |&vendor| toolchain.sysroot(vendor, &caches));

    let _lock = lock(&folder)?;
    write_if_changed(&folder.join("lib.rs"), root_text.as_bytes())?;
    write_if_changed(&folder.join("Cargo.toml"), manifest.to_string().as_bytes())?;
    user_manifest.copy_lock_file(&cargo.out_dir, &folder)?;

    let half = half::edited_copy(cargo, &user_manifest, (&work, &folder.join("half")))?;
    let (target_dir, features) = (work.join("target"), features(cargo));
    let package = Package {
        name: &crate_name,
        manifest: &manifest,
        folder: &folder,
        root: &root,
        origin,
        target_dir: &target_dir,
        features: &features,
        half: half.as_deref(),
        wrapper: &wrapper::build(&toolchain, &work)?,
    };
    let mut images = Images::default();
    for sysroot in sysroots {
        let sysroot = sysroot?;
        let library = package.compile(&sysroot)?;
        let linker = Linker {
            toolchain: &toolchain,
            sysroot: &sysroot,
            library: &library,
            folder: &folder,
            stack_limit: kernels.stack_bytes.unwrap_or(stack::DEFAULT_LIMIT),
        };
        let (program, targets) = (linker.program()?, targets_of(sysroot.vendor));
        let mut without_statics = statics::kernels_without_any(&program.ir);
        if !images.images.is_empty() {
            without_statics.retain(|kernel| images.without_statics.contains(kernel));
        }
        images.without_statics = without_statics;
        let compiled = match sysroot.vendor {
            Vendor::Nvidia => {
                let nvidia = Nvidia::new(&linker, &program)?;
                let ptx = Vec::from_iter(targets.iter().filter(|target| target.is_ptx()));
                parallel(cargo.jobs(), &ptx, |target| nvidia.images(target, &targets))
            }
            Vendor::Amd => {
                let amd = Amd::new(&linker, &program)?;
                parallel(cargo.jobs(), &targets, |target| Ok(vec![amd.image(target)?]))
            }
        };
        for of_target in compiled {
            images.images.extend(of_target?);
        }
        for source in library.sources.iter().filter(|source| !source.starts_with(&work)) {
            cargo::watch(source);
            images.sources.extend(users_source(origin, source, cargo));
        }
    }
    images.sources.sort();
    images.sources.dedup();
    Ok(images)
}

/// Returns the work folder. It is beside cargo's `build` folder, where all packages and all runs of
/// a script share what the second cargo has built, and `cargo clean` removes it.
fn work_folder(cargo: &Cargo) -> PathBuf {
    let build = cargo.out_dir.ancestors().take(4).find(|folder| folder.ends_with("build"));
    build.and_then(Path::parent).unwrap_or(&cargo.out_dir).join("simt-rust")
}

/// Returns a crate root that holds the modules. Naming a file's folder, and not the file, keeps the
/// rules by which its own submodules are found.
fn root_of_modules(origin: &Path, modules: &[PathBuf]) -> Result<String> {
    let mut root = String::from("#![no_std]\n");
    for (index, module) in modules.iter().enumerate() {
        let (file, name) = (origin.join(module), module_name(module)?);
        fs::metadata(&file).map_err(|error| Error::io("read", &file, error))?;
        let folder =
            file.ancestors().nth(if file.ends_with("mod.rs") { 2 } else { 1 }).unwrap_or(origin);
        let folder = folder.to_string_lossy();
        root += &format!(
            "#[path = {folder:?}]\n\
             mod parent_{index} {{ pub(crate) use super::*; pub mod r#{name}; }}\n\
             pub use parent_{index}::r#{name};\n"
        );
    }
    Ok(root)
}

/// Returns a source's path from the package, unless it is generated or part of simt.
fn users_source(origin: &Path, source: &Path, cargo: &Cargo) -> Option<PathBuf> {
    let (path, source) = (relative(origin, source)?, source.canonicalize().ok()?);
    let is_simt = |part: Component<'_>| {
        ["simt-abi", "simt-kernel", "simt-macros"].iter().any(|name| part.as_os_str() == *name)
    };
    let is_generated = cargo.out_dir.canonicalize().is_ok_and(|out| source.starts_with(out));
    (!is_generated && (path.is_absolute() || !path.components().any(is_simt))).then_some(path)
}
