//! Lets a kernel spin on `core`'s atomics and on volatile reads.
//!
//! On the CPU a block's threads are fibers, and those operations do not yield. So each loop that
//! names one starts with a call that can. On a GPU the call is empty.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

const SIGNS: [&str; 6] = ["Relaxed", "Acquire", "AcqRel", "SeqCst", "read_volatile", "spin_loop"];

/// Returns `code` with those calls added, or `None` if it needs none.
pub(crate) fn with_yields(code: TokenStream) -> Option<TokenStream> {
    let mut tokens = Vec::from_iter(code);
    if !may_spin(&tokens) {
        return None;
    }
    let bodies = Vec::from_iter((0..tokens.len()).filter_map(|at| spinning_body(&tokens, at)));
    for at in 0..tokens.len() {
        // A macro's arguments need not be Rust.
        let is_arguments = at > 0 && is_punct(&tokens[at - 1], '!');
        let (TokenTree::Group(group), false) = (&mut tokens[at], is_arguments) else { continue };
        let (inside, is_body) = (with_yields(group.stream()), bodies.contains(&at));
        if inside.is_some() || is_body {
            let call = is_body.then(|| quote!(::simt_kernel::__private::maybe_yield();));
            let (inside, span) = (inside.unwrap_or_else(|| group.stream()), group.span());
            *group = Group::new(group.delimiter(), quote!(#call #inside));
            group.set_span(span);
        }
    }
    Some(TokenStream::from_iter(tokens))
}

/// Returns where the body is, if a loop that may spin starts at `at`.
fn spinning_body(tokens: &[TokenTree], at: usize) -> Option<usize> {
    if !is_word(&tokens[at], "while") && !is_word(&tokens[at], "loop") {
        return None;
    }
    let (body, group) = (at + 1..tokens.len()).find_map(|at| match &tokens[at] {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
            (!is_word(&tokens[at - 1], "unsafe")).then_some((at, group))
        }
        _ => None,
    })?;
    // These braces would be those of a `match` or of a pattern, and take no statement.
    let is_other = tokens[at..body].iter().any(|token| is_word(token, "match"))
        || tokens.get(body + 1).is_some_and(|next| is_punct(next, '=') || is_punct(next, '|'));
    let has_attribute = group.stream().into_iter().nth(1).is_some_and(|second| {
        is_punct(&second, '!') && group.stream().into_iter().take(1).all(|t| is_punct(&t, '#'))
    });
    (!is_other && !has_attribute && may_spin(&tokens[at..=body])).then_some(body)
}

fn may_spin(tokens: &[TokenTree]) -> bool {
    tokens.iter().any(|token| match token {
        TokenTree::Group(group) => may_spin(&Vec::from_iter(group.stream())),
        _ => SIGNS.iter().any(|sign| is_word(token, sign)),
    })
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

#[test]
fn only_the_bodies_of_loops_that_may_spin_yield() {
    for code in [
        "while a.load(Relaxed) == 0 { CALL }",
        "while unsafe { p.read_volatile() } == 0 { CALL f(); }",
        "if x { 'outer: loop { CALL if a.load(Ordering::Acquire) { break } } }",
        "while let Err(_) = a.compare_exchange(0, 1, SeqCst, SeqCst) { CALL }",
        "while i < n { i += 1 } a.load(Relaxed);",
        "while match a.load(Relaxed) { 0 => true, _ => false } {}",
        "while let Pair { a: 0, .. } = p.read_volatile() {}",
        "loop { #![allow(unused)] a.load(Relaxed); }",
        "other!(loop { Relaxed })",
    ] {
        let with = |call| code.replace("CALL", call).parse::<TokenStream>().unwrap();
        let bare = |code: TokenStream| code.to_string().replace(' ', "");
        let expected = with("::simt_kernel::__private::maybe_yield();");
        assert_eq!(bare(with_yields(with("")).unwrap()), bare(expected));
    }
}
