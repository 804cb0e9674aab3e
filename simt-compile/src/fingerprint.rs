//! The hash that a manifest of committed images keeps of their inputs. It is part of that format,
//! so it is the same on every machine and in every version of simt.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::path::PathBuf;

use simt_types::{CompileError, ComputeApi};

use super::includes::File;
use super::key::Key;
use super::text::{self, Text};
use super::{Inputs, Source};

/// Hashes of all that the user gave: text, headers, defines, options and instantiations.
#[derive(Debug)]
pub struct Fingerprint {
    /// The hash of all of it.
    pub whole: u128,
    /// The hash without `hidden_files`, which some manifests have. With none, it is `whole`.
    pub without_hidden: u128,
    /// The headers that a macro or an option names, or that NVRTC finds in the working folder.
    pub hidden_files: Vec<PathBuf>,
    /// The place of an `#include` whose header only the compiler can name, and no hash covers.
    pub unfollowed: Option<String>,
}

/// Reads what `source` may include, and hashes it.
pub fn fingerprint(source: &Source) -> Result<Fingerprint, CompileError> {
    let inputs = Inputs::gather(source, ComputeApi::Cpu)?;
    let mut key = Key::default();
    key.add_all(inputs.files.iter().map(|file| hashed(&file.text)));
    key.add_all(source.defines.iter().flat_map(|(name, value)| [name, value]));
    key.add_all(&source.options);
    key.add_all(&source.instantiations);
    let without_hidden = key.finish();

    let all = inputs.with_hidden(source, ComputeApi::Cpu)?;
    let is_hidden = |file: &&File| {
        file.path.is_some() && inputs.files.iter().all(|seen| seen.real_path != file.real_path)
    };
    let hidden = Vec::from_iter(all.files.iter().filter(is_hidden));
    let mut key = Key::default();
    key.add(without_hidden.to_le_bytes());
    key.add_all(hidden.iter().map(|file| hashed(&file.text)));
    Ok(Fingerprint {
        whole: if hidden.is_empty() { without_hidden } else { key.finish() },
        without_hidden,
        hidden_files: hidden.iter().filter_map(|file| file.path.clone()).collect(),
        unfollowed: all.unfollowed,
    })
}

/// In a file of 8-bit text that is not UTF-8, the format spells in octal each byte outside ASCII,
/// and a backslash between such a byte and the end of a line.
fn hashed(text: &Text) -> Cow<'_, [u8]> {
    let is_8_bit = |bytes: &&[u8]| !matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    let Some(bytes) = text.malformed.as_deref().filter(is_8_bit) else {
        return text.plain.as_bytes().into();
    };
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
    let mut spelled = String::with_capacity(bytes.len());
    for (at, &byte) in bytes.iter().enumerate() {
        let ends_a_character =
            matches!(bytes[at.saturating_sub(1)..], [0x80..=0xFF, b'\\', b'\r' | b'\n', ..]);
        if byte.is_ascii() && !ends_a_character {
            spelled.push(char::from(byte));
        } else {
            let _ = write!(spelled, "\\{byte:03o}");
        }
    }
    text::tidy(spelled).into_bytes().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf_8_are_hashed_in_octal() {
        let of = |text: &[u8]| fingerprint(&Source::new("k.cu", text)).unwrap().whole;
        assert_eq!(of(b"// \x95\x5C\r\nf(\"caf\xE9\");"), of(b"// \\225\\134\nf(\"caf\\351\");"));
    }
}
