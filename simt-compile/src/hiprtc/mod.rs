//! Compiles C++ with hiprtc, which is given only targets that it is known to survive.

mod copies;
mod load;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use simt_image::Target;
use simt_loader::{HIP, HIPRTC};
use simt_types::{CompileError, ComputeApi, compile_error};

use crate::{Compiler, Goal, Installed, MAX_BRACKET_DEPTH, Output, Unit, outside, scratch_folder};
use copies::Copies;

pub use copies::allow_copies;
pub use load::{COMGR_DECLARATIONS, DECLARATIONS};

/// Stands for this module's own code in the cache's key.
const CODE_HASH: u64 = crate::key::hash_of_files!["mod.rs", "copies.rs", "load.rs"];

/// The variables that give hiprtc more options.
const OPTION_VARIABLES: [&str; 3] = [
    "HIPRTC_COMPILE_OPTIONS_APPEND",
    "HIPRTC_LINK_OPTIONS_APPEND",
    "AMD_COMGR_DRIVER_OPTIONS_APPEND",
];

/// What NVRTC means by fast math. Clang's own would also reorder sums, approximate doubles, and
/// assume that there are no infinities and NaNs.
const FAST_MATH: [&str; 3] = [
    "-fgpu-flush-denormals-to-zero",
    "-fno-hip-fp32-correctly-rounded-divide-sqrt",
    "-DSIMT_FAST_MATH",
];

/// Returns the option that gives another name to something that hiprtc has built in, such as
/// `__hip_half` to `__half`. The unit then takes the macro back, and has the name for the dialect's.
fn rename(name: &str) -> String {
    let bare = name.trim_start_matches('_');
    format!("-D{name}={}hip_{bare}", &name[..name.len() - bare.len()])
}

/// Returns the oldest version of code object that suits a target: 4 for the cards that ROCm 5.2
/// knows.
pub fn code_object_version(target: &Target) -> u32 {
    match target.capability() {
        _ if target.to_string().contains("generic") => 6,
        ..90_400 | 100_000..110_000 => 4,
        _ => 5,
    }
}

/// Up to ROCm 7.0 at least, comgr misnames the device libraries of generic targets, and hiprtc then
/// fails or crashes. So it is asked for the member whose libraries are the family's, and only the
/// code generator is told of the family.
fn architecture_options(target: &str) -> Vec<String> {
    const MEMBERS: [(&str, &str); 6] = [
        ("gfx9-generic", "gfx900"),
        ("gfx9-4-generic", "gfx942"),
        ("gfx10-1-generic", "gfx1010"),
        ("gfx10-3-generic", "gfx1030"),
        ("gfx11-generic", "gfx1103"),
        ("gfx12-generic", "gfx1200"),
    ];
    match MEMBERS.into_iter().find(|(family, _)| target.starts_with(family)) {
        None => vec![format!("--offload-arch={target}")],
        Some((family, member)) => {
            let arch = format!("--offload-arch={}", target.replace(family, member));
            [&arch, "-Xclang", "-target-cpu", "-Xclang", family].map(str::to_owned).into()
        }
    }
}

#[derive(Debug)]
pub(crate) struct Hiprtc;

fn installed() -> Result<&'static Installed<Copies>, CompileError> {
    static INSTALLED: OnceLock<Result<Installed<Copies>, CompileError>> = OnceLock::new();
    let find = || Installed::find(HIPRTC, Some(HIP), &OPTION_VARIABLES);
    INSTALLED.get_or_init(find).as_ref().map_err(Clone::clone)
}

impl Compiler for Hiprtc {
    fn api(&self) -> ComputeApi {
        ComputeApi::Hip
    }

