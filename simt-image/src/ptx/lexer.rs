//! Splits PTX into tokens, and skips comments and the bodies of functions.

use crate::error::{Read, ReadError, invalid, quoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A word after a dot, without the dot.
    Directive(&'a str),
    /// A name or a number.
    Word(&'a str),
    /// A quoted string.
    Text,
    Mark(u8),
    End,
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    pub fn next(&mut self) -> Read<Token<'a>> {
        loop {
            let Some(&byte) = self.text.get(self.at) else { return Ok(Token::End) };
            if byte.is_ascii_whitespace() {
                self.at += 1;
                continue;
            }
            if self.skip_comment()? {
                continue;
            }
            let start = self.at;
            self.at += 1;
            return Ok(match byte {
                b'"' => self.skip_string().map(|()| Token::Text)?,
                b'.' => Token::Directive(self.word(start + 1, false)),
                // A number may have a dot in it, as a version does.
                b'0'..=b'9' => Token::Word(self.word(start, true)),
                b'%' => Token::Word(self.word(start, false)),
                _ if in_word(byte) => Token::Word(self.word(start, false)),
                _ if byte.is_ascii_graphic() => Token::Mark(byte),
                _ => return Err(self.error(format_args!("the byte {byte:#04x} is not PTX"))),
            });
        }
    }

    pub fn peek(&self) -> Read<Token<'a>> {
        self.clone().next()
    }

    /// Takes the next token if it is this mark.
    pub fn eat(&mut self, mark: u8) -> Read<bool> {
        let mut ahead = self.clone();
        let found = ahead.next()? == Token::Mark(mark);
        if found {
            *self = ahead;
        }
        Ok(found)
    }

    /// Reads an integer in any of PTX's bases.
    pub fn integer(&mut self) -> Read<u32> {
        let token = self.next()?;
        let Token::Word(word) = token else { return Err(self.unexpected(token, "a number")) };
        let word = word.strip_suffix('U').unwrap_or(word);
        let (digits, radix) = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&word[2..], 16),
            [b'0', b'b' | b'B', ..] => (&word[2..], 2),
            [b'0', ..] => (word, 8),
            _ => (word, 10),
        };
        u32::from_str_radix(digits, radix).map_err(|_| self.unexpected(token, "a 32-bit number"))
    }

    /// Moves past the brace that closes the one just read.
    pub fn skip_block(&mut self) -> Read<()> {
        let (opened, mut depth) = (self.clone(), 1_usize);
        while depth > 0 {
            let rest = &self.text[self.at..];
            let Some(plain) =
                rest.iter().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"'))
            else {
                return Err(opened.error("the text is truncated: this `{` is never closed"));
            };
            self.at += plain;
            if self.skip_comment()? {
                continue;
            }
            self.at += 1;
            match rest[plain] {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'"' => self.skip_string()?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn error(&self, clause: impl std::fmt::Display) -> ReadError {
        let line = 1 + self.text[..self.at].iter().filter(|&&byte| byte == b'\n').count();
        invalid!("line {line}: {clause}")
    }

    pub fn unexpected(&self, token: Token, expected: &str) -> ReadError {
        let found = match token {
            Token::End => {
                return self.error(format_args!("the text is truncated before {expected}"));
            }
            Token::Directive(word) => quoted(format!(".{word}")),
            Token::Word(word) => quoted(word),
            Token::Text => "a string".into(),
            Token::Mark(mark) => quoted([mark]),
        };
        self.error(format_args!("expected {expected}, and found {found}"))
    }

    fn word(&mut self, start: usize, dots: bool) -> &'a str {
        let rest = self.text[self.at..].iter();
        self.at += rest.take_while(|&&byte| in_word(byte) || dots && byte == b'.').count();
        str::from_utf8(&self.text[start..self.at]).unwrap_or_default()
    }

    /// A `#line` that a preprocessor left counts as a comment.
    fn skip_comment(&mut self) -> Read<bool> {
        self.at += match &self.text[self.at..] {
            rest @ ([b'/', b'/', ..] | [b'#', ..]) => {
                rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len())
            }
            [b'/', b'*', rest @ ..] => match rest.windows(2).position(|pair| pair == b"*/") {
                Some(inside) => inside + 4,
                None => return Err(self.error("the text is truncated: a comment is never closed")),
            },
            _ => return Ok(false),
        };
        Ok(true)
    }

    /// PTX has no escapes: a Windows path may end in a backslash.
    fn skip_string(&mut self) -> Read<()> {
        let inside = self.text[self.at..].iter().position(|&byte| byte == b'"');
        self.at += 1 + inside.ok_or_else(|| self.error("a string is never closed"))?;
        Ok(())
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}
