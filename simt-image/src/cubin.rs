//! Reads NVIDIA's machine code. NVIDIA does not document it: these layouts are those that its
//! compilers are seen to write, and anything else is a version that cannot be checked.

use object::LittleEndian as LE;
use object::elf::STT_FUNC;
use simt_abi::{Dim3, ParamLayout};

use super::elf::{Elf, Section};
use super::error::{Read, ReadError, invalid, quoted, require, span};
use super::fields::Fields;
use super::plain::Parsed;
use super::target::{Kind, Nvidia, Reach};
use super::{ImageFormat, KernelInfo, Target};

const SHT_CUDA_INFO: u32 = 0x7000_0000;
const SHT_CUDA_COMPAT: u32 = 0x7000_0086;
const STO_CUDA_ENTRY: u8 = 0x10;

const MAX_THREADS: u8 = 0x05;
const PARAM_CBANK: u8 = 0x0a;
const REQNTID: u8 = 0x10;
const CBANK_PARAM_SIZE: u8 = 0x19;
const KPARAM_INFO: u8 = 0x17;
/// Replaces `KPARAM_INFO` in parameter lists of more than about 4 KiB.
const KPARAM_INFO_V2: u8 = 0x45;
/// The records that start with the index of a symbol: the constant bank of the parameters, and a
/// function's frame size, least and most stack, and register count.
const ABOUT_A_SYMBOL: [u8; 5] = [PARAM_CBANK, 0x11, 0x12, 0x23, 0x2f];
const COMPAT_ACCELERATOR_TARGET: u8 = 0x09;

/// One record of a `.nv.info` or `.nv.compat` section.
struct Record<'a> {
    attribute: u8,
    value: u16,
    payload: &'a [u8],
}

pub(super) fn read(elf: &Elf) -> Read<Parsed> {
    let target = target(elf)?;
    let mut infos = Vec::new();
    for section in elf.sections.iter().filter(|section| section.kind == SHT_CUDA_INFO) {
        let records = records(elf, section)?;
        if let Some(function) = section.name.strip_prefix(".nv.info.") {
            infos.push((elf.text(function)?, Some(records)));
        }
    }
    infos.sort_by_key(|&(function, _)| function);

    let mut kernels = Vec::new();
    for symbol in &elf.symbols {
        if symbol.kind != STT_FUNC || symbol.other & STO_CUDA_ENTRY == 0 || symbol.section.is_none()
        {
            continue;
        }
        let name = elf.text(symbol.name)?;
        let records = infos
            .binary_search_by_key(&name, |&(function, _)| function)
            .ok()
            .and_then(|index| infos[index].1.take())
            .ok_or_else(|| invalid!("kernel {} has no .nv.info section of its own", symbol.name))?;
        require!(elf.contents(symbol).is_some(), "kernel {} has no code", symbol.name);
        let kernel = kernel(name, &records);
        kernels
            .push(kernel.map_err(|error| error.within(format_args!("kernel {}", quoted(name))))?);
    }
    Parsed::new(ImageFormat::Cubin, target, kernels, elf.has_constructors())
}

fn target(elf: &Elf) -> Read<Target> {
    let flags = elf.header.e_flags.get(LE);
    let (sm, mut exact) = match elf.header.e_ident.abi_version {
        7 => (flags & 0xff, flags & 0x800 != 0),
        8 => (flags >> 8 & 0xff, flags & 0x8 != 0),
        other => return Err(ReadError::Unknown(format!("it has the unknown ABI version {other}"))),
    };
    let sm = sm as u16;
    require!(Nvidia::SMS.contains(&sm), "its header names no architecture");
    // CUDA 13 no longer marks an `a` target in the header.
    for section in elf.sections.iter().filter(|section| section.kind == SHT_CUDA_COMPAT) {
        let marks =
            |record: &Record| record.attribute == COMPAT_ACCELERATOR_TARGET && record.value == 1;
        exact |= records(elf, section)?.iter().any(marks);
    }
    let reach = if exact { Reach::Exact } else { Reach::Portable };
    Ok(Target(Kind::Nvidia(Nvidia { ptx: false, sm, reach })))
}

fn records<'a>(elf: &Elf<'a>, section: &Section<'a>) -> Read<Vec<Record<'a>>> {
    let read = || {
        let (data, mut at, mut records) = (elf.scan(section.data)?, 0, Vec::with_capacity(16));
        while at < data.len() as u64 {
            let fields = Fields::<4>::at(data, at, "a record")?;
            let (format, attribute, value) = (fields.0[0], fields.0[1], fields.u16::<2>());
            require!((1..=4).contains(&format), "the record at offset {at} has no valid format");
            let size = if format == 4 { value.into() } else { 0 };
            let payload = span(data, at + 4, size, "a record")?;
            if section.kind == SHT_CUDA_INFO && ABOUT_A_SYMBOL.contains(&attribute) {
                let symbol = Fields::<4>::at(payload, 0, "a record's symbol")?.u32::<0>() as usize;
                require!(symbol < elf.symbols.len(), "the record at offset {at} names no symbol");
            }
            records.push(Record { attribute, value, payload });
            at += 4 + size;
        }
        Ok(records)
    };
    read().map_err(|error: ReadError| error.within(format_args!("section {}", section.name)))
}

fn kernel(name: &str, records: &[Record]) -> Read<KernelInfo> {
    let mut kernel = crate::kernel_info(name.to_owned(), Vec::new());
    let (mut params, mut total) = (Vec::new(), 0);
    for record in records {
        let payload = || Fields::<12>::at(record.payload, 0, "a record's value");
        let block =
            || payload().map(|xyz| Dim3::new(xyz.u32::<0>(), xyz.u32::<4>(), xyz.u32::<8>()));
        match record.attribute {
            KPARAM_INFO | KPARAM_INFO_V2 => {
                let fields = payload()?;
                let size = match record.attribute {
                    KPARAM_INFO => (fields.u32::<8>() >> 18) as usize,
                    _ => fields.u16::<8>().into(),
                };
                params.push((fields.u16::<4>(), usize::from(fields.u16::<6>()), size));
            }
            CBANK_PARAM_SIZE => total = record.value.into(),
            PARAM_CBANK => {
                kernel.base =
                    Fields::<8>::at(record.payload, 0, "a record's value")?.u16::<4>().into();
            }
            MAX_THREADS => kernel.limit_block(block()?),
            REQNTID => kernel.require_block(block()?),
            _ => {}
        }
    }
    if params.is_empty() && total > 0 {
        return Err(ReadError::Unknown("its parameters are described in an unknown way".into()));
    }

    params.sort_unstable();
    let mut end = 0;
    for (index, (ordinal, offset, size)) in params.into_iter().enumerate() {
        require!(index == usize::from(ordinal), "parameter {index} is missing or repeated");
        let param =
            if size == 0 { super::ptx::opaque_param(end) } else { ParamLayout { offset, size } };
        require!(end <= param.offset, "parameter {index} overlaps the one before it");
        end = param.end();
        kernel.params.push(param);
    }
    let opaque_last = kernel.params.last().is_some_and(|param| param.size == 0);
    require!(end == total || opaque_last, "its parameters take {end} bytes, and it claims {total}");
    Ok(kernel)
}