    fn extension(&self, _: &Target) -> &'static str {
        "hsaco"
    }

    fn prelude(&self) -> &'static str {
        concat!(
            include_str!("prelude/base.h"),
            include_str!("prelude/wave.h"),
            include_str!("../warp/lanes.h"),
            include_str!("prelude/warp.h"),
            include_str!("../warp/from_shuffles.h"),
            include_str!("prelude/atomics.h"),
            include_str!("prelude/math.h"),
        )
    }

    fn identity(&self) -> Result<String, CompileError> {
        Ok(format!("{CODE_HASH} {} {:?}", installed()?.identity(), searched_dirs()))
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        let target = goal
            .target
            .parse::<Target>()
            .map_err(|e| compile_error::unsupported_target(e.to_string()))?;
        let name = target.to_string();
        let hiprtc = installed()?.choose(Copies::start, |hiprtc| {
            hiprtc.with_idlest(|copy| copy.check_target(&name)).map(|()| hiprtc)
        })?;

        let has_new_runtime = goal.driver.is_some_and(|driver| driver.major >= 6);
        let version = code_object_version(&target).max(if has_new_runtime { 5 } else { 4 });
        let mut options = architecture_options(&name);
        options.extend([
            format!("-mcode-object-version={version}"),
            // Without this a hash of a temporary path gets into the code.
            "-fuse-cuid=none".to_owned(),
            // The dialect's macros add a few levels to those of the source.
            format!("-fbracket-depth={}", MAX_BRACKET_DEPTH + 100),
        ]);
        options.extend(unit.replaced.iter().map(|name| rename(name)));
        for option in &unit.options {
            match option.as_str() {
                "--use_fast_math" | "-use_fast_math" | "-ffast-math" => {
                    options.extend(FAST_MATH.map(str::to_owned));
                }
                _ => options.push(option.clone()),
            }
        }
        // Only a header that is not in the unit sends Clang to the system's folders.
        let scratch = (!unit.unresolved.is_empty()).then(scratch_folder).transpose();
        let scratch = scratch.map_err(compile_error::unavailable)?;
        let rule = scratch.as_ref().map(|folder| folder.path().join("rule.d"));
        if let Some(rule) = &rule {
            options.extend(["-MD".to_owned(), format!("-MF{}", rule.display())]);
        }
        let taken_back = unit.replaced.iter().map(|name| format!("#undef {name}\n"));
        let text = String::from_iter(taken_back) + &unit.text;
        let output =
            hiprtc.with_idlest(|copy| copy.compile(Unit { text, ..unit.clone() }, options))?;

        // The runtime would launch these on loading and unloading the module.
        if self.kernels(&output.code).iter().any(|kernel| kernel.name.starts_with("amdgcn.device."))
        {
            return Err(compile_error::rejected(
                "error: the source has a constructor, a destructor or a dynamic initialiser, and \
                 loading a module must run no code",
            ));
        }
        Ok(Output { target: name, outside_files: outside_files(unit, rule.as_deref()), ..output })
    }
}

/// Returns what Clang read or looked for by itself. `rule` is the file in which it listed what it
/// read.
fn outside_files(unit: &Unit, rule: Option<&Path>) -> Option<Vec<PathBuf>> {
    let appended = OPTION_VARIABLES.map(|name| env::var(name).unwrap_or_default()).join(" ");
    if appended.split_whitespace().any(outside::reads_files) {
        return None;
    }
    let Some(rule) = rule else { return Some(Vec::new()) };
    // comgr puts the source in `input` and the headers in `include`, in one temporary folder.
    let read = outside::listed_in(rule, |source| source.parent()?.parent())?;
    Some(outside::with_places_tried(&read, &unit.unresolved, &searched_dirs()))
}

/// Returns the folders that Clang searches by itself, of those to which users add headers.
fn searched_dirs() -> Vec<PathBuf> {
    let lists = ["CPATH", "CPLUS_INCLUDE_PATH"].map(env::var_os);
    let dirs = lists.iter().flatten().flat_map(env::split_paths);
    dirs.chain(["/usr/local/include", "/usr/include"].map(PathBuf::from)).collect()
}
