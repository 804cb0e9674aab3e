//! Why a source did not compile, and how that is shown. The functions make and amend such errors.

use std::fmt::{self, Write as _};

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

const MAX_LINE_BYTES: usize = 1000;
/// After this much of a log, only a few more lines are kept, and only those that are errors.
const MAX_LOG_BYTES: usize = 16 << 10;
const MAX_LATE_ERRORS: usize = 10;

impl CompileError {
    /// Returns the kind of failure.
    pub fn kind(&self) -> CompileErrorKind {
        self.kind
    }

    /// Returns the compiler's own messages, or the reason that it never ran. After 16 KiB it has
    /// only the next ten errors.
    pub fn log(&self) -> &str {
        &self.message
    }

    /// Returns the file and line of the first error in the source or its headers.
    pub fn location(&self) -> Option<(&str, usize)> {
        self.location.as_ref().map(|(file, line)| (file.as_str(), *line))
    }

    fn new(kind: CompileErrorKind, message: String) -> Self {
        Self { kind, message, subject: String::new(), context: String::new(), location: None }
    }
}

/// Returns the same error with another log, and with `context` to print after it.
pub fn explained(error: CompileError, log: String, context: String) -> CompileError {
    CompileError { message: log, context, ..error }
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

/// As much of a line as a message shows.
pub fn clip(line: &str) -> String {
    let kept = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
    format!("{kept}{}", if kept.len() < line.len() { " ..." } else { "" })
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

/// The compiler refused the source, with this log.
pub fn rejected(log: impl Into<String>) -> CompileError {
    CompileError::new(CompileErrorKind::Rejected, shorten(&log.into()))
}

/// The compiler is not installed, or does not work.
pub fn unavailable(why: impl Into<String>) -> CompileError {
    CompileError::new(CompileErrorKind::Unavailable, why.into())
}

/// The compiler does not know the target.
pub fn unsupported_target(why: impl Into<String>) -> CompileError {
    CompileError::new(CompileErrorKind::UnsupportedTarget, why.into())
}

/// The source cannot be given to a compiler.
pub fn invalid_input(why: impl Into<String>) -> CompileError {
    CompileError::new(CompileErrorKind::InvalidInput, why.into())
}

/// Returns the same error, at this line of `file`.
#[must_use]
pub fn at(error: CompileError, file: &str, line: usize) -> CompileError {
    CompileError { location: Some((file.to_owned(), line)), ..error }
}

/// Names what was being compiled. `target` may be empty.
#[must_use]
pub fn about(mut error: CompileError, source: &str, target: &str) -> CompileError {
    error.subject = match target {
        "" => format!(" `{source}`"),
        _ => format!(" `{source}` for {target}"),
    };
    error
}
