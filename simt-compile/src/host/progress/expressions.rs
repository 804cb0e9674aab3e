//! Finds the branches inside an expression: those of `?:`, `&&` and `||`.

use std::ops::Range;

use super::syntax::Syntax;

/// A run of operands that such operators join.
pub struct Conditional {
    pub whole: Range<usize>,
    /// The operands that only some lanes may evaluate, which are all but the first.
    pub lazy_operands: Vec<Range<usize>>,
}

/// Returns the conditionals that are in no brackets, among expressions and declarations.
pub fn conditionals(syntax: &Syntax<'_>, tokens: Range<usize>) -> Vec<Conditional> {
    let (mut found, mut run) = (Vec::new(), Run::at(tokens.start));
    let mut previous = tokens.start;
    for at in syntax.outermost(tokens.clone()) {
        let is_in_middle = run.colons < run.questions;
        match syntax.text(at) {
            _ if matches!(syntax.before(at), "operator" | "sizeof") => {}
            "&&" if is_reference(syntax, previous, at) => {}
            // GCC lets the middle operand be left out.
            "?" if syntax.text(at + 1) == ":" => run.questions += 1,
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
            "=" | "<<=" | ">>=" if run.questions > 0 => {
                let is_compound =
                    matches!(syntax.before(at), "+" | "-" | "*" | "/" | "%" | "&" | "|" | "^");
                run.lazy_operands.extend(
                    run.operand.replace(at + 1).map(|start| start..at - usize::from(is_compound)),
                );
            }
            // Any `&&` so far was part of a declarator.
            "=" | "<<=" | ">>=" | ":" | "return" => run = Run::at(at + 1),
            "," | ";" | "..." => {
                found.extend(std::mem::replace(&mut run, Run::at(at + 1)).end(syntax, at));
            }
            _ => {}
        }
        previous = at;
    }
    found.extend(run.end(syntax, tokens.end));
    found
}

/// Returns whether the `&&` at `at` ends a type. `previous` is the token or the bracket before it.
fn is_reference(syntax: &Syntax<'_>, previous: usize, at: usize) -> bool {
    let is_type = |word: usize| {
        syntax.names.is_type(syntax.text(word)) && !matches!(syntax.before(word), ".")
    };
    syntax.text(at + 1) == "{"
        || match syntax.text(previous) {
            "*" => true,
            "(" => syntax.before(previous) == "decltype",
            "<" => is_type(previous - 1),
            _ => is_type(previous),
        }
}

/// Returns the operands of commas that have a call, and follow what may be a conditional of type `void`
/// with one. It also says whether such a conditional is left at the end.
pub fn after_voids(
    syntax: &Syntax<'_>,
    tokens: Range<usize>,
    has_call: impl Fn(Range<usize>) -> bool,
) -> (Vec<Range<usize>>, bool) {
    let (mut found, mut start, mut follows_void) = (Vec::new(), tokens.start, false);
    let (mut open_questions, mut has_value) = (0, false);
    let callee = tokens.start.wrapping_sub(2);
    let is_call = syntax.before(tokens.start) == "("
        && (syntax.is_word(callee) || matches!(syntax.text(callee), ">" | "]"))
        && !matches!(
            syntax.text(callee),
            "if" | "for" | "while" | "switch" | "return" | "else" | "do"
        );
    if is_call {
        return (found, false);
    }
    for end in syntax.outermost(tokens.clone()).chain([tokens.end]) {
        match if end == tokens.end { "," } else { syntax.text(end) } {
            "?" => open_questions += 1,
            ":" if open_questions > 0 => open_questions -= 1,
            // The commas of a declaration or of a pack's expansion are no operators.
            "=" | ":" | "..." if open_questions == 0 => has_value = true,
            separator @ ("," | ";") if open_questions == 0 => {
                let operand = std::mem::replace(&mut start, end + 1)..end;
                let is_enclosed = syntax.text(operand.start) == "(";
                let is_branch = |at| syntax.text(at) == "?";
                let may_be_void = syntax.outermost(operand.clone()).any(is_branch)
                    || is_enclosed && operand.clone().any(is_branch);
                if has_call(operand.clone()) {
                    let can_wrap = syntax.text(operand.start) != "{" && syntax.before(end) != "...";
                    found.extend((follows_void && can_wrap).then_some(operand));
                    follows_void = may_be_void && !has_value;
                }
                (follows_void, has_value) = (follows_void && separator == ",", false);
            }
            _ => {}
        }
    }
    (found, follows_void)
}

/// Returns whether the parenthesis opens a fold over `&&` or `||`, which stops early for some lanes.
pub fn is_lazy_fold(syntax: &Syntax<'_>, open: usize) -> bool {
    let is_lazy = |operator| matches!(operator, "&&" | "||" | "and" | "or");
    let mut dots = syntax.outermost(syntax.inside(open)).filter(|&at| syntax.text(at) == "...");
    // After a type, the same tokens declare a pack of references.
    let is_end = |at| syntax.text(at) == ")" && !syntax.names.is_type(syntax.before(at - 2));
    dots.any(|at| is_lazy(syntax.text(at + 1)) || is_lazy(syntax.before(at)) && is_end(at + 1))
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
