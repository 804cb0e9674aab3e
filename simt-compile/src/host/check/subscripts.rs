//! Ties `parameter[index]` and `*parameter` to their parameter. An address alone does not say which
//! pointer it came from, so an overrun into other memory of the launch would pass. Nor does it say
//! whether a number lies there, or a struct whose padding nothing need write.

use super::brackets::Brackets;
use crate::host::code::Edit;
use crate::{Token, TokenKind};

const QUALIFIERS: [&str; 4] = ["const", "volatile", "__restrict", "__restrict__"];

/// Returns the edits to a kernel whose parameters have these names, and open at the token `open`.
pub fn edits(
    tokens: &[Token<'_>],
    brackets: &Brackets<'_>,
    open: usize,
    names: &[&str],
) -> Vec<Edit> {
    let Some(close) = brackets.closer(open) else { return Vec::new() };
    let is_pointer = |name: &str| {
        let mut earlier = (open..close).rev().skip_while(|&at| brackets.text(at) != name).skip(1);
        earlier
            .find(|&at| !QUALIFIERS.contains(&brackets.text(at)))
            .is_some_and(|at| brackets.text(at) == "*")
    };
    let mut edits = Vec::new();
    for at in close + 1..brackets.closer(close + 1).unwrap_or(close) {
        let name = brackets.text(at);
        if let Some(index) = names.iter().position(|&other| other == name)
            && is_pointer(name)
            && let Some((first, last)) = element(tokens, brackets, at)
        {
            let keeps_type = !is_referred_to(tokens, brackets, first);
            let (start, end) = (tokens[first].start, tokens[last].end());
            let call = format!(" ::simt_check_element<{keeps_type}>({index}, {name}, ");
            edits.extend([(start..start, call), (end..end, ")".to_owned())]);
        }
    }
    edits
}

/// Returns whether the element at `first` may have its address taken or a reference bound to it. Either
/// can then be cast to any type.
fn is_referred_to(tokens: &[Token<'_>], brackets: &Brackets<'_>, first: usize) -> bool {
    let back_over = |skipped: &[&str]| {
        (0..first).rfind(|&at| !skipped.contains(&brackets.text(at))).unwrap_or(0)
    };
    let sign = back_over(&["("]);
    let before = &tokens[sign - 1];
    let follows_operand = matches!(before.kind, TokenKind::Word | TokenKind::Literal)
        || matches!(before.text, "]" | "&");
    match brackets.text(sign) {
        "=" => brackets.before(sign - 1) == "&",
        "&" => !follows_operand || before.text == "return",
        _ => brackets.text(back_over(&["(", ")", ">"])) == "&",
    }
}

/// Returns the first and the last token of the element that the name at `at` surely leads to.
fn element(tokens: &[Token<'_>], brackets: &Brackets<'_>, at: usize) -> Option<(usize, usize)> {
    let is_star = brackets.before(at) == "*"
        && match [brackets.before(at - 2), brackets.before(at - 1)] {
            ["+", "+"] | ["-", "-"] | [":", ":"] => false,
            [_, ","] => brackets.opener(at).is_some_and(|open| {
                brackets.text(open) == "(" && !matches!(brackets.before(open), "for" | "if")
            }),
            [_, "=" | "(" | "[" | "?" | ":" | "+" | "-" | "/" | "<" | "!" | "return"] => true,
            _ => brackets.starts_statement(at - 1),
        };
    match [brackets.text(at + 1), brackets.text(at + 2)] {
        ["[", _] => {
            Some((at, brackets.closer(at + 1)?)).filter(|_| is_operand(tokens, brackets, at))
        }
        // These bind before the star does, or else they declare the name anew.
        ["(" | ".", _] | ["+", "+"] | ["-", "-" | ">"] | [":", ":"] | [")", "[" | "("] => None,
        _ => is_star.then_some((at - 1, at)),
    }
}

/// Returns whether the name is surely used here, and is neither a member nor being declared anew.
fn is_operand(tokens: &[Token<'_>], brackets: &Brackets<'_>, at: usize) -> bool {
    let open = brackets.opener(at);
    let is_after_a_sign = || {
        let earlier =
            (open.map_or(0, |open| open + 1)..at).rev().filter(|&at| brackets.opener(at) == open);
        let mut signs = earlier.map(|at| brackets.text(at));
        matches!(
            signs.find(|&text| matches!(text, "=" | "return" | "," | ";")),
            Some("=" | "return")
        )
    };
    match [brackets.before(at - 1), brackets.before(at)] {
        [_, "."] | ["-", ">"] | [":", ":"] => false,
        [_, "return" | "else" | "do"] => true,
        [_, "*" | "&" | "," | ">"] if open.is_some_and(|open| brackets.text(open) == "{") => {
            is_after_a_sign()
        }
        _ => tokens[at - 1].kind == TokenKind::Punct,
    }
}
