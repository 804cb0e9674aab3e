//! The builder for kernels in CUDA or HIP C++.

mod gpu;
mod handles;
mod host;
mod signature;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use simt_compile::{Inputs, Source, fingerprint};
use simt_image::{Target, checksum};
use simt_types::{CompileError, CompileErrorKind, ComputeApi, compile_error};

use crate::cargo::{self, Cargo};
use crate::error::{Error, Result};
use crate::images::Images;
use crate::store::Store;
use crate::{AMD_TARGETS, NVIDIA_TARGETS, targets};

/// Compiles one C++ source for several targets, and writes `NAME.rs` to `OUT_DIR`.
///
/// That file has the static `BUNDLE`, and for each kernel a function that finds it in a module,
/// with the Rust types of its C++ parameters. A change to a kernel's parameters then breaks the
/// build of the code that launches it.
///
/// ```no_run
/// simt_build::CppKernels::new("kernels/fill.cu")
///     .define("TILE", 16)
///     .instantiate("fill<float>")
///     .targets(["sm_90", "compute_75", "gfx1100", "cpu"])
///     .committed("kernels/images")
///     .build();
/// ```
///
/// Paths are relative to the package.
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `build` is called"]
pub struct CppKernels {
    name: String,
    source: Result<Source>,
    targets: Option<Vec<String>>,
    committed: Option<PathBuf>,
    /// Each option follows the target or the back end that it is for.
    target_options: Vec<(String, String)>,
    rust_types: Vec<(String, String)>,
    host_kernels: Option<String>,
    host_globals: Option<String>,
    has_host_code: bool,
    has_handles: bool,
    has_checked_code: bool,
}

