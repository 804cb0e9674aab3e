//! Fixes LLVM's PTX where it differs from what Rust promises, and makes it reproducible.

use std::collections::HashMap;
use std::fmt::Write as _;

use super::stack::Stack;
use super::{calls, ir};

/// `ir` is what `ptx` was compiled from.
pub(super) fn finish(ptx: &str, ir: &str, stack: &Stack<'_>) -> String {
    let code = ptx.lines().map(|line| line.split("//").next().unwrap_or_default().trim_end());
    let code = Vec::from_iter(code.filter(|line| !line.is_empty())).join("\n");
    // A function that is not inlined serves both kinds of entry point; see `simt-kernel`'s `nvptx`.
    let code = code.replace("%envreg31", "0");
    // `ptxas` drops the `exit` after a call of such a function, and takes the next block to follow.
    // What that block needs then stays in registers throughout.
    let code = code.replace("\n.noreturn", "");
    lift_bounds(&rename_symbols(&calls::pass_down(&order_atomics(&code, ir), stack)))
}

/// Moves each kernel's launch bounds from its body, where `asm!` has left them, to its head.
fn lift_bounds(ptx: &str) -> String {
    let is_bounds = |line: &&str| line.trim_start().starts_with(".maxntid ");
    let functions = ptx.split_inclusive("\n}\n").map(|function| {
        let bounds = function.split_inclusive('\n').find(is_bounds);
        let Some(bounds) = bounds else { return function.to_owned() };
        function.replace(bounds, "").replacen("\n{\n", &format!("\n{bounds}{{\n"), 1)
    });
    functions.collect()
}

/// Returns a function that is called and not defined, which would otherwise show only when loading.
/// The driver supplies `vprintf`.
pub(super) fn undefined_function(ptx: &str) -> Option<&str> {
    let declarations = ptx.lines().filter(|line| line.starts_with(".extern .func"));
    let mut names = declarations.filter_map(|line| line.split_whitespace().last());
    names.find(|name| !name.starts_with("vprintf"))
}

/// LLVM drops the ordering of an atomic update. So in a function that has an ordered one, each gets
/// a fence on either side.
fn order_atomics(ptx: &str, ir: &str) -> String {
    let is_ordered = |line: &str| line.contains(" atomicrmw ") && !line.contains(" monotonic");
    let ordered = ir::functions(ir).filter(|(_, body)| body.lines().any(is_ordered));
    // A name is spelled differently in PTX only where it has a dot.
    let ordered = Vec::from_iter(ordered.filter_map(|(name, _)| name.split('.').next()));
    let (mut fenced, mut is_inside) = (String::new(), false);
    for line in ptx.lines() {
        if line.contains(".entry ") || line.contains(".func ") {
            let mut words = line.split([' ', '(']).filter_map(|word| word.split("_$_").next());
            is_inside = words.any(|word| ordered.contains(&word));
        }
        let is_atomic = line.split_whitespace().any(|word| word.starts_with("atom."));
        let fence = if is_inside && is_atomic { "\tfence.sc.sys;\n" } else { "" };
        _ = write!(fenced, "{fence}{line}\n{fence}");
    }
    fenced
}

/// Numbers the private symbols. rustc's names hold hashes of paths, and would make committed
/// images differ between machines.
fn rename_symbols(ptx: &str) -> String {
    let is_private = |word: &str| {
        ["_ZN", "_RN", "_RI", "anon_$_", "alloc_"].iter().any(|prefix| word.starts_with(prefix))
            && word.len() > 32
    };
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
    let entries: Vec<_> =
        ptx.split(".entry ").skip(1).filter_map(|rest| rest.split('(').next()).collect();
    let (mut numbers, mut clean) = (HashMap::new(), String::new());
    for line in ptx.lines() {
        for piece in line.split_inclusive(|c| !is_part(c)) {
            let word = piece.trim_end_matches(|c| !is_part(c));
            if is_private(word) && !entries.iter().any(|entry| word.starts_with(entry)) {
                let next = numbers.len();
                _ = write!(
                    clean,
                    "__simt_{}{}",
                    numbers.entry(word).or_insert(next),
                    &piece[word.len()..]
                );
            } else {
                clean += piece;
            }
        }
        clean.push('\n');
    }
    clean
}
