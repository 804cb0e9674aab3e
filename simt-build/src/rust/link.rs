//! Links the kernels' bitcode with the glue, optimises it as a whole, and makes images of it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use simt_image::Target;

use super::glue::{self, Entry};
use super::ir::{self, quoted_after};
use super::library::Library;
use super::system::{read, run, write};
use super::toolchain::{Sysroot, Toolchain};
use super::{ptx, remainder};
use crate::Error;

/// The one NVIDIA image. The driver finishes it for the card that it finds.
pub(super) const PTX_TARGET: &str = "compute_70";

const PTX_VERSION: &str = "-Ctarget-feature=+ptx70";
const PTX_OPTIONS: [&str; 2] = ["--emit=asm,llvm-ir", PTX_VERSION];

/// The root of a program that has only the kernels.
const ROOT: &str = "#![no_std] extern crate kernels;";

pub(super) struct Linker<'a> {
    pub toolchain: &'a Toolchain,
    pub sysroot: &'a Sysroot,
    pub library: &'a Library,
    /// The folder for intermediate files.
    pub folder: &'a Path,
}

/// The kernels for AMD, inlined but not yet compiled for any one processor.
pub(super) struct AmdProgram<'a> {
    linker: &'a Linker<'a>,
    entries: Vec<Entry>,
    data_layout: String,
    /// The functions that it defines.
    functions: Vec<String>,
    panics_in_calls: bool,
}

impl Linker<'_> {
    pub fn ptx(&self) -> Result<Vec<u8>, Error> {
        let triple = self.sysroot.vendor.triple();
        let spec = ["-Zunstable-options", "--print=target-spec-json"];
        let spec = run(self.toolchain.rustc(self.sysroot.vendor).args(spec)).map_err(Error::new)?;
        let glue = glue::for_nvidia().write(triple, quoted_after(&spec, "\"data-layout\":"));

        let rlib = self.with_module(&self.library.rlib, &glue)?;
        let mut ir = self.merge(ROOT, &rlib, &PTX_OPTIONS)?;
        if remainder::is_needed(&ir) {
            ir = self.with_exact_remainders(&rlib)?;
        }
        let ptx = read(&self.folder.join("program.s"))?;
        let ptx = String::from_utf8_lossy(&ptx);
        match ptx::undefined_function(&ptx) {
            Some(name) => Err(back_end_failure(triple, &format!("undefined function: {name}"))),
            None => Ok(ptx::finish(&ptx, &ir).into_bytes()),
        }
    }

    /// No linker takes PTX, so bitcode goes where rustc's own link-time optimiser finds it.
    fn with_module(&self, rlib: &Path, bitcode: &[u8]) -> Result<PathBuf, Error> {
        let (name, len) = ("glue.0.rcgu.o/", bitcode.len());
        let header = format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{len:<10}`\n", 0, 0, 0, 644);
        let extended = self.folder.join("libkernels.rlib");
        write(&extended, [&read(rlib)?, header.as_bytes(), bitcode].concat())?;
        Ok(extended)
    }

    /// Makes the PTX again, with a call for each `%` of floats. Returns its IR.
    fn with_exact_remainders(&self, rlib: &Path) -> Result<String, Error> {
        let triple = self.sysroot.vendor.triple();
        let ir = self.merge(remainder::ROOT, rlib, &["--emit=llvm-bc,llvm-ir", PTX_VERSION])?;
        let unknown = || back_end_failure(triple, "`%` of floats has an unknown form; use `fmod`");
        let module =
            remainder::rewrite(&read(&self.folder.join("program.bc"))?, &ir).ok_or_else(unknown)?;

        write(&self.folder.join("exports.rs"), remainder::exports(&ir))?;
        let mut rustc = self.toolchain.rustc(self.sysroot.vendor);
        rustc.current_dir(self.folder).args(self.sysroot.library_flags());
        finish(rustc.args(["exports.rs", "--edition=2024", "--crate-type=rlib"]), triple)?;
        let rlib = self.with_module(&self.folder.join("libexports.rlib"), &module)?;
        self.merge(ROOT, &rlib, &PTX_OPTIONS)
    }

    pub fn amd_program(&self) -> Result<AmdProgram<'_>, Error> {
        let ir = self.merge(ROOT, &self.library.rlib, &["--emit=llvm-bc,llvm-ir"])?;
        let functions = ir::functions(&ir).map(|(name, _)| name.to_owned()).collect();
        let panics_in_calls = ir::functions(&ir).any(|(name, body)| {
            !name.starts_with("__simt_body.") && body.contains("@__simt_end_thread(")
        });
        let mut entries: Vec<_> = ir.lines().filter_map(ir::parse_entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let data_layout = quoted_after(&ir, "target datalayout =").to_owned();
        Ok(AmdProgram { linker: self, entries, data_layout, functions, panics_in_calls })
    }

    /// Has rustc merge the library with all that it uses. Returns the IR, which `options` must emit.
    fn merge(&self, root: &str, rlib: &Path, options: &[&str]) -> Result<String, Error> {
        write(&self.folder.join("program.rs"), root)?;
        let flag = |name: &str, path: &Path| OsString::from_iter([name.as_ref(), path.as_os_str()]);
        let mut rustc = self.toolchain.rustc(self.sysroot.vendor);
        rustc
            .current_dir(self.folder)
            .args(self.sysroot.flags())
            .args(["program.rs", "--edition=2024", "-Cpanic=abort"])
            // rustc merges nothing unless it is to link, and an archive needs no linker.
            .args(["--crate-type=staticlib", "--emit=link"])
            .args(["-Copt-level=3", "-Clto=fat", "-Ccodegen-units=1"])
            .arg(flag("--extern=kernels=", rlib))
            .args(self.library.search.iter().map(|folder| flag("-Ldependency=", folder)))
            .args(options);
        finish(&mut rustc, self.sysroot.vendor.triple())?;
        let ir = String::from_utf8_lossy(&read(&self.folder.join("program.ll"))?).into_owned();
        if ir.contains(" ptx_kernel ") || ir.contains("@__simt_body.") {
            Ok(ir)
        } else {
            Err(Error::new("the source that build.rs names has no `#[kernel]` function"))
        }
    }
}

