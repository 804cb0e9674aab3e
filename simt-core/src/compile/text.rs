//! Turns source text and paths, as people save them, into one spelling.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::lexer::{Token, tokens};

const MAX_FILE_BYTES: u64 = 256 << 20;
const NO_BREAK_SPACE: char = '\u{A0}';

pub(super) fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than the limit of 256 MiB"));
    }
    Ok(decode(&bytes))
}

/// UTF-8 with no byte order mark, in which every line ends with one LF.
pub(super) fn decode(bytes: &[u8]) -> String {
    let mut text = match bytes {
        [0xFF, 0xFE, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
            str::from_utf8(bytes).map_or_else(|_| from_legacy(bytes), str::to_owned)
        }
    };
    if text.contains('\r') {
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains(NO_BREAK_SPACE) {
        text = with_plain_spaces(&text);
    }
    // DOS editors end a file with Ctrl-Z, and C strings with a NUL.
    text.truncate(text.trim_end_matches(['\n', '\x1A', '\0']).len());
    text.push('\n');
    text
}

/// Code that was copied from a web page has spaces that look plain and are not. Literals keep theirs.
fn with_plain_spaces(text: &str) -> String {
    let (mut plain, mut done) = (String::new(), 0);
    let is_quoted = |token: &&Token<'_>| token.text.ends_with(['"', '\'']);
    for literal in tokens(text).iter().filter(is_quoted) {
        plain += &text[done..literal.start].replace(NO_BREAK_SPACE, " ");
        plain += literal.text;
        done = literal.end();
    }
    plain + &text[done..].replace(NO_BREAK_SPACE, " ")
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units)
}

/// Spells each byte outside ASCII as an octal escape, which keeps its value in a string literal and
/// is harmless in a comment, so that the encoding need not be known.
fn from_legacy(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for (at, &byte) in bytes.iter().enumerate() {
        // In Shift JIS, GBK and Big5 a character can end in a backslash, which would pull the next
        // line into a comment.
        let ends_a_character = byte == b'\\'
            && bytes[..at].last().is_some_and(|last| !last.is_ascii())
            && matches!(bytes.get(at + 1), Some(b'\r' | b'\n'));
        if byte.is_ascii() && !ends_a_character {
            text.push(char::from(byte));
        } else {
            let _ = write!(text, "\\{byte:03o}");
        }
    }
    text
}

/// A path as it is shown and hashed, which is the same on every system.
pub(super) fn display_path(path: &Path) -> String {
    simplify(&path.to_string_lossy())
}

/// With forward slashes, and without the `.` and `..` that cancel out.
pub(super) fn simplify(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "." => {}
            "" if !parts.is_empty() => {}
            ".." if parts.last().is_some_and(|last| !matches!(*last, "" | "..")) => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The directive that makes the next line count as line `line` of `name`.
pub(super) fn line_mark(line: usize, name: &str) -> String {
    let name = name.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"");
    format!("#line {line} \"{name}\"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_save_a_file_gives_the_same_text() {
        let clean = "int a;\nint b;\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            "\u{FEFF}int a;\r\nint b;".encode_utf16().flat_map(unit).collect()
        };
        for saved in [
            b"\xEF\xBB\xBFint a;\nint b;\n".to_vec(),
            b"int a;\r\nint b;\r\n".to_vec(),
            b"int a;\rint b;".to_vec(),
            b"int a;\r\nint b;\r\n\r\n\x1A".to_vec(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            assert_eq!(decode(&saved), clean, "{saved:?}");
        }
    }

    #[test]
    fn legacy_bytes_keep_their_value_and_never_continue_a_line() {
        assert_eq!(decode(b"\"caf\xE9\""), "\"caf\\351\"\n");
        assert_eq!(decode(b"// \x95\x5C\nint a;"), "// \\225\\134\nint a;\n");
        assert_eq!(decode(b"#define A /* \xE9 */ \\\n1"), "#define A /* \\351 */ \\\n1\n");
    }

    #[test]
    fn no_break_spaces_are_spaces_outside_literals() {
        assert_eq!(decode("f(1\u{A0},\u{A0}\"a\u{A0}b\");".as_bytes()), "f(1 , \"a\u{A0}b\");\n");
    }

    #[test]
    fn paths_have_one_spelling() {
        for (path, simple) in [
            ("./a//b.h", "a/b.h"),
            ("a\\..\\b.h", "b.h"),
            ("../../b", "../../b"),
            ("/a/../b", "/b"),
        ] {
            assert_eq!(simplify(path), simple);
        }
    }
}
