//! Makes a thread keep track of how far it has got, so that the lanes of a warp meet again where they
//! do on a card.
//!
//! `__activemask`, and whatever calls it, spans the lanes that come to it together. On a card those
//! are the lanes at the same place in the same turn of each loop, since a branch joins before the
//! next statement starts. So each function that may lead to such a call notes its statement, the
//! turns of its loops and the operands of its conditionals, as `prelude/progress.h` describes. Other
//! functions are left as they are, and so is a source that makes no such call.

mod callers;
mod expressions;
mod names;
mod refusals;
mod statements;
mod syntax;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::code::{Code, Edit, Origin};
use callers::Callers;
use statements::{Part, Statement};
use syntax::Syntax;

/// Returns the insertions, in the order in which those at one place go in.
pub fn edits(code: &Code<'_>) -> Vec<Edit> {
    let syntax = &Syntax::new(code);
    let Some(callers) = &Callers::find(syntax) else { return Vec::new() };
    let mut tracker = Tracker { syntax, callers, edits: Vec::new(), deepest: 0 };
    tracker.functions(callers.start..syntax.len());
    tracker.refuse_branches_outside_bodies();
    tracker.edits
}

/// A `depth` counts the loops and conditionals around a place in its function. A token's index serves
/// as the number of the statement or operand that it starts.
struct Tracker<'a> {
    syntax: &'a Syntax<'a>,
    callers: &'a Callers,
    edits: Vec<Edit>,
    /// The greatest depth so far in the current function.
    deepest: usize,
}

