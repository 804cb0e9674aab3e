//! Reads AMD code objects of versions 4 to 6, as LLVM's "User Guide for AMDGPU Backend" has them.

use object::LittleEndian as LE;
use object::elf::{ET_DYN, ET_REL, SHT_SYMTAB, STT_OBJECT};
use simt_abi::{Dim3, ParamLayout};

use super::elf::{Elf, Header, Symbol};
use super::error::{Read, ReadError, invalid, quoted, require};
use super::fields::Fields;
use super::msgpack::Reader;
use super::plain::{FormatVersion, Parsed};
use super::target::{Amd, Kind, Processor};
use super::{ImageFormat, KernelInfo, Target};

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
/// The variable that the dialect leaves in code whose warps have 32 lanes, however wide a wave is.
const WARPS_OF_32: &str = "simt_warps_of_32";

/// The processors in a header's flags. Compilers also spell the target out in the metadata, which
/// serves for the ones that are not here, but assembly written by hand often leaves that out.
#[rustfmt::skip]
const PROCESSORS: &[(u8, &str)] = &[
    (0x2a, "gfx803"), (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"),
    (0x30, "gfx908"), (0x31, "gfx909"), (0x3f, "gfx90a"), (0x32, "gfx90c"), (0x4c, "gfx942"),
    (0x4f, "gfx950"), (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"),
    (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"), (0x3e, "gfx1034"),
    (0x3d, "gfx1035"), (0x45, "gfx1036"), (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"),
    (0x44, "gfx1103"), (0x43, "gfx1150"), (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"),
    (0x48, "gfx1200"), (0x4e, "gfx1201"), (0x49, "gfx1250"), (0x51, "gfx9-generic"),
    (0x5f, "gfx9-4-generic"), (0x52, "gfx10-1-generic"), (0x53, "gfx10-3-generic"),
    (0x54, "gfx11-generic"), (0x59, "gfx12-generic"), (0xeb, "gfx1250-strict"),
];

/// What the metadata says of one kernel.
struct Described<'a> {
    info: KernelInfo,
    descriptor: &'a str,
    has_constructors: bool,
}

fn version(header: &Header) -> u32 {
    u32::from(header.e_ident.abi_version) + 2
}

pub(super) fn format_version(header: &Header) -> FormatVersion {
    // The top byte of the flags is the version of a generic target.
    match (version(header), header.e_flags.get(LE) >> 24) {
        (6, 1..) => FormatVersion::GenericCodeObject,
        (version, _) => FormatVersion::CodeObject(version),
    }
}

/// Returns what a header's flags call the processor of a device.
pub(super) fn processor_number(device: &Target) -> Option<u8> {
    let Kind::Amd(Amd { processor: chip @ Processor::Chip { .. }, .. }) = device.0 else {
        return None;
    };
    let name = chip.to_string();
    PROCESSORS.iter().find(|(_, known)| *known == name).map(|&(number, _)| number)
}

/// Returns the target in a name such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
pub(super) fn target_in(id: &str) -> Option<Target> {
    id[id.find("-gfx")? + 1..].parse().ok()
}

pub(super) fn read(elf: &Elf) -> Read<Parsed> {
    let (header, os_abi, kind) = (elf.header, elf.header.e_ident.os_abi, elf.header.e_type.get(LE));
    require!(os_abi == ELFOSABI_AMDGPU_HSA, "it was not built for the amdhsa system");
    require!(kind != ET_REL, "it is not linked; link it with `ld.lld -shared`");
    require!(kind == ET_DYN, "it is not a shared object");
    if !(4..=6).contains(&version(header)) {
        return Err(ReadError::Unknown(format!("it has code object version {}", version(header))));
    }

    // ROCm 6.3 crashes on either of these.
    let has_symbols = elf.sections.iter().any(|section| section.kind == SHT_SYMTAB);
    require!(has_symbols, "it has been stripped, and AMD's loader needs its symbol table");
    for symbol in elf.symbols.iter().filter(|symbol| symbol.kind == STT_OBJECT) {
        require!(symbol.section.is_some(), "variable {} is not defined", symbol.name);
    }

    // A linker keeps the note of each object that went in.
    let notes = elf.notes.iter();
    let mut notes = notes
        .filter(|note| note.owner == b"AMDGPU\0" && note.kind == NT_AMDGPU_METADATA)
        .peekable();
    require!(notes.peek().is_some(), "it has no metadata note");
    let (mut described, mut named) = (Vec::new(), None);
    for note in notes {
        let read = Reader(note.data).map(&mut |key, value| match key {
            b"amdhsa.target" => value.text().map(|id| named = Some(id)),
            b"amdhsa.kernels" => value.array(&mut |map| kernel(map).map(|one| described.push(one))),
            _ => value.skip(),
        });
        read.map_err(|error| error.within("in the metadata"))?;
    }
    check_descriptors(elf, &described)?;

    let has_constructors =
        elf.has_constructors() || described.iter().any(|kernel| kernel.has_constructors);
    let constant_bytes = Some(constant_bytes(elf)?);
    let is_mark = |symbol: &Symbol| symbol.name.strip_prefix(WARPS_OF_32).is_some();
    let warp_size = elf.symbols.iter().any(is_mark).then_some(32);
    let complete = |Described { info, .. }| KernelInfo {
        constant_bytes,
        warp_size: warp_size.or(info.warp_size),
        ..info
    };
    let kernels = described.into_iter().map(complete).collect();
    let parsed =
        Parsed::new(ImageFormat::Hsaco, target(header, named)?, kernels, has_constructors)?;
    Ok(Parsed { version: Some(format_version(header)), ..parsed })
}

fn constant_bytes(elf: &Elf) -> Read<u32> {
    let mut variables = Vec::new();
    for symbol in elf.symbols.iter().filter(|s| s.kind == STT_OBJECT && elf.is_read_only(s)) {
        let name = elf.text(symbol.name)?;
        if !name.ends_with(".kd") && name != WARPS_OF_32 {
            variables.push((symbol.value, u32::try_from(symbol.size).unwrap_or(u32::MAX)));
        }
    }
    // A variable may be in both tables of symbols.
    variables.sort_unstable();
    variables.dedup();
    Ok(variables.iter().fold(0, |sum, &(_, bytes)| sum.saturating_add(bytes)))
}

/// The runtime goes by the header, so its features are the ones that count.
fn target(header: &Header, named: Option<&str>) -> Read<Target> {
    let processor = |target: Target| match target.0 {
        Kind::Amd(amd) => Some(amd.processor),
        _ => None,
    };
    let flags = header.e_flags.get(LE);
    let number = flags as u8;
    let listed = PROCESSORS.iter().find(|(known, _)| *known == number);
    let listed = listed.and_then(|(_, name)| processor(name.parse().ok()?));
    let processor = match (listed, named.and_then(target_in).and_then(processor)) {
        (Some(listed), Some(named)) if !named.covers(listed) => {
            return Err(invalid!("its header says {listed} and its metadata says {named}"));
        }
        (Some(processor), _) | (_, Some(processor)) => processor,
        (None, None) => return Err(ReadError::Unknown(format!("it is for processor {number:#x}"))),
    };
    // Each feature has two bits: unsupported, either way, off, on.
    let features = [("sramecc", flags >> 10 & 3), ("xnack", flags >> 8 & 3)];
    let pinned = features.into_iter().filter(|&(_, bits)| bits >= 2);
    let features = pinned.map(|(name, bits)| (name.to_owned(), bits == 3)).collect();
    Ok(Target(Kind::Amd(Amd { processor, features })))
}

fn kernel<'a>(map: &mut Reader<'a>) -> Read<Described<'a>> {
    let mut info = crate::kernel_info(String::new(), Vec::new());
    let (mut descriptor, mut has_constructors) = ("", false);
    let (mut room, mut end, mut required) = (0, 0, Vec::new());
    map.map(&mut |key, value| match key {
        b".name" => value.text().map(|name| info.name = name.to_owned()),
        b".symbol" => value.text().map(|name| descriptor = name),
        b".kind" => value.text().map(|kind| has_constructors |= kind != "normal"),
        b".kernarg_segment_size" => value.unsigned().map(|size| room = size as usize),
        b".max_flat_workgroup_size" => value.unsigned().map(|size| info.limit_block(size.into())),
        b".wavefront_size" => value.unsigned().map(|lanes| info.warp_size = Some(lanes)),
        b".reqd_workgroup_size" => {
            value.array(&mut |side| side.unsigned().map(|side| required.push(side)))
        }
        b".args" => value.array(&mut |map| {
            let (layout, hidden) = argument(map)?;
            require!(end <= layout.offset, "an argument overlaps the one before it");
            end = layout.end();
            info.params.extend((!hidden).then_some(layout));
            Ok(())
        }),
        _ => value.skip(),
    })?;
    let name = || quoted(&info.name);
    require!(end <= room, "the arguments of {} take {end} bytes, and it claims {room}", name());
    require!(room <= MAX_KERNARG_BYTES, "{} claims {room} bytes of arguments", name());
    if let [x, y, z] = required[..]
        && !required.contains(&0)
    {
        info.require_block(Dim3::new(x, y, z));
    }
    Ok(Described { info, descriptor, has_constructors })
}

/// The runtime sets this much aside at each launch. HIP's own limit is 4 KiB.
const MAX_KERNARG_BYTES: usize = 1 << 20;

/// Returns an argument's place, and whether it is one that the runtime fills in.
fn argument(map: &mut Reader) -> Read<(ParamLayout, bool)> {
    let (mut offset, mut size, mut kind) = (None, None, None);
    map.map(&mut |key, value| match key {
        b".offset" => value.unsigned().map(|bytes| offset = Some(bytes as usize)),
        b".size" => value.unsigned().map(|bytes| size = Some(bytes as usize)),
        b".value_kind" => value.text().map(|text| kind = Some(text)),
        _ => value.skip(),
    })?;
    let (Some(offset), Some(size), Some(kind)) = (offset, size, kind) else {
        return Err(invalid!("an argument lacks its offset, size or kind"));
    };
    Ok((ParamLayout { offset, size }, kind.starts_with("hidden_")))
}

/// Checks the way from each kernel's metadata to its descriptor, and from there to its code.
fn check_descriptors(elf: &Elf, kernels: &[Described]) -> Read<()> {
    const DESCRIPTOR_BYTES: usize = 64;
    let mut symbols: Vec<(&str, &Symbol)> = Vec::new();
    for symbol in elf.symbols.iter().filter(|symbol| symbol.size == DESCRIPTOR_BYTES as u64) {
        symbols.push((elf.text(symbol.name)?, symbol));
    }
    symbols.sort_by_key(|&(name, _)| name);
    for kernel in kernels {
        let found = symbols.binary_search_by_key(&kernel.descriptor, |&(name, _)| name);
        require!(found.is_ok(), "kernel {} has no descriptor", quoted(&kernel.info.name));
    }
    // The loader takes every such symbol for a descriptor, whatever the metadata says.
    for (name, symbol) in symbols.into_iter().filter(|(name, _)| name.ends_with(".kd")) {
        let bytes = elf.contents(symbol).unwrap_or_default();
        let descriptor = Fields::<DESCRIPTOR_BYTES>::at(bytes, 0, "a kernel descriptor")?;
        let entry = symbol.value.wrapping_add(descriptor.u64::<16>());
        require!(elf.is_code(entry), "descriptor {} points outside the code", quoted(name));
    }
    Ok(())
}
