//! Which names are templates, types and variables. That decides what a `<` or an `&&` after one means.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::syntax::{SPECIFIERS, Syntax};
use crate::host::code::Origin;

const CASTS: [&str; 4] = ["static_cast", "const_cast", "reinterpret_cast", "dynamic_cast"];
const BUILT_IN_TYPES: &str =
    "auto const volatile bool char short int long signed unsigned float double";
/// The words that a type's name follows where it is declared.
const TYPE_KEYS: [&str; 6] = ["struct", "class", "union", "enum", "typename", "using"];
/// Other words after which a name is not being declared as a variable.
const NOT_TYPES: &str = "const volatile public private protected virtual friend namespace return \
    else do new sizeof case goto template operator constexpr static inline explicit";

#[derive(Default)]
pub struct Names<'a> {
    pub templates: HashSet<&'a str>,
    types: HashSet<&'a str>,
    /// The scopes of the variables that have the name of a template or a type.
    variables: HashMap<&'a str, Vec<Range<usize>>>,
    /// The words that the user's code has somewhere as only a variable usually stands.
    bare: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub fn of(syntax: &Syntax<'a>) -> Self {
        let mut names = Self::default();
        names.templates.extend(CASTS);
        names.types.extend(BUILT_IN_TYPES.split(' '));
        let (mut aliases, mut templates) = (HashSet::new(), HashSet::new());
        for at in (0..syntax.len()).filter(|&at| syntax.is_word(at)) {
            match syntax.text(at) {
                "template" => templates.extend(template_name(syntax, at)),
                "typedef" => aliases.extend(typedef_names(syntax, at)),
                name if TYPE_KEYS.contains(&syntax.before(at)) => _ = names.types.insert(name),
                _ => {}
            }
        }
        names.templates.extend(templates.iter().map(|&at| syntax.text(at)));
        names.types.extend(aliases.iter().map(|&at| syntax.text(at)));

        let is_users = |&at: &usize| syntax.is_word(at) && syntax.origin(at) == Origin::User;
        for at in (0..syntax.len())
            .filter(is_users)
            .filter(|at| !aliases.contains(at) && !templates.contains(at))
        {
            let (name, is_key) = (syntax.text(at), TYPE_KEYS.contains(&syntax.before(at)));
            let is_known = names.templates.contains(name) || names.types.contains(name);
            if is_known && !is_key && declares_variable(syntax, at) {
                names.variables.entry(name).or_default().push(scope(syntax, at));
                names.bare.insert(name);
            } else if !is_key
                && !syntax.is_word(at + 1)
                && !matches!(syntax.text(at + 1), "<" | "(" | "{" | "::" | "&" | "&&" | "*")
            {
                names.bare.insert(name);
            }
        }
        names
    }

    /// Returns whether the name is a type's, and nowhere a variable's.
    pub fn is_type(&self, name: &str) -> bool {
        self.types.contains(name) && !self.variables.contains_key(name)
    }

    /// Returns whether a variable of this name is in scope at a token.
    pub fn is_variable_at(&self, name: &str, at: usize) -> bool {
        self.variables
            .get(name)
            .is_some_and(|scopes| scopes.iter().any(|scope| scope.contains(&at)))
    }

    pub fn may_be_variable(&self, name: &str) -> bool {
        self.bare.contains(name)
    }
}

/// Returns where the name is that the declaration after the keyword `template` declares.
fn template_name(syntax: &Syntax<'_>, keyword: usize) -> Option<usize> {
    let mut at = syntax.closing_angle(keyword + 1)? + 1;
    while !matches!(syntax.text(at), "(" | "{" | ";" | "=" | ":" | "," | ">" | "final" | "")
        || SPECIFIERS.contains(&syntax.before(at))
    {
        at = syntax.closing_angle(at).unwrap_or(syntax.partner(at)).max(at) + 1;
    }
    // This may define a plain member of a class that is a template.
    (syntax.is_word(at - 1) && syntax.before(at - 1) != "::").then_some(at - 1)
}

/// Returns where the plain names of a `typedef` are.
fn typedef_names(syntax: &Syntax<'_>, keyword: usize) -> Vec<usize> {
    let (mut at, mut names) = (keyword, Vec::new());
    while !matches!(syntax.text(at), ";" | "}" | "") {
        at = syntax.closing_angle(at).unwrap_or(syntax.partner(at)).max(at) + 1;
        let is_end = matches!(syntax.text(at), ";" | "," | "[" | "__attribute__");
        names.extend((is_end && syntax.is_word(at - 1)).then_some(at - 1));
    }
    names
}

fn declares_variable(syntax: &Syntax<'_>, at: usize) -> bool {
    let before = syntax.before(at);
    let follows_word =
        syntax.is_word(at.wrapping_sub(1)) && !NOT_TYPES.split_whitespace().any(|w| w == before);
    let is_in_function = || syntax.openers(at).any(|open| syntax.is_body(open));
    !BUILT_IN_TYPES.split(' ').any(|word| word == syntax.text(at))
        && match syntax.text(at + 1) {
            "=" => !matches!(before, "." | "->" | "::" | "namespace"),
            ";" => follows_word || matches!(before, "*" | "&" | ">" | ","),
            "," | ")" | "[" | ":" | ">" => follows_word || matches!(before, "*" | "&" | "&&"),
            "{" => follows_word,
            "(" => follows_word && is_in_function(),
            _ => false,
        }
}

/// Returns the tokens that see the variable which is declared here.
fn scope(syntax: &Syntax<'_>, at: usize) -> Range<usize> {
    let open = syntax.openers(at).next();
    let is_in_template_head = matches!(syntax.text(at.wrapping_sub(2)), "<" | ",");
    let mut end = match open {
        Some(open) if syntax.text(open) != "{" => syntax.partner(open),
        _ if is_in_template_head => at,
        _ => return at..open.map_or(syntax.len(), |open| syntax.partner(open)),
    };
    // A parameter, or the variable of a condition, lasts through the body that follows.
    while !matches!(syntax.text(end), ";" | "{" | "") {
        end = syntax.partner(end).max(end) + 1;
    }
    at..syntax.partner(end)
}
