//! Makes a code object of the program for each of AMD's targets.

use simt_compile::hiprtc::code_object_version;
use simt_image::Target;

use super::glue::{self, Entry};
use super::link::{Linker, Program, finish};
use super::system::{read, write};
use super::{casts, ir};
use crate::error::Result;
use crate::images::Image;

const PROGRAM: &str = "amd.bc";

pub(super) struct Amd<'a> {
    linker: &'a Linker<'a>,
    ir: &'a str,
    entries: Vec<Entry>,
    panics_in_calls: bool,
}

impl<'a> Amd<'a> {
    pub fn new(linker: &'a Linker<'a>, Program { bitcode, ir }: &'a Program) -> Result<Self> {
        write(&linker.folder.join(PROGRAM), bitcode)?;
        let panics_in_calls = ir::functions(ir).any(|(name, body)| {
            !name.starts_with("__simt_body.") && body.contains("@__simt_end_thread(")
        });
        let mut entries: Vec<_> = ir.lines().filter_map(ir::parse_entry).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { linker, ir, entries, panics_in_calls })
    }

    pub fn image(&self, target: &Target) -> Result<Image> {
        let Linker { toolchain, sysroot, folder, .. } = *self.linker;
        let (name, version) = (target.to_string(), code_object_version(target));
        let (processor, features) = name.split_once(':').unwrap_or((&name, ""));
        let file = |extension| format!("{}.{extension}", name.replace(':', "_"));
        let glue = glue::for_amd(target, &self.entries, version, self.panics_in_calls);
        let glue = glue.write(sysroot.vendor.triple(), ir::data_layout(self.ir));
        write(&folder.join(file("bc")), glue)?;

        // What is not inlined into the glue would keep the processor that rustc was told.
        let functions = ir::functions(self.ir);
        let retarget = functions.map(|(name, _)| format!("{name},target-cpu={processor}\n"));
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
            .arg(format!("-mllvm={}", casts::EXPAND))
            .args(features)
            .args(["--version-script", &file("exports"), "-o", &file("hsaco")])
            .args([&file("bc"), PROGRAM]);
        finish(&mut lld, &name)?;
        Ok(Image { target: target.clone(), bytes: read(&folder.join(file("hsaco")))? })
    }
}
