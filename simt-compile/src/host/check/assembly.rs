//! The edits to the compiler's assembly, which need no more of it than its directives.

use std::collections::{HashMap, HashSet};
use std::fmt::Write as _;

use super::inlined::{self, BEGIN, END};
use super::layout::{CALL_LABEL, FILE_LABEL};

/// The unused bytes before each variable, so that an overrun meets no other. It is a multiple of any
/// alignment that a kernel has.
const RED_ZONE_BYTES: usize = 4096;

/// Returns whether loading would run any code but the sanitizer's own constructor.
pub fn has_constructors(assembly: &str) -> bool {
    assembly.split(".init_array").skip(1).any(|rest| !rest.starts_with(".00099"))
}

/// Labels the return address of each call with the innermost of the user's lines that it was compiled
/// from, sets the variables apart, finds thread-local ones faster, and removes the constructors.
pub fn label(assembly: &str, system_files: &HashSet<&str>) -> String {
    let mut out = String::with_capacity(assembly.len() * 3 / 2);
    // The user's files, by their numbers.
    let mut files = HashMap::<u32, _>::new();
    // The stretches of inlined code that the current line is in.
    let (inlined, mut stretches) = (inlined::calls(assembly), Vec::new());
    let (mut place, mut variable, mut is_constructor) = (None, "", false);
    let mut lines = assembly.lines().enumerate();
    while let Some((number, line)) = lines.next() {
        let (word, rest) = line.trim().split_once([' ', '\t']).unwrap_or((line.trim(), ""));
        match word {
            ".section" | ".text" | ".data" | ".bss" => {
                is_constructor = rest.starts_with(".init_array");
            }
            ".file" => {
                let named = rest.split_once(" \"");
                let named = named
                    .and_then(|(id, name)| Some((id.parse().ok()?, name.trim_end_matches('"'))));
                let is_users = |&(_, name): &(u32, &str)| {
                    !(name.starts_with("<simt")
                        || name.contains("/include/simt_")
                        || system_files.contains(name))
                };
                files.extend(named.filter(is_users));
            }
            ".loc" => {
                let mut numbers = rest.split(' ').map_while(|number| number.parse().ok());
                place = numbers.next().zip(numbers.next());
            }
            ".type" => {
                variable = rest
                    .split_once(',')
                    .filter(|_| rest.ends_with("object"))
                    .unzip()
                    .0
                    .unwrap_or("");
            }
            _ if word.starts_with(BEGIN) => {
                stretches.push(word[BEGIN.len()..].trim_end_matches(':'))
            }
            _ if word.starts_with(END) => {
                stretches.retain(|&open| open != word[END.len()..].trim_end_matches(':'));
            }
            _ if !variable.is_empty() && word.strip_suffix(':') == Some(variable) => {
                let _ = writeln!(out, "\t.balign 16\n\t.zero {RED_ZONE_BYTES}");
            }
            _ => {}
        }
        if is_constructor && word != ".file" {
            continue;
        } else if matches!(word, "leaq" | "data16") && rest.contains("@tls") {
            // On x86-64 this starts a call for a thread-local address. The hooks' state starts with
            // that of the library's storage.
            lines.find(|(_, line)| line.contains("__tls_get_addr"));
            out.push_str("\tmovq\t(%r15), %rax\n");
            if let Some((variable, _)) = rest.trim_start_matches("leaq").trim().split_once("@tlsgd")
            {
                let _ = writeln!(out, "\tleaq\t{variable}@dtpoff(%rax), %rax");
            }
            continue;
        }
        out.extend([line, "\n"]);
        if matches!(word, "call" | "bl" | "blr") {
            let callers = stretches.iter().filter_map(|stretch| inlined.get(stretch)).flatten();
            if let Some((id, line)) = callers.chain(&place).rfind(|(id, _)| files.contains_key(id))
            {
                let _ = writeln!(out, "{CALL_LABEL}{id}.{line}.{number}:");
            }
        }
    }
    for name in
        ["threadIdx", "blockIdx", "blockDim", "gridDim", "blockDim_fields", "gridDim_fields"]
    {
        let [own, variable] =
            [name, name.trim_end_matches("_fields")].map(|name| format!("{}{name}E", name.len()));
        let _ = writeln!(out, "\t.set _ZN9simt_host8built_in{own}, _ZN9simt_hostL{variable}");
    }
    // An absolute symbol belongs to no section, so the linker keeps it.
    let mut files = Vec::from_iter(files);
    files.sort_unstable();
    for (id, name) in files {
        let name = super::super::rewrite::unescape_accents(name).replace("\\\\", "\\");
        let hex = String::from_iter(name.bytes().map(|byte| format!("{byte:02x}")));
        let _ = writeln!(out, "\t.set {FILE_LABEL}{id}.{hex}, 1");
    }
    out
}
