//! Explains a compiler's errors with the lines that they point at.

use std::fmt::Write as _;

use simt_types::compile_error::{at, clip, explained};
use simt_types::{CompileError, CompileErrorKind, ComputeApi};

use super::Inputs;
use super::lexer::tokens;
use super::unportable::{ASSEMBLY_MARK, Unportable};

const MAX_EXCERPTS: usize = 3;
const LINES_AROUND: usize = 2;

/// A line of the source or of a header.
#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a str,
    text: &'a str,
    line: usize,
}

impl Inputs {
    /// Adds the lines that the errors of the compiler for `api` point at. If one is about code that
    /// cannot be portable, a single error says so in place of them all.
    #[must_use]
    pub fn explain(&self, error: CompileError, api: ComputeApi) -> CompileError {
        if error.kind() != CompileErrorKind::Rejected {
            return error;
        }
        let log = super::own_names::tidy_log(error.log());
        let errors = log.lines().filter(|line| line.to_lowercase().contains("error"));
        let errors =
            Vec::from_iter(errors.filter_map(|message| Some((message, self.place(message)?))));
        let mut causes = errors
            .iter()
            .filter_map(|&(message, place)| Some((place, unportable(message, place, api)?)));
        if let Some((place, cause)) = causes.next() {
            let log = format!("{}:{}: error: {}", place.file, place.line, cause.advice());
            return explained(at(error, place.file, place.line), log, excerpt(place));
        }

        let mut shown: Vec<Place<'_>> = Vec::new();
        for (_, place) in errors {
            let near = |other: &Place<'_>| {
                other.file == place.file && other.line.abs_diff(place.line) <= LINES_AROUND
            };
            if shown.len() < MAX_EXCERPTS && !shown.iter().any(near) {
                shown.push(place);
            }
        }
        let error = match shown.first() {
            Some(first) => at(error, first.file, first.line),
            None => error,
        };
        explained(error, log, shown.into_iter().map(excerpt).collect())
    }

    /// Returns the line that a message is about. For AMD the mark of assembly says where it stood.
    fn place(&self, message: &str) -> Option<Place<'_>> {
        let marked = message.split_once(&format!("{ASSEMBLY_MARK} at ")).map(|(_, place)| place);
        self.texts().find_map(|(file, text)| {
            let line = line_named(marked.unwrap_or(message), file)?;
            text.lines().nth(line.checked_sub(1)?).map(|_| Place { file, text, line })
        })
    }
}

fn unportable(message: &str, place: Place<'_>, api: ComputeApi) -> Option<Unportable> {
    if message.contains(ASSEMBLY_MARK) {
        return Some(Unportable::Assembly);
    }
    let mut lines = place.text.split_inclusive('\n').map(str::len);
    let start: usize = lines.by_ref().take(place.line - 1).sum();
    Unportable::find(&tokens(place.text), start..start + lines.next()?, api)
}

/// Returns the line of `file` that a message starts with: `file(7)` from NVRTC, `file:7` from the
/// others.
fn line_named(message: &str, file: &str) -> Option<usize> {
    let rest = message.strip_prefix(file)?.strip_prefix(['(', ':'])?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn excerpt(Place { file, text, line }: Place<'_>) -> String {
    let mut excerpt = format!("\n\n  --> {file}:{line}");
    for (number, text) in (1..).zip(text.lines()) {
        if line.abs_diff(number) <= LINES_AROUND {
            let mark = if number == line { '>' } else { ' ' };
            let _ = write!(excerpt, "\n{mark} {number:4} | {}", clip(text));
        }
    }
    excerpt
}
