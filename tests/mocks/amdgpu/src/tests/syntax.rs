//! Parses the pseudocode of AMD's manuals.

use std::rc::Rc;

use super::number::{Format, Number};

pub type Failure = String;

pub enum Expression {
    Literal(Number),
    Name(String),
    /// `x.f32` reads the same bits in another format.
    View(Box<Expression>, Format),
    /// `64'F(x)` converts.
    Cast(Format, Box<Expression>),
    /// `x[high : low]`, or with no `low` a bit, an element or an address.
    Index(Box<Expression>, Box<Expression>, Option<Box<Expression>>),
    /// A function, an operator, `?`, `=` or `{`.
    Call(String, Vec<Expression>),
}

/// Its parameters and its body.
pub type Lambda = Rc<(Vec<String>, Vec<Statement>)>;

pub enum Statement {
    Array(String),
    Assign(Expression, &'static str, Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
    For(String, Expression, Expression, Vec<Statement>),
    Lambda(String, Lambda),
    Return(Expression),
    Break,
}

const LEVELS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!=", "<>"],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["**"],
];

pub fn parse(text: &str) -> Result<Vec<Statement>, Failure> {
    let mut tokens: Vec<_> = text.lines().flat_map(tokens).collect();
    tokens.reverse();
    let mut parser = Parser(tokens);
    let statements = parser.block()?;
    parser.0.pop().map_or(Ok(statements), |token| Err(format!("unexpected `{token}`")))
}

fn tokens(line: &str) -> Vec<&str> {
    const PAIRS: [&str; 12] =
        ["||", "&&", "==", "!=", "<>", "<=", ">=", "<<", ">>", "**", "+=", "-="];
    let mut rest = line.split("//").next().unwrap().trim();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let continues = |(at, c): &(usize, char)| {
            let is_point = *c == '.' && rest[at + 1..].starts_with(|c: char| !c.is_lowercase());
            c.is_alphanumeric() || *c == '_' || is_point
        };
        let word = rest.char_indices().take_while(continues).count();
        let symbol =
            if PAIRS.iter().any(|pair| rest.starts_with(pair)) { 2 } else { first.len_utf8() };
        let (token, after) = rest.split_at(if word > 0 { word } else { symbol });
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

struct Parser<'a>(Vec<&'a str>);

