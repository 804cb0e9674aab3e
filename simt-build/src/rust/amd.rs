//! Makes a code object of the program for each of AMD's targets.

use simt_abi::print;
use simt_compile::hiprtc::code_object_version;
use simt_image::Target;

use super::glue::{self, Entry};
use super::link::{Linker, NO_ATTRIBUTOR, Program, finish};
use super::stack::Stack;
use super::system::{read, write};
use super::{casts, ir};
use crate::error::Result;
use crate::images::Image;

const PROGRAM: &str = "amd.bc";

/// `simt-kernel`'s check of the stack, by one of the few names that LLVM will add calls of.
const CHECK: &str = "__cyg_profile_func_enter_bare";
/// The checks are added last, and so stay calls. Inlined, they would make every frame dynamic.
const PASSES: &str = "forceattrs,always-inline,globaldce,default<O3>,function(ee-instrument<post-inline>),amdgpu-attributor";

pub(super) struct Amd<'a> {
    linker: &'a Linker<'a>,
    program: &'a Program,
    entries: Vec<Entry>,
    stack: Stack<'a>,
    /// The lines for LLVM's `forceattrs` that every target has.
    attributes: String,
}

impl<'a> Amd<'a> {
    pub fn new(linker: &'a Linker<'a>, program: &'a Program) -> Result<Self> {
        let Program { bitcode, ir } = program;
        write(&linker.folder.join(PROGRAM), bitcode)?;
        let mut entries: Vec<_> = ir.lines().filter_map(ir::parse_entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let stack = Stack::new(ir, linker.stack_limit);
        find_warp_calls(ir, &stack, &mut entries);
        // A panic inside a call would end the whole warp, so functions that only panic are inlined.
        let panics = ir::functions(ir).filter(|(_, body)| !body.contains("\n  ret "));
        let inlined = panics.map(|(name, _)| format!("{name},alwaysinline\n"));
        let checked = stack.unbounded.iter().filter(|name| !ir::is_kernel(ir, name));
        let checked =
            checked.map(|name| format!("{name},instrument-function-entry-inlined={CHECK}\n"));
        let attributes =
            inlined.chain(checked).chain(["__simt_report,noinline\n".into()]).collect();
        Ok(Self { linker, program, entries, stack, attributes })
    }

    pub fn image(&self, target: &Target) -> Result<Image> {
        let Linker { toolchain, sysroot, folder, .. } = *self.linker;
        let (name, version) = (target.to_string(), code_object_version(target));
        let (processor, features) = name.split_once(':').unwrap_or((&name, ""));
        let file = |extension| format!("{}.{extension}", name.replace(':', "_"));
        let glue = glue::for_amd(target, &self.entries, version, self.stack.margin);
        let glue = glue.write(sysroot.vendor.triple(), ir::data_layout(&self.program.ir));
        write(&folder.join(file("bc")), glue)?;

        // What is not inlined into the glue would keep the processor that rustc was told.
        let functions = ir::functions(&self.program.ir);
        let retarget = functions.map(|(name, _)| format!("{name},target-cpu={processor}\n"));
        write(&folder.join(file("csv")), String::from_iter(retarget) + &self.attributes)?;
        let keep_check = self.attributes.contains(CHECK).then(|| format!("--undefined={CHECK}"));
        let exports =
            self.entries.iter().map(|Entry { name, .. }| format!("\"{name}\"; \"{name}.kd\"; "));
        let output = self.program.prints().then(|| format!("{}; ", print::VARIABLE));
        let exports = String::from_iter(exports.chain(output));
        let exports = format!("{{ global: {exports}__simt_signature_*; local: *; }};");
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
            .args(["--lto-O3", &format!("--lto-newpm-passes={PASSES}")])
            .arg(format!("--plugin-opt=mcpu={processor}"))
            .arg(format!("-mllvm=-amdhsa-code-object-version={version}"))
            .arg(format!("-mllvm=-force-remove-attribute={CHECK}:alwaysinline"))
            .arg(format!("-mllvm=-forceattrs-csv-path={}", file("csv")))
            .args([casts::EXPAND, NO_ATTRIBUTOR].map(|option| format!("-mllvm={option}")))
            .arg(format!("-mllvm=-amdgpu-assume-external-call-stack-size={}", self.stack.bytes()))
            .args(features.chain(keep_check))
            .args(["--version-script", &file("exports"), "-o", &file("hsaco")])
            .args(["-Map", &file("map"), &file("bc"), PROGRAM]);
        finish(&mut lld, &name)?;
        let mut bytes = read(&folder.join(file("hsaco")))?;
        fix_stacks(&mut bytes, &self.linker.read_text(&file("map"))?);
        Ok(Image { target: target.clone(), bytes })
    }
}

/// Marks the kernels whose warps must note their live lanes.
fn find_warp_calls(ir: &str, stack: &Stack<'_>, entries: &mut [Entry]) {
    let mut reaching = ir::Users::new(ir).reaching([glue::LIVE_LANES]);
    reaching.retain(|&name| name != glue::LIVE_LANES && name != glue::START_WARP);
    // Another kernel may have left a pointer to such a function in memory.
    let is_in_function = reaching.iter().any(|name| !ir::is_kernel(ir, name));
    for entry in entries {
        let body = &*format!("__simt_body.{}", entry.name);
        entry.has_warp_calls =
            reaching.contains(body) || is_in_function && stack.unbounded.contains(body);
    }
}

/// Declares that each kernel's stack has the size that it states, as the checks make sure. AMD's
/// runtime gives a dynamic one 16 KiB at most. `map` is the linker's.
fn fix_stacks(image: &mut [u8], map: &str) {
    /// The byte of a kernel's descriptor that has the flag, and its bit.
    const FLAG: (usize, u8) = (57, 1 << 3);
    /// The same in the metadata, where the last byte is MessagePack's `true`.
    const NOTE: &[u8] = b".uses_dynamic_stack\xc3";
    // Descriptors are in the first segment, where an address is an offset in the file.
    let descriptors = map.lines().filter(|line| line.ends_with(".kd"));
    let address = |line: &str| usize::from_str_radix(line.split_whitespace().next()?, 16).ok();
    for start in descriptors.filter_map(address) {
        image[start + FLAG.0] &= !FLAG.1;
    }
    while let Some(at) = image.windows(NOTE.len()).position(|bytes| bytes == NOTE) {
        image[at + NOTE.len() - 1] = 0xc2;
    }
}
