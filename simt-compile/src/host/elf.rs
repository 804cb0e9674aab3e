//! The symbols and relocations of the object file that the C++ compiler wrote, which has a section
//! for each function and each variable.

use object::LittleEndian as LE;
use object::elf::*;
use simt_image::elf::{Name, Section, sections};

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
    raw: Sym64<LE>,
}

#[derive(Debug)]
pub struct Object<'a> {
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    bytes: &'a [u8],
    /// What each section points to.
    relocations: Vec<&'a [Rela64<LE>]>,
    /// The indices of the symbols' section, and of their names'.
    tables: [usize; 2],
}

impl<'a> Object<'a> {
    /// `None` unless it is a 64-bit little-endian ELF object with fewer than 65,280 sections.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let sections = sections(bytes).ok().filter(|all| all.len() < SHN_LORESERVE.into())?;
        let mut relocations = vec![&[][..]; sections.len()];
        for table in sections.iter().filter(|section| section.kind == SHT_RELA) {
            let patched = relocations.get_mut(table.header.sh_info.get(LE) as usize)?;
            *patched = object::slice_from_all_bytes(table.data).ok()?;
        }

        let symbol_table = sections.iter().position(|section| section.kind == SHT_SYMTAB)?;
        let name_table = sections[symbol_table].header.sh_link.get(LE) as usize;
        let (names, mut symbols) = (sections.get(name_table)?.data, Vec::new());
        for &raw in object::slice_from_all_bytes::<Sym64<LE>>(sections[symbol_table].data).ok()? {
            symbols.push(Symbol {
                name: Name::at(names, raw.st_name.get(LE))?.to_str()?,
                kind: raw.st_type(),
                is_local: raw.st_bind() == STB_LOCAL,
                section: Some(raw.st_shndx.get(LE).into())
                    .filter(|at| (1..sections.len()).contains(at)),
                offset: raw.st_value.get(LE) as usize,
                size: raw.st_size.get(LE) as usize,
                raw,
            });
        }
        let tables = [symbol_table, name_table];
        (!symbols.is_empty()).then_some(Self { sections, symbols, bytes, relocations, tables })
    }

    fn target(&self, relocation: &Rela64<LE>) -> Option<&Symbol<'a>> {
        self.symbols.get(relocation.r_sym(LE, false) as usize)
    }

    /// Returns a variable's initial bytes.
    pub fn data(&self, symbol: &Symbol<'_>) -> Option<&'a [u8]> {
        self.sections[symbol.section?].data.get(symbol.offset..)?.get(..symbol.size)
    }

    /// Returns the function or variable that `pointer`, a variable itself, points to.
    pub fn pointee(&self, pointer: &Symbol<'_>) -> Option<&Symbol<'a>> {
        let relocation = self.relocations[pointer.section?].first()?;
        let (target, offset) = (self.target(relocation)?, relocation.r_addend.get(LE));
        if target.kind != STT_SECTION {
            return Some(target);
        }
        let is_there = |other: &&Symbol<'_>| {
            (other.section, other.offset as i64) == (target.section, offset) && other.size > 0
        };
        self.symbols.iter().find(is_there)
    }

    /// Returns the symbols in the sections that `root` leads to, directly or not.
    pub fn reachable(&self, root: usize) -> impl Iterator<Item = &Symbol<'a>> {
        let (mut seen, mut pending) = (vec![false; self.sections.len()], vec![root]);
        while let Some(section) = pending.pop() {
            if !std::mem::replace(&mut seen[section], true) {
                let targets = self.relocations[section].iter();
                pending.extend(targets.filter_map(|to| self.target(to)?.section));
            }
        }
        self.symbols.iter().filter(move |symbol| symbol.section.is_some_and(|at| seen[at]))
    }

    /// Returns a copy in which each symbol that it defines starts with `prefix`, so that none
    /// clashes with another object's, and which also exports these symbols under these names.
    pub fn isolated(&self, prefix: &str, exports: &[(String, &Symbol<'_>)]) -> Vec<u8> {
        let mut names = self.sections[self.tables[1]].data.to_vec();
        let mut rename = |entry: &mut Sym64<LE>, name: &str| {
            entry.st_name.set(LE, names.len() as u32);
            names.extend_from_slice(name.as_bytes());
            names.push(0);
        };
        let mut symbols = Vec::new();
        for symbol in &self.symbols {
            let mut entry = symbol.raw;
            // Names with a `$` mark code and data for Arm's linkers.
            if symbol.section.is_some() && !symbol.name.is_empty() && !symbol.name.starts_with('$')
            {
                rename(&mut entry, &format!("{prefix}.{}", symbol.name));
            }
            symbols.push(entry);
        }
        for (name, target) in exports {
            let mut entry = target.raw;
            rename(&mut entry, name);
            entry.set_st_info(STB_GLOBAL, STT_OBJECT);
            entry.st_other = STV_DEFAULT;
            symbols.push(entry);
        }

        // The two tables grow, so they move to the end of the file.
        let mut bytes = self.bytes.to_vec();
        for (index, table) in
            self.tables.into_iter().zip([object::bytes_of_slice(&symbols), &names])
        {
            let (old, start) = (self.sections[index].header, bytes.len().next_multiple_of(8));
            let mut header = *old;
            header.sh_offset.set(LE, start as u64);
            header.sh_size.set(LE, table.len() as u64);
            let at = std::ptr::from_ref(old).addr() - self.bytes.as_ptr().addr();
            bytes[at..][..size_of_val(old)].copy_from_slice(object::bytes_of(&header));
            bytes.resize(start, 0);
            bytes.extend_from_slice(table);
        }
        bytes
    }
}
