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

/// Returns text that changes when the file is replaced, or `None` if there is none. It stands for a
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

/// A hash of these source files of simt's own, so that a change to how it compiles empties the cache.
macro_rules! hash_of_files {
    ($($file:literal),* $(,)?) => {
        $crate::key::code_hash(&[$(include_bytes!($file)),*])
    };
}
pub(crate) use hash_of_files;

/// The function behind `hash_of_files!`. It takes eight bytes a step, since rustc has to interpret it.
pub(crate) const fn code_hash(mut files: &[&[u8]]) -> u64 {
    const fn mix(hash: u64, word: u64) -> u64 {
        (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
    }
    let mut hash = 0;
    while let [file, later @ ..] = files {
        let (mut words, mut tail) = file.as_chunks();
        while let [word, rest @ ..] = words {
            (hash, words) = (mix(hash, u64::from_le_bytes(*word)), rest);
        }
        while let [byte, rest @ ..] = tail {
            (hash, tail) = (mix(hash, *byte as u64), rest);
        }
        (hash, files) = (mix(hash, file.len() as u64), later);
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::code_hash;

    #[test]
    fn every_byte_of_code_counts() {
        let code = *b"-O3 -fno-math-errno";
        for at in 0..code.len() {
            let mut changed = code;
            changed[at] ^= 1;
            assert_ne!(code_hash(&[&changed, b"more"]), code_hash(&[&code, b"more"]));
        }
    }
}
