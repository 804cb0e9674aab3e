//! A source made ready for a compiler: self-contained, with the dialect in front of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use simt_types::CompileError;

use super::dialect::OwnHeader;
use super::includes::header_file_name;
use super::key::Key;
use super::{Compiler, Inputs, Source, dialect, expansion, outside};

/// Everything that a [`Compiler`] is given. All text is UTF-8 without NULs, and `#line` marks lead
/// messages back to the user's files.
#[derive(Clone, Debug)]
pub struct Unit {
    /// What the user calls the source.
    pub name: String,
    /// The text to compile: the prelude, the defines, then the source.
    pub text: String,
    /// What `text` includes.
    pub headers: Vec<Header>,
    /// Folders for the compiler to search. There are some only when a macro names a header.
    pub include_dirs: Vec<PathBuf>,
    /// The names of headers that are not in the unit, and that the compiler may find by itself.
    pub unresolved: Vec<String>,
    /// The user's options, but for those that define macros or name folders.
    pub options: Vec<String>,
    /// The kernel templates to instantiate, as expressions.
    pub instantiations: Vec<String>,
    /// The names that the dialect's headers declare, and that hiprtc must give up.
    pub(crate) replaced: BTreeSet<String>,
}

/// A header in memory.
#[derive(Clone, Debug)]
pub struct Header {
    /// What `#include` calls it: a relative path without `..`.
    pub name: String,
    /// The header's text.
    pub text: String,
}

impl Unit {
    /// Reads what `source` includes, and puts it together for `compiler`.
    pub fn new(source: &Source, compiler: &dyn Compiler) -> Result<(Self, Inputs), CompileError> {
        let (unit, inputs) = Self::unexpanded(source, compiler)?;
        expansion::check(source, &inputs, compiler.api())?;
        Ok((unit, inputs))
    }

    /// As [`new`](Self::new), with no check of what the macros make. That is enough for a key.
    pub(super) fn unexpanded(
        source: &Source,
        compiler: &dyn Compiler,
    ) -> Result<(Self, Inputs), CompileError> {
        let mut inputs = Inputs::to_compile(source, compiler.api())?;
        let wanted = inputs.wanted_from_toolkit();
        if !wanted.is_empty() {
            let has_one = |dir: &PathBuf| wanted.iter().any(|name| dir.join(name).is_file());
            if compiler.toolkit_include_dirs().iter().any(has_one)
                && let Some(source) = with_toolkit(source, compiler)
            {
                return Self::unexpanded(&source, compiler);
            }
        }

        let api = compiler.api();
        let with_hidden = inputs.hides_files(source).then(|| inputs.with_hidden(source, api));
        let with_hidden = with_hidden.transpose()?;
        let mut text = source.warp_line().to_owned() + &dialect::front(api, compiler.prelude());
        for (header, line) in
            dialect::built_ins(source, with_hidden.as_ref().unwrap_or(&inputs), api)
        {
            inputs.reach(header, source, api)?;
            text += &format!("#include \"{}\"\n{line}\n", header.file);
        }
        text += &source.define_lines();
        text += dialect::AFTER_DEFINES;
        text += &inputs.render(0);

        let mut headers = own_headers(&inputs);
        for (index, file) in inputs.files.iter().enumerate().skip(1) {
            let name = header_file_name(index);
            if inputs.names_headers_by_macro && file.path.is_none() && is_plain(&file.name) {
                headers.retain(|header| header.name != file.name);
                headers.push(Header {
                    name: file.name.clone(),
                    text: format!("#include \"{name}\"\n"),
                });
            }
            headers.push(Header { name, text: inputs.render(index) });
        }
        let unit = Self {
            name: source.name.clone(),
            text,
            headers,
            include_dirs: inputs.open_dirs(source),
            unresolved: inputs.unresolved.clone(),
            options: source.options.clone(),
            instantiations: source.instantiations.clone(),
            replaced: replaced(&inputs),
        };
        Ok((unit, inputs))
    }

    /// Returns whether the compiler may read files that nobody can list.
    pub(super) fn is_open(&self, inputs: &Inputs) -> bool {
        inputs.has_unknown_names || self.options.iter().any(|option| outside::reads_files(option))
    }

    pub(super) fn add_to(&self, key: &mut Key) {
        key.add(&self.text);
        key.add_all(self.headers.iter().flat_map(|header| [&header.name, &header.text]));
        key.add_all(&self.options);
        key.add_all(&self.instantiations);
    }
}

/// Returns the source with the folders of the vendor's toolkit, if that adds any.
pub(super) fn with_toolkit(source: &Source, compiler: &dyn Compiler) -> Option<Source> {
    let mut dirs = compiler.toolkit_include_dirs();
    dirs.retain(|dir| !source.include_dirs.contains(dir));
    (!dirs.is_empty()).then(|| dirs.into_iter().fold(source.clone(), Source::include_dir))
}

/// Returns the dialect's headers that the inputs reach. A macro may name any, by its usual name.
fn own_headers(inputs: &Inputs) -> Vec<Header> {
    let leads_to = |file: &str| format!("#include \"{file}\"\n");
    let mut texts = BTreeMap::new();
    for header in dialect::HEADERS.iter().filter(|_| inputs.names_headers_by_macro) {
        texts.insert(header.file, header.text.to_owned());
        texts.extend(header.names().map(|name| (name, leads_to(header.file))));
    }
    for &(header, file) in &inputs.own_headers {
        let toolkits = file.map(|file| leads_to(&header_file_name(file)));
        texts.insert(header.file, toolkits.unwrap_or_else(|| header.text.to_owned()));
    }
    texts.into_iter().map(|(name, text)| Header { name: name.to_owned(), text }).collect()
}

fn replaced(inputs: &Inputs) -> BTreeSet<String> {
    let may_include = |header: &&OwnHeader| {
        inputs.reaches(header) || inputs.names_headers_by_macro && header.names().next().is_some()
    };
    dialect::HEADERS.iter().filter(may_include).flat_map(OwnHeader::replaced).collect()
}

/// Returns whether a compiler that writes headers to a folder would stay inside it.
fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && Path::new(name).is_relative()
        && !name.starts_with(['/', '.'])
        && !name.contains(['\0', ':'])
}
