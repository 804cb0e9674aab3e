//! The ELF structure that cubins, AMD code objects and the host's object files share.
//!
//! A driver gets a pointer and no length, so `Elf::parse` checks every offset, index and size
//! that a loader follows, whether or not simt itself needs what lies there.

use std::cell::Cell;

use object::LittleEndian as LE;
use object::elf::*;
use object::pod::Pod;

use super::error::{Read, invalid, quoted, require, span};

pub(super) type Header = FileHeader64<LE>;

pub(super) const EM_CUDA: u16 = 190;
/// NVIDIA's own kinds of section that take no room in the file: global, local and shared memory,
/// and the shared memory that the driver reserves.
const SHT_CUDA_NOBITS: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];

/// No address or size in memory comes near this, and a loader's sums of smaller ones cannot wrap.
const ADDRESS_LIMIT: u64 = 1 << 40;

pub(super) struct Elf<'a> {
    pub header: &'a Header,
    pub sections: Vec<Section<'a>>,
    /// The symbols of every table. All of a cubin's are in one, so their indices hold here too.
    pub symbols: Vec<Symbol<'a>>,
    pub notes: Vec<Note<'a>>,
    /// The loadable segments of a shared object, by rising address.
    loads: Vec<&'a ProgramHeader64<LE>>,
    /// How many more bytes may be scanned. Tables and names can overlap, so without this a small
    /// file could take quadratic time.
    allowance: Cell<usize>,
}

/// A section whose name and bytes lie inside the file.
#[derive(Debug)]
pub struct Section<'a> {
    /// The section's name.
    pub name: Name<'a>,
    /// One of ELF's `SHT_` values.
    pub kind: u32,
    /// The section's bytes; none if it takes no room in the file.
    pub data: &'a [u8],
    /// The section's entry in the table of sections.
    pub header: &'a SectionHeader64<LE>,
}

impl Section<'_> {
    /// Returns whether it has this `SHF_` flag.
    pub fn has(&self, flag: u32) -> bool {
        self.header.sh_flags.get(LE) & u64::from(flag) != 0
    }

    fn size(&self) -> u64 {
        self.header.sh_size.get(LE)
    }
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

