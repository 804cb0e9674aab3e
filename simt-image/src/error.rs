//! Why an image could not be read.

use std::fmt::{Arguments, Display};
use std::ops::Range;

use simt_types::{Error, errors};

pub(super) type Read<T> = Result<T, ReadError>;

/// Each variant holds a clause that names the cause.
#[derive(Clone, Debug)]
pub enum ReadError {
    /// No driver should see these bytes.
    Invalid(String),
    /// The image is whole as far as can be told, but of a version that is not understood.
    Unknown(String),
}

/// Returns [`ReadError::Invalid`] with the formatted clause unless the condition holds.
macro_rules! require {
    ($condition:expr, $($clause:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($clause)*));
        }
    };
}

macro_rules! invalid {
    ($($clause:tt)*) => {
        $crate::error::ReadError::invalid(format_args!($($clause)*))
    };
}

pub(super) use {invalid, require};

impl ReadError {
    /// What [`invalid!`] calls, so that each of its many uses is only a call.
    #[cold]
    #[inline(never)]
    pub fn invalid(clause: Arguments<'_>) -> Self {
        Self::Invalid(std::fmt::format(clause))
    }

    /// Prefixes the message with the place where the error was found.
    pub fn within(self, place: impl Display) -> Self {
        match self {
            Self::Invalid(clause) => Self::Invalid(format!("{place}: {clause}")),
            Self::Unknown(clause) => Self::Unknown(format!("{place}: {clause}")),
        }
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        let reason = match error {
            ReadError::Invalid(clause) => clause,
            ReadError::Unknown(clause) => format!("{clause}, so simt cannot check it"),
        };
        errors::invalid_image(reason)
    }
}

/// Returns text from an image, made fit for a one-line message.
pub(super) fn quoted(text: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 120;
    let text = text.as_ref();
    let dots = if text.len() > LONGEST { "..." } else { "" };
    format!("`{}{dots}`", text[..text.len().min(LONGEST)].escape_ascii())
}

/// Returns the `size` bytes at `offset`, or an error that says `what` is not all there.
pub(super) fn span(bytes: &[u8], offset: u64, size: u64, what: impl Display) -> Read<&[u8]> {
    range(bytes.len(), offset, size, what).map(|at| &bytes[at])
}

/// Returns the place of such a [`span`] in `len` bytes.
pub(super) fn range(len: usize, offset: u64, size: u64, what: impl Display) -> Read<Range<usize>> {
    match offset.checked_add(size) {
        Some(end) if end <= len as u64 => Ok(offset as usize..end as usize),
        _ => Err(invalid!(
            "truncated or damaged: {what} needs {size} bytes at offset {offset}, and the data \
             ends at {len}"
        )),
    }
}
