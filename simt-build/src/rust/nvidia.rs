//! Makes PTX of the program for each of NVIDIA's targets, and cubins where `ptxas` is installed.

use std::iter;

use simt_abi::print;
use simt_abi::report::COMPACT_PREFIX;
use simt_image::{Target, has_dependent_launch};

use super::link::{Linker, Program, back_end_failure, finish};
use super::stack::Stack;
use super::system::{read, write};
use super::{casts, dependent_launch, glue, ir, ptx};
use crate::error::{Error, Result};
use crate::images::Image;
use crate::ptxas::{self, Ptxas};

/// The functions that `simt-kernel` exports in case they are called. No image exports them.
const BUILTINS: [&str; 4] = ["__simt_remainder_", "__simt_cast_", "memcmp", "llvm."];

/// A kernel with more lines of IR gains too little from a second entry point.
const COMPACT_LINES: usize = 1000;

pub(super) struct Nvidia<'a> {
    linker: &'a Linker<'a>,
    program: &'a Program,
    /// An archive that exports what the images do.
    exports: Vec<u8>,
    ptxas: Option<Ptxas>,
}

/// Returns the `compute_` target of an `sm_` one, or of itself.
pub(super) fn ptx_target(target: &Target) -> Target {
    target.to_string().replace("sm_", "compute_").parse().unwrap_or_else(|_| target.clone())
}

/// Returns the version of PTX that has the instructions which a target came with. A newer one would
/// only shut drivers out.
fn ptx_version(target: &Target) -> u32 {
    match target.capability() {
        ..80 => 73,
        88 | 110 => 90,
        80..90 => 78,
        90 => 80,
        100 | 101 | 120 if !target.to_string().ends_with('f') => 87,
        _ => 88,
    }
}

impl<'a> Nvidia<'a> {
    pub fn new(linker: &'a Linker<'a>, program: &'a Program) -> Result<Self> {
        let Linker { toolchain, sysroot, folder, .. } = *linker;
        write(&folder.join("exports.rs"), exports(program))?;
        let mut rustc = toolchain.rustc(sysroot.vendor);
        rustc.current_dir(folder).args(sysroot.library_flags());
        rustc.args(["exports.rs", "--edition=2024", "--crate-type=rlib"]);
        finish(&mut rustc, sysroot.vendor.triple())?;
        let exports = read(&folder.join("libexports.rlib"))?;
        Ok(Self { linker, program, exports, ptxas: Ptxas::find() })
    }

    /// Returns the PTX for a `compute_` target, and its cubin if that is among `wanted` and can be
    /// made.
    pub fn images(&self, target: &Target, wanted: &[&Target]) -> Result<Vec<Image>> {
        let (mut ptx, mut cubin) = (self.ptx(target)?, None);
        if has_dependent_launch(target) {
            ptx = dependent_launch::add_waits(&ptx);
        }
        let file = self.linker.folder.join(format!("{target}.ptx"));
        let refuse = |log: String| {
            let lines = String::from_iter(log.lines().take(12).map(|line| format!("    {line}\n")));
            Error::new(format!(
                "ptxas refuses the kernels' code for {target}, which is in {}:\n\n{lines}\n\
                 Keep `asm!` for newer cards behind a test of `target_capability()`.",
                file.display()
            ))
        };
        // A toolkit that is too old or too new for the target cannot judge the kernels.
        let header = String::from_iter(ptx.split_inclusive('\n').take(3));
        let ptxas = self.ptxas.as_ref().filter(|ptxas| ptxas.check(&header, target, &file).is_ok());
        if let Some(ptxas) = ptxas {
            if let Err(log) = ptxas.check(&ptx, target, &file) {
                ptx = with_newer_version(&ptx, |ptx| ptxas.check(ptx, target, &file).is_ok())
                    .ok_or_else(|| refuse(log))?;
            }
            let card = wanted.iter().find(|card| !card.is_ptx() && ptx_target(card) == *target);
            if let Some(&card) = card.filter(|card| ptxas.assemble(&header, card, &file).is_ok()) {
                let bytes = ptxas.assemble(&ptx, card, &file).map_err(refuse)?;
                cubin = Some(Image { target: card.clone(), bytes });
            }
        }
        Ok(iter::once(Image { target: target.clone(), bytes: ptx.into() }).chain(cubin).collect())
    }

