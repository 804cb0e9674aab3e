//! Splits a function's body into statements. Code that is wrong comes apart somehow, and the compiler
//! then says what is wrong with it.

use std::ops::Range;

use super::syntax::Syntax;

pub struct Statement {
    /// The first token of its labels, or `start` if it has none.
    pub labels: usize,
    pub start: usize,
    pub end: usize,
    /// The last `goto` that leads to it, or 0.
    pub last_goto: usize,
    pub is_block: bool,
    pub parts: Vec<Part>,
}

pub enum Part {
    /// Expressions and declarations.
    Expression(Range<usize>),
    Block(Vec<Statement>),
    /// A statement that an `if` or a `switch` controls.
    Branch(Statement),
    LoopBody(Statement),
}

pub fn parse(syntax: &Syntax<'_>, body: Range<usize>) -> Vec<Statement> {
    let gotos = &Vec::from_iter(body.clone().filter(|&at| syntax.text(at) == "goto"));
    Parser { syntax, gotos, at: body.start, end: body.end }.block()
}

/// Returns each `goto` that leads back into a block which it is not in, after its label.
pub fn jumps_back_into_blocks(syntax: &Syntax<'_>, body: Range<usize>) -> Vec<Range<usize>> {
    let gotos = body.clone().filter(|&at| syntax.text(at) == "goto");
    let jump = |goto: usize| {
        let is_label = |&at: &usize| {
            [syntax.text(at), syntax.text(at + 1)] == [syntax.text(goto + 1), ":"]
                && matches!(syntax.before(at), ";" | "{" | "}" | ":" | "]")
        };
        let label = body.clone().rfind(is_label)?;
        (syntax.partner(syntax.openers(label).next()?) < goto).then_some(label..goto)
    };
    gotos.filter_map(jump).collect()
}

/// Returns how many statements, from the first on, make up the loop of a `goto` that leads back to
/// it; 1 if none does.
pub fn repeated(statements: &[Statement]) -> usize {
    let mut last_goto = 0;
    let last = statements.iter().position(|statement| {
        last_goto = last_goto.max(statement.last_goto);
        last_goto < statement.end
    });
    last.map_or(statements.len(), |last| last + 1)
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    syntax: &'a Syntax<'a>,
    gotos: &'a [usize],
    at: usize,
    end: usize,
}

impl<'a> Parser<'a> {
    fn block(mut self) -> Vec<Statement> {
        std::iter::from_fn(|| (self.at < self.end).then(|| self.statement())).collect()
    }

    fn statement(&mut self) -> Statement {
        let (labels, last_goto) = (self.at, self.skip_labels());
        let start = self.at;
        self.skip_attributes();
        let (first, mut parts) = (self.peek(), Vec::new());
        match first {
            "{" => {
                let Range { start: at, end } = self.syntax.inside(self.take());
                parts.push(Part::Block(Self { at, end, ..*self }.block()));
            }
            "if" => {
                parts.extend([self.condition(), Part::Branch(self.statement())]);
                if self.peek() == "else" {
                    self.take();
                    parts.push(Part::Branch(self.statement()));
                }
            }
            "switch" => parts.extend([self.condition(), Part::Branch(self.statement())]),
            "for" | "while" => parts.extend([self.condition(), Part::LoopBody(self.statement())]),
            "do" => {
                self.take();
                parts.extend([Part::LoopBody(self.statement()), self.condition()]);
                self.take();
            }
            _ => parts.push(Part::Expression(self.at..self.take_through(";"))),
        }
        Statement { labels, start, end: self.at, last_goto, is_block: first == "{", parts }
    }

    fn skip_attributes(&mut self) {
        while self.peek() == "[" && self.syntax.text(self.at + 1) == "[" {
            self.take();
        }
    }

    fn is_at_label(mut self) -> bool {
        self.skip_attributes();
        self.peek() == "case" || self.peek() != "" && self.syntax.text(self.at + 1) == ":"
    }

    /// Returns the last `goto` that leads to any of the labels, or 0.
    fn skip_labels(&mut self) -> usize {
        let mut last_goto = 0;
        while self.is_at_label() {
            self.skip_attributes();
            let leads_here = |&&goto: &&usize| self.syntax.text(goto + 1) == self.peek();
            last_goto = last_goto.max(*self.gotos.iter().rfind(leads_here).unwrap_or(&0));
            let mut colons = 1;
            while colons > 0 && self.at < self.end {
                colons += usize::from(self.peek() == "?");
                colons -= usize::from(self.syntax.text(self.take()) == ":");
            }
        }
        last_goto
    }

    /// Takes a keyword and its parentheses.
    fn condition(&mut self) -> Part {
        Part::Expression(self.syntax.inside(self.take_through("(")))
    }

    /// Takes the tokens up to and with `text`, and returns where that is.
    fn take_through(&mut self, text: &str) -> usize {
        while self.at < self.end && self.peek() != text {
            self.take();
        }
        self.take()
    }

    fn peek(&self) -> &'a str {
        if self.at < self.end { self.syntax.text(self.at) } else { "" }
    }

    /// Takes a token, or brackets with all that they hold, and returns where that starts.
    fn take(&mut self) -> usize {
        let next = self.syntax.past(self.at).min(self.end);
        std::mem::replace(&mut self.at, next)
    }
}
