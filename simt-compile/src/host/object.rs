//! Finds the kernels and globals in a compiled source, and refuses one that would run code by
//! being loaded. Nothing is run to find out, so the object may be for another machine.

use object::elf::{SHF_WRITE, STT_GNU_IFUNC, STT_OBJECT, STT_TLS};
use simt_abi::ParamLayout;
use simt_image::elf::Name;
use simt_image::host::{Kernel, MAX_THREADS, Manifest, global_export, kernel_export};
use simt_types::{CompileError, compile_error};

use super::elf::{Object, Symbol};
use super::rewrite::{DESCRIPTOR, OWN_MARK};
use crate::Unit;

const STARTUP_SECTIONS: [&str; 6] =
    [".init", ".fini", ".preinit_array", ".ctors", ".dtors", ".dynamic"];
/// The linker makes the first two a library's own constructor and destructor.
const STARTUP_SYMBOLS: [&str; 4] = ["_init", "_fini", "__cxa_atexit", "__cxa_thread_atexit"];
/// Starts the symbol of the flag that says whether a variable has been initialised.
const GUARD: &str = "_ZGV";

/// A source's object file, ready to link.
#[derive(Debug)]
pub struct Linkable {
    pub bytes: Vec<u8>,
    pub manifest: Manifest,
    pub lowered_names: Vec<(String, String)>,
    /// The static shared memory of all its kernels together.
    pub shared_bytes: usize,
}

/// C++ that instantiates the unit's expressions, and leaves a pointer to each.
pub fn instantiations(unit: &Unit) -> String {
    let pointer = |(index, expression): (usize, &String)| {
        let (name, expression) = (pointer_name(index), expression.replace(['\n', '\r'], " "));
        let label = expression.replace(['"', '\\'], "'");
        format!("\n#line 1 \"<instantiate {label}>\"\nauto* {name} = {expression};\n")
    };
    unit.instantiations.iter().enumerate().map(pointer).collect()
}

fn pointer_name(index: usize) -> String {
    format!("{OWN_MARK}_instance_{index}")
}

/// Reads what the compiler made of `unit`. Every symbol that the result defines has `prefix`.
pub fn prepare(unit: &Unit, bytes: &[u8], prefix: &str) -> Result<Linkable, CompileError> {
    refuse_startup_code(&Object::parse(bytes).ok_or_else(unreadable)?, &unit.name)?;
    prepare_vetted(unit, bytes, prefix)
}

fn unreadable() -> CompileError {
    compile_error::unavailable(
        "the C++ compiler's output is not a 64-bit little-endian ELF object of under 65,280 \
         sections; C++ kernels run on the CPU only on systems that use those, such as Linux",
    )
}

/// As [`prepare`], for an object that is known to run no code by being loaded.
pub fn prepare_vetted(unit: &Unit, bytes: &[u8], prefix: &str) -> Result<Linkable, CompileError> {
    let object = Object::parse(bytes).ok_or_else(unreadable)?;
    let (mut manifest, mut exports) = (Manifest::default(), Vec::new());
    for symbol in &object.symbols {
        if let Some(name) = kernel_symbol(symbol.name) {
            exports.push((kernel_export(prefix, manifest.kernels.len()), symbol));
            manifest.kernels.push(read_descriptor(&object, symbol, name).ok_or_else(unreadable)?);
        } else if is_global(&object, symbol) {
            exports.push((global_export(prefix, manifest.globals.len()), symbol));
            manifest.globals.push((symbol.name.to_owned(), symbol.size));
        }
    }
    let lower = |(index, expression): (usize, &String)| {
        let name = pointer_name(index);
        let pointer = object.symbols.iter().find(|symbol| symbol.name == name);
        let target = pointer.and_then(|pointer| object.pointee(pointer)).map(|target| target.name);
        let is_kernel = |name| manifest.kernels.iter().any(|kernel| kernel.symbol == name);
        let is_variable =
            |name| object.symbols.iter().any(|s| s.name == name && s.kind == STT_OBJECT);
        match target.filter(|&name| is_kernel(name) || is_variable(name)) {
            Some(symbol) => Ok((expression.clone(), symbol.to_owned())),
            None => Err(compile_error::rejected(format!(
                "{}: error: `{expression}` names no kernel or variable that the source defines",
                unit.name
            ))),
        }
    };
    Ok(Linkable {
        bytes: object.isolated(prefix, &exports),
        lowered_names: unit
            .instantiations
            .iter()
            .enumerate()
            .map(lower)
            .collect::<Result<_, _>>()?,
        shared_bytes: shared_bytes(object.symbols.iter()),
        manifest,
    })
}

