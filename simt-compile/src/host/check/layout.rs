//! Where a checked library has its calls and its variables, from its symbols.

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{SHF_ALLOC, SHF_TLS, SHF_WRITE, STT_OBJECT, STT_TLS};
use simt_image::host::PREFIX;

use crate::host::elf::Object;
use crate::host::rewrite::OWN_MARK;

/// Starts the label of a return address. The file's number and the line follow.
pub(super) const CALL_LABEL: &str = "simt_call.";
/// Starts the symbol of a file. Its number and its name in hexadecimal follow.
pub(super) const FILE_LABEL: &str = "simt_file.";

/// The library's function that calls a kernel's entry, and gives the hooks the checker's state.
pub const ENTER: &str = "simt_check_enter";
/// Its function that returns the address of a thread-local variable.
pub const LOCATE: &str = "simt_check_locate";
/// That variable.
const ANCHOR: &str = "simt_check_anchor";

/// The map of a checked library. Its addresses count from where it is loaded.
#[derive(Debug, Default)]
pub struct Layout {
    /// The address of [`LOCATE`].
    pub locate: usize,
    /// The offset in thread-local storage of what that returns.
    pub anchor: usize,
    /// The user's files and lines that have calls. The first stands for none.
    pub lines: Vec<(String, u32)>,
    /// For each four bytes of the library, the index in `lines` of the call that returns there.
    pub calls: Vec<u32>,
    /// What the library cannot write: code, literals and constants.
    pub constants: Vec<Range<usize>>,
    /// The `__device__` and `__constant__` variables.
    pub globals: Vec<Variable>,
    /// The `__shared__` variables, at their offsets in thread-local storage.
    pub shared: Vec<Variable>,
    /// The rest of thread-local storage, such as `threadIdx`.
    pub built_ins: Vec<Range<usize>>,
}

/// A variable of the user's.
#[derive(Debug)]
pub struct Variable {
    /// The name in the source, without its scopes.
    pub name: String,
    /// The addresses of its bytes.
    pub range: Range<usize>,
}

impl Layout {
    /// Reads a library, or returns `None` if it was not compiled for checking.
    pub fn of_library(library: &[u8]) -> Option<Self> {
        let object = Object::parse(library)?;
        let find = |name| Some(object.symbols.iter().find(|symbol| symbol.name == name)?.offset);
        let mut layout = Self { locate: find(LOCATE)?, anchor: find(ANCHOR)?, ..Self::default() };
        let is_constant = |at: usize| {
            let section = &object.sections[at];
            !section.has(SHF_WRITE) || section.name.starts_with(".data.rel.ro")
        };
        for (at, section) in object.sections.iter().enumerate() {
            let start = section.header.sh_addr.get(LE) as usize;
            if section.has(SHF_ALLOC) && !section.has(SHF_TLS) && is_constant(at) {
                layout.constants.push(start..start + section.data.len());
            }
        }

        let (mut files, mut calls) = (HashMap::new(), Vec::new());
        for symbol in &object.symbols {
            let name = symbol.name.strip_prefix(PREFIX).and_then(|name| name.strip_prefix('.'));
            let range = symbol.offset..symbol.offset + symbol.size;
            if let Some(file) = symbol.name.strip_prefix(FILE_LABEL) {
                files.extend(file.split_once('.').map(|(id, hex)| (id, from_hex(hex))));
            } else if let Some(call) = name.and_then(|name| name.strip_prefix(CALL_LABEL)) {
                let mut parts = call.split('.');
                calls.push((parts.next()?, parts.next()?.parse::<u32>().ok()?, symbol.offset));
            } else if let Some(name) = name {
                let is_own =
                    name.contains(OWN_MARK) || name.starts_with("_ZGV") || name == "__tls_guard";
                let variable =
                    || Variable { name: plain_name(name).to_owned(), range: range.clone() };
                match symbol.kind {
                    STT_TLS if is_own => layout.built_ins.push(range),
                    STT_TLS => layout.shared.push(variable()),
                    STT_OBJECT if !symbol.section.is_none_or(is_constant) => {
                        layout.globals.push(variable());
                    }
                    _ => {}
                }
            }
        }
        calls.sort_unstable();
        layout.lines.push(Default::default());
        layout.calls = vec![0; calls.iter().map(|&(.., at)| at / 4 + 1).max().unwrap_or(0)];
        for on_line in calls.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            on_line.iter().for_each(|&(.., at)| layout.calls[at / 4] = layout.lines.len() as u32);
            layout.lines.push((files.get(on_line[0].0)?.clone(), on_line[0].1));
        }
        Some(layout)
    }
}

fn from_hex(hex: &str) -> String {
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    String::from_utf8_lossy(&Vec::from_iter((0..hex.len()).step_by(2).map_while(byte))).into_owned()
}

/// Returns the identifier that a mangled name ends with: `tile` for `_ZZ3sumPfE4tile_0`.
fn plain_name(symbol: &str) -> &str {
    let ending_at = |at: usize| {
        let rest = symbol.get(at..)?;
        let name = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let (name, tail) = name.split_at_checked(rest[..rest.len() - name.len()].parse().ok()?)?;
        let is_number = tail.starts_with('_') && tail[1..].parse::<u32>().is_ok();
        (!name.is_empty() && (matches!(tail, "" | "E") || is_number)).then_some(name)
    };
    (0..symbol.len()).find_map(ending_at).filter(|_| symbol.starts_with("_Z")).unwrap_or(symbol)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_variable_has_the_name_of_its_source() {
        let symbols = ["_ZZ3sumPfE4tile", "_ZZ3sumPfE5tile2_0", "_ZN2ns12twelve_charsE", "row2x"];
        assert_eq!(symbols.map(super::plain_name), ["tile", "tile2", "twelve_chars", "row2x"]);
    }
}
