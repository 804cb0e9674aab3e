//! Finds the loops in which a thread may be waiting for another of its block.
//!
//! The dialect's atomics let other threads run by themselves, but a volatile read and the
//! compiler's own atomics call nothing. In a source that has either, each loop that does not
//! plainly count calls `note_turn`. Other sources are left as they are.

use super::code::{Edit, Origin};
use crate::Token;

const TURN: &str = "::simt_host::note_turn()";

/// Returns the edits to the loops whose keyword is the user's. Their other tokens may come from
/// a macro of the system's.
pub fn edits(code: &[Token<'_>], origins: &[Origin]) -> Vec<Edit> {
    let is_unseen = |word: &str| {
        word == "volatile" || word.starts_with("__atomic_") || word.starts_with("__sync_")
    };
    if !(0..code.len()).any(|at| origins[at] == Origin::User && is_unseen(code[at].text)) {
        return Vec::new();
    }
    let text = |at: usize| code.get(at).map_or("", |token| token.text);
    let before = |at: usize| code[at].start..code[at].start;
    let after = |at: usize| code[at].end()..code[at].end();
    // A header that an option includes comes before the function's declaration.
    let first = code.iter().position(|token| token.text == "note_turn").unwrap_or(0);
    // `open_dos` has the depth of each `do` whose `while` is still to come.
    let (mut edits, mut depth, mut open_dos) = (Vec::new(), 0, Vec::new());
    for (at, token) in code.iter().enumerate() {
        depth += depth_change(token);
        open_dos.extend((token.text == "do").then_some(depth));
        // The body of a `do` is one statement, so no loop in it starts after the end of another.
        let ends_a_do = token.text == "while"
            && open_dos
                .pop_if(|open| *open == depth && matches!(text(at - 1), ";" | "}"))
                .is_some();
        if at < first || origins[at] != Origin::User {
            continue;
        }
        let whole = token.start..token.end();
        if token.text == "goto" && text(at + 2) == ";" {
            edits.extend([(whole, format!("{{ {TURN}; goto")), (after(at + 2), " }".to_owned())]);
            continue;
        }
        let is_loop = matches!(token.text, "while" | "for") && text(at + 1) == "(";
        let Some(head) = is_loop.then(|| in_brackets(&code[at + 1..])).flatten() else { continue };
        let close = at + 2 + head.len();
        // The call's type is `void`, so a comma beside it is never an overloaded one.
        match (token.text, head) {
            (_, [] | [Token { text: "0" | "false", .. }]) => {}
            ("for", _) if is_counted(head) => {}
            ("for", [.., Token { text: ";", .. }]) => edits.push((before(close), TURN.to_owned())),
            ("for", _) => edits.push((before(close), format!(", {TURN}"))),
            _ if ends_a_do => edits.push((after(at + 1), format!("{TURN}, "))),
            // The condition stays whole, since it may be a declaration.
            _ => edits.extend([
                (whole, "for".to_owned()),
                (after(at + 1), ";".to_owned()),
                (before(close), format!("; {TURN}")),
            ]),
        }
    }
    edits
}

fn depth_change(token: &Token<'_>) -> i32 {
    i32::from(matches!(token.text, "(" | "{")) - i32::from(matches!(token.text, ")" | "}"))
}

/// What lies between the parenthesis that `code` starts with and its match.
fn in_brackets<'t, 'a>(code: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let mut depth = 0;
    let close = code.iter().position(|token| {
        depth += depth_change(token);
        depth <= 0
    })?;
    code.get(1..close)
}

/// Returns whether a `for` goes over a range, or compares the variable that it steps and nothing
/// else.
fn is_counted(head: &[Token<'_>]) -> bool {
    let mut depth = 0;
    let parts = head.split(|token| {
        depth += depth_change(token);
        depth == 0 && token.text == ";"
    });
    match Vec::from_iter(parts)[..] {
        [_, [counter, comparison, bound @ ..], step] => {
            matches!(comparison.text, "<" | ">")
                && step.iter().any(|token| token.text == counter.text)
                && !bound.iter().any(|token| matches!(token.text, "|" | "&"))
        }
        [_, _, _] => false,
        _ => true,
    }
}
