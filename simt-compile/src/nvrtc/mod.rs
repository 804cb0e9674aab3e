//! Compiles C++ with NVRTC, and chooses among its versions and their targets.

use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;

use simt_image::Target;
use simt_loader::{Declarations, Library, NVRTC, symbols};
use simt_types::{CompileError, ComputeApi, Version, compile_error};

use crate::rtc::{Calls, Getter, Handle, STACK_BYTES, Strings};
use crate::{Compiler, Goal, Installed, Output, Unit};

symbols! {
    struct Symbols;
    fn nvrtcVersion(major: *mut i32, minor: *mut i32);
    fn nvrtcGetNumSupportedArchs(count: *mut i32);
    fn nvrtcGetSupportedArchs(archs: *mut i32);
    fn nvrtcGetErrorString(status: i32) -> *const c_char;
    fn nvrtcCreateProgram(
        program: *mut Handle, text: *const c_char, name: *const c_char,
        count: i32, headers: Strings, names: Strings,
    );
    fn nvrtcDestroyProgram(program: *mut Handle);
    fn nvrtcAddNameExpression(program: Handle, expression: *const c_char);
    fn nvrtcCompileProgram(program: Handle, count: i32, options: Strings);
    fn nvrtcGetLoweredName(program: Handle, expression: *const c_char, symbol: *mut *const c_char);
    fn nvrtcGetProgramLogSize(program: Handle, bytes: *mut usize);
    fn nvrtcGetProgramLog(program: Handle, log: *mut u8);
    fn nvrtcGetPTXSize(program: Handle, bytes: *mut usize);
    fn nvrtcGetPTX(program: Handle, ptx: *mut u8);
    fn nvrtcGetCUBINSize(program: Handle, bytes: *mut usize);
    fn nvrtcGetCUBIN(program: Handle, cubin: *mut u8);
}

/// What simt assumes of `nvrtc.h`.
pub const DECLARATIONS: Declarations =
    Declarations { functions: Symbols::FUNCTIONS, constants: &[], structs: &[] };

/// Stands for this module's own code in the cache's key.
const CODE_HASH: u64 = crate::key::hash_of_files!["mod.rs"];

/// Returns the folders that the toolkit of each NVRTC may be in.
pub fn toolkit_roots() -> Vec<PathBuf> {
    let paths = installed().into_iter().flat_map(Installed::paths);
    let paths = paths.flat_map(|path| [path.to_owned(), path.canonicalize().unwrap_or_default()]);
    paths
        .flat_map(|path| Vec::from_iter(path.ancestors().skip(2).take(2).map(Path::to_owned)))
        .collect()
}

#[derive(Debug)]
pub(crate) struct Nvrtc;

fn installed() -> Result<&'static Installed<Loaded>, CompileError> {
    static INSTALLED: OnceLock<Result<Installed<Loaded>, CompileError>> = OnceLock::new();
    INSTALLED.get_or_init(|| Installed::find(NVRTC, None, &[])).as_ref().map_err(Clone::clone)
}

impl Compiler for Nvrtc {
    fn api(&self) -> ComputeApi {
        ComputeApi::Cuda
    }

