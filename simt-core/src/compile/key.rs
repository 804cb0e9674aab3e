//! Hashes that stand for a compilation's inputs.

use std::path::Path;
use std::time::UNIX_EPOCH;

/// A hash of a list of fields, in which no field can run into the next.
#[derive(Default)]
pub(super) struct Key(Vec<u8>);

impl Key {
    pub fn add(&mut self, field: impl AsRef<[u8]>) {
        self.0.extend_from_slice(&hash(field.as_ref()).to_le_bytes());
    }

    pub fn add_all<T: AsRef<[u8]>>(&mut self, fields: impl IntoIterator<Item = T>) {
        let mut list = Self::default();
        fields.into_iter().for_each(|field| list.add(field));
        self.add(list.0);
    }

    pub fn finish(self) -> u128 {
        hash(&self.0)
    }
}

pub(super) fn hash(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}

/// Text that changes when the file is replaced, or `None` if there is none. It stands for a
/// compiler's version, which would take a process or a large library to ask for.
pub fn file_stamp(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let metadata = path.metadata().ok()?;
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some(format!(
        "{} {} {}",
        path.display(),
        metadata.len(),
        modified.unwrap_or_default().as_nanos()
    ))
}