/// Returns the kernel that `symbol` is the descriptor of. A local static is mangled as `_ZZ`, its
/// function, `E` and its own name; an `extern "C"` function shows there as a bare name.
fn kernel_symbol(symbol: &str) -> Option<String> {
    let function = symbol.strip_prefix("_ZZ")?.strip_suffix(DESCRIPTOR)?;
    let function = function.strip_suffix(&format!("E{}", DESCRIPTOR.len()))?;
    Some(bare_name(function).map_or_else(|| format!("_Z{function}"), str::to_owned))
}

/// `saxpy` for `5saxpy`.
fn bare_name(mangled: &str) -> Option<&str> {
    let name = mangled.trim_start_matches(|c: char| c.is_ascii_digit());
    (mangled[..mangled.len() - name.len()].parse() == Ok(name.len())).then_some(name)
}

/// Reads a `Descriptor` of `prelude/kernel.h`.
fn read_descriptor(object: &Object<'_>, descriptor: &Symbol<'_>, symbol: String) -> Option<Kernel> {
    let words = object.data(descriptor)?.as_chunks().0.iter();
    let words: Vec<_> = words.map(|word| u64::from_le_bytes(*word) as usize).collect();
    let [_entry, bound, warp_size, ref params @ .., _, _] = words[..] else { return None };
    let params = params.as_chunks().0.iter().map(|&[offset, size]| ParamLayout { offset, size });
    let shared_bytes = shared_bytes(object.reachable(descriptor.section?));
    // The rewriting gives each such array an ABI tag.
    let tag = format!("B{}{OWN_MARK}", OWN_MARK.len());
    let has_extern_shared = object.reachable(descriptor.section?).any(|s| s.name.contains(&tag));
    Some(Kernel {
        symbol,
        max_threads: if (1..MAX_THREADS as usize).contains(&bound) {
            bound as u32
        } else {
            MAX_THREADS
        },
        shared_bytes: shared_bytes.try_into().unwrap_or(u32::MAX),
        has_extern_shared,
        warp_size: (warp_size != 0).then_some(warp_size as u32),
        params: params.collect(),
    })
}

fn is_users(symbol: &Symbol<'_>) -> bool {
    !symbol.name.contains(OWN_MARK)
        && !symbol.name.starts_with(GUARD)
        && symbol.name != "__tls_guard"
}

fn shared_bytes<'a>(symbols: impl Iterator<Item = &'a Symbol<'a>>) -> usize {
    symbols.filter(|symbol| symbol.kind == STT_TLS && is_users(symbol)).map(|s| s.size).sum()
}

/// Returns whether the host may read and write it by name. The loader protects `.data.rel.ro`.
fn is_global(object: &Object<'_>, symbol: &Symbol<'_>) -> bool {
    let section = symbol.section.map(|index| &object.sections[index]);
    section
        .is_some_and(|section| section.has(SHF_WRITE) && !section.name.starts_with(".data.rel.ro"))
        && symbol.kind == STT_OBJECT
        && !symbol.is_local
        && !symbol.name.starts_with("_ZZ")
        && is_users(symbol)
}

fn refuse_startup_code(object: &Object<'_>, source: &str) -> Result<(), CompileError> {
    let is_startup = |name: Name<'_>| STARTUP_SECTIONS.iter().any(|start| name.starts_with(start));
    let sections = (0..object.sections.len()).filter(|&at| is_startup(object.sections[at].name));
    let sections: Vec<_> = sections.collect();
    let is_culprit = |symbol: &&Symbol<'_>| {
        STARTUP_SYMBOLS.contains(&symbol.name)
            || symbol.kind == STT_GNU_IFUNC
            || symbol.name.starts_with(GUARD) && symbol.kind != STT_TLS
    };
    let mut culprits: Vec<_> = object.symbols.iter().filter(is_culprit).collect();
    if sections.is_empty() && culprits.is_empty() {
        return Ok(());
    }
    culprits.extend(sections.iter().flat_map(|&section| object.reachable(section)));
    let is_telling = |symbol: &&Symbol<'_>| symbol.size > 0 && !symbol.name.starts_with("_GLOBAL_");
    let names: Vec<_> = culprits.into_iter().filter(is_telling).map(|s| s.name).take(6).collect();
    let names =
        if names.is_empty() { String::new() } else { format!(" (see {})", names.join(", ")) };
    Err(compile_error::rejected(format!(
        "{source}: error: dynamic initialisers, constructors and destructors are not supported, \
         since loading a module runs none of its code{names}; give each global and static \
         variable a constant value"
    )))
}
