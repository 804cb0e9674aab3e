//! Merges the kernels with all that they use into one module of bitcode, for any target of a vendor.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::library::Library;
use super::system::{read, run, write};
use super::toolchain::{Sysroot, Toolchain, Vendor};
use super::{casts, remainder};
use crate::error::{Error, Result};

pub(super) struct Linker<'a> {
    pub toolchain: &'a Toolchain,
    pub sysroot: &'a Sysroot,
    pub library: &'a Library,
    /// The folder for intermediate files.
    pub folder: &'a Path,
}

/// The kernels, inlined but not yet linked with the glue nor compiled for any one processor.
pub(super) struct Program {
    pub bitcode: Vec<u8>,
    /// The same as text, from before LLVM's gaps were filled.
    pub ir: String,
}

impl Linker<'_> {
    pub fn program(&self) -> Result<Program> {
        // rustc would go on to make machine code that nobody needs, and fail at what is mended below.
        let options = ["--emit=llvm-bc", "-Cllvm-args=-stop-before=pre-isel-intrinsic-lowering"];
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

/// Runs a step of LLVM's.
pub(super) fn finish(command: &mut Command, target: &str) -> Result<()> {
    run(command).map(drop).map_err(|log| back_end_failure(target, &log))
}

/// Returns the start of LLVM's complaint, without its stack trace. It cannot point to a line of the
/// source.
pub(super) fn back_end_failure(target: &str, log: &str) -> Error {
    let is_noise =
        |line: &&str| ["#", "/", "PLEASE"].iter().any(|start| line.trim_start().starts_with(start));
    let lines = log.lines().filter(|line| !is_noise(line)).take(12);
    let log = String::from_iter(lines.map(|line| format!("    {line:.300}\n")));
    Error::new(format!(
        "LLVM cannot make code for {target} from the kernels:\n\n{log}\n\
         A kernel can call only Rust, and not all of Rust suits a GPU's back end. Simplify the \
         function named above, or leave the target out."
    ))
}
