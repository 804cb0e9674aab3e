//! As much of C++'s shape as tokens show without its types: operators, brackets and functions' bodies.

use std::collections::HashSet;
use std::ops::Range;

use crate::TokenKind;
use crate::host::code::{Code, Origin};

/// The operators that the lexer splits, and whose parts would be taken for others. Longer ones are first.
const OPERATORS: [&str; 12] =
    ["<<=", ">>=", "...", "::", "&&", "||", "==", "!=", "<=", ">=", "<<", "->"];
/// Words whose parentheses are no parameters.
const SPECIFIERS: [&str; 6] =
    ["__attribute__", "__launch_bounds__", "alignas", "decltype", "noexcept", "throw"];
const QUALIFIERS: [&str; 9] =
    ["const", "volatile", "noexcept", "override", "final", "mutable", "constexpr", "&", "&&"];
const CONTROL: [&str; 6] = ["if", "constexpr", "for", "while", "switch", "do"];
const CASTS: [&str; 4] = ["static_cast", "const_cast", "reinterpret_cast", "dynamic_cast"];

struct Lexeme<'a> {
    text: &'a str,
    start: usize,
    is_word: bool,
    origin: Origin,
    /// The matching bracket, or else its own index.
    partner: usize,
}

/// A source's tokens, which the methods speak of by index.
pub struct Syntax<'a> {
    lexemes: Vec<Lexeme<'a>>,
    /// The names that a `<` after them opens a bracket for.
    templates: HashSet<&'a str>,
}

impl<'a> Syntax<'a> {
    pub fn new(code: &Code<'a>) -> Self {
        let (mut lexemes, mut open, mut done) = (Vec::<Lexeme<'_>>::new(), Vec::new(), 0);
        for (token, &origin) in code.tokens.iter().zip(&code.origins) {
            if token.start < done {
                continue;
            }
            let is_here = |operator: &&str| code.text[token.start..].starts_with(operator);
            let may_go_on = token.kind == TokenKind::Punct && "<>.:&|=!-".contains(token.text);
            let operator = may_go_on.then(|| OPERATORS.into_iter().find(is_here)).flatten();
            let (text, at) = (operator.unwrap_or(token.text), lexemes.len());
            done = token.start + text.len();
            open.extend(matches!(text, "(" | "[" | "{").then_some(at));
            let partner = open.pop_if(|_| matches!(text, ")" | "]" | "}")).unwrap_or(at);
            let is_word = token.kind == TokenKind::Word;
            lexemes.push(Lexeme { text, start: token.start, is_word, origin, partner });
            lexemes[partner].partner = at;
        }
        let syntax = Self { lexemes, templates: HashSet::new() };
        let heads = (0..syntax.len()).filter(|&at| syntax.text(at) == "template");
        let templates = heads.filter_map(|at| syntax.template_name(at)).chain(CASTS).collect();
        Self { templates, ..syntax }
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
        let Lexeme { start, text, .. } = self.lexemes[at];
        start..start + text.len()
    }

    fn partner(&self, at: usize) -> usize {
        self.lexemes.get(at).map_or(at, |lexeme| lexeme.partner)
    }

    /// Returns what lies between the bracket at `open` and its match.
    pub fn inside(&self, open: usize) -> Range<usize> {
        open + 1..self.partner(open).max(open + 1)
    }

    /// Returns the token after this one, or after the brackets that it opens.
    pub fn past(&self, at: usize) -> usize {
        let has_arguments = self.text(at) == "<" && self.templates.contains(self.before(at));
        let close = has_arguments.then(|| self.closing_angle(at)).flatten();
        // A variable may have a template's name, as in `f(offset < n, y > 0)`.
        let starts_operand = |text: &str| {
            text.starts_with(|c: char| c.is_alphanumeric() || "_'\"-+!~".contains(c))
                && text != "->"
        };
        let close = close.filter(|&close| !starts_operand(self.text(close + 1)));
        close.unwrap_or(self.partner(at)).max(at) + 1
    }

    /// Returns the tokens of the range that are in no brackets, and the brackets that open.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let tokens = std::iter::successors(Some(range.start), |&at| Some(self.past(at)));
        tokens.take_while(move |&at| at < range.end)
    }

    fn closing_angle(&self, open: usize) -> Option<usize> {
        let (mut at, mut depth) = (open, 0);
        loop {
            match self.text(at) {
                "<" => depth += 1,
                ">" if depth == 1 => return Some(at),
                ">" => depth -= 1,
                ";" | ")" | "]" | "}" | "" => return None,
                _ => {}
            }
            at = self.partner(at).max(at) + 1;
        }
    }

    /// Returns the name that the declaration after the keyword `template` declares.
    fn template_name(&self, keyword: usize) -> Option<&'a str> {
        let close = (self.text(keyword + 1) == "<").then(|| self.closing_angle(keyword + 1))??;
        let mut at = close + 1;
        while !matches!(self.text(at), "(" | "{" | ";" | "=" | ":" | "final" | "")
            || SPECIFIERS.contains(&self.before(at))
        {
            let close = (self.text(at) == "<").then(|| self.closing_angle(at)).flatten();
            at = close.unwrap_or(self.partner(at)).max(at) + 1;
        }
        self.is_word(at - 1).then(|| self.before(at))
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
    pub fn has_statements(&self, mut open: usize) -> bool {
        loop {
            if CONTROL.contains(&self.text(open + 1))
                || self.outermost(self.inside(open)).any(|at| self.text(at) == ";")
            {
                return true;
            } else if self.text(open + 1) != "{" {
                return false;
            }
            open += 1;
        }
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
        (ends_as_a_function || self.head(open).any(is_trailer)) && self.has_statements(open)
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
    pub fn names(&self, open: usize) -> impl Iterator<Item = &'a str> {
        self.head(open).filter_map(|at| match self.text(at) {
            "operator" => Some(self.text(at + 1)),
            "(" if self.is_word(at.wrapping_sub(1)) => {
                Some(self.before(at)).filter(|name| !SPECIFIERS.contains(name))
            }
            "<" if self.templates.contains(self.before(at)) && self.text(self.past(at)) == "(" => {
                Some(self.before(at))
            }
            _ => None,
        })
    }
}
