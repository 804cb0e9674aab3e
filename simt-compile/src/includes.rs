//! Finds every header that a source may include, and makes the set self-contained.
//!
//! Compilers see only what was read here, so the cache key covers exactly what is compiled, and a
//! header that newly shadows another changes it. Conditions are not evaluated: a header in an
//! inactive branch is read too, and one that is missing is left for the compiler to report.

use std::ops::Range;
use std::path::{Path, PathBuf};

use simt_image::KernelInfo;
use simt_types::{CompileError, ComputeApi, compile_error};

use super::dialect::{OwnHeader, Yields};
use super::lexer::{Token, TokenKind, lex};
use super::limits::Budget;
use super::text::{self, Text};
use super::unportable::foreign_assembly;
use super::{Source, dialect, own_names, signatures};

/// Prefixes the names under which compilers get the headers.
const HEADER: &str = "simt_header_";

/// A source and the headers that it may include.
#[derive(Debug, Default)]
pub struct Inputs {
    /// The source comes first.
    pub(super) files: Vec<File>,
    /// The dialect's headers that they reach, each with the toolkit's file if that takes its place.
    pub(super) own_headers: Vec<(&'static OwnHeader, Option<usize>)>,
    /// What was included or asked about, and is nowhere to be found.
    pub(super) unresolved: Vec<String>,
    /// Whether there is an `#include MACRO`, which only the compiler can follow.
    pub(super) names_headers_by_macro: bool,
    /// Whether the compiler may look for a header whose name is not known here.
    pub(super) has_unknown_names: bool,
    /// The files that options have included before the source, once hidden files have been read.
    pub(super) forced: Vec<usize>,
    /// The place of an `#include` whose header even that search could not name.
    pub(super) unfollowed: Option<String>,
    /// The folders in which a header was looked for in vain.
    missed: Vec<PathBuf>,
    /// This is set if the files are to be compiled, and not only listed or hashed.
    pub(super) budget: Option<Budget>,
}

#[derive(Debug, Default)]
pub(super) struct File {
    pub name: String,
    pub text: Text,
    pub path: Option<PathBuf>,
    /// The canonical path, which tells two spellings of one file from two files.
    pub real_path: Option<PathBuf>,
    edits: Vec<(Range<usize>, Edit)>,
    pub has_pragma_once: bool,
    /// The name and the index of each file that it may include.
    pub includes: Vec<(String, usize)>,
}

#[derive(Debug)]
enum Edit {
    /// A header's name, which leads to this file.
    Include(usize),
    /// Text to put in its place.
    Replace(String),
    /// Directives to put on lines of their own, after which the line numbers are set right again.
    Insert(String),
}

pub(super) enum Found {
    File(usize),
    StandIn(&'static OwnHeader),
    Nowhere,
}

impl Inputs {
    /// Reads what `source` includes when it is compiled for `api`.
    pub fn gather(source: &Source, api: ComputeApi) -> Result<Self, CompileError> {
        Self::gather_within(None, source, api)
    }

    /// As [`gather`](Self::gather), and refuses what no compiler should be given.
    pub(super) fn to_compile(source: &Source, api: ComputeApi) -> Result<Self, CompileError> {
        Self::gather_within(Some(Budget::default()), source, api)
    }

    pub(super) fn gather_within(
        budget: Option<Budget>,
        source: &Source,
        api: ComputeApi,
    ) -> Result<Self, CompileError> {
        source.check()?;
        let files = vec![File::new(source.name.clone(), source.text.clone(), source.path.clone())];
        let has_unknown_names =
            source.defines.iter().any(|(_, text)| text.contains("__has_include"));
        let mut inputs = Self { files, has_unknown_names, budget, ..Self::default() };
        inputs.scan_from(0, source, api)?;
        inputs.missed.extend(inputs.open_dirs(source));
        Ok(inputs)
    }

    /// Returns the files that were read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|file| file.path.as_deref())
    }

