//! Turns preprocessed CUDA into plain C++. No edit adds or removes a line, so the compiler's
//! messages still name the user's own.
//!
//! A kernel's body moves into a local class, beside a static descriptor that holds its entry and
//! the layout of its parameters. So every kernel that the compiler emits describes itself, be it
//! overloaded, in a namespace or a template's instance, and the descriptor's symbol contains the
//! kernel's own.

use std::ops::{Range, RangeInclusive};

use super::code::{Code, Edit, Origin, marked_file};
use super::{loops, progress};
use crate::unportable::ASSEMBLY_MARK;
use crate::{Token, TokenKind};

/// The name of each kernel's descriptor.
pub const DESCRIPTOR: &str = "simt_descriptor";
/// Part of the symbol of every variable that is not the user's.
pub const OWN_MARK: &str = "simt_host";

/// Words that a parenthesis follows in a function's head, other than the function's name.
const NOT_NAMES: [&str; 6] =
    ["__attribute__", "__launch_bounds__", "alignas", "decltype", "noexcept", "throw"];

pub fn to_plain_cpp(text: &str) -> String {
    let code = Code::read(text);
    match progress::edits(&code) {
        edits if edits.is_empty() => rewrite(&code),
        edits => rewrite(&Code::read(&code.edited(edits))),
    }
}

fn rewrite(code: &Code<'_>) -> String {
    let mut edits = loops::edits(&code.tokens, &code.origins);
    for directive in &code.directives {
        match &directive[..] {
            // Its count may be a macro, which not every preprocessor expands there.
            [hash, Token { text: "pragma", .. }, Token { text: "unroll" | "nounroll", .. }, ..] => {
                edits.push((hash.start..directive[directive.len() - 1].end(), String::new()));
            }
            _ => {
                let file = marked_file(directive).filter(|file| file.text.contains('\\'));
                edits
                    .extend(file.map(|file| (file.start..file.end(), unescape_accents(file.text))));
            }
        }
    }
    let mut rewriter = Rewriter { code: &code.tokens, edits, dynamic_shared: Vec::new() };
    rewriter.find_edits(&code.origins);
    code.edited(rewriter.edits)
}

/// Clang writes the bytes of an accent in a line marker as octal escapes, and refuses to read those.
pub fn unescape_accents(literal: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), literal.as_bytes());
    loop {
        rest = match rest {
            [b'\\', a @ b'2'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a & 7) << 6 | (b & 7) << 3 | c & 7);
                rest
            }
            [b'\\', escaped, rest @ ..] => {
                bytes.extend([b'\\', *escaped]);
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
    }
}

fn is_asm(word: &str) -> bool {
    matches!(word, "asm" | "__asm" | "__asm__")
}

struct Rewriter<'a> {
    /// The tokens outside directives. The methods speak of them by index.
    code: &'a [Token<'a>],
    edits: Vec<Edit>,
    /// The scope and name of each `extern __shared__` variable so far.
    dynamic_shared: Vec<(Option<usize>, &'a str)>,
}

