//! Ties `parameter[index]` to its parameter. An address alone does not say which pointer it came from,
//! so an overrun into other memory of the launch would pass.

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
        if brackets.text(at + 1) == "["
            && let Some(index) = names.iter().position(|&other| other == name)
            && is_pointer(name)
            && is_operand(tokens, brackets, at)
            && let Some(last) = brackets.closer(at + 1)
        {
            let (start, end) = (tokens[at].start, tokens[last].end());
            edits.push((start..start, format!(" ::simt_check_element({index}, {name}, ")));
            edits.push((end..end, ")".to_owned()));
        }
    }
    edits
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