    fn extension(&self, target: &Target) -> &'static str {
        if target.is_ptx() { "ptx" } else { "cubin" }
    }

    fn prelude(&self) -> &'static str {
        concat!(include_str!("prelude/warp.h"), include_str!("../warp/from_shuffles.h"))
    }

    fn identity(&self) -> Result<String, CompileError> {
        Ok(format!("{CODE_HASH} {}", installed()?.identity()))
    }

    fn toolkit_include_dirs(&self) -> Vec<PathBuf> {
        let dirs = toolkit_roots().into_iter().map(|root| root.join("include"));
        // A folder that is shared with the system's own headers is of no use.
        let dirs =
            dirs.filter(|dir| dir.join("cuda_fp16.h").is_file() && !dir.join("stdio.h").exists());
        // From CUDA 13 on, the C++ libraries have a folder of their own.
        dirs.flat_map(|dir| [dir.clone(), dir.join("cccl")]).filter(|dir| dir.is_dir()).collect()
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        let wanted = goal
            .target
            .parse::<Target>()
            .map_err(|e| compile_error::unsupported_target(e.to_string()))?;
        let choose = |exactly| {
            installed()?.choose(Loaded::open, |nvrtc| {
                Ok((nvrtc, nvrtc.release.target(&wanted, goal.driver, exactly)?))
            })
        };
        let (nvrtc, target) = choose(true).or_else(|_| choose(goal.driver.is_none()))?;

        // As in HIP's and the host's compilers, a constexpr function needs no `__device__`.
        let mut options = vec![format!("-arch={target}"), "-default-device".to_owned()];
        options.extend(unit.options.iter().filter_map(|option| match option.as_str() {
            "-ffast-math" => Some("--use_fast_math".to_owned()),
            "-O1" | "-O2" | "-O3" => None,
            _ => Some(option.clone()),
        }));
        let is_ptx = target.starts_with("compute_");
        // SAFETY: `open` took the calls and both getters from one library.
        let compile = || unsafe {
            nvrtc.calls.compile(unit, options, if is_ptx { nvrtc.ptx } else { nvrtc.cubin })
        };
        let thread = thread::Builder::new().stack_size(STACK_BYTES);
        let mut output =
            thread::scope(|scope| thread.spawn_scoped(scope, compile).map(|t| t.join()))
                .map_err(|e| compile_error::unavailable(format!("no thread can be started: {e}")))?
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if is_ptx {
            output.code.pop_if(|last| *last == 0);
        }
        if output.code.is_empty() {
            return Err(compile_error::rejected(
                "with these options NVRTC makes no code that can be loaded",
            ));
        }
        // NVRTC looks in the working folder, and does not tell what it read if it found a header.
        let tried = Vec::from_iter(unit.unresolved.iter().map(PathBuf::from));
        let outside_files = Some(tried).filter(|tried| !tried.iter().any(|file| file.is_file()));
        Ok(Output { target, outside_files, ..output })
    }
}

#[derive(Debug)]
struct Loaded {
    release: Release,
    calls: Calls,
    ptx: Getter,
    cubin: Getter,
}

impl Loaded {
    fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: a library with NVRTC's symbols has NVRTC's signatures.
        let symbols = unsafe { Symbols::load(&Library::open(path)?)? };
        let loaded = Self::new(&symbols).ok_or("it does not give its version and targets")?;
        // Older versions ask the loader for this by name, wherever they are themselves.
        let Version { major, minor } = loaded.release.version;
        let builtins = match cfg!(windows) {
            true => format!("nvrtc-builtins64_{major}{minor}.dll"),
            false => format!("libnvrtc-builtins.so.{major}.{minor}"),
        };
        if let Err(reason) = Library::open(&path.with_file_name(&builtins)) {
            simt_types::note!("{builtins} is left for NVRTC to find: {reason}");
        }
        Ok(loaded)
    }

    fn new(symbols: &Symbols) -> Option<Self> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        let succeeded = |status: Result<i32, _>| (status == Ok(0)).then_some(());
        // SAFETY: each call writes to the integers that it is given, and the list is as long as
        // the library said.
        let archs = unsafe {
            succeeded(symbols.nvrtcVersion(&raw mut major, &raw mut minor))?;
            succeeded(symbols.nvrtcGetNumSupportedArchs(&raw mut count))?;
            let mut archs = vec![0; count.try_into().ok()?];
            succeeded(symbols.nvrtcGetSupportedArchs(archs.as_mut_ptr()))?;
            archs
        };
        let version = Version { major: major.try_into().ok()?, minor: minor.try_into().ok()? };
        Some(Self {
            release: Release { version, archs },
            calls: Calls {
                create_program: symbols.nvrtcCreateProgram.function?,
                destroy_program: symbols.nvrtcDestroyProgram.function?,
                add_name_expression: symbols.nvrtcAddNameExpression.function?,
                compile_program: symbols.nvrtcCompileProgram.function?,
                get_lowered_name: symbols.nvrtcGetLoweredName.function?,
                get_error_string: symbols.nvrtcGetErrorString.function?,
                get_program_log: (
                    symbols.nvrtcGetProgramLogSize.function?,
                    symbols.nvrtcGetProgramLog.function?,
                ),
            },
            ptx: (symbols.nvrtcGetPTXSize.function?, symbols.nvrtcGetPTX.function?),
            cubin: (symbols.nvrtcGetCUBINSize.function?, symbols.nvrtcGetCUBIN.function?),
        })
    }
}

