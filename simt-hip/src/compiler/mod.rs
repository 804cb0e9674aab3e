//! Compiles C++ with hiprtc, which is given only targets that it is known to survive.

mod load;

use std::sync::OnceLock;

use simt_core::ComputeApi;
use simt_core::compile::{CompileError, Compiler, Goal, Installed, Output, Unit};
use simt_core::image::Target;
use simt_core::library::{HIP, HIPRTC};

use load::Worker;
pub use load::{COMGR_DECLARATIONS, DECLARATIONS};

/// AMD's compiler, which is looked for on first use.
pub fn compiler() -> &'static dyn Compiler {
    &Hiprtc
}

/// The oldest version of code object that suits a target: 4 for the cards that ROCm 5.2 knows.
pub fn code_object_version(target: &Target) -> u32 {
    match target.capability() {
        _ if target.to_string().contains("generic") => 6,
        ..90_400 | 100_000..110_000 => 4,
        _ => 5,
    }
}

#[derive(Debug)]
struct Hiprtc;

fn installed() -> Result<&'static Installed<Worker>, CompileError> {
    static INSTALLED: OnceLock<Result<Installed<Worker>, CompileError>> = OnceLock::new();
    let variables = [
        "HIPRTC_COMPILE_OPTIONS_APPEND",
        "HIPRTC_LINK_OPTIONS_APPEND",
        "AMD_COMGR_DRIVER_OPTIONS_APPEND",
    ];
    let find = || Installed::find(HIPRTC, Some(HIP), &variables);
    INSTALLED.get_or_init(find).as_ref().map_err(Clone::clone)
}

impl Compiler for Hiprtc {
    fn api(&self) -> ComputeApi {
        ComputeApi::Hip
    }

    fn prelude(&self) -> &'static str {
        include_str!("prelude.h")
    }

    fn identity(&self) -> Result<String, CompileError> {
        Ok(installed()?.identity())
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        let target = goal
            .target
            .parse::<Target>()
            .map_err(|e| CompileError::unsupported_target(e.to_string()))?;
        let name = target.to_string();
        let hiprtc = installed()?
            .choose(Worker::start, |hiprtc| hiprtc.check_target(&name).map(|()| hiprtc))?;

        let has_new_runtime = goal.driver.is_some_and(|driver| driver.major >= 6);
        let version = code_object_version(&target).max(if has_new_runtime { 5 } else { 4 });
        let mut options = vec![
            format!("--offload-arch={name}"),
            format!("-mcode-object-version={version}"),
            // Without this a hash of a temporary path gets into the code.
            "-fuse-cuid=none".to_owned(),
        ];
        options.extend(unit.options.iter().map(|option| match option.as_str() {
            // Clang's -ffast-math would also assume away infinities and NaNs, which CUDA's does not.
            "--use_fast_math" | "-use_fast_math" => "-funsafe-math-optimizations".to_owned(),
            _ => option.clone(),
        }));
        let output = hiprtc.compile(unit.clone(), options)?;

        // The runtime would launch these on loading and unloading the module.
        if self.kernel_symbols(&output.code).iter().any(|name| name.starts_with("amdgcn.device.")) {
            return Err(CompileError::rejected(
                "error: the source has a constructor, a destructor or a dynamic initialiser, and \
                 loading a module must run no code",
            ));
        }
        Ok(Output { target: name, ..output })
    }
}
