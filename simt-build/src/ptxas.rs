//! NVIDIA's assembler, which a build uses if it is installed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use simt_image::Target;

use crate::cargo;

/// The versions of PTX that are worth trying, oldest first. Each came with a common driver.
pub(crate) const VERSIONS: [f32; 7] = [7.0, 7.8, 8.0, 8.4, 8.7, 8.8, 9.0];

pub(crate) struct Ptxas(PathBuf);

impl Ptxas {
    /// Looks in NVRTC's toolkit, in one that a variable names, and then on the `PATH`.
    pub fn find() -> Option<Self> {
        cargo::variable("SIMT_NVRTC_LIBRARY");
        let named = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].map(cargo::variable);
        let roots = simt_compile::nvrtc::toolkit_roots().into_iter();
        let roots = roots.chain(named.into_iter().flatten().map(PathBuf::from));
        // It is not watched, since editors and shells that differ in it would keep rebuilding.
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = roots.map(|root| root.join("bin")).chain(env::split_paths(&path));
        let name = format!("ptxas{}", env::consts::EXE_SUFFIX);
        folders.map(|folder| folder.join(&name)).find(|program| program.is_file()).map(Self)
    }

    /// Returns whether the PTX is valid for `target`, or else why not. It is written to `file`.
    pub fn check(&self, ptx: &str, target: &Target, file: &Path) -> Result<(), String> {
        // CUDA 13 reads PTX for older cards, and has no name for them. A `compute_` makes no code.
        let name = target.to_string().replace("sm", "compute");
        self.run(ptx, if target.capability() < 75 { "compute_75" } else { &name }, file)
    }

    /// Returns the cubin for an `sm_` target, or else why not. The PTX is written to `file`.
    pub fn assemble(&self, ptx: &str, target: &Target, file: &Path) -> Result<Vec<u8>, String> {
        self.run(ptx, &target.to_string(), file)?;
        fs::read(file.with_extension("cubin")).map_err(|error| format!("it left no cubin: {error}"))
    }

    fn run(&self, ptx: &str, arch: &str, file: &Path) -> Result<(), String> {
        let failure = |error| format!("cannot run {}: {error}", self.0.display());
        fs::write(file, ptx).map_err(failure)?;
        // A cubin notes its command line, which must hold no path of this machine.
        let name = Path::new(file.file_name().unwrap_or_default());
        let mut command = Command::new(&self.0);
        command.current_dir(file.parent().unwrap_or(file)).arg(format!("-arch={arch}"));
        let output = command.arg("-o").arg(name.with_extension("cubin")).arg(name).output();
        match output.map_err(failure)? {
            output if output.status.success() => Ok(()),
            output => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        }
    }
}

/// Returns the version that PTX is marked with, and a function that marks it with another.
pub(crate) fn version_of(ptx: &str) -> Option<(f32, impl Fn(f32) -> String)> {
    let (head, rest) = ptx.split_once(".version ")?;
    let (own, rest) = rest.split_once('\n')?;
    let marked = move |version: f32| format!("{head}.version {version:.1}\n{rest}");
    Some((own.trim().parse().ok()?, marked))
}
