//! Preprocessed source as tokens, each with where it came from, and edits to its text.

use std::ops::Range;

use crate::lexer::runs;
use crate::{Token, TokenKind, tokens};

/// Bytes of the text, and what takes their place.
pub type Edit = (Range<usize>, String);

/// Whose code a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    User,
    /// The built-ins that only the host needs.
    Prelude,
    /// The rest of the dialect.
    Dialect,
    System,
}

pub struct Code<'a> {
    pub text: &'a str,
    /// The tokens outside directives.
    pub tokens: Vec<Token<'a>>,
    pub origins: Vec<Origin>,
    pub directives: Vec<Vec<Token<'a>>>,
}

impl<'a> Code<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut code =
            Self { text, tokens: Vec::new(), origins: Vec::new(), directives: Vec::new() };
        let mut origin = Origin::User;
        for run in runs(&tokens(text)) {
            if run[0].in_directive {
                origin = origin_after(run).unwrap_or(origin);
                code.directives.push(run.to_vec());
            } else {
                code.tokens.extend(run);
                code.origins.resize(code.tokens.len(), origin);
            }
        }
        code
    }

    /// Returns the text after the edits. Insertions at one place keep their order.
    pub fn edited(&self, mut edits: Vec<Edit>) -> String {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut result, mut done) = (String::with_capacity(self.text.len()), 0);
        for (range, replacement) in edits {
            // Edits overlap only in code that is wrong anyway.
            if let Some(kept) = self.text.get(done..range.start) {
                result.extend([kept, &replacement]);
                done = range.end;
            }
        }
        result + &self.text[done..]
    }
}

/// Returns the file's name, if the directive is a line marker.
pub fn marked_file<'t, 'a>(directive: &'t [Token<'a>]) -> Option<&'t Token<'a>> {
    directive.get(2).filter(|_| directive[1].kind == TokenKind::Literal)
}

fn origin_after(directive: &[Token<'_>]) -> Option<Origin> {
    let file = marked_file(directive)?.text;
    Some(if directive[3..].iter().any(|flag| flag.text == "3") {
        Origin::System
    } else if file == "\"<simt CPU>\"" {
        Origin::Prelude
    } else if file.starts_with("\"<simt") || file.contains("/include/simt_") {
        Origin::Dialect
    } else {
        Origin::User
    })
}
