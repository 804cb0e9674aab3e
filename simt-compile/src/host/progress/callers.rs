//! Finds the calls that may ask which lanes have come together. It goes by names, so it may find too
//! many, which costs only time.

use std::collections::HashSet;
use std::ops::Range;

use super::syntax::Syntax;
use crate::host::code::Origin;

/// The function of `prelude/progress.h` that asks.
const ROOT: &str = "simt_converged_lanes";
/// Among the names, this stands for any call: one that asks may go by another name, as a lambda does.
const ANY_CALL: &str = "(";
/// Words that a parenthesis follows in something other than a call.
const NOT_CALLED: &str = "if for while switch return constexpr sizeof alignof decltype \
    static_assert bool char short int long unsigned float double";

/// Where a source has such calls.
pub struct Callers {
    /// The first token that may use the prelude. A header that an option includes comes before it.
    pub start: usize,
    calls: Vec<usize>,
}

impl Callers {
    /// Returns `None` if the user's own code has no such call.
    pub fn find(syntax: &Syntax<'_>) -> Option<Self> {
        let start = (0..syntax.len()).find(|&at| syntax.text(at) == ROOT)?;
        let mut functions = syntax.bodies(start..syntax.len());
        functions.retain(|&open| syntax.origin(open) != Origin::System);
        let mut search = Search { syntax, names: HashSet::from([ROOT]) };
        search.add_callers(&functions);

        let mut users = (start..syntax.len()).filter(|&at| syntax.origin(at) == Origin::User);
        users.clone().find(|&at| search.is_call(at))?;
        if users.any(|at| search.loses_its_name(at, &functions)) {
            search.names.insert(ANY_CALL);
            search.add_callers(&functions);
        }
        Some(Self {
            start,
            calls: (start..syntax.len()).filter(|&at| search.is_call(at)).collect(),
        })
    }

    pub fn has_call(&self, tokens: Range<usize>) -> bool {
        let first = self.calls.partition_point(|&at| at < tokens.start);
        self.calls.get(first).is_some_and(|&at| at < tokens.end)
    }
}

struct Search<'a> {
    syntax: &'a Syntax<'a>,
    /// The functions and operators that may ask.
    names: HashSet<&'a str>,
}

impl Search<'_> {
    fn add_callers(&mut self, functions: &[usize]) {
        let (syntax, mut others) = (self.syntax, functions.to_vec());
        loop {
            let count = others.len();
            others.retain(|&open| {
                // Default arguments and initialisers count too.
                let in_head = syntax.head(open).flat_map(|at| syntax.inside(at));
                let may_ask = in_head.chain(syntax.inside(open)).any(|at| self.is_call(at));
                if may_ask {
                    self.names.extend(syntax.names(open));
                }
                !may_ask
            });
            if others.len() == count {
                return;
            }
        }
    }

    fn is_call(&self, at: usize) -> bool {
        let (syntax, text) = (self.syntax, self.syntax.text(at));
        let is_called = || match syntax.before(at) {
            ")" | "]" | ">" => true,
            word => {
                syntax.is_word(at - 1)
                    && !word.starts_with("__")
                    && !NOT_CALLED.split_whitespace().any(|other| other == word)
            }
        };
        self.names.contains(text)
            && (syntax.is_word(at) || syntax.origin(at) == Origin::User)
            && (text != ANY_CALL || is_called())
    }

    /// Returns whether the token is the address of a function that may ask, or opens such a lambda.
    fn loses_its_name(&self, at: usize, functions: &[usize]) -> bool {
        let syntax = self.syntax;
        if syntax.text(at) != "{" {
            let next = if syntax.text(at + 1) == "<" { syntax.past(at + 1) } else { at + 1 };
            return syntax.is_word(at) && self.is_call(at) && syntax.text(next) != "(";
        }
        let has_name = functions.binary_search(&at).is_ok() && syntax.names(at).next().is_some();
        !has_name && syntax.is_body(at) && syntax.inside(at).any(|at| self.is_call(at))
    }
}