impl AmdProgram<'_> {
    pub fn code_object(&self, target: &Target, version: u32) -> Result<Vec<u8>, Error> {
        let Linker { toolchain, sysroot, folder, .. } = *self.linker;
        let name = target.to_string();
        let (processor, features) = name.split_once(':').unwrap_or((&name, ""));
        let file = |extension| format!("{}.{extension}", name.replace(':', "_"));
        let glue = glue::for_amd(&self.entries, version, self.panics_in_calls);
        write(&folder.join(file("bc")), glue.write(sysroot.vendor.triple(), &self.data_layout))?;

        // What is not inlined into the glue would keep the processor that rustc was told.
        let retarget = self.functions.iter().map(|name| format!("{name},target-cpu={processor}\n"));
        write(&folder.join(file("csv")), String::from_iter(retarget))?;
        let exports =
            self.entries.iter().map(|Entry { name, .. }| format!("\"{name}\"; \"{name}.kd\"; "));
        let exports = format!(
            "{{ global: {}__simt_status; __simt_signature_*; local: *; }};",
            String::from_iter(exports)
        );
        write(&folder.join(file("exports")), exports)?;

        // `xnack+` in a target's name is `+xnack` to LLVM.
        let features = features.split_terminator(':').map(|feature| {
            let (name, sign) = feature.split_at(feature.len() - 1);
            format!("-mllvm=-mattr={sign}{name}")
        });
        let mut lld = toolchain.lld();
        lld.current_dir(folder)
            .args(["--shared", "--no-undefined", "--undefined-version"])
            .args(["--discard-all", "-Bsymbolic"])
            .args(["--lto-O3", "--lto-newpm-passes=forceattrs,always-inline,globaldce,default<O3>"])
            .arg(format!("--plugin-opt=mcpu={processor}"))
            .arg(format!("-mllvm=-amdhsa-code-object-version={version}"))
            .arg(format!("-mllvm=-forceattrs-csv-path={}", file("csv")))
            .args(features)
            .args(["--version-script", &file("exports"), "-o", &file("hsaco")])
            .args([&file("bc"), "program.bc"]);
        finish(&mut lld, &name)?;
        read(&folder.join(file("hsaco")))
    }
}

fn finish(command: &mut Command, target: &str) -> Result<(), Error> {
    run(command).map(drop).map_err(|log| back_end_failure(target, &log))
}

/// Returns the start of LLVM's complaint, without its stack trace. It cannot point to a line of the
/// source.
fn back_end_failure(target: &str, log: &str) -> Error {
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
