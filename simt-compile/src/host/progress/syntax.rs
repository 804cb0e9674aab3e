//! As much of C++'s shape as tokens show without its types: operators, brackets and functions' bodies.

use std::ops::Range;

use super::names::Names;
use crate::TokenKind;
use crate::host::code::{Code, Origin};

/// The operators that the lexer splits, and whose parts would be taken for others. Longer ones are first.
const OPERATORS: [&str; 16] = [
    "<<=", ">>=", "...", "::", "&&", "||", "==", "!=", "<=", ">=", "<<", "->", "<%", "%>", "<:",
    ":>",
];
/// The other spellings of brackets.
const DIGRAPHS: [(&str, &str); 4] = [("<%", "{"), ("%>", "}"), ("<:", "["), (":>", "]")];
/// Words whose parentheses are no parameters.
pub const SPECIFIERS: [&str; 6] =
    ["__attribute__", "__launch_bounds__", "alignas", "decltype", "noexcept", "throw"];
const QUALIFIERS: [&str; 12] = [
    "const",
    "volatile",
    "__restrict",
    "__restrict__",
    "...",
    "noexcept",
    "override",
    "final",
    "mutable",
    "constexpr",
    "&",
    "&&",
];
const CONTROL: [&str; 6] = ["if", "constexpr", "for", "while", "switch", "do"];

struct Lexeme<'a> {
    text: &'a str,
    bytes: Range<usize>,
    is_word: bool,
    origin: Origin,
    /// The matching bracket, or else its own index.
    partner: usize,
    /// The innermost bracket that it is in.
    opener: Option<usize>,
}

/// A source's tokens, which the methods speak of by index.
pub struct Syntax<'a> {
    lexemes: Vec<Lexeme<'a>>,
    pub names: Names<'a>,
}

impl<'a> Syntax<'a> {
    pub fn new(code: &Code<'a>) -> Self {
        let (mut lexemes, mut open, mut done) = (Vec::<Lexeme<'_>>::new(), Vec::new(), 0);
        for (token, &origin) in code.tokens.iter().zip(&code.origins) {
            if token.start < done {
                continue;
            }
            let rest = &code.text[token.start..];
            let is_here = |operator: &&str| rest.starts_with(operator) && !rest.starts_with("<::");
            let may_go_on = token.kind == TokenKind::Punct && "<>.:&|=!-%".contains(token.text);
            let operator = may_go_on.then(|| OPERATORS.into_iter().find(is_here)).flatten();
            let (text, at) = (operator.unwrap_or(token.text), lexemes.len());
            done = token.start + text.len();
            let text = DIGRAPHS.iter().find(|pair| pair.0 == text).map_or(text, |pair| pair.1);
            let opener = open.last().copied();
            open.extend(matches!(text, "(" | "[" | "{").then_some(at));
            let partner = open.pop_if(|_| matches!(text, ")" | "]" | "}")).unwrap_or(at);
            let is_word = token.kind == TokenKind::Word;
            lexemes.push(Lexeme {
                text,
                bytes: token.start..done,
                is_word,
                origin,
                partner,
                opener,
            });
            lexemes[partner].partner = at;
        }
        let syntax = Self { lexemes, names: Names::default() };
        Self { names: Names::of(&syntax), ..syntax }
    }

    pub fn len(&self) -> usize {
        self.lexemes.len()
    }

    pub fn text(&self, at: usize) -> &'a str {
        self.lexemes.get(at).map_or("", |lexeme| lexeme.text)
    }

    pub fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    pub fn is_word(&self, at: usize) -> bool {
        self.lexemes.get(at).is_some_and(|lexeme| lexeme.is_word)
    }

    pub fn origin(&self, at: usize) -> Origin {
        self.lexemes[at].origin
    }

    pub fn bytes(&self, at: usize) -> Range<usize> {
        self.lexemes[at].bytes.clone()
    }

    pub fn partner(&self, at: usize) -> usize {
        self.lexemes.get(at).map_or(at, |lexeme| lexeme.partner)
    }

    /// Returns what lies between the bracket at `open` and its match.
    pub fn inside(&self, open: usize) -> Range<usize> {
        open + 1..self.partner(open).max(open + 1)
    }

