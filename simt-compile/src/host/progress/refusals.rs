//! Code that cannot be made to keep track is an error, since its lanes could meet in the wrong place.

use std::ops::Range;

use super::{Tracker, statements};

impl Tracker<'_> {
    /// The turns of a loop that a `goto` makes are counted only in the block of its label.
    pub(super) fn refuse_jumps(&mut self, body: Range<usize>) {
        for jump in statements::jumps_back_into_blocks(self.syntax, body) {
            if self.callers.has_call(jump.clone()) {
                self.refuse(jump.end, "a `goto` leads back into a block", "write it as a loop");
            }
        }
    }

    /// Refuses a template's arguments that may be comparisons, and that have one of these operators.
    pub(super) fn refuse_doubts(
        &mut self,
        tokens: Range<usize>,
        operators: &[&str],
        needs_call: bool,
    ) {
        let syntax = self.syntax;
        for inside in syntax.outermost(tokens).filter_map(|at| syntax.doubtful_arguments(at)) {
            if syntax.outermost(inside.clone()).any(|at| operators.contains(&syntax.text(at)))
                && (!needs_call || self.callers.has_call(inside.clone()))
            {
                let name = syntax.before(inside.start - 1);
                let what = format!("`{name} <` may start a comparison or a template's arguments");
                self.refuse(
                    inside.start,
                    &what,
                    "put the comparison, or the whole call, in parentheses",
                );
            }
        }
    }

    /// An initialiser or a default argument has no place to keep track in.
    pub(super) fn refuse_branches_outside_bodies(&mut self) {
        let syntax = self.syntax;
        for &call in &self.callers.outside_bodies {
            let is_in_expression = |&open: &usize| syntax.has_expressions(open);
            let places =
                [call].into_iter().chain(syntax.openers(call).take_while(is_in_expression));
            let earlier =
                |at| syntax.head(at).take_while(|&at| !matches!(syntax.text(at), "=" | ","));
            if places.flat_map(earlier).any(|at| matches!(syntax.text(at), "?" | "&&" | "||")) {
                let what = "a branch is in an initialiser or a default argument";
                self.refuse(call, what, "move it into a function");
            }
        }
    }

    /// Makes the compiler fail with this message, on the line of a token.
    fn refuse(&mut self, token: usize, what: &str, cure: &str) {
        let start = self.syntax.bytes(token).start;
        let why = format!(
            "the CPU cannot tell which lanes come to a call with no mask, since {what}; {cure}"
        );
        self.edits.push((start..start, format!("[] {{ static_assert(false, \"{why}\"); }}, ")));
    }
}
