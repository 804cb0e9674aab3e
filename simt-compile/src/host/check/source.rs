//! The edits that checking needs in plain C++. None adds or removes a line.

use std::collections::HashSet;

use super::brackets::Brackets;
use super::subscripts;
use crate::host::code::{Code, Origin};
use crate::{Token, TokenKind};

/// Inlines each kernel's calls, leaves the prelude's accesses and the grid's sizes unchecked, marks
/// each early return and each unused sum, and gives each kernel the names of its parameters.
pub fn prepare(text: &str) -> String {
    let code = Code::read(text);
    let text_at = |at: usize| code.tokens.get(at).map_or("", |token| token.text);
    let (mut edits, brackets) = (Vec::new(), Brackets::new(&code.tokens));
    // A source that has only fields of a name cannot have declared a variable that hides it.
    let unhidden = Vec::from_iter(["blockDim", "gridDim"].into_iter().filter(|&name| {
        let is_use = |&at: &usize| code.origins[at] == Origin::User && text_at(at) == name;
        (0..code.tokens.len()).filter(is_use).all(|at| text_at(at + 1) == ".")
    }));
    for (at, (token, &origin)) in code.tokens.iter().zip(&code.origins).enumerate() {
        let whole = token.start..token.end();
        match (token.text, origin) {
            ("always_inline", _) if text_at(at + 5) == "simt_thread" => {
                edits.push((whole, "flatten, noinline".to_owned()));
            }
            ("always_inline" | "noinline", Origin::Prelude) => {
                edits.push((whole, "no_sanitize(\"thread\", \"alignment\")".to_owned()));
            }
            (
                "always_inline" | "__always_inline__" | "noinline",
                Origin::User | Origin::Dialect,
            ) => {
                edits.push((whole, "unused".to_owned()));
            }
            // The compiler would copy a few bytes with no hook.
            ("__builtin_memcpy" | "__builtin_memset", Origin::User) if text_at(at + 1) == "(" => {
                edits.push((whole, token.text.replace("__builtin_", " ::")));
            }
            (name, Origin::User)
                if unhidden.contains(&name) && !matches!(brackets.before(at), "." | ">" | ":") =>
            {
                edits.push((whole, format!(" ::simt_host::built_in::{name}_fields")));
            }
            ("return", Origin::User) if text_at(at + 1) == ";" => {
                let end = code.tokens[at + 1].end();
                edits.push((whole, "{ ::simt_check_returning(); return".to_owned()));
                edits.push((end..end, " }".to_owned()));
            }
            ("atomicAdd" | "atomicSub", Origin::User) => {
                if let Some(close) = brackets.call_as_statement(at) {
                    let end = code.tokens[close].end();
                    edits.push((end..end, ", ::simt_check_drop_result()".to_owned()));
                }
            }
            ("simt_kernel", _) if text_at(at - 1) == "struct" => {
                let head = code.tokens[at..].iter().position(|token| token.text == "simt_thread");
                let open = at + head.unwrap_or(0) + 1;
                let names = parameter_names(&code.tokens[open + 1..]);
                edits.extend(subscripts::edits(&code.tokens, &brackets, open, &names));
                let names = names.join(",");
                let end = code.tokens[at + 1].end();
                let member = format!(" static constexpr auto simt_names() {{ return {names:?}; }}");
                edits.push((end..end, member));
            }
            _ => {}
        }
    }
    code.edited(edits)
}

/// Returns the last word of each parameter, in a list that starts after its parenthesis.
fn parameter_names<'a>(list: &[Token<'a>]) -> Vec<&'a str> {
    let (mut names, mut name, mut depth, mut is_default) = (Vec::new(), "", 0, false);
    for token in list {
        match token.text {
            ")" if depth <= 0 => break,
            "(" | "[" | "<" | "{" => depth += 1,
            ")" | "]" | ">" | "}" => depth -= 1,
            _ if depth > 0 => {}
            "," => (_, is_default) = (names.push(std::mem::take(&mut name)), false),
            _ if is_default => {}
            "=" => is_default = true,
            "*" => name = "",
            word if token.kind == TokenKind::Word && !word.starts_with("__") => name = word,
            _ => {}
        }
    }
    names.push(name);
    names
}

/// Returns the files that the preprocessor's line markers only ever call the system's. A user's file
/// gets that flag too, around a macro of the system's.
pub fn system_files(text: &str) -> HashSet<&str> {
    let (mut system, mut others) = (HashSet::new(), HashSet::new());
    for marker in text.lines().filter(|line| line.starts_with("# ")) {
        if let Some((file, flags)) = marker.split_once('"').and_then(|(_, at)| at.rsplit_once('"'))
        {
            if flags.contains('3') { &mut system } else { &mut others }.insert(file);
        }
    }
    &system - &others
}

#[cfg(test)]
mod tests {
    #[test]
    fn parameters_are_named_whatever_their_types() {
        let list =
            "const Pair<int, Box<float>>* __restrict__ a, int b[N], float*, int d = f(x, y)) {";
        assert_eq!(super::parameter_names(&crate::tokens(list)), ["a", "b", "", "d"]);
    }
}
