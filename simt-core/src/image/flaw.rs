//! Why an image could not be read, and the bounds-checked view of bytes that the readers share.

use crate::Error;

pub(super) type Read<T> = Result<T, Flaw>;

/// Each variant holds a clause that names the cause.
#[derive(Clone, Debug)]
pub(super) enum Flaw {
    /// No driver should see these bytes.
    Invalid(String),
    /// The image is whole as far as can be told, but of a version that is not understood.
    Unknown(String),
}

/// Returns [`Flaw::Invalid`] with the formatted clause unless the condition holds.
macro_rules! require {
    ($condition:expr, $($clause:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::image::flaw::invalid!($($clause)*));
        }
    };
}

macro_rules! invalid {
    ($($clause:tt)*) => {
        $crate::image::flaw::Flaw::Invalid(format!($($clause)*))
    };
}

pub(super) use {invalid, require};

impl Flaw {
    /// Puts the place where the flaw was found before its clause.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(clause) => Self::Invalid(format!("{place}: {clause}")),
            Self::Unknown(clause) => Self::Unknown(format!("{place}: {clause}")),
        }
    }
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        let reason = match flaw {
            Flaw::Invalid(clause) => clause,
            Flaw::Unknown(clause) => format!("{clause}, so simt cannot check it"),
        };
        Self::InvalidImage { reason }
    }
}

/// Text from an image, made fit for a one-line message.
pub(super) fn quoted(text: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 120;
    let text = text.as_ref();
    let dots = if text.len() > LONGEST { "..." } else { "" };
    format!("`{}{dots}`", text[..text.len().min(LONGEST)].escape_ascii())
}

/// The `size` bytes at `offset`, or a flaw that says `what` is not all there.
pub(super) fn span(
    bytes: &[u8],
    offset: u64,
    size: u64,
    what: impl std::fmt::Display,
) -> Read<&[u8]> {
    match offset.checked_add(size) {
        Some(end) if end <= bytes.len() as u64 => Ok(&bytes[offset as usize..end as usize]),
        _ => Err(invalid!(
            "truncated or damaged: {what} needs {size} bytes at offset {offset}, and the data \
             ends at {}",
            bytes.len()
        )),
    }
}

/// A header of `N` bytes. Each field's place is a constant, checked against `N` at compile time.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a, const N: usize>(pub &'a [u8; N]);

impl<'a, const N: usize> Fields<'a, N> {
    /// The header at `offset`.
    pub fn at(bytes: &'a [u8], offset: u64, what: &str) -> Read<Self> {
        Ok(Self(&span(bytes, offset, N as u64, what)?.as_chunks().0[0]))
    }

    /// The headers that make up a table.
    pub fn table(bytes: &'a [u8]) -> impl ExactSizeIterator<Item = Self> {
        bytes.as_chunks().0.iter().map(Self)
    }

    fn get<const AT: usize, const SIZE: usize>(self) -> [u8; SIZE] {
        const { assert!(AT + SIZE <= N) };
        let mut field = [0; SIZE];
        field.copy_from_slice(&self.0[AT..AT + SIZE]);
        field
    }

    pub fn u16<const AT: usize>(self) -> u16 {
        u16::from_le_bytes(self.get::<AT, 2>())
    }

    pub fn u32<const AT: usize>(self) -> u32 {
        u32::from_le_bytes(self.get::<AT, 4>())
    }

    pub fn u64<const AT: usize>(self) -> u64 {
        u64::from_le_bytes(self.get::<AT, 8>())
    }
}
