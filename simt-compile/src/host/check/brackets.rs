//! Which brackets each token is in.

use crate::Token;

/// The methods speak of tokens by index.
pub struct Brackets<'a> {
    tokens: &'a [Token<'a>],
    /// The innermost bracket that is open at each token. For one that closes, that is its match.
    openers: Vec<Option<usize>>,
}

impl<'a> Brackets<'a> {
    pub fn new(tokens: &'a [Token<'a>]) -> Self {
        let mut open = Vec::new();
        let opener = |(at, token): (usize, &Token<'_>)| {
            let opener = open.last().copied();
            open.pop_if(|_| matches!(token.text, ")" | "]" | "}"));
            open.extend(matches!(token.text, "(" | "[" | "{").then_some(at));
            opener
        };
        Self { tokens, openers: tokens.iter().enumerate().map(opener).collect() }
    }

    pub fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    pub fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    pub fn opener(&self, at: usize) -> Option<usize> {
        *self.openers.get(at)?
    }

    /// Returns the bracket that closes the one at `open`.
    pub fn closer(&self, open: usize) -> Option<usize> {
        let closes = |&at: &usize| matches!(self.text(at), ")" | "]" | "}");
        (open..self.tokens.len()).filter(closes).find(|&at| self.opener(at) == Some(open))
    }

    /// Returns whether a statement starts here, other than after a label.
    pub fn starts_statement(&self, at: usize) -> bool {
        let is_condition = |open| matches!(self.before(open), "if" | "constexpr" | "for" | "while");
        self.opener(at).is_some_and(|open| self.text(open) == "{")
            && match self.before(at) {
                ")" => self.opener(at - 1).is_some_and(is_condition),
                other => matches!(other, ";" | "{" | "}" | "else" | "do"),
            }
    }

    /// Returns the last parenthesis of the call that has its name at `at`, if nothing gets its result.
    pub fn call_as_statement(&self, at: usize) -> Option<usize> {
        let close = (self.text(at + 1) == "(").then(|| self.closer(at + 1))??;
        // GCC's statements in an expression have the value of the last.
        let is_value = [self.text(close + 2), self.text(close + 3)] == ["}", ")"]
            && self.before(self.opener(at)?) == "(";
        (self.starts_statement(at) && self.text(close + 1) == ";" && !is_value).then_some(close)
    }
}
