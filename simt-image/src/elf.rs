//! The ELF structure that cubins and AMD code objects share.
//!
//! A driver gets a pointer and no length, so [`Elf::parse`] checks every offset, index and size
//! that a loader follows, whether or not simt itself needs what lies there.

use std::cell::Cell;

use super::fields::Fields;
use super::flaw::{Read, invalid, quoted, require, span};

pub(super) const MAGIC: &[u8] = b"\x7fELF";
pub(super) const EM_CUDA: u16 = 190;
pub(super) const EM_AMDGPU: u16 = 224;

pub(super) const ET_REL: u16 = 1;
pub(super) const ET_DYN: u16 = 3;

const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
const PF_X: u32 = 1;

const SHT_NULL: u32 = 0;
pub(super) const SHT_SYMTAB: u32 = 2;
const SHT_STRTAB: u32 = 3;
const SHT_RELA: u32 = 4;
const SHT_NOTE: u32 = 7;
const SHT_NOBITS: u32 = 8;
const SHT_REL: u32 = 9;
const SHT_DYNSYM: u32 = 11;
const SHT_INIT_ARRAY: u32 = 14;
const SHT_PREINIT_ARRAY: u32 = 16;
/// NVIDIA's own kinds of section that take no room in the file: global, local and shared memory,
/// and the shared memory that the driver reserves.
const SHT_CUDA_NOBITS: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
const SHF_WRITE: u64 = 1;
const SHF_ALLOC: u64 = 2;
const SHF_INFO_LINK: u64 = 0x40;
const SHN_LORESERVE: u16 = 0xff00;
const SHN_XINDEX: u16 = 0xffff;

pub(super) const STT_OBJECT: u8 = 1;
pub(super) const STT_FUNC: u8 = 2;

/// No address or size in memory comes near this, and a loader's sums of smaller ones cannot wrap.
const ADDRESS_LIMIT: u64 = 1 << 40;

/// The file header, which can be read without the rest.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub os_abi: u8,
    pub abi_version: u8,
    pub kind: u16,
    pub machine: u16,
    pub flags: u32,
}

pub(super) struct Elf<'a> {
    pub header: Header,
    pub sections: Vec<Section<'a>>,
    /// The symbols of every table. All of a cubin's are in one, so their indices hold here too.
    pub symbols: Vec<Symbol<'a>>,
    pub notes: Vec<Note<'a>>,
    /// The loadable segments of a shared object, by rising address.
    loads: Vec<Segment>,
    /// How many more bytes may be scanned. Tables and names can overlap, so without this a small
    /// file could take quadratic time.
    allowance: Cell<usize>,
}

pub(super) struct Section<'a> {
    pub name: Name<'a>,
    pub kind: u32,
    /// Empty for a section that takes no room in the file.
    pub data: &'a [u8],
    flags: u64,
    offset: u64,
    address: u64,
    size: u64,
    link: u32,
    info: u32,
    entry_size: u64,
}

pub(super) struct Symbol<'a> {
    pub name: Name<'a>,
    pub kind: u8,
    pub other: u8,
    /// The section that it is defined in.
    pub section: Option<usize>,
    pub value: u64,
    pub size: u64,
}

pub(super) struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: u32,
    pub data: &'a [u8],
}

struct Segment {
    offset: u64,
    address: u64,
    size: u64,
    executable: bool,
}