    /// Returns the folders in which a new header would change the result.
    pub fn folders_searched(&self) -> &[PathBuf] {
        &self.missed
    }

    /// Returns the folders that the compiler must search for itself, because a macro names a
    /// header.
    pub(super) fn open_dirs(&self, source: &Source) -> Vec<PathBuf> {
        if !self.names_headers_by_macro {
            return Vec::new();
        }
        let own_dir =
            source.path.as_deref().and_then(Path::parent).map(|dir| Path::new(".").join(dir));
        own_dir.into_iter().chain(source.include_dirs.iter().cloned()).collect()
    }

    /// Returns the symbol of each of these kernels, with a bit for each parameter that the source
    /// lets it write through. A mangled symbol is left out, since it spells its own types.
    pub fn written_params(&self, kernels: &[KernelInfo]) -> Vec<(String, u64)> {
        signatures::written_params(self.texts().map(|(_, text)| text), kernels)
    }

    /// Returns whether they reach a stand-in for a header that NVIDIA's toolkit has more in.
    pub(super) fn could_use_toolkit(&self) -> bool {
        let mut headers = self.own_headers.iter();
        headers.any(|(header, file)| header.yields == Yields::ToToolkit && file.is_none())
    }

    /// Returns the names of the headers to take from NVIDIA's toolkit, if it has them.
    pub(super) fn wanted_from_toolkit(&self) -> Vec<&str> {
        let stand_ins =
            self.own_headers.iter().filter(|(header, _)| header.yields == Yields::ToAnyToolkit);
        let names = stand_ins.filter_map(|(header, _)| header.names().next());
        self.unresolved
            .iter()
            .map(String::as_str)
            .chain(names.map(|name| -> &str { name }))
            .collect()
    }

