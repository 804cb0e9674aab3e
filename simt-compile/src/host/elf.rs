//! The symbols and relocations of the object file that the C++ compiler wrote, which has a section
//! for each function and each variable.

use std::ffi::CStr;

use simt_image::Fields;

pub const STT_OBJECT: u8 = 1;
const STT_SECTION: u8 = 3;
pub const STT_TLS: u8 = 6;
pub const STT_GNU_IFUNC: u8 = 10;
const STB_LOCAL: u8 = 0;
const STB_GLOBAL: u8 = 1;
const STV_DEFAULT: u8 = 0;

const SHT_SYMTAB: u32 = 2;
const SHT_RELA: u32 = 4;
const SHT_NOBITS: u32 = 8;
const SHF_WRITE: u64 = 1;
const SHN_LORESERVE: usize = 0xff00;

/// The start of a 64-bit little-endian ELF file.
const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";
const HEADER_BYTES: usize = 64;

type Header<'a> = Fields<'a, HEADER_BYTES>;
/// A symbol or a relocation.
type Entry<'a> = Fields<'a, 24>;

#[derive(Debug)]
pub struct Section<'a> {
    pub name: &'a str,
    pub is_writable: bool,
    pub data: &'a [u8],
    /// What it points to: each target's symbol, and the offset from that symbol.
    references: Vec<(usize, i64)>,
}

#[derive(Debug)]
pub struct Symbol<'a> {
    pub name: &'a str,
    /// One of ELF's `STT_` values.
    pub kind: u8,
    pub is_local: bool,
    /// `None` if it is not defined here.
    pub section: Option<usize>,
    pub offset: usize,
    pub size: usize,
    raw: Entry<'a>,
}

#[derive(Debug)]
pub struct Object<'a> {
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    bytes: &'a [u8],
    /// Where the section headers are, and the indices of the symbols' and their names' sections.
    headers_offset: usize,
    symbol_table: usize,
    name_table: usize,
}

