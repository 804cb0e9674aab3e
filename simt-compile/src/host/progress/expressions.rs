//! Finds the branches inside an expression: those of `?:`, `&&` and `||`.

use std::ops::Range;

use super::syntax::Syntax;

const TYPE_WORDS: &str =
    "auto const volatile bool char short int long signed unsigned float double";

/// A run of operands that such operators join.
pub struct Conditional {
    pub whole: Range<usize>,
    /// The operands that only some lanes may evaluate, which are all but the first.
    pub lazy_operands: Vec<Range<usize>>,
}

/// Returns the conditionals that are in no brackets, among expressions and declarations.
pub fn conditionals(syntax: &Syntax<'_>, tokens: Range<usize>) -> Vec<Conditional> {
    let (mut found, mut run) = (Vec::new(), Run::at(tokens.start));
    for at in syntax.outermost(tokens.clone()) {
        let is_in_middle = run.colons < run.questions;
        match syntax.text(at) {
            _ if matches!(syntax.before(at), "operator" | "sizeof") => {}
            // It declares a reference.
            "&&" if TYPE_WORDS.split(' ').any(|word| word == syntax.before(at))
                || syntax.text(at + 2) == "{" => {}
            "?" => {
                run.questions += 1;
                run.split(at);
            }
            ":" if is_in_middle => {
                run.colons += 1;
                run.split(at);
            }
            "," if is_in_middle => run.split(at),
            "&&" | "||" | "and" | "or" => run.split(at),
            "=" | "<<=" | ">>=" if run.questions > 0 => run.operand = Some(at + 1),
            // Any `&&` so far was part of a declarator.
            "=" | "<<=" | ">>=" | ":" | "return" => run = Run::at(at + 1),
            "," | ";" | "..." => {
                found.extend(std::mem::replace(&mut run, Run::at(at + 1)).end(syntax, at));
            }
            _ => {}
        }
    }
    found.extend(run.end(syntax, tokens.end));
    found
}

/// A conditional, as far as it has been read.
#[derive(Default)]
struct Run {
    start: usize,
    /// Where the current operand starts, unless it is the first.
    operand: Option<usize>,
    lazy_operands: Vec<Range<usize>>,
    questions: usize,
    colons: usize,
}

impl Run {
    fn at(start: usize) -> Self {
        Self { start, ..Self::default() }
    }

    fn split(&mut self, operator: usize) {
        self.lazy_operands.extend(self.operand.replace(operator + 1).map(|start| start..operator));
    }

    fn end(mut self, syntax: &Syntax<'_>, end: usize) -> Option<Conditional> {
        self.split(end);
        // A fold expression lacks an operand, and so does a reference in a type.
        let is_operand = |tokens: &Range<usize>| {
            !tokens.is_empty() && !matches!(syntax.text(tokens.start), "{" | "&&" | "||")
        };
        let (whole, lazy_operands) = (self.start..end, self.lazy_operands);
        (is_operand(&whole) && !lazy_operands.is_empty() && lazy_operands.iter().all(is_operand))
            .then_some(Conditional { whole, lazy_operands })
    }
}
