//! Merges the kernels with all that they use into one module of bitcode, for any target of a vendor.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use simt_abi::print;

use super::library::Library;
use super::system::{read, run, write};
use super::toolchain::{Sysroot, Toolchain, Vendor};
use super::{casts, hoist, ir, remainder};
use crate::error::{Error, Result};

/// LLVM would decide what AMD's functions need from their callers before they have their checks.
pub(super) const NO_ATTRIBUTOR: &str = "-amdgpu-attributor-enable=false";

pub(super) struct Linker<'a> {
    pub toolchain: &'a Toolchain,
    pub sysroot: &'a Sysroot,
    pub library: &'a Library,
    /// The folder for intermediate files.
    pub folder: &'a Path,
    /// The bytes of stack that a thread's calls may take.
    pub stack_limit: u32,
}

/// The kernels, inlined but not yet linked with the glue nor compiled for any one processor.
pub(super) struct Program {
    pub bitcode: Vec<u8>,
    /// The same as text, from before the last edits.
    pub ir: String,
}

impl Linker<'_> {
    pub fn program(&self) -> Result<Program> {
        let options = [
            "--emit=llvm-bc",
            &format!("-Cllvm-args={NO_ATTRIBUTOR}"),
            // rustc would go on to make machine code, and fail at what is mended below.
            "-Cllvm-args=-stop-before=pre-isel-intrinsic-lowering",
        ];
        let ir = self.merge("program", &self.library.rlib, &options)?;
        if !ir.contains(" ptx_kernel ") && !ir.contains("@__simt_body.") {
            return Err(Error::new("the source that build.rs names has no `#[kernel]` function"));
        }
        let unknown = |what| back_end_failure(self.sysroot.vendor.triple(), what);
        let mut bitcode = read(&self.folder.join("program.bc"))?;
        if self.sysroot.vendor == Vendor::Nvidia && remainder::is_needed(&ir) {
            bitcode = remainder::rewrite(&bitcode, &ir)
                .ok_or_else(|| unknown("`%` of floats has an unknown form; use `fmod`"))?;
        }
        if casts::is_needed(&ir) {
            bitcode = casts::rewrite(&bitcode)
                .ok_or_else(|| unknown("a cast of a float to 128 bits has an unknown form"))?;
        }
        if self.sysroot.vendor == Vendor::Nvidia {
            bitcode = hoist::bounds_checks(self, &bitcode)?;
        }
        Ok(Program { bitcode, ir })
    }

    /// Has rustc merge the library with all that it uses, into files called `name`. Returns the IR.
    pub fn merge(&self, name: &str, rlib: &Path, options: &[&str]) -> Result<String> {
        let root = format!("{name}.rs");
        write(&self.folder.join(&root), "#![no_std] extern crate kernels;")?;
        let flag = |name: &str, path: &Path| OsString::from_iter([name.as_ref(), path.as_os_str()]);
        let mut rustc = self.toolchain.rustc(self.sysroot.vendor);
        rustc
            .current_dir(self.folder)
            .args(self.sysroot.flags())
            .args([&root, "--edition=2024", "-Cpanic=abort"])
            // rustc merges nothing unless it is to link, and an archive needs no linker.
            .args(["--crate-type=staticlib", "--emit=link,llvm-ir"])
            .args(["-Copt-level=3", "-Clto=fat", "-Ccodegen-units=1"])
            .arg(flag("--extern=kernels=", rlib))
            .args(self.library.search.iter().map(|folder| flag("-Ldependency=", folder)))
            .args(options);
        finish(&mut rustc, self.sysroot.vendor.triple())?;
        self.read_text(&format!("{name}.ll"))
    }

    pub fn read_text(&self, file: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&read(&self.folder.join(file))?).into_owned())
    }
}

impl Program {
    /// Returns whether a kernel uses the variable that an image must then export.
    pub fn prints(&self) -> bool {
        ir::functions(&self.ir).any(|(_, body)| body.contains(print::VARIABLE))
    }
}

/// Runs a step of LLVM's.
pub(super) fn finish(command: &mut Command, target: &str) -> Result<()> {
    run(command).map(drop).map_err(|log| back_end_failure(target, &log))
}

/// Returns the start of LLVM's complaint, without its stack trace. It cannot point to a line of the
/// source.
pub(super) fn back_end_failure(target: &str, log: &str) -> Error {
    const NOISE: [&str; 4] = ["#", "/", "PLEASE", "Function in CSV file"];
    let is_noise = |line: &&str| NOISE.iter().any(|start| line.trim_start().starts_with(start));
    let lines = log.lines().filter(|line| !is_noise(line)).take(12);
    let log = String::from_iter(lines.map(|line| format!("    {line:.300}\n")));
    Error::new(format!(
        "LLVM cannot make code for {target} from the kernels:\n\n{log}\n\
         A kernel can call only Rust, and not all of Rust suits a GPU's back end. Simplify the \
         function named above, or leave the target out."
    ))
}
