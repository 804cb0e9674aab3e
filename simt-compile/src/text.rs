//! Turns source text and paths, as people save them, into one spelling.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::lexer::{Token, lex};
use super::limits::MAX_TEXT_BYTES;

const NO_BREAK_SPACE: char = '\u{A0}';

/// The contents of a source or a header.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Text {
    /// UTF-8 with no byte order mark, in which every line ends with one LF.
    pub plain: Arc<str>,
    /// The bytes as they were saved, if some could not be decoded. `plain` has U+FFFD for those.
    pub malformed: Option<Arc<[u8]>>,
}

impl Text {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(io::Error::other(format!("it is larger than the limit of {limit} MiB")));
        }
        Ok(Self::decode(&bytes))
    }

    /// Reads UTF-8, or the UTF-16 that a byte order mark announces.
    pub fn decode(bytes: &[u8]) -> Self {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let mut text = tidy(text.into_owned());
        if is_malformed {
            text = without_false_continuations(&text);
        }
        Self { plain: text.into(), malformed: is_malformed.then(|| bytes.into()) }
    }
}

/// Gives line ends, spaces and the end of the file one spelling.
pub(super) fn tidy(mut text: String) -> String {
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
    let is_quoted = |token: &Token<'_>| token.text.ends_with(['"', '\'']);
    for literal in lex(text).filter(is_quoted) {
        plain += &text[done..literal.start].replace(NO_BREAK_SPACE, " ");
        plain += literal.text;
        done = literal.end();
    }
    plain + &text[done..].replace(NO_BREAK_SPACE, " ")
}

/// In Shift JIS, GBK and Big5 a character can end in a backslash, which would pull the next line
/// into a comment.
fn without_false_continuations(text: &str) -> String {
    let pieces = text.split_inclusive("\\\n").flat_map(|piece| match piece.strip_suffix("\\\n") {
        Some(line) if line.ends_with(|last: char| !last.is_ascii()) => [line, "\n"],
        _ => [piece, ""],
    });
    pieces.collect()
}

/// Returns a path as it is shown and hashed, which is the same on every system.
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

/// Returns the directive that makes the next line count as line `line` of `name`.
pub(super) fn line_mark(line: usize, name: &str) -> String {
    let name = name.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"");
    format!("#line {line} \"{name}\"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> String {
        Text::decode(bytes).plain.to_string()
    }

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
    fn a_character_of_another_encoding_never_continues_a_line() {
        assert_eq!(decode(b"// \x95\x5C\r\nint a;"), "// \u{FFFD}\nint a;\n");
        assert_eq!(decode(b"#define A /* \xE9 */ \\\n1"), "#define A /* \u{FFFD} */ \\\n1\n");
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