    /// Returns the brackets that a token is in, innermost first.
    pub fn openers(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| self.lexemes.get(at)?.opener).skip(1)
    }

    /// Returns the token after this one, or after the brackets that it opens.
    pub fn past(&self, at: usize) -> usize {
        self.end_of_arguments(at).unwrap_or(self.partner(at)).max(at) + 1
    }

    /// Returns the `>` that matches, if the token opens a template's arguments.
    fn end_of_arguments(&self, at: usize) -> Option<usize> {
        let name = self.before(at);
        if self.text(at) != "<" || !self.names.templates.contains(name) {
            return None;
        }
        // A variable may have a template's name, as in `f(offset < n, y > 0)`.
        let is_qualified = matches!(self.before(at - 1), "." | "->" | "::" | "template");
        if !is_qualified && self.names.is_variable_at(name, at) {
            return None;
        }
        let close = self.closing_angle(at)?;
        let may_be_variable = self.origin(at) != Origin::User || self.names.may_be_variable(name);
        let next = self.text(close + 1);
        let is_operand =
            next.starts_with(|c: char| c.is_ascii_digit() || "'\"!~".contains(c)) && next != "!=";
        let may_be_operand =
            matches!(next, "-" | "+") || self.is_word(close + 1) && !matches!(next, "and" | "or");
        (!(is_operand || may_be_operand && may_be_variable)).then_some(close)
    }

    /// Returns what the token opens, if that is taken for a template's arguments and may yet be two
    /// comparisons. Only the types would tell.
    pub fn doubtful_arguments(&self, at: usize) -> Option<Range<usize>> {
        let close = self.end_of_arguments(at)?;
        let is_doubtful = self.names.may_be_variable(self.before(at))
            && self.before(at - 1) != "template"
            && matches!(self.text(close + 1), "(" | "[" | "*" | "&" | "::")
            && !(self.names.is_type(self.text(at + 1)) && matches!(self.text(at + 2), "," | ">"));
        is_doubtful.then_some(at + 1..close)
    }

    /// Returns the tokens of the range that are in no brackets, and the brackets that open.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let tokens = std::iter::successors(Some(range.start), |&at| Some(self.past(at)));
        tokens.take_while(move |&at| at < range.end)
    }

    /// Returns the `>` that would match, if the token is a `<`.
    pub fn closing_angle(&self, open: usize) -> Option<usize> {
        let (mut at, mut depth) = ((self.text(open) == "<").then_some(open)?, 0);
        loop {
            match self.text(at) {
                // Among a template's arguments, it may compare.
                "<" if at == open || self.may_open_angle(at) => depth += 1,
                ">" if depth == 1 => return Some(at),
                ">" => depth -= 1,
                ";" | ")" | "]" | "}" | "" => return None,
                _ => {}
            }
            at = self.partner(at).max(at) + 1;
        }
    }

    fn may_open_angle(&self, at: usize) -> bool {
        let (name, templates) = (self.before(at), &self.names.templates);
        // While the templates are being found, any word may be one.
        name == "template"
            || templates.contains(name)
            || templates.is_empty() && self.is_word(at - 1)
    }

    /// Returns the opening brace of each function among these declarations, but for those that are
    /// inside another.
    pub fn bodies(&self, declarations: Range<usize>) -> Vec<usize> {
        let (mut bodies, mut at) = (Vec::new(), declarations.start);
        while at < declarations.end {
            let is_body = self.text(at) == "{" && self.is_body(at);
            bodies.extend(is_body.then_some(at));
            at = if is_body { self.past(at) } else { at + 1 };
        }
        bodies
    }

    /// Returns whether the braces hold statements or declarations, and so are no initialiser.
    pub fn has_statements(&self, open: usize) -> bool {
        let mut blocks = vec![open];
        while let Some(open) = blocks.pop() {
            for at in self.outermost(self.inside(open)) {
                match self.text(at) {
                    "constexpr" => {}
                    word if word == ";" || CONTROL.contains(&word) => return true,
                    "{" if matches!(self.before(at), "{" | "}" | ":") => blocks.push(at),
                    _ => {}
                }
            }
        }
        false
    }

    /// Returns whether the brackets hold expressions or parameters, unlike those of a block or a class.
    pub fn has_expressions(&self, open: usize) -> bool {
        let is_function = |at| self.text(at) == "{" && matches!(self.before(at), ")" | "const");
        self.text(open) != "{"
            || !(self.has_statements(open) || self.outermost(self.inside(open)).any(is_function))
    }

    /// Returns whether the brace opens the body of a function or a lambda, or GCC's statements in an
    /// expression.
    pub fn is_body(&self, open: usize) -> bool {
        let mut at = open;
        let ends_as_a_function = loop {
            let opener = self.partner(at.wrapping_sub(1));
            match self.before(at) {
                ")" if SPECIFIERS.contains(&self.before(opener)) => at = opener - 1,
                ")" => break !CONTROL.contains(&self.before(opener)),
                // Captures, a constructor's last initialiser, and statements in an expression.
                "]" | "}" | "(" => break true,
                word if QUALIFIERS.contains(&word) => at -= 1,
                _ => break false,
            }
        };
        let is_trailer = |at: usize| {
            matches!(self.text(at), "->" | "requires")
                && (self.before(at) == ")" || QUALIFIERS.contains(&self.before(at)))
        };
        self.text(open) == "{"
            && (ends_as_a_function || self.head(open).any(is_trailer))
            && self.has_statements(open)
    }

    /// Returns the outermost tokens of the declaration that leads up to the brace, last first.
    pub fn head(&self, open: usize) -> impl Iterator<Item = usize> {
        let earlier = |&at: &usize| {
            let is_start = matches!(self.before(at), ";" | "{" | "}" | "(" | "[" | "");
            (!is_start).then(|| self.partner(at - 1).min(at - 1))
        };
        std::iter::successors(Some(open), earlier).skip(1)
    }

    /// Returns the tokens that may be the name of the function with this body. That of an operator is
    /// its symbol, and a lambda has none.
    pub fn function_names(&self, open: usize) -> impl Iterator<Item = &'a str> {
        self.head(open).filter_map(|at| match self.text(at) {
            "operator" => Some(self.text(at + 1)),
            "(" if self.is_word(at.wrapping_sub(1)) => {
                Some(self.before(at)).filter(|name| !SPECIFIERS.contains(name))
            }
            "<" if self.names.templates.contains(self.before(at))
                && self.text(self.past(at)) == "(" =>
            {
                Some(self.before(at))
            }
            _ => None,
        })
    }
}