/// A string table from the start of one name on. A NUL is known to follow.
#[derive(Clone, Copy, Default)]
pub(super) struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    fn at(table: &'a [u8], offset: u32) -> Option<Self> {
        table.get(offset as usize..).filter(|rest| rest.ends_with(&[0])).map(Self)
    }

    pub fn strip_prefix(self, prefix: &str) -> Option<Self> {
        self.0.strip_prefix(prefix.as_bytes()).map(Self)
    }

    fn bytes(self) -> &'a [u8] {
        std::ffi::CStr::from_bytes_until_nul(self.0).map_or(&[], |name| name.to_bytes())
    }
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&quoted(self.bytes()))
    }
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Read<Self> {
        let fields = Fields::<64>::at(bytes, 0, "the ELF header")?;
        require!(fields.0[4..7] == [2, 1, 1], "the ELF header is not 64-bit little-endian");
        Ok(Self {
            os_abi: fields.0[7],
            abi_version: fields.0[8],
            kind: fields.u16::<16>(),
            machine: fields.u16::<18>(),
            flags: fields.u32::<48>(),
        })
    }
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Read<Self> {
        let header = Header::parse(bytes)?;
        require!((ET_REL..=ET_DYN).contains(&header.kind), "ELF type {} is not code", header.kind);
        let mut elf = Self {
            header,
            sections: sections(bytes, header)?,
            symbols: Vec::new(),
            notes: Vec::new(),
            loads: Vec::new(),
            allowance: Cell::new(bytes.len().saturating_mul(8)),
        };
        elf.read_segments(bytes)?;
        for index in 0..elf.sections.len() {
            let name = elf.sections[index].name;
            elf.read_section(index).map_err(|flaw| flaw.within(format_args!("section {name}")))?;
        }
        Ok(elf)
    }

    /// Passes `bytes` through, on the account of the file's allowance.
    pub fn scan(&self, bytes: &'a [u8]) -> Read<&'a [u8]> {
        let left = self.allowance.get().checked_sub(bytes.len());
        self.allowance.set(left.ok_or_else(|| invalid!("the ELF tables overlap each other"))?);
        Ok(bytes)
    }

    pub fn text(&self, name: Name<'a>) -> Read<&'a str> {
        str::from_utf8(self.scan(name.bytes())?).map_err(|_| invalid!("{name} is not UTF-8"))
    }

    /// The bytes of a symbol, if the file holds them.
    pub fn contents(&self, symbol: &Symbol<'a>) -> Option<&'a [u8]> {
        let section = &self.sections[symbol.section?];
        let start = usize::try_from(symbol.value.checked_sub(self.base(section))?).ok()?;
        section.data.get(start..)?.get(..usize::try_from(symbol.size).ok()?)
    }

    pub fn is_read_only(&self, symbol: &Symbol<'a>) -> bool {
        symbol.section.is_some_and(|section| self.sections[section].flags & SHF_WRITE == 0)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.load_at(address, 1).is_some_and(|segment| segment.executable)
    }

    /// Whether it lists functions to be called when it is loaded or unloaded.
    pub fn has_constructors(&self) -> bool {
        self.sections.iter().any(|section| {
            (SHT_INIT_ARRAY..=SHT_PREINIT_ARRAY).contains(&section.kind) && section.size > 0
        })
    }

    /// What symbols and relocations in this section count from.
    fn base(&self, section: &Section) -> u64 {
        if self.header.kind == ET_DYN { section.address } else { 0 }
    }

    fn load_at(&self, address: u64, size: u64) -> Option<&Segment> {
        let after = self.loads.partition_point(|segment| segment.address <= address);
        self.loads[..after].last().filter(|last| fits(address - last.address, size, last.size))
    }

    fn read_segments(&mut self, bytes: &'a [u8]) -> Read<()> {
        let file = Fields::<64>::at(bytes, 0, "the ELF header")?;
        let count = u64::from(file.u16::<56>());
        require!(count == 0 || file.u16::<54>() == 56, "the program headers have the wrong size");
        let table = span(bytes, file.u64::<32>(), count * 56, "the table of program headers")?;
        for (index, fields) in Fields::<56>::table(table).enumerate() {
            let (kind, address, size) = (fields.u32::<0>(), fields.u64::<16>(), fields.u64::<40>());
            let data = span(
                bytes,
                fields.u64::<8>(),
                fields.u64::<32>(),
                format_args!("segment {index}"),
            )?;
            if kind == PT_NOTE {
                notes(self.scan(data)?)?;
            }
            if kind != PT_LOAD {
                continue;
            }
            require!(
                data.len() as u64 <= size
                    && fits(address, size, ADDRESS_LIMIT)
                    && is_alignment(fields.u64::<48>()),
                "segment {index} has an impossible address, size or alignment"
            );
            if self.header.kind == ET_DYN {
                let end = self.loads.last().map_or(0, |last| last.address + last.size);
                require!(end <= address, "segment {index} overlaps the one before it");
                self.loads.push(Segment {
                    offset: fields.u64::<8>(),
                    address,
                    size,
                    executable: fields.u32::<4>() & PF_X != 0,
                });
            }
        }
        Ok(())
    }

    fn read_section(&mut self, index: usize) -> Read<()> {
        let section = &self.sections[index];
        let (kind, count) = (section.kind, self.sections.len());
        require!((kind == SHT_NULL) == (index == 0), "only the first section may be of no type");
        if index == 0 {
            return Ok(());
        }
        require!((section.link as usize) < count, "it links to a section that does not exist");
        require!(
            section.flags & SHF_INFO_LINK == 0 || (section.info as usize) < count,
            "it belongs to a section that does not exist"
        );
        if self.header.kind == ET_DYN && section.flags & SHF_ALLOC != 0 && section.size > 0 {
            let segment = self.load_at(section.address, section.size);
            let offset =
                segment.map(|segment| segment.offset + (section.address - segment.address));
            require!(
                offset.is_some_and(|offset| offset == section.offset || kind == SHT_NOBITS),
                "no segment loads it at its address"
            );
        }
        match kind {
            SHT_SYMTAB | SHT_DYNSYM => self.read_symbols(index),
            SHT_REL | SHT_RELA => self.check_relocations(section),
            SHT_NOTE => {
                self.notes.extend(notes(self.scan(section.data)?)?);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn entries(&self, table: &Section<'a>, size: usize) -> Read<&'a [u8]> {
        require!(
            table.entry_size == size as u64 && table.data.len().is_multiple_of(size),
            "it is not made of {size}-byte entries"
        );
        self.scan(table.data)
    }

    fn read_symbols(&mut self, index: usize) -> Read<()> {
        let table = &self.sections[index];
        let strings = &self.sections[table.link as usize];
        require!(strings.kind == SHT_STRTAB, "it has no string table");
        // AMD's loader finds the strings by this name, and does not check that it found them.
        let named = strings.name.0.starts_with(b".strtab\0");
        require!(named || table.kind == SHT_DYNSYM, "its string table is not called .strtab");
        require!(table.data.starts_with(&[0; 24]), "its first symbol is not the null one");
        let entries = Fields::<24>::table(self.entries(table, 24)?);
        self.symbols.reserve(entries.len());
        for (index, fields) in entries.enumerate() {
            let name = Name::at(strings.data, fields.u32::<0>())
                .ok_or_else(|| invalid!("the name of symbol {index} is outside its table"))?;
            let section = fields.u16::<6>();
            let symbol = Symbol {
                name,
                kind: fields.0[4] & 0xf,
                other: fields.0[5],
                section: (1..SHN_LORESERVE).contains(&section).then_some(section.into()),
                value: fields.u64::<8>(),
                size: fields.u64::<16>(),
            };
            if let Some(section) = symbol.section {
                let section = self.sections.get(section);
                let section = section.ok_or_else(|| invalid!("symbol {name} is in no section"))?;
                // Before linking, the value of a shared variable is its alignment.
                let placed = !(section.data.is_empty() && self.header.kind == ET_REL);
                let offset = symbol.value.wrapping_sub(self.base(section));
                require!(
                    !(placed && matches!(symbol.kind, STT_FUNC | STT_OBJECT) && symbol.size > 0)
                        || fits(offset, symbol.size, section.size),
                    "symbol {name} lies outside its section"
                );
            }
            self.symbols.push(symbol);
        }
        Ok(())
    }

    fn check_relocations(&self, table: &Section<'a>) -> Read<()> {
        let size = if table.kind == SHT_RELA { 24 } else { 16 };
        let symbols = &self.sections[table.link as usize];
        require!(matches!(symbols.kind, SHT_SYMTAB | SHT_DYNSYM), "it has no symbol table");
        let patched = self.sections.get(table.info as usize);
        let patched =
            patched.ok_or_else(|| invalid!("it patches a section that does not exist"))?;
        for (index, entry) in self.entries(table, size)?.chunks_exact(size).enumerate() {
            let fields = Fields::<16>::at(entry, 0, "a relocation")?;
            let (place, symbol) = (fields.u64::<0>(), fields.u32::<12>() as usize);
            require!(symbol < symbols.data.len() / 24, "relocation {index} names no symbol");
            // The narrowest relocation of either vendor is four bytes, and a loader's are eight.
            let inside = match table.info {
                0 => self.load_at(place, 8).is_some(),
                _ => fits(place.wrapping_sub(self.base(patched)), 4, patched.size),
            };
            require!(inside, "relocation {index} is outside what it patches");
        }
        Ok(())
    }
}

fn sections(bytes: &[u8], header: Header) -> Read<Vec<Section<'_>>> {
    const TABLE: &str = "the table of section headers";
    let file = Fields::<64>::at(bytes, 0, "the ELF header")?;
    require!(
        file.u16::<52>() == 64 && file.u16::<58>() == 64,
        "the ELF headers have the wrong size"
    );
    let start = file.u64::<40>();
    // Numbers that are too large for the file header are in the first section's.
    let first = Fields::<64>::at(bytes, start, TABLE)?;
    let count = match file.u16::<60>() {
        0 => first.u64::<32>(),
        count => count.into(),
    };
    let names = match file.u16::<62>() {
        SHN_XINDEX => first.u32::<40>() as usize,
        index => index.into(),
    };
    let table = span(bytes, start, count.saturating_mul(64), TABLE)?;
    let names =
        Fields::<64>::table(table).nth(names).filter(|names| names.u32::<4>() == SHT_STRTAB);
    let names = names.ok_or_else(|| invalid!("the table of section names is missing"))?;
    let names = span(bytes, names.u64::<24>(), names.u64::<32>(), "the table of section names")?;

    let mut sections = Vec::with_capacity(table.len() / 64);
    for (index, fields) in Fields::<64>::table(table).enumerate() {
        let name = Name::at(names, fields.u32::<0>())
            .ok_or_else(|| invalid!("the name of section {index} is outside its table"))?;
        let (kind, address, size) = (fields.u32::<4>(), fields.u64::<16>(), fields.u64::<32>());
        let in_memory_only = matches!(kind, SHT_NULL | SHT_NOBITS)
            || header.machine == EM_CUDA && SHT_CUDA_NOBITS.contains(&kind);
        let stored = if in_memory_only { 0 } else { size };
        require!(
            fits(address, size, ADDRESS_LIMIT) && is_alignment(fields.u64::<48>()),
            "section {name} has an impossible address, size or alignment"
        );
        // AMD's loader takes the file to end with whatever starts last.
        let offset = fields.u64::<24>();
        let in_table = start < offset && offset < start + table.len() as u64;
        require!(!in_table, "section {name} starts inside {TABLE}");
        sections.push(Section {
            name,
            kind,
            data: span(bytes, offset, stored, format_args!("section {name}"))?,
            flags: fields.u64::<8>(),
            offset,
            address,
            size,
            link: fields.u32::<40>(),
            info: fields.u32::<44>(),
            entry_size: fields.u64::<56>(),
        });
    }
    Ok(sections)
}

fn notes(bytes: &[u8]) -> Read<Vec<Note<'_>>> {
    let (mut notes, mut at) = (Vec::new(), 0);
    while at < bytes.len() as u64 {
        let fields = Fields::<12>::at(bytes, at, "a note")?;
        let (owner_size, size) = (u64::from(fields.u32::<0>()), u64::from(fields.u32::<4>()));
        let owner = span(bytes, at + 12, owner_size, "a note's owner")?;
        at += 12 + owner_size.next_multiple_of(4);
        notes.push(Note { owner, kind: fields.u32::<8>(), data: span(bytes, at, size, "a note")? });
        at += size.next_multiple_of(4);
    }
    Ok(notes)
}

fn fits(offset: u64, size: u64, room: u64) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= room)
}

fn is_alignment(value: u64) -> bool {
    value == 0 || value.is_power_of_two() && value < ADDRESS_LIMIT
}