impl Rewriter<'_> {
    fn find_edits(&mut self, origins: &[Origin]) {
        for (at, &origin) in origins.iter().enumerate() {
            match self.text(at) {
                "__global__" => self.kernel(at),
                "__shared__" => self.shared(at),
                "__launch_bounds__" => self.erase(at..=self.closer(at + 1).unwrap_or(at)),
                // The system's headers label functions with `asm`, which is none of our business.
                word if is_asm(word) && origin != Origin::System => self.assembly(at),
                _ => {}
            }
        }
    }

    fn kernel(&mut self, marker: usize) {
        let Some((params, open, close)) = self.definition(marker) else {
            return self.erase(marker..=marker);
        };
        let bounds = (self.statement_start(marker)..open)
            .find(|&at| self.text(at) == "__launch_bounds__")
            .and_then(|at| Some(format!(", {}", self.spell(at + 2..self.closer(at + 1)?))));
        let (params, bounds) = (self.spell(params), bounds.unwrap_or_default());
        let widens = (open..close).any(|at| self.is_widened_index(at));
        self.replace(marker, "__attribute__((used))".to_owned());
        self.replace(
            open,
            format!(
                "{{ struct simt_kernel {{ \
                 static constexpr bool simt_widens_index() {{ return {widens}; }} \
                 __attribute__((always_inline)) static void simt_thread{params} {{"
            ),
        );
        self.replace(
            close,
            format!(
                "}} }}; __attribute__((used)) static constexpr auto {DESCRIPTOR} = \
                 ::simt_host::describe<simt_kernel>(simt_kernel::simt_thread{bounds}); }}"
            ),
        );
    }

    /// Returns whether a cast such as `(size_t)blockIdx.x` or `size_t(blockIdx.x) *` seems to be at
    /// `at`. It chooses between two loops that differ only in speed.
    fn is_widened_index(&self, at: usize) -> bool {
        matches!(self.text(at), "blockIdx" | "blockDim")
            && (self.text(at - 1) == ")" || [self.text(at + 3), self.text(at + 4)] == [")", "*"])
    }

    /// Returns the parameter list and the body's braces, if the declaration at `marker` has a body.
    fn definition(&self, marker: usize) -> Option<(Range<usize>, usize, usize)> {
        let (mut at, mut params, mut is_past_params) = (marker, None, false);
        loop {
            at += 1;
            match self.code.get(at)?.text {
                ";" => return None,
                "{" => return Some((params?, at, self.closer(at)?)),
                "requires" => is_past_params = true,
                "-" if self.text(at + 1) == ">" => is_past_params = true,
                "(" => {
                    let close = self.closer(at)?;
                    if !is_past_params && !NOT_NAMES.contains(&self.text(at - 1)) {
                        params = Some(at..close + 1);
                    }
                    at = close;
                }
                _ => {}
            }
        }
    }

    /// A block stays on one host thread, so a shared variable is that thread's own. An `extern` one
    /// becomes a reference to the thread's dynamic shared memory, whose address never changes.
    fn shared(&mut self, marker: usize) {
        let ends = |&at: &usize| matches!(self.text(at), ";" | "{" | "");
        let (start, end) = (self.statement_start(marker), (marker..).find(ends).unwrap_or(marker));
        let is_extern = |&at: &usize| self.text(at) == "extern" && self.text(end) == ";";
        let Some(keyword) = (start..end).find(is_extern) else {
            return self.replace(marker, "thread_local".to_owned());
        };
        let is_array = |&at: &usize| {
            self.code[at].kind == TokenKind::Word
                && self.text(at + 1) == "["
                && self.text(at + 2) != "["
        };
        let mut names: Vec<_> = (marker + 1..end).filter(is_array).collect();
        if names.is_empty() {
            names.push(end - 1);
        }
        // The declaration may be repeated, but not the definition that it becomes.
        let scope = self.scope(marker);
        let variables = names.iter().map(|&at| (scope, self.code[at].text));
        if variables.clone().all(|variable| self.dynamic_shared.contains(&variable)) {
            return self.erase(start..=end);
        }
        self.dynamic_shared.extend(variables);
        self.replace(marker, "thread_local".to_owned());
        self.replace(keyword, format!("static __attribute__((abi_tag(\"{OWN_MARK}\")))"));
        if self.code[keyword + 1].kind == TokenKind::Literal {
            self.erase(keyword + 1..=keyword + 1);
        }
        names.into_iter().for_each(|name| self.bind_to_dynamic_shared(name, end));
    }

    /// Makes a reference of the declarator that has its name at `at` and ends by `end`.
    fn bind_to_dynamic_shared(&mut self, at: usize, end: usize) {
        let mut after = at + 1;
        while after < end && self.text(after) != "," {
            after = end.min(self.closer(after).unwrap_or(after) + 1);
        }
        let (name, separator) = (self.code[at].text, self.code[after].text);
        let memory = format!("reinterpret_cast<decltype({name})>(*::simt_host::block->shared)");
        self.replace(at, format!("(&{name})"));
        self.replace(after, format!(" = {memory}{separator}"));
    }

    /// Assembly is for a GPU, unless it is empty and so only a hint to the compiler.
    fn assembly(&mut self, keyword: usize) {
        let open = (keyword..keyword + 4).find(|&at| self.text(at) == "(").unwrap_or(keyword);
        if self.text(open + 1) == "\"\"" && matches!(self.text(open + 2), ":" | ")") {
            return;
        }
        self.replace(keyword, format!("::{ASSEMBLY_MARK}()"));
        self.erase(keyword + 1..=self.closer(open).unwrap_or(keyword));
    }

    fn text(&self, at: usize) -> &str {
        self.code.get(at).map_or("", |token| token.text)
    }

    fn statement_start(&self, at: usize) -> usize {
        (0..at).rfind(|&at| matches!(self.text(at), ";" | "{" | "}")).map_or(0, |at| at + 1)
    }

    /// Returns the innermost brace that is open at `at`.
    fn scope(&self, at: usize) -> Option<usize> {
        let mut depth = 0;
        (0..at).rfind(|&at| {
            depth += i32::from(self.text(at) == "}") - i32::from(self.text(at) == "{");
            depth < 0
        })
    }

    /// Returns the bracket that closes the one at `open`.
    fn closer(&self, open: usize) -> Option<usize> {
        let opener = self.text(open);
        let (_, closer) =
            [("(", ")"), ("[", "]"), ("{", "}")].into_iter().find(|p| p.0 == opener)?;
        let mut depth = 0;
        (open..self.code.len()).find(|&at| {
            depth += i32::from(self.text(at) == opener) - i32::from(self.text(at) == closer);
            depth == 0
        })
    }

    /// Returns the tokens on one line.
    fn spell(&self, range: Range<usize>) -> String {
        let touches = |at: usize| self.code[at - 1].end() == self.code[at].start;
        range.flat_map(|at| [if touches(at) { "" } else { " " }, self.text(at)]).collect()
    }

    fn replace(&mut self, at: usize, text: String) {
        self.edits.push((self.code[at].start..self.code[at].end(), text));
    }

    fn erase(&mut self, range: RangeInclusive<usize>) {
        range.for_each(|at| self.replace(at, " ".repeat(self.code[at].text.len())));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_marker_has_its_accents_spelled_out() {
        let marker = super::to_plain_cpp(r#"# 1 "\303\251\\303.cu" 2"#);
        assert_eq!(marker, r#"# 1 "é\\303.cu" 2"#);
    }
}
