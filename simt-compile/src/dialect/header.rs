//! A row of the table of headers.

use std::collections::BTreeSet;

use simt_types::ComputeApi;

use super::HEADERS;

/// A header of the dialect.
#[derive(Debug)]
pub(crate) struct OwnHeader {
    /// What a compiler and our other headers call it: `simt_` and its path in this folder.
    pub file: &'static str,
    pub text: &'static str,
    pub yields: Yields,
    names: &'static str,
    words: &'static str,
    replaced: &'static str,
}

/// Which file of the same name is preferred to a stand-in. One beside the including file always is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Yields {
    /// None, since the vendor's header is of no use to these compilers.
    Never,
    /// One in an include folder, since users have their own `math.h`.
    ToFolders,
    /// On NVIDIA, the toolkit's, once its folder is searched. That is so if the user names the
    /// folder, if the source includes a header that only the toolkit has, and on a second try
    /// after the stand-ins have failed. They all yield together, since they share types.
    ToToolkit,
    /// The same, and the toolkit's folder is searched if it has this header, which is the faster.
    ToAnyToolkit,
}

/// Makes the row of a file in this folder.
macro_rules! header {
    ($path:literal) => {
        OwnHeader::new(concat!("simt_", $path), include_str!($path))
    };
}
pub(super) use header;

impl OwnHeader {
    pub(super) const fn new(file: &'static str, text: &'static str) -> Self {
        Self { file, text, yields: Yields::Never, names: "", words: "", replaced: "" }
    }

    /// Makes `#include` lead here for each of `names`. The toolkit's own name comes first.
    pub(super) const fn stands_in(self, yields: Yields, names: &'static str) -> Self {
        Self { yields, names, ..self }
    }

    /// Puts it before each source that spells one of `words`, with no `#include`. A word that ends
    /// in `*` stands for all that start so.
    pub(super) const fn built_in(self, words: &'static str) -> Self {
        Self { words, ..self }
    }

    /// Lists what it declares that hiprtc has built in, and must then call otherwise. A `#` stands
    /// for each of 1 to 4.
    pub(super) const fn replaces(self, replaced: &'static str) -> Self {
        Self { replaced, ..self }
    }

    /// Returns the row of a file in this folder.
    pub fn at(path: &str) -> &'static Self {
        let is_it = |header: &&Self| header.file.strip_prefix("simt_") == Some(path);
        HEADERS.iter().find(is_it).expect("the table has each header")
    }

    /// Returns whether it is built in for a source that spells these words.
    pub(super) fn is_needed_for(&self, words: &BTreeSet<&str>) -> bool {
        self.words.split_ascii_whitespace().any(|word| match word.strip_suffix('*') {
            Some(start) => words.range(start..).next().is_some_and(|next| next.starts_with(start)),
            None => words.contains(word),
        })
    }

    /// Returns the names that hiprtc must give up for it.
    pub fn replaced(&self) -> impl Iterator<Item = String> {
        self.replaced.split_ascii_whitespace().flat_map(|name| match name.strip_suffix('#') {
            Some(start) => Vec::from_iter((1..=4).map(|count| format!("{start}{count}"))),
            None => vec![name.to_owned()],
        })
    }

    /// Returns the names that it stands in for.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.split_ascii_whitespace()
    }

    /// Returns whether a file `name` in an include folder is preferred to it.
    pub fn yields_to_folders(&self, name: &str, api: ComputeApi) -> bool {
        match self.yields {
            Yields::Never => false,
            Yields::ToFolders => true,
            Yields::ToToolkit | Yields::ToAnyToolkit => {
                api == ComputeApi::Cuda && !name.starts_with("hip")
            }
        }
    }

    /// Returns the headers of ours that it includes, under any condition.
    pub fn includes(&self) -> impl Iterator<Item = &'static Self> {
        self.included_files().filter_map(|file| HEADERS.iter().find(|header| header.file == file))
    }

    fn included_files(&self) -> impl Iterator<Item = &'static str> {
        self.text.split("#include \"").skip(1).filter_map(|rest| rest.split('"').next())
    }
}

#[test]
fn each_included_header_has_a_row_and_each_name_only_one() {
    let mut names = BTreeSet::new();
    for header in HEADERS {
        assert_eq!(header.includes().count(), header.included_files().count(), "{}", header.file);
        header.names().for_each(|name| assert!(names.insert(name), "{name}"));
    }
}