impl<'a> Parser<'a> {
    fn take(&mut self, wanted: &[&'static str]) -> Option<&'static str> {
        let found = wanted.iter().find(|token| self.0.last() == Some(token))?;
        self.0.pop();
        Some(found)
    }

    fn expect(&mut self, wanted: &'static str) -> Result<(), Failure> {
        self.take(&[wanted]).map(drop).ok_or(format!("expected `{wanted}` at {:?}", self.0.last()))
    }

    fn word(&mut self) -> Result<&'a str, Failure> {
        self.0.pop().ok_or("the text ends early".into())
    }

    fn block(&mut self) -> Result<Vec<Statement>, Failure> {
        let mut statements = Vec::new();
        loop {
            while self.take(&[";"]).is_some() {}
            match self.0.last() {
                None | Some(&("elsif" | "else" | "endif" | "endfor" | ")")) => {
                    return Ok(statements);
                }
                _ => statements.extend(self.statement()?),
            }
        }
    }

    fn statement(&mut self) -> Result<Option<Statement>, Failure> {
        Ok(Some(match self.take(&["declare", "if", "for", "return", "break"]) {
            Some("declare") => {
                let (name, mut is_array) = (self.word()?, false);
                while self.take(&[";"]).is_none() {
                    is_array |= self.word()? == "[";
                }
                return Ok(is_array.then(|| Statement::Array(name.into())));
            }
            Some("if") => self.conditional()?,
            Some("for") => {
                let (name, (), first) = (self.word()?, self.expect("in")?, self.binary(0)?);
                let ((), last, ()) = (self.expect(":")?, self.expression()?, self.expect("do")?);
                let (body, ()) = (self.block()?, self.expect("endfor")?);
                Statement::For(name.into(), first, last, body)
            }
            Some("return") => Statement::Return(self.expression()?),
            Some(_) => Statement::Break,
            None => match (self.expression()?, self.take(&["=", "+=", "-="])) {
                (Expression::Name(name), Some("=")) if self.take(&["lambda"]).is_some() => {
                    let mut parameters = Vec::new();
                    while self.take(&["(", ",", ")"]) != Some(")") {
                        parameters.push(self.word()?.into());
                    }
                    let ((), body, ()) = (self.expect("(")?, self.block()?, self.expect(")")?);
                    Statement::Lambda(name, Rc::new((parameters, body)))
                }
                (place, Some(operator)) => {
                    let mut value = self.expression()?;
                    if self.take(&["="]).is_some() {
                        value = Expression::Call("=".into(), vec![value, self.expression()?]);
                    }
                    Statement::Assign(place, operator, value)
                }
                (value, None) => Statement::Return(value),
            },
        }))
    }

    fn conditional(&mut self) -> Result<Statement, Failure> {
        let (test, (), yes) = (self.expression()?, self.expect("then")?, self.block()?);
        let no = match self.take(&["elsif", "else", "endif"]) {
            Some("elsif") => vec![self.conditional()?],
            Some("else") => (self.block()?, self.expect("endif")?).0,
            _ => Vec::new(),
        };
        Ok(Statement::If(test, yes, no))
    }

    fn expression(&mut self) -> Result<Expression, Failure> {
        let test = self.binary(0)?;
        if self.take(&["?"]).is_none() {
            return Ok(test);
        }
        let (yes, (), no) = (self.expression()?, self.expect(":")?, self.expression()?);
        Ok(Expression::Call("?".into(), vec![test, yes, no]))
    }

    fn binary(&mut self, level: usize) -> Result<Expression, Failure> {
        let Some(operators) = LEVELS.get(level) else {
            return match self.take(&["-", "+", "~", "!"]) {
                Some(operator) => Ok(Expression::Call(operator.into(), vec![self.binary(level)?])),
                None => self.postfix(),
            };
        };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = self.take(operators) {
            left = Expression::Call(operator.into(), vec![left, self.binary(level + 1)?]);
        }
        Ok(left)
    }

    fn postfix(&mut self) -> Result<Expression, Failure> {
        let mut base = self.primary()?;
        while let Some(token) = self.take(&[".", "["]) {
            base = if token == "." {
                Expression::View(base.into(), Format::named(self.word()?)?)
            } else {
                let high = self.expression()?.into();
                let low = self.take(&[":"]).map(|_| self.expression()).transpose()?;
                self.expect("]")?;
                Expression::Index(base.into(), high, low.map(Box::new))
            };
        }
        Ok(base)
    }

    fn list(&mut self, end: &'static str) -> Result<Vec<Expression>, Failure> {
        let mut items = vec![self.expression()?];
        while self.take(&[","]).is_some() {
            items.push(self.expression()?);
        }
        self.expect(end).map(|()| items)
    }

    fn primary(&mut self) -> Result<Expression, Failure> {
        Ok(match self.word()? {
            "(" => self.list(")")?.remove(0),
            "{" => Expression::Call("{".into(), self.list("}")?),
            bits if self.take(&["'"]).is_some() => match self.word()? {
                kind @ ("B" | "U" | "I" | "F") => {
                    let format = Format::named(&format!("{}{bits}", kind.to_lowercase()))?;
                    Expression::Cast(format, self.primary()?.into())
                }
                digits => Expression::Literal(Number::parse(digits, bits.parse().ok())?),
            },
            digits if digits.starts_with(|c: char| c.is_ascii_digit()) => {
                Expression::Literal(Number::parse(digits, None)?)
            }
            name if self.take(&["("]).is_some() => Expression::Call(name.into(), self.list(")")?),
            name => Expression::Name(name.into()),
        })
    }
}