    fn ptx(&self, target: &Target) -> Result<String> {
        let (name, triple) = (target.to_string(), self.linker.sysroot.vendor.triple());
        let glue = glue::for_nvidia(target).write(triple, ir::data_layout(&self.program.ir));
        // No linker takes PTX, so bitcode goes where rustc's own link-time optimiser finds it.
        let rlib = self.linker.folder.join(format!("libkernels_{name}.rlib"));
        let members = [member("program", &self.program.bitcode), member("glue", &glue)];
        write(&rlib, [&self.exports[..], &members.concat()].concat())?;

        let options = [
            "--emit=asm",
            &format!("-Ctarget-cpu={}", name.replace("compute_", "sm_")),
            &format!("-Ctarget-feature=+ptx{}", ptx_version(target)),
            &format!("-Cllvm-args={}", casts::EXPAND),
        ];
        let ir = self.linker.merge(&name, &rlib, &options)?;
        let ptx = self.linker.read_text(&format!("{name}.s"))?;
        match ptx::undefined_function(&ptx) {
            Some(function) => {
                Err(back_end_failure(&name, &format!("undefined function: {function}")))
            }
            None => Ok(ptx::finish(&ptx, &ir, &Stack::new(&ir, self.linker.stack_limit))),
        }
    }
}

/// Returns the PTX with the first later version that will do. An `asm!` may need one.
fn with_newer_version(ptx: &str, is_valid: impl Fn(&str) -> bool) -> Option<String> {
    let (own, marked) = ptxas::version_of(ptx)?;
    ptxas::VERSIONS.into_iter().filter(|&newer| newer > own).map(marked).find(|ptx| is_valid(ptx))
}

/// Returns bitcode as the next member of an rlib.
fn member(name: &str, bitcode: &[u8]) -> Vec<u8> {
    let (name, len) = (format!("{name}.rcgu.o/"), bitcode.len());
    let header = format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{len:<10}`\n", 0, 0, 0, 644);
    [header.as_bytes(), bitcode].concat()
}

/// Returns the root of a crate that exports what the module does. Linking keeps only what some
/// crate exports.
fn exports(program: &Program) -> String {
    let ir = &program.ir;
    let is_exported = |line: &&str| !line.contains(" internal ") && !line.contains(" private ");
    let functions = ir.lines().filter(|line| line.starts_with("define ")).filter(is_exported);
    let variables = ir.lines().filter(|line| line.starts_with('@') && !line.contains(" external "));
    let names = functions.chain(variables.filter(is_exported)).filter_map(ir::symbol);
    let mut root = "#![no_std] #![feature(linkage)]
        #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }"
        .to_owned();
    let names = names.filter(|name| !BUILTINS.iter().any(|start| name.starts_with(start)));
    let unbounded = Stack::new(ir, 0).unbounded;
    let needless = ir::functions(ir).filter(|(name, body)| {
        name.starts_with(COMPACT_PREFIX)
            && (body.lines().count() > COMPACT_LINES || unbounded.contains(name))
    });
    let mut needless = Vec::from_iter(needless.map(|(name, _)| name));
    needless.extend((!program.prints()).then_some(print::VARIABLE));
    for name in names.filter(|name| !needless.contains(name)) {
        root += &format!(
            "const _: () = {{ #[linkage = \"weak\"] #[unsafe(export_name = {name:?})] static mut S: u8 = 0; }};"
        );
    }
    root
}
