//! Finds the calls that may ask which lanes have come together. It goes by names, so it may find too
//! many, which costs only time.

use std::collections::HashSet;
use std::ops::Range;

use super::syntax::{SPECIFIERS, Syntax};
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
    /// Whether some may have no token of their own, as that of a destructor has none.
    pub are_unseen: bool,
    /// The bodies of the functions in the system's headers that ask.
    pub system_functions: Vec<usize>,
    /// The calls that ask by name in no function's body, as in a default argument or an initialiser.
    pub outside_bodies: Vec<usize>,
}

impl Callers {
    /// Returns `None` if the user's own code has no such call.
    pub fn find(syntax: &Syntax<'_>) -> Option<Self> {
        let start = (0..syntax.len()).find(|&at| syntax.text(at) == ROOT)?;
        let bodies = syntax.bodies(start..syntax.len());
        let (system, functions): (Vec<_>, Vec<_>) =
            bodies.iter().partition(|&&open| syntax.origin(open) == Origin::System);
        let mut search = Search { syntax, names: HashSet::from([ROOT]), is_any_word: false };
        search.add_callers(&functions);
        // The C++ library has many of the other names, for functions of its own.
        let is_built_in =
            |name: &&str| ["__", "simt_", "coalesced_"].iter().any(|p| name.starts_with(p));
        let built_ins = search.names.iter().copied().filter(is_built_in).collect();
        let mut in_system = Search { names: built_ins, ..search };
        let system_functions = in_system.add_callers(&system);
        search.names.extend(in_system.names);
        let asking = search.add_callers(&functions);

        let body_of = |at: usize| {
            let open = *bodies[..bodies.partition_point(|&open| open <= at)].last()?;
            (at < syntax.partner(open)).then_some(open)
        };
        // A macro of the system's leaves its tokens in the user's function.
        let is_users = |&at: &usize| {
            [Some(at), body_of(at)]
                .into_iter()
                .flatten()
                .any(|at| syntax.origin(at) == Origin::User)
        };
        let mut users = (start..syntax.len()).filter(is_users);
        users.clone().find(|&at| search.is_call(at))?;
        let is_outside = |&at: &usize| {
            syntax.is_word(at)
                && search.is_call(at)
                && body_of(at).is_none()
                && is_called_by_initialiser(syntax, at)
        };
        let outside_bodies = Vec::from_iter(users.clone().filter(is_outside));
        // The head of a function that was found names its callers.
        let is_in_head = |&at: &usize| {
            let is_own =
                |&open: &usize| syntax.head(open).any(|head| syntax.inside(head).contains(&at));
            asking.iter().any(is_own)
        };
        search.is_any_word = !outside_bodies.iter().all(is_in_head)
            || asking
                .iter()
                .filter(|open| is_users(open))
                .any(|&open| is_called_unseen(syntax, open));
        if search.is_any_word || users.any(|at| search.loses_its_name(at, &functions)) {
            search.names.insert(ANY_CALL);
            search.add_callers(&functions);
        }
        let calls = (start..syntax.len()).filter(|&at| search.is_call(at)).collect();
        Some(Self {
            start,
            calls,
            are_unseen: search.is_any_word,
            system_functions,
            outside_bodies,
        })
    }

    pub fn has_call(&self, tokens: Range<usize>) -> bool {
        let first = self.calls.partition_point(|&at| at < tokens.start);
        self.calls.get(first).is_some_and(|&at| at < tokens.end)
    }
}

/// Returns whether the name is called in a declaration, at run time, and is not what that declares.
fn is_called_by_initialiser(syntax: &Syntax<'_>, at: usize) -> bool {
    let brackets =
        Vec::from_iter(syntax.openers(at).take_while(|&open| syntax.has_expressions(open)));
    let head =
        Vec::from_iter(syntax.head(*brackets.last().unwrap_or(&at)).map(|at| syntax.text(at)));
    let is_unevaluated = |&open: &usize| {
        SPECIFIERS.contains(&syntax.before(open))
            || matches!(syntax.before(open), "sizeof" | "static_assert")
    };
    // A template's own parameters have defaults too.
    let mut declarator =
        head.iter().take_while(|&&text| text != ">" || !head.contains(&"template"));
    matches!(syntax.text(at + 1), "(" | "<")
        && !head.contains(&"constexpr")
        && !brackets.iter().any(is_unevaluated)
        && (!brackets.is_empty() || declarator.any(|&text| text == "="))
}

/// Returns whether the function is an operator, a constructor or a destructor, which code may call
/// without any token that says so.
fn is_called_unseen(syntax: &Syntax<'_>, open: usize) -> bool {
    let is_unnamed_operator = |at| syntax.text(at) == "operator" && syntax.text(at + 1) != ANY_CALL;
    syntax.head(open).any(is_unnamed_operator)
        || syntax.before(open) == "}"
        || syntax.head(open).any(|at| syntax.text(at) == "," && syntax.before(at) == "}")
        || syntax.function_names(open).any(|name| syntax.names.is_type(name))
}

struct Search<'a> {
    syntax: &'a Syntax<'a>,
    /// The functions and operators that may ask.
    names: HashSet<&'a str>,
    /// Whether any of the user's words may stand for such a call.
    is_any_word: bool,
}

impl Search<'_> {
    /// Returns those of the functions that may ask.
    fn add_callers(&mut self, functions: &[usize]) -> Vec<usize> {
        let (syntax, mut others, mut asking) = (self.syntax, functions.to_vec(), Vec::new());
        loop {
            let count = others.len();
            others.retain(|&open| {
                // Default arguments and initialisers count too.
                let in_head = syntax.head(open).flat_map(|at| syntax.inside(at));
                let may_ask = in_head.chain(syntax.inside(open)).any(|at| self.is_call(at));
                if may_ask {
                    self.names.extend(syntax.function_names(open));
                    asking.push(open);
                }
                !may_ask
            });
            if others.len() == count {
                return asking;
            }
        }
    }

    fn is_call(&self, at: usize) -> bool {
        let (syntax, text) = (self.syntax, self.syntax.text(at));
        let is_called = || match syntax.before(at) {
            ")" | "]" | "}" | ">" => true,
            _ => self.is_callable(at - 1),
        };
        let is_users = syntax.origin(at) == Origin::User;
        self.is_any_word && is_users && self.is_callable(at) && text != "__null"
            || self.names.contains(text)
                && (syntax.is_word(at) || is_users)
                && (text != ANY_CALL || is_called())
    }

    /// Returns whether the token is a word, and neither a keyword nor a built-in.
    fn is_callable(&self, at: usize) -> bool {
        let (syntax, word) = (self.syntax, self.syntax.text(at));
        syntax.is_word(at)
            && (!word.starts_with("__") || syntax.names.may_be_variable(word))
            && !NOT_CALLED.split_whitespace().any(|other| other == word)
    }

    /// Returns whether the token is the address of a function that may ask, or opens such a lambda.
    fn loses_its_name(&self, at: usize, functions: &[usize]) -> bool {
        let syntax = self.syntax;
        if syntax.text(at) != "{" {
            let next = if syntax.text(at + 1) == "<" { syntax.past(at + 1) } else { at + 1 };
            return syntax.is_word(at) && self.is_call(at) && syntax.text(next) != "(";
        }
        let has_name =
            functions.binary_search(&at).is_ok() && syntax.function_names(at).next().is_some();
        !has_name && syntax.is_body(at) && syntax.inside(at).any(|at| self.is_call(at))
    }
}