/// A string table from the start of one name on. A NUL is known to follow.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    /// The name at `offset` of a string table.
    pub fn at(table: &'a [u8], offset: u32) -> Option<Self> {
        table.get(offset as usize..).filter(|rest| rest.ends_with(&[0])).map(Self)
    }

    /// Its text, if that is UTF-8.
    pub fn to_str(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()).ok()
    }

    /// Returns whether it starts with `prefix`.
    pub fn starts_with(self, prefix: &str) -> bool {
        self.strip_prefix(prefix).is_some()
    }

    pub(super) fn strip_prefix(self, prefix: &str) -> Option<Self> {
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

/// The file header, which can be read without the rest.
pub(super) fn header(bytes: &[u8]) -> Read<&Header> {
    let header: &Header = &table(bytes, 0, 1, "the ELF header")?[0];
    let Ident { magic, class, data, version, .. } = header.e_ident;
    require!(
        (magic, class, data, version) == (ELFMAG, ELFCLASS64, ELFDATA2LSB, EV_CURRENT),
        "the ELF header is not 64-bit little-endian"
    );
    Ok(header)
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Read<Self> {
        let header = header(bytes)?;
        let kind = header.e_type.get(LE);
        require!((ET_REL..=ET_DYN).contains(&kind), "ELF type {kind} is not code");
        let mut elf = Self {
            header,
            sections: sections(bytes)?,
            symbols: Vec::new(),
            notes: Vec::new(),
            loads: Vec::new(),
            allowance: Cell::new(bytes.len().saturating_mul(8)),
        };
        elf.read_segments(bytes)?;
        for index in 0..elf.sections.len() {
            let name = elf.sections[index].name;
            elf.read_section(index)
                .map_err(|error| error.within(format_args!("section {name}")))?;
        }
        Ok(elf)
    }

    /// Charges `bytes` to the file's allowance, and returns them.
    pub fn scan(&self, bytes: &'a [u8]) -> Read<&'a [u8]> {
        let left = self.allowance.get().checked_sub(bytes.len());
        self.allowance.set(left.ok_or_else(|| invalid!("the ELF tables overlap each other"))?);
        Ok(bytes)
    }

    pub fn text(&self, name: Name<'a>) -> Read<&'a str> {
        str::from_utf8(self.scan(name.bytes())?).map_err(|_| invalid!("{name} is not UTF-8"))
    }

    /// Returns the bytes of a symbol, if the file holds them.
    pub fn contents(&self, symbol: &Symbol<'a>) -> Option<&'a [u8]> {
        let section = &self.sections[symbol.section?];
        let start = usize::try_from(symbol.value.checked_sub(self.base(section))?).ok()?;
        section.data.get(start..)?.get(..usize::try_from(symbol.size).ok()?)
    }

    pub fn is_read_only(&self, symbol: &Symbol<'a>) -> bool {
        symbol.section.is_some_and(|section| !self.sections[section].has(SHF_WRITE))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.load_at(address, 1).is_some_and(|segment| segment.p_flags.get(LE) & PF_X != 0)
    }

    /// Returns whether it lists functions to be called when it is loaded or unloaded.
    pub fn has_constructors(&self) -> bool {
        self.sections.iter().any(|section| {
            (SHT_INIT_ARRAY..=SHT_PREINIT_ARRAY).contains(&section.kind) && section.size() > 0
        })
    }

    /// Returns what symbols and relocations in this section count from.
    fn base(&self, section: &Section) -> u64 {
        if self.header.e_type.get(LE) == ET_DYN { section.header.sh_addr.get(LE) } else { 0 }
    }

    fn load_at(&self, address: u64, size: u64) -> Option<&ProgramHeader64<LE>> {
        let after = self.loads.partition_point(|segment| segment.p_vaddr.get(LE) <= address);
        let last = self.loads[..after].last()?;
        fits(address - last.p_vaddr.get(LE), size, last.p_memsz.get(LE)).then_some(last)
    }

    fn read_segments(&mut self, bytes: &'a [u8]) -> Read<()> {
        let (start, count) = (self.header.e_phoff.get(LE), self.header.e_phnum.get(LE).into());
        require!(
            count == 0 || self.header.e_phentsize.get(LE) == 56,
            "the program headers have the wrong size"
        );
        let segments: &[ProgramHeader64<LE>] =
            table(bytes, start, count, "the table of program headers")?;
        let mut end = 0;
        for (index, segment) in segments.iter().enumerate() {
            let (offset, stored) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
            let (address, size) = (segment.p_vaddr.get(LE), segment.p_memsz.get(LE));
            let data = span(bytes, offset, stored, format_args!("segment {index}"))?;
            match segment.p_type.get(LE) {
                PT_NOTE => drop(notes(self.scan(data)?)?),
                PT_LOAD => {
                    require!(
                        stored <= size && is_possible(address, size, segment.p_align.get(LE)),
                        "segment {index} has an impossible address, size or alignment"
                    );
                    if self.header.e_type.get(LE) == ET_DYN {
                        require!(end <= address, "segment {index} overlaps the one before it");
                        end = address + size;
                        self.loads.push(segment);
                    }
                }
                _ => {}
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
        let SectionHeader64 { sh_link, sh_info, sh_addr, sh_offset, .. } = section.header;
        require!((sh_link.get(LE) as usize) < count, "it links to a section that does not exist");
        require!(
            !section.has(SHF_INFO_LINK) || (sh_info.get(LE) as usize) < count,
            "it belongs to a section that does not exist"
        );
        if self.header.e_type.get(LE) == ET_DYN && section.has(SHF_ALLOC) && section.size() > 0 {
            let offset = self.load_at(sh_addr.get(LE), section.size()).map(|segment| {
                segment.p_offset.get(LE) + (sh_addr.get(LE) - segment.p_vaddr.get(LE))
            });
            require!(
                offset.is_some_and(|offset| offset == sh_offset.get(LE) || kind == SHT_NOBITS),
                "no segment loads it at its address"
            );
        }
        match kind {
            SHT_SYMTAB | SHT_DYNSYM => self.read_symbols(index),
            SHT_REL => self.check_relocations::<Rel64<LE>>(section),
            SHT_RELA => self.check_relocations::<Rela64<LE>>(section),
            SHT_NOTE => notes(self.scan(section.data)?).map(|notes| self.notes.extend(notes)),
            _ => Ok(()),
        }
    }

    fn entries<T: Pod>(&self, table: &Section<'a>) -> Read<&'a [T]> {
        let entries = object::slice_from_all_bytes(self.scan(table.data)?).ok();
        let entries = entries.filter(|_| table.header.sh_entsize.get(LE) == size_of::<T>() as u64);
        entries.ok_or_else(|| invalid!("it is not made of {}-byte entries", size_of::<T>()))
    }

    fn read_symbols(&mut self, index: usize) -> Read<()> {
        let table = &self.sections[index];
        let strings = &self.sections[table.header.sh_link.get(LE) as usize];
        require!(strings.kind == SHT_STRTAB, "it has no string table");
        // AMD's loader finds the strings by this name, and does not check that it found them.
        let named = strings.name.starts_with(".strtab\0");
        require!(named || table.kind == SHT_DYNSYM, "its string table is not called .strtab");
        require!(table.data.starts_with(&[0; 24]), "its first symbol is not the null one");
        for (index, entry) in self.entries::<Sym64<LE>>(table)?.iter().enumerate() {
            let name = Name::at(strings.data, entry.st_name.get(LE))
                .ok_or_else(|| invalid!("the name of symbol {index} is outside its table"))?;
            let section = entry.st_shndx.get(LE);
            let symbol = Symbol {
                name,
                kind: entry.st_type(),
                other: entry.st_other,
                section: (1..SHN_LORESERVE).contains(&section).then_some(section.into()),
                value: entry.st_value.get(LE),
                size: entry.st_size.get(LE),
            };
            if let Some(section) = symbol.section {
                let section = self.sections.get(section);
                let section = section.ok_or_else(|| invalid!("symbol {name} is in no section"))?;
                // Before linking, the value of a shared variable is its alignment.
                let placed = !(section.data.is_empty() && self.header.e_type.get(LE) == ET_REL);
                let offset = symbol.value.wrapping_sub(self.base(section));
                require!(
                    !(placed && matches!(symbol.kind, STT_FUNC | STT_OBJECT) && symbol.size > 0)
                        || fits(offset, symbol.size, section.size()),
                    "symbol {name} lies outside its section"
                );
            }
            self.symbols.push(symbol);
        }
        Ok(())
    }

    fn check_relocations<T: Pod + Into<Rela64<LE>>>(&self, table: &Section<'a>) -> Read<()> {
        let symbols = &self.sections[table.header.sh_link.get(LE) as usize];
        require!(matches!(symbols.kind, SHT_SYMTAB | SHT_DYNSYM), "it has no symbol table");
        let patched = self.sections.get(table.header.sh_info.get(LE) as usize);
        let patched =
            patched.ok_or_else(|| invalid!("it patches a section that does not exist"))?;
        for (index, &entry) in self.entries::<T>(table)?.iter().enumerate() {
            let entry: Rela64<LE> = entry.into();
            let (place, symbol) = (entry.r_offset.get(LE), entry.r_sym(LE, false) as usize);
            require!(symbol < symbols.data.len() / 24, "relocation {index} names no symbol");
            // The narrowest relocation of either vendor is four bytes, and a loader's are eight.
            let inside = match table.header.sh_info.get(LE) {
                0 => self.load_at(place, 8).is_some(),
                _ => fits(place.wrapping_sub(self.base(patched)), 4, patched.size()),
            };
            require!(inside, "relocation {index} is outside what it patches");
        }
        Ok(())
    }
}

/// The sections of a 64-bit little-endian ELF file.
pub fn sections(bytes: &[u8]) -> Read<Vec<Section<'_>>> {
    const TABLE: &str = "the table of section headers";
    let file = header(bytes)?;
    let sizes = [file.e_ehsize.get(LE), file.e_shentsize.get(LE)];
    require!(sizes == [64, 64], "the ELF headers have the wrong size");
    let start = file.e_shoff.get(LE);
    // Numbers that are too large for the file header are in the first section's.
    let first: &SectionHeader64<LE> = &table(bytes, start, 1, TABLE)?[0];
    let count = match file.e_shnum.get(LE) {
        0 => first.sh_size.get(LE),
        count => count.into(),
    };
    let names = match file.e_shstrndx.get(LE) {
        SHN_XINDEX => first.sh_link.get(LE) as usize,
        index => index.into(),
    };
    let headers: &[SectionHeader64<LE>] = table(bytes, start, count, TABLE)?;
    let names = headers.get(names).filter(|names| names.sh_type.get(LE) == SHT_STRTAB);
    let names = names.ok_or_else(|| invalid!("the table of section names is missing"))?;
    let (offset, size) = (names.sh_offset.get(LE), names.sh_size.get(LE));
    let names = span(bytes, offset, size, "the table of section names")?;

    let mut sections = Vec::with_capacity(headers.len());
    for (index, header) in headers.iter().enumerate() {
        let name = Name::at(names, header.sh_name.get(LE))
            .ok_or_else(|| invalid!("the name of section {index} is outside its table"))?;
        let (offset, size) = (header.sh_offset.get(LE), header.sh_size.get(LE));
        require!(
            is_possible(header.sh_addr.get(LE), size, header.sh_addralign.get(LE)),
            "section {name} has an impossible address, size or alignment"
        );
        // AMD's loader takes the file to end with whatever starts last.
        let in_table = start < offset && offset < start + size_of_val(headers) as u64;
        require!(!in_table, "section {name} starts inside {TABLE}");
        let kind = header.sh_type.get(LE);
        let in_memory_only = matches!(kind, SHT_NULL | SHT_NOBITS)
            || file.e_machine.get(LE) == EM_CUDA && SHT_CUDA_NOBITS.contains(&kind);
        let stored = if in_memory_only { 0 } else { size };
        let data = span(bytes, offset, stored, format_args!("section {name}"))?;
        sections.push(Section { name, kind, data, header });
    }
    Ok(sections)
}

fn notes(bytes: &[u8]) -> Read<Vec<Note<'_>>> {
    let (mut notes, mut at) = (Vec::new(), 0);
    while at < bytes.len() as u64 {
        let NoteHeader64::<LE> { n_namesz, n_descsz, n_type } = table(bytes, at, 1, "a note")?[0];
        let (owner_size, size) = (u64::from(n_namesz.get(LE)), u64::from(n_descsz.get(LE)));
        let owner = span(bytes, at + 12, owner_size, "a note's owner")?;
        at += 12 + owner_size.next_multiple_of(4);
        notes.push(Note { owner, kind: n_type.get(LE), data: span(bytes, at, size, "a note")? });
        at += size.next_multiple_of(4);
    }
    Ok(notes)
}

/// The `count` structs at `offset`, or an error that says `what` is not all there.
fn table<'a, T: Pod>(bytes: &'a [u8], offset: u64, count: u64, what: &str) -> Read<&'a [T]> {
    let bytes = span(bytes, offset, count.saturating_mul(size_of::<T>() as u64), what)?;
    Ok(object::slice_from_all_bytes(bytes).expect("the structs need no alignment"))
}

fn fits(offset: u64, size: u64, room: u64) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= room)
}

fn is_possible(address: u64, size: u64, alignment: u64) -> bool {
    fits(address, size, ADDRESS_LIMIT) && alignment.count_ones() <= 1 && alignment < ADDRESS_LIMIT
}