    /// The name and text of the source, then of each header.
    pub(super) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|file| (file.name.as_str(), &*file.text.plain))
    }

    /// Scans the files from this one on, and those that they lead to.
    pub(super) fn scan_from(
        &mut self,
        mut next: usize,
        source: &Source,
        api: ComputeApi,
    ) -> Result<(), CompileError> {
        while next < self.files.len() {
            self.scan(next, source, api)?;
            next += 1;
        }
        Ok(())
    }

    fn scan(&mut self, index: usize, source: &Source, api: ComputeApi) -> Result<(), CompileError> {
        let text = self.files[index].text.plain.clone();
        if text.contains('\0') {
            return Err(compile_error::invalid_input(format!(
                "`{}` holds a NUL byte, so it is not C++ source in UTF-8, or in UTF-16 \
                 with a byte order mark",
                self.files[index].name
            )));
        }
        let tokens = match &mut self.budget {
            Some(budget) => budget.admit(&self.files[index], &text)?,
            None => lex(&text).filter(|token| token.in_directive).collect(),
        };
        let insertions = own_names::insertions(&tokens).into_iter();
        let mut edits: Vec<_> =
            insertions.map(|(at, lines)| (at..at, Edit::Insert(lines))).collect();
        // The host's compiler has its assembly replaced once macros are expanded.
        for at in (0..tokens.len()).filter(|_| api != ComputeApi::Cpu) {
            if let Some(open) = foreign_assembly(&tokens[at..], api) {
                let gap = &text[tokens[at].start..open];
                let kept = String::from_iter(gap.matches(['\\', '\n']));
                edits.push((tokens[at].start..open, Edit::Replace(kept + " SIMT_ASSEMBLY")));
            }
        }
        for at in (0..tokens.len()).filter(|&at| tokens[at].in_directive) {
            match &tokens[at..] {
                [hash, word, ..] if opens(hash, word, &["include_next", "import", "embed"]) => {
                    self.has_unknown_names = true;
                }
                [hash, word, name, ..] if opens(hash, word, &["include"]) => {
                    let Some((spelled, range)) = header_name(&text, name.start) else {
                        (self.names_headers_by_macro, self.has_unknown_names) = (true, true);
                        self.offer_memory_headers(source);
                        continue;
                    };
                    match self.find(spelled, name.text != "<", index, source, api)? {
                        Found::File(file) => {
                            edits.push((range, Edit::Include(file)));
                            self.files[index].includes.push((spelled.to_owned(), file));
                        }
                        Found::StandIn(header) => {
                            edits.push((range, Edit::Replace(format!("\"{}\"", header.file))));
                            self.reach(header, source, api)?;
                        }
                        Found::Nowhere => self.unresolved.push(spelled.to_owned()),
                    }
                }
                [hash, word, once, ..] if opens(hash, word, &["pragma"]) && once.text == "once" => {
                    self.files[index].has_pragma_once = true;
                    // The definition takes the pragma's place, and so obeys the same conditions.
                    edits.push((word.start..word.end(), Edit::Replace("define".into())));
                    edits.push((once.start..once.end(), Edit::Replace(self.once_macro(index))));
                }
                [word, open, name, ..] if word.text == "__has_include" && open.text == "(" => {
                    let Some((spelled, range)) = header_name(&text, name.start) else {
                        self.has_unknown_names |= tokens[at - 1].text != "define";
                        continue;
                    };
                    match self.find(spelled, name.text != "<", index, source, api)? {
                        Found::Nowhere => self.unresolved.push(spelled.to_owned()),
                        _ => edits.push((word.start..range.end, Edit::Replace("(1".into()))),
                    }
                }
                [word, ..] if matches!(word.text, "__has_include_next" | "__has_embed") => {
                    self.has_unknown_names = true;
                }
                _ => {}
            }
        }
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        self.files[index].edits = edits;
        Ok(())
    }

    pub(super) fn reaches(&self, header: &OwnHeader) -> bool {
        self.own_headers.iter().any(|(known, _)| known.file == header.file)
    }

    /// Adds a header of the dialect, and those that it includes.
    pub(super) fn reach(
        &mut self,
        header: &'static OwnHeader,
        source: &Source,
        api: ComputeApi,
    ) -> Result<(), CompileError> {
        if self.reaches(header) {
            return Ok(());
        }
        if let (Yields::ToToolkit, Some(name)) = (header.yields, header.names().next())
            && let Found::File(file) = self.find(name, false, 0, source, api)?
        {
            self.own_headers.push((header, Some(file)));
            return Ok(());
        }
        self.own_headers.push((header, None));
        header.includes().try_for_each(|included| self.reach(included, source, api))
    }

    /// Returns the macro that says that a file's `#pragma once` was reached. A source that a header
    /// includes again is here twice, with one macro.
    fn once_macro(&self, index: usize) -> String {
        let path = &self.files[index].real_path;
        let is_source = path.is_some() && *path == self.files[0].real_path;
        format!("SIMT_ONCE_{}", if is_source { 0 } else { index })
    }

    fn offer_memory_headers(&mut self, source: &Source) {
        for (name, text) in &source.headers {
            self.add(File::new(name.clone(), text.clone(), None));
        }
    }

    /// Looks in memory, beside the including file, and in the include folders, in that order.
    pub(super) fn find(
        &mut self,
        spelled: &str,
        quoted: bool,
        includer: usize,
        source: &Source,
        api: ComputeApi,
    ) -> Result<Found, CompileError> {
        let includer = &self.files[includer];
        let spelled = spelled.replace('\\', "/");
        let beside = quoted.then(|| text::simplify(&format!("{}/../{spelled}", includer.name)));
        let mut names = beside.into_iter().chain([text::simplify(&spelled)]);
        if let Some((name, text)) =
            names.find_map(|name| source.headers.iter().find(|h| h.0 == name))
        {
            return Ok(Found::File(self.add(File::new(name.clone(), text.clone(), None))));
        }

        let stand_in = dialect::stand_in(&spelled);
        let own_dir = includer.path.as_deref().and_then(Path::parent).filter(|_| quoted);
        let mut dirs: Vec<PathBuf> = own_dir.map(Path::to_owned).into_iter().collect();
        if stand_in.is_none_or(|header| header.yields_to_folders(&spelled, api)) {
            dirs.extend_from_slice(&source.include_dirs);
        }
        if Path::new(&spelled).is_absolute() {
            dirs = vec![PathBuf::new()];
        }
        let hit = dirs.iter().position(|dir| dir.join(&spelled).is_file());
        if let (None, Some(stand_in)) = (hit, stand_in) {
            return Ok(Found::StandIn(stand_in));
        }
        for dir in &dirs[..hit.unwrap_or(dirs.len())] {
            if !self.missed.contains(dir) {
                self.missed.push(dir.clone());
            }
        }
        let Some(hit) = hit else { return Ok(Found::Nowhere) };
        let path = dirs[hit].join(&spelled);
        let mut file = File::new(text::display_path(&path), Text::default(), Some(path.clone()));
        if let Some(known) = self.position(&file) {
            return Ok(Found::File(known));
        }
        let unreadable = |error| format!("the header `{}` cannot be read: {error}", file.name);
        file.text = Text::read(&path).map_err(|e| compile_error::invalid_input(unreadable(e)))?;
        Ok(Found::File(self.add(file)))
    }

    fn position(&self, file: &File) -> Option<usize> {
        // The source is no header, though it may include itself as one.
        let same = |known: &File| match (&known.real_path, &file.real_path) {
            (None, None) => known.name == file.name,
            (known, new) => known == new,
        };
        self.files.iter().skip(1).position(same).map(|at| at + 1)
    }

    fn add(&mut self, file: File) -> usize {
        self.position(&file).unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        })
    }

    /// Returns the text of a file as the compiler gets it, with its own name and line numbers.
    pub(super) fn render(&self, index: usize) -> String {
        let File { name, text: Text { plain: text, .. }, edits, has_pragma_once, .. } =
            &self.files[index];
        let mut out = String::with_capacity(text.len() + 128);
        if *has_pragma_once {
            // GCC takes two files with the same text for one, and older NVRTC ignores the pragma.
            out += &format!("#ifndef {}\n", self.once_macro(index));
        }
        out += &text::line_mark(1, name);
        let (mut done, mut line) = (0, 1);
        for (range, edit) in edits {
            let Some(before) = text.get(done..range.start) else { continue };
            out += before;
            line += before.matches('\n').count();
            match edit {
                // A file that the compiler may also open by itself must be one file to it.
                Edit::Include(file)
                    if self.names_headers_by_macro && self.files[*file].path.is_some() =>
                {
                    out += &text[range.clone()];
                }
                Edit::Include(file) => out += &format!("\"{}\"", header_file_name(*file)),
                Edit::Replace(new) => out += new,
                Edit::Insert(lines) => out += &format!("\n{lines}{}", text::line_mark(line, name)),
            }
            line += text[range.clone()].matches('\n').count();
            done = range.end;
        }
        out += &text[done..];
        // The blank line ends a last line that a backslash continues.
        out + if *has_pragma_once { "\n#endif\n" } else { "\n" }
    }
}

impl File {
    fn new(name: String, text: Text, path: Option<PathBuf>) -> Self {
        let real_path =
            path.as_ref().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        Self { name, text, path, real_path, ..Self::default() }
    }
}

pub(super) fn header_file_name(index: usize) -> String {
    format!("{HEADER}{index}.h")
}

fn opens(hash: &Token<'_>, word: &Token<'_>, directives: &[&str]) -> bool {
    hash.kind == TokenKind::Directive && word.in_directive && directives.contains(&word.text)
}

/// Returns the name between the quotes or angle brackets at `start`, and the place of the whole.
pub(super) fn header_name(text: &str, start: usize) -> Option<(&str, Range<usize>)> {
    let line = text[start..].lines().next()?;
    let (name, _) = match line.strip_prefix('<') {
        Some(rest) => rest.split_once('>')?,
        None => line.strip_prefix('"')?.split_once('"')?,
    };
    Some((name, start..start + name.len() + 2))
}
