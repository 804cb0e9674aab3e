//! Finds the loops in which a thread may be waiting for another of its block.
//!
//! The dialect's atomics let other threads run by themselves, but a volatile read and the
//! compiler's own atomics call nothing. In a source that has either, each loop that does not
//! plainly count calls `note_turn`. Other sources are left as they are.

use std::ops::Range;

use crate::{Token, TokenKind};

const TURN: &str = "::simt_host::note_turn()";

/// Returns the edits to the user's own `code`.
pub fn edits(code: &[Token<'_>]) -> Vec<(Range<usize>, String)> {
    let is_unseen = |word: &str| {
        word == "volatile" || word.starts_with("__atomic_") || word.starts_with("__sync_")
    };
    if !code.iter().any(|token| is_unseen(token.text)) {
        return Vec::new();
    }
    let text = |at: usize| code.get(at).map_or("", |token| token.text);
    let after = |at: usize| code[at].end()..code[at].end();
    let mut edits = Vec::new();
    for (at, token) in code.iter().enumerate() {
        let whole = token.start..token.end();
        if token.text == "goto" && text(at + 2) == ";" {
            edits.extend([(whole, format!("{{ {TURN}; goto")), (after(at + 2), " }".to_owned())]);
            continue;
        }
        let is_loop = matches!(token.text, "while" | "for");
        let Some(head) = is_loop.then(|| in_brackets(&code[at + 1..])).flatten() else { continue };
        let last = at + 1 + head.len();
        match token.text {
            "for" if is_counted(head) => {}
            "for" if text(last) == ";" => edits.push((after(last), TURN.to_owned())),
            "for" => edits.push((after(last), format!(", {TURN}"))),
            // This may be the end of a `do`, which must stay a `while`.
            _ if text(last + 2) == ";" && is_declaration(head) => {}
            _ if text(last + 2) == ";" => edits.push((after(at + 1), format!("{TURN}, "))),
            _ => edits.extend([
                (whole, "for".to_owned()),
                (after(at + 1), ";".to_owned()),
                (after(last), format!("; {TURN}")),
            ]),
        }
    }
    edits
}

/// Returns what lies between the parenthesis that `code` starts with and its match.
fn in_brackets<'t, 'a>(code: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let mut depth = 0;
    let close = code.iter().position(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth <= 0
    })?;
    code.get(1..close)
}

/// Returns whether a `for` goes over a range, or compares the variable that it steps and nothing
/// else.
fn is_counted(head: &[Token<'_>]) -> bool {
    match Vec::from_iter(head.split(|token| token.text == ";"))[..] {
        [_, [counter, comparison, bound @ ..], step] => {
            matches!(comparison.text, "<" | ">")
                && step.iter().any(|token| token.text == counter.text)
                && !bound.iter().any(|token| matches!(token.text, "|" | "&"))
        }
        [_] => true,
        _ => false,
    }
}

/// Returns whether a condition seems to declare a variable, as in `while (Node* next = pop())`.
fn is_declaration(head: &[Token<'_>]) -> bool {
    let is_in_declarator =
        |token: &&Token<'_>| token.kind == TokenKind::Word || "*&:<>,".contains(token.text);
    let (declarator, rest) = head.split_at(head.iter().take_while(is_in_declarator).count());
    declarator.len() > 1
        && declarator[declarator.len() - 1].kind == TokenKind::Word
        && matches!(rest, [first, second, ..] if first.text == "{" || first.text == "=" && second.text != "=")
}
