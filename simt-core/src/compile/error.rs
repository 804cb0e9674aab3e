//! Why a source did not compile, and how that is shown.

use std::fmt::{self, Write as _};

use super::Inputs;
use super::lexer::lex;

/// Why a source did not compile. It prints the compiler's messages, then the numbered lines around
/// the first errors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError {
    kind: CompileErrorKind,
    message: String,
    /// The source and the target, once they are known.
    subject: String,
    context: String,
    location: Option<(String, usize)>,
}

/// The ways in which compiling fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CompileErrorKind {
    /// The compiler refused the source or its options.
    Rejected,
    /// The compiler is not installed, or does not work.
    Unavailable,
    /// The target is misspelled, or the compiler does not know it.
    UnsupportedTarget,
    /// A file cannot be read or decoded, the source is beyond a limit, or a name or an option
    /// cannot be passed on.
    InvalidInput,
}

const MAX_EXCERPTS: usize = 3;
const LINES_AROUND: usize = 2;
const MAX_LINE_BYTES: usize = 1000;
/// After this much of a log, only a few more lines are kept, and only those that are errors.
const MAX_LOG_BYTES: usize = 16 << 10;
const MAX_LATE_ERRORS: usize = 10;

impl CompileError {
    /// Which way it failed.
    pub fn kind(&self) -> CompileErrorKind {
        self.kind
    }

    /// The compiler's own messages, or the reason that it never ran. After 16 KiB it has only the
    /// next ten errors.
    pub fn log(&self) -> &str {
        &self.message
    }

    /// The file and line of the first error in the source or its headers.
    pub fn location(&self) -> Option<(&str, usize)> {
        self.location.as_ref().map(|(file, line)| (file.as_str(), *line))
    }

    #[doc(hidden)]
    pub fn rejected(log: impl Into<String>) -> Self {
        Self::new(CompileErrorKind::Rejected, shorten(&log.into()))
    }

    #[doc(hidden)]
    pub fn unavailable(why: impl Into<String>) -> Self {
        Self::new(CompileErrorKind::Unavailable, why.into())
    }

    #[doc(hidden)]
    pub fn unsupported_target(why: impl Into<String>) -> Self {
        Self::new(CompileErrorKind::UnsupportedTarget, why.into())
    }

    #[doc(hidden)]
    pub fn invalid_input(why: impl Into<String>) -> Self {
        Self::new(CompileErrorKind::InvalidInput, why.into())
    }

    fn new(kind: CompileErrorKind, message: String) -> Self {
        Self { kind, message, subject: String::new(), context: String::new(), location: None }
    }

    pub(super) fn at(self, file: &str, line: usize) -> Self {
        Self { location: Some((file.to_owned(), line)), ..self }
    }

    /// Names what was being compiled. `target` may be empty.
    #[doc(hidden)]
    #[must_use]
    pub fn about(mut self, source: &str, target: &str) -> Self {
        self.subject = match target {
            "" => format!(" `{source}`"),
            _ => format!(" `{source}` for {target}"),
        };
        self
    }

    /// Adds the lines that the compiler's errors point at, and advice where they call for it.
    #[doc(hidden)]
    #[must_use]
    pub fn with_context(mut self, inputs: &Inputs) -> Self {
        if self.kind != CompileErrorKind::Rejected {
            return self;
        }
        self.message = super::own_names::tidy_log(&self.message);
        let mut shown: Vec<(&str, usize)> = Vec::new();
        let mut vendor_only = false;
        for message in self.message.lines().filter(|line| line.to_lowercase().contains("error")) {
            let located = inputs.texts().find_map(|(name, text)| {
                let line = line_named(message, name)?;
                Some((name, line, text, text.lines().nth(line.checked_sub(1)?)?))
            });
            let Some((name, line, text, culprit)) = located else { continue };
            vendor_only |= belongs_to_one_vendor(culprit);
            let near =
                |&(file, at): &(&str, usize)| file == name && at.abs_diff(line) <= LINES_AROUND;
            if shown.len() < MAX_EXCERPTS && !shown.iter().any(near) {
                shown.push((name, line));
                self.context += &excerpt(name, text, line);
            }
        }
        self.location = shown.first().map(|&(name, line)| (name.to_owned(), line));
        // An assembler's errors name no line of the source.
        vendor_only |=
            shown.is_empty() && inputs.texts().any(|(_, text)| belongs_to_one_vendor(text));
        if vendor_only {
            self.context += "\n\nnote: inline assembly and tensor-core calls compile only for their \
                own vendor; put them under `#if SIMT_CUDA` or `#if SIMT_HIP`, with portable code \
                after `#else`";
        }
        self
    }
}

fn shorten(log: &str) -> String {
    let (mut short, mut lines) = (String::new(), log.lines());
    while short.len() < MAX_LOG_BYTES
        && let Some(line) = lines.next()
    {
        let _ = writeln!(short, "{}", clip(line));
    }
    if lines.clone().next().is_some() {
        for error in lines.filter(|line| line.contains("error")).take(MAX_LATE_ERRORS) {
            let _ = writeln!(short, "{}", clip(error));
        }
        short += "(more messages are left out)";
    }
    short
}

fn clip(line: &str) -> String {
    let kept = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
    format!("{kept}{}", if kept.len() < line.len() { " ..." } else { "" })
}

/// The line of `file` that a message starts with: `file(7)` from NVRTC, `file:7` from the others.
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

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.kind == CompileErrorKind::Rejected { '\n' } else { ' ' };
        write!(f, "cannot compile{}:{gap}{}{}", self.subject, self.message.trim_end(), self.context)
    }
}

impl std::error::Error for CompileError {}

impl From<CompileError> for crate::Error {
    fn from(error: CompileError) -> Self {
        Self::Compile(Box::new(error))
    }
}
