//! The symbols and relocations of the object file that the C++ compiler wrote, which has a section
//! for each function and each variable.

use std::collections::BTreeSet;

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian as Le, U16, U32, U64, pod};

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
    raw: &'a Sym64<Le>,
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
        let header = FileHeader64::<Le>::parse(bytes).ok()?;
        let table = header.sections(header.endian().ok()?, bytes).ok()?;
        let symbol_table = table.symbols(Le, bytes, elf::SHT_SYMTAB).ok()?;
        if table.len() >= elf::SHN_LORESERVE.into() || symbol_table.is_empty() {
            return None;
        }
        let text = |name: object::Result<&'a [u8]>| str::from_utf8(name.ok()?).ok();
        let mut sections = Vec::new();
        for section in table.iter() {
            sections.push(Section {
                name: text(table.section_name(Le, section))?,
                is_writable: section.sh_flags(Le) & u64::from(elf::SHF_WRITE) != 0,
                data: section.data(Le, bytes).ok()?,
                references: Vec::new(),
            });
        }
        for section in table.iter() {
            let Some((entries, _)) = section.rela(Le, bytes).ok()? else { continue };
            let targets = entries.iter().map(|to| (to.r_sym(Le, false) as usize, to.r_addend(Le)));
            sections.get_mut(section.sh_info(Le) as usize)?.references.extend(targets);
        }
        let mut symbols = Vec::new();
        for raw in symbol_table.iter() {
            symbols.push(Symbol {
                name: text(symbol_table.symbol_name(Le, raw))?,
                kind: raw.st_type(),
                is_local: raw.is_local(),
                section: Some(raw.st_shndx(Le).into()).filter(|at| (1..table.len()).contains(at)),
                offset: raw.st_value(Le) as usize,
                size: raw.st_size(Le) as usize,
                raw,
            });
        }
        Some(Self {
            sections,
            symbols,
            bytes,
            headers_offset: header.e_shoff(Le) as usize,
            symbol_table: symbol_table.section().0,
            name_table: symbol_table.string_section().0,
        })
    }

    /// A variable's initial bytes.
    pub fn data(&self, symbol: &Symbol<'_>) -> Option<&'a [u8]> {
        self.sections[symbol.section?].data.get(symbol.offset..)?.get(..symbol.size)
    }

    /// The function or variable that `pointer`, a variable itself, points to.
    pub fn pointee(&self, pointer: &Symbol<'_>) -> Option<&Symbol<'a>> {
        let &(target, offset) = self.sections[pointer.section?].references.first()?;
        let target = self.symbols.get(target)?;
        if target.kind != elf::STT_SECTION {
            return Some(target);
        }
        let is_there = |other: &&Symbol<'_>| {
            (other.section, other.offset as i64) == (target.section, offset) && other.size > 0
        };
        self.symbols.iter().find(is_there)
    }

    /// The symbols in the sections that `root` leads to, directly or not.
    pub fn reachable(&self, root: usize) -> impl Iterator<Item = &Symbol<'a>> {
        let (mut seen, mut pending) = (BTreeSet::from([root]), vec![root]);
        while let Some(section) = pending.pop() {
            let targets = self.sections[section].references.iter();
            let targets = targets.filter_map(|&(target, _)| self.symbols.get(target)?.section);
            pending.extend(targets.filter(|&target| seen.insert(target)));
        }
        self.symbols
            .iter()
            .filter(move |symbol| symbol.section.is_some_and(|at| seen.contains(&at)))
    }

    /// A copy in which each symbol that it defines starts with `prefix`, so that none clashes with
    /// another object's, and which also exports these symbols under these names.
    pub fn isolated(&self, prefix: &str, exports: &[(String, &Symbol<'_>)]) -> Option<Vec<u8>> {
        let mut names = self.sections[self.name_table].data.to_vec();
        let mut add_name = |name: &str| {
            let offset = U32::new(Le, names.len() as u32);
            names.extend(name.bytes().chain([0]));
            offset
        };
        let mut symbols: Vec<_> = self.symbols.iter().map(|symbol| *symbol.raw).collect();
        for (raw, symbol) in symbols.iter_mut().zip(&self.symbols) {
            // Names with a `$` mark code and data for Arm's linkers.
            if symbol.section.is_some() && !symbol.name.is_empty() && !symbol.name.starts_with('$')
            {
                raw.st_name = add_name(&format!("{prefix}.{}", symbol.name));
            }
        }
        symbols.extend(exports.iter().map(|(name, target)| Sym64 {
            st_name: add_name(name),
            st_info: elf::STB_GLOBAL << 4 | elf::STT_OBJECT,
            st_other: elf::STV_DEFAULT,
            st_shndx: U16::new(Le, target.raw.st_shndx(Le)),
            ..*target.raw
        }));

        // The two tables grow, so they move to the end of the file.
        let mut bytes = self.bytes.to_vec();
        let symbols = pod::bytes_of_slice(&symbols);
        for (index, table) in [(self.symbol_table, symbols), (self.name_table, &names[..])] {
            let start = bytes.len().next_multiple_of(8);
            bytes.resize(start, 0);
            bytes.extend_from_slice(table);
            let at = self.headers_offset + index * size_of::<SectionHeader64<Le>>();
            let (header, _) =
                pod::from_bytes_mut::<SectionHeader64<Le>>(bytes.get_mut(at..)?).ok()?;
            header.sh_offset = U64::new(Le, start as u64);
            header.sh_size = U64::new(Le, table.len() as u64);
        }
        Some(bytes)
    }
}
