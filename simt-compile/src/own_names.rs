//! Lets a source declare `int64_t`, `INFINITY` and their kin for itself, though the dialect has
//! them. Sources written for NVRTC do, because it has no standard headers, and they may choose
//! another type or value. From its own declaration on, the source's meaning holds.

use super::dialect;
use super::lexer::{Token, TokenKind, is_identifier};

/// Prefixes a type that the source declares, so that it is not the dialect's.
const PREFIX: &str = "simt_own_";

/// Returns the directives to insert, each with its offset in the text.
pub(super) fn insertions(tokens: &[Token<'_>]) -> Vec<(usize, String)> {
    let mut insertions = declarations(tokens);
    for window in tokens.windows(3) {
        if let [hash, word, name] = window
            && hash.kind == TokenKind::Directive
            && word.text == "define"
            && dialect::defines_macro(name.text)
        {
            insertions.push((hash.start, format!("#undef {}\n", name.text)));
        }
    }
    if insertions.is_empty() {
        return insertions;
    }
    // In a branch that is not taken, inserted lines are counted and their `#line` is not obeyed.
    let mut after_branch = false;
    for (at, token) in tokens.iter().enumerate() {
        let opens_directive = token.kind == TokenKind::Directive;
        if after_branch && (opens_directive || !token.in_directive) {
            insertions.push((token.start, String::new()));
            after_branch = false;
        }
        let ends_branch = |word: &Token<'_>| matches!(word.text, "else" | "elif" | "endif");
        after_branch |= opens_directive && tokens.get(at + 1).is_some_and(ends_branch);
    }
    insertions
}

/// Takes the renaming of types back out of a compiler's messages.
pub(super) fn tidy_log(log: &str) -> String {
    log.replace(PREFIX, "").trim_end().to_owned()
}

/// For types that are declared at file scope, and constants that are variables or enumerators.
fn declarations(tokens: &[Token<'_>]) -> Vec<(usize, String)> {
    let code: Vec<_> = tokens.iter().filter(|token| !token.in_directive).collect();
    let text = |at: usize| code.get(at).map_or("", |token| token.text);
    // For each open brace, whether it starts a scope: that of `extern "C" {` does not.
    let mut braces: Vec<bool> = Vec::new();
    let mut in_typedef = false;
    let mut insertions = Vec::new();
    for (at, token) in code.iter().enumerate() {
        let before = text(at.wrapping_sub(1));
        let is_assigned = text(at + 1) == "=" && text(at + 2) != "=";
        let is_typedef = (in_typedef && text(at + 1) == ";") || (before == "using" && is_assigned);
        let is_declared = text(at + 1) == "(" && is_identifier(before);
        match token.text {
            "{" => braces.push(!before.starts_with('"')),
            "}" => drop(braces.pop()),
            "typedef" => in_typedef = true,
            ";" => in_typedef = false,
            name if is_typedef && dialect::declares_type(name) && !braces.contains(&true) => {
                insertions
                    .push((token.start, format!("#undef {name}\n#define {name} {PREFIX}{name}\n")));
            }
            // HIP has atomics that CUDA lacks, so CUDA sources define them.
            name if name.starts_with("atomic") && is_declared && !braces.contains(&true) => {
                let preferred = "#if SIMT_HIP\nSIMT_PREFERRED\n#endif\n";
                insertions.push((token.start, preferred.to_owned()));
            }
            name if is_assigned && dialect::defines_macro(name) => {
                insertions.push((token.start, format!("#undef {name}\n")));
            }
            _ => {}
        }
    }
    insertions
}