/// What one version of NVRTC can compile for.
#[derive(Debug)]
struct Release {
    version: Version,
    /// As 10 × major + minor.
    archs: Vec<i32>,
}

impl Release {
    /// Returns the target to ask for. Unless it must be `exactly` the one wanted, an older one will
    /// do.
    fn target(
        &self,
        wanted: &Target,
        driver: Option<Version>,
        exactly: bool,
    ) -> Result<String, String> {
        let (version, sm, name) = (self.version, wanted.capability(), wanted.to_string());
        // A driver loads the cubins of every compiler of its own major version, but no newer.
        if let Some(driver) = driver.filter(|driver| driver.major < version.major) {
            return Err(format!(
                "it is version {version}, too new for a driver of version {driver}"
            ));
        }
        let unknown = || {
            let known: Vec<_> = self.archs.iter().map(i32::to_string).collect();
            format!(
                "version {version} does not know {name}, only capabilities {}",
                known.join(", ")
            )
        };
        let has_suffix = |suffix| match suffix {
            'a' => sm >= 90 && version.major >= 12,
            'f' => sm >= 100 && version >= Version { major: 12, minor: 9 },
            _ => true,
        };
        let nearest = self.archs.iter().copied().filter(|&arch| arch <= sm).max();
        match nearest.filter(|_| wanted.api() == ComputeApi::Cuda).ok_or_else(unknown)? {
            // The code is for this device alone, so it may use all that the device has.
            arch if arch == sm && driver.is_some() && has_suffix('a') => Ok(format!("sm_{sm}a")),
            arch if arch == sm && name.ends_with(has_suffix) => Ok(name),
            arch if arch == sm => {
                Err(format!("version {version} has no {name}; leave out the last letter"))
            }
            _ if exactly => Err(unknown()),
            arch if arch / 10 == sm / 10 => Ok(format!("sm_{arch}")),
            arch => Ok(format!("compute_{arch}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(wanted: &str, driver: Option<u32>) -> Result<String, String> {
        let release =
            Release { version: Version { major: 12, minor: 4 }, archs: vec![70, 80, 86, 90] };
        let driver = driver.map(|major| Version { major, minor: 0 });
        release.target(&wanted.parse().unwrap(), driver, driver.is_none())
    }

    #[test]
    fn a_device_gets_a_cubin_where_one_runs_and_else_ptx() {
        for (device, chosen) in
            [("sm_80", "sm_80"), ("sm_89", "sm_86"), ("sm_90", "sm_90a"), ("sm_120", "compute_90")]
        {
            assert_eq!(target(device, Some(13)).unwrap(), chosen);
        }
        assert!(target("sm_61", Some(12)).unwrap_err().contains("does not know sm_61"));
        assert!(target("sm_80", Some(11)).unwrap_err().contains("too new for a driver"));
    }

    #[test]
    fn a_named_target_is_never_replaced() {
        for name in ["sm_90", "sm_90a", "compute_70"] {
            assert_eq!(target(name, None).unwrap(), name);
        }
        for name in ["sm_89", "sm_120", "sm_80a", "sm_90f", "gfx90a"] {
            assert!(target(name, None).unwrap_err().contains(name));
        }
    }
}
