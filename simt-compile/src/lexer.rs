//! Splits C++ into tokens, well enough to tell code from comments, literals and directives.

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier or a keyword.
    Word,
    /// A number, a character or a string.
    Literal,
    /// The `#` that opens a directive.
    Directive,
    /// Any other single character.
    Punct,
}

/// A piece of source that is neither space nor comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    /// The kind of token.
    pub kind: TokenKind,
    /// The token's text.
    pub text: &'a str,
    /// The offset of its first byte.
    pub start: usize,
    /// Whether it is part of a preprocessor directive.
    pub in_directive: bool,
}

impl Token<'_> {
    /// Returns the offset of the first byte after it.
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// Returns the tokens of `text`, whose lines end with LF. Conditions are not evaluated.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    lex(text).collect()
}

/// As [`tokens`], one at a time, for text of any size.
pub(super) fn lex(text: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut start, mut line_is_empty, mut in_directive) = (0, true, false);
    std::iter::from_fn(move || {
        while start < text.len() {
            let rest = &text[start..];
            let (kind, len) = match rest.as_bytes() {
                [b'\n', ..] => {
                    (line_is_empty, in_directive) = (true, false);
                    (None, 1)
                }
                [b'\\', b'\n', ..] => (None, 2),
                [b'/', b'/', ..] => (None, line_len(rest)),
                [b'/', b'*', ..] => (None, rest[2..].find("*/").map_or(rest.len(), |at| at + 4)),
                [b'#', ..] if line_is_empty => (Some(TokenKind::Directive), 1),
                [b'"' | b'\'', ..] => (Some(TokenKind::Literal), quoted_len(rest.as_bytes())),
                [b'0'..=b'9', ..] => {
                    let end = rest.bytes().position(|b| !in_word(b) && b != b'.' && b != b'\'');
                    (Some(TokenKind::Literal), end.unwrap_or(rest.len()))
                }
                [byte, ..] if in_word(*byte) => {
                    let len = rest.bytes().position(|b| !in_word(b)).unwrap_or(rest.len());
                    match raw_string_len(rest, len) {
                        Some(len) => (Some(TokenKind::Literal), len),
                        None => (Some(TokenKind::Word), len),
                    }
                }
                [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
                _ => (Some(TokenKind::Punct), 1),
            };
            start += len;
            if let Some(kind) = kind {
                line_is_empty = false;
                in_directive |= kind == TokenKind::Directive;
                return Some(Token { kind, text: &rest[..len], start: start - len, in_directive });
            }
        }
        None
    })
}

/// Returns the tokens in runs, each of which is one directive or the code between two.
pub(super) fn runs<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    tokens.chunk_by(|a, b| a.in_directive == b.in_directive && b.kind != TokenKind::Directive)
}

/// Returns the word after the `#`, if the run is a directive.
pub(super) fn directive<'a>(run: &[Token<'a>]) -> &'a str {
    run.get(1).filter(|word| word.in_directive).map_or("", |word| word.text)
}

pub(super) fn is_identifier(text: &str) -> bool {
    text.bytes().next().is_some_and(|first| !first.is_ascii_digit()) && text.bytes().all(in_word)
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// Up to the first line end that no backslash cancels.
fn line_len(text: &str) -> usize {
    let mut ends = text.match_indices('\n').map(|(at, _)| at);
    ends.find(|&at| !text[..at].ends_with('\\')).unwrap_or(text.len())
}

/// A quote that is never closed, as in `#error don't`, ends with its line.
fn quoted_len(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' => at += 2,
            b'\n' => return at,
            _ if byte == bytes[0] => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}

fn raw_string_len(text: &str, prefix_len: usize) -> Option<usize> {
    let (prefix, rest) = text.split_at(prefix_len);
    let rest =
        rest.strip_prefix('"').filter(|_| matches!(prefix, "R" | "u8R" | "uR" | "UR" | "LR"))?;
    // A delimiter has at most 16 characters.
    let close = format!("){}\"", &rest[..rest.bytes().take(17).position(|byte| byte == b'(')?]);
    Some(rest.find(&close).map_or(text.len(), |at| prefix_len + 1 + at + close.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spellings(text: &str) -> Vec<&str> {
        tokens(text).iter().map(|token| token.text).collect()
    }

    #[test]
    fn comments_and_literals_hide_what_they_hold() {
        assert_eq!(spellings("a // b \\\n c\n/* d\n#e */ f"), ["a", "f"]);
        assert_eq!(spellings(r#"1'000 '"' "x\"//" y"#), ["1'000", "'\"'", r#""x\"//""#, "y"]);
        assert_eq!(spellings("R\"x(\n#a )\" )x\" b"), ["R\"x(\n#a )\" )x\"", "b"]);
    }

    #[test]
    fn a_directive_lasts_to_the_end_of_its_continued_line() {
        let tokens = tokens("/**/ # a \\\n b don't\nc # d");
        let inside: Vec<_> = tokens.iter().filter(|t| t.in_directive).map(|t| t.text).collect();
        assert_eq!(inside, ["#", "a", "b", "don", "'t"]);
    }

    proptest::proptest! {
        #[test]
        fn tokens_are_ordered_slices_of_any_text(text in r#"[a1R"'()\\/*#é \n]{0,24}"#) {
            let mut end = 0;
            for token in tokens(&text) {
                assert!(token.start >= end && token.text == &text[token.start..token.end()]);
                end = token.end();
            }
        }
    }
}
