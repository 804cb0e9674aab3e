//! One crate's API as lines of text.
//!
//! rustdoc gives only the name of an item that is exported from another crate, so its fields,
//! methods and impls are taken from that crate's own JSON.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use public_api::PublicItem;
use public_api::tokens::Token;

pub type AnyResult<T> = Result<T, Box<dyn std::error::Error>>;

/// Auto traits that come and go with private fields, and that users seldom lean on.
const INCIDENTAL: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

pub struct Crate {
    name: &'static str,
    /// Each comes after the one that holds it.
    items: Vec<PublicItem>,
}

impl Crate {
    pub fn read(folder: &Path, name: &'static str) -> AnyResult<Self> {
        let builder = public_api::Builder::from_rustdoc_json(folder.join(format!("{name}.json")));
        let api = builder.omit_blanket_impls(true).build().map_err(|e| format!("{name}: {e}"))?;
        Ok(Self { name, items: api.into_items().collect() })
    }

    pub fn listing(&self, inner: &[Self]) -> String {
        let uses = self.items.iter().filter(|item| item.to_string().starts_with("pub use "));
        let exported: HashSet<_> = uses.filter_map(own_name).collect();
        let mut lines = self.lines(self.name, |_| true);
        for other in inner {
            let found = other.lines(self.name, |name| exported.contains(name)).into_iter();
            lines.extend(
                found.filter(|line| !line.starts_with("pub use ") && !line.starts_with("pub mod ")),
            );
        }
        let mut seen = BTreeSet::new();
        lines.into_iter().filter(|line| seen.insert(line.clone())).collect()
    }

    /// The lines of the modules' items whose names are wanted, and of all that these hold.
    fn lines(&self, promised: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let modules = self.items.iter().filter(|item| item.to_string().contains("pub mod "));
        let modules: HashSet<_> = modules.map(PublicItem::id).collect();
        let (mut kept, mut trait_impls, mut lines) = (HashSet::new(), HashSet::new(), Vec::new());
        for item in &self.items {
            let line = shorten(&item.to_string(), promised);
            let keep = match item.parent_id().filter(|parent| !modules.contains(parent)) {
                // The trait itself says what its methods are.
                Some(parent) if trait_impls.contains(&parent) => {
                    kept.contains(&parent) && line.starts_with("pub type ")
                }
                Some(parent) => kept.contains(&parent),
                None => own_name(item).is_some_and(&is_wanted),
            };
            let is_impl =
                item.tokens().any(|token| matches!(token, Token::Keyword(word) if word == "for"))
                    && !line.contains("pub ");
            if is_impl {
                trait_impls.insert(item.id());
            }
            let is_incidental =
                |name: &&str| is_impl && line.replace('!', "").contains(&format!(" {name} for "));
            if keep && !INCIDENTAL.iter().any(is_incidental) {
                kept.insert(item.id());
                lines.push(line + "\n");
            }
        }
        lines
    }
}

/// The last part of the first path in an item's line.
fn own_name(item: &PublicItem) -> Option<&str> {
    let is_name = |token: &&Token| {
        matches!(token, Token::Identifier(_) | Token::Type(_) | Token::Function(_))
    };
    let in_path = |token: &&Token| is_name(token) || token.text() == "::";
    let path = item.tokens().skip_while(|token| !is_name(token)).take_while(in_path);
    path.last().map(Token::text)
}

/// Drops the modules from every path but the promised crate's own, so that moving an item inside
/// another crate, or inside the standard library, changes no line.
fn shorten(line: &str, promised: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let shorten = |piece: &str| {
        let mut rest = piece;
        if !piece.starts_with(&format!("{promised}::")) {
            while let Some((_, inner)) =
                rest.split_once("::").filter(|(first, _)| first.starts_with(char::is_lowercase))
            {
                rest = inner;
            }
        }
        rest.to_owned()
    };
    line.split_inclusive(|c| !is_in_path(c)).map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn only_the_promised_crates_paths_keep_their_modules() {
        let line =
            "pub fn simt::warp::Lane::of(&simt_core::device::Kind, T::Item) -> core::fmt::Result";
        assert_eq!(shorten(line, "simt"), "pub fn simt::warp::Lane::of(&Kind, T::Item) -> Result");
    }
}
