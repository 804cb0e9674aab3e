//! Explains a compiler's errors with the lines that they point at.

use std::fmt::Write as _;

use simt_types::compile_error::{at, clip, explained};
use simt_types::{CompileError, CompileErrorKind};

use super::Inputs;
use super::lexer::lex;

const MAX_EXCERPTS: usize = 3;
const LINES_AROUND: usize = 2;

impl Inputs {
    /// Adds the lines that the compiler's errors point at, and advice where they call for it.
    #[must_use]
    pub fn explain(&self, mut error: CompileError) -> CompileError {
        if error.kind() != CompileErrorKind::Rejected {
            return error;
        }
        let (log, mut context) = (super::own_names::tidy_log(error.log()), String::new());
        let mut shown: Vec<(&str, usize)> = Vec::new();
        let mut vendor_only = false;
        for message in log.lines().filter(|line| line.to_lowercase().contains("error")) {
            let located = self.texts().find_map(|(name, text)| {
                let line = line_named(message, name)?;
                Some((name, line, text, text.lines().nth(line.checked_sub(1)?)?))
            });
            let Some((name, line, text, culprit)) = located else { continue };
            vendor_only |= belongs_to_one_vendor(culprit);
            let near =
                |&(file, at): &(&str, usize)| file == name && at.abs_diff(line) <= LINES_AROUND;
            if shown.len() < MAX_EXCERPTS && !shown.iter().any(near) {
                shown.push((name, line));
                context += &excerpt(name, text, line);
            }
        }
        if let Some(&(name, line)) = shown.first() {
            error = at(error, name, line);
        }
        // An assembler's errors name no line of the source.
        vendor_only |=
            shown.is_empty() && self.texts().any(|(_, text)| belongs_to_one_vendor(text));
        if vendor_only {
            context += "\n\nnote: inline assembly and tensor-core calls compile only for their \
                own vendor; put them under `#if SIMT_CUDA` or `#if SIMT_HIP`, with portable code \
                after `#else`";
        }
        explained(error, log, context)
    }
}

/// Returns the line of `file` that a message starts with: `file(7)` from NVRTC, `file:7` from the
/// others.
fn line_named(message: &str, file: &str) -> Option<usize> {
    let rest = message.strip_prefix(file)?.strip_prefix(['(', ':'])?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn excerpt(name: &str, text: &str, line: usize) -> String {
    let mut excerpt = format!("\n\n  --> {name}:{line}");
    for (number, text) in (1..).zip(text.lines()) {
        if line.abs_diff(number) <= LINES_AROUND {
            let mark = if number == line { '>' } else { ' ' };
            let _ = write!(excerpt, "\n{mark} {number:4} | {}", clip(text));
        }
    }
    excerpt
}

fn belongs_to_one_vendor(code: &str) -> bool {
    let words = ["asm", "__asm", "__asm__", "mma", "wmma", "nvcuda", "rocwmma"];
    let prefixes = ["__builtin_amdgcn_", "__nvvm_", "__hmma_", "__imma_"];
    lex(code).any(|token| {
        words.contains(&token.text) || prefixes.iter().any(|prefix| token.text.starts_with(prefix))
    })
}