impl CppKernels {
    /// Starts a build of the kernels in a file. `NAME` is the file's name without its extension.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self::with(path, Source::from_file(path).map_err(|error| Error::new(error.to_string())))
    }

    /// Starts a build of the kernels in a source, such as one that the build script generated.
    /// `NAME` is the source's name without its folders and extension.
    pub fn from_source(source: Source) -> Self {
        Self::with(&PathBuf::from(source.name()), Ok(source))
    }

    fn with(path: &Path, source: Result<Source>) -> Self {
        Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            source,
            targets: None,
            committed: None,
            target_options: Vec::new(),
            rust_types: Vec::new(),
            host_kernels: None,
            host_globals: None,
            has_host_code: true,
            has_handles: true,
            has_checked_code: false,
        }
    }

    /// Sets `NAME`, for two bundles from files of one name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Names the targets, such as `sm_90`, `compute_75`, `gfx1100` and `cpu`. One that cannot be
    /// built is then an error.
    ///
    /// The default is [`NVIDIA_TARGETS`], [`AMD_TARGETS`] and `cpu`. Of these, one for which this
    /// machine has no compiler is left out with a warning, unless its image is to be committed.
    pub fn targets(self, targets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let targets = targets.into_iter().map(|target| target.as_ref().to_owned());
        Self { targets: Some(targets.collect()), ..self }
    }

    /// Takes the GPU images from a folder that is committed with the source, so that no GPU
    /// compiler is needed. Images that are missing, stale or damaged are an error.
    ///
    /// Building with `SIMT_REBUILD_KERNELS=1` writes the folder. With `SIMT_REBUILD_KERNELS=check`
    /// the build fails unless the compilers give the same bytes again.
    pub fn committed(self, dir: impl Into<PathBuf>) -> Self {
        Self { committed: Some(dir.into()), ..self }
    }

    /// Has the CPU run hand-written kernels, so that no C++ compiler is needed. `expression` is
    /// constant Rust of type `&'static [HostKernel]`, such as `crate::host::KERNELS`; its kernels
    /// must have the names and parameters of those in the source.
    pub fn host_kernels(self, expression: impl Into<String>) -> Self {
        Self { host_kernels: Some(expression.into()), ..self }
    }

    /// Gives [`host_kernels`](Self::host_kernels) their global variables, as a
    /// `&'static [HostGlobal]`. Without host kernels it is an error.
    pub fn host_globals(self, expression: impl Into<String>) -> Self {
        Self { host_globals: Some(expression.into()), ..self }
    }

    /// Leaves `cpu` out of the targets. With [`host_kernels`](Self::host_kernels) it is an error.
    pub fn without_host_code(self) -> Self {
        Self { has_host_code: false, ..self }
    }

    /// Adds the code that a checked CPU device runs, as building with `SIMT_CHECK=1` does.
    pub fn with_checked_code(self) -> Self {
        Self { has_checked_code: true, ..self }
    }

    /// Generates only `BUNDLE`, for kernels that are looked up by name.
    pub fn without_handles(self) -> Self {
        Self { has_handles: false, ..self }
    }

    /// Spells a C++ type in the kernels' handles, as in `rust_type("Pair<float>", "crate::Pair")`.
    /// Without it a struct keeps its name, which must be in scope where `NAME.rs` is included.
    pub fn rust_type(mut self, cpp: impl Into<String>, rust: impl Into<String>) -> Self {
        self.rust_types.push((cpp.into(), rust.into()));
        self
    }

    /// As [`Source::include_dir`].
    pub fn include_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { source: self.source.map(|source| source.include_dir(dir)), ..self }
    }

    /// As [`Source::define`].
    pub fn define(self, name: impl Into<String>, value: impl ToString) -> Self {
        Self { source: self.source.map(|source| source.define(name, value)), ..self }
    }

    /// As [`Source::instantiate`]. The handle of `fill<float>` is `fill_float`.
    pub fn instantiate(self, expression: impl Into<String>) -> Self {
        Self { source: self.source.map(|source| source.instantiate(expression)), ..self }
    }

    /// As [`Source::native_warps`].
    pub fn native_warps(self, has_native_warps: bool) -> Self {
        Self { source: self.source.map(|source| source.native_warps(has_native_warps)), ..self }
    }

    /// As [`Source::option`], for every target.
    pub fn option(self, text: impl Into<String>) -> Self {
        Self { source: self.source.map(|source| source.option(text)), ..self }
    }

    /// As [`Source::option`], for one target or for those of `cuda` or `hip`.
    pub fn option_for(mut self, target: impl Into<String>, text: impl Into<String>) -> Self {
        self.target_options.push((target.into(), text.into()));
        self
    }

    /// Builds the bundle. On failure it prints the reason and ends the build script.
    pub fn build(self) {
        self.try_build().unwrap_or_else(|error| error.exit());
    }

    /// Builds the bundle.
    ///
    /// # Errors
    ///
    /// If the source does not compile, a target cannot be built, committed images will not do,
    /// calls contradict each other, or the build script has already built a bundle of this name.
    pub fn try_build(self) -> Result<(), Error> {
        let cargo = Cargo::from_env()?;
        self.check_calls()?;
        cargo.claiming(&self.name, || self.write_bundle(&cargo))
    }

    /// Refuses calls that would be ignored.
    fn check_calls(&self) -> Result<()> {
        let problem = match (&self.host_kernels, &self.host_globals) {
            (None, Some(_)) => {
                "`host_globals` but no `host_kernels`; name the kernels too, or drop the call and \
                 the CPU gets both from the source"
            }
            (Some(_), _) if !self.has_host_code => {
                "both `host_kernels` and `without_host_code`; drop one of the calls"
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("`{}` has {problem}", self.name)))
    }

    fn write_bundle(&self, cargo: &Cargo) -> Result<()> {
        let (hosts, gpus): (Vec<_>, Vec<_>) =
            self.chosen_targets()?.into_iter().partition(|target| target.api() == ComputeApi::Cpu);
        // Even where it is no target, the host's compiler may be asked for the signatures.
        self.watch(cargo, &[gpus.clone(), targets::parse(&["cpu"])?].concat())?;
        let mut images = match &self.committed {
            Some(dir) => self.committed_images(cargo, dir, &gpus)?,
            None if cargo.docs_host => Images::default(),
            None => gpu::compile(self, cargo, &gpus, self.targets.is_none())?,
        };
        let host = host::build(self, cargo, self.has_host_code && !hosts.is_empty(), &mut images)?;
        if images.images.is_empty() && host.is_empty && !cargo.docs_host {
            return Err(Error::new(format!(
                "no target of `{}` can be built, because this machine has no kernel compiler; \
                 install NVRTC, hiprtc or a C++ compiler",
                self.name
            )));
        }

        let inputs = Inputs::gather(&self.source.clone()?, ComputeApi::Cpu)?;
        let scanned = inputs.written_params(&[images.kernels(), host.compiled].concat());
        let written = signature::written_params(scanned, &images.signatures);

        let code = format!(
            "// Generated by simt-build.\n\n{items}\n\
             /// The kernels, compiled for every target.\n\
             #[allow(unsafe_code)]\n\
             pub static BUNDLE: ::simt::Bundle = {{\n\
             const IMAGES: &[::simt::BundleImage] = &{array};\n\
             let (kernels, globals) = ({kernels}, {globals});\n\
             // SAFETY: compilers made the images from one source, which the host's kernels match.\n\
             unsafe {{ ::simt::Bundle::new(IMAGES, kernels).with_host_globals(globals).with_aliases(&{aliases:?}){checked} }}\n\
             .with_written_params(&{written:?})\n\
             }};\n{handles}",
            items = host.items,
            array = images.emit(cargo, &self.name, "::simt")?,
            kernels = host.kernels,
            globals = host.globals,
            checked = host.checked,
            aliases = images.aliases,
            handles = handles::generate(&images.signatures, &self.rust_types)?,
        );
        cargo::write_if_changed(&cargo.out_dir.join(format!("{}.rs", self.name)), code.as_bytes())
    }

    fn chosen_targets(&self) -> Result<Vec<Target>> {
        if self.name.is_empty() || self.name.contains(['/', '\\']) {
            return Err(Error::new(format!("{:?} cannot name a bundle's files", self.name)));
        }
        for (scope, _) in
            self.target_options.iter().filter(|(scope, _)| scope != "cuda" && scope != "hip")
        {
            targets::parse(&[scope])?;
        }
        match &self.targets {
            Some(names) => targets::parse(names),
            None => targets::parse(&[NVIDIA_TARGETS, AMD_TARGETS, &["cpu"]].concat()),
        }
    }

    fn source_for(&self, target: &Target) -> Result<Source> {
        let applies = |scope: &str| scope == target.api().name() || is_named(scope, target);
        let options = self.target_options.iter().filter(|(scope, _)| applies(scope));
        Ok(options.fold(self.source.clone()?, |source, (_, option)| source.option(option)))
    }

    fn committed_images(&self, cargo: &Cargo, dir: &Path, gpus: &[Target]) -> Result<Images> {
        let mut prints = HashMap::new();
        let sources = gpus.iter().map(|target| self.source_for(target));
        for source in sources.chain([self.source.clone()]) {
            if let Entry::Vacant(place) = prints.entry(source?) {
                let print = fingerprint(place.key())
                    .map_err(|e| compile_error::about(e, place.key().name(), ""))?;
                place.insert(print);
            }
        }
        let store = Store {
            cargo,
            dir,
            name: &self.name,
            abi: None,
            warps: Some(if self.source.clone()?.has_native_warps() { "native" } else { "32" }),
            fingerprint: self.fingerprint(gpus, |source| prints[source].whole)?,
            partial_fingerprint: Some(
                self.fingerprint(gpus, |source| prints[source].without_hidden)?,
            ),
            targets: gpus,
        };
        store.obtain(|| match prints.values().find_map(|print| print.unfollowed.as_ref()) {
            None => gpu::compile(self, cargo, gpus, false),
            Some(place) => Err(Error::new(format!(
                "{place}: only the compiler can tell which header this includes, so a change to it \
                 would leave the committed images stale; name each header in a branch of an `#if`"
            ))),
        })
    }

    /// Hashes the inputs of the GPU targets, in whatever order those are named.
    fn fingerprint(&self, gpus: &[Target], hash: impl Fn(&Source) -> u128) -> Result<u128> {
        let common = self.source.clone()?;
        let mut all = (u128::from(!self.has_handles) << 1) ^ hash(&common);
        for target in gpus {
            let source = self.source_for(target)?;
            // An optional target counts only with an option of its own, since a folder may lack it.
            let has_own = self.target_options.iter().any(|(scope, _)| is_named(scope, target));
            if source != common && (has_own || !targets::is_optional(target, gpus)) {
                all ^= u128::from(checksum(format!("{target} {:032x}", hash(&source)).as_bytes()));
            }
        }
        Ok(all)
    }

    /// Has Cargo watch what each target includes, which its options and its back end decide.
    fn watch(&self, cargo: &Cargo, targets: &[Target]) -> Result<()> {
        let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
        let mut seen = HashSet::new();
        for target in targets {
            let source = self.source_for(target)?;
            if seen.insert((source.clone(), target.api())) {
                let about = |error: CompileError| compile_error::about(error, source.name(), "");
                let inputs = Inputs::gather(&source, target.api()).map_err(about)?;
                files.extend(fingerprint(&source).map_err(about)?.hidden_files);
                files.extend(inputs.paths().map(Path::to_owned));
                folders.extend(inputs.folders_searched().iter().cloned());
            }
        }
        files.iter().for_each(|file| cargo::watch(file));
        // A folder that is missing, or that holds the build's own output, would always look changed.
        let out_dir = cargo.out_dir.canonicalize().unwrap_or_default();
        let folders =
            folders.iter().filter_map(|dir| cargo.manifest_dir.join(dir).canonicalize().ok());
        folders.filter(|dir| !out_dir.starts_with(dir)).for_each(|dir| cargo::watch(&dir));
        Ok(())
    }
}

fn is_named(name: &str, target: &Target) -> bool {
    name.parse().as_ref() == Ok(target)
}

/// Returns whether the fault lies with this machine's compilers, and not with the source.
fn lacks_compiler(error: &CompileError) -> bool {
    matches!(error.kind(), CompileErrorKind::Unavailable | CompileErrorKind::UnsupportedTarget)
}