impl<'a> Object<'a> {
    /// `None` unless it is a 64-bit little-endian ELF object with fewer than 65,280 sections.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let file = Fields::<64>(bytes.first_chunk().filter(|_| bytes.starts_with(MAGIC))?);
        let (headers_offset, count) = (file.u64::<40>() as usize, usize::from(file.u16::<60>()));
        if count >= SHN_LORESERVE || usize::from(file.u16::<58>()) != HEADER_BYTES {
            return None;
        }
        let headers = bytes.get(headers_offset..)?.get(..count * HEADER_BYTES)?;
        let headers = Vec::from_iter(Header::table(headers));
        let kind = |header: &Header<'_>| header.u32::<4>();
        let data = |header: &Header<'_>| match kind(header) {
            SHT_NOBITS => Some(&[][..]),
            _ => bytes.get(header.u64::<24>() as usize..)?.get(..header.u64::<32>() as usize),
        };

        let section_names = data(headers.get(usize::from(file.u16::<62>()))?)?;
        let mut sections = Vec::new();
        for header in &headers {
            sections.push(Section {
                name: name_at(section_names, header.u32::<0>())?,
                is_writable: header.u64::<8>() & SHF_WRITE != 0,
                data: data(header)?,
                references: Vec::new(),
            });
        }
        for header in headers.iter().filter(|header| kind(header) == SHT_RELA) {
            let target = |entry: Entry<'_>| (entry.u32::<12>() as usize, entry.u64::<16>() as i64);
            let patched = sections.get_mut(header.u32::<44>() as usize)?;
            patched.references.extend(Entry::table(data(header)?).map(target));
        }

        let symbol_table = headers.iter().position(|header| kind(header) == SHT_SYMTAB)?;
        let name_table = headers[symbol_table].u32::<40>() as usize;
        let names = sections.get(name_table)?.data;
        let mut symbols = Vec::new();
        for raw in Entry::table(sections[symbol_table].data) {
            symbols.push(Symbol {
                name: name_at(names, raw.u32::<0>())?,
                kind: raw.0[4] & 0xf,
                is_local: raw.0[4] >> 4 == STB_LOCAL,
                section: Some(raw.u16::<6>().into()).filter(|at| (1..count).contains(at)),
                offset: raw.u64::<8>() as usize,
                size: raw.u64::<16>() as usize,
                raw,
            });
        }
        if symbols.is_empty() {
            return None;
        }
        Some(Self { sections, symbols, bytes, headers_offset, symbol_table, name_table })
    }

    /// A variable's initial bytes.
    pub fn data(&self, symbol: &Symbol<'_>) -> Option<&'a [u8]> {
        self.sections[symbol.section?].data.get(symbol.offset..)?.get(..symbol.size)
    }

    /// The function or variable that `pointer`, a variable itself, points to.
    pub fn pointee(&self, pointer: &Symbol<'_>) -> Option<&Symbol<'a>> {
        let &(target, offset) = self.sections[pointer.section?].references.first()?;
        let target = self.symbols.get(target)?;
        if target.kind != STT_SECTION {
            return Some(target);
        }
        let is_there = |other: &&Symbol<'_>| {
            (other.section, other.offset as i64) == (target.section, offset) && other.size > 0
        };
        self.symbols.iter().find(is_there)
    }

    /// The symbols in the sections that `root` leads to, directly or not.
    pub fn reachable(&self, root: usize) -> impl Iterator<Item = &Symbol<'a>> {
        let (mut seen, mut pending) = (vec![false; self.sections.len()], vec![root]);
        while let Some(section) = pending.pop() {
            if !std::mem::replace(&mut seen[section], true) {
                let targets = self.sections[section].references.iter();
                pending.extend(targets.filter_map(|&(to, _)| self.symbols.get(to)?.section));
            }
        }
        self.symbols.iter().filter(move |symbol| symbol.section.is_some_and(|at| seen[at]))
    }

    /// A copy in which each symbol that it defines starts with `prefix`, so that none clashes with
    /// another object's, and which also exports these symbols under these names.
    pub fn isolated(&self, prefix: &str, exports: &[(String, &Symbol<'_>)]) -> Vec<u8> {
        let mut names = self.sections[self.name_table].data.to_vec();
        let mut rename = |entry: &mut [u8; 24], name: &str| {
            entry[..4].copy_from_slice(&(names.len() as u32).to_le_bytes());
            names.extend_from_slice(name.as_bytes());
            names.push(0);
        };
        let mut symbols = Vec::new();
        for symbol in &self.symbols {
            let mut entry = *symbol.raw.0;
            // Names with a `$` mark code and data for Arm's linkers.
            if symbol.section.is_some() && !symbol.name.is_empty() && !symbol.name.starts_with('$')
            {
                rename(&mut entry, &format!("{prefix}.{}", symbol.name));
            }
            symbols.push(entry);
        }
        for (name, target) in exports {
            let mut entry = *target.raw.0;
            rename(&mut entry, name);
            (entry[4], entry[5]) = (STB_GLOBAL << 4 | STT_OBJECT, STV_DEFAULT);
            symbols.push(entry);
        }

        // The two tables grow, so they move to the end of the file.
        let mut bytes = self.bytes.to_vec();
        let tables = [(self.symbol_table, symbols.as_flattened()), (self.name_table, &names)];
        for (index, table) in tables {
            let start = bytes.len().next_multiple_of(8);
            bytes.resize(start, 0);
            bytes.extend_from_slice(table);
            let header = &mut bytes[self.headers_offset + index * HEADER_BYTES..];
            header[24..32].copy_from_slice(&(start as u64).to_le_bytes());
            header[32..40].copy_from_slice(&(table.len() as u64).to_le_bytes());
        }
        bytes
    }
}

fn name_at(table: &[u8], offset: u32) -> Option<&str> {
    CStr::from_bytes_until_nul(table.get(offset as usize..)?).ok()?.to_str().ok()
}
