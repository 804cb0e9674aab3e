//! The value of the expression of an `#if`, once its macros are expanded.

use super::lexer::TokenKind;
use super::macros::{Piece, bracket_len};

/// The binary operators, by rising precedence.
const OPERATORS: [&str; 11] =
    ["?", "||", "&&", "|", "^", "&", "== !=", "<= >= < >", "<< >>", "+ -", "* / %"];
/// An expression that nests more deeply has no value.
const MAX_DEPTH: usize = 100;

/// Evaluates a condition. A malformed one has no value, and is left for the compiler to report.
pub(super) fn holds(mut pieces: &[Piece<'_>]) -> Option<bool> {
    value(&mut pieces, 0, 0).filter(|_| pieces.is_empty()).map(|value| value != 0)
}

/// Returns whether the compiler may find another value. It may know more macros, and its
/// unsigned numbers wrap.
pub(super) fn is_guess(pieces: &[Piece<'_>]) -> bool {
    let has = |wanted: fn(TokenKind, &str) -> bool| {
        pieces.iter().any(|piece| wanted(piece.kind, &piece.text))
    };
    has(|kind, text| kind == TokenKind::Word && !matches!(text, "true" | "false"))
        || has(|kind, text| kind == TokenKind::Literal && text.contains(['u', 'U']))
            && has(|_, text| matches!(text, "-" | "~"))
}

/// Reads an expression whose operators have at least this precedence.
fn value(rest: &mut &[Piece<'_>], precedence: usize, depth: usize) -> Option<i128> {
    let first = rest.split_off_first().filter(|_| depth < MAX_DEPTH)?;
    let inner = |rest: &mut &[Piece<'_>], precedence| value(rest, precedence, depth + 1);
    let mut left = match &*first.text {
        "(" => inner(rest, 0).filter(|_| rest.split_off_first().is_some())?,
        "!" => (inner(rest, OPERATORS.len())? == 0).into(),
        "~" => !inner(rest, OPERATORS.len())?,
        "-" => inner(rest, OPERATORS.len())?.wrapping_neg(),
        "+" => inner(rest, OPERATORS.len())?,
        text if first.kind == TokenKind::Literal => number(text)?,
        // A question for the compiler, such as `__has_builtin(x)`, or a name that is no macro.
        text => {
            *rest = &rest[bracket_len(rest)..];
            matches!(text, "true" | "__has_include").into()
        }
    };
    while let Some((level, operator)) = operator(rest).filter(|&(level, _)| level >= precedence) {
        *rest = &rest[operator.len()..];
        let right = inner(rest, if operator == "?" { 0 } else { level + 1 })?;
        left = match operator {
            "?" => {
                rest.split_off_first();
                let otherwise = inner(rest, 0)?;
                if left != 0 { right } else { otherwise }
            }
            "||" => (left != 0 || right != 0).into(),
            "&&" => (left != 0 && right != 0).into(),
            "|" => left | right,
            "^" => left ^ right,
            "&" => left & right,
            "==" => (left == right).into(),
            "!=" => (left != right).into(),
            "<=" => (left <= right).into(),
            ">=" => (left >= right).into(),
            "<" => (left < right).into(),
            ">" => (left > right).into(),
            "<<" => left.wrapping_shl(right as u32),
            ">>" => left.wrapping_shr(right as u32),
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "*" => left.wrapping_mul(right),
            "/" => left.checked_div(right).unwrap_or(0),
            _ => left.checked_rem(right).unwrap_or(0),
        };
    }
    Some(left)
}

/// Returns the longest operator that the tokens start with, after its precedence.
fn operator(pieces: &[Piece<'_>]) -> Option<(usize, &'static str)> {
    let start = String::from_iter(pieces.iter().take(2).map(|piece| &*piece.text));
    let all = OPERATORS.iter().enumerate();
    let all = all.flat_map(|(level, names)| names.split(' ').map(move |name| (level, name)));
    all.filter(|(_, name)| start.starts_with(name)).max_by_key(|(_, name)| name.len())
}

fn number(text: &str) -> Option<i128> {
    let digits = text.to_ascii_lowercase().replace('\'', "");
    match digits.trim_end_matches(['u', 'l']).split_at_checked(2) {
        Some(("0x", digits)) => i128::from_str_radix(digits, 16),
        Some(("0b", digits)) => i128::from_str_radix(digits, 2),
        _ => i128::from_str_radix(
            digits.trim_end_matches(['u', 'l']),
            if digits.starts_with('0') { 8 } else { 10 },
        ),
    }
    .ok()
}

#[test]
fn conditions_have_their_values_in_cpp() {
    let holds = |text| holds(&Vec::from_iter(super::macros::pieces(&super::lexer::tokens(text))));
    for text in
        ["1 + 2 * 3 == 7", "1 << 4 >= 0x10UL && !UNSET", "010 == 8 ? -1 < 0 : 0", "8 - 4 - 4 || ~0"]
    {
        assert_eq!(holds(text), Some(true), "{text}");
    }
    for text in ["8 - 4 - 4", "(1 | 2) & 4", "__has_builtin(x) && 1", "1 / 0", "1 ? 0 : 1"] {
        assert_eq!(holds(text), Some(false), "{text}");
    }
    for text in ["", "1 +", "'a' == 97", "1 and 0"] {
        assert_eq!(holds(text), None, "{text}");
    }
}