impl Tracker<'_> {
    fn functions(&mut self, declarations: Range<usize>) {
        for open in self.syntax.bodies(declarations) {
            if matches!(self.syntax.origin(open), Origin::User | Origin::Dialect)
                || self.callers.system_functions.contains(&open)
            {
                self.function(open);
            }
        }
    }

    fn function(&mut self, open: usize) {
        let body = self.syntax.inside(open);
        if !self.callers.has_call(body.clone()) {
            return;
        }
        let (frame, outer) = (self.edits.len(), std::mem::take(&mut self.deepest));
        self.after(open, String::new());
        self.refuse_jumps(body.clone());
        let statements = statements::parse(self.syntax, body);
        // Statements in an expression have the value of the last.
        if self.syntax.before(open) == "(" {
            self.sequence(&statements, 0);
        } else {
            self.block(&statements, 0);
        }
        let levels = std::mem::replace(&mut self.deepest, outer) + 1;
        self.edits[frame].1 = format!(
            " ::simt_host::Level simt_levels[{levels}] = {{}}; \
             __attribute__((cleanup(simt_leave))) ::simt_host::Frame simt_frame(simt_levels);"
        );
    }

    /// Lanes meet at the end of a block too, where its destructors run.
    fn block(&mut self, statements: &[Statement], depth: usize) {
        self.sequence(statements, depth);
        if let Some(last) = statements.last().filter(|_| self.callers.are_unseen) {
            self.note(last.end, depth, last.end);
        }
    }

    fn sequence(&mut self, mut statements: &[Statement], depth: usize) {
        while let Some(first) = statements.first() {
            let (repeated, rest) = statements.split_at(statements::repeated(statements));
            if first.last_goto > first.start {
                // The label starts a loop.
                self.note(first.labels, depth, first.start);
                let turn = format!(" ::simt_host::at_label({depth}, {});", first.start);
                self.after(first.start - 1, turn);
                self.statement(first, depth + 1);
                self.sequence(&repeated[1..], depth + 1);
            } else {
                self.statement(first, depth);
            }
            statements = rest;
        }
    }

    fn statement(&mut self, statement: &Statement, depth: usize) {
        // Even a statement with no such call is noted, since a lane may spin in it.
        if !statement.is_block && self.syntax.text(statement.start) != ";" {
            self.note(statement.start, depth, statement.start);
            if !self.callers.has_call(statement.start..statement.end) {
                return;
            }
        }
        for part in &statement.parts {
            match part {
                Part::Expression(tokens) => self.expression(tokens.clone(), depth),
                Part::Block(statements) => self.block(statements, depth),
                Part::Branch(body) => self.in_braces(body, "", depth),
                Part::LoopBody(body) => {
                    let turn = format!(
                        " __attribute__((cleanup(simt_end_turn))) unsigned simt_loop = {depth};"
                    );
                    self.in_braces(body, &turn, depth + 1);
                }
            }
        }
    }

    fn in_braces(&mut self, statement: &Statement, first: &str, depth: usize) {
        self.after(statement.labels - 1, format!(" {{{first}"));
        self.sequence(std::slice::from_ref(statement), depth);
        self.after(statement.end - 1, " }".to_owned());
    }

    fn expression(&mut self, tokens: Range<usize>, depth: usize) {
        let mut done = tokens.start;
        // A conditional of type `void` cannot end its own step. The next operand of a comma does.
        let has_call = |operand| self.callers.has_call(operand);
        let (operands, ends_in_void) =
            expressions::after_voids(self.syntax, tokens.clone(), has_call);
        for operand in operands {
            self.wrap(&operand, &format!("end_step({depth})"));
        }
        self.refuse_doubts(tokens.clone(), &["?", "&&", "||", "and", "or"], true);
        for conditional in expressions::conditionals(self.syntax, tokens.clone()) {
            let mut operands = conditional.lazy_operands;
            operands.retain(|operand| self.callers.has_call(operand.clone()));
            if operands.is_empty() {
                continue;
            }
            self.refuse_doubts(conditional.whole.clone(), &[","], false);
            self.brackets(done..conditional.whole.start, depth);
            self.deepest = self.deepest.max(depth + 1);
            self.wrap(&conditional.whole, &format!("Conditional({depth})"));
            for operand in operands {
                self.wrap(&operand, &format!("at({}, {})", depth + 1, operand.start));
            }
            self.brackets(conditional.whole.clone(), depth + 1);
            done = conditional.whole.end;
        }
        self.brackets(done..tokens.end, depth);
        if ends_in_void && self.syntax.before(tokens.start - 1) == "for" {
            self.after(tokens.end - 1, format!(", ::simt_host::end_step({depth})"));
        }
    }

    /// Goes into the brackets of an expression.
    fn brackets(&mut self, tokens: Range<usize>, depth: usize) {
        let syntax = self.syntax;
        for open in syntax.outermost(tokens) {
            match syntax.text(open) {
                "{" if syntax.is_body(open) => self.function(open),
                // The members of a local class.
                "{" if syntax.has_statements(open) => self.functions(syntax.inside(open)),
                "(" if expressions::is_lazy_fold(syntax, open)
                    && self.callers.has_call(syntax.inside(open)) =>
                {
                    self.deepest = self.deepest.max(depth + 1);
                    self.wrap(&(open..syntax.past(open)), &format!("Conditional({depth})"));
                    self.brackets(syntax.inside(open), depth + 1);
                }
                "(" | "[" | "{" => self.expression(syntax.inside(open), depth),
                _ => {}
            }
        }
    }

    /// Notes a statement's number, before the token `next` and any pragma that goes with it.
    fn note(&mut self, next: usize, depth: usize, number: usize) {
        self.deepest = self.deepest.max(depth);
        self.after(next - 1, format!(" ::simt_host::at({depth}, {number});"));
    }

    fn wrap(&mut self, tokens: &Range<usize>, first: &str) {
        let start = self.syntax.bytes(tokens.start).start;
        self.edits.push((start..start, format!("(::simt_host::{first}, ")));
        self.after(tokens.end - 1, ")".to_owned());
    }

    fn after(&mut self, token: usize, text: String) {
        let end = self.syntax.bytes(token).end;
        self.edits.push((end..end, text));
    }
}
